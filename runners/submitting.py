"""Handing a job to a runner that lives outside this process."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    PipelineOptions,
    PortableOptions,
    PrismRunnerOptions,
    SetupOptions,
    StandardOptions,
    WorkerOptions,
)
from apache_beam.runners.runner import PipelineState, create_runner

from beam_pipeline.runners.engine import Build, Engine, FlagError, Launch, Report, job_failure
from beam_pipeline.runners.machine import usable_cores
from beam_pipeline.runners.wheel import build_wheel
from beam_pipeline.runners.worker_pool import ask_pool_for_our_version

SUBMITTED = "The job was submitted. It has finished once _SUCCESS is in the output folder."


class Submission:
    """An engine overrides the steps that Beam does badly for it."""

    def __init__(self, options: PipelineOptions) -> None:
        self.options = options

    def describe(self, result: Any) -> str | None:
        """Gives the job's id, and where to follow it."""
        endpoint = self.options.view_as(PortableOptions).job_endpoint
        return f"Job {result._job_id}, on the job server at {endpoint}" if endpoint else None

    def cancel(self, result: Any) -> None:
        result.cancel()

    def cause_of(self, error: Exception) -> Exception:
        return error

    def run(self, build: Build) -> str | None:
        pipeline = beam.Pipeline(options=self.options)
        build(pipeline, None)
        result = None
        try:
            result = pipeline.run()
            # Beam's handler would stop the job server before we cancel the job.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            description = self.describe(result)
            if description:
                print(description, flush=True)
            if self.options.view_as(StandardOptions).no_wait_until_finish:
                return SUBMITTED
            state = result.wait_until_finish()
            if state != PipelineState.DONE:
                raise RuntimeError(f"the job ended in the state {state}")
        except KeyboardInterrupt:
            with contextlib.suppress(Exception):
                self.cancel(result)
            raise
        except Exception as error:
            raise job_failure(self.cause_of(error)) from error
        return None


def refuse_not_waiting(options: PipelineOptions, what_ends: str, instead: str = "") -> None:
    if options.view_as(StandardOptions).no_wait_until_finish:
        raise FlagError(
            f"--no_wait_until_finish would end the job, as {what_ends} with this command. Leave it out{instead}."
        )


class OtherEngine(Engine):
    """Prism, or any other runner of Beam's, with the options as they were given."""

    def __init__(self, launch: Launch) -> None:
        self._options = options = launch.options
        name = options.view_as(StandardOptions).runner
        try:
            create_runner(name)
        except (ValueError, ImportError):
            known = "DirectRunner, DaskRunner, PrismRunner, FlinkRunner or DataflowRunner"
            raise FlagError(f"--runner={name} is unknown. Use {known}.") from None
        portable = options.view_as(PortableOptions)
        is_prism = "prism" in name.lower()
        if portable.environment_type == "LOOPBACK" or portable.job_endpoint == "embed":
            refuse_not_waiting(options, "its workers end")
        if is_prism and not portable.job_endpoint:
            refuse_not_waiting(options, "Prism ends")
        location = options.view_as(PrismRunnerOptions).prism_location
        if is_prism and location and "://" not in location and not os.path.exists(location):
            raise FlagError(f"--prism_location {location} does not exist.")
        ask_pool_for_our_version(options)
        self.workers = max(int(options.get_all_options().get("parallelism") or 0), 0) or usable_cores()

    def run(self, build: Build, show: Report | None) -> str | None:
        terminal = sys.stderr
        if logging.root.manager.disable:
            # A worker inside this process prints each failure, even after the job has ended. So a failure keeps this.
            sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        outcome = Submission(self._options).run(build)
        sys.stderr = terminal
        return outcome


@contextlib.contextmanager
def shipping_our_code(options: PipelineOptions, extras: Collection[str]) -> Iterator[None]:
    """Stage a wheel for Beam's stock workers to install. A custom image or setup file is taken to bring the code."""
    setup = options.view_as(SetupOptions)
    if setup.setup_file:
        setup.setup_file = os.path.abspath(setup.setup_file)  # Beam fails on a bare setup.py.
    with tempfile.TemporaryDirectory() as folder:
        if not setup.setup_file and not options.view_as(WorkerOptions).sdk_container_image:
            wheel = build_wheel(Path(folder), extras)
            setup.extra_packages = [str(wheel), *(setup.extra_packages or [])]
        yield
