"""A Dask cluster, started as users start one."""

import contextlib
import sys
from pathlib import Path

from beam_pipeline.transforms.profiles import counts
from beam_pipeline.transforms.records import work
from tests.support.servers import free_port, serving, wait_for

DASK = Path(sys.executable).with_name("dask")


def set_item_bytes(size):
    """Runs on a worker. A small log then has as many work items and buckets of users as a large one would."""
    before = work.ITEM_BYTES, work._SMALLEST_ITEM_BYTES, counts._INPUT_BYTES_PER_BUCKET
    restore_item_bytes([size] * 3)
    return before


def restore_item_bytes(sizes):
    work.ITEM_BYTES, work._SMALLEST_ITEM_BYTES, counts._INPUT_BYTES_PER_BUCKET = sizes


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, host=((), "127.0.0.1"), env=None):
        super().__init__()
        self._folder, self._host, self._env, self._workers = folder, host, env or {}, 0
        self._port = free_port()
        self.address = f"tcp://{host[1]}:{self._port}"
        self.flags = ["--runner=DaskRunner", f"--dask_client_address={self.address}"]

    def __enter__(self):
        super().__enter__()
        on_host, address = self._host
        places = [f"--host={address}", f"--port={self._port}", f"--dashboard-address={address}:0", "--no-dashboard"]
        self.scheduler = self.enter_context(
            serving([*on_host, DASK, "scheduler", *places], self._port, self._folder / "scheduler", self._env)
        )
        return self

    @contextlib.contextmanager
    def worker(self, *flags, host=((), "127.0.0.1"), env=None):
        self._workers += 1
        (on_host, address), folder = host, self._folder / f"worker{self._workers}"
        command = [*on_host, DASK, "worker", self.address, f"--host={address}", f"--dashboard-address={address}:0"]
        with serving([*command, "--no-dashboard", "--nthreads=1", *flags], None, folder, self._env | (env or {})):
            wait_for(lambda: "Registered to" in (folder / "server.log").read_text())
            yield
