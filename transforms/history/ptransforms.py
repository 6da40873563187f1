"""ReadEarlierCounts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.core.ptransforms import Spread
from beam_pipeline.transforms.history.remapping import Remapper
from beam_pipeline.transforms.history.state import StatePart
from beam_pipeline.transforms.profiles.counts import LOG_COLUMN, with_sets
from beam_pipeline.transforms.storage.staging import open_staged


class StateItem(NamedTuple):
    """The work of reading one part of an earlier result's state."""

    number: int
    part: StatePart
    context: Context
    replaced: tuple[str, ...]  # The logs whose half lines are left out, since this run reads them whole.


class ReadEarlierCounts(beam.PTransform):
    """Turns `StateItem`s into tables of counts. With `remap`, they take the titles and categories of today."""

    def __init__(self, remap: bool) -> None:
        super().__init__()
        self._remap = remap

    def expand(self, items: beam.PCollection) -> beam.PCollection:
        return items | Spread() | "Read" >> beam.ParDo(_ReadStateFn(self._remap)).with_output_types(pa.RecordBatch)


class _ReadStateFn(beam.DoFn):
    def __init__(self, remap: bool) -> None:
        self._remap = remap

    def setup(self) -> None:
        self._remapper: Remapper | None = None

    def process(self, item: Any) -> Iterator[pa.RecordBatch]:
        counts = item.part.counts()
        if item.replaced and LOG_COLUMN in counts.schema.names:
            counts = counts.filter(pc.invert(pc.is_in(counts[LOG_COLUMN], pa.array(item.replaced))))
        if self._remap:
            self._remapper = self._remapper or Remapper(open_staged(item.context.keywords))
            counts = with_sets(counts, self._remapper.remapped(counts["keywords"].dictionary))
        yield item.context._replace(part=item.number).stamp(counts)
