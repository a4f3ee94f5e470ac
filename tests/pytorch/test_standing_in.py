"""rondo in Gloo's place, in programs that never name it; and nowhere else."""
import contextlib
import io
import os
import re
import sys
import time
import unittest
from datetime import timedelta
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

import _rondo_autoload
import _rondo_torch_internals as internals
from forking import run_as_launched, run_ranks
from support import SOURCE, Case

SIZE = 3
RONDO = Path(sys.executable).with_name("rondo")
KEY = torch._C.DispatchKey


def gloo_threads():
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # a thread may end meanwhile
            count += "gloo" in (task / "comm").read_text()
    return count


def summed(value, group=None):
    dist.all_reduce(total := torch.tensor(value), group=group)
    return total.item()


def gathered(value, group=None):
    dist.all_gather_object(values := [None] * dist.get_world_size(group), value, group=group)
    return values


def summed_as_if_on_a_gpu(group):
    """The dispatcher goes by these keys alone, and every back end here takes the CPU's tensors."""
    keys = torch._C.DispatchKeySet(KEY.BackendSelect) | torch._C.DispatchKeySet(KEY.CUDA)
    _, work = torch.ops.c10d.allreduce_.default.redispatch(
        keys, [ones := torch.ones(1)], group.boxed(), torch.classes.c10d.ReduceOp(), None)
    dist.Work.unbox(work).wait()
    return ones.item()


class Groups(unittest.TestCase):
    def test_a_program_sees_what_it_would_see_of_gloo(self):
        def body(rank):
            seen, threads = [], []
            for backend in (None, "gloo", "GLOO", "cpu:gloo", "cpu:gloo,cuda:gloo"):
                dist.init_process_group(backend)
                mesh = dist.init_device_mesh("cpu", (1, SIZE))
                for group in (dist.group.WORLD, dist.new_group(), mesh.get_group(1),
                              dist.new_group([0, 2], backend="gloo", group_desc="pair")):
                    if group != dist.GroupMember.NON_GROUP_MEMBER:
                        seen.append((dist.get_backend(group), dist.get_backend_config(group),
                                     group.group_name, group.group_desc,
                                     sorted(map(str, group._device_types)), summed(rank, group)))
                self.assertEqual(dist.new_group(backend="gloo").name(), "gloo")
                threads.append(gloo_threads() > 0)
                dist.destroy_process_group()
            return seen, threads
        ours, gloos = (run_as_launched(body, SIZE, RONDO_REPLACE=setting)
                       for setting in (" Gloo ", "none"))
        self.assertEqual([seen for seen, _ in ours], [seen for seen, _ in gloos])
        self.assertEqual([threads for _, threads in ours], [[False] * 5] * SIZE)
        self.assertEqual([threads for _, threads in gloos], [[True] * 5] * SIZE)

    def test_one_line_says_so(self):
        def body(rank):
            with contextlib.redirect_stderr(io.StringIO()) as errors:
                dist.init_process_group()
                dist.new_group([1, 2])
            return errors.getvalue().splitlines()
        (line,), *others = run_as_launched(body, SIZE)
        self.assertIn("rondo stands in for Gloo", line)
        self.assertEqual(others, [[], []])

    def test_a_bad_setting_is_refused(self):
        def body(rank):
            for setting, cause in (("glo", "nccl or none"), ("gloo,none", "nccl or none"),
                                   ("gloo,nccl", "not loaded; .*LD_PRELOAD=/.*/libnccl.so.2")):
                os.environ["RONDO_REPLACE"] = setting
                self.assertRaisesRegex(ValueError, cause, dist.init_process_group, "gloo")
        run_as_launched(body, 2)

    def test_a_library_that_does_not_link_nccl_is_taken_to_have_its_own(self):
        def body(rank):
            from rondo.torch._replacing import has_nccl_built_in
            return has_nccl_built_in("libtorch_cpu.so"), has_nccl_built_in("libtorch_absent.so")
        self.assertEqual([tuple(found) for found in run_as_launched(body, 1)], [(True, False)])

    def test_rondo_takes_only_the_devices_that_are_its_own(self):
        def body(rank):
            dist.init_process_group("cpu:rondo,cuda:gloo")
            counts = []
            for group in (dist.group.WORLD, dist.new_group(backend="cpu:gloo,cuda:rondo"),
                          dist.new_group(backend="rondo")):
                backend = sys.modules["rondo.torch._methods"].group_backend(group)
                self.assertEqual(summed(1, group), 2)
                on_cpu = backend.collectives_started
                self.assertEqual(summed_as_if_on_a_gpu(group), 2)
                counts.append((on_cpu, backend.collectives_started - on_cpu))
                group.set_timeout(timedelta(minutes=7))
                self.assertEqual(group.communicator.timeout, 420)
            gloo = dist.group.WORLD._get_backend(torch.device("cuda"))
            self.assertEqual(gloo.options._timeout, timedelta(minutes=7))
            self.assertEqual((dist.get_backend(), dist.group.WORLD.group_name),
                             ("cpu:rondo,cuda:gloo", "0"))
            return counts
        self.assertEqual(run_as_launched(body, 2, RONDO_REPLACE="none"),
                         [[(1, 0), (0, 1), (1, 1)]] * 2)

    def test_the_store_answers_while_another_back_end_blocks(self):
        """As NCCL does in its first call, while the other ranks ask the store where it listens."""
        def body(rank):
            dist.init_process_group("rondo")
            gloo = dist.new_group(backend="gloo")
            time.sleep(0.2 * rank)
            c10d._get_default_store().set("key", "value")
            dist.monitored_barrier(gloo, timedelta(seconds=60))
        run_as_launched(body, 2, RONDO_REPLACE="none")

    def test_a_rank_goes_on_after_destroying_and_still_relays(self):
        def body(rank):
            dist.init_process_group("gloo")
            ends = dist.new_group([0, 2])
            mark = Path(os.environ["TEST_FOLDER"], f"gone {rank}")
            if rank % 2:
                dist.destroy_process_group()
                return mark.touch()
            while not mark.with_name(f"gone {rank + 1}").exists():
                time.sleep(0.01)
            return summed(rank, ends)
        self.assertEqual(run_as_launched(body, 4), [2, None, 2, None])

    def test_debugging_makes_no_gloo_group(self):
        def body(rank):
            dist.set_debug_level(dist.DebugLevel.DETAIL)
            dist.init_process_group("gloo")
            return summed(1), gloo_threads()
        self.assertEqual(run_as_launched(body, 2), [(2, 0)] * 2)

    def test_a_job_lasts_as_long_as_the_default_group(self):
        def body(rank):
            import torch.testing._internal.distributed.fake_pg  # noqa: F401
            store, _, _ = next(dist.rendezvous("env://"))
            orders = []
            for own in (rank, SIZE - 1 - rank):
                dist.init_process_group("fake", store=dist.PrefixStore(str(len(orders)), store),
                                        rank=own, world_size=SIZE)
                pair = dist.new_group([0, 1], backend="gloo")
                dist.destroy_process_group(dist.new_group(backend="gloo"))
                second = dist.new_group(backend="gloo")
                orders.append((gathered(rank, second), own < 2 and gathered(rank, pair)))
                dist.destroy_process_group()
            return orders
        self.assertEqual(run_as_launched(body, SIZE)[1], [([0, 1, 2], [0, 1]), ([2, 1, 0], [2, 1])])

    def test_a_group_with_two_back_ends_can_be_split(self):
        def body(rank):
            dist.init_process_group("cpu:rondo,cuda:gloo")
            if part := dist.group.WORLD.split_group([0, 2], group_name="part"):
                return (part.group_name, part.communicator.size, summed(rank, part),
                        summed_as_if_on_a_gpu(part))
        self.assertEqual(run_as_launched(body, SIZE, RONDO_REPLACE="none"),
                         [("part", 2, 2, 2), None, ("part", 2, 2, 2)])

    def test_subclasses_of_a_group_stay_as_they_are(self):
        class Own(dist.ProcessGroup):
            pass

        def body(rank):
            dist.init_process_group("gloo")
            Own(0, 1).abort()
            self.assertRaisesRegex(RuntimeError, "No backend", Own(0, 1).allreduce, torch.ones(1))
        run_as_launched(body, 1)

    def test_gloo_groups_beside_a_default_group_of_another_back_end(self):
        def body(rank):
            import torch.testing._internal.distributed.fake_pg  # noqa: F401
            store, _, _ = next(dist.rendezvous("env://"))
            dist.init_process_group("fake", store=store, rank=rank, world_size=4)
            pairs = [dist.new_group(ranks, backend="gloo") for ranks in ([0, 2], [1, 3])]
            return summed(rank, pairs[rank % 2]), gloo_threads()
        self.assertEqual(run_as_launched(body, 4), [(2, 0), (4, 0)] * 2)


class Meeting(unittest.TestCase):
    def test_any_address_and_any_order_of_ranks(self):
        def body(rank):
            own = (rank + 1) % SIZE
            dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{rank + 1}", rank=own,
                                    world_size=SIZE, timeout=timedelta(seconds=60))
            pair = dist.new_group([0, 1])
            return gathered((dist.get_rank(), rank)), own < 2 and gathered(rank, pair)
        everyone = [(0, 2), (1, 0), (2, 1)]
        self.assertEqual(run_as_launched(body, SIZE),
                         [(everyone, [2, 0]), (everyone, False), (everyone, [2, 0])])

    def test_a_rank_that_is_given_twice_is_refused(self):
        def body(rank):
            self.assertRaisesRegex(ValueError, r"\[0, 0, 1\]", dist.init_process_group, "gloo",
                                   rank=rank // 2, world_size=SIZE)
        run_as_launched(body, SIZE)

    def test_a_store_outlives_its_groups_and_the_next_one_is_empty(self):
        def body(rank):
            store, _, _ = next(dist.rendezvous("env://"))
            for life in "ab":
                dist.init_process_group("gloo", store=store, rank=rank, world_size=SIZE)
                store.set(f"{life}{rank}", "")
                store.wait([f"{life}{each}" for each in range(SIZE)])
                self.assertRaises(RuntimeError, dist.all_reduce, torch.ones(1 + rank))
                dist.destroy_process_group()
            fresh, _, _ = next(dist.rendezvous("env://"))
            return len(store.list_keys()), fresh.check(["a0"])
        self.assertEqual(run_as_launched(body, SIZE), [(2 * SIZE, False)] * SIZE)

    def test_the_wait_for_a_rank_is_the_groups_timeout(self):
        def body(rank):
            began = time.monotonic()
            if rank == 0:
                self.assertRaises(TimeoutError, dist.init_process_group, "gloo",
                                  timeout=timedelta(seconds=0.5))
            else:
                import rondo.torch  # noqa: F401
            return time.monotonic() - began
        self.assertLess(run_as_launched(body, 2)[0], 60)  # which is rondo's own default

    def test_a_new_group_waits_as_long_as_its_own_timeout_says(self):
        def body(rank):
            dist.init_process_group("gloo")
            dist.barrier()
            dist.group.WORLD.set_timeout(timedelta(milliseconds=50))
            time.sleep(0.3 * rank)
            return summed(1, dist.new_group(timeout=timedelta(minutes=1)))
        self.assertEqual(run_as_launched(body, 2), [2, 2])

    def test_a_rank_may_have_a_world_of_its_own(self):
        def body(rank):
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            return summed(rank)
        self.assertEqual(run_as_launched(body, SIZE), [0, 1, 2])

    def test_a_second_world_is_not_taken_for_a_part_of_the_first(self):
        """Trainers make one with their inference servers."""
        def body(rank):
            dist.init_process_group("gloo")
            if rank == 0:
                return None
            store = dist.FileStore(f"{os.environ['TEST_FOLDER']}/store", 2)
            group, _ = c10d._new_process_group_helper(2, 2 - rank, [], "gloo", store, "second",
                                                      timeout=timedelta(minutes=1))
            group.allgather(ranks := list(torch.zeros(2)), torch.tensor(float(rank))).wait()
            return [int(each) for each in ranks]
        self.assertEqual(run_as_launched(body, SIZE), [None, [2, 1], [2, 1]])


class WholePrograms(Case):
    def test_an_exit_handler_may_use_the_group(self):
        program = """if True:
            import atexit, torch, torch.distributed as dist
            atexit.register(lambda: (dist.all_reduce(ones := torch.ones(1)), print(int(ones))))
            dist.init_process_group("gloo")"""
        done = self.call(RONDO, "run", "-n", 2, "--", sys.executable, "-c", program)
        self.assertEqual(done.stdout.replace("\n", ""), "22", done.stderr)

    def test_a_rank_that_exits_with_a_failure_ends_the_job(self):
        program = """if True:
            import sys, time, torch.distributed as dist
            dist.init_process_group("gloo")
            def fail():
                sys.exit(3) if dist.get_rank() == 1 else time.sleep(1000)
            def fail_and_clean_up():
                try:
                    fail()
                finally:
                    print("cleaning up")
            globals()[sys.argv[1]]()"""
        for way in "fail", "fail_and_clean_up":
            with self.subTest(way):
                self.call(RONDO, "run", "-n", 2, "--", sys.executable, "-c", program, way, status=3)

    def test_an_exit_that_is_caught_is_no_failure(self):
        program = """if True:
            import sys, time, torch.distributed as dist
            dist.init_process_group("gloo")
            pair = dist.new_group([0, 2])
            try:
                sys.exit(3)
            except SystemExit:
                pass
            if dist.get_rank() != 1:
                time.sleep(2)
                dist.barrier(pair)"""
        self.call(RONDO, "run", "-t", "ring:3", "--", sys.executable, "-c", program)

    def test_the_package_may_be_imported_before_pytorch(self):
        self.call(sys.executable, "-c",
                  "import rondo.torch; rondo.torch.init_process_group(rank=0, ranks=1)")

    def test_installing_changes_nothing_and_the_package_is_not_loaded(self):
        program = """if True:
            import sys, torch.distributed as dist
            dist.init_process_group("cpu:gloo", "tcp://127.0.0.1:0", rank=0, world_size=1)
            group = dist.group.WORLD
            print(group.name(), group._get_sequence_number_for_group(), "rondo" in sys.modules,
                  type(dist.ProcessGroup.allreduce), dist.Backend._plugins.keys())"""
        without, beside = (self.call(sys.executable, "-c", program, GLOO_SOCKET_IFNAME="lo",
                                     TORCH_DEVICE_BACKEND_AUTOLOAD=loads) for loads in (0, 1))
        self.assertEqual((beside.stdout, beside.stderr), (without.stdout, without.stderr))
        self.assertRegex(beside.stdout, "^gloo 0 False")


class PrivateNames(unittest.TestCase):
    def test_they_are_in_one_file(self):
        private = re.compile(r"\b(?:torch|dist|c10d|ProcessGroup|Work|group)[\w.]*\._(?!_)\w+"
                             r"|from torch\S* import .*\b_\w")
        files = {path.name for path in SOURCE.glob("python/**/*.py")
                 if private.search(path.read_text().replace("rondo.torch.", "")
                                   .replace("group._handle", ""))}
        self.assertEqual(files, {"_rondo_torch_internals.py"})

    def test_a_version_that_lacks_one_is_refused(self):
        def body(rank):
            for name in internals.Name.needed:
                vars(name).pop("value", None)
                with mock.patch.object(name, "_attribute", "renamed"):
                    with self.assertRaisesRegex(RuntimeError, r"\.renamed.*works with PyTorch 2"):
                        dist.init_process_group("gloo", store=dist.HashStore(), rank=0,
                                                world_size=1)
        run_ranks(body, 1, RONDO_REPLACE="gloo")

    def test_a_version_that_lacks_the_hooks_never_runs_gloo_in_silence(self):
        def body(rank):
            c10d._new_process_group_helper = vars(internals.NEW_GROUP).pop("value")
            with mock.patch.object(internals.NEW_GROUP, "_attribute", "renamed"):
                _rondo_autoload.register.__wrapped__()
            alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
            self.assertRaisesRegex(RuntimeError, "works with", dist.init_process_group, **alone)
            del os.environ["RONDO_REPLACE"]
            dist.init_process_group("gloo", **alone)
        run_ranks(body, 1, RONDO_REPLACE="gloo")


if __name__ == "__main__":
    unittest.main()
