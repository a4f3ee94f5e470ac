"""Whether the program is ending by a `sys.exit` that reports a failure.

A rank that ends well stays to relay for the others, but one that fails must end at once, so that
its launcher ends the job. Python shows exit handlers an uncaught exception, but never a SystemExit.
"""
import dis
import functools
import sys
import threading
import traceback
from typing import NoReturn

from .._communicator import as_failure

_last: SystemExit | None = None


@functools.cache
def watch() -> None:
    usual = sys.exit

    @functools.wraps(usual)
    def exit(status: str | int | None = None, /) -> NoReturn:
        global _last
        try:
            usual(status)
        except SystemExit as ending:
            if threading.current_thread() is threading.main_thread():
                _last = ending
            raise
    sys.exit = exit


def failing_exit() -> BaseException | None:
    """The program may have caught it. If not, none of the frames that it unwound has returned.
    Python 3.11 starts the traceback at the last frame with a handler, so the callers count too."""
    if not _last or not _last.__traceback__:
        return None
    for frame, _ in traceback.walk_stack(_last.__traceback__.tb_frame):
        if dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            return None
    return as_failure(_last)
