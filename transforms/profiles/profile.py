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
    offsets_of,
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


def profile_batch(by_show: Counts, thresholds: Thresholds) -> pa.RecordBatch:
    """Gives the profile of each user who has a tagged record, from what `Counts.by_show` gave."""
    shows = _Shows(by_show)
    details = shows.category_profiles()
    # One file can name several shows, so the records must reach the threshold too.
    evidence = np.minimum(details.field("titles").to_numpy(), details.field("records").to_numpy())
    is_label = (evidence >= thresholds.min_titles) & (details.field("share").to_numpy() >= thresholds.min_share)

    owners = shows.rows.users.take(shows.category_rows)
    first_categories = run_heads(owners)
    users = owners.take(first_categories)
    labels_per_user = np.add.reduceat(is_label.astype(np.int64), first_categories)
    categories_per_user = np.diff(first_categories, append=len(owners))
    columns = {
        "user": shows.users.take(users),
        "records": shows.records_of_user.take(users),
        "labels": lists_of(labels_per_user, details.field("category").filter(is_label)),
        "categories": lists_of(categories_per_user, details),
    }
    return pa.record_batch(columns)


class _Shows:
    """Sorts out the rows of `Counts.by_show`. A user's rows are the total, and then each category with its titles."""

    def __init__(self, counts: Counts) -> None:
        self.users = counts.users
        self.rows = rows = counts.rows
        halves = pc.split_pattern(counts.sets, FIELDS, max_splits=1)
        self._categories = pc.list_element(halves, 0)
        self._titles = pc.list_element(halves, 1)
        has_category = mask_of(pc.not_equal(self._categories, "")).take(rows.sets)
        has_title = mask_of(pc.not_equal(self._titles, "")).take(rows.sets)

        self.records_of_user = np.zeros(len(counts.users), np.int64)
        self.records_of_user[rows.users[~has_category]] = rows.records[~has_category]

        is_category = has_category & ~has_title
        category_rows = np.flatnonzero(is_category)
        title_rows = np.flatnonzero(has_title)
        category_of_title = np.cumsum(is_category).take(title_rows) - 1
        title_counts = np.bincount(category_of_title, minlength=len(category_rows))
        self._title_rows = title_rows.take(_largest_first(category_of_title, rows.records.take(title_rows)))

        order = _largest_first(rows.users.take(category_rows), rows.records.take(category_rows))
        self.category_rows = category_rows.take(order)
        self._title_counts = title_counts.take(order)
        self._title_starts = offsets_of(title_counts).take(order)

    def category_profiles(self) -> pa.StructArray:
        """Gives a `CategoryProfile` for each of `category_rows`."""
        rows = self.rows.take(self.category_rows)
        unknown = pa.nulls(len(self.category_rows), TIME_TYPE)
        fields = {
            "category": self._categories.take(rows.sets),
            "records": rows.records,
            "titles": self._title_counts,
            "share": rows.records / self.records_of_user.take(rows.users),
            "top_titles": self._top_titles(),
            "first_seen": as_times(rows.first) if rows.has_times else unknown,
            "last_seen": as_times(rows.last) if rows.has_times else unknown,
        }
        return pa.StructArray.from_arrays(list(fields.values()), list(fields))

    def _top_titles(self) -> pa.Array:
        shown = np.minimum(self._title_counts, TOP_TITLES)
        top_rows = self._title_rows.take(ranges(self._title_starts, shown))
        return lists_of(shown, self._titles.take(self.rows.sets.take(top_rows)))


def _largest_first(groups: Array, records: Array) -> Array:
    return order_within_groups(groups, records.max(initial=0) - records)


@dataclass
class ProfileMetrics:
    profiles: int = 0
    users: Counter[str] = field(default_factory=Counter)  # Those who have any record of a category.
    labels: Counter[str] = field(default_factory=Counter)  # Those who have it as a label.

    @classmethod
    def of(cls, profiles: pa.RecordBatch) -> "ProfileMetrics":
        users = value_counts(profiles["categories"].flatten().field("category"))
        labels = value_counts(profiles["labels"].flatten())
        return cls(len(profiles), users, labels)

    def add(self, other: "ProfileMetrics") -> None:
        self.profiles += other.profiles
        self.users.update(other.users)
        self.labels.update(other.labels)


def profiles_in(batch: pa.RecordBatch) -> Iterator[Profile]:
    for row in batch.to_pylist():
        yield Profile(**row | {"categories": [CategoryProfile(**category) for category in row["categories"]]})
