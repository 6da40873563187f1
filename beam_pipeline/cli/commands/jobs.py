"""The jobs: check, launch, and tell the result."""

import contextlib
import math
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from beam_pipeline import sample
from beam_pipeline.cli.head_start import reading_keywords
from beam_pipeline.cli.importing import importing_quickly
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.results import print_result, printable
from beam_pipeline.cli.settings import tag_job, tokenize_job, vectorize_job
from beam_pipeline.jobs.plan import check_what_the_launcher_sees, checked_input, inputs_that_overwriting_drops
from beam_pipeline.jobs.settings import Execution, Job, SavedKeywords, TagJob, TokenizeJob
from beam_pipeline.runners.engine import FlagError, Launch, Progress, Report
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits, notices
from beam_pipeline.transforms.outputs.folder import locked, marked
from beam_pipeline.transforms.profiles.history import History
from beam_pipeline.transforms.records.work import unpacked_size

# About as much as a worker does in the time that it takes to start one.
_TAG_BYTES_PER_WORKER, _TOKENIZE_BYTES_PER_WORKER = 8 * limits.MIB, limits.MIB
_REFRESH_SECONDS = 0.1
_DROPPED_SHOWN = 20
_TAG_BYTES_PER_STATE_ROW = 60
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


def tag(call: Call) -> None:
    flags = call.flags
    if not flags.input and not flags.keywords and not flags.merge_with:
        flags.input, flags.keywords, flags.input_format = [str(sample.LOG)], str(sample.KEYWORDS), "tsv"
        flags.text_field, flags.user_field, flags.time_field = "text", "user", "time"
        flags.output = flags.output or tempfile.mkdtemp(prefix="beam-pipeline-")
        print("No --input and no --keywords: tagging the packaged sample.", flush=True)
    with reading_keywords(flags, _is_plain(call)) as saved_keywords:
        _tag(call, saved_keywords)


def _tag(call: Call, saved_keywords: Callable[[], SavedKeywords | None]) -> None:
    flags = call.flags
    options, stays_local = _beam_options(
        call, *["input", "keywords"] * (bool(flags.input) or not flags.merge_with), "output"
    )
    with importing_quickly(["scipy"]):  # Numba would look there for linear algebra
        from beam_pipeline.jobs.tag_graph import build_tag
        from beam_pipeline.transforms.tagging.matcher import load_kernels

        if stays_local:
            load_kernels()  # before the workers are forked, so that they share the machine code

    job = tag_job(flags, stays_local)
    if (stays_local or not storage.is_remote(job.output)) and (dropped := inputs_that_overwriting_drops(job)):
        more = f", and {len(dropped) - _DROPPED_SHOWN:,} more" if dropped[_DROPPED_SHOWN:] else ""
        shown = printable(", ".join(dropped[:_DROPPED_SHOWN]))
        notices.tell(
            f"Note: {job.output} holds the history of {len(dropped):,} input(s) that this run drops: {shown}{more}."
        )
    paths = [job.keywords.place, *job.read_paths]
    _launch(call, job, partial(build_tag, saved=saved_keywords()), options, paths, _TAG_BYTES_PER_WORKER)


def tokenize(call: Call) -> None:
    options, stays_local = _beam_options(call, "input", "output")
    from beam_pipeline.jobs.tokenize_graph import build_tokenize

    _launch_tokenizing(call, tokenize_job(call.flags, stays_local), build_tokenize, options)


def vectorize(call: Call) -> None:
    options, stays_local = _beam_options(call, "input", "output")
    from beam_pipeline.jobs.vectorize_graph import build_vectorize

    _launch_tokenizing(call, vectorize_job(call.flags, stays_local), build_vectorize, options)


def _launch_tokenizing(call: Call, job: TokenizeJob, build: Callable[..., None], options: Any) -> None:
    _launch(call, job, build, options, [job.keywords.place] if job.keywords else [], _TOKENIZE_BYTES_PER_WORKER)


def _is_plain(call: Call) -> bool:
    """Whether it surely runs on DirectRunner, and on local files. This can be known before Beam is imported."""
    has_remote_files = re.search(r"(?<!mongodb)://", str(call.flags))
    return all(flag.startswith("--direct_") for flag in call.beam_flags) and not has_remote_files


def _beam_options(call: Call, *required: str) -> tuple[Any, bool]:
    """Beam's options, and whether the job stays on this machine."""
    missing = [f"--{name}" for name in required if not getattr(call.flags, name)]
    if not missing or call.beam_flags:  # a misspelt flag may be the one that is missing
        with importing_quickly(CLOUD_CLIENTS if _is_plain(call) else ()):
            from beam_pipeline.runners.options import is_direct, parse_options
        options = parse_options(call.beam_flags, [flag.name for flag in call.command.flags])
    if missing:
        raise FlagError(f"Give {' and '.join(missing)}. See --help.")
    return options, is_direct(options)


def _launch(
    call: Call, job: Job, build: Callable[..., None], options: Any, other_paths: list[Any], bytes_per_worker: int
) -> None:
    from beam_pipeline.runners.options import choose_engine, is_direct, is_template

    started, stays_local = time.monotonic(), is_direct(options)
    job = replace(job, claim=replace(job.claim, is_template=is_template(options)))
    paths = [*job.input.inputs, job.output, *(path for path in other_paths if isinstance(path, str))]
    local_paths = [path for path in paths if not storage.is_remote(path)]
    # Elsewhere only the workers need to see the files, and the graph makes the same checks.
    input_bytes = sum(map(unpacked_size, checked_input(job, 1).files)) if stays_local else 0
    if stays_local and isinstance(job, TagJob):
        input_bytes += _TAG_BYTES_PER_STATE_ROW * sum(run.rows for run in History(job.merge_with, job.output).runs)
    useful_workers = math.ceil((input_bytes + 1) / bytes_per_worker)
    launch = Launch(options, call.beam_flags, local_paths, job.output, partial(marked, job.claim), useful_workers)
    engine = choose_engine(launch)
    if stays_local and "rjieba" in sys.modules:
        from beam_pipeline.transforms.analysis.chinese import take_over_default_engine

        take_over_default_engine()
    if not stays_local and not job.claim.is_template:
        check_what_the_launcher_sees(job)
    with contextlib.ExitStack() as stack:
        if stays_local and job.output in local_paths:
            stack.enter_context(locked(job.output))
        stack.enter_context(engine)
        spills = engine.spills_counts and (job.output in local_paths or not stays_local)
        unfinished = engine.run(
            lambda pipeline, report: build(pipeline, job, Execution(engine.workers, spills, report)),
            stack.enter_context(_progress_bar()) if sys.stderr.isatty() else None,
        )
    if unfinished:
        print(unfinished)
    else:
        print_result(job.output, time.monotonic() - started)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    records = progress.TextColumn("{task.fields[records]:,} records")
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), records, progress.TimeRemainingColumn())
    # No refresh thread: DirectRunner's workers are forked after this.
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, next_refresh = bar.add_task("", total=None, records=0), 0.0

        def show(step: Progress) -> None:
            nonlocal next_refresh
            done = bar.tasks[0].fields["records"] + step.records
            bar.update(task, advance=step.input_bytes, total=step.all_input_bytes, records=done)
            if time.monotonic() >= next_refresh:
                bar.refresh()
                next_refresh = time.monotonic() + _REFRESH_SECONDS

        yield show
