"""Shows a call in PyTorch's profiler from its start to its end, as Gloo and NCCL do."""
import threading
from typing import Any, Callable

import torch

import _rondo_torch_internals as internals


def _tensors_in(argument: Any) -> list[torch.Tensor]:
    if isinstance(argument, torch.Tensor):
        return [argument]
    return [tensor for item in argument for tensor in _tensors_in(item)]


def begin_event(title: str, inputs: Any) -> Callable[[], None]:
    """Returns the function that ends the event."""
    record = internals.BEGIN_RECORD.value(title, *_tensors_in(inputs))
    promise: torch.futures.Future[None] = torch.futures.Future()
    internals.END_RECORD_WITH.value(record, promise)

    def end() -> None:
        """The profiler lets events overlap only if they end on another thread."""
        thread = threading.Thread(target=promise.set_result, args=(None,))
        thread.start()
        thread.join()
    return end
