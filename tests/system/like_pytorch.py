"""Looks from outside like a PyTorch program, with threads of the names that its arguments give.

It ends once the launcher has had several chances to see it; or, with UNTIL, once that file exists.
"""
import mmap
import os
import sys
import threading
import time
from pathlib import Path

import torch


def live(name, seconds):
    Path("/proc/thread-self/comm").write_text(name)
    time.sleep(seconds)


with Path(torch.__file__).with_name("libtorch_python.so").open("rb") as library:
    loaded = mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ)
if "RONDO_LIBRARY" in os.environ:
    with open(os.environ["RONDO_LIBRARY"], "rb") as library:
        rondo = mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ)
time.sleep(2.5)
for name in sys.argv[1:]:
    threading.Thread(target=live, args=(name, 1)).start()
while not os.path.exists(os.environ.get("UNTIL", ".")):
    time.sleep(0.02)
