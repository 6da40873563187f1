"""Dask: reaching a cluster or starting a local one, and checking its workers before the work starts."""

import contextlib
import logging
import uuid
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import apache_beam as beam
import distributed
from apache_beam.runners.dask.dask_runner import DaskOptions

from beam_pipeline.runners.dask import tasks as dask_tasks
from beam_pipeline.runners.dask.runner import DaskRunner
from beam_pipeline.runners.engine import Build, Engine, Launch, LaunchError, Progress, Report, job_failure
from beam_pipeline.runners.machine import usable_cores
from beam_pipeline.runners.submitting import refuse_not_waiting
from beam_pipeline.runners.wheel import code_identity

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_SIGNS_OF_LOST_SCHEDULER = (CancelledError, distributed.comm.CommClosedError)
# It is sent as text, so that a worker which lacks the product, or has another Python, can still answer.
_ASK_IDENTITY = "__import__('importlib').import_module('beam_pipeline.runners.wheel').code_identity()"


class DaskEngine(Engine):
    def __init__(self, launch: Launch) -> None:
        refuse_not_waiting(launch.options, "the steering of Dask's tasks ends")
        self._launch = launch
        self._flags = launch.options.view_as(DaskOptions)
        self._timeout = self._flags.timeout if isinstance(self._flags.timeout, int) else None

    def __enter__(self) -> Engine:
        with contextlib.ExitStack() as stack:
            self._client = stack.enter_context(self._connect(stack))
            self._wait_for_workers()
            self._check_code()
            self._check_output_folder()
            self.workers = max(sum(self._client.nthreads().values()), 1)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(
            Exception
        ):  # A client that has lost its scheduler fails to close, and hides the cause.
            self._close()

    def _connect(self, stack: contextlib.ExitStack) -> Any:
        flags = self._flags
        place = flags.address or flags.scheduler_file
        address = flags.address if place else stack.enter_context(_local_cluster())
        settings = {name: getattr(flags, name) for name in ("scheduler_file", "name", "connection_limit")}
        try:
            return distributed.Client(address, timeout=self._timeout or _CONNECT_SECONDS, **settings)
        except (OSError, ValueError) as error:
            raise LaunchError(
                f"No Dask scheduler answers at {place} ({error}). `dask scheduler` prints its address when it starts."
            ) from error

    def _wait_for_workers(self) -> None:
        seconds = self._timeout or _WORKER_SECONDS
        try:
            self._client.wait_for_workers(1, seconds)
        except TimeoutError:
            address = self._client.scheduler.address
            raise LaunchError(
                f"Dask has had no worker for {seconds} s. Start one with `dask worker {address}`, "
                "or wait longer with --dask_connection_timeout."
            ) from None

    def _ask_workers(self, *call: Any) -> dict[str, Any]:
        answers = self._client.run(*call, on_error="return")
        # Dask itself deals with a worker that has just died.
        alive = {
            worker: one for worker, one in answers.items() if not isinstance(one, distributed.comm.CommClosedError)
        }
        return {f"The worker {worker}": one for worker, one in alive.items() if worker in self._client.nthreads()}

    def _check_code(self) -> None:
        answers = self._ask_workers(eval, _ASK_IDENTITY)
        try:
            answers["The scheduler"] = self._client.run_on_scheduler(eval, _ASK_IDENTITY)  # It unpickles the tasks.
        except (ImportError, AttributeError) as error:
            answers["The scheduler"] = error
        for who, answer in answers.items():
            if isinstance(answer, ImportError) and answer.name == "beam_pipeline":
                raise LaunchError(
                    f"{who} does not have beam-pipeline. Install beam-pipeline[dask] there, and restart it."
                )
            if answer != code_identity():
                theirs = answer if isinstance(answer, str) else f"another version ({answer})"
                raise LaunchError(
                    f"{who} has {theirs}, and this is {code_identity()}. Install the same there, and restart it."
                )

    def _check_output_folder(self) -> None:
        with self._launch.marking_output() as sees_mark:
            answers = self._ask_workers(dask_tasks.call_with, self._launch.using_storage_settings, sees_mark)
        for who, answer in answers.items():
            if answer is not True:
                raise LaunchError(
                    f"{who} does not see the output folder {self._launch.output}{f' ({answer})' if answer else ''}. "
                    "Put it on storage that this machine and every worker share."
                )

    def run(self, build: Build, show: Report | None) -> None:
        job = f"beam-pipeline-{uuid.uuid4().hex}"
        runner = DaskRunner(self._client, job, self._timeout or _WORKER_SECONDS, self._launch.using_storage_settings)
        pipeline = beam.Pipeline(runner, self._launch.options)
        scheduler = self._client.scheduler.address
        build(pipeline, show and partial(dask_tasks.report_progress, job))
        if show:
            self._client.subscribe_topic(job, lambda event: show(Progress(*event[1])))
        try:
            pipeline.run()
        except distributed.KilledWorker as error:
            raise LaunchError(
                f"One task has ended several workers, last {error.last_worker.address}, perhaps for lack of memory. "
                "Give them a higher --memory-limit, or fewer threads."
            ) from error
        except LaunchError:
            raise
        except Exception as error:
            # Dask cancels every future when the connection breaks, even if it then connects again.
            if self._client.status != "running" or isinstance(error, _SIGNS_OF_LOST_SCHEDULER):
                raise LaunchError(
                    f"The connection to Dask's scheduler at {scheduler} was lost, and the job with it. "
                    "See the scheduler's log, and run again."
                ) from error
            raise job_failure(error) from error


def _local_cluster() -> Any:
    """It has a process for each core. All listen on loopback only: whoever can reach them can run code."""
    return distributed.LocalCluster(
        n_workers=usable_cores(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL if logging.root.manager.disable else logging.INFO,
    )
