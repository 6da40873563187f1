"""The plan of `tag`: which input is new, and which earlier counts join it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import pyarrow as pa

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import Execution, TagJob
from beam_pipeline.jobs.tag.hiding import path_checker
from beam_pipeline.transforms.core.batches import Staged
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.history.known_files import TraitsOf
from beam_pipeline.transforms.history.merging import History
from beam_pipeline.transforms.history.remapping import TableChanges
from beam_pipeline.transforms.history.state import Manifest, State, StatePart
from beam_pipeline.transforms.profiles.counts import buckets_wanted
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.profiles.scope import Window, latest, latest_of_each, mark_of_profiles
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.read import layout_of, traits_of
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.listing import list_files, list_folders
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.tagging.index import KeywordIndex


@dataclass(frozen=True)
class TagPlan(Plan):
    manifest: Manifest | None = None  # That of the new state, but for this run's own input and parts.
    window: Window | None = None
    high_water_mark: int | None = None
    earlier_state: tuple[tuple[StatePart, bool], ...] = ()  # Each says whether it was made with another table.
    start_checksums: Mapping[str, int] = field(default_factory=dict)  # See `NewInput.checksums`.
    comparison: Staged | None = None  # In an incremental run, its `Comparison`.


def plan_tag(job: TagJob, execution: Execution, index: KeywordIndex) -> TagPlan:
    listing = pinned_input(job, execution)
    if not job.has_users:
        return TagPlan(**vars(start_run(job, execution, listing, index)))

    history = history_of(job)
    replaced = replaced_manifest(job)
    manifest = _manifest(job, history, index.fingerprint, replaced, {file.path for file in listing.files})
    history.check(manifest.user_key, manifest.settings, bool(job.window_days), job.remap)
    new = history.new_input(listing.files, job.input, job.selection.period)
    _refuse_dropping_history(job, history, listing.files)
    inputs = [one._replace(path=new.renamed.get(one, one.path)) for one in manifest.inputs]
    listing = listing._replace(files=new.files, starts=new.starts)
    notes = [*new.notes, *history.notes, *[note for state in history.runs for note in state.notes][:1]]
    changes = TableChanges(index.table)
    for run in history.runs:
        reach = pa.array([run.manifest.reach], TIME_TYPE).drop_null()
        changes.add(
            run.folder, run.manifest, max(TimeParser(manifest.settings["timezone"]).days(reach).tolist(), default=None)
        )
    notes += changes.notes()
    window, mark = window_and_mark(job, manifest)
    if window:
        _refuse_rows_left_out(history, *window.edges(manifest.settings["timezone"]))
    if job.profiles_to:
        job.profiles_to.prepare()

    buckets = buckets_wanted(listing.input_bytes, sum(run.manifest.rows for run in history.runs))
    plan = start_run(job, execution, listing, index, buckets, notes)
    ForgottenUsers(manifest.forgotten).stage(job.claim.staging)
    earlier_state = tuple(
        (part, run.manifest.keywords_fingerprint != index.fingerprint) for run in history.runs for part in run.parts
    )
    manifest = replace(manifest, inputs=inputs, changed_titles=changes.titles)
    return TagPlan(plan.listing, plan.context, plan.notes, manifest, window, mark, earlier_state, new.checksums)


def traits_finder(spec: InputSpec) -> TraitsOf:
    return cache(lambda file: traits_of(spec, layout_of(spec, file), file.path))


def earlier_results(patterns: Sequence[str], output: str) -> list[Result]:
    return list(map(Result.open, list_folders(patterns, but=output)))


def history_of(job: TagJob) -> History:
    states = [result.state_for_merging() for result in earlier_results(job.merge_with, job.output)]
    return History(states, traits_finder(job.input), path_checker(job), job.rotated)


def user_key_of(job: TagJob) -> str | None:
    return UserHasher(job.hash_users).key_check if job.hash_users else None


def _manifest(
    job: TagJob, history: History, keywords_fingerprint: str, replaced: Manifest | None, paths: set[str]
) -> Manifest:
    earlier = [run.manifest for run in history.runs]
    key = user_key_of(job)
    settings = job.counting_settings
    if not job.input.inputs:  # The run counts nothing itself, so what it was not told is as in the earlier results.
        key = key or earlier[-1].user_key
        known = {name: value for one in earlier for name, value in one.counting_settings.items()}
        told = {name: value for name, value in settings.items() if name in job.given}
        settings = {"timezone": settings["timezone"]} | known | told
    corrected = _reach_of_corrected(job, replaced, paths | {counted.path for counted in history.inputs})
    remembering = [*(run.manifest for run in history.named), *filter(None, [replaced])]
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
        forgotten=ForgottenUsers(*(manifest.forgotten for manifest in remembering)).to_json(),
        hit_without_user=latest_of_each(manifest.hit_without_user for manifest in earlier),
    )


def window_and_mark(job: TagJob, manifest: Manifest) -> tuple[Window | None, int | None]:
    """Gives the days that the profiles count, and the time up to which they are at least current."""
    window = _window(job, manifest)
    end = window.edges(manifest.settings["timezone"])[1] if window else None
    return window, mark_of_profiles(manifest.reach, end, bool(job.until))


def _window(job: TagJob, manifest: Manifest) -> Window | None:
    if not job.window_days:
        return None
    timezone = manifest.settings["timezone"]
    window = Window.of(job.window_days, job.until, timezone)
    for other in manifest.timezones:
        if window.edges(other) != window.edges(timezone):
            raise PipelineError(
                f"The `window` is of days in {timezone}, but earlier results counted days in {other}. "
                "Give the `timezone` that they all have, or tag their logs again in one zone."
            )
    return window


def _refuse_rows_left_out(history: History, window_start: int, window_end: int) -> None:
    for run in history.runs:
        for since, _, until in {counted.period.partition("..") for counted in run.manifest.inputs}:
            if (until.isdigit() and int(until) < window_end) or (since.isdigit() and int(since) > window_start):
                raise PipelineError(
                    f"{run.folder} left out the rows beyond its `since` or `until`, and this `window` reaches further. "
                    "Tag its logs again without those flags."
                )


def _reach_of_corrected(job: TagJob, replaced: Manifest | None, paths: set[str]) -> int | None:
    """A run that overwrites a result of the same logs corrects it, and so is no older than it was."""
    if not replaced or job.selection.until is not None:
        return None
    return replaced.reach if all(counted.path in paths for counted in replaced.inputs) else None


def replaced_manifest(job: TagJob) -> Manifest | None:
    """Gives the manifest of the result that the run overwrites, unless that has none or is damaged."""
    try:
        result = Result.find(job.output)
        return result.manifest if result else None
    except PipelineError:
        return None


def _refuse_dropping_history(job: TagJob, history: History, files: Sequence[File]) -> None:
    """A glob passes over the output folder. A user who names it that way expects its counts to stay."""
    replaced = replaced_manifest(job) if job.output in list_folders(job.merge_with, but="") else None
    dropped = history.dropped_from(State(job.output, replaced, []), files) if replaced else []
    if dropped:
        raise PipelineError(
            f"`merge_with` matches {job.output}, and `overwrite` would drop its counts of {len(dropped):,} input(s) "
            f"that this run does not have, such as {dropped[0]}. Give another `output`, or use `incremental`."
        )


def inputs_that_overwriting_drops(job: TagJob) -> list[str]:
    """Lists what a merged or incremental result would lose. It may be the only record of logs that are long gone."""
    replaced = replaced_manifest(job) if job.overwrite and not job.incremental else None
    if (
        not replaced
        or not (replaced.is_merged or replaced.ledger)
        or job.output in list_folders(job.merge_with, but="")
    ):
        return []
    files = list_files(job.input.inputs) if job.has_users else []
    return history_of(job).dropped_from(State(job.output, replaced, []), files)
