"""From a user's counts to their profile."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    lists_of,
    mask_of,
    order_within_groups,
    ranges,
    run_heads,
    value_counts,
)
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import Counts, as_times
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS
from beam_pipeline.transforms.records.model import TIME_TYPE

TOP_TITLES = 5


class CategoryProfile(NamedTuple):
    """`share` is of all the user's records, tagged or not."""

    category: str
    records: int
    titles: int
    share: float
    top_titles: list[str]
    first_seen: datetime | None
    last_seen: datetime | None


class Profile(NamedTuple):
    """`records` counts all of the user's. `categories` has the largest first, and `labels` those that pass."""

    user: str
    records: int
    labels: list[str]
    categories: list[CategoryProfile]


@dataclass(frozen=True)
class Thresholds:
    min_titles: int = 2
    min_share: float = 0.05

    def __post_init__(self) -> None:
        if self.min_titles < 0 or not 0 <= self.min_share <= 1:
            raise PipelineError("`min_titles` is a count, and `min_share` a fraction from 0 to 1, such as 0.05.")


def profile_batch(counts: Counts, thresholds: Thresholds) -> pa.RecordBatch:
    counts = counts.by_show()
    rows = counts.rows  # a user's are: the total, then each category followed by its titles
    halves = pc.split_pattern(counts.sets, FIELDS, max_splits=1)
    categories, titles = pc.list_element(halves, 0), pc.list_element(halves, 1)
    has_category, has_title = (mask_of(pc.not_equal(part, "")).take(rows.sets) for part in (categories, titles))
    totals = np.zeros(len(counts.users), np.int64)
    totals[rows.users[~has_category]] = rows.records[~has_category]

    is_heading = has_category & ~has_title
    headings, title_rows = np.flatnonzero(is_heading), np.flatnonzero(has_title)
    heading_of_title = np.cumsum(is_heading).take(title_rows) - 1
    title_counts = np.bincount(heading_of_title, minlength=len(headings))
    title_rows = title_rows.take(_largest_first(heading_of_title, rows.records.take(title_rows)))
    title_starts = np.cumsum(title_counts) - title_counts

    order = _largest_first(rows.users.take(headings), rows.records.take(headings))
    headings, title_counts, title_starts = headings.take(order), title_counts.take(order), title_starts.take(order)
    owners, records = rows.users.take(headings), rows.records.take(headings)
    shares, shown = records / totals.take(owners), np.minimum(title_counts, TOP_TITLES)
    names = categories.take(rows.sets.take(headings))
    top_titles = lists_of(shown, titles.take(rows.sets.take(title_rows.take(ranges(title_starts, shown)))))
    seen = [
        as_times(ends.take(headings)) if len(ends) else pa.nulls(len(headings), TIME_TYPE)
        for ends in (rows.first, rows.last)
    ]
    details = pa.StructArray.from_arrays(
        [names, records, title_counts, shares, top_titles, *seen], CategoryProfile._fields
    )

    # One file can name several shows, so the records must reach the threshold too.
    passes = (np.minimum(title_counts, records) >= thresholds.min_titles) & (shares >= thresholds.min_share)
    firsts = run_heads(owners)
    users = owners.take(firsts)
    labels = lists_of(np.add.reduceat(passes.astype(np.int64), firsts), names.filter(passes))
    per_user = lists_of(np.diff(firsts, append=len(owners)), details)
    return pa.record_batch([counts.users.take(users), totals.take(users), labels, per_user], Profile._fields)


def _largest_first(groups: Array, records: Array) -> Array:
    return order_within_groups(groups, records.max(initial=0) - records)


@dataclass
class ProfileMetrics:
    profiles: int = 0
    users: Counter[str] = field(default_factory=Counter)  # those who have any record of a category
    labels: Counter[str] = field(default_factory=Counter)  # those who have it as a label

    @classmethod
    def of(cls, profiles: pa.RecordBatch) -> "ProfileMetrics":
        columns = (profiles["categories"].flatten().field("category"), profiles["labels"].flatten())
        return cls(len(profiles), *map(value_counts, columns))

    def add(self, other: "ProfileMetrics") -> None:
        self.profiles += other.profiles
        self.users.update(other.users)
        self.labels.update(other.labels)


def profiles_in(batch: pa.RecordBatch) -> Iterator[Profile]:
    for row in batch.to_pylist():
        yield Profile(**row | {"categories": [CategoryProfile(**category) for category in row["categories"]]})
