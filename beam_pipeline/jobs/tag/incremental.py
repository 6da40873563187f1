"""What `tag` does in a run with `incremental`: its plan, its review, its writes to MongoDB and its commit."""

import ast
import secrets
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.jobs.plan import checked_input, start_run, with_pins
from beam_pipeline.jobs.settings import Execution, TagJob
from beam_pipeline.jobs.steps import all_parts, commit
from beam_pipeline.jobs.tag.finishing import manifest_with, result_files, schemas_of
from beam_pipeline.jobs.tag.hiding import HiddenNames
from beam_pipeline.jobs.tag.plan import TagPlan, traits_finder, user_key_of, window_and_mark
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import flat
from beam_pipeline.transforms.core.batches import FILE, batch_from_bytes
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.core.queries import decoded, with_columns
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.exchange.shares import bucket_count
from beam_pipeline.transforms.history import publishing
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.history.ledger import (
    COPY,
    EXPIRED,
    FileTallies,
    Ledger,
    LedgerFile,
    Runs,
    metrics_of,
    total_of,
)
from beam_pipeline.transforms.history.merging import notes_on_copies
from beam_pipeline.transforms.history.publishing import CHANGES, PENDING_NAME, ChangeMetrics, Delivery
from beam_pipeline.transforms.history.remapping import TableChanges
from beam_pipeline.transforms.history.state import Manifest, StatePart
from beam_pipeline.transforms.history.updating import BucketFile, Policy, Survey, Update, survey
from beam_pipeline.transforms.outputs.folder import CHANGES_FILE, MANIFEST, Content
from beam_pipeline.transforms.outputs.formats import parquet_bytes, write_table
from beam_pipeline.transforms.outputs.parts import LEDGER, STATE, Part
from beam_pipeline.transforms.profiles.counts import buckets_wanted
from beam_pipeline.transforms.profiles.figures import UserFigures
from beam_pipeline.transforms.profiles.mongo import DatabaseMetrics
from beam_pipeline.transforms.profiles.scope import Scope, Window
from beam_pipeline.transforms.records.fingerprints import digest_of
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.work import Listing
from beam_pipeline.transforms.results.questions import sorted_on_disk
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.staging import open_staged, stage
from beam_pipeline.transforms.suggestions.sampling import Sightings, sampling_step
from beam_pipeline.transforms.tagging.examples import EXAMPLE_SCHEMA
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.metrics import TagMetrics

NOTHING_TO_DO = "Nothing has changed, so the result and MongoDB are left as they are."


@dataclass(frozen=True)
class Comparison:
    """The result as it is, beside the input as it is now."""

    old: Manifest  # If there is no result to build on, this one is empty.
    ledger: Ledger  # That of `old`.
    marks: Ledger  # The same, with this run's hashes of its settings.
    survey: Survey
    listing: Listing  # It has only the files to read.
    kept_bytes: int
    pending: list[BucketFile]
    was_finished: bool

    @property
    def has_no_news(self) -> bool:
        before, after = ({(one.number, one.status) for one in files} for files in (self.ledger.files, self.survey.kept))
        return before == after and not (self.survey.new or self.pending) and self.marks == self.ledger

    @property
    def is_idle(self) -> bool:
        return self.has_no_news and self.was_finished


def _hash_of(*settings: object) -> str:
    return digest_of(ascii(settings).encode())[:12]


def compare(job: TagJob, workers: int, table: str, is_launcher: bool = False) -> Comparison:
    """Finds what there is to do, and changes nothing. `table` is the fingerprint of the keywords."""
    listing = checked_input(job, workers, is_launcher)
    result = Result.find(job.output)
    settings = job.counting_settings
    shape = job.format.name, job.no_tagged, job.keep_untagged, listing.columns, job.input.id_field
    basis = _hash_of(user_key_of(job), settings["user_field"], settings["timezone"], shape)
    old = _old_manifest(job, result)
    assert old.ledger
    window, _ = window_and_mark(job, replace(old, settings=settings, timezones=[]))
    today = Window.of(1, job.until, str(settings["timezone"])).end - (not job.until)
    finds_copies = job.has_users and job.input.input_format != "files"
    policy = Policy(
        reading=_hash_of(job.input.reading, basis, finds_copies),
        matching=_hash_of(settings, job.selection),
        table=table[:12],
        remaps=job.remap,
        window_start=window.start if window else None,
        last_expired_day=today - job.retention_days if job.retention_days else None,
        finds_copies=finds_copies,
    )
    found = survey(old.ledger, old.inputs, listing.files, policy, traits_finder(job.input))
    if basis != old.ledger.basis:
        _drop_expired(job, found)
    store = job.profiles_to
    marks = replace(
        old.ledger,
        basis=basis,
        view=_hash_of(table, job.remap, job.rule, window, store),
        published_to=_hash_of(str(store.collection)) if store else old.ledger.published_to,
    )
    kept_bytes = sum(entry.size for entry in found.kept if entry.status != COPY)
    pending = _pending_tables(job) if store else []
    listing = listing._replace(files=found.to_read)
    return Comparison(old, old.ledger, marks, found, listing, kept_bytes, pending, bool(result and result.is_finished))


def _old_manifest(job: TagJob, result: Result | None) -> Manifest:
    """Gives the manifest to build on. One that starts afresh still remembers who was forgotten."""
    try:
        old = result.manifest if result else None
    except PipelineError:
        if not job.overwrite:
            raise
        old = None
    if old and old.ledger:
        return old
    if result and result.is_finished and not job.overwrite:
        raise PipelineError(
            f"{job.output} holds a result that was not made with `incremental`. "
            "Give another `output`, or give `overwrite` to start afresh."
        )
    empty = Manifest("", None, {}, [], ledger=Ledger(secrets.token_hex(16)))
    return replace(empty, forgotten=old.forgotten, reach=old.reach) if old else empty


def _drop_expired(job: TagJob, found: Survey) -> None:
    """Expired logs cannot be read again, and their counts and rows do not fit beside those of other settings."""
    expired = [entry for entry in found.kept if entry.status == EXPIRED]
    if expired and not job.overwrite:
        raise PipelineError(
            f"{job.output} holds counts of logs that have expired, which were made with another `user_field`, "
            "`timezone`, `hash_users` or kind of output. Give the same flags as before, or `overwrite` to drop them."
        )
    found.gone += expired
    found.kept = [entry for entry in found.kept if entry.status != EXPIRED]


def _pending_tables(job: TagJob) -> list[BucketFile]:
    paths = (file.path for file in storage.file_system(job.output).walk(f"{job.output}/{LEDGER}"))
    names = filter(None, (PENDING_NAME.fullmatch(path, len(job.output) + 1) for path in paths))
    return [BucketFile(int(name[1]), int(name[2]), StatePart(name.string, [])) for name in names]


def plan_update(job: TagJob, execution: Execution, index: KeywordIndex) -> TagPlan:
    comparison = compare(job, execution.workers, index.fingerprint)
    old, ledger, found = comparison.old, comparison.ledger, comparison.survey
    listing = with_pins(comparison.listing)
    manifest = Manifest(
        index.fingerprint,
        user_key_of(job),
        job.counting_settings,
        [],
        has_days=bool(job.input.time_fields),
        reach=old.reach,
        forgotten=old.forgotten,
        changed_titles=_changed_titles(job, comparison, index),
    )
    window, mark = window_and_mark(job, manifest)
    if job.profiles_to and not comparison.is_idle:
        job.profiles_to.prepare()

    # While the number of buckets stays, each has just one old part to read.
    wanted = bucket_count(buckets_wanted(listing.input_bytes, old.rows), execution.workers)
    buckets = ledger.buckets if wanted / 2 <= ledger.buckets <= 2 * wanted and ledger.buckets > 1 else wanted
    plan = start_run(job, execution, listing, index, notes=notes_on_copies(found.copies, job.input.hides_users))
    staging = job.claim.staging
    ForgottenUsers(old.forgotten).stage(staging)
    update = Update(
        counts=_bucket_files(job, old, ledger.state_parts) if found.kept and not comparison.is_idle else [],
        published=_bucket_files(job, old, ledger.published_parts) + comparison.pending,
        dropped=sorted(found.dropped),
        remaps=job.remap or old.keywords_fingerprint != index.fingerprint,
        drops_keywords=job.remap,
        publishes=bool(job.profiles_to) and not comparison.is_idle,
        resends=comparison.marks.published_to != ledger.published_to,
    )
    context = plan.context._replace(
        buckets=buckets, update=stage(update, staging), kept_input_bytes=comparison.kept_bytes
    )
    staged = stage(replace(comparison, listing=listing), staging)
    return TagPlan(listing, context, plan.notes, manifest, window, mark, comparison=staged)


def _changed_titles(job: TagJob, comparison: Comparison, index: KeywordIndex) -> dict[str, int]:
    """Only the files that stay as another table tagged them make a title's days unlike."""
    kept = (entry for entry in comparison.survey.kept if not index.fingerprint.startswith(entry.table))
    last_day = max((day for entry in kept if (day := entry.last_day) is not None), default=None)
    changes = TableChanges(index.table)
    if last_day is not None:
        changes.add(job.output, comparison.old, last_day)
    return changes.titles


def _bucket_files(job: TagJob, old: Manifest, buckets: dict[str, int]) -> list[BucketFile]:
    count = old.ledger.buckets if old.ledger else 0
    return [
        BucketFile(bucket, count, StatePart(f"{job.output}/{name}", old.checksums.get(name, [])))
        for name, bucket in buckets.items()
    ]


def comparison_of(plan: TagPlan) -> Comparison:
    assert plan.comparison
    comparison: Comparison = open_staged(plan.comparison)
    return comparison


def kept_metrics(plan: TagPlan, job: TagJob) -> Iterator[Any]:
    """Yields the totals, the examples and the sample of the files that the run does not read again."""
    comparison = comparison_of(plan)
    ledger, kept = comparison.ledger, comparison.survey.kept
    read, tags = metrics_of(kept)

    def rows_of(name: str) -> pa.RecordBatch:
        rows = decoded(StatePart(f"{job.output}/{name}", []).counts())
        return rows.filter(np.isin(rows[FILE].to_numpy(), [entry.number for entry in kept]))

    if ledger.examples and kept:
        rows = rows_of(ledger.examples)
        entries = plan.keywords().entries_named(rows["keyword"], rows["category"])
        rows = with_columns(rows, entry=entries.astype(np.int32)).filter(entries >= 0)
        tags.examples.offer(rows.select(EXAMPLE_SCHEMA.names).cast(EXAMPLE_SCHEMA))
    if ledger.sample and kept:
        step = max(ledger.sample_step, sampling_step(comparison.kept_bytes + comparison.listing.input_bytes))
        sample = Sightings.of(pa.table(rows_of(ledger.sample)), ledger.sample_step)
        yield sample.thinned(step).staged_if_large(job.claim.staging)
    yield from (read, tags)


def parts_to_trim(comparison: Comparison) -> dict[str, list[Runs]]:
    """Gives the parts that have rows both of files that stay and of files that go."""
    dropped = comparison.survey.dropped
    parts = comparison.ledger.parts
    return {name: runs for name, runs in parts.items() if {True, False} == {file in dropped for file, _ in runs[0]}}


def _kept_parts(comparison: Comparison) -> dict[str, list[Runs]]:
    dropped = comparison.survey.dropped
    parts = comparison.ledger.parts
    return {name: runs for name, runs in parts.items() if {False} == {file in dropped for file, _ in runs[0]}}


class _Sources:
    """Gives the number of the file that a reject came from. A member of an archive is called ARCHIVE!MEMBER."""

    def __init__(self, listing: Listing) -> None:
        self._numbers = {file.path: file.number or 0 for file in listing.files}

    def number_of(self, source: str) -> int:
        while source and source not in self._numbers:
            source = source.rpartition("!")[0]
        return self._numbers[source]


def _files_read(comparison: Comparison, totals: Totals) -> list[LedgerFile]:
    """Gives the new entries of the ledger."""
    sources = _Sources(comparison.listing)
    rejects: dict[int, Counter[str]] = defaultdict(Counter)
    for (source, reason), count in totals[ReadMetrics].reasons_by_source.items():
        if source:  # The rejects of the files that were kept have none.
            rejects[sources.number_of(source)][str(reason)] += count
    versions = {file.number: file.size_and_version for file in comparison.listing.files}
    planned = (entry._replace(version=versions.get(entry.number, entry.version)) for entry in comparison.survey.new)
    return list(totals[FileTallies].completed(planned, rejects))


def reviewed(totals: Totals, job: TagJob, plan: TagPlan) -> Totals:
    """Gives the totals on, unless the run must be held back."""
    comparison = comparison_of(plan)
    if not job.force and not comparison.is_idle:
        before, read = comparison.ledger.files, _files_read(comparison, totals)
        publishing.hold_back_for(
            [
                *publishing.lost_labels(comparison.ledger.labels, totals[ChangeMetrics].lost),
                *publishing.emptied_days(before, [*comparison.survey.kept, *read], plan.window),
                *publishing.low_tag_rate(before, read, comparison.survey.replaced),
            ]
        )
    return totals


def deliver(delivery: Delivery, job: TagJob, scope: Scope, buckets: int) -> DatabaseMetrics:
    """Writes one bucket's changes to MongoDB, once it has noted whom they touch."""
    assert job.profiles_to
    profiles, gone = (batch_from_bytes(storage.read_bytes(path)) for path in (delivery.profiles, delivery.gone_users))
    touched = publishing.pending_table(pa.concat_arrays([profiles["user"], gone["user"]]))
    draft = f"{job.claim.staging}/pending-{uuid.uuid4().hex}"
    storage.write_bytes(draft, parquet_bytes(touched))
    pending = f"{job.output}/{LEDGER}/pending-{delivery.number}-of-{buckets}-{uuid.uuid4().hex}.parquet"
    storage.file_system(draft).move([draft], [pending])
    metrics = job.profiles_to.upsert(profiles, scope)
    metrics.add(job.profiles_to.remove(gone["user"].to_pylist(), scope.high_water_mark))
    return metrics


def commit_update(job: TagJob, delivered: Totals, totals: Totals, plan: TagPlan, scope: Scope) -> None:
    comparison = comparison_of(plan)
    if comparison.is_idle:
        job.claim.release()
        return
    assert plan.manifest
    found, first_number = comparison.survey, comparison.ledger.next_part
    all_totals = Totals()
    all_totals.add(totals)
    all_totals.add(delivered)
    totals = all_totals
    read = _files_read(comparison, totals)
    work = {
        "files_read": len(found.to_read),
        "files_kept": sum(entry.status != COPY for entry in found.kept),
        "files_dropped": sum(entry.status != COPY for entry in found.gone),
        "records_read": total_of(read, "records") + sum(sum(entry.rejects.values()) for entry in read),
    }
    sightings = totals[Sightings].table()
    hidden = HiddenNames(job, totals, plan.manifest, plan.listing.files)
    files: dict[str, Content] = dict(result_files(job, totals, plan, scope, sightings, hidden, {"incremental": work}))
    kept_parts = _kept_parts(comparison)
    parts = hidden.from_parts(all_parts(job, totals, schemas_of(job, plan), kept_parts, first_number))
    stays = [
        *kept_parts,
        *(file.part.path[len(job.output) + 1 :] for file in _pending_tables(job) if not job.profiles_to),
    ]
    if comparison.has_no_news and storage.exists(f"{job.output}/{CHANGES_FILE}"):
        stays.append(CHANGES_FILE)  # The last run was killed as it tidied up, and these are its changes.
    else:
        files[CHANGES_FILE] = lambda stream: _write_changes(stream, totals[ChangeMetrics])
    carried = _carried_tables(totals, plan.keywords(), sightings)
    names = {kind: f"{LEDGER}/{kind}-{first_number:05}.parquet" for kind in carried}
    files |= {names[kind]: parquet_bytes(table) for kind, table in carried.items()}

    ledger = replace(
        comparison.marks,
        files=[*found.kept, *read],
        parts=kept_parts | _runs_of(parts, _Sources(comparison.listing)),
        next_file=comparison.ledger.next_file + len(read),
        next_part=first_number + max(Counter(part.dataset.name for part in parts.values()).values(), default=1),
        buckets=plan.context.buckets,
        state_parts=_buckets_of(parts, STATE),
        published_parts=_buckets_of(parts, LEDGER),
        # The documents that were left alone are not what the tables say, so the next run tries them all again.
        published_to="" if totals[DatabaseMetrics].left_alone else comparison.marks.published_to,
        labels=totals[UserFigures].by_category("labels"),
        examples=names.get("examples", ""),
        sample=names.get("sample", ""),
        sample_step=totals[Sightings].step,
    )
    numbers = {entry.number for entry in found.kept}
    planned = replace(
        plan.manifest, inputs=[one for one in comparison.old.inputs if one.number in numbers], ledger=ledger
    )
    files[MANIFEST] = manifest_with(planned, job, plan, scope, totals, parts, hidden).to_bytes()
    commit(job, parts, files, stays)


def _write_changes(stream: Any, changes: ChangeMetrics) -> None:
    batches = (batch_from_bytes(storage.read_bytes(path)) for path in changes.label_files)
    write_table(stream, "tsv", CHANGES, sorted_on_disk(batches, CHANGES, "user, label"))


def _carried_tables(totals: Totals, index: KeywordIndex, sightings: pa.Table) -> dict[str, pa.RecordBatch]:
    """Gives the examples and the sample, for the next run. The examples name their keywords, as entries change."""
    examples = totals[TagMetrics].examples.best()
    entries = examples["entry"].to_numpy()
    named = with_columns(examples, keyword=index.keywords_of(entries), category=index.categories_of(entries))
    sample = pa.record_batch({name: flat(sightings[name]) for name in sightings.column_names})
    return {kind: table for kind, table in (("examples", named), ("sample", sample)) if len(table)}


def _runs_of(parts: dict[str, Part], sources: _Sources) -> dict[str, list[Runs]]:
    """The rejects of new files are listed under the `ascii` of their source, since a path need not be UTF-8."""
    return {
        name: [
            [
                (key if isinstance(key, int) else sources.number_of(ast.literal_eval(key)), rows)
                for key, rows in part.runs
            ]
        ]
        for name, part in parts.items()
        if part.runs
    }


def _buckets_of(parts: dict[str, Part], dataset: str) -> dict[str, int]:
    return {name: part.order[0] for name, part in parts.items() if part.dataset.name == dataset and part.rows}
