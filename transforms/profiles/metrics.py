"""What the profiles count, by title, keyword, day and category. It comes from the counts, so a merge has it too."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, flat, mask_of, offsets_of, paired, ranges, unpaired
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS, members_of, shows_of
from beam_pipeline.transforms.profiles.rows import NO_DAY
from beam_pipeline.transforms.profiles.window import Period

_LONGEST_TREND_DAYS = 7
_SUMS = ("records", "users", "before", "after")
_SHOWS = pa.schema({"show": pa.string()} | dict.fromkeys(_SUMS, pa.int64()))
_TABLES_HELD = 16


class Trend(NamedTuple):
    """The label that says which days to compare: those from `start` to `middle` with those from there to `end`."""

    start: int = 0
    middle: int = 0
    end: int = 0

    @classmethod
    def of(cls, period: Period) -> "Trend":
        """Compares the last week that has data with the week before, or else the two halves of a shorter period."""
        first, last = period.days or (0, 0)
        end = last + 1
        days = min((end - first) // 2, _LONGEST_TREND_DAYS)
        return cls(end - 2 * days, end - days, end)


@dataclass
class CountedMetrics:
    """Each user is in one bucket, so the users of a title add up over the buckets."""

    tables: list[pa.Table] = field(default_factory=list)
    # The rest is filled only by `of_keywords_and_days`.
    tagged: int = 0
    keywords: set[str] = field(default_factory=set)  # Each is a spelling and a category, joined by FIELDS.
    days: Counter[tuple[int, str]] = field(default_factory=Counter)  # By day and category. "" is for all records.

    @classmethod
    def of_shows(cls, by_show: Counts) -> "CountedMetrics":
        """Counts each show's records and users, from `Counts.by_show` of one bucket of users, inside the window."""
        records = _sums(by_show.rows.sets, by_show.rows.records, len(by_show.sets))
        users = np.bincount(by_show.rows.sets, minlength=len(by_show.sets))
        return cls([_table_of(by_show.sets, records=records, users=users)])

    @classmethod
    def of_keywords_and_days(cls, counts: Counts, trend: Trend) -> "CountedMetrics":
        """Counts all the rest, from the counts of one bucket of users, inside the window."""
        metrics = cls()
        if len(counts):
            metrics._note_keywords(counts)
        if counts.rows.has_times:
            metrics._note_days(counts, trend)
        return metrics

    def add(self, other: "CountedMetrics") -> None:
        self.tables += other.tables
        self.tagged += other.tagged
        self.keywords |= other.keywords
        self.days.update(other.days)
        if len(self.tables) > _TABLES_HELD:
            self._add_tables_up()

    def shows(self) -> pa.Table:
        """Gives `category`, `title` and the sums. A row with no title is of a whole category, or of all records."""
        table = self._add_tables_up()
        halves = pc.split_pattern(table["show"], FIELDS, max_splits=1)
        names = {"title": pc.list_element(halves, 1), "category": pc.list_element(halves, 0)}
        return pa.table(names | {name: table[name] for name in _SUMS}).filter(pc.greater(table["records"], 0))

    def _add_tables_up(self) -> pa.Table:
        whole = pa.concat_tables([_SHOWS.empty_table(), *self.tables])
        grouped = whole.group_by("show", use_threads=False).aggregate([(name, "sum") for name in _SUMS])
        self.tables = [pa.table([flat(grouped[name]) for name in ["show", *map("{}_sum".format, _SUMS)]], _SHOWS)]
        return self.tables[0]

    def _note_keywords(self, counts: Counts) -> None:
        records = _sums(counts.rows.sets, counts.rows.records, len(counts.sets))
        set_ids, (spellings, categories, _) = members_of(counts.sets)
        counts_now = (records.take(set_ids) > 0) & mask_of(pc.not_equal(categories, ""))
        self.tagged = int(records.take(np.unique(set_ids[counts_now])).sum())
        names = pc.binary_join_element_wise(spellings, categories, FIELDS).filter(counts_now)
        self.keywords = set(pc.unique(names).to_pylist())

    def _note_days(self, counts: Counts, trend: Trend) -> None:
        """Counts by day and category, and each show's records before and after the trend's middle."""
        rows = counts.rows.take(np.flatnonzero(counts.rows.days != NO_DAY))
        pairs, pair_of_row = np.unique(paired(rows.days, rows.sets), return_inverse=True)
        days, sets = unpaired(pairs)
        records = _sums(pair_of_row, rows.records, len(pairs))

        # Each pair of a day and a set becomes a pair of that day and each of the set's shows.
        set_ids, show_ids, shows = shows_of(counts.sets)
        shows_per_set = np.bincount(set_ids, minlength=len(counts.sets))
        repeats = shows_per_set.take(sets)
        show_ids = show_ids.take(ranges(offsets_of(shows_per_set).take(sets), repeats))
        days = np.repeat(days, repeats)
        records = np.repeat(records, repeats)

        is_category = mask_of(pc.ends_with(shows, FIELDS)).take(show_ids)
        pairs, pair_of_row = np.unique(paired(days[is_category], show_ids[is_category]), return_inverse=True)
        totals = _sums(pair_of_row, records[is_category], len(pairs)).tolist()
        category_days, categories = unpaired(pairs)
        names = pc.utf8_rtrim(shows.take(categories), FIELDS).to_pylist()
        self.days.update(dict(zip(zip(category_days.tolist(), names, strict=True), totals, strict=True)))
        halves = ((trend.start, trend.middle), (trend.middle, trend.end))
        before, after = (
            _sums(show_ids, records * ((start <= days) & (days < end)), len(shows)) for start, end in halves
        )
        self.tables.append(_table_of(shows, before=before, after=after))


def _table_of(shows: pa.Array, **sums: Array) -> pa.Table:
    """A sum that is not given is zero."""
    zeros = dict.fromkeys(_SUMS, np.zeros(len(shows), np.int64))
    return pa.table({"show": shows} | zeros | sums, _SHOWS)


def _sums(groups: Array, values: Array, group_count: int) -> Array:
    sums = np.zeros(group_count, np.int64)
    np.add.at(sums, groups, values)
    return sums
