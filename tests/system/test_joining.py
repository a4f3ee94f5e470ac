"""How ranks find their place and each other, and what is refused."""
import json
import os
import shutil
import socket
import tempfile
import time
import unittest
from pathlib import Path

from jobs import INVALID, MISMATCH, OK, SYSTEM_ERROR, TIMEOUT, JobCase, free_ports, open_files
from support import BIN


def listening_addresses(pid):
    """The addresses, in the kernel's hexadecimal, on which a process listens for TCP."""
    inodes = open_files(pid)
    rows = [line.split() for table in ("tcp", "tcp6")
            for line in Path(f"/proc/net/{table}").read_text().splitlines()[1:]]
    return [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in inodes]


class Joining(JobCase):
    def await_listener(self, process):
        for _ in range(3000):
            if found := listening_addresses(process.pid):
                return found
            time.sleep(0.01)
        self.fail("it never listened")

    def on_hosts(self, ranks, text=None):
        hosts = self.write("hosts", text or "".join(f"127.0.0.{r + 1}\n" for r in range(ranks)))
        return {"RONDO_HOSTFILE": hosts, "RONDO_SECRET": "open sesame",
                "RONDO_PORT": free_ports(ranks), "RONDO_TRANSPORT": "tcp"}

    def test_alone_without_any_setting(self):
        self.assertReports([self.start("plain")], OK)

    def test_ranks_start_in_any_order(self):
        for settings in ({"RONDO_TOPOLOGY": "ring:4"}, self.on_hosts(4)):
            job = []
            for rank in (2, 0, 3, 1):
                job.append(self.start("plain", RONDO_RANK=rank, **settings))
                time.sleep(0.05)
            self.assertReports(job, OK)

    def test_launchers_variables(self):
        batch_script = {"SLURM_PROCID": 0, "SLURM_NTASKS": 7}
        for rank_name, size_name in (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                     ("PMI_RANK", "PMI_SIZE"), ("RANK", "WORLD_SIZE"),
                                     ("SLURM_PROCID", "SLURM_NTASKS")):
            job = [self.start("plain", **{**batch_script, rank_name: rank, size_name: 3})
                   for rank in range(3)]
            self.assertEqual([self.report(p)[:2] for p in job], [(0, OK), (1, OK), (2, OK)])

    def test_real_launchers(self):
        for launcher in (["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
                         ["mpiexec.hydra"]):
            with self.subTest(launcher[0]):
                if not shutil.which(launcher[0]):
                    self.skipTest("not installed")
                done = self.call(*launcher, "-n", 3, BIN / "example-allreduce")
                self.assertEqual(done.stdout, "3 ranks, whose numbers add up to 3\n")

    def test_ipv6_and_slots(self):
        if not Path("/proc/net/if_inet6").read_text():
            self.skipTest("no IPv6")
        settings = self.on_hosts(3, "\ufeff# two here\r\n[::1]:2\r\n\r\nLOCALHOST")
        self.assertReports([self.start("plain", RONDO_RANK=r, **settings) for r in range(3)], OK)

    def test_the_stated_addresses_are_used_and_shown(self):
        cluster = self.write("c.json", json.dumps({"port": free_ports(2), "cables": [
            {"ranks": [0, 1], "addresses": [f"127.0.{c}.1", f"127.0.{c}.2"]} for c in (7, 8)]}))
        job = self.start_all(2, "plain", RONDO_CLUSTER=cluster, RONDO_VERBOSE=1,
                             RONDO_TRANSPORT="tcp")
        self.assertEqual(job[1].communicate(timeout=60)[1].splitlines(), [
            "rondo: rank 1: tcp from 127.0.7.2 to 127.0.7.1, cable 0 to rank 0",
            "rondo: rank 1: tcp from 127.0.8.2 to 127.0.8.1, cable 1 to rank 0"])

    def test_different_host_files(self):
        settings = self.on_hosts(3)
        other = self.write("other", "127.0.0.1\n127.0.0.9\n127.0.0.3\n")
        job = [self.start("plain", **{**settings, "RONDO_RANK": rank, "RONDO_HOSTFILE": hosts})
               for rank, hosts in enumerate([settings["RONDO_HOSTFILE"]] * 2 + [other])]
        self.assertReports(job, MISMATCH, "host of rank 1: 127.0.0.2", "host of rank 1: 127.0.0.9")

    def test_different_topologies_or_figures(self):
        for name, values in (("RONDO_TOPOLOGY", ("ring:3", "line:3")),
                             ("RONDO_BANDWIDTH", ("1Mbit", "2Mbit"))):
            job = [self.start("plain", RONDO_RANK=rank, RONDO_SIZE=3, **{name: values[rank == 1]})
                   for rank in range(3)]
            self.assertReports(job, MISMATCH, name[6:].lower())

    def test_a_wrong_secret_does_not_disturb_the_job(self):
        settings = self.on_hosts(2)
        first = self.start("plain", RONDO_RANK=0, **settings)
        impostor = self.start("plain", **{**settings, "RONDO_RANK": 1, "RONDO_SECRET": "guess"})
        self.assertReports([impostor], MISMATCH, "different secret")
        del settings["RONDO_SECRET"]
        secret = self.write("secret", "\ufeffopen sesame\r\n")
        second = self.start("plain", RONDO_RANK=1, RONDO_SECRET_FILE=secret, **settings)
        self.assertReports([first, second], OK)

    def test_a_secret_that_every_user_can_read_is_refused(self):
        with tempfile.NamedTemporaryFile("w", dir="/tmp") as secret:
            print("sesame", file=secret, flush=True)
            for mode, status, words in ((0o644, INVALID, "chmod 600"), (0o600, OK, "")):
                os.chmod(secret.name, mode)
                self.assertReports(self.start_all(1, "plain", RONDO_SECRET_FILE=secret.name),
                                   status, words)

    def test_a_local_job_listens_on_loopback_and_drops_strangers(self):
        first = self.start("plain", RONDO_RANK=0, RONDO_SIZE=2, RONDO_TRANSPORT="tcp")
        [(address, port)] = self.await_listener(first)
        self.assertEqual(address, "0100007F")
        for message in [b""] * 80 + [b"GET / HTTP/1.0\r\n\r\n" * 20, b"rondo\r\n\1" + bytes(999)]:
            stranger = socket.create_connection(("127.0.0.1", int(port, 16)))
            self.addCleanup(stranger.close)
            stranger.sendall(message)
        second = self.start("plain", RONDO_RANK=1, RONDO_SIZE=2, RONDO_TRANSPORT="tcp")
        self.assertReports([first, second], OK)

    def test_a_rank_that_never_comes(self):
        alone = self.start("plain", RONDO_RANK=0, RONDO_SIZE=2, RONDO_CONNECT_TIMEOUT="200ms")
        self.assertReports([alone], TIMEOUT, "rank 1 did not join")

    def test_a_port_in_use(self):
        settings = self.on_hosts(2)
        with socket.create_server(("127.0.0.1", settings["RONDO_PORT"])):
            self.assertReports([self.start("plain", RONDO_RANK=0, **settings)], SYSTEM_ERROR,
                               f"port {settings['RONDO_PORT']}", "RONDO_PORT")

    def test_bad_settings(self):
        hosts = self.write("far", "a.invalid\nb.invalid\n")
        for settings, cause in (
                ({"RONDO_RANK": 0, "RONDO_HOSTFILE": hosts}, "needs a secret"),
                ({"RONDO_RANK": 0, "RONDO_HOSTFILE": hosts, "RONDO_SIZE": 3}, "2 slots"),
                ({"RONDO_RANK": 4, "RONDO_TOPOLOGY": "ring:4"}, "no rank 4"),
                ({"RONDO_RANK": "one"}, "RONDO_RANK"),
                ({"RONDO_TOPOLOGY": "ring:4"}, "no rank among"),
                ({"RONDO_RANK": 0, "RONDO_SIZE": 3, "RONDO_TOPOLOGY": "ring:4"}, "4 nodes"),
                ({"RONDO_CLUSTER": "missing.json"}, "missing.json"),
                ({"RONDO_BANDWIDTH": "fast"}, "RONDO_BANDWIDTH"),
                ({"RONDO_TRANSPORT": "pigeon"}, "pigeon"),
                ({"RONDO_ALGORITHM": "magic"}, "magic"),
                ({"RANK": 0, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2}, "RONDO_HOSTFILE")):
            with self.subTest(cause):
                self.assertReports([self.start("plain", **settings)], INVALID, cause)


if __name__ == "__main__":
    unittest.main()
