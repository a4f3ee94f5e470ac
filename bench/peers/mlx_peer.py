"""Times MLX's ring as timing.h times the other peers, and takes the same arguments."""
import statistics
import sys
import time

import mlx.core as mx  # type: ignore


def median_time(name: str, size: int, iterations: int) -> float:
    world = mx.distributed.init(strict=True, backend="ring")
    ranks = world.size()
    call = mx.distributed.all_sum if name == "allreduce" else mx.distributed.all_gather
    count = size // 4 if name == "allreduce" else size // 4 // ranks
    mine = mx.full(count, float(world.rank()))
    mx.eval(mine)
    times = []
    for _ in range(iterations + 1):
        mx.eval(mx.distributed.all_sum(mx.ones(1)))  # it has no barrier
        start = time.perf_counter()
        result = call(mine)
        mx.eval(result)
        times.append(time.perf_counter() - start)
    numbers = mx.arange(ranks)
    expected = numbers.sum() if name == "allreduce" else mx.repeat(numbers, count)
    if not mx.all(result == expected):
        sys.exit(f"rank {world.rank()}: the result of {name} is wrong")
    return float(statistics.median(mx.distributed.all_max(mx.array(times[1:])).tolist()))


def main() -> None:
    for call in sys.argv[2:]:
        name, size = call.split(":")
        print(name, size, median_time(name, int(size), int(sys.argv[1])))


if __name__ == "__main__":
    main()
