"""The MPI transport and the drop-in, under each MPI that the build found."""
import os
import re
import shutil
import subprocess
import sys
import unittest
from collections import Counter
from pathlib import Path

import manual
from support import BIN, BUILD, RONDO, SANITIZED, SOURCE, Case

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

# Open MPI's tuned collectives go wrong when ranks describe the same data by different datatypes.
UNTUNED = lab.mca({"coll": "^tuned"})
LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                *lab.mca({"pml": "ob1", "btl": "vader,tcp,self", "btl_tcp_if_include": "lo",
                          "mpi_yield_when_idle": 1}), *UNTUNED],
    # The collectives of MPICH's device crash on an in-place reduce to a root other than 0. Its
    # ring for an allgatherv has the same fault as Open MPI's.
    "mpich": ["mpiexec.hydra", "-genv", "MPIR_CVAR_DEVICE_COLLECTIVES", "none",
              "-genv", "MPIR_CVAR_ALLGATHERV_INTRA_ALGORITHM", "brucks"]}
# Neither MPI frees all that it allocates, and UCX's memory hooks clash with the sanitizer's.
QUIET = {"ASAN_OPTIONS": "detect_leaks=0", "UCX_MEM_EVENTS": "no", "UCX_TLS": "self,posix"}
FUNCTIONS = ["Bcast", "Allgather", "Allgatherv", "Alltoall", "Allreduce", "Reduce",
             "Reduce_scatter", "Reduce_scatter_block", "Alltoallv", "Gather", "Gatherv", "Scatter",
             "Scatterv"]
HASTY = {"RONDO_CONNECT_TIMEOUT": "1s"}
DEBIAN_PYTHON = "/usr/bin/python3"
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")

unsanitized = unittest.skipIf(SANITIZED, "a sanitized library cannot be preloaded")


def needs(mpi):
    built = (BUILD / f"lib/librondo-pmpi-{mpi}.so").exists()
    return unittest.skipUnless(built and shutil.which(LAUNCHERS[mpi][0]), f"needs {mpi}")


def drop_in(*options):
    """Under a sanitizer, the programs are linked with it instead."""
    return [] if SANITIZED else [RONDO, "mpi", *options, "--"]


class MpiCase(Case):
    mpi = "openmpi"

    def program(self, name):
        return BIN / f"mpi-{name}-{self.mpi}"

    def launch(self, ranks, *words, **settings):
        return self.call(*LAUNCHERS[self.mpi], "-n", ranks, *words, RONDO_STATS=1, **QUIET,
                         **settings)

    def outcomes(self, errors):
        """Counts of calls by function, for those handled, and by reason for the others."""
        counts = Counter()
        for count, name, reason in re.findall(r"(\d+) MPI_(\w+) +by (?:rondo|MPI: (.*))", errors):
            counts[reason or name] += int(count)
        handled = sum(counts[name] for name in FUNCTIONS)
        self.assertIn(f"rondo: handled {handled} forwarded {counts.total() - handled}\n", errors)
        return counts

    def assertMostlyHandled(self, output, errors, calls):
        self.assertEqual(output, f"{calls} calls agree\n")
        counts = self.outcomes(errors)
        self.assertEqual(counts.total(), calls)
        self.assertGreater(sum(counts[name] for name in FUNCTIONS), 0.6 * calls)
        self.assertTrue(all(counts[name] for name in FUNCTIONS), counts)


class OnOneMachine:
    def scenarios(self, *names, **settings):
        return self.launch(4, *drop_in(), self.program("meaning"), *names, **settings).stderr

    def test_the_transport_conforms(self):
        topology, ranks = ("ring:3", 3) if SANITIZED else ("torus:2x3", 6)
        # UCX warns on standard output if the calls that are made to fail leave messages behind.
        done = self.launch(ranks, self.program("transport"), topology, 100000)
        self.assertEqual(done.stdout, f"{ranks} ranks conform\n")

    def test_results_equal_mpis_own(self):
        jobs = [("mpi", "torus:2x3", 6), ("tcp", "full:5", 5), ("shm", "hyperring:7", 7)]
        for seed, (transport, topology, ranks) in enumerate(jobs[:1] if SANITIZED else jobs):
            with self.subTest(transport):
                done = self.launch(ranks, *drop_in(), self.program("differential"), seed, 10, 25,
                                   RONDO_TOPOLOGY=topology, RONDO_TRANSPORT=transport,
                                   RONDO_MPI_MIN_SIZE=1)
                self.assertMostlyHandled(done.stdout, done.stderr, 250)

    def test_mpis_promises_are_kept(self):
        for transport in ["tcp"] if SANITIZED else ["tcp", "mpi"]:
            errors = self.scenarios("small", "progress", "errors", "mismatch", "intercommunicator",
                                    "freed", "threads", "gaps", "even_ranks", "finalizer",
                                    RONDO_TOPOLOGY="ring:4", RONDO_TRANSPORT=transport)
            self.assertIn("ranks differ in the count", errors)
            unrelayed = int(transport == "mpi")
            self.assertEqual(self.outcomes(errors), Counter({
                "Allreduce": 52 - unrelayed, "Bcast": 12, "too small to gain": 2,
                "an invalid argument": 7, "rondo lacks the operation for this datatype": 1,
                "an inter-communicator": 1, "rondo serves too many communicators already": 3,
                "the cables among the ranks do not connect them": unrelayed}))

    def test_invalid_calls_get_mpis_own_answer(self):
        done = self.launch(3, *drop_in(), self.program("invalid"), RONDO_TOPOLOGY="ring:3",
                           RONDO_TRANSPORT="mpi", RONDO_MPI_MIN_SIZE=1)
        self.assertRegex(done.stdout, r"(?m)^[45]\d\d calls agree$")
        counts = self.outcomes(done.stderr)
        self.assertTrue(all(counts[name] for name in FUNCTIONS), counts)

    def test_counts_that_do_not_match(self):
        errors = self.scenarios("roomy", "relayed_mismatch", RONDO_TOPOLOGY="ring:4",
                                RONDO_TRANSPORT="tcp")
        self.assertEqual(self.outcomes(errors),
                         {"the ranks' counts do not match": 1, "Allreduce": 3})

    def test_all_traffic_is_counted(self):
        errors = self.scenarios("sum", "messages", RONDO_TOPOLOGY="ring:4", RONDO_TRANSPORT="tcp")
        rows = re.findall(r"(?m)^rondo: +([a-zM][\w -]*?) +(\d+) +(\d+) +\d+\.\d+ +(\d+)$", errors)
        self.assertEqual({name: tuple(map(int, numbers)) for name, *numbers in rows}, {
            "collectives": (2, 32848, 32768), "MPI_Allreduce": (1, 32768, 32768),
            "MPI_Ialltoall": (1, 80, 0), "point to point": (2, 200, 0), "MPI_Isend": (1, 200, 0),
            "MPI_Irecv": (1, 0, 0), "waits and tests": (2, 0, 0), "MPI_Waitall": (1, 0, 0),
            "MPI_Wait": (1, 0, 0)})
        self.assertIn("rondo carried 99% of their bytes", errors)

    @unsanitized
    def test_fortran_in_each_of_its_bindings(self):
        for flags in (["-DHEADER", "-fallow-argument-mismatch"], [], ["-DF08"]):
            self.call(f"mpif90.{self.mpi}", *flags, SOURCE / "tests/mpi/collectives.F90")
            done = self.launch(3, *drop_in("-t", "ring:3"), "./a.out", RONDO_TRANSPORT="tcp")
            self.assertEqual(done.stdout, "Fortran agrees\n")
            self.assertEqual(self.outcomes(done.stderr),
                             {**dict.fromkeys(FUNCTIONS, 1), "Allreduce": 6}, flags)
            self.assertRegex(done.stderr, r"MPI_Sendrecv_replace +1 +24000 ")

    def test_reproducible_reductions_never_go_to_mpi(self):
        errors = self.scenarios("rank_order", RONDO_TOPOLOGY="ring:4", RONDO_REPRODUCIBLE=1)
        self.assertEqual(self.outcomes(errors), {"Allreduce": 1, "Reduce_scatter": 1})

    @unsanitized
    def test_one_machine_is_left_to_mpi(self):
        self.assertEqual(self.outcomes(self.scenarios("sum", "errors", RONDO_TOPOLOGY="ring:4")),
                         {"all the ranks are on one machine": 10})

    @unsanitized
    def test_watching_takes_no_call(self):
        done = self.launch(4, *drop_in("--watch", "-t", "ring:4"), self.program("meaning"), "sum",
                           RONDO_TRANSPORT="tcp")
        self.assertEqual(self.outcomes(done.stderr), {"rondo only watches": 1})
        self.assertRegex(done.stderr, r"collectives +1 +32768 +[\d.]+ +0\n")

    @unsanitized
    def test_the_command_finds_the_library(self):
        path = self.rondo("mpi", "--print", self.program("meaning")).stdout
        self.assertEqual(path, f"{BUILD.resolve()}/lib/librondo-pmpi-{self.mpi}.so\n")
        script = self.launch(1, *drop_in(), "sh", "-c", "echo $LD_PRELOAD")
        self.assertEqual(script.stdout, path)

    @unsanitized
    def test_the_installed_tree(self):
        prefix = self.folder / "prefix"
        self.call("cmake", "--install", BUILD, "--prefix", prefix)
        self.write("sum.c", *manual.programs("src/pmpi/README.md", "c"))
        flags = self.call("pkg-config", "--cflags", "--libs", f"rondo-mpi-{self.mpi}",
                          PKG_CONFIG_PATH=prefix / "lib/pkgconfig").stdout.split()
        self.call(f"mpicc.{self.mpi}", "-Wall", "-Werror", "sum.c", *flags)
        done = self.launch(4, prefix / "bin/rondo", "mpi", "./a.out")
        self.assertEqual(done.stdout.split(), ["6"] * 4)
        self.assertEqual(self.outcomes(done.stderr), {})


@needs("mpich")
class Mpich(OnOneMachine, MpiCase):
    mpi = "mpich"

    def test_the_standard_abi(self):
        if not (BUILD / "lib/librondo-pmpi-abi.so").exists():
            self.skipTest("needs MPICH 5; see make test-mpi5")
        sources = [SOURCE / f"tests/mpi/{name}.c" for name in ("differential", "yielding")]
        self.call("mpicc_abi", "-D_GNU_SOURCE", f"-I{SOURCE}/tests", f"-I{SOURCE}/include",
                  *sources)
        self.assertIn("libmpi_abi", self.call("ldd", "a.out").stdout)
        done = self.launch(4, *drop_in("-t", "ring:4"), "./a.out", 4, 10, 25, RONDO_TRANSPORT="shm",
                           RONDO_MPI_MIN_SIZE=1)
        self.assertMostlyHandled(done.stdout, done.stderr, 250)


@needs("openmpi")
class OpenMpi(OnOneMachine, MpiCase):
    @unsanitized
    def test_the_guides_command(self):
        [step] = manual.steps("mpi")["mpi"]
        self.write("hosts", "localhost slots=2\n")
        (self.folder / "program").symlink_to(self.program("meaning"))
        command = step.command.replace("mpirun", " ".join(LAUNCHERS[self.mpi]), 1)
        done = self.call("sh", "-c", f"{command} bulk", PATH=f"{BIN}:{os.environ['PATH']}", **QUIET)
        self.assertEqual(step.missing_from(done.stderr), [], done.stderr)

    def test_wrong_settings_are_named_once(self):
        cases = [({"RONDO_TOPOLOGY": "ring:5"}, "ring:5 has 5 nodes, but the job has 4 ranks"),
                 ({"RONDO_CLUSTER": "absent.json"}, "absent.json"),
                 ({"RONDO_MPI_MIN_SIZE": "lots"}, "RONDO_MPI_MIN_SIZE: "),
                 ({"RONDO_TRANSPORT": "pigeon"}, "not 'pigeon'")]
        for settings, cause in cases[:1] if SANITIZED else cases:
            errors = self.scenarios("sum", **settings)
            self.assertEqual(errors.count(cause), 1, errors)
            self.assertEqual(self.outcomes(errors), {"the settings are wrong": 1})

    @unsanitized
    def test_ranks_with_other_settings(self):
        first, rest = ([*drop_in("-t", shape), self.program("meaning"), "sum"]
                       for shape in ("ring:4", "line:4"))
        errors = self.launch(1, *first, ":", "-n", 3, *rest, RONDO_TRANSPORT="mpi").stderr
        self.assertIn("ranks 0 and 1 have different", errors)

    def test_a_grid_that_wraps_in_one_dimension(self):
        errors = self.launch(9, *drop_in(), self.program("meaning"), "cartesian",
                             RONDO_TRANSPORT="mpi", RONDO_VERBOSE=1).stderr
        links = {(int(a), int(b)) for a, b in re.findall(r"rank (\d): mpi, .* rank (\d)", errors)}
        self.assertEqual(links, {(a, b) for a in range(9) for b in range(9)
                                 if abs(a - b) == 3 or (a != b and a // 3 == b // 3)})

    @unsanitized
    def test_ranks_of_another_job_are_left_to_mpi(self):
        errors = self.launch(2, *drop_in(), self.program("meaning"), "spawned",
                             RONDO_TRANSPORT="mpi").stderr
        self.assertIn("by MPI: ranks from outside MPI_COMM_WORLD", errors)

    def test_the_command_refuses(self):
        self.assertRefused(["mpi"], "name a program")
        self.assertRefused(["mpi", "--", "true"], "cannot tell which MPI true uses")
        self.assertRefused(["mpi", "--", "mpirun.openmpi", "-n", 2, "true"], "launcher first")
        self.assertRefused(["mpi", "--mpi", "other", "true"], "openmpi or mpich")
        self.assertRefused(["mpi", "-t", "blob:3", "true"], "unknown topology")
        self.assertRefused(["mpi", "--mpi", "OpenMPI", "./absent"], "cannot run ./absent")

    @unsanitized
    @unittest.skipUnless(HPCC_INPUT.exists(), "needs Debian's hpcc")
    def test_hpcc_passes_its_own_checks(self):
        self.write("hpccinf.txt", HPCC_INPUT.read_text().replace("1000         Ns", "200 Ns"))
        done = self.launch(4, *drop_in("-t", "ring:4"), "hpcc", RONDO_TRANSPORT="tcp",
                           RONDO_MPI_MIN_SIZE=1, OMP_NUM_THREADS=1)
        report = (self.folder / "hpccoutf.txt").read_text()
        self.assertIn("\nSuccess=1\n", report)
        self.assertNotIn("FAILED", report)
        self.assertEqual(set(re.findall(r"RandomAccess\w*_Errors=(.*)", report)), {"0"})
        self.assertLess(float(re.search(r"MPIFFT_maxErr=(.*)", report)[1]), 1e-12)
        counts = self.outcomes(done.stderr)
        self.assertLessEqual({"Bcast", "Allreduce", "Reduce", "Alltoall"}, set(counts))

    @unsanitized
    def test_mpi4py_gives_the_same_results(self):
        if subprocess.run(f"{DEBIAN_PYTHON} -c 'import mpi4py'", shell=True).returncode != 0:
            self.skipTest("needs Debian's python3-mpi4py")
        script = [DEBIAN_PYTHON, SOURCE / "tests/mpi/collectives.py"]
        ours = self.launch(3, *drop_in("-t", "ring:3"), *script, RONDO_TRANSPORT="tcp")
        self.assertEqual(ours.stdout, self.launch(3, *script).stdout)
        self.assertEqual(len(set(ours.stdout.split())), 3)
        counts = self.outcomes(ours.stderr)
        self.assertTrue(all(counts[name] for name in FUNCTIONS[:8]), counts)


@needs("openmpi")
@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class AcrossMachines(MpiCase):
    def setUp(self):
        super().setUp()
        self.lab = lab.Lab(lab.cables_of(RONDO, "ring:4", 0)).__enter__()
        self.addCleanup(self.lab.__exit__)
        self.lab.forward()

    def run_there(self, name, *arguments, slots=1, options=(), **settings):
        settings = {**QUIET, "RONDO_STATS": 1, "RONDO_VERBOSE": 1, **settings}
        exports = [word for key, value in settings.items() for word in ("-x", f"{key}={value}")]
        process = self.lab.mpirun([*UNTUNED, *options, *exports, *drop_in()],
                                  [self.program(name), *arguments], slots)
        output, errors = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 0, errors)
        return output, errors

    def test_several_ranks_a_machine(self):
        for cabling in ({"RONDO_TOPOLOGY": "ring:4"},
                        {"RONDO_CLUSTER": self.lab.cluster_file(ipv6=True)})[SANITIZED:]:
            output, errors = self.run_there("differential", 5, 1, 99, slots=2, RONDO_MPI_MIN_SIZE=1,
                                            **cabling)
            self.assertMostlyHandled(output, errors, 99)
            self.assertIn("tcp from " + ("fd00:" if "RONDO_CLUSTER" in cabling else "fe80:"),
                          errors)
            self.assertRegex(errors, r"rank 0: shared memory.* to rank 1")

    def prevent_discovery(self):
        for host in range(self.lab.hosts):
            self.call(*self.lab.on(host, ["nft", "table inet wall {\nchain input {\n"
                                          "type filter hook input priority 0\n"
                                          "meta pkttype multicast meta l4proto udp drop\n}\n}"]))

    @unsanitized
    def test_a_stated_shape_serves_where_discovery_cannot(self):
        self.prevent_discovery()
        _, errors = self.run_there("meaning", "sum", RONDO_TOPOLOGY="ring:4", **HASTY)
        self.assertRegex(errors, "(?s)no cables are known.*may cross a shared.*tcp from 10.200.")
        self.assertEqual(self.outcomes(errors), {"Allreduce": 1})

    @unsanitized
    def test_a_cartesian_communicator_gives_the_cabling(self):
        self.prevent_discovery()
        _, errors = self.run_there("meaning", "sum", "cartesian", **HASTY)
        self.assertEqual(self.outcomes(errors), {
            "Allreduce": 1,
            "no cables found, and no RONDO_TOPOLOGY, RONDO_CLUSTER or Cartesian communicator": 1})

    def test_mpis_messages_serve_where_tcp_cannot(self):
        self.prevent_discovery()
        cluster = self.lab.cluster_file().read_text().replace("10.200.0.1", "10.200.0.9")
        _, errors = self.run_there("meaning", "progress", "pairs", RONDO_CONNECT_TIMEOUT="4s",
                                   RONDO_CLUSTER=self.write("wrong.json", cluster))
        self.assertRegex(errors, "(?s)no port .* has the address 10.200.0.9.*trying MPI's messages")
        self.assertEqual(self.outcomes(errors),
                         {"Allreduce": 2, "Bcast": 1, "the ranks have one cable at most": 1})


if __name__ == "__main__":
    unittest.main()
