"""What was tagged: the metrics of the summary and of the report. They go by the index's numbers, and have no names."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, distinct_pairs, mask_of, paired, run_heads
from beam_pipeline.transforms.core.batches import ENTRIES, LEFT_OUT
from beam_pipeline.transforms.core.key_counts import KeyCounts
from beam_pipeline.transforms.keywords.supply import FromLabel
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.tagging.examples import ExampleChooser, Examples


@dataclass
class TagMetrics:
    """Each number is of records: a record that has a keyword twice counts once."""

    tagged: int = 0
    without_user: int = 0
    without_time: int = 0
    ends: list[int] = field(default_factory=list)  # The first time and the last, in milliseconds, if there is any.
    left_out: Counter[int] = field(default_factory=Counter)  # By reason.
    entries: KeyCounts = field(default_factory=KeyCounts)
    shows: KeyCounts = field(default_factory=KeyCounts)
    categories: KeyCounts = field(default_factory=KeyCounts)
    days: KeyCounts = field(default_factory=KeyCounts)  # By the pair of a day and a category.
    examples: Examples = field(default_factory=Examples)

    def add(self, other: "TagMetrics") -> None:
        self.tagged += other.tagged
        self.without_user += other.without_user
        self.without_time += other.without_time
        self.widen(other.ends)
        self.left_out.update(other.left_out)
        self.entries.add(other.entries)
        self.shows.add(other.shows)
        self.categories.add(other.categories)
        self.days.add(other.days)
        self.examples.add(other.examples)

    def widen(self, times: list[int]) -> None:
        if times:
            self.ends = [min(*self.ends, *times), max(*self.ends, *times)]


class TagCounter:
    """Collects `TagMetrics` from the batches of `TagBatches`."""

    def __init__(self, time_parser: TimeParser, keeps_examples: bool) -> None:
        self._time_parser = time_parser
        self._keeps_examples = keeps_examples
        self._metrics = TagMetrics()
        self._indexes = FromLabel()
        self._chooser: ExampleChooser | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        metrics = self._metrics
        index = self._indexes.current(None, batch)
        entries = batch[ENTRIES].flatten().to_numpy()
        rows = batch[ENTRIES].value_parent_indices().to_numpy()
        metrics.tagged += len(run_heads(rows))
        metrics.entries.count(_once_in_a_row(rows, entries)[1])
        metrics.shows.count(_once_in_a_row(rows, index.show_ids.take(entries))[1])
        tag_rows, categories = _once_in_a_row(rows, index.category_ids.take(entries))
        metrics.categories.count(categories)
        if "user" in batch.schema.names:
            metrics.without_user += batch["user"].null_count
        if LEFT_OUT in batch.schema.names:
            metrics.left_out.update(dict(enumerate(np.bincount(batch[LEFT_OUT].drop_null()).tolist())))
        if "time" in batch.schema.names:
            self._count_times(batch["time"], tag_rows, categories)
        if self._keeps_examples:
            self._chooser = self._chooser or ExampleChooser(len(index), metrics.examples)
            self._chooser.add(batch, rows, entries)

    def finish(self) -> list[TagMetrics]:
        metrics = TagMetrics()
        metrics.add(self._metrics)  # This adds up what is waiting, so that less travels.
        return [metrics]

    def _count_times(self, times: pa.Array, tag_rows: Array, categories: Array) -> None:
        self._metrics.without_time += times.null_count
        if times.null_count < len(times):
            self._metrics.widen(list(pc.min_max(times.cast(pa.int64())).as_py().values()))
        tag_times = times.take(tag_rows)
        days = self._time_parser.days(tag_times.drop_null())
        self._metrics.days.count(paired(days, categories[mask_of(tag_times.is_valid())]))


def _once_in_a_row(rows: Array, keys: Array) -> tuple[Array, Array]:
    return distinct_pairs(rows, keys, nearly_sorted=True)
