"""An MLX program with no word of rondo. Its arguments are a back end and the parts to run.

Each rank checks its own results. The numbers are small and whole, so every order adds them alike.
"""
import sys

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers

COUNT = 20_001  # large enough for rondo in every type, and no multiple of the ranks
TYPES = [mx.int8, mx.uint8, mx.int16, mx.uint16, mx.int32, mx.uint32, mx.int64, mx.uint64,
         mx.float16, mx.bfloat16, mx.float32, mx.float64, mx.complex64]
world = mx.distributed.init(backend=sys.argv[1])


def values_of(rank, dtype):
    values = mx.random.randint(0, 30, [COUNT], key=mx.random.key(rank))
    return (values % 2 if dtype == mx.bool_ else values).astype(dtype)


def check(actual, expected):
    assert actual.dtype == expected.dtype and mx.array_equal(actual, expected), (actual, expected)


def reduce_and_gather(group, members, dtype):
    own = values_of(world.rank(), dtype)
    rows = mx.stack([values_of(rank, dtype) for rank in members])
    check(mx.distributed.all_gather(own, group=group), rows.flatten())
    if dtype != mx.bool_:  # which MPI does not add or compare
        check(mx.distributed.all_sum(own, group=group), rows.sum(0).astype(dtype))
        check(mx.distributed.all_max(own, group=group), rows.max(0))
        check(mx.distributed.all_min(own, group=group), rows.min(0))


def types():
    for dtype in [mx.bool_, *TYPES]:
        reduce_and_gather(world, range(world.size()), dtype)


def split():
    members = range(world.size() - 1) if world.rank() < world.size() - 1 else [world.rank()]
    reduce_and_gather(world.split(members[0]), members, mx.bfloat16)


def messages():
    partner = world.rank() ^ 1
    if world.rank() < partner:
        mx.eval(mx.distributed.send(values_of(world.rank(), mx.float16), partner))
    else:
        check(mx.distributed.recv([COUNT], mx.float16, partner), values_of(partner, mx.float16))


def training():
    """Prints the losses, which depend on every rank's data."""
    for dtype in (mx.float32, mx.bfloat16, mx.float16):
        mx.random.seed(0)
        model = nn.Linear(512, 2048)
        model.set_dtype(dtype)
        batch = mx.random.normal([4, 512], key=mx.random.key(world.rank())).astype(dtype)
        step = nn.value_and_grad(model, lambda: model(batch).astype(mx.float32).square().mean())
        optimizer = mlx.optimizers.SGD(learning_rate=8)
        for _ in range(4):
            loss, gradients = step()
            optimizer.update(model, nn.average_gradients(gradients))
            mx.eval(model.parameters())
            if world.rank() == 0:
                print(loss.item(), flush=True)


assert world.size() == 4
for part in sys.argv[2:]:
    globals()[part]()
