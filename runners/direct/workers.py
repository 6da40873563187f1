"""DirectRunner's worker processes.

Beam starts its own through a shell, each importing Beam again, and neither notices their death nor ends them.
These are forked before gRPC starts any thread, and wait to be told where the driver listens.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import statesampler
from apache_beam.runners.worker.sdk_worker import SdkHarness
from apache_beam.transforms import environments

from beam_pipeline.runners.engine import LaunchError
from beam_pipeline.runners.machine import end_with_parent, keep_freed_memory

_CRASH_FOLDER = "BEAM_PIPELINE_CRASH_FOLDER"  # Under its process id, a worker notes there which file it is reading.
_URN = "beam_pipeline:env:local_worker:v1"
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # By default it is 700, and our steps make many objects and few cycles.


class _Environment(environments.Environment):
    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return _URN, b""


environments.Environment.register_urn(_URN, bytes, lambda *parts: _Environment())


class LocalWorkers:
    def __init__(self, count: int, options: PipelineOptions, warm_up: Callable[[], None] | None = None) -> None:
        self.environment = _Environment(capabilities=environments.python_sdk_capabilities())
        self._processes: list[BaseProcess] = []
        self._idle: list[Connection] = []
        self._count = count
        self._warm_up = warm_up
        self._settings = options.get_all_options(drop_default=True)

    def __enter__(self) -> "LocalWorkers":
        self._traces = tempfile.TemporaryDirectory(prefix="beam-pipeline-")
        os.environ[_CRASH_FOLDER] = self._traces.name
        # The HDFS client keeps its connections to DataNodes for the whole process, and a fork would share them.
        can_fork = sys.platform == "linux" and "hdfs_native" not in sys.modules
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        gc.freeze()  # The collector would otherwise copy every page that the processes share.
        for _ in range(self._count):
            orders, sender = context.Pipe(duplex=False)
            arguments = (orders, self._settings, logging.root.manager.disable, self._warm_up)
            self._processes.append(context.Process(target=_work, args=arguments, daemon=True))
            self._processes[-1].start()
            self._idle.append(sender)
        idle = self._idle

        @worker_handlers.WorkerHandler.register_environment(_URN, bytes)
        class Handler(worker_handlers.GrpcWorkerHandler):
            def __init__(self, payload: bytes, *shared: Any) -> None:
                super().__init__(*shared)

            def host_from_worker(self) -> str:
                return "127.0.0.1"

            def start_worker(self) -> None:
                idle.pop().send((self.control_address, self.worker_id))

            def stop_worker(self) -> None:
                pass

        return self

    def check_alive(self) -> None:
        for process in self._processes:
            code = process.exitcode
            if code:
                how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
                trace = Path(self._traces.name, str(process.pid))
                if trace.exists() and code != -signal.SIGKILL:
                    raise LaunchError(
                        f"A worker {how} while it read {os.fsdecode(trace.read_bytes())}, which may be corrupt."
                    )
                raise LaunchError(
                    f"A worker {how}, perhaps for lack of memory. Run again; a lower --direct_num_workers needs less."
                )

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()
        del os.environ[_CRASH_FOLDER]
        self._traces.cleanup()


def _work(
    orders: Connection, settings: dict[str, Any], silenced_level: int, warm_up: Callable[[], None] | None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the driver acts on it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with_parent()
    logging.disable(silenced_level)
    if silenced_level:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (Beam prints each failure here, as well as reporting it)
    keep_freed_memory()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A bundle ends only when the thread that times its steps next wakes, which by default is up to 0.2 s later.
    statesampler.StateSampler = partial(statesampler.StateSampler, sampling_period_ms=5)
    FileSystems.set_options(PipelineOptions.from_dictionary(settings))
    if warm_up:
        warm_up()
    address, worker_id = orders.recv()
    try:
        SdkHarness(address, worker_id=worker_id, runner_capabilities=worker_handlers.FNAPI_RUNNER_CAPABILITIES).run()
    except Exception:
        logging.exception("The worker lost its driver")
        os._exit(1)
    os._exit(0)
