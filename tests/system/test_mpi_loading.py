"""The drop-in keeps a program on its own MPI, and on ranks that differ it stands aside."""
import json
import re
import shutil
import socket
import sys
import unittest
from pathlib import Path

from support import BUILD, RONDO, SOURCE
from test_mpi import MpiCase, drop_in, needs, unsanitized

SOURCES = SOURCE / "tests/mpi/loading"
# Runs each module's main. ctypes loads with RTLD_LOCAL, as Python does its extension modules.
OPENER = [sys.executable, "-Sc",
          "import ctypes, sys; sys.exit(any(ctypes.CDLL(m).main() for m in sys.argv[1:]))"]
MODULE = ["-shared", "-fPIC"]
STANDS_ASIDE = "MPI will run all collectives"
MISSING = "not every rank is known to have the drop-in"
IMPATIENT = {"RONDO_MPI_START_TIMEOUT": "200ms"}


def library(mpi):
    return BUILD.resolve() / f"lib/librondo-pmpi-{mpi}.so"


class LoadingCase(MpiCase):
    settings = {"RONDO_TRANSPORT": "mpi", "RONDO_TOPOLOGY": "line:2",
                "RONDO_MPI_START_TIMEOUT": "60s"}

    def build(self, name, source, *flags, compiler=None):
        self.call(compiler or f"mpicc.{self.mpi}", "-D_GNU_SOURCE", "-o", name, SOURCES / source,
                  *flags)
        return self.folder / name

    def mixed(self, first, second, **settings):
        return self.launch(1, *first, ":", "-n", 1, *second, **settings)

    def assertSums(self, done, outcome, calls=1):
        self.assertEqual(re.findall(r"sum (\d+) on", done.stdout), ["3", "3"])
        self.assertEqual(self.outcomes(done.stderr), {outcome: calls})


class Loading:
    def copy_of_mpi(self, soname=None):
        """The same MPI, in a folder that only the program knows."""
        listed = self.call("ldd", self.program("meaning")).stdout
        own, path = re.search(r"(libmpi(?:ch)?\.so\.\d+) => (\S+)", listed).groups()
        soname = soname or own
        (self.folder / "own").mkdir()
        content = Path(path).read_bytes()
        renamed = soname.encode().ljust(len(own), b"\0")
        return self.write(f"own/{soname}", content.replace(own.encode() + b"\0", renamed + b"\0"))

    def assertServedOn(self, mpi, *words, **settings):
        done = self.launch(2, *words, **settings)
        self.assertEqual(done.stdout, f"sum 3 on {mpi}\n" * 2)
        self.assertEqual(self.outcomes(done.stderr), {"Allreduce": 1})

    def build_against(self, mpi, name, *flags):
        headers = self.call("pkg-config", "--cflags", self.module).stdout.split()
        return self.build(name, "whose.c", *headers, *flags, mpi, compiler="cc")

    def test_the_program_keeps_its_mpi(self):
        mpi = self.copy_of_mpi()
        path = f"-Wl,-rpath,{mpi.parent}"
        module = self.build_against(mpi, "module.so", path, *MODULE)
        runpath = self.build_against(mpi, "runpath", path, "-Wl,--enable-new-dtags")
        rpath = self.build_against(mpi, "rpath", path, "-Wl,--disable-new-dtags", "-no-pie")
        plain = self.build_against(mpi, "plain")
        linked = self.build_against(mpi, "linked", path, library(self.mpi),
                                    f"-Wl,-rpath,{library(self.mpi).parent}")
        printed = self.rondo("mpi", "--print", plain).stdout.strip()
        ways = {"dlopen": [*drop_in(), *OPENER, module],
                "RUNPATH": [*drop_in(), runpath],
                "RPATH": [*drop_in(), rpath],
                "script": [*drop_in(), "sh", "-c", f"LD_LIBRARY_PATH={mpi.parent} {plain}; true"],
                "LD_PRELOAD": ["env", f"LD_PRELOAD={printed}", *OPENER, module],
                "linked": [linked]}
        for way in self.ways or ways:
            with self.subTest(way):
                self.assertServedOn(mpi, *ways[way])

    def test_a_process_without_mpi_is_given_none(self):
        done = self.call(RONDO, "mpi", "--mpi", self.mpi, "--", "cat", "/proc/self/maps")
        self.assertIn("librondo-pmpi", done.stdout)
        self.assertNotIn("/libmpi", done.stdout)
        self.assertEqual(done.stderr, "")

    def test_the_other_mpis_drop_in_stands_aside(self):
        if not library(self.other).exists():
            self.skipTest(f"needs {self.other}")
        done = self.launch(2, *drop_in("--mpi", self.other), self.program("differential"), 1, 1, 40)
        self.assertEqual(done.stdout, "40 calls agree\n")
        self.assertRegex(done.stderr, f"is for {self.other}.* runs on .*libmpi.*{STANDS_ASIDE}")

    def foreign(self, soname, name, *flags):
        mpi = self.build(soname, "foreign.c", *MODULE, f"-Wl,-soname,{soname}", compiler="cc")
        return self.build(name, "foreign_user.c", *flags, mpi, f"-Wl,-rpath,{self.folder}",
                          compiler="cc")

    def test_a_foreign_mpi_gets_its_arguments_whole(self):
        for soname in ("libmpi_abi.so.1", self.soname):
            for words in ([self.foreign(soname, "program")],
                          [*OPENER, self.foreign(soname, "module.so", *MODULE)]):
                done = self.call(*drop_in("--mpi", self.mpi), *words)
                self.assertEqual(done.stdout, "foreign sum 7\n")
                self.assertRegex(done.stderr, f"{self.folder}/{soname}.*{STANDS_ASIDE}")

    def test_two_mpis_in_one_process(self):
        stub = self.foreign("libserial.so", "serial.so", *MODULE)
        module = self.build("module.so", "whose.c", *MODULE)
        done = self.launch(2, *drop_in(), *OPENER, stub, module, stub)
        self.assertEqual(done.stdout.count("foreign sum 7"), 4)
        self.assertSums(done, "Allreduce")

    def test_a_rank_without_the_drop_in(self):
        plain = [self.build("whose", "whose.c")]
        done = self.mixed([*drop_in(), *plain], plain, **IMPATIENT)
        self.assertSums(done, MISSING)
        self.assertIn("rank 1 has not started the drop-in", done.stderr)
        done = self.mixed(plain, [*drop_in(), *plain], **IMPATIENT)
        self.assertEqual(done.stdout.count("sum 3 on"), 2)
        self.assertIn("rank 0 has not started the drop-in", done.stderr)

    def test_a_hasty_presence_check_is_still_unanimous(self):
        program = [*drop_in(), self.program("meaning"), "sum"]
        hasty = ["env", "RONDO_MPI_START_TIMEOUT=1us", *program]
        for ranks in ((hasty, program), (program, hasty)):
            counts = self.outcomes(self.mixed(*ranks, **IMPATIENT).stderr)
            self.assertIn(counts, ({"Allreduce": 1}, {MISSING: 1}))

    def test_a_rank_that_lacks_memory_tells_the_others(self):
        for transport in self.transports:
            self.launch(2, *drop_in(), self.program("meaning"), "starved", "sum",
                        RONDO_TRANSPORT=transport)


@unsanitized
@needs("mpich")
class Mpich(Loading, LoadingCase):
    mpi, other, module, soname = "mpich", "openmpi", "mpich", "libmpi.so.12"
    ways, transports = None, ["mpi", "tcp", "shm"]

    def test_a_descendant_with_the_common_soname_is_served(self):
        mpi = self.copy_of_mpi("libmpi.so.12")
        module = self.build_against(mpi, "module.so", f"-Wl,-rpath,{mpi.parent}", *MODULE)
        self.assertServedOn(mpi, *drop_in(), *OPENER, module)

    def test_a_launcher_without_a_name_service(self):
        words = ["env", f"LD_PRELOAD={self.build('nameless.so', 'nameless.c', *MODULE)}",
                 *drop_in(), self.build("whose", "whose.c")]
        done = self.launch(2, *words)
        self.assertSums(done, MISSING)
        self.assertEqual(done.stderr.count("RONDO_MPI_EVERY_RANK=1"), 1)
        self.assertSums(self.launch(2, *words, RONDO_MPI_EVERY_RANK=1), "Allreduce")

    def test_ranks_with_other_builds(self):
        cores = list(BUILD.glob("lib/rondo-mpich-for-*"))
        front = library("mpich").read_bytes()
        build, = set(re.findall(rb"\0([0-9a-f]{16})\0", front))
        for path in [*cores, BUILD / "lib/librondo.so.0"]:
            shutil.copy(path, self.folder)
        other = self.write("front.so", front.replace(build, b"another-build-00"))
        program = self.build("whose", "whose.c")
        ranks = [*drop_in(), program], ["env", f"LD_PRELOAD={other}", program]
        done = self.mixed(*ranks, **IMPATIENT)
        self.assertSums(done, MISSING)
        self.assertIn("is from another build than the drop-in beside it", done.stderr)
        for path in cores:
            self.write(path.name, path.read_bytes().replace(build, b"another-build-00"))
        done = self.mixed(*ranks)
        self.assertSums(done, "the ranks have different builds of the drop-in")
        self.assertRegex(done.stderr, "ranks 0 and 1 have different builds.*another-build-00")

    def test_each_setting_that_differs_is_named(self):
        program = [*drop_in(), self.build("whose", "whose.c")]
        tool = self.build("tool.so", "tool.c", *MODULE)
        for setting, named in (("RONDO_TOPOLOGY=", "RONDO_TOPOLOGY"),
                               ("RONDO_TRANSPORT=tcp", "RONDO_TRANSPORT"),
                               ("RONDO_BANDWIDTH=100Gbit", "RONDO_BANDWIDTH"),
                               ("RONDO_MPI_MIN_SIZE=1M", "RONDO_MPI_MIN_SIZE"),
                               (f"LD_PRELOAD={tool}", "profiling tool")):
            done = self.mixed(program, ["env", setting, *program])
            self.assertSums(done, "the settings are wrong")
            self.assertRegex(done.stderr, f"ranks 0 and 1 have different .*{named}")
        done = self.mixed(program, ["env", "RONDO_LATENCY=1ms", *program])
        self.assertSums(done, "rondo could not start on the communicator")

    def test_rounding_modes_change_no_choice(self):
        program = [*drop_in(), self.program("meaning"), "rounding"]
        done = self.launch(3, *program, ":", "-n", 1, "env", "ROUND_DOWNWARD=1", *program,
                           RONDO_TOPOLOGY="line:4", RONDO_BANDWIDTH="2.4Gbit")
        self.assertEqual(self.outcomes(done.stderr), {"Allreduce": 1})
        done = self.launch(4, *program, "subnormals", RONDO_TOPOLOGY="line:4",
                           RONDO_TRANSPORT="tcp")
        self.assertEqual(self.outcomes(done.stderr), {"Allreduce": 2})

    def test_sibling_communicators_share_a_stated_port(self):
        port = first_of_free_ports(16)
        cables = [{"ranks": [r, (r + 1) % 4], "addresses": ["127.0.0.1"] * 2} for r in range(4)]
        cluster = self.write("cluster.json", json.dumps({"port": port, "cables": cables}))
        for settings in ({"RONDO_TOPOLOGY": "ring:4", "RONDO_PORT": port},
                         {"RONDO_TOPOLOGY": "", "RONDO_CLUSTER": cluster}):
            done = self.launch(4, *drop_in(), self.program("meaning"), "siblings",
                               RONDO_TRANSPORT="tcp", **settings)
            self.assertEqual(self.outcomes(done.stderr), {"Allreduce": 15, "Bcast": 10})
            self.assertNotIn("in use", done.stderr)


@unsanitized
@needs("openmpi")
class OpenMpi(Loading, LoadingCase):
    mpi, other, module, soname = "openmpi", "mpich", "ompi-c", "libmpi.so.40"
    ways, transports = ["dlopen", "script"], ["mpi"]  # it is slower to start

    def test_c_beside_fortran(self):
        c = [*drop_in(), self.build("whose", "whose.c")]
        fortran = self.build("fortran", "sum.F90", compiler="mpif90.openmpi")
        both = self.build("both", "sum.F90", "-DC_MAIN", SOURCES / "c_main.c",
                          compiler="mpif90.openmpi")
        module = self.build("module.so", "sum.F90", "-DC_MAIN", SOURCES / "c_main.c", *MODULE,
                            compiler="mpif90.openmpi")
        for other in ([fortran], [both], [*OPENER, module]):
            self.assertSums(self.mixed(c, [*drop_in(), *other]), "Allreduce")

    def test_a_program_that_passes_the_drop_in_by_is_told(self):
        program = self.build("whose", "whose.c", "-DMPI_Init=PMPI_Init")
        errors = self.launch(2, *drop_in(), program).stderr
        self.assertEqual(errors.count("never saw MPI_Init in whose"), 2)

    def build_like_mlx(self, *flags):
        return self.build("like-mlx", "like_mlx.c", *flags, compiler="cc")

    def test_mlx_is_served_on_the_mpi_that_it_would_have_opened(self):
        mpi = self.copy_of_mpi()
        (mpi.parent / "libmpi.so").symlink_to(mpi)
        words = [*drop_in(), self.build_like_mlx()]
        self.assertServedOn(mpi.parent / "libmpi.so", *words, LD_LIBRARY_PATH=mpi.parent)
        self.assertServedOn(mpi, *words, MLX_MPI_LIBNAME=mpi)
        self.assertServedOn(mpi, *drop_in(), *words, MLX_MPI_LIBNAME=mpi)
        # mlx.launch names the soname, and conda's Python finds that by its RPATH.
        self.build_like_mlx(f"-Wl,-rpath,{mpi.parent}", "-Wl,--disable-new-dtags")
        self.assertServedOn(mpi, *words, MLX_MPI_LIBNAME=self.soname)

    def test_mlx_is_served_where_mpis_headers_are_not_installed(self):
        mpi = self.copy_of_mpi()
        self.write("own/libmpi.so", "")  # hides the system's
        program = self.build_like_mlx()
        self.assertEqual(self.call(program, LD_LIBRARY_PATH=mpi.parent).stdout, "no MPI\n")
        self.assertServedOn(mpi, *drop_in(), program, LD_LIBRARY_PATH=mpi.parent)

    def test_mlx_is_served_by_an_install_that_has_moved(self):
        self.call("cmake", "--install", BUILD, "--prefix", "prefix")
        moved = (self.folder / "prefix").rename(self.folder / "moved")
        mpi, program = self.copy_of_mpi(), self.build_like_mlx()
        for words in ([moved / "bin/rondo", "mpi", program],
                      ["env", f"MLX_MPI_LIBNAME={moved}/lib/rondo-mlx-for-{self.soname}", program]):
            self.assertServedOn(mpi, *words, MLX_MPI_LIBNAME=self.soname,
                                LD_LIBRARY_PATH=mpi.parent)
        (moved / "lib/librondo-pmpi-openmpi.so").unlink()
        done = self.call(moved / "bin/rondo", "mpi", "--mpi", self.mpi, program, status=2)
        self.assertRegex(done.stderr, "built without .*libopenmpi-dev.*pip install")

    def test_mlx_keeps_a_library_that_is_not_open_mpi(self):
        for name in ("libabsent.so", "libm.so.6"):
            done = self.call(*drop_in("--mpi", self.mpi), "printenv", "MLX_MPI_LIBNAME",
                             MLX_MPI_LIBNAME=name)
            self.assertEqual(done.stdout, f"{name}\n")
            self.assertRegex(done.stderr, f"'{name}'.*MLX will run without rondo")

    def test_mlxs_library_is_not_forced_on_a_program_that_links_its_own(self):
        mpi = self.copy_of_mpi()
        done = self.launch(2, *drop_in(), self.build("whose", "whose.c"), MLX_MPI_LIBNAME=mpi)
        self.assertSums(done, "Allreduce")
        self.assertNotIn(str(mpi), done.stdout)


def first_of_free_ports(count):
    """Below the range that outgoing connections take theirs from."""
    for first in range(21000, 24000, count):
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first
        except OSError:
            continue
    raise OSError("no ports are free")


if __name__ == "__main__":
    unittest.main()
