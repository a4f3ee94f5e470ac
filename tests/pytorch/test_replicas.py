"""Replicas against one process that trains alone, through deaths, rejoins and other failures."""
import copy
import os
import random
import time
import unittest
import warnings
from contextlib import suppress

import numpy
import torch
from torch import nn
from torch.optim import lr_scheduler

import rondo
from rondo import _core
from rondo.torch import Replicas

from forking import die, run_ranks

SIZE, STEPS = 3, 40
SEEDS = range(int(os.environ.get("REPLICA_SEEDS", 3)))


def has_rejoined():
    return "RONDO_REJOIN" in os.environ


def bits(value):
    if isinstance(value, dict):
        return {name: bits(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(bits, value))
    return (str(value.dtype), value.tolist()) if hasattr(value, "tolist") else value


def batch(seed):
    return torch.randn(8, 4, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused, self.sometimes = (nn.Linear(4, 4).double() for _ in range(3))
        self.norm = nn.BatchNorm1d(4).double()
        self.frozen = nn.BatchNorm1d(64).half().eval().requires_grad_(False)
        self.frozen.running_var.uniform_(1, 60000)
        self.words = nn.Embedding(SIZE, 4, max_norm=0.1).double()
        self.register_buffer("center", torch.zeros(4))
        self.register_buffer("seen", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("last_rank", torch.tensor(-1), persistent=False)
        self.register_buffer("cache", torch.zeros(0), persistent=False)

    def forward(self, inputs, rank):
        self.center.lerp_(inputs.mean(0).float(), 0.5)
        self.seen = torch.cat([self.seen, torch.tensor([rank])])
        self.cache = torch.ones(1 + rank)
        loss = self.used(self.norm(inputs)).square().mean() + self.words(torch.tensor(rank)).sum()
        if rank == SIZE - 1:
            self.last_rank.fill_(rank)
            self.norm(inputs)
            loss = loss + self.sometimes.bias.sum()
        return loss


class OneModel(unittest.TestCase):
    """No rank dies here, but each has other data, and takes another way through the model."""

    @classmethod
    def setUpClass(cls):
        def body(rank):
            torch.manual_seed(rank)
            model, temperature = Layers(), nn.Parameter(torch.tensor(1.0 + rank))
            optimizer = torch.optim.AdamW([*model.parameters(), temperature], weight_decay=0.5)
            with rondo.init() as comm:
                replicas = Replicas(comm, model, optimizer)
                before = bits(model.state_dict())
                for step in range(2):
                    replicas.step(lambda: (model(batch(rank), rank)
                                           + temperature * (rank - step)).backward())
            return dict(before=before, after=bits(model.state_dict()), cache=len(model.cache),
                        rest=bits([optimizer.state_dict(), temperature, model.last_rank]),
                        gradient=model.sometimes.bias.grad.tolist())
        cls.ranks = run_ranks(body, SIZE)
        cls.before, cls.after = cls.ranks[0]["before"], cls.ranks[0]["after"]

    def test_all_have_the_same_bits(self):
        for rank in self.ranks:
            self.assertEqual((rank["after"], rank["rest"]), (self.after, self.ranks[0]["rest"]))

    def test_what_is_frozen_or_unused_keeps_its_bits(self):
        kept = {name for name in self.before if self.before[name] == self.after[name]}
        self.assertEqual(kept, {name for name in self.before
                                if name.startswith(("frozen", "unused", "sometimes.weight"))})

    def test_a_layer_that_one_rank_uses_gets_the_mean(self):
        for rank in self.ranks:
            numpy.testing.assert_allclose(rank["gradient"], 1 / SIZE)

    def test_running_statistics_are_the_mean_of_all_ranks(self):
        mean = torch.zeros(4, dtype=torch.float64)
        for _ in range(2):
            mean = sum(mean.lerp(batch(rank).mean(0), 0.19 if rank == SIZE - 1 else 0.1)
                       for rank in range(SIZE)) / SIZE
        numpy.testing.assert_allclose(self.after["norm.running_mean"][1], mean)

    def test_other_buffers_are_those_of_the_first_rank_that_changed_them(self):
        self.assertEqual(self.after["norm.num_batches_tracked"][1], 2)
        self.assertEqual(self.after["seen"][1], [0, 0])
        self.assertEqual(self.ranks[0]["rest"][2][1], SIZE - 1)

    def test_a_cache_keeps_its_own_ranks_size(self):
        self.assertEqual([rank["cache"] for rank in self.ranks], [1, 2, 3])


class Alone:
    """Stands for Replicas in one process."""

    steps = 0

    def __init__(self, comm, model, optimizer, **_):
        self.optimizer = optimizer

    def step(self, backward):
        self.optimizer.zero_grad()
        backward()
        self.optimizer.step()
        self.steps += 1

    def grow(self):
        pass


class Program:
    """A training loop. All ranks have the same data, so that their number makes no difference."""

    deaths = {2: 5}  # the step at which each of these ranks dies
    longest_pause = 3
    options = {}

    def make_optimizer(self):
        return torch.optim.SGD(self.model.parameters(), lr=0.05, momentum=0.5)

    def prepare(self):
        """Comes before Replicas is made."""

    def start(self):
        """Comes after."""

    def before(self):
        """In the loop's body, ahead of `step`."""

    def after(self):
        """Likewise, behind it."""

    def backward(self):
        if not has_rejoined() and self.deaths.get(self.rank) == self.replicas.steps:
            die()
        outputs = self.model(batch(self.replicas.steps))
        (outputs - batch(-1)).square().mean().backward()

    def sum_steps(self):
        """A collective of the loop's own, which shows if it meets another step's."""
        if self.comm:
            self.comm.allreduce(total := torch.tensor(self.replicas.steps))
            assert total == self.replicas.steps * self.comm.size

    def train(self, rank, comm):
        torch.manual_seed(99 if has_rejoined() else rank or 0)
        self.rank, self.comm = rank, comm
        self.model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)).double()
        self.optimizer = self.make_optimizer()
        self.prepare()
        kind = Replicas if comm else Alone
        self.replicas = kind(comm, self.model, self.optimizer, **self.options)
        self.start()
        pause = 0.002
        while self.replicas.steps < STEPS:
            self.before()
            self.replicas.step(self.backward)
            self.after()
            pause = min(2 * pause, self.longest_pause) if comm and comm.size < SIZE else 0.002
            time.sleep(pause)  # so that a rank has time to rejoin
        return bits([self.model.state_dict(), self.optimizer.state_dict()]), comm and comm.size

    def __call__(self, rank):
        with rondo.init() as comm:
            return self.train(rank, comm)


class Scheduled(Program):
    """Every rank dies in turn, so no rank is left that has run the whole schedule."""

    deaths = {0: 1, 1: 14, 2: 27}

    def prepare(self):
        warm_up = lr_scheduler.LambdaLR(self.optimizer, lambda step: (1 + step) / 9)
        decay = lr_scheduler.CosineAnnealingLR(self.optimizer, STEPS)
        self.scheduler = lr_scheduler.SequentialLR(self.optimizer, [warm_up, decay], [9])

    def after(self):
        self.scheduler.step()


class Counter:
    def __init__(self):
        self.count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class CountedByHand(Program):
    def prepare(self):
        self.counter = Counter()

    def before(self):
        self.counter.count += 1
        self.optimizer.param_groups[0]["lr"] = 0.1 / self.counter.count


class Flaky(Scheduled):
    """Collectives fail at random, on ranks that have finished them while others go on."""

    deaths = {1: 5}

    def __init__(self, seed):
        self.seed = seed

    def start(self):
        if not self.comm:
            return
        draw = random.Random(f"{self.seed} {self.rank}")

        def flaky(call):
            def wrapper(*args):
                try:
                    result = call(*args)
                except rondo.AbortedError as error:
                    raise rondo.PeerFailedError(str(error))
                if draw.random() < 0.02 and self.replicas.steps < STEPS - 2:
                    time.sleep(0.005)
                    self.comm.abort("a planted failure")
                    raise rondo.PeerFailedError("a planted failure")
                return result
            return wrapper
        _core.collective = flaky(_core.collective)

    def after(self):
        super().after()
        with suppress(rondo.PeerFailedError):
            self.sum_steps()


class FlakyBefore(Flaky):
    def after(self):
        Scheduled.after(self)
        self.replicas.grow()

    def before(self):
        with suppress(rondo.PeerFailedError):
            self.sum_steps()


class Twins(Program):
    """A second model of the same shape takes turns with the first, under a Replicas of its own."""

    def start(self):
        self.twin = copy.deepcopy(self.model)
        optimizer = torch.optim.SGD(self.twin.parameters(), lr=0.01)
        self.twin_replicas = type(self.replicas)(self.comm, self.twin, optimizer)
        super().start()

    def after(self):
        self.twin_replicas.step(lambda: self.twin(batch(0)).square().mean().backward())
        super().after()

    def train(self, rank, comm):
        state, size = super().train(rank, comm)
        return [state, bits(self.twin.state_dict())], size


def numbers_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [number for each in value for number in numbers_in(each)]
    return [value] if isinstance(value, (int, float)) else []


class Rejoining(unittest.TestCase):
    def check(self, program, size=SIZE, **settings):
        (expected, _), = run_ranks(lambda _: program.train(None, None), 1)
        results = [each for each in run_ranks(program, SIZE, **settings) if each]
        self.assertEqual(results, [(results[0][0], size)] * size)
        numpy.testing.assert_allclose(numbers_in(results[0][0]), numbers_in(expected), atol=1e-9)

    def check_kept_out(self, program_type, warning, patience=0.5):
        case = self

        class KeptOut(program_type):
            longest_pause = 0.02

            def __call__(self, rank):
                if has_rejoined():
                    case.assertRaises(rondo.Error, rondo.init, connect_timeout=patience)
                    return None
                with case.assertWarnsRegex(UserWarning, warning):
                    return super().__call__(rank)
        self.check(KeptOut(), size=SIZE - 1)

    def test_the_comparison_can_fail(self):
        class Skewed(Program):
            deaths = {}

            def start(self):
                self.optimizer.param_groups[0]["lr"] *= 1.001 if self.comm else 1
        self.assertRaisesRegex(AssertionError, "Not equal to tolerance", self.check, Skewed())

    def test_a_scheduler(self):
        self.check(Scheduled())

    def test_schedulers_that_are_made_late_and_stepped_first(self):
        class Late(Program):
            deaths = Scheduled.deaths

            def start(self):
                self.schedulers = [lr_scheduler.StepLR(self.optimizer, 3, 0.9),
                                   lr_scheduler.StepLR(self.optimizer, 7, 0.8)]

            def before(self):
                with warnings.catch_warnings(action="ignore"):  # of just this order
                    for scheduler in self.schedulers:
                        scheduler.step()
        self.check(Late())

    def test_a_schedule_that_replicas_cannot_see_follows_the_oldest_rank(self):
        program = CountedByHand()
        program.deaths = {0: 5}
        self.check(program)

    def test_the_loss_of_such_a_schedule_is_an_error(self):
        program = CountedByHand()
        program.deaths = Scheduled.deaths
        self.assertRaisesRegex(AssertionError, "MismatchError: no rank that is left has the sched",
                               run_ranks, program, SIZE, RONDO_CONNECT_TIMEOUT="5s")

    def test_extra_state(self):
        class Named(CountedByHand):
            deaths = Scheduled.deaths

            def prepare(self):
                super().prepare()
                self.options = {"extra_state": [self.counter]}
        self.check(Named())

    def test_a_numpy_learning_rate(self):
        class FromNumpy(Program):
            def before(self):
                rate = 0.02 * (1 + numpy.cos(self.replicas.steps / STEPS))
                self.optimizer.param_groups[0].update(lr=rate, momentum=numpy.float32(0.3))
        self.check(FromNumpy())

    def test_optimiser_state_of_another_type_than_its_parameter(self):
        class Nesterov(Program):
            def make_optimizer(self):
                return torch.optim.NAdam(self.model[2].parameters())  # whose mu_product is float32
        self.check(Nesterov())

    def test_a_layer_that_is_frozen_on_the_way(self):
        class Freezing(Program):
            def before(self):
                if self.replicas.steps == 2:
                    self.model[1].eval().requires_grad_(False)
        self.check(Freezing())

    def test_a_collective_after_the_step(self):
        class After(Program):
            after = Program.sum_steps
        self.check(After())

    def test_a_collective_before_the_step(self):
        class Before(Program):
            before = Program.sum_steps

            def after(self):
                self.replicas.grow()
        self.check(Before())

    def test_a_rank_that_arrives_in_the_last_step(self):
        class Last(Scheduled):
            deaths = {0: STEPS - 1}

            def backward(self):
                super().backward()
                time.sleep(3 if self.comm and self.comm.size < SIZE else 0)

            before = Program.sum_steps

        class Growing(Last):
            def after(self):
                super().after()
                self.replicas.grow()
        self.check(Growing())
        self.check_kept_out(Last, r"Replicas\.grow", patience=6)

    def test_a_group_of_parameters_that_is_added_on_the_way(self):
        class Unfreezing(Program):
            def make_optimizer(self):
                return torch.optim.SGD(self.model[2].named_parameters("last"), 0.05, momentum=0.5)

            def before(self):
                if self.replicas.steps == 2:
                    self.optimizer.add_param_group(
                        {"params": self.model[0].named_parameters("first"), "lr": 0.01})
        self.check(Unfreezing())

    def test_a_collective_in_the_backward_pass(self):
        class Inside(Program):
            def backward(self):
                super().backward()
                self.sum_steps()
        self.check(Inside())

    def test_collectives_on_both_sides_now_and_then(self):
        class Seldom(Program):
            def before(self):
                if self.replicas.steps % 2:
                    self.sum_steps()
            after = before
        self.check(Seldom())

    def test_collectives_on_both_sides_and_then_grow(self):
        class Both(Program):
            before = Program.sum_steps

            def after(self):
                self.sum_steps()
                self.replicas.grow()
        self.check(Both())

    def test_collectives_on_both_sides_keep_a_rank_out(self):
        class Both(Program):
            before = after = Program.sum_steps
        self.check_kept_out(Both, r"Replicas\.grow")

    def test_a_collective_before_the_step_in_some_rounds_needs_no_grow(self):
        class Quiet(Program):
            def before(self):
                warnings.filterwarnings("error", "no rank can rejoin")
                if self.replicas.steps % 3 == 0:
                    self.sum_steps()

            def after(self):
                if self.replicas.steps % 3 == 0:
                    self.sum_steps()
        self.check(Quiet())

    def test_two_replicas_in_turns_keep_a_rank_out(self):
        class Growing(Twins):
            def after(self):
                super().after()
                self.replicas.grow()
        self.check_kept_out(Growing, "several Replicas")

    def test_two_replicas_through_failures_at_any_point(self):
        class FlakyTwins(Twins, Flaky):
            deaths = {}

            def start(self):
                warnings.filterwarnings("ignore", "no rank can rejoin")
                super().start()
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.check(FlakyTwins(seed))

    def test_a_sweep_takes_a_rank_back_in_its_first_run(self):
        class Sweep(Program):
            def train(self, rank, comm):
                first, _ = super().train(rank, comm)
                self.deaths = {}
                self.model[0].bias.data.fill_(rank or 0)
                optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
                self.replicas = (Replicas if comm else Alone)(comm, self.model, optimizer)
                with warnings.catch_warnings(action="ignore"):
                    self.replicas.step(self.backward)
                return [first, bits(self.model.state_dict())], comm and comm.size
        self.check(Sweep())

    def test_replicas_that_are_confused_raise(self):
        def make(comm):
            model = nn.Linear(4, 4)
            return Replicas(comm, model, torch.optim.SGD(model.parameters()))

        def body(rank):
            with rondo.init() as comm:
                both = make(comm), make(comm)
                with self.assertRaisesRegex(rondo.InvalidError, "may not use a Replicas"):
                    both[0].step(both[1].grow)
                with self.assertRaisesRegex(rondo.MismatchError, "different Replicas"):
                    both[rank % 2].step(lambda: None)
                with self.assertRaisesRegex(rondo.MismatchError, "different Replicas"):
                    both[0].grow() if rank else make(comm)
        run_ranks(body, SIZE)

    def test_failures_at_any_point(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.check((FlakyBefore if seed % 2 else Flaky)(seed))


if __name__ == "__main__":
    unittest.main()
