"""Real ranks are killed, frozen and cut off, and the others go on.

KILL_RUNS=FIRST:COUNT chooses the seeds of the random runs."""
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import time
import unittest
from collections import namedtuple

from jobs import free_ports
from support import BIN, RONDO, SOURCE, Case, environment

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

Epoch = namedtuple("Epoch", "leader resume cables members")
SHAPES = [("ring:3", 3), ("ring:6", 6), ("line:5", 5), ("torus:3x3", 9), ("torus:4x4", 16),
          ("hyperring:11", 11), ("mesh:2x3", 6), ("", 7)]


def parse_epoch(line):
    number, leader, resume, cables, *members = map(int, line.split()[1:])
    return number, Epoch(leader, resume, cables, members)


def is_majority(part, whole):
    return 2 * len(part) > len(whole) or (2 * len(part) == len(whole) and min(whole) in part)


class RankCase(Case):
    def launch(self, topology, size, *command, **settings):
        settings.setdefault("RONDO_FAILURE_TIMEOUT", "10min")
        job = f"{self.folder}{time.monotonic_ns()}"
        ranks = []
        for rank in range(size):
            ranks.append(subprocess.Popen(
                list(map(str, command)), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment(RONDO_JOB=job, RONDO_RANK=rank, RONDO_SIZE=size,
                                RONDO_TOPOLOGY=topology, **settings)))
            self.addCleanup(ranks[-1].__exit__, None, None, None)
            self.addCleanup(ranks[-1].kill)
        return self.when_ready(ranks)

    def when_ready(self, ranks):
        for process in ranks:
            self.assertEqual(process.stdout.readline(), "ready\n")
        return ranks

    def rest_of(self, process):
        # A victim may be on its way out already, and LeakSanitizer complains if it dies in there.
        if process.wait(timeout=60) != -signal.SIGKILL:
            self.assertEqual(process.stderr.read(), "")
        return process.stdout.read().splitlines()

    def finish(self, ranks, silent=()):
        """Stops a job of survivors. Returns its last epoch, if any, and each rank's last word."""
        for process in ranks:
            process.send_signal(signal.SIGUSR1)
        epochs, endings = {}, {}
        for rank, process in enumerate(ranks):
            for line in [] if rank in silent else self.rest_of(process):
                if line.startswith("epoch"):
                    number, epoch = parse_epoch(line)
                    self.assertEqual(epochs.setdefault(number, epoch), epoch, "split brain")
                else:
                    endings[rank] = line
        members = list(range(len(ranks)))
        for _, epoch in sorted(epochs.items()):
            self.assertTrue(is_majority(epoch.members, members), epochs)
            self.assertIn(epoch.leader, epoch.members)
            members = epoch.members
        return epochs[max(epochs)] if epochs else None, endings

    def assertOutcome(self, ranks, done, excluded=(), silent=()):
        last, endings = self.finish(ranks, silent)
        self.assertEqual(endings, {**dict.fromkeys(done, "done"),
                                   **dict.fromkeys(excluded, "excluded")})
        self.assertEqual(last.members if done else [], list(done))
        return last


def kill(ranks, *victims, how=signal.SIGKILL):
    for victim in victims:
        ranks[victim].send_signal(how)
    for victim in victims:
        os.waitid(os.P_PID, ranks[victim].pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)


class Recovery(RankCase):
    def survivors(self, topology, size, **settings):
        return self.launch(topology, size, BIN / "rank-survivor", **settings)

    def test_a_ring_becomes_a_line(self):
        ranks = self.survivors("ring:6", 6)
        kill(ranks, 0)
        self.assertEqual(self.assertOutcome(ranks, [1, 2, 3, 4, 5]).cables, 4)

    def test_a_host_loses_one_of_its_ranks(self):
        hosts = self.write("hosts", "".join(f"127.0.0.{host} slots=2\n" for host in (1, 2, 3)))
        ranks = self.survivors("ring:3", 6, RONDO_HOSTFILE=hosts, RONDO_PORT=free_ports(6))
        kill(ranks, 2)
        self.assertOutcome(ranks, [0, 1, 3, 4, 5])

    def test_only_the_majority_goes_on(self):
        for victim, done, excluded in [(1, [2, 3, 4], [0]), (2, [], [0, 1, 3, 4])]:
            ranks = self.survivors("line:5", 5)
            kill(ranks, victim)
            self.assertOutcome(ranks, done, excluded)

    def test_a_tie_goes_to_the_lowest_rank(self):
        for victim, done, excluded in [(1, [0], []), (0, [], [1])]:
            ranks = self.survivors("ring:2", 2)
            kill(ranks, victim)
            self.assertOutcome(ranks, done, excluded)

    def test_a_rank_that_wakes_late_is_fenced_off(self):
        ranks = self.survivors("ring:4", 4, RONDO_FAILURE_TIMEOUT="3s")
        kill(ranks, 0, how=signal.SIGSTOP)
        self.assertEqual(parse_epoch(ranks[2].stdout.readline())[1].members, [1, 2, 3])
        ranks[0].send_signal(signal.SIGCONT)
        self.assertOutcome(ranks, [1, 2, 3], excluded=[0])

    def test_a_job_that_is_suspended_as_a_whole_loses_nothing(self):
        ranks = self.survivors("ring:4", 4, RONDO_FAILURE_TIMEOUT="3s")
        kill(ranks, *range(4), how=signal.SIGSTOP)
        time.sleep(3.3)
        for process in ranks:
            process.send_signal(signal.SIGCONT)
        self.assertEqual(self.finish(ranks), (None, dict.fromkeys(range(4), "done")))

    def test_a_restarted_leader_disturbs_nobody(self):
        ranks = self.survivors("ring:4", 4)
        with open(f"/proc/{ranks[0].pid}/environ") as file:
            settings = dict(item.split("=", 1) for item in file.read().split("\0") if item)
        kill(ranks, 0)
        newcomer = subprocess.run([BIN / "rank-survivor"], capture_output=True, text=True,
                                  env={**settings, "RONDO_CONNECT_TIMEOUT": "200ms"}, timeout=60)
        self.assertIn("rondo_init", newcomer.stderr)
        self.assertOutcome(ranks, [1, 2, 3])

    def kill_at_random(self, seed):
        chance = random.Random(seed)
        topology, size = chance.choice(SHAPES)
        ranks = self.survivors(topology, size, RONDO_TRANSPORT=["shm", "tcp"][seed % 2])
        victims = chance.sample(range(size), chance.randint(1, min(3, size - 2)))
        time.sleep(chance.uniform(0, 0.05))
        for victim in victims:
            ranks[victim].kill()
            time.sleep(chance.uniform(0, chance.choice([0.002, 0.02])))
        for victim in victims:
            ranks[victim].wait()
        last, endings = self.finish(ranks)
        self.assertEqual(set(endings) | set(victims), set(range(size)))
        done = [rank for rank, ending in endings.items() if ending == "done"]
        majority = self.connected_majority(topology or f"hyperring:{size}", size, victims)
        if done or majority:
            self.assertEqual(done, last.members)
            self.assertEqual(done, majority or done)

    def connected_majority(self, topology, size, victims):
        cables = [set(cable.ends) for cable in lab.cables_of(RONDO, topology, 0)
                  if not set(cable.ends) & set(victims)]
        for start in set(range(size)) - set(victims):
            part = {start}
            for _ in range(size):
                part = part.union(*(cable for cable in cables if cable & part))
            if is_majority(part, range(size)):
                return sorted(part)
        return None

    def test_random_kills(self):
        first, count = map(int, os.environ.get("KILL_RUNS", "0:10").split(":"))
        for seed in range(first, first + count):
            with self.subTest(seed=seed):
                self.kill_at_random(seed)
            if "KILL_RUNS" in os.environ:
                self.doCleanups()

    def test_the_example(self):
        done = self.rondo("run", "-t", "ring:5", "--keep-going", "--", BIN / "example-survive",
                          status=128 + signal.SIGKILL)
        self.assertIn("rank 2 is lost; 4 ranks go on", done.stdout)
        self.assertIn("which is right", done.stdout)

    def test_the_launcher_ends_a_rank_that_stays_stopped(self):
        done = self.rondo("run", "-n", 3, "--keep-going", "--", "sh", "-c",
                          '[ "$RONDO_RANK" != 1 ] || kill -STOP $$', status=128 + signal.SIGKILL)
        self.assertIn("rank 1 was killed", done.stderr)

    def test_other_launchers_spare_the_survivors(self):
        for launcher in (["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
                         ["mpiexec.hydra"]):
            if not shutil.which(launcher[0]):
                self.skipTest("not installed")
            done = self.call(*launcher, "-n", 3, "sh", "-c", '"$0" || true',
                             BIN / "example-survive")
            self.assertIn("which is right", done.stdout)


class Scenes(RankCase):
    def play(self, topology, size, scene, argument, victims=(), how=signal.SIGKILL):
        ranks = self.launch(topology, size, BIN / "rank-resilience", scene, argument)
        kill(ranks, *victims, how=how)
        living = [process for rank, process in enumerate(ranks) if rank not in victims]
        for process in living:
            process.stdin.close()
        for process in living:
            if process.stdout.readline() != "done\n":
                self.fail([other.kill() or other.stderr.read() for other in living])
        for victim in victims:
            ranks[victim].kill()
        for process in living:
            self.assertEqual(self.rest_of(process), [])

    def test_delivery(self):
        self.play("torus:3x3", 9, "deliver", 0)

    def test_delivery_with_all_but_one_path_dead(self):
        # A frozen rank is never found out, since the failure timeout is ten minutes.
        for how in (signal.SIGKILL, signal.SIGSTOP):
            self.play("hyperring:16", 16, "deliver", 6, [1, 2, 4, 8, 12, 15], how)
            self.play("hyperring:11", 11, "deliver", 7, [1, 2, 3, 4, 7, 8, 9], how)

    def test_erasure_coding(self):
        self.play("torus:4x4", 16, "deliver", 2, [1, 12], signal.SIGSTOP)

    def test_striping_goes_round_the_dead(self):
        self.play("torus:3x3", 9, "deliver", 0, [2, 3])

    def test_messages_across_a_recovery(self):
        self.play("ring:5", 5, "across_recovery", 1, [1])

    def test_backlogs_are_bounded(self):
        self.play("ring:3", 3, "backlog", 0)
        self.play("ring:3", 3, "backlog", 1)

    def test_the_stated_backlog_is_exact(self):
        for size in (0, 16385, 1 << 20, (4 << 20) + 1):
            with self.subTest(size=size):
                self.play("ring:2", 2, "full_backlog", size)
                self.play("line:3", 3, "full_broadcast_backlog", size)

    def test_only_a_full_backlog_fails_a_send_to_a_recovering_rank(self):
        self.play("ring:2", 2, "backlog_at_recovery", 0)
        self.play("ring:2", 2, "backlog_at_recovery", 1)

    def test_broadcasts_of_different_lengths_fail_every_rank(self):
        self.play("line:3", 3, "other_length", 0)
        self.play("ring:4", 4, "other_length", 1, [3])

    def test_a_dead_ranks_messages_are_taken_or_freed(self):
        self.play("ring:3", 3, "orphans", 40)

    def test_deadlines(self):
        self.play("ring:4", 4, "deadline", 50)
        self.play("ring:4", 4, "late_recovery", 50)
        self.play("ring:1", 1, "late_recovery", 50)

    def test_bad_arguments(self):
        self.play("ring:3", 3, "bad_arguments", 2)


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class Cables(RankCase):
    def cut(self, topology, *ends):
        """Starts a job, and silently drops what leaves by these ends of cables."""
        cluster = lab.Lab(lab.cables_of(RONDO, topology, 0)).__enter__()
        self.addCleanup(cluster.__exit__)
        ranks = self.when_ready(cluster.start_ranks(
            [BIN / "rank-survivor"],
            {"RONDO_CLUSTER": cluster.cluster_file(), "RONDO_FAILURE_TIMEOUT": "3s"}))
        for cable, end in ends:
            cluster.silence(cable, end)
        # A job that was stopped at once might meet the cut only in rondo_finalize.
        self.assertTrue(select.select([ranks[0].stdout], [], [], 60)[0], "rank 0 has not recovered")
        return ranks

    def test_a_cut_cable_costs_no_rank(self):
        self.assertEqual(self.assertOutcome(self.cut("ring:4", (1, 0), (1, 1)), range(4)).cables, 3)

    def test_a_cable_cut_one_way(self):
        self.assertEqual(self.assertOutcome(self.cut("ring:4", (2, 1)), range(4)).cables, 3)

    def test_a_host_loses_one_of_its_ranks(self):
        with lab.Lab(lab.cables_of(RONDO, "ring:3", 0)) as cluster:
            settings = {"RONDO_TOPOLOGY": "ring:3", "RONDO_HOSTFILE": cluster.hostfile(slots=2)}
            ranks = self.when_ready(cluster.start_ranks([BIN / "rank-survivor"], settings, 2))
            kill(ranks, 2)
            self.assertOutcome(ranks, [0, 1, 3, 4, 5])

    def test_a_partition(self):
        self.assertOutcome(self.cut("line:4", (1, 0), (1, 1)), [0, 1], excluded=[2, 3])


if __name__ == "__main__":
    unittest.main()
