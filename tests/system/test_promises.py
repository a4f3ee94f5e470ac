"""What the manual promises of results, waits, statuses and the recovery loop."""
import unittest

from support import BIN, SANITIZED, Case

TRANSPORTS = ["shm"] if SANITIZED else ["shm", "tcp"]


class SceneCase(Case):
    settings = {"RONDO_FAILURE_TIMEOUT": "10min"}

    def play(self, scene, topology="line:3", transports=TRANSPORTS, **settings):
        for transport in transports:
            with self.subTest(scene=scene, transport=transport):
                self.rondo("run", "-t", topology, "--", BIN / "rank-promises", scene,
                           RONDO_TRANSPORT=transport, **settings)


class Results(SceneCase):
    def test_one_rank_rounds_otherwise(self):
        self.play("rounding", "line:4")

    def test_one_rank_flushes_to_zero(self):
        self.play("subnormals", "line:4")

    def test_logical_operations_of_one_rank(self):
        self.play("logical_alone", "ring:1", ["tcp"])

    def test_the_last_128_shapes_allocate_nothing(self):
        self.play("no_allocation", "ring:4")


class Waits(SceneCase):
    def test_reliable_calls_move_requests(self):
        self.play("reliable_waits", "ring:2")

    def test_calls_on_another_job_move_requests(self):
        self.play("waits_on_another_job", "ring:2")
        self.play("request_behind_another_thread", "ring:2")

    def test_messages_and_groups_move_requests(self):
        self.play("waits_for_messages_and_groups", "ring:2")

    def test_a_deadline_ends_a_wait_for_a_group_with_another_tag(self):
        self.play("other_tags", "ring:2")

    def test_the_death_of_a_relay_ends_the_waits_beyond_it(self):
        self.play("death_of_a_relay")

    def test_nobody_waits_for_a_rank_that_has_finalized(self):
        for scene in ("receive_from_the_departed", "send_to_the_departed", "probe_for_the_departed",
                      "group_with_the_departed", "call_in_a_deserted_group"):
            self.play(scene)


class Statuses(SceneCase):
    def test_a_refusal_changes_nothing(self):
        self.play("refusals", "ring:3", RONDO_ALGORITHM="cube")

    def test_bad_input_that_shows_late_is_no_refusal(self):
        self.play("late_refusal")

    def test_mismatch(self):
        self.play("mismatch")

    def test_counts_of_an_uneven_alltoall(self):
        self.play("uneven_mismatch")

    def test_members_of_a_group(self):
        self.play("other_members")

    def test_calls_in_a_group(self):
        self.play("other_call_in_group")

    def test_timeout(self):
        self.play("timeout")

    def test_aborted(self):
        self.play("aborted")
        self.play("interrupted")

    def test_no_memory(self):
        self.play("no_memory")

    def test_system_error(self):
        self.play("system_error", transports=["tcp"])

    def test_excluded(self):
        self.play("excluded", "ring:2")


class Resume(Case):
    def test_the_loop_after_every_call(self):
        self.rondo("run", "-t", "ring:4", "--", BIN / "rank-resume", RONDO_FAILURE_TIMEOUT="10min")


if __name__ == "__main__":
    unittest.main()
