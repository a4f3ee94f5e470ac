"""Commands find their machines and log in to them, or name what is in the way."""
import json
import os
import pty
import unittest
from pathlib import Path

from remote import LINE, RING, WAIT, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401


class Discovering(RemoteCase):
    def test_ranks_are_those_that_discovery_gives(self):
        self.build([*RING, (3, 4), (3, 4)])
        found = json.loads(self.rondo("discover", "-n", 5, "--ssh", "--json", "--write",
                                      "found.json").stdout)
        self.assertEqual(sorted(sorted(self.names.index(found["hosts"][rank])
                                       for rank in cable["ranks"]) for cable in found["cables"]),
                         sorted(sorted(cable.ends) for cable in self.lab.cables))
        self.assertEqual((found["rank"], found["hosts"][0]), (0, self.names[0]))
        self.assertEqual(list(self.lab.folder.glob("home*/found.json")),
                         [self.lab.home(0) / "found.json"])
        for machines in (["-n", 5], ["-t", "found.json"]):
            self.assertEqual(by_label(self.rondo("launch", *machines, "hostname").stdout),
                             {str(rank): [host] for rank, host in enumerate(found["hosts"])})

    def test_rank_0_is_here_even_within_a_line_and_profiles_keep_to_their_cables(self):
        self.build([(1, 0), (0, 2)], lan=False)
        first, last = sorted(self.names[1:])
        found = json.loads(self.rondo("discover", "-n", 3, "--ssh", "--json").stdout)
        self.assertEqual((found["shape"], found["hosts"]), ("line:3", [self.names[0], first, last]))

        def scatter_limit(profile, root, slots=1):
            for host in range(3):
                (self.lab.home(host) / "profile.json").write_text(json.dumps(profile))
            done = self.rondo("launch", "-n", 3 * slots, "--per-host", slots, "--no-label", "rondo",
                              "bench", "scatter", "--bytes", 6000, "-i", 1, "--root", root * slots,
                              "--json", "--profile", "profile.json")
            return round(json.loads(done.stdout)["results"][0]["limit_s"], 3)

        def cable(ranks, rate=1e9):
            return {"ranks": ranks, "latency_s": 0, "bytes_per_s": rate}

        # From the slow cable's far end, two of the three blocks cross it.
        by_hand = {"cables": [cable([0, 1], 1e6), cable([1, 2])]}
        self.assertEqual(scatter_limit(by_hand, 1), 0.004)
        from_last = {"hosts": [last, self.names[0], first], **by_hand}
        self.assertEqual(scatter_limit(from_last, 2), 0.004)
        limited = {"version": 2, "limits": [{"ranks": [0], "rate": "8Mbit", "cables": [0]}],
                   "cables": [cable(ranks) for ranks in ([0, 2], [3, 4], [0, 1], [2, 3], [4, 5])]}
        self.assertEqual(scatter_limit(limited, 1, slots=2), 0.004)

    def test_a_profile_in_the_working_folder(self):
        self.build([(0, 1)], lan=False)
        folder = self.lab.home(0) / "project"
        folder.mkdir()
        (folder / "profile.json").write_text(json.dumps(
            {"cables": [{"ranks": [0, 1], "latency_s": 0, "bytes_per_s": 1e6}]}))
        self.lab.give(folder)
        job = "--no-label rondo bench broadcast --bytes 6000 -i 1 --json"
        for launch in ("RONDO_PROFILE=profile.json rondo launch -n 2 --sync",
                       "rondo launch -n 2 -x RONDO_PROFILE=profile.json"):
            output = self.finish(self.lab.type_in(["sh", "-c", f"cd project; {launch} {job}"]))
            self.assertAlmostEqual(json.loads(output.stdout)["results"][0]["limit_s"], 0.006)

    def test_fewer_machines_than_there_are_with_several_ranks_each(self):
        self.build(LINE, lan=False)
        done = self.rondo("launch", "-n", 4, "--per-host", 2, "sh", "-c",
                          "echo $LOCAL_RANK $(hostname); exec rondo agent --rank")
        lines = by_label(done.stdout)
        self.assertEqual([lines[str(rank)][1] for rank in range(4)], list("0123"))
        self.assertEqual({first for first, _ in lines.values()},
                         {f"{slot} {self.names[host]}" for slot in (0, 1) for host in (0, 1)})

    def test_the_variables_of_torchrun(self):
        self.build(LINE, lan=False)
        script = ("echo $(hostname) $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE "
                  "$GROUP_RANK/$GROUP_WORLD_SIZE $RONDO_REPLACE $TORCHELASTIC_ERROR_FILE; "
                  "echo $MASTER_ADDR:$MASTER_PORT; [ $TORCHELASTIC_RUN_ID = $RONDO_JOB ]")
        lines = by_label(self.rondo("launch", "-n", 6, "--per-host", 2, "sh", "-c", script,
                                    MASTER_ADDR="old", TORCHELASTIC_ERROR_FILE="old").stdout)
        hosts = [lines[str(rank)][0].split()[0] for rank in range(6)]
        self.assertRegex(lines["0"][1], rf"^{hosts[0]}:\d{{5}}$")
        self.assertEqual(lines, {str(rank): [
            f"{hosts[rank - rank % 2]} {rank}/6 {rank % 2}/2 {rank // 2}/3 gloo", lines["0"][1]]
            for rank in range(6)})
        done = self.rondo("launch", *self.file, "-x", "MASTER_ADDR=a", "-x", "MASTER_PORT=1", "-x",
                          "RONDO_JOB=mine", "sh", "-c", script, RONDO_REPLACE="NONE")
        self.assertEqual(by_label(done.stdout), {
            str(rank): [f"{self.names[rank]} {rank}/3 0/1 {rank}/3 none", "a:1"]
            for rank in range(3)})

    def test_clones_with_the_same_addresses(self):
        self.build(LINE, lan=False)
        for (cable, end), port in self.lab.port.items():
            host = self.lab.cables[cable].ends[end]
            self.lab.ip(host, "-6", "addr", "flush", "dev", port)
            self.lab.ip(host, "addr", "add", f"fe80::{end + 1}/64", "dev", port)
        done = self.rondo("launch", "-n", 3, "hostname",
                          RONDO_SSH="ssh -o UserKnownHostsFile=/dev/null -o ControlMaster=no")
        self.assertEqual(sorted(by_label(done.stdout).values()), sorted([n] for n in self.names))

    def test_a_named_machine_with_no_cable(self):
        self.build(LINE[:1], hosts=3)
        done = self.rondo("launch", "-n", 3, "--hosts", self.lab.lan_address(2), "hostname")
        self.assertEqual(sorted(by_label(done.stdout).values()), sorted([n] for n in self.names))
        self.assertIn("lan0", done.stderr)


class Obstacles(RemoteCase):
    def assertNamesHop(self, *advice, **settings):
        errors = self.rondo("launch", "-n", 3, "true", status=1, **settings).stderr
        hop = f"{self.lab.link_local(2)[self.lab.port[1, 1]]}%{self.lab.port[1, 0]}"
        self.assertIn(f"{self.names[0]} -> {self.names[1]} -> {hop}\n", errors)
        for words in advice:
            self.assertIn(words, errors)
        self.assertNothingIsLeft()

    def test_a_machine_without_rondo_the_key_or_sshd(self):
        self.build(LINE, lan=False)
        self.as_root(2, "umount /run/rondo")
        self.assertNamesHop("reached 2 of 3", f"{self.names[2]} has no rondo", "rondo install -n 3")
        (self.lab.home(2) / ".ssh/authorized_keys").unlink()
        self.assertNamesHop("Permission denied", "authorized_keys")
        self.lab.servers[2].kill()
        self.assertNamesHop("sshd")

    def test_a_hop_that_forwards_nothing(self):
        self.build(LINE, lan=False, sshd_settings=["AllowTcpForwarding no"])
        self.assertNamesHop("AllowTcpForwarding yes")

    def test_host_keys_are_checked(self):
        self.build(LINE, lan=False)
        known = self.lab.home(0) / ".ssh/known_hosts"
        strict = {"RONDO_SSH": "ssh -o 'StrictHostKeyChecking yes'"}
        self.assertIn("Host key verification failed",
                      self.rondo("launch", *self.file, "true", status=1, **strict).stderr)
        self.rondo("launch", *self.file, "true")
        first, second = (line.split(" ", 1) for line in known.read_text().splitlines())
        known.write_text(f"{first[0]} {first[1]}\n{second[0]} {first[1]}\n")
        self.assertNamesHop("HOST IDENTIFICATION HAS CHANGED", "remove its old key", **strict)

    def test_at_a_terminal_ssh_asks_and_ctrl_c_reaches_the_ranks(self):
        self.build(LINE, lan=False)
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        job = self.lab.type_in(
            ["setsid", "--ctty", "--wait", "rondo", "launch", *self.file, "sh", "-c",
             f"trap 'echo bye; exit 0' INT; {WAIT}"],
            {"RONDO_SSH": "ssh -o StrictHostKeyChecking=ask"}, stdin=slave)
        os.close(slave)
        for _ in range(2):
            shown = b""
            while b"(yes/no" not in shown:
                shown += os.read(master, 4096)
            os.write(master, b"yes\n")
        for _ in range(3):
            self.assertIn("ready", job.stdout.readline())
        os.write(master, b"\3")
        self.assertEqual(self.finish(job).stdout.count("bye"), 3)

    def test_too_few_machines_and_no_stranger_is_tried(self):
        self.build(LINE[:1], hosts=3, has_ping_sockets=False)
        errors = self.rondo("launch", "-n", 3, "true", status=1).stderr
        for words in ("reached 2 of 3", f"{self.lab.spares[1][0]} is without a carrier",
                      "lan0 is on a shared network", "--hosts"):
            self.assertIn(words, errors)
        self.assertNotIn("Accepted", Path(f"{self.lab.home(2)}.log").read_text())


if __name__ == "__main__":
    unittest.main()
