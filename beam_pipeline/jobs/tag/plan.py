"""The plan of `tag`: which input is new, and which earlier counts join it."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.tag.settings import TagJob
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Label
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import buckets_wanted
from beam_pipeline.transforms.profiles.history import History
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.state import MANIFEST, EarlierRun, Manifest, StatePart
from beam_pipeline.transforms.profiles.window import Window
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.reader import can_grow
from beam_pipeline.transforms.storage.listing import list_files
from beam_pipeline.transforms.tagging.index import KeywordIndex


@dataclass(frozen=True)
class TagPlan(Plan):
    manifest: Manifest | None = None  # That of the new state, but for this run's own input and parts.
    window: Window | None = None
    earlier_state: tuple[StatePart, ...] = ()

    @property
    def labels(self) -> tuple[Label | None, ...]:
        return *super().labels, self.window


def plan_tag(job: TagJob, execution: Execution, index: KeywordIndex) -> TagPlan:
    listing = pinned_input(job, execution)
    if not job.has_users:
        return TagPlan(**vars(start_run(job, execution, listing, index)))

    history = History(job.merge_with, job.output)
    manifest = _manifest(job, history, index.fingerprint)
    history.check(manifest.user_key, bool(job.window_days), job.remap)
    notes = [*history.notes, *history.differences(None if job.remap else index.fingerprint, manifest.settings)]
    if history.runs or job.input.input_format != "files":
        new = history.new_input(listing.files, job.selection.period, partial(can_grow, job.input))
        listing = listing._replace(files=new.files, starts=new.starts)
        notes = new.notes + notes
    window = _window(job, manifest)
    if job.profiles_to:
        job.profiles_to.prepare()

    buckets = buckets_wanted(listing.input_bytes, sum(run.rows for run in history.runs))
    plan = start_run(job, execution, listing, index, buckets, notes)
    earlier_state = tuple(part for run in history.runs for part in run.parts)
    return TagPlan(**vars(plan), manifest=manifest, window=window, earlier_state=earlier_state)


def _manifest(job: TagJob, history: History, keywords_fingerprint: str) -> Manifest:
    earlier = [run.manifest for run in history.runs]
    key = UserHasher(job.hash_users).key_check if job.hash_users else None
    settings = job.counting_settings
    if not job.input.inputs:  # The run counts nothing itself, so what it was not told is as in the last result.
        told = {"timezone": settings["timezone"]} if job.states_timezone else {}
        key = key or earlier[-1].user_key
        settings = earlier[-1].settings | told
    return Manifest(
        keywords_fingerprint,
        key,
        settings,
        history.inputs,
        parts=0,
        is_merged=bool(earlier),
        has_days=all(manifest.has_days for manifest in earlier) and bool(job.input.time_fields or not job.input.inputs),
        has_keywords=all(manifest.has_keywords for manifest in earlier),
    )


def _window(job: TagJob, manifest: Manifest) -> Window | None:
    if not job.window_days:
        return None
    until = job.selection.until
    end = None if until is None else int(job.input.time_parser.days(pa.array([until], TIME_TYPE))[0])
    return Window.of(job.window_days, end, manifest.settings["timezone"])


def inputs_that_overwriting_drops(job: TagJob) -> list[str]:
    """Lists what a merged result would lose. It may be the only record of logs that are long gone."""
    if not job.overwrite or not storage.exists(f"{job.output}/{MANIFEST}"):
        return []
    try:
        replaced = EarlierRun.open(job.output)
    except PipelineError:
        return []
    if not replaced.manifest.is_merged:
        return []
    return History(job.merge_with, job.output).dropped_from(
        replaced, list_files(job.input.inputs) if job.has_users else []
    )
