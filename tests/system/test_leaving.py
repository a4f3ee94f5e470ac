"""A rank's end is no collective, and strands neither the other ranks nor its own threads."""
import unittest

from support import BIN, Case


class Leaving(Case):
    settings = {"RONDO_FAILURE_TIMEOUT": "10min"}

    def play(self, scene, topology):
        for transport, progress in (("shm", "caller"), ("tcp", "caller"), ("tcp", "thread")):
            for path in self.folder.iterdir():
                path.unlink()
            with self.subTest(transport=transport, progress=progress):
                self.rondo("run", "-t", topology, "--", BIN / "rank-leaving", scene,
                           RONDO_TRANSPORT=transport, RONDO_PROGRESS=progress)

    def test_the_others_recover_as_after_a_death(self):
        self.play("the_others_recover", "ring:4")

    def test_a_busy_rank_between_them_does_not_delay_the_error(self):
        self.play("a_busy_rank_hides_nothing", "line:3")
        self.play("a_busy_member_hides_nothing", "line:3")

    def test_a_recovery_does_not_wait_for_a_leaver(self):
        self.play("a_recovery_does_not_wait_for_a_leaver", "ring:4")

    def test_a_leaver_relays_past_its_timeout_but_takes_no_reliable_message(self):
        self.play("a_leavers_timeout_ends_nothing", "line:3")

    def test_a_leaver_relays_and_ends_its_collectives(self):
        self.play("a_leaver_relays", "line:3")

    def test_requests_for_a_leaver_fail_the_job_only_if_they_are_wanted(self):
        self.play("polled_requests_fail_nothing", "ring:4")

    def test_a_leavers_sends_arrive(self):
        self.play("a_leavers_sends_arrive", "line:3")

    def test_no_timeout_ends_the_wait_for_a_rank_that_has_left_but_not_finalized(self):
        self.play("finalizing_outlasts_its_timeout", "ring:2")

    def test_unmatched_calls_in_two_groups(self):
        self.play("unmatched_calls_in_two_groups", "ring:2")

    def test_finalizing_beside_waiting_threads(self):
        self.play("finalizing_beside_waiting_threads", "ring:2")

    def test_leaving_while_a_group_is_made(self):
        self.play("leaving_while_a_group_is_made", "ring:3")

    def test_messages_to_itself_from_another_thread(self):
        for topology in ("ring:1", "ring:2"):
            self.play("messages_to_itself_from_another_thread", topology)

    def test_a_lone_thread_is_told_that_it_waits_for_itself(self):
        self.play("a_lone_thread_waits_for_itself", "ring:1")


if __name__ == "__main__":
    unittest.main()
