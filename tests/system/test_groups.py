"""Groups, messages and background progress, on real processes and on simulated nodes."""
import unittest

from support import BIN, SANITIZED, Case

SIMULATOR = BIN / "simulate-nodes"


class SceneCase(Case):
    settings = {"RONDO_FAILURE_TIMEOUT": "10min"}

    def play(self, scene, *options, transports=("shm", "tcp"), status=0, **settings):
        for transport in transports:
            for path in self.folder.iterdir():
                path.unlink()
            with self.subTest(transport=transport):
                self.rondo("run", "-t", "ring:4", *options, "--", BIN / "rank-groups", scene,
                           status=status, RONDO_TRANSPORT=transport, **settings)


class Scenes(SceneCase):
    def test_every_collective_on_groups_and_nested_ones(self):
        self.play("every_collective")

    def test_ranks_relay_while_their_programs_sleep(self):
        self.play("relays_sleep")

    def test_bad_arguments_change_nothing(self):
        self.play("refusals", transports=["shm"])

    def test_the_limit_on_groups(self):
        self.play("too_many_groups", transports=["shm"])

    def test_a_group_may_be_finalized_after_its_job(self):
        self.play("group_outlasts_job")

    def test_a_death_fails_every_group_and_a_recovery_lets_them_be_made_again(self):
        for transport in ("shm", "tcp"):
            self.play("death", "--keep-going", transports=[transport], status=137)
            self.assertEqual(sorted(path.name for path in self.folder.iterdir()),
                             ["survivor0", "survivor2", "survivor3"])

    def test_untaken_messages_take_little_memory_and_hold_nothing_up(self):
        self.play("untaken_messages")

    def test_steady_traffic_allocates_nothing(self):
        self.play("steady_state")

    def test_requests_move_outside_rondo(self):
        self.play("progress_outside", RONDO_PROGRESS="thread")

    def test_a_descriptor_tells_of_their_ends(self):
        self.play("completion_descriptor", RONDO_PROGRESS="Thread")

    def test_an_idle_node_uses_no_processor(self):
        self.play("idle", RONDO_PROGRESS="thread")

    def test_nor_do_threads_that_wait_in_relayed_groups(self):
        self.play("idle_threads")


class LinksAndLocks(SceneCase):
    """`make races` runs this class under ThreadSanitizer."""

    def test_neighbours_get_direct_links_on_first_use(self):
        self.play("direct_links")

    def test_groups_past_the_share_of_descriptors_keep_to_circuits(self):
        self.play("more_groups_than_descriptors")

    def test_a_rank_with_no_descriptor_left_keeps_to_circuits(self):
        self.play("no_descriptor_left")

    def test_a_member_that_finalizes_early_is_named(self):
        self.play("member_finalizes_early")

    def test_no_member_is_blamed_for_a_link_that_breaks(self):
        self.play("link_is_reset", transports=["tcp"])

    def test_a_member_may_detach_once_its_own_call_has_ended(self):
        self.play("member_detaches_after_its_call")

    def test_a_long_reduction_holds_up_neither_the_relay_nor_another_group(self):
        for progress in ("caller", "thread"):
            self.play("reducing_holds_nothing_up", RONDO_PROGRESS=progress)


class RandomPrograms(Case):
    """`make races` runs this class under ThreadSanitizer."""

    def test_on_real_processes(self):
        for seed, topology in enumerate(["ring:2", "ring:4", "line:3", "torus:2x3"]):
            for transport in ("shm", "tcp"):
                with self.subTest(topology=topology, transport=transport):
                    self.rondo("run", "-t", topology, "--", BIN / "rank-script", 100 * seed, 9,
                               RONDO_TRANSPORT=transport)


class SimulatedNodes(Case):
    def test_random_programs_with_faults(self):
        self.assertRegex(self.call(SIMULATOR, 0, 300 if SANITIZED else 2000).stdout,
                         r"programs pass, with [1-9]\d+ losses and [1-9]\d+ recoveries")

    def test_messages_keep_their_content_and_order_across_growths(self):
        self.assertRegex(self.call(SIMULATOR, 0, 100 if SANITIZED else 500, "growth").stdout,
                         r"[1-9]\d\d+ messages crossed [1-9]\d+ growths .*, and [1-9]\d* that took")

    def test_a_farewell_that_overtakes_the_last_data(self):
        for seed in (7526, 60021):
            self.assertIn("1 programs pass", self.call(SIMULATOR, seed, 1).stdout)

    def test_a_seed_fixes_the_whole_run(self):
        first, again, other = (self.call(SIMULATOR, seed, 10).stdout.split()[-1]
                               for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_a_wrong_bit_is_noticed(self):
        self.assertIn("wrong", self.call(SIMULATOR, 0, 100, "corruption", status=1).stderr)

    def test_a_lost_wake_up_is_noticed(self):
        self.assertIn("fails", self.call(SIMULATOR, 0, 100, "deafness", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
