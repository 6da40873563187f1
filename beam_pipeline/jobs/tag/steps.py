"""The steps that only `tag` has. Those that end a branch of the graph give metrics, which the commit adds up."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.jobs.steps import Run, WriteParts
from beam_pipeline.jobs.tag.settings import TagJob
from beam_pipeline.transforms.core.batches import JOB_COLUMNS
from beam_pipeline.transforms.core.ptransforms import Collect, Composite, Spread, each_batch
from beam_pipeline.transforms.outputs.parts import STATE
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.ptransforms import (
    BuildProfilesByDay,
    CountKeywordsAndDays,
    CountTitles,
    HashUsersFn,
    ReadStateFn,
    StateItem,
    StoreProfiles,
)
from beam_pipeline.transforms.suggestions.sampling import Sampler
from beam_pipeline.transforms.tagging.metrics import TagCounter
from beam_pipeline.transforms.tagging.tagger import tagged_only


class PrepareRecords(beam.PTransform):
    """Hashes the users if that was asked for, and marks the records that must stay untagged."""

    def __init__(self, job: TagJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self._job.hash_users:
            batches |= "Hash users" >> beam.ParDo(HashUsersFn(self._job.hash_users))
        return batches | "Select" >> each_batch(self._job.selection.mark)


class Summarize(Collect):
    """Counts what was tagged, for the summary and the report."""

    def __init__(self, job: TagJob) -> None:
        super().__init__(partial(TagCounter, job.input.time_parser, keeps_examples=not job.no_tagged))


class SamplePhrases(Collect):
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
    """Builds the profiles, and writes them and the state. It gives a list of collections of metrics.

    Args:
        read_totals: They come only if the rejects are within their limit. Nothing reaches MongoDB before that.
    """

    def __init__(self, job: TagJob, run: Run, read_totals: beam.PCollection) -> None:
        super().__init__()
        self._job = job
        self._run = run
        self._read_totals = read_totals

    def expand(self, tagged: beam.PCollection) -> list[beam.PCollection]:
        job = self._job
        run = self._run
        earlier = run.plan | ReadEarlierCounts(job.remap)
        awaited = [self._read_totals | "Passed" >> beam.Map(bool)] if job.profiles_to else []
        built = tagged | BuildProfilesByDay(job.thresholds, job.input.time_parser, earlier, run.labels, *awaited)
        metrics = [
            # Another stage reads `period` too. Beam's Java fuser refuses to flatten such a collection as it is.
            built.period | "Period for the commit" >> beam.Map(lambda totals: totals),
            built.profiles | WriteParts(job, "profiles"),
            built.profiles | "Count labels" >> beam.Map(ProfileMetrics.of),
            built.counts | WriteParts(job, STATE),
            built.by_show | CountTitles(),
        ]
        if job.counts_other_records:
            metrics.append(built.counts | CountKeywordsAndDays())
        if job.profiles_to:
            exchange = run.plan | "Exchange" >> beam.Map(lambda plan: plan.exchange)
            metrics.append(built.profiles | StoreProfiles(job.profiles_to, exchange, built.period))
        return metrics


class ReadEarlierCounts(beam.PTransform):
    """Turns the plan into the counts of the results that it merges."""

    def __init__(self, remap: bool) -> None:
        super().__init__()
        self._remap = remap

    def expand(self, plan: beam.PCollection) -> beam.PCollection:
        items = plan | "List parts" >> beam.FlatMap(_state_items, self._remap).with_output_types(Any)
        return items | Spread() | "Read" >> beam.ParDo(ReadStateFn()).with_output_types(pa.RecordBatch)


def _state_items(plan: Any, remap: bool) -> Iterator[Any]:
    for number, part in enumerate(plan.earlier_state):
        yield StateItem(number, part, plan.labels, plan.keywords if remap else None)
