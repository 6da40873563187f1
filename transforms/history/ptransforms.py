"""The steps that bring earlier counts into a run, keep forgotten users out of it, and publish what has changed."""

import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import value_counts
from beam_pipeline.transforms.core.batches import Context, batch_to_bytes
from beam_pipeline.transforms.core.ptransforms import Composite, Spread
from beam_pipeline.transforms.core.queries import compacted
from beam_pipeline.transforms.exchange.ptransforms import Bucket
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.history.ledger import Runs, files_of_rows, runs_of
from beam_pipeline.transforms.history.publishing import ChangeMetrics, Delivery, changes_of
from beam_pipeline.transforms.history.remapping import Remapper
from beam_pipeline.transforms.history.state import StatePart
from beam_pipeline.transforms.history.updating import rows_of_bucket
from beam_pipeline.transforms.outputs.parts import Dataset, Part, StagedParts, copy_rows
from beam_pipeline.transforms.profiles.counts import FILE_COLUMN, of_known_users, sum_of
from beam_pipeline.transforms.storage.staging import open_staged


class StateItem(NamedTuple):
    """The work of reading one part of an earlier result's state."""

    number: int
    part: StatePart
    context: Context
    has_other_table: bool


class ReadEarlierCounts(beam.PTransform):
    """Turns `StateItem`s into tables of counts, with the titles and categories of the run's table.

    With `remap`, the keywords that the table lacks are dropped.
    """

    def __init__(self, remap: bool, staging: str) -> None:
        super().__init__()
        self._fn = _ReadStateFn(remap, staging)

    def expand(self, items: beam.PCollection) -> beam.PCollection:
        return items | Spread() | "Read" >> beam.ParDo(self._fn).with_output_types(pa.RecordBatch)


class _ReadStateFn(beam.DoFn):
    def __init__(self, remap: bool, staging: str) -> None:
        self._remap = remap
        self._staging = staging

    def start_bundle(self) -> None:
        self._remapper: Remapper | None = None
        self._forgotten: ForgottenUsers | None = None

    def process(self, item: Any) -> Iterator[pa.RecordBatch]:
        counts = of_known_users(item.part.counts())
        counts = counts.select([name for name in counts.schema.names if name != FILE_COLUMN])
        if self._forgotten is None:
            self._forgotten = ForgottenUsers.staged_in(self._staging)
        if self._forgotten:
            counts = counts.filter(~self._forgotten.among(counts["user"]))
        if self._remap or item.has_other_table:
            self._remapper = self._remapper or Remapper(open_staged(item.context.keywords), drops=self._remap)
            counts = self._remapper.remapped(counts)
        yield item.context._replace(part=item.number).stamp(counts)


class AddKeptCountsFn(beam.DoFn):
    """Adds the counts that an incremental result keeps to each `Bucket` of new ones."""

    def start_bundle(self) -> None:
        self._remapper: Remapper | None = None

    def process(self, bucket: Any) -> Iterator[Any]:
        context = Context.of(bucket.table)
        assert context.update and context.keywords
        update = open_staged(context.update)
        kept = update.kept_counts(context.part, context.buckets)
        if update.remaps:
            self._remapper = self._remapper or Remapper(open_staged(context.keywords), update.drops_keywords)
            kept = map(self._remapper.remapped, kept)
        yield Bucket(context.stamp(compacted(sum_of([*kept, bucket.table]))), bucket.scope)


class FoundChanges(NamedTuple):
    published: beam.PCollection  # Batches for the ledger.
    metrics: beam.PCollection


class FindChanges(Composite):
    """Compares `Bucket`s that each have all their profiles with what was published. It stages the differences."""

    def __init__(self, staging: str) -> None:
        super().__init__()
        self._staging = staging

    def expand(self, profiles: beam.PCollection) -> FoundChanges:
        found = profiles | beam.FlatMap(_find_changes, self._staging).with_outputs("metrics", main="published")
        found.published.element_type = pa.RecordBatch
        found.metrics.element_type = Any
        return FoundChanges(found.published, found.metrics)


def _find_changes(profiles: Any, staging: str) -> Iterator[Any]:
    def staged(table: pa.RecordBatch) -> str:
        path = f"{staging}/changes-{uuid.uuid4().hex}"
        storage.write_bytes(path, batch_to_bytes(table))
        return path

    context = Context.of(profiles.table)
    assert context.update
    update = open_staged(context.update)
    tables = rows_of_bucket(update.published, context.part, context.buckets)
    changes = changes_of(profiles.table, tables, update.publishes, update.resends)
    metrics = ChangeMetrics(value_counts(changes.labels["label"].filter(pc.equal(changes.labels["change"], "lost"))))
    if len(changes.labels):
        metrics.label_files.append(staged(changes.labels))
    if len(changes.to_send) or len(changes.to_remove):
        gone_users = pa.record_batch({"user": changes.to_remove})
        metrics.deliveries.append(Delivery(context.part, staged(changes.to_send), staged(gone_users)))
    yield TaggedOutput("metrics", metrics)
    yield context.stamp(changes.published)


class TrimItem(NamedTuple):
    """The work of copying a part of tagged/ or rejects/ without the rows of some files."""

    number: int
    dataset: Dataset
    path: str
    listed_runs: list[Runs]
    dropped: set[int]


class TrimParts(beam.PTransform):
    """Turns `TrimItem`s into staged parts, so that the other files in a part need not be read again."""

    def __init__(self, staging: str) -> None:
        super().__init__()
        self._staging = staging

    def expand(self, items: beam.PCollection) -> beam.PCollection:
        return items | Spread() | "Trim" >> beam.Map(_trim, self._staging)


def _trim(item: Any, staging: str) -> Any:
    runs = runs_of(item.path, item.listed_runs)
    target = f"{staging}/{item.dataset.name}-{uuid.uuid4().hex}"
    copy_rows(item.path, target, (number not in item.dropped for number in files_of_rows(runs)))
    kept = tuple(run for run in runs if run[0] not in item.dropped)
    first_place = "" if item.dataset.name == "rejects" else -1  # It comes before the new parts.
    return StagedParts([Part(item.dataset, (first_place, item.number), target, runs=kept)])
