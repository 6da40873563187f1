"""Launching a job: Beam's flags, the engine, the progress bar and the closing table."""

import contextlib
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from beam_pipeline.cli.importing import importing_quickly
from beam_pipeline.cli.output import print_result
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, refuse_passwords_in_addresses
from beam_pipeline.jobs.plan import check_what_the_launcher_sees, checked_input
from beam_pipeline.jobs.settings import Execution, Job
from beam_pipeline.runners.engine import FlagError, Launch, Progress, Report
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.outputs.folder import locked, marked
from beam_pipeline.transforms.storage.model import extra_for
from beam_pipeline.transforms.storage.mongo import is_mongo_uri
from beam_pipeline.transforms.storage.secrets import is_in_cloud, path_in

_REFRESH_SECONDS = 0.1
# Beam imports these if they are installed, which takes half its time. A job on local files has no use for them.
# One that needs MongoDB imports pymongo itself.
CLOUD_CLIENTS = (
    "apache_beam.io.gcp.bigquery",
    "apitools",
    "boto3",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "hdfs",
    "pymongo",
)


class Launcher:
    """It checks the call when it is made, and imports Beam."""

    def __init__(self, call: Call, required: Sequence[str]) -> None:
        self._call = call
        missing = [f"--{name}" for name in required if not getattr(call.flags, name)]
        if not missing or call.beam_flags:  # A misspelt flag may be the one that is missing.
            with importing_quickly(() if _may_need_cloud(call) else CLOUD_CLIENTS):
                from beam_pipeline.runners.options import engine_for, is_template, parse_options
            self._options = parse_options(call.beam_flags, [flag.name for flag in call.command.flags])
        if missing:
            raise FlagError(f"Give {' and '.join(missing)}. See --help.")
        self._engine_class = engine_for(self._options)
        self._is_template = is_template(self._options)
        self.is_local = self._engine_class.is_local
        if not self.is_local:
            refuse_passwords_in_addresses(call.flags)
            _check_addresses(call)

    def sees(self, path: str) -> bool:
        """Only the workers of a cluster need the credentials for remote files."""
        return self.is_local or not storage.is_remote(path)

    def input_bytes(self, job: Job) -> int:
        """Checks the input and the output folder, as the job's first step will again."""
        return checked_input(job, 1, is_launcher=True).input_bytes

    def run(
        self,
        job: Job,
        build: Callable[..., None],
        other_places: Sequence[object],
        useful_workers: float,
        show: Callable[[str, float], None] = print_result,
        warm_up: Callable[[], None] | None = None,
    ) -> None:
        """Runs the graph that `build(pipeline, job, execution)` makes, and prints the result."""
        from beam_pipeline.transforms.storage.connecting import using_settings  # It imports Beam.

        started = time.monotonic()
        settings = partial(using_settings, self._options.get_all_options(drop_default=True))
        job = replace(job, claim=replace(job.claim, is_template=self._is_template))
        places = [*job.input.inputs, job.output, *job.read_paths, *other_places]
        local_paths = [place for place in places if isinstance(place, str) and not storage.is_remote(place)]
        mark_output = partial(marked, job.claim)
        workers = max(math.ceil(useful_workers), 1)
        engine = self._engine_class(
            Launch(
                self._options,
                self._call.beam_flags,
                local_paths,
                job.output,
                mark_output,
                settings,
                workers,
                _extras_for_workers(self._call),
                warm_up,
            )
        )
        if not self.is_local and not self._is_template:
            check_what_the_launcher_sees(job)
        has_local_output = job.output in local_paths
        with contextlib.ExitStack() as stack:
            if self.is_local and has_local_output:
                stack.enter_context(locked(job.output))
            stack.enter_context(engine)
            spills = engine.spills_counts and (has_local_output or not self.is_local)
            unfinished = engine.run(
                lambda pipeline, report: build(pipeline, job, Execution(engine.workers, spills, report)),
                stack.enter_context(_progress_bar()) if sys.stderr.isatty() else None,
            )
        if unfinished:
            print(unfinished)
        else:
            show(job.output, time.monotonic() - started)


def _check_addresses(call: Call) -> None:
    """Refuses a remote path that no worker could open, so that no cluster is started for it."""
    from beam_pipeline.transforms.storage.connecting import check_address  # It imports Beam.

    for place in _cloud_places(call):
        path = path_in(place)
        if storage.is_remote(path):
            with as_wrong_call():
                check_address(path)


def _extras_for_workers(call: Call) -> set[str]:
    """Nobody knows yet whether the input is a table, so the workers get that extra if this machine has it."""
    # A place that is on no storage is a secret in Google's Secret Manager.
    extras = {extra_for(path_in(place)) or "gcp" for place in _cloud_places(call)}
    return extras | {"tables"} if find_spec("pyiceberg") and find_spec("hudi") else extras


def _may_need_cloud(call: Call) -> bool:
    """This must be known before Beam is imported. So any flag of Beam's but DirectRunner's and Dask's is a yes."""
    flags = [word for word in call.beam_flags if word.startswith("-")]
    names_dask = any(re.fullmatch(r"(?i)(--runner=)?dask(runner)?", word) for word in call.beam_flags)
    harmless = ("--direct_", "--dask_", "--runner") if names_dask else ("--direct_",)
    if not all(flag.startswith(harmless) for flag in flags):
        return True
    return bool(_cloud_places(call))


def _cloud_places(call: Call) -> list[str]:
    places: list[str] = []
    for flag in call.command.flags:
        value = getattr(call.flags, flag.name)
        if flag.is_place and value:
            places += value if flag.repeats else [value]
    return [place for place in places if not is_mongo_uri(place) and is_in_cloud(place)]


@contextlib.contextmanager
def _progress_bar() -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    records = progress.TextColumn("{task.fields[records]:,} records")
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), records, progress.TimeRemainingColumn())
    # It has no refresh thread, because DirectRunner's workers are forked after this.
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=None, records=0)
        next_refresh = 0.0

        def show(step: Progress) -> None:
            nonlocal next_refresh
            done = bar.tasks[0].fields["records"] + step.records
            bar.update(task, advance=step.input_bytes, total=step.all_input_bytes, records=done)
            if time.monotonic() >= next_refresh:
                bar.refresh()
                next_refresh = time.monotonic() + _REFRESH_SECONDS

        yield show
