"""A worker process and its machine: cores, memory, ports, and when to end."""

import contextlib
import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# These are the parameters of glibc's mallopt().
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

# An engine sets this if it leaves threads that wait for workers that are gone. The process must then not wait for them.
has_stranded_threads = threading.Event()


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
    _tune_malloc(largest_kept=32 << 20, most_free=64 << 20)


def return_freed_memory() -> None:
    """Has glibc give memory back soon. Side inputs and totals pass through DirectRunner's driver only once."""
    _tune_malloc(largest_kept=1 << 17, most_free=4 << 20)


def _tune_malloc(largest_kept: int, most_free: int) -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        mallopt(_M_MMAP_THRESHOLD, largest_kept)
        mallopt(_M_TRIM_THRESHOLD, most_free)
        mallopt(_M_ARENA_MAX, 1)  # Otherwise each of gRPC's threads has free memory of its own.


def end_with_parent() -> None:
    """Leave no orphan, even if the parent gets SIGKILL."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def listening_on_loopback() -> Iterator[None]:
    """Beam binds its gRPC servers, which have no authentication, to every interface, and has no setting for it."""
    import grpc

    new_server = grpc.server

    def new_loopback_server(*arguments: Any, **settings: Any) -> Any:
        server = new_server(*arguments, **settings)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(address.replace("[::]", "127.0.0.1"))
        return server

    grpc.server = new_loopback_server
    try:
        yield
    finally:
        grpc.server = new_server
