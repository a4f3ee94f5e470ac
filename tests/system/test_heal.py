"""Cables come back, and ranks rejoin. HEAL_RUNS=FIRST:COUNT chooses the random runs' seeds."""
import os
import random
import re
import signal
import time
import unittest
from collections import namedtuple
from pathlib import Path

from healing import HEALER, HealingCase, Job, lab, plug_in, unplug
from jobs import free_ports
from support import BIN, RONDO, SANITIZED

from bare_lab import BareLab, Lan

NEEDS_ROOT = unittest.skipUnless(lab.is_possible(), "network namespaces need root")
TIMEOUT = 2 if SANITIZED else 0.6
Holdings = namedtuple("Holdings", "descriptors shared_mappings private_kib")


def holdings(process):
    """Shared memory is counted in mappings, since only a ring's used pages are resident."""
    proc = Path(f"/proc/{process.pid}")
    private = re.search(r"RssAnon:\s*(\d+)", (proc / "status").read_text())
    return Holdings(len(list((proc / "fd").iterdir())), (proc / "maps").read_text().count(" rw-s "),
                    int(private[1]))


class Ranks(HealingCase):
    def test_every_rank_of_a_torus_restarts_in_turn(self):
        for transport in ("shm", "tcp"):
            job = self.here("torus:3x3", 9, RONDO_TRANSPORT=transport)
            for rank in range(9):
                job.kill(rank)
                if rank % 2:  # the others may or may not have recovered by the time it is back
                    job.until(lambda epoch: epoch.ranks == 8)
                job.restart(rank)
                job.until_whole()
            job.finish()

    def test_one_growth_takes_in_a_row_of_ranks(self):
        job = self.here("ring:8", 8)
        for rank in (3, 4, 5):
            job.kill(rank)
        job.until(lambda epoch: epoch.ranks == 5)
        job.ranks[0].send_signal(signal.SIGSTOP)  # so that all three are waiting by then
        for rank in (3, 4, 5):
            job.restart(rank)
        time.sleep(3 if SANITIZED else 1)
        job.ranks[0].send_signal(signal.SIGCONT)
        self.assertEqual(job.until_whole().joined, 3)
        job.finish()

    def test_a_growth_loses_no_message_request_or_group(self):
        for transport in ("shm", "tcp"):
            with self.subTest(transport):
                (self.folder / "died").unlink(missing_ok=True)
                self.rondo("run", "-t", "ring:4", "--restarts", 1, "--", BIN / "rank-growth",
                           RONDO_TRANSPORT=transport)

    def test_workers_that_were_forked_meanwhile_do_not_keep_a_rank_out(self):
        job = self.here("ring:3", 3, "forks")
        for _ in range(3):
            job.kill(2)
            job.until(lambda epoch: epoch.ranks == 2)
            job.restart(2, RONDO_CONNECT_TIMEOUT=20)
            job.until_whole()
        job.finish()

    def test_an_excluded_rank_rejoins_without_restarting(self):
        job = self.here("ring:4", 4, RONDO_FAILURE_TIMEOUT=TIMEOUT)
        job.ranks[0].send_signal(signal.SIGSTOP)
        job.until(lambda epoch: epoch.ranks == 3, among=[1, 2, 3])
        job.ranks[0].send_signal(signal.SIGCONT)
        job.until_whole()
        job.finish()

    def test_hierarchical_plans_outlast_a_recovery(self):
        hosts = self.write("hosts", "".join(f"127.0.0.{host} slots=6\n" for host in (1, 2)))
        job = self.here("ring:2", 12, RONDO_HOSTFILE=hosts, RONDO_PORT=free_ports(12),
                        RONDO_ALGORITHM="hierarchical")
        job.kill(8)
        self.assertEqual(job.until(lambda epoch: epoch.ranks == 11).algorithm, "hierarchical")
        job.restart(8)
        job.until_whole()
        job.finish()

    def test_of_two_processes_with_one_rank_only_one_is_let_in(self):
        job = self.here("ring:3", 3, RONDO_SECRET="sesame")
        job.kill(1)
        twins = [job.start(1, {"RONDO_REJOIN": 1, "RONDO_CONNECT_TIMEOUT": "3s"}) for _ in "ab"]
        job.until(lambda epoch: epoch.ranks == 3 and epoch.number > 0)
        while all(twin.poll() is None for twin in twins):
            time.sleep(0.05)
        [loser] = [twin for twin in twins if twin.returncode is not None]
        self.assertIn("cannot rejoin", loser.stderr.read())
        job.finish()

    def test_descriptors_and_memory_stay_flat(self):
        job, held = self.here("ring:4", 4), []
        for _ in range(int(os.environ.get("HEAL_SOAK", 12))):
            job.kill(1)
            job.restart(1)
            job.until_whole()
            time.sleep(0.02)
            held.append(holdings(job.ranks[0]))
        quarter = len(held) // 4
        early, late = (Holdings(*map(min, zip(*part)))
                       for part in (held[quarter:2 * quarter], held[-quarter:]))
        print(f"{early}, and then {late}")
        self.assertEqual(late.descriptors, early.descriptors, held)
        self.assertEqual(late.shared_mappings, early.shared_mappings, held)
        # The heap takes some dozens of rounds, and half of this, to reach its working size.
        self.assertTrue(SANITIZED or late.private_kib < early.private_kib + 1024, held)
        job.finish()


class Refusals(HealingCase):
    def assertTurnedAway(self, job, cause, **settings):
        process = job.start(1, {"RONDO_REJOIN": 1, "RONDO_CONNECT_TIMEOUT": "1s", **settings})
        self.assertIn(cause, process.communicate(timeout=60)[1])

    def test_a_rank_is_told_why_it_is_not_let_in(self):
        job = self.here("ring:3", 3, "never", RONDO_SECRET="sesame", RONDO_PORT=free_ports(3))
        self.assertTurnedAway(job, "no running job that lacks it")
        job.kill(1)
        job.until(lambda epoch: epoch.ranks == 2)
        self.assertTurnedAway(job, "has not called rondo_grow for 1 s")
        self.assertTurnedAway(job, "different secret", RONDO_SECRET="other")
        self.assertTurnedAway(job, "RONDO_LATENCY", RONDO_LATENCY="1ms")
        self.assertTurnedAway(job, "another RONDO_JOB", RONDO_JOB="other")
        self.assertTurnedAway(job, "RONDO_REJOIN=1 joins it", RONDO_REJOIN=0)
        waiting = job.start(1, {"RONDO_REJOIN": 1})
        time.sleep(3 if SANITIZED else 0.7)
        job.finish()
        self.assertIn("ended without calling rondo_grow", waiting.communicate(timeout=60)[1])
        self.assertEqual(max(job.epochs), 1)

    def test_a_job_that_lacks_a_rank_leaves_its_ports_to_a_new_one(self):
        settings = {"RONDO_SECRET": "sesame", "RONDO_PORT": free_ports(3)}
        old = self.here("ring:3", 3, **settings)
        old.kill(1)
        old.until(lambda epoch: epoch.ranks == 2)
        self.here("ring:3", 3, **settings).finish()
        old.restart(1)
        old.until_whole()
        old.finish()

    def test_a_neighbour_that_has_yielded_its_port_is_connected_later(self):
        for neighbour in (0, 2):
            job = self.here("ring:3", 3, RONDO_SECRET="sesame", RONDO_PORT=free_ports(3))
            job.kill(1)
            job.until(lambda epoch: epoch.ranks == 2)
            job.start(neighbour, {"RONDO_JOB": "new", "RONDO_CONNECT_TIMEOUT": "200ms"}).wait(60)
            job.restart(1)
            job.until_whole()
            job.finish()


class Restarting(HealingCase):
    def test_rondo_run_restarts_a_rank_and_the_job_ends_whole(self):
        done = self.rondo("run", "-t", "ring:5", "--restarts", 1, "--", BIN / "example-heal")
        self.assertIn("starting it again (restart 1 of 1)", done.stderr)
        self.assertIn("5 ranks agree", done.stdout)

    def test_past_the_limit_the_job_goes_on_but_fails(self):
        script = f'[ -z "$RONDO_REJOIN" ] || exit 7; exec {BIN / "example-survive"}'
        done = self.rondo("run", "-t", "ring:5", "--restarts", 1, "--", "sh", "-c", script,
                          status=7)
        self.assertIn("which is right", done.stdout)
        self.assertRefused(["run", "-n", 2, "--restarts", "many", "true"], "--restarts")


@NEEDS_ROOT
class Cables(HealingCase):
    def test_two_cables_go_out_one_after_the_other(self):
        """In a program that has never heard of rondo_grow."""
        job, site = self.cabled("ring:4", "never", RONDO_FAILURE_TIMEOUT=2 * TIMEOUT)
        for epoch, cable in enumerate((0, 2), 1):
            unplug(site, cable)
            self.assertEqual(job.until(lambda e: e.number == epoch)[2:4], (4, 3))
            plug_in(site, cable)
            time.sleep(1 + TIMEOUT)
        job.finish()

    def test_a_cable_is_taken_back_and_held_off_if_it_flaps(self):
        job, site = self.cabled("ring:4", RONDO_FAILURE_TIMEOUT=TIMEOUT)
        for flap in range(4):
            unplug(site, 1)
            job.until(lambda epoch: epoch.cables == 3)
            began = time.monotonic()
            plug_in(site, 1)
            job.until_whole()
            self.assertGreater(time.monotonic() - began, TIMEOUT / 4 * 2**flap)
        job.finish()

    def test_a_partition_mends(self):
        job, site = self.cabled("ring:5", RONDO_FAILURE_TIMEOUT=TIMEOUT)
        for cable in (0, 2):
            unplug(site, cable)
        job.until(lambda epoch: epoch.ranks == 3, among=[0, 3, 4])
        for cable in (0, 2):
            plug_in(site, cable)
        job.until_whole()
        job.finish()

    def test_with_discovery_and_several_ranks_a_host(self):
        for slots, lan in ((1, None), (3, Lan())):
            site = self.enterContext(BareLab(lab.cables_of(RONDO, "ring:4", 100), lan))
            common = {"RONDO_CLUSTER": "auto", "RONDO_SIZE": 4 * slots, "RONDO_SECRET": "sesame",
                      "RONDO_LOCAL_SIZE": slots}
            job = Job(self, 4 * slots, lambda index, settings: site.start(
                index // slots, [HEALER],
                {**common, "RONDO_LOCAL_RANK": index % slots, **settings}))
            for victims in ([slots - 1], range(slots, 2 * slots)):  # a rank, and a whole machine
                for index in victims:
                    job.kill(index)
                for index in victims:
                    job.restart(index)
                job.until_whole()
            job.finish()

    def test_with_discovery_and_ranks_that_were_given(self):
        """On one machine; and on two, whose ranks were dealt out in turn."""
        for hosts in (1, 2):
            site = self.enterContext(BareLab([lab.Cable((0, 1), 100)]))
            job = Job(self, 4, lambda rank, settings: site.start(rank % hosts, [HEALER], {
                "RONDO_CLUSTER": "auto", "RONDO_SIZE": 4, "RONDO_SECRET": "sesame",
                "RONDO_RANK": rank, "RONDO_LOCAL_SIZE": 4 // hosts,
                "RONDO_LOCAL_RANK": rank // hosts, **settings}))
            job.kill(2)
            job.restart(2)
            job.until_whole()
            job.finish()

    def strike_at_random(self, seed):
        """No majority is ever lost: at most two ranks or cables are out, of four paths."""
        chance = random.Random(seed)
        topology = chance.choice(["full:5", "torus:3x3", "hyperring:7"])
        job, site = self.cabled(topology, RONDO_FAILURE_TIMEOUT=TIMEOUT)
        for _ in range(chance.randint(1, 3)):
            victims = chance.sample(range(job.size), chance.randint(1, 2))
            cables = [chance.randrange(len(site.cables))] if chance.random() < 0.2 else []
            for cable in cables:
                unplug(site, cable)
            for step in (job.kill, job.restart, *chance.choice([(), (job.kill, job.restart)])):
                for victim in victims[len(cables):]:
                    step(victim)
                    time.sleep(chance.uniform(0, chance.choice([0.002, 0.02])))
            for cable in cables:
                job.until(lambda epoch: epoch.cables < job.whole.cables and epoch.ranks == job.size)
                plug_in(site, cable)
            job.until_whole()
        job.finish()

    def test_random_kills_cuts_and_restarts(self):
        first, count = map(int, os.environ.get("HEAL_RUNS", "0:6").split(":"))
        for seed in range(first, first + count):
            with self.subTest(seed=seed):
                self.strike_at_random(seed)
            self.doCleanups()


class Search(HealingCase):
    def test_every_interleaving_of_a_few_ranks(self):
        for shape, faults in (("ring:3", 1), ("line:4", 1), ("line:3", 1 if SANITIZED else 2)):
            self.assertRegex(self.call(BIN / "search-faults", shape, faults).stdout,
                             r"^\d{4,} states hold; the job ends whole in [1-9]")

    def test_the_search_finds_planted_bugs(self):
        for bug, verdict in (("amnesia", "two views"), ("small-quorum", "split brain")):
            done = self.call(BIN / "search-faults", "line:3", 2, bug, status=1)
            self.assertIn(verdict, done.stdout)


if __name__ == "__main__":
    unittest.main()
