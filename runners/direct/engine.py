"""DirectRunner, pinned to the engine inside Beam's Python package: the default one would download Prism."""

import contextlib
import multiprocessing.connection
import struct
import tempfile
import threading
from concurrent.futures import Future
from functools import partial

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_pipeline.runners.direct.workers import LocalWorkers
from beam_pipeline.runners.engine import Build, Engine, Launch, Progress, Report, job_failure
from beam_pipeline.runners.machine import has_stranded_threads, listening_on_loopback, return_freed_memory, usable_cores

_TICK_SECONDS = 0.1
_PROGRESS = struct.Struct("qqq")


class DirectEngine(Engine):
    """The job always runs in worker processes, so that the driver can stop them at once and then tidy up."""

    is_local = True

    def __init__(self, launch: Launch) -> None:
        self._options = launch.options
        self._warm_up = launch.warm_up
        direct = launch.options.view_as(DirectOptions)
        if launch.gives("direct_num_workers"):
            self.workers = max(direct.direct_num_workers, 0) or usable_cores()
        else:
            self.workers = min(usable_cores(), launch.useful_workers)
        direct.direct_num_workers = self.workers
        direct.direct_running_mode = "in_memory"  # Only this mode leaves the choice of workers to us.

    def run(self, build: Build, show: Report | None) -> None:
        with contextlib.ExitStack() as stack:
            workers = stack.enter_context(LocalWorkers(self.workers, self._options, self._warm_up))
            return_freed_memory()
            stack.enter_context(listening_on_loopback())
            # Beam gives no counters until a job ends, so the workers note their progress in a file.
            notes = show and stack.enter_context(tempfile.NamedTemporaryFile(prefix="beam-pipeline-", buffering=0))
            pipeline = beam.Pipeline(FnApiRunner(default_environment=workers.environment), self._options)
            build(pipeline, partial(_note_progress, notes.name) if notes else None)
            outcome: Future[None] = Future()
            ended, signal_end = multiprocessing.Pipe(duplex=False)

            def drive() -> None:
                try:
                    pipeline.run()
                    outcome.set_result(None)
                except BaseException as error:
                    outcome.set_exception(error)
                signal_end.close()

            # Beam waits for a dead worker for ever, so it gets a thread that can be left behind.
            has_stranded_threads.set()
            threading.Thread(target=drive, daemon=True).start()
            while not multiprocessing.connection.wait([ended], _TICK_SECONDS):
                workers.check_alive()
                if show and notes:
                    for step in _PROGRESS.iter_unpack(notes.read()):
                        show(Progress(*step))
            error = outcome.exception()
            if error:
                workers.check_alive()
                raise job_failure(error) from error


def _note_progress(path: str, step: Progress) -> None:
    with open(path, "ab", buffering=0) as file:  # Appends this small are atomic.
        file.write(_PROGRESS.pack(*step))
