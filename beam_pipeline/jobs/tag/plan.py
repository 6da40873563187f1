"""The plan of `tag`: which input is new, and which earlier counts join it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import Execution, TagJob
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.merging import History
from beam_pipeline.transforms.history.remapping import notes_on_gained_keywords
from beam_pipeline.transforms.history.state import MANIFEST, Manifest, State, StatePart
from beam_pipeline.transforms.profiles.counts import buckets_wanted
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.scope import Window, latest, mark_of_profiles
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.read import layout_of
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.listing import list_files, list_folders
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.tagging.index import KeywordIndex


@dataclass(frozen=True)
class TagPlan(Plan):
    manifest: Manifest | None = None  # That of the new state, but for this run's own input and parts.
    window: Window | None = None
    earlier_state: tuple[StatePart, ...] = ()
    replaced: tuple[str, ...] = ()  # The logs whose half lines are read again.
    high_water_mark: int | None = None


def plan_tag(job: TagJob, execution: Execution, index: KeywordIndex) -> TagPlan:
    listing = pinned_input(job, execution)
    if not job.has_users:
        return TagPlan(**vars(start_run(job, execution, listing, index)))

    history = history_of(job)
    manifest = _manifest(job, history, index.fingerprint, {file.path for file in listing.files})
    history.check(manifest.user_key, bool(job.window_days), job.remap)
    notes = [*history.notes, *history.differences(None if job.remap else index.fingerprint, manifest.settings)]
    notes += [note for state in history.runs for note in state.notes][:1]
    replaced: tuple[str, ...] = ()
    if history.runs or job.input.input_format != "files":
        new = history.new_input(
            listing.files, job.selection.period, partial(_can_grow, job.input), bool(job.input.time_fields)
        )
        replaced = tuple(new.replaced)
        listing = listing._replace(files=new.files, starts=new.starts)
        notes = new.notes + notes
    if job.remap:
        notes += notes_on_gained_keywords(index.table, history.runs)
    window = _window(job, manifest)
    window_end = window.edges(manifest.settings["timezone"])[1] if window else None
    if window_end is not None:
        notes += _notes_on_untagged_rows(history, window_end)
    mark = mark_of_profiles(manifest.reach, window_end, bool(job.window_until))
    if job.profiles_to:
        job.profiles_to.prepare()

    buckets = buckets_wanted(listing.input_bytes, sum(run.manifest.rows for run in history.runs))
    plan = start_run(job, execution, listing, index, buckets, notes)
    earlier_state = tuple(part for run in history.runs for part in run.parts)
    return TagPlan(plan.listing, plan.context, plan.notes, manifest, window, earlier_state, replaced, mark)


def _can_grow(spec: InputSpec, file: File) -> bool:
    framing = layout_of(spec, file).framing
    return bool(framing and framing.can_grow)


def _partition_fields(spec: InputSpec, file: File) -> tuple[str, ...]:
    if not folder_values(file.path, spec.fields):
        return ()
    return tuple(str(field) for field, column in layout_of(spec, file).sources if column is None)


def history_of(job: TagJob) -> History:
    states = [Result.open(folder).state_for_merging() for folder in list_folders(job.merge_with, but=job.output)]
    return History(states, cache(partial(_partition_fields, job.input)))


def _manifest(job: TagJob, history: History, keywords_fingerprint: str, paths: set[str]) -> Manifest:
    earlier = [run.manifest for run in history.runs]
    key = UserHasher(job.hash_users).key_check if job.hash_users else None
    settings = job.counting_settings
    if not job.input.inputs:  # The run counts nothing itself, so what it was not told is as in the last result.
        told = {"timezone": settings["timezone"]} if job.states_timezone else {}
        key = key or earlier[-1].user_key
        settings = earlier[-1].settings | told
    corrected = _reach_of_corrected(job, paths | {counted.path for counted in history.inputs})
    return Manifest(
        keywords_fingerprint,
        key,
        settings,
        history.inputs,
        is_merged=bool(earlier),
        has_days=all(manifest.has_days for manifest in earlier) and bool(job.input.time_fields or not job.input.inputs),
        has_keywords=all(manifest.has_keywords for manifest in earlier),
        reach=latest(corrected, *(manifest.reach for manifest in earlier)),
        timezones=sorted({zone for manifest in earlier for zone in manifest.zones_of_days}),
    )


def _window(job: TagJob, manifest: Manifest) -> Window | None:
    if not job.window_days:
        return None
    timezone = manifest.settings["timezone"]
    window = Window.of(job.window_days, job.window_until, timezone)
    for other in manifest.timezones:
        if window.edges(other) != window.edges(timezone):
            raise PipelineError(
                f"The `window` is of days in {timezone}, but earlier results counted days in {other}. "
                "Give the `timezone` that they all have, or tag their logs again in one zone."
            )
    return window


def _notes_on_untagged_rows(history: History, window_end: int) -> Iterator[str]:
    for run in history.runs:
        untils = (counted.period.partition("..")[2] for counted in run.manifest.inputs)
        if any(until.isdigit() and int(until) < window_end for until in untils):
            yield (
                f"{run.folder} left the rows past its `until` untagged, and this `window` ends later. "
                "To count their tags, tag its logs again without `until`."
            )
            return


def _reach_of_corrected(job: TagJob, paths: set[str]) -> int | None:
    """A run that overwrites a result of the same logs corrects it, and so is no older than it was."""
    replaced = _replaced(job)
    if not replaced or job.selection.until is not None:
        return None
    is_corrected = all(counted.path in paths for counted in replaced.manifest.inputs)
    return replaced.manifest.reach if is_corrected else None


def _replaced(job: TagJob) -> State | None:
    if not job.overwrite or not storage.exists(f"{job.output}/{MANIFEST}"):
        return None
    try:
        return Result.open(job.output).state
    except PipelineError:
        return None


def inputs_that_overwriting_drops(job: TagJob) -> list[str]:
    """Lists what a merged result would lose. It may be the only record of logs that are long gone."""
    replaced = _replaced(job)
    if not replaced or not replaced.manifest.is_merged:
        return []
    return history_of(job).dropped_from(replaced, list_files(job.input.inputs) if job.has_users else [])
