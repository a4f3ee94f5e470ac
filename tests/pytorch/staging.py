"""The order of the copies to and from a GPU, on a mock one whose streams run only when they must.

It shows that the back end asks for the right order, and nothing about a real driver.
"""
import unittest
from unittest import mock

import torch
import torch.distributed as dist

RANK, SIZE = dist.get_rank(), dist.get_world_size()


class Stream:
    entered = []

    def __init__(self):
        self.kernels = []

    def synchronize(self):
        while self.kernels:
            self.kernels.pop(0)()

    def record_event(self):
        return self

    def wait_event(self, event):
        self.kernels.append(event.synchronize)

    def __enter__(self):
        self.entered.append(self)
        return self

    def __exit__(self, *_):
        self.entered.pop()


class OnGpu(torch.Tensor):
    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is not torch.Tensor.copy_:
            return super().__torch_function__(function, types, args, kwargs)
        target, source = (tensor.as_subclass(torch.Tensor) for tensor in args)
        Stream.entered[-1].kernels.append(lambda: target.copy_(source))


class Staging(unittest.TestCase):
    def setUp(self):
        real_empty, self.pinned = torch.empty, []

        def empty(*args, pin_memory, **options):
            self.pinned.append(pin_memory)
            return real_empty(*args, **options)
        self.enterContext(mock.patch("torch.empty", empty))
        self.enterContext(mock.patch("torch.accelerator.current_stream",
                                     lambda device: Stream.entered[-1]))
        self.enterContext(Stream())
        self.group = dist.new_group()  # of its own, since a group remembers its streams
        self.addCleanup(dist.destroy_process_group, self.group)

    def test_copies_keep_step_with_the_streams(self):
        memory = torch.zeros(3)
        with Stream() as producer:
            producer.kernels.append(lambda: memory.fill_(RANK))
            work = self.group.allreduce([memory.as_subclass(OnGpu)])
        with Stream() as consumer:
            work.wait()
        self.assertEqual(memory.tolist(), [RANK] * 3)
        consumer.synchronize()
        self.assertEqual(memory.tolist(), [sum(range(SIZE))] * 3)
        self.assertEqual(self.pinned, [True])

    def test_a_later_call_holds_back_its_stream_for_an_earlier_result(self):
        memory = torch.ones(3)
        with Stream():
            self.group.allreduce([memory.as_subclass(OnGpu)])
        with Stream() as consumer:
            self.group.barrier().wait()
        consumer.synchronize()
        self.assertEqual(memory.tolist(), [SIZE] * 3)

    def test_a_call_on_another_stream_reads_an_earlier_result(self):
        memory = torch.ones(3)
        with Stream():
            self.group.allreduce([memory.as_subclass(OnGpu)])
        with Stream() as second:
            self.group.allreduce([memory.as_subclass(OnGpu)]).wait()
        second.synchronize()
        self.assertEqual(memory.tolist(), [SIZE**2] * 3)
