"""Each form of a process group's own methods, beside the same call on a Gloo group."""
import itertools
import re
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist

from forking import run_in_process_group

SIZE, ROOT = 3, 1
MAX, LONG = dist.ReduceOp.MAX, timedelta(minutes=5)
# Most of them could pass for a list of one tensor, or for a list with one for each rank.
SHAPES = [(), (1,), (SIZE,), (1, 1), (1, SIZE), (SIZE, 1), (SIZE, SIZE), (SIZE, SIZE, SIZE), (2, 5)]


def forms(rank, shape):
    """A method, its arguments under PyTorch's names, and how many of those it needs."""
    generator = torch.Generator().manual_seed(rank)

    def one(shape=shape):
        return torch.randint(100, shape, generator=generator).float()

    def each():
        return [one() for _ in range(SIZE)]

    def on_root():
        return each() if rank == ROOT else []

    def options(kind, **fields):
        made = getattr(torch._C._distributed_c10d, kind + "Options")()
        for name, value in fields.items():
            setattr(made, name, value)
        return made

    rows = (SIZE, *shape)
    short = [
        ("allreduce", dict(tensor=one(), op=MAX), 1),
        ("allreduce", dict(tensors=[one()], op=dist.ReduceOp(MAX)), 1),
        ("reduce", dict(tensor=one(), root=ROOT, op=MAX), 2),
        ("reduce_scatter", dict(output=one(), input=each(), op=MAX), 2),
        ("broadcast", dict(tensor=one(), root=ROOT), 2),
        ("allgather", dict(output_tensors=each(), input_tensor=one()), 2),
        ("gather", dict(output_tensors=on_root(), input_tensor=one(), root=ROOT), 3),
        ("scatter", dict(output_tensor=one(), input_tensors=on_root(), root=ROOT), 3),
        *((name, dict(output=one(rows), input=one(rows), output_split_sizes=splits,
                      input_split_sizes=splits), 4)
          for name, splits in (("alltoall_base", []), ("all_to_all_single", [1] * SIZE))),
        ("barrier", {}, 0)]
    long = [
        ("allreduce", dict(tensors=[one()], opts=options("Allreduce", reduceOp=MAX)), 1),
        ("reduce", dict(tensors=[one()], opts=options("Reduce", rootRank=ROOT)), 2),
        ("reduce_scatter", dict(output_tensors=[one()], input_tensors=[each()]), 2),
        ("broadcast", dict(tensors=[one()], opts=options("Broadcast", rootRank=ROOT)), 1),
        ("allgather", dict(output_tensors=[each()], input_tensors=[one()]), 2),
        ("_allgather_base", dict(output=one([SIZE * 2]), input=one([2])), 2),
        ("_reduce_scatter_base", dict(outputTensor=one([2]), inputTensor=one([SIZE * 2])), 2)]
    return [(name, {**arguments, "timeout": LONG}, needed)
            for name, arguments, needed in short if hasattr(dist.ProcessGroup, name)] + long


def values_in(argument):
    if isinstance(argument, list):
        return list(map(values_in, argument))
    return argument.tolist() if isinstance(argument, torch.Tensor) else None


def outcome(group, rank, shape, index, given, by_position):
    name, arguments, _ = forms(rank, shape)[index]
    items = list(arguments.items())[:given]
    getattr(group, name)(*(value for _, value in items[:by_position]),
                         **dict(items[by_position:])).wait()
    # Gloo leaves partial sums on the other ranks.
    return None if name == "reduce" and rank != ROOT else values_in(list(arguments.values()))


def compare_all(rank):
    gloo, differences = dist.new_group(backend="gloo"), []
    for shape in SHAPES:
        for index, (name, arguments, needed) in enumerate(forms(rank, shape)):
            for given, by_position in itertools.product({needed, len(arguments)}, (0, needed, 9)):
                way = rank, shape, index, given, by_position
                if outcome(gloo, *way) != outcome(dist.group.WORLD, *way):
                    differences.append((name, *way))
    return differences


class ShortForms(unittest.TestCase):
    def test_they_give_gloos_values(self):
        self.assertEqual(run_in_process_group(compare_all, SIZE), [[]] * SIZE)

    def test_pytorch_has_no_others(self):
        """Its bindings number a method's forms in its docstring."""
        overloaded = {name: len(re.findall(rf"^\d\. {name}\(.*Work$", method.__doc__ or "", re.M))
                      for name, method in vars(dist.ProcessGroup).items()}
        tested = [name for name, arguments, _ in forms(0, ()) if "timeout" in arguments]
        self.assertCountEqual(tested, [name for name, count in overloaded.items()
                                       for _ in range(count - 1)])

    def test_a_tensor_is_never_taken_for_a_list(self):
        def body(rank):
            square, world = torch.ones(SIZE, SIZE), dist.group.WORLD
            with self.assertRaises(TypeError):
                world.allgather(list(square.clone()), square,
                                torch._C._distributed_c10d.AllgatherOptions())
            with self.assertRaises(TypeError):
                world.send(square[:1], 0, 0)
        run_in_process_group(body, SIZE)

    def test_a_timeout_ends_the_wait(self):
        def body(rank):
            store = dist.distributed_c10d._get_default_store()
            if rank != 0:
                store.wait(["timed out"])
            work = dist.group.WORLD.allreduce(torch.ones(1),
                                              timeout=LONG if rank else timedelta(milliseconds=5))
            if rank == 0:
                self.assertRaises(TimeoutError, work.wait)
                store.set("timed out", "")
            work.wait(LONG)
        run_in_process_group(body, SIZE)


if __name__ == "__main__":
    unittest.main()
