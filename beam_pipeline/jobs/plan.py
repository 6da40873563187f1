"""The first step of a job: list the input, check it, and claim the output folder."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from beam_pipeline.jobs.settings import Execution, Job
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.exchange.shares import bucket_count
from beam_pipeline.transforms.outputs.folder import check_output
from beam_pipeline.transforms.records.read import checked_columns
from beam_pipeline.transforms.records.token_files import tokens_or_itself
from beam_pipeline.transforms.records.work import Listing
from beam_pipeline.transforms.storage.changes import pinned
from beam_pipeline.transforms.storage.listing import list_files, list_folders, notes_on_hidden_files, root_of
from beam_pipeline.transforms.storage.staging import open_staged, stage


@dataclass(frozen=True)
class Plan:
    """What the later steps need to know of the run. `tag` has a plan with more in it."""

    listing: Listing
    context: Context  # Each batch of the run carries it.
    notes: tuple[str, ...]

    def keywords(self) -> Any:
        """Gives the staged `KeywordIndex`, or the `KeywordWords` of a job that tokenizes."""
        assert self.context.keywords
        return open_staged(self.context.keywords)


def make_plan(job: Job, execution: Execution, keywords: object) -> Plan:
    return start_run(job, execution, pinned_input(job, execution), keywords)


def start_run(
    job: Job, execution: Execution, listing: Listing, keywords: object, buckets: float = 0, notes: Iterable[str] = ()
) -> Plan:
    """Claims the output folder, and stages the keywords in it. Every check must come before this."""
    job.claim.take()
    staging = job.claim.staging
    spill_folder = staging if execution.spills else None
    context = Context(
        stage(keywords, staging), buckets=bucket_count(buckets, execution.workers), spill_folder=spill_folder
    )
    return Plan(listing, context, (*listing.notes, *notes))


def pinned_input(job: Job, execution: Execution) -> Listing:
    return with_pins(checked_input(job, execution.workers))


def with_pins(listing: Listing) -> Listing:
    """Notes each file's version, so that a change during the run is found out."""
    return listing._replace(files=list(map(pinned, listing.files)))


def checked_input(job: Job, workers: int, is_launcher: bool = False) -> Listing:
    """The launcher reads no rows of ORC. A damaged file can crash the library, and nobody would be left to say so."""
    notes: list[str] = []
    inputs = map(tokens_or_itself, job.input.inputs) if job.input.takes_tokens else job.input.inputs
    files = list_files(inputs, notes.append)
    if not job.claim.was_taken():
        read_paths = [*list_folders(job.read_paths, but=job.output), *(file.path for file in files)]
        check_output(job.output, job.may_replace, read_paths, job.claim.replaces_mahouts)
    if job.input.input_format == "files":
        notes += notes_on_hidden_files(job.input.inputs)
    return Listing(files, workers, checked_columns(files, job.input, reads_orc=not is_launcher), notes=tuple(notes))


def check_what_the_launcher_sees(job: Job) -> None:
    """A cluster takes long to fail, and tries again first. So this finds the mistakes that are plain from here.

    Only local files that are there count. The workers may have other disks, networks and credentials.
    """
    is_here = all(os.path.exists(root_of(path)) for path in [*job.input.inputs, *job.read_paths])
    if not is_here or storage.is_remote(job.output):
        return
    try:
        list_files(job.input.inputs)
    except (PipelineError, OSError):
        return
    checked_input(job, 1, is_launcher=True)
