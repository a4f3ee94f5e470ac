"""MLX runs on the drop-in that rondo's wheel carries, on four machines in a ring beside a LAN."""
import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from test_mpi import MpiCase, lab  # noqa: E402

from bare_lab import BareLab, Lan  # noqa: E402  # test_mpi has extended the path

RONDO_MPI = [Path(sys.executable).with_name("rondo"), "mpi", "--stats", "--"]
JOB = [sys.executable, Path(__file__).with_name("mlx_job.py")]


class Mlx(MpiCase):
    def run_on_a_ring(self, *words):
        """The job's output and errors, and the share of its bytes that the LAN carried."""
        with BareLab([lab.Cable((host, (host + 1) % 4), 0) for host in range(4)], Lan()) as ring:
            process = ring.mpirun([], words)
            output, errors = process.communicate(timeout=120)
            self.assertEqual(process.returncode, 0, errors)
            on_cables, on_lan = ring.bytes_sent()
        return output, errors, on_lan / (on_cables + on_lan)

    def test_training_moves_to_the_cables_and_keeps_its_losses(self):
        expected, _, share = self.run_on_a_ring(*JOB, "any", "training")
        self.assertGreater(share, 0.99)
        losses, errors, share = self.run_on_a_ring(*RONDO_MPI, *JOB, "any", "training")
        self.assertLess(share, 0.01)
        self.assertEqual(self.outcomes(errors), {"Allreduce": 12})
        self.assertEqual(len(losses.split()), 12)
        for ours, theirs in zip(losses.split(), expected.split(), strict=True):
            self.assertAlmostEqual(float(ours) / float(theirs), 1, delta=0.005)

    def test_every_type_and_call(self):
        """With the library's name that mlx.launch gives."""
        _, errors, _ = self.run_on_a_ring("env", "MLX_MPI_LIBNAME=libmpi.so.40", *RONDO_MPI, *JOB,
                                          "mpi", "types", "split", "messages")
        self.assertEqual(self.outcomes(errors), {
            "Allreduce": 41, "Allgather": 15,
            "rondo lacks the operation for this datatype": 1})  # the sum of complex64
        self.assertRegex(errors, r"MPI_Send +1 +40002 ")


if __name__ == "__main__":
    unittest.main()
