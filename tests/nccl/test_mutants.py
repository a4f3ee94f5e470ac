"""The tests have teeth: each of these changes to the drop-in makes a scenario fail."""
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
import test_nccl as short  # noqa: E402
from support import BUILD, RONDO, SOURCE, environment  # noqa: E402

BORROWED = ["os/descriptors.c", "os/system.c", "base/error.c", "base/pool.c"]
SODIUM = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "--libs", "libsodium"],
                                             text=True))

COPY_OUT = "  copy_step(l, TO_SLOT, batch, index);\n"
RING = "  set_doorbell(l, doorbell, batch->id);\n"
WAIT = "  await_doorbell(l, doorbell, DOORBELL_ANSWERED);\n"
COPY_BACK = "  copy_step(l, FROM_SLOT, batch, index);\n"
FOLLOW = "static ncclResult_t follow_last_batch(const struct nccl_launch *l, ncclComm_t comm) {\n"


def compile_c(source, target):
    subprocess.run(["cc", "-c", "-O1", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-DNDEBUG",
                    f"-I{SOURCE}/src", f"-I{SOURCE}/include", *SODIUM, source, "-o", target],
                   check=True)
    return target


class Mutants(short.FrontCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="rondo-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.copy = Path(shutil.copytree(SOURCE / "src/nccl", Path(folder.name, "nccl")))
        sources = [*cls.copy.glob("*.c"), *(SOURCE / "src" / name for name in BORROWED)]
        with ThreadPoolExecutor(2) as pool:
            objects = pool.map(compile_c, sources, [cls.copy / f"{s.stem}.o" for s in sources])
            cls.objects = dict(zip(sources, objects))

    def setUp(self):
        """An installation of its own, since rondo takes the drop-in from beside its library."""
        super().setUp()
        (self.folder / "bin").mkdir()
        (self.folder / "lib/rondo").mkdir(parents=True)
        self.command = shutil.copy(RONDO, self.folder / "bin")
        for library in BUILD.glob("lib/librondo.so*"):
            shutil.copy(library, self.folder / "lib", follow_symlinks=False)
        self.link(self.objects)

    def link(self, objects):
        self.call("cc", "-shared", *objects.values(), "-o", "lib/rondo/libnccl.so.2", "-Llib",
                  "-lrondo", *SODIUM, "-lm", "-Wl,-soname,libnccl.so.2,-rpath,$ORIGIN/..,-z,defs")

    def mutate(self, name, old, new):
        text = (self.copy / name).read_text()
        self.assertEqual(text.count(old), 1, f"{name} has changed, and this mutant must follow it")
        mutant = self.copy / "mutant.c"
        mutant.write_text(text.replace(old, new))
        self.link({**self.objects, self.copy / name: compile_c(mutant, self.folder / "mutant.o")})

    def assertCaught(self, scenario, name, old, new):
        """The driver's order depends on timing too, so a mutant may get through a seed or hang."""
        self.passes("ring:3", "shm", scenario)
        self.mutate(name, old, new)
        for seed in range(30):
            words = self.words("ring:3", [scenario], seconds=2 + seed)
            done = subprocess.run(map(str, words), text=True, capture_output=True, timeout=60,
                                  env=environment(**self.settings, STAND_IN_SEED=seed))
            if done.returncode != 0 and re.search("wrong byte|out of order", done.stderr):
                return
        self.fail(f"{scenario} did not catch the mutant:\n{done.stderr}")

    def test_no_wait_for_the_doorbell(self):
        self.assertCaught("replays=50", "enqueue.c", WAIT, "")

    def test_no_wait_for_an_idle_doorbell(self):
        self.assertCaught("lopsided_groups=40", "enqueue.c",
                          "await_doorbell(l, doorbell, DOORBELL_IDLE);", "")

    def test_the_doorbell_before_the_copy_out(self):
        self.assertCaught("replays=50", "enqueue.c", COPY_OUT + RING, RING + COPY_OUT)

    def test_the_copy_back_before_the_wait(self):
        self.assertCaught("replays=50", "enqueue.c", WAIT + COPY_BACK, COPY_BACK + WAIT)

    def test_the_doctor_sees_that_too(self):
        self.mutate("enqueue.c", WAIT + COPY_BACK, COPY_BACK + WAIT)
        done = self.call(self.command, "doctor", "-t", "ring:2", "--nccl", status=1)
        self.assertIn("allreduce: WRONG", done.stdout)

    def test_no_wait_between_calls(self):
        self.assertCaught("calls_on_several_streams=24", "enqueue.c", FOLLOW,
                          FOLLOW + "if (!is_captured(l)) return ncclSuccess;")

    def test_no_wait_between_the_calls_of_a_graph(self):
        self.assertCaught("graphs_on_several_streams=12", "enqueue.c", FOLLOW,
                          FOLLOW + "if (continues_capture(l, comm)) return ncclSuccess;")

    def test_a_graph_waits_for_no_external_event(self):
        self.assertCaught("graphs_on_several_streams=12", "enqueue.c", FOLLOW, FOLLOW +
                          "if (is_captured(l) && !continues_capture(l, comm)) return ncclSuccess;")

    def test_a_graph_records_no_external_event(self):
        record = "  CHECK(CUDA(cuEventRecordWithFlags, comm->staging->last_batch,"
        self.assertCaught("graphs_on_several_streams=12", "enqueue.c", record,
                          "if (!is_captured(l))" + record)

    def test_a_group_does_not_wait_for_its_streams(self):
        self.assertCaught("groups_on_several_streams=12", "enqueue.c",
                          "note(l, join(l, l->streams.items[i], stream_of(l)));", ";")

    def test_the_streams_do_not_wait_for_their_group(self):
        self.assertCaught("groups_on_several_streams=12", "enqueue.c",
                          "note(l, join(l, stream_of(l), l->streams.items[i]));", ";")

    def test_a_failure_spoils_no_output(self):
        self.assertCaught("abort_when_idle", "step.c", "memset(slot + piece->output.offset, 0xff,",
                          "(void)(")


if __name__ == "__main__":
    unittest.main()
