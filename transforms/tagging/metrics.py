"""What was tagged: the metrics of the summary and of the report."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.compiling import kernel, plain_integers
from beam_pipeline.transforms.core.arrays import (
    Array,
    first_few,
    mask_of,
    run_heads,
)
from beam_pipeline.transforms.records.model import ENTRIES, ROW_HASH
from beam_pipeline.transforms.records.times import TimeParser, date_of
from beam_pipeline.transforms.tagging.selection import LEFT_OUT

_EXAMPLES_KEPT = 3
_EXAMPLE_MARGIN, _EXAMPLE_MATCH = 60, 300
_HOPEFUL_BYTES = 1 << 20
_LOW_HALF = 0xFFFFFFFF


class Entry(NamedTuple):
    keyword: str
    category: str
    title: str


# The draw, and the text before, in and after the match. Beam pickles metrics often, and named tuples are slow at that.
Example = tuple[int, str, str, str]


def _example(draw: int, text: str, start: int, end: int) -> Example:
    before = "…" * (start > _EXAMPLE_MARGIN) + text[max(start - _EXAMPLE_MARGIN, 0) : start]
    after = text[end : end + _EXAMPLE_MARGIN] + "…" * (len(text) > end + _EXAMPLE_MARGIN)
    return draw, before, text[start:end][:_EXAMPLE_MATCH], after


@dataclass
class TagMetrics:
    """Each number is of records: a record that has a keyword twice counts once."""

    tagged: int = 0
    without_user: int = 0
    without_time: int = 0
    ends: list[int] = field(default_factory=list)  # the first time and the last, in milliseconds, if any has one
    left_out: Counter[int] = field(default_factory=Counter)  # by reason
    keywords: Counter[Entry] = field(default_factory=Counter)
    shows: Counter[tuple[str, str]] = field(default_factory=Counter)  # by category and title
    categories: Counter[str] = field(default_factory=Counter)
    days: Counter[tuple[str, str]] = field(default_factory=Counter)  # by day and category
    examples: dict[Entry, list[Example]] = field(default_factory=dict)  # those with the lowest draws

    def add(self, other: "TagMetrics") -> None:
        self.tagged += other.tagged
        self.without_user += other.without_user
        self.without_time += other.without_time
        self.widen(other.ends)
        self.left_out.update(other.left_out)
        self.keywords.update(other.keywords)
        self.shows.update(other.shows)
        self.categories.update(other.categories)
        self.days.update(other.days)
        for entry, examples in other.examples.items():
            self.keep_examples(entry, examples)

    def widen(self, times: list[int]) -> None:
        if times := [*self.ends, *times]:
            self.ends = [min(times), max(times)]

    def keep_examples(self, entry: Entry, examples: list[Example]) -> None:
        self.examples[entry] = sorted([*self.examples.get(entry, ()), *examples])[:_EXAMPLES_KEPT]


class TagCounter:
    """Collects TagMetrics from a job's tagged batches. It counts by number, and looks each name up only once."""

    def __init__(self, time_parser: TimeParser, keeps_examples: bool) -> None:
        self._time_parser, self._keeps_examples = time_parser, keeps_examples
        self._metrics = TagMetrics()
        self._entries: dict[int, Entry] = {}
        self._keywords, self._shows, self._categories = _Groups(), _Groups(), _Groups()
        self._hopefuls: list[pa.RecordBatch] = []  # the examples in hand, and those that may replace them
        self._hopeful_bytes = 0
        self._days: Counter[int] = Counter()
        self._draw_to_beat = np.zeros(0, np.int64)  # by entry. It is 0 for one that has not been met

    def add(self, batch: pa.RecordBatch) -> None:
        metrics, names = self._metrics, batch.schema.names
        metrics.without_user += batch["user"].null_count if "user" in names else 0
        if LEFT_OUT in names:
            metrics.left_out.update(dict(enumerate(np.bincount(batch[LEFT_OUT].drop_null()).tolist())))
        entries = plain_integers(batch[ENTRIES].flatten().to_numpy())
        rows = plain_integers(batch[ENTRIES].value_parent_indices().to_numpy())
        metrics.tagged += len(run_heads(rows))
        self._meet(entries, batch["matches"])
        self._keywords.count(rows, entries)
        self._shows.count(rows, entries)
        pairs = self._categories.count(rows, entries)
        if "time" in names:
            metrics.without_time += batch["time"].null_count
            metrics.widen(
                [one for one in pc.min_max(batch["time"].cast(pa.int64())).as_py().values() if one is not None]
            )
            times = batch["time"].take(pairs >> 32)
            keys = self._time_parser.days(times.drop_null()) << 32 | pairs[mask_of(times.is_valid())] & _LOW_HALF
            self._days.update(dict(zip(*(some.tolist() for some in np.unique(keys, return_counts=True)), strict=True)))
        if self._keeps_examples:
            self._choose_examples(batch, rows, entries)

    def finish(self) -> list[TagMetrics]:
        metrics, categories = self._metrics, list(self._categories.numbers)
        metrics.keywords, metrics.shows = self._keywords.totals(), self._shows.totals()
        metrics.categories = self._categories.totals()
        metrics.days = Counter({(date_of(key >> 32), categories[key & _LOW_HALF]): n for key, n in self._days.items()})
        if self._hopefuls:
            self._keep_best_examples()
            for number, *example in zip(*self._hopefuls[0].to_pydict().values(), strict=True):
                metrics.keep_examples(self._entries[number], [_example(*example)])
        return [metrics]

    def _meet(self, entries: Array, matches: pa.Array) -> None:
        self._draw_to_beat = _with_room(self._draw_to_beat, int(entries.max(initial=0)))
        unmet = np.flatnonzero(self._draw_to_beat.take(entries) == 0)
        if not len(unmet):
            return
        unmet = unmet[np.unique(entries[unmet], return_index=True)[1]]
        fields = (matches.flatten().field(name).take(unmet).to_pylist() for name in Entry._fields)
        for number, entry in zip(entries[unmet].tolist(), map(Entry, *fields), strict=True):
            self._entries[number], self._draw_to_beat[number] = entry, np.iinfo(np.int64).max
            self._keywords.place(number, entry)
            self._shows.place(number, (entry.category, entry.title))
            self._categories.place(number, entry.category)

    def _choose_examples(self, batch: pa.RecordBatch, rows: Array, entries: Array) -> None:
        draws = batch[ROW_HASH].to_numpy().take(rows)
        # Most draws cannot beat the examples in hand, and so are never copied or sorted.
        hopeful = np.flatnonzero(draws <= self._draw_to_beat.take(entries))
        matches = batch["matches"].flatten()
        spans = {name: matches.field(name).to_numpy().take(hopeful) for name in ("start", "end")}
        columns = {
            "entry": entries.take(hopeful),
            "draw": draws.take(hopeful),
            "text": batch["text"].take(rows.take(hopeful)),
        }
        self._hopefuls.append(pa.record_batch(columns | spans))
        self._hopeful_bytes += self._hopefuls[-1].get_total_buffer_size()
        if self._hopeful_bytes > _HOPEFUL_BYTES:
            self._keep_best_examples()

    def _keep_best_examples(self) -> None:
        held = pa.concat_batches(self._hopefuls)
        entries, draws = held["entry"].to_numpy(), held["draw"].to_numpy()
        order = np.argsort(draws, kind="stable")
        best = order[first_few(entries[order], _EXAMPLES_KEPT)]
        full = np.flatnonzero(
            entries[best[_EXAMPLES_KEPT - 1 :]] == entries[best[: max(len(best) - _EXAMPLES_KEPT + 1, 0)]]
        )
        self._draw_to_beat[entries[best[full]]] = np.maximum(draws[best[full + _EXAMPLES_KEPT - 1]], 1)
        self._hopefuls, self._hopeful_bytes = [held.take(best)], 0


class _Groups:
    """Counts each row once in each group that one of its entries is in."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self._group_of_entry, self._counts = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self._is_counted = np.zeros(1, bool)  # for the row in hand

    def place(self, entry: int, group: Any) -> None:
        number = self.numbers.setdefault(group, len(self.numbers))
        self._group_of_entry, self._counts = _with_room(self._group_of_entry, entry), _with_room(self._counts, number)
        self._group_of_entry[entry] = number

    def count(self, rows: Array, entries: Array) -> Array:
        """Gives `row << 32 | group` for each that it counted."""
        pairs, self._is_counted = np.empty_like(rows), _with_room(self._is_counted, len(self.numbers))
        return pairs[: _count_once(rows, entries, self._group_of_entry, self._is_counted, self._counts, pairs)]

    def totals(self) -> Counter[Any]:
        return Counter(dict(zip(self.numbers, self._counts.tolist(), strict=False)))


@kernel
def _count_once(rows: Array, entries: Array, groups: Array, is_counted: Array, counts: Array, pairs: Array) -> int:
    found = first_of_row = 0
    for index in range(len(rows)):
        group = groups[entries[index]]
        if not is_counted[group]:
            is_counted[group], pairs[found] = True, rows[index] << 32 | group
            counts[group] += 1
            found += 1
        if index + 1 == len(rows) or rows[index + 1] != rows[index]:
            for pair in range(first_of_row, found):
                is_counted[pairs[pair] & _LOW_HALF] = False
            first_of_row = found
    return found


def _with_room(values: Array, index: int) -> Array:
    return values if index < len(values) else np.append(values, np.zeros(index + 1, values.dtype))
