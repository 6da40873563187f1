"""The graph of `tag`. Only work items, partial counts and metrics are shuffled: never records."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.settings import Execution, TagJob
from beam_pipeline.jobs.steps import Commit, PlanRun, Run, WriteParts, WriteRejects, show_progress
from beam_pipeline.jobs.tag.finishing import commit_tag
from beam_pipeline.jobs.tag.incremental import (
    commit_update,
    comparison_of,
    deliver,
    kept_metrics,
    parts_to_trim,
    plan_update,
    reviewed,
)
from beam_pipeline.jobs.tag.plan import plan_tag
from beam_pipeline.jobs.tag.users import ScreenRecordsFn, ScreenRejectsFn
from beam_pipeline.transforms.core.batches import FORGOTTEN, JOB_COLUMNS, LEFT_OUT
from beam_pipeline.transforms.core.ptransforms import Composite, FoldBundle, Spread, SumBundle, SumMetrics, each_batch
from beam_pipeline.transforms.exchange.ptransforms import Bucket, SumByBucket
from beam_pipeline.transforms.history.ledger import FileTallies, user_days_of
from beam_pipeline.transforms.history.ptransforms import (
    AddKeptCountsFn,
    FindChanges,
    ReadEarlierCounts,
    StateItem,
    TrimItem,
    TrimParts,
)
from beam_pipeline.transforms.history.publishing import ChangeMetrics
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.outputs.parts import LEDGER, STATE
from beam_pipeline.transforms.profiles.counts import BY_USER, NO_COUNTS, of_known_users
from beam_pipeline.transforms.profiles.figures import CountedFigures, InputFigures, UserDays
from beam_pipeline.transforms.profiles.mongo import DatabaseMetrics
from beam_pipeline.transforms.profiles.ptransforms import (
    CountUsage,
    MadeProfiles,
    MakeProfiles,
    PruneProfiles,
    UpsertProfiles,
)
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.records.model import Reject
from beam_pipeline.transforms.records.ptransforms import ReadBatches
from beam_pipeline.transforms.suggestions.sampling import Sampler
from beam_pipeline.transforms.tagging.metrics import TagCounter
from beam_pipeline.transforms.tagging.ptransforms import BuildIndex, TagBatches
from beam_pipeline.transforms.tagging.tagger import tagged_only


def build_tag(pipeline: beam.Pipeline, job: TagJob, execution: Execution) -> None:
    index = pipeline | ReadKeywordTable(job.keywords) | BuildIndex()
    run = index | PlanRun(plan_update if job.incremental else plan_tag, job, execution)
    # The side input joins each work item here. No later step on records has one, so they all stay in this stage.
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.context)
    tagged = read.batches | PrepareRecords(job) | TagBatches(job.match, job.analyzer, job.input.encoding)
    show_progress(tagged, execution)
    counts = tagged | CountUsage(job.input.time_parser)

    rejects = read.rejects
    if job.input.user_field:
        rejects |= "Screen rejects" >> beam.ParDo(ScreenRejectsFn(job)).with_output_types(Reject)
    metrics = [read.totals, rejects | WriteRejects(job), tagged | Summarize(job)]
    if not job.no_tagged:
        metrics += [tagged | WriteTagged(job), tagged | SamplePhrases(job)]
    if job.incremental:
        metrics.append(tagged | "Tally files" >> beam.Map(lambda batch: FileTallies.of_batch(batch)))
        _ = counts | UpdateResult(job, run, metrics)
        return
    metrics.append(counts | "Figures of the input" >> beam.Map(lambda counts: InputFigures(counts)) | SumBundle())
    known_at_commit = [run.plan]
    if job.has_users:
        scope, profile_metrics = counts | KeepProfiles(job, run, read.totals)
        known_at_commit.append(scope)
        metrics += profile_metrics
    _ = tuple(metrics) | Commit(commit_tag, job, *known_at_commit)


class PrepareRecords(beam.PTransform):
    """Marks the records that must stay untagged, and hashes the users if that was asked for."""

    def __init__(self, job: TagJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        batches |= "Select" >> each_batch(self._job.selection.mark)
        if self._job.input.user_field:
            batches |= "Screen users" >> beam.ParDo(ScreenRecordsFn(self._job))
        return batches


class Summarize(FoldBundle):
    """Chooses examples, and counts the records that lack a user or a time, or were left out."""

    def __init__(self, job: TagJob) -> None:
        super().__init__(partial(TagCounter, keeps_examples=not job.no_tagged))


class SamplePhrases(FoldBundle):
    """Samples the phrases that no keyword accounts for. The commit makes the suggestions from them."""

    def __init__(self, job: TagJob) -> None:
        super().__init__(partial(Sampler, job.claim.staging, job.input.encoding))


class WriteTagged(beam.PTransform):
    def __init__(self, job: TagJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, tagged: beam.PCollection) -> beam.PCollection:
        return tagged | each_batch(_rows_to_write, self._job.keep_untagged) | WriteParts(self._job, "tagged")


def _rows_to_write(batch: Any, keep_untagged: bool) -> Any:
    if keep_untagged and LEFT_OUT in batch.schema.names:
        batch = batch.filter(pc.not_equal(batch[LEFT_OUT], FORGOTTEN).fill_null(True))
    batch = batch.select([name for name in batch.schema.names if name not in JOB_COLUMNS])
    return batch if keep_untagged else tagged_only(batch)


class KeepProfiles(Composite):
    """Adds the run's counts to earlier ones, and writes the state and the profiles.

    It gives the one `Scope` of the profiles, and a list of collections of metrics.

    Args:
        read_totals: They come only if the rejects are within their limit. Nothing reaches MongoDB before that.
    """

    def __init__(self, job: TagJob, run: Run, read_totals: beam.PCollection) -> None:
        super().__init__()
        self._job = job
        self._run = run
        self._read_totals = read_totals

    def expand(self, counts: beam.PCollection) -> tuple[beam.PCollection, list[beam.PCollection]]:
        job = self._job
        run = self._run
        partials = {"counts": counts | "With users" >> each_batch(of_known_users)}
        if job.merge_with:
            items = run.plan | "List earlier parts" >> beam.FlatMap(_state_items).with_output_types(Any)
            partials["earlier counts"] = items | ReadEarlierCounts(job.remap, job.claim.staging)
        days = [some | f"Days of {name}" >> beam.Map(_user_days) for name, some in partials.items()]
        scope = tuple(days) | FindScope(run.plan, *([self._read_totals] if job.profiles_to else []))

        buckets: beam.PCollection = partials | SumByBucket(BY_USER, scope)
        made, metrics = buckets | WriteBuckets(job)
        if job.profiles_to:
            metrics.append(made.profiles | UpsertProfiles(job.profiles_to))
        if job.profiles_to and job.profiles_to.prune:
            metrics.append(made.profiles | PruneProfiles(job.profiles_to, run.context, scope))
        return scope, metrics


class UpdateResult(Composite):
    """Adds the run's counts to those that an incremental result keeps. Then it reviews, publishes and commits.

    Args:
        metrics: Those of the other steps. Nothing is published before they have all come.
    """

    def __init__(self, job: TagJob, run: Run, metrics: list[beam.PCollection]) -> None:
        super().__init__()
        self._job = job
        self._run = run
        self._metrics = metrics

    def expand(self, counts: beam.PCollection) -> beam.PCollection:
        job, run, staging = self._job, self._run, self._job.claim.staging
        days = [counts | "Days of counts" >> beam.Map(_user_days), run.plan | "Kept days" >> beam.Map(_kept_days)]
        scope = tuple(days) | FindScope(run.plan)
        no_counts = run.context | "No counts" >> each_batch(lambda context: context.stamp(NO_COUNTS))
        new: beam.PCollection = {"counts": counts} | SumByBucket(BY_USER, scope, no_counts)
        buckets = new | "Add kept counts" >> beam.ParDo(AddKeptCountsFn()).with_output_types(Bucket)
        made, metrics = buckets | WriteBuckets(job)
        changes = made.whole | FindChanges(staging)
        trim_items = run.plan | "List parts to trim" >> beam.FlatMap(_trim_items, job).with_output_types(Any)
        metrics += [
            *self._metrics,
            changes.metrics,
            changes.published | WriteParts(job, LEDGER),
            counts | "Days of files" >> beam.Map(lambda counts: FileTallies.of_counts(counts)),
            buckets | "Figures of the input" >> beam.Map(lambda bucket: InputFigures(bucket.table)) | SumBundle(),
            run.plan | "Kept totals" >> beam.FlatMap(lambda plan: kept_metrics(plan, job)).with_output_types(Any),
            trim_items | TrimParts(staging),
        ]
        totals = tuple(metrics) | "All metrics" >> beam.Flatten() | "Add up" >> beam.CombineGlobally(SumMetrics())
        approved = totals | "Review" >> beam.Map(_review, job, AsSingleton(run.plan))

        deliveries = approved | "List changes" >> beam.FlatMap(_deliveries).with_output_types(Any) | Spread()
        delivered = [deliveries | "Publish" >> beam.Map(_deliver, job, AsSingleton(scope), AsSingleton(run.context))]
        if job.profiles_to and job.profiles_to.prune:
            approved_scope = approved | "Approved scope" >> beam.Map(
                _scope_to_prune, AsSingleton(scope), AsSingleton(run.plan)
            )
            delivered.append(made.profiles | PruneProfiles(job.profiles_to, run.context, approved_scope))
        delivered.append(run.context | "Nothing yet" >> beam.Map(lambda _: DatabaseMetrics()))
        return tuple(delivered) | Commit(commit_update, job, approved, run.plan, scope)


class FindScope(beam.PTransform):
    """Turns a tuple of collections of `UserDays` into the one `Scope`, once the awaited collections have come too."""

    def __init__(self, plan: beam.PCollection, *awaited: beam.PCollection) -> None:
        super().__init__()
        self._plan = plan
        self._awaited = awaited

    def expand(self, days: Any) -> beam.PCollection:
        awaited = [AsSingleton(some | "Passed" >> beam.Map(bool)) for some in self._awaited]
        all_days = days | beam.Flatten() | "All days" >> beam.CombineGlobally(SumMetrics())
        return all_days | "Scope" >> beam.Map(_scope, AsSingleton(self._plan), *awaited)


class WriteBuckets(Composite):
    """Writes the state and the profiles of `Bucket`s of counts. It gives the profiles, and collections of metrics."""

    def __init__(self, job: TagJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, buckets: beam.PCollection) -> tuple[MadeProfiles, list[beam.PCollection]]:
        job = self._job
        made = buckets | MakeProfiles(job.rule, has_trend=job.counts_other_records)
        metrics = [
            made.figures | "Sum figures of users" >> SumBundle(),
            made.profiles | "Profiles" >> each_batch(_table_of) | WriteParts(job, "profiles"),
            buckets | "Counts" >> each_batch(_table_of) | WriteParts(job, STATE),
        ]
        if job.counts_other_records:
            figures = buckets | "Figures of the profiles" >> beam.Map(_counted_figures)
            metrics.append(figures | "Sum figures of the profiles" >> SumBundle())
        return made, metrics


def _state_items(plan: Any) -> Iterator[Any]:
    for number, (part, has_other_table) in enumerate(plan.earlier_state):
        yield StateItem(number, part, plan.context, has_other_table)


def _trim_items(plan: Any, job: Any) -> Iterator[Any]:
    comparison = comparison_of(plan)
    dropped = comparison.survey.dropped
    for number, (name, runs) in enumerate(parts_to_trim(comparison).items()):
        own = {file for file, _ in runs[0]} & dropped
        yield TrimItem(number, job.dataset(name.partition("/")[0]), f"{job.output}/{name}", runs, own)


def _user_days(counts: Any) -> Any:
    return UserDays(counts)


def _kept_days(plan: Any) -> Any:
    return user_days_of(comparison_of(plan).survey.kept)


def _review(totals: Any, job: Any, plan: Any) -> Any:
    return reviewed(totals, job, plan)


def _deliveries(totals: Any) -> Any:
    return totals[ChangeMetrics].deliveries


def _deliver(delivery: Any, job: Any, scope: Any, context: Any) -> Any:
    return deliver(delivery, job, scope, context.buckets)


def _scope_to_prune(approved: Any, scope: Any, plan: Any) -> Any:
    """A run that has nothing to do makes no profiles, and must prune none."""
    return None if comparison_of(plan).is_idle else scope


def _scope(totals: Any, plan: Any, *awaited: Any) -> Any:
    return Scope.of(totals[UserDays].days.total(), plan.window, plan.high_water_mark)


def _table_of(bucket: Any) -> Any:
    return bucket.table


def _counted_figures(bucket: Any) -> Any:
    return CountedFigures(bucket.scope.counted(bucket.table))
