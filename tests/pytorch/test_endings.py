"""A rank's end is no barrier. Those that wait for it get an error, and the others finish."""
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "system"))
from support import Case  # noqa: E402

RONDO = Path(sys.executable).with_name("rondo")


class Endings(Case):
    def expect(self, ending, others, outcome):
        with self.subTest(ending=ending, others=others):
            done = self.call(RONDO, "run", "-t", "line:3", "--keep-going", "--", sys.executable,
                             "-B", HERE / "endings.py", ending, others, OMP_NUM_THREADS=1,
                             status=int(ending in ("exit", "exception", "finally")))
            self.assertRegex(done.stdout, f"^({outcome}\n){{2}}$", done.stderr)
            self.assertNotIn("atexit", done.stderr)

    def test_ranks_that_wait_for_it_get_an_error(self):
        self.expect("exit", "barrier", "raised .*rank 1 has ended.*")
        self.expect("destroy", "recv", "raised .*rank 1, which has ended.*")
        self.expect("finally", "barrier", "raised .*rank 1 ended with OSError.'no disk'.")
        self.expect("exception", "key", "raised rank 1 ended with OSError.*never set.*")

    def test_ranks_that_need_it_only_as_a_relay_finish(self):
        for ending in ("exit", "exception", "thread"):
            self.expect(ending, "relay", "finished")

    def test_the_store_outlasts_the_program_of_rank_0(self):
        self.expect("exit", "store", "finished")


if __name__ == "__main__":
    unittest.main()
