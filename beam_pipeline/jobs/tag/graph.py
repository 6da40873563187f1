"""The graph of `tag`. Only work items, partial counts and metrics are shuffled: never records."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.settings import Execution, TagJob
from beam_pipeline.jobs.steps import Commit, PlanRun, Run, WriteParts, WriteRejects, show_progress
from beam_pipeline.jobs.tag.finishing import commit_tag
from beam_pipeline.jobs.tag.plan import plan_tag
from beam_pipeline.transforms.core.batches import JOB_COLUMNS
from beam_pipeline.transforms.core.ptransforms import Composite, FoldBundle, SumMetrics, each_batch
from beam_pipeline.transforms.exchange.ptransforms import SumByBucket
from beam_pipeline.transforms.history.ptransforms import ReadEarlierCounts, StateItem
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.outputs.parts import STATE
from beam_pipeline.transforms.profiles.counts import BY_USER, of_known_users
from beam_pipeline.transforms.profiles.figures import CountedFigures, InputFigures, UserDays
from beam_pipeline.transforms.profiles.ptransforms import CountUsage, HashUsersFn, MakeProfiles, StoreProfiles
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.records.ptransforms import ReadBatches
from beam_pipeline.transforms.suggestions.sampling import Sampler
from beam_pipeline.transforms.tagging.metrics import TagCounter
from beam_pipeline.transforms.tagging.ptransforms import BuildIndex, TagBatches
from beam_pipeline.transforms.tagging.tagger import tagged_only


def build_tag(pipeline: beam.Pipeline, job: TagJob, execution: Execution) -> None:
    index = pipeline | ReadKeywordTable(job.keywords) | BuildIndex()
    run = index | PlanRun(plan_tag, job, execution)
    # The side input joins each work item here. No later step on records has one, so they all stay in this stage.
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.context)
    tagged = read.batches | PrepareRecords(job) | TagBatches(job.match, job.analyzer, job.input.encoding)
    show_progress(tagged, execution)
    counts = tagged | CountUsage(job.input.time_parser)

    metrics = [read.totals, read.rejects | WriteRejects(job), tagged | Summarize(job)]
    metrics.append(counts | "Figures of the input" >> beam.Map(lambda counts: InputFigures(counts)))
    if not job.no_tagged:
        metrics += [tagged | WriteTagged(job), tagged | SamplePhrases(job)]
    known_at_commit = [run.plan]
    if job.has_users:
        scope, profile_metrics = counts | KeepProfiles(job, run, read.totals)
        known_at_commit.append(scope)
        metrics += profile_metrics
    _ = tuple(metrics) | Commit(commit_tag, job, *known_at_commit)


class PrepareRecords(beam.PTransform):
    """Hashes the users if that was asked for, and marks the records that must stay untagged."""

    def __init__(self, job: TagJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self._job.hash_users:
            batches |= "Hash users" >> beam.ParDo(HashUsersFn(self._job.hash_users))
        return batches | "Select" >> each_batch(self._job.selection.mark)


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
            partials["earlier counts"] = items | ReadEarlierCounts(job.remap)
        days = [
            some | f"Days of {name}" >> beam.Map(lambda counts: UserDays(counts)) for name, some in partials.items()
        ]
        awaited = [AsSingleton(self._read_totals | "Passed" >> beam.Map(bool))] if job.profiles_to else []
        all_days = days | beam.Flatten() | "All days" >> beam.CombineGlobally(SumMetrics())
        scope = all_days | "Scope" >> beam.Map(_scope, AsSingleton(run.plan), *awaited)

        buckets: beam.PCollection = partials | SumByBucket(BY_USER, scope)
        made = buckets | MakeProfiles(job.rule, has_trend=job.counts_other_records)
        metrics = [
            made.figures,
            made.profiles | "Profiles" >> each_batch(_table_of) | WriteParts(job, "profiles"),
            buckets | "Counts" >> each_batch(_table_of) | WriteParts(job, STATE),
        ]
        if job.counts_other_records:
            metrics.append(buckets | "Figures of the profiles" >> beam.Map(_counted_figures))
        if job.profiles_to:
            metrics.append(made.profiles | StoreProfiles(job.profiles_to, run.context, scope))
        return scope, metrics


def _state_items(plan: Any) -> Iterator[Any]:
    for number, part in enumerate(plan.earlier_state):
        yield StateItem(number, part, plan.context, plan.replaced)


def _scope(totals: Any, plan: Any, *awaited: Any) -> Any:
    return Scope.of(totals[UserDays].days.total(), plan.window, plan.high_water_mark)


def _table_of(bucket: Any) -> Any:
    return bucket.table


def _counted_figures(bucket: Any) -> Any:
    return CountedFigures(bucket.scope.counted(bucket.table))
