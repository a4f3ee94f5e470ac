"""Shared memory, in and out of containers, and hosts of several ranks."""
import os
import subprocess
import sys
import time
import unittest
from pathlib import Path

from jobs import INVALID, MISMATCH, JobCase, free_ports, open_files
from support import BIN, RONDO, SOURCE

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

CONFORMANCE = BIN / "rank-conformance"
FORBID = BIN / "rank-forbid"
ONCE = ["bench", "allgather", "--bytes", "8,1MiB", "--iterations", 1]


def transports(links):
    return [link.split()[0] for link in links]


class SharedMemory(JobCase):
    def test_it_is_the_default(self):
        self.assertEqual(transports(self.rondo_json(*ONCE, "-n", 3)["links"]), ["shared"] * 2)
        links = self.rondo_json(*ONCE, "-n", 3, RONDO_TRANSPORT="TCP")["links"]
        self.assertEqual(transports(links), ["tcp"] * 2)

    def test_ranks_must_agree_on_the_transport(self):
        job = [self.start("plain", RONDO_RANK=rank, RONDO_SIZE=2, RONDO_TRANSPORT=transport)
               for rank, transport in enumerate(["shm", "tcp"])]
        self.assertReports(job, MISMATCH, "(RONDO_TRANSPORT): tcp")

    def test_without_copies_between_processes(self):
        self.call(FORBID, "process_vm_readv", RONDO, *ONCE, "-n", 2, RONDO_TRANSPORT="shm")

    def test_outputs_too_large_for_the_cache(self):
        for collective in ("allgather", "allreduce"):
            self.rondo("bench", collective, "-n", 3, "--bytes", 17000004, "--iterations", 1)

    def test_without_shared_memory(self):
        words = [FORBID, "memfd_create", RONDO, *ONCE, "-n", 3]
        self.assertIn("tcp from", self.call(*words).stdout)
        refusal = self.call(*words, status=1, RONDO_TRANSPORT="shm").stderr
        self.assertIn("cannot share memory (Operation not permitted)", refusal)

    @unittest.skipUnless(lab.is_possible(), "mounting needs root")
    def test_without_dev_shm(self):
        self.call("unshare", "-m", "sh", "-c", 'mount -t tmpfs -o ro,size=4k none /dev/shm && "$@"',
                  "sh", RONDO, *ONCE, "-n", 2, RONDO_TRANSPORT="shm")

    def test_the_memory_has_no_name_and_no_descriptor(self):
        job = self.start_all(2, "compute", 60000)
        process = Path(f"/proc/{job[0].pid}")
        deadline = time.monotonic() + 30
        while "memfd:rondo (deleted)" not in (process / "maps").read_text() or \
                any("memfd" in target for target in open_files(job[0].pid)):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        if os.geteuid() == 0:  # nobody else may look here
            modes = [path.stat().st_mode & 0o777 for path in (process / "map_files").iterdir()
                     if "memfd" in os.readlink(path)]
            self.assertEqual(set(modes), {0})

    def test_ranks_get_cores_of_their_own(self):
        cores = os.sched_getaffinity(0)
        show = [sys.executable, "-c",  # in one write, so that the ranks' words do not mix
                "import os; os.write(1, b''.join(b'%d ' % n for n in os.sched_getaffinity(0)))"]
        ranks = min(len(cores), 2)
        for options, copies in (([], 1), (["--no-bind"], ranks)):
            shown = self.rondo("run", "-n", ranks, *options, "--", *show).stdout
            self.assertEqual(sorted(map(int, shown.split())), sorted([*cores] * copies))

    def test_crowded_ranks_are_bound_only_if_they_divide_evenly(self):
        cores = sorted(os.sched_getaffinity(0))[:2]
        show = ["sh", "-c", "grep Cpus_allowed_list /proc/self/status"]
        for ranks, different in ((4, len(cores)), (3, 1)):
            shown = self.call("taskset", "-c", ",".join(map(str, cores)), RONDO, "run", "-n", ranks,
                              "--", *show).stdout.splitlines()
            self.assertEqual(len(set(shown)), different, shown)


class Slots(JobCase):
    def hosts(self, *slots):
        text = "".join(f"127.0.0.{host + 1} slots={count}\n" for host, count in enumerate(slots))
        return {"RONDO_HOSTFILE": self.write("hosts", text), "RONDO_PORT": free_ports(sum(slots))}

    def test_collectives_over_both_transports_at_once(self):
        for slots, settings in (((2, 2, 2), {"RONDO_TOPOLOGY": "ring:3"}), ((3, 1, 2), {})):
            for algorithm in ("", "hierarchical"):
                with self.subTest(slots=slots, algorithm=algorithm):
                    self.rondo("run", "-n", 6, CONFORMANCE, 5, 9000, RONDO_ALGORITHM=algorithm,
                               **self.hosts(*slots), **settings)

    def test_a_rank_has_one_of_its_hosts_cables(self):
        report = self.rondo_json(*ONCE, "-n", 8, "-t", "ring:4", **self.hosts(2, 2, 2, 2))
        self.assertEqual(transports(report["links"]), ["tcp", "shared"])

    def test_the_topology_may_describe_the_ranks(self):
        report = self.rondo_json(*ONCE, "-t", "full:4", **self.hosts(2, 2))
        self.assertEqual(transports(report["links"]), ["shared", "tcp", "tcp"])

    def test_settings_that_do_not_fit(self):
        job = [self.start("plain", RONDO_RANK=0, RONDO_TOPOLOGY="ring:3", **self.hosts(2, 2))]
        self.assertReports(job, INVALID, "3 nodes", "4 ranks on 2 hosts")
        job = [self.start("plain", RONDO_RANK=0, RONDO_TRANSPORT="shm", **self.hosts(1, 1))]
        self.assertReports(job, INVALID, "no two neighbours share a host")

    @unittest.skipUnless(lab.is_possible(), "network namespaces need root")
    def test_data_crosses_each_cable_once(self):
        size, calls = 1 << 20, 2  # one is the warm-up
        with lab.Lab(lab.cables_of(RONDO, "ring:4", 0)) as ring:
            settings = {"RONDO_TOPOLOGY": "ring:4", "RONDO_HOSTFILE": ring.hostfile(slots=3)}
            command = [RONDO, "bench", "allreduce", "--bytes", size, "--iterations", 1]
            lab.output_of(ring.start_ranks(command, settings, slots=3), 60)
            counters = ["sh", "-c", "cat /sys/class/net/c*/statistics/tx_bytes"]
            sent = sum(int(count) for host in range(4)
                       for count in subprocess.check_output(ring.on(host, counters)).split())
        self.assertAlmostEqual(sent / (calls * 2 * 3 * size), 1.05, delta=0.05)


if __name__ == "__main__":
    unittest.main()
