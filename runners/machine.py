"""A worker process and its machine: cores, memory, and when to end."""

import contextlib
import ctypes
import math
import mmap
import os
import sys
import threading
import time
from pathlib import Path

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
_LARGEST_KEPT, _HEAP_STEP = 32 << 20, 192 << 20


def usable_cores() -> int:
    """os.cpu_count() knows neither the process's affinity nor a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def keep_freed_memory() -> None:
    """Have glibc reuse a batch's arrays for the next batch, and give back only the larger ones.

    By default it returns them to the kernel, and the page faults that follow cost more than a third of the matching
    time. They also contend between processes, which is what keeps a second worker from paying off.
    """
    _tune_malloc(largest_kept=_LARGEST_KEPT, most_free=64 << 20)


def use_huge_pages() -> None:
    """For a worker of our own. Pages of 2 MB spare it most page faults, and many misses in its large tables.

    Most Linux systems give them only when asked, and glibc asks only if a variable was set when the process started.
    So this has the heap grow by one large step, and asks for that step.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.sbrk.restype = libc.malloc.restype = ctypes.c_void_p
        start = libc.sbrk(0) // mmap.PAGESIZE * mmap.PAGESIZE
        libc.mallopt(_M_TOP_PAD, _HEAP_STEP)
        libc.free(ctypes.c_void_p(libc.malloc(_LARGEST_KEPT - mmap.PAGESIZE)))
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(libc.sbrk(0) - start), mmap.MADV_HUGEPAGE)


def return_freed_memory() -> None:
    """For DirectRunner's driver, through which side inputs and totals pass only once."""
    _tune_malloc(largest_kept=1 << 17, most_free=4 << 20)


def _tune_malloc(largest_kept: int, most_free: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, largest_kept)
        mallopt(_M_TRIM_THRESHOLD, most_free)
        mallopt(_M_ARENA_MAX, 1)  # otherwise each of gRPC's threads has free memory of its own


def end_with_parent() -> None:
    """Leave no orphan, even if the parent gets SIGKILL."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
