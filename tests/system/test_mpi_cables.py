"""The drop-in finds the cables, while MPI itself runs on a slow LAN."""
import re
import unittest

from test_mpi import QUIET, UNTUNED, MpiCase, drop_in, lab, needs, unsanitized

from bare_lab import BareLab, Lan  # test_mpi has extended the path

RING = [(0, 2), (2, 1), (1, 3), (3, 0)]  # the hosts are not in the cables' order


@unsanitized
@needs("openmpi")
@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class BesideALan(MpiCase):
    def build(self, ends=RING, mbit=100, hosts=0):
        self.lab = self.enterContext(
            BareLab([lab.Cable(pair, 0) for pair in ends], Lan(mbit), hosts=hosts))

    def ip(self, host, *lines):
        lab.batch("ip", lines, "-n", self.lab.namespace(host))

    def run_there(self, *words, program="meaning", slots=1, options=(), **settings):
        settings = {**QUIET, "RONDO_STATS": 1, **settings}
        exports = [word for key, value in settings.items() for word in ("-x", f"{key}={value}")]
        process = self.lab.mpirun([*UNTUNED, *options, *exports, *drop_in()],
                                  [self.program(program), *words], slots)
        output, errors = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 0, errors)
        return output, errors

    def assertKeepsOffTheLan(self, **options):
        _, errors = self.run_there("bulk", **options)
        on_cables, on_lan = self.lab.bytes_sent()
        self.assertGreater(on_cables, 0.99 * (on_cables + on_lan))
        self.assertEqual(self.outcomes(errors), {"Allreduce": 2})
        return errors

    def test_link_local_addresses_alone(self):
        self.build()
        errors = self.assertKeepsOffTheLan(RONDO_TOPOLOGY="ring:4")
        # rondo has no warning to give, though mpirun sometimes has one of its own.
        self.assertNotIn("rondo:", errors.partition("rondo: handled")[0])

    def test_peer_addresses(self):
        self.build()
        for (cable, end), port in self.lab.port.items():
            own, far = (self.lab.cable_address(cable, e) for e in (end, 1 - end))
            self.ip(RING[cable][end], f"addr add {own} peer {far} dev {port}")
        self.assertKeepsOffTheLan()

    def test_one_address_a_host_with_routes(self):
        self.build()
        for (cable, end), port in self.lab.port.items():
            own, far = (f"10.15.15.{RING[cable][e] + 1}" for e in (end, 1 - end))
            self.ip(RING[cable][end], f"addr add {own}/24 dev {port}",
                    f"route add {far}/32 dev {port}")
        self.assertKeepsOffTheLan()

    def test_ranks_dealt_out_to_the_machines(self):
        self.build()
        self.assertKeepsOffTheLan(slots=2, options=["--map-by", "node"])

    def test_a_dead_cable_costs_no_other(self):
        self.build()
        self.ip(0, f"link set {self.lab.port[0, 0]} down")
        errors = self.assertKeepsOffTheLan(RONDO_TOPOLOGY="ring:4")
        self.assertIn("not ring:4: 4 machines have 3 cables, which make line:4", errors)

    def test_a_file_that_is_wrong(self):
        self.build()
        errors = self.assertKeepsOffTheLan(RONDO_CLUSTER=lab.Lab.cluster_file(self.lab))
        self.assertIn("looking for the cables instead", errors)

    def test_a_shared_network_is_named(self):
        self.build(RING[:2], hosts=4)
        self.assertIn("lan0", self.run_there("sum")[1].partition("rondo: handled")[0])

    def test_a_switch_alone_is_left_to_mpi(self):
        self.build([], hosts=3)
        self.assertRegex(self.run_there("sum")[1], "MPI_Allreduce +by MPI: no cables found")
        errors = self.run_there("sum", RONDO_TOPOLOGY="ring:3")[1]
        self.assertIn("found no cable, so the links of ring:3 may cross a shared network", errors)

    def test_short_calls_leave_a_slower_network(self):
        self.build(mbit=10)
        self.assertEqual(self.outcomes(self.run_there("small", "pairs", "chatter")[1]), {
            "Bcast": 1, "too small to gain": 1, "Allreduce": 6,
            "one of a communicator's first short calls": 15})

    def test_the_speed_test_never_decides_who_adds_floats(self):
        """The ports state the same rates in both runs, since only the switch is slowed."""
        self.build(mbit=0)
        for is_slow in (False, True):
            if is_slow:
                limit = "root tbf rate 20mbit burst 32k limit 4m"
                lab.batch("tc", (f"qdisc add dev lan0-{host} {limit}" for host in range(4)),
                          "-n", self.lab.switch)
            errors = self.run_there("inexact")[1]
            self.assertEqual(re.findall(r"(\d+) MPI_(\w*educe\w*) +by (rondo|MPI)", errors), [
                ("3", "Allreduce", "rondo"), ("1", "Allreduce", "MPI"),
                ("1", "Reduce_scatter", "rondo")], errors)
        self.assertEqual(self.outcomes(errors)["Bcast"], 32)

    def test_results_equal_mpis_own(self):
        self.build(mbit=0)
        output, errors = self.run_there(3, 6, 30, program="differential", slots=2,
                                        RONDO_MPI_MIN_SIZE=1)
        self.assertMostlyHandled(output, errors, 180)


if __name__ == "__main__":
    unittest.main()
