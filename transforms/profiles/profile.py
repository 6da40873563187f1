"""From counts to profiles: the queries by user, and their nesting."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import lists_of, offsets_of, ranges
from beam_pipeline.transforms.core.queries import decoded, group_by, join, look_up_by, order_by, with_columns
from beam_pipeline.transforms.profiles.counts import SUMS, Members
from beam_pipeline.transforms.profiles.rule import LabelRule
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


class Tastes(NamedTuple):
    """Three flat tables about some users, each in the order of its keys. They share their dictionaries."""

    users: pa.RecordBatch  # It has `user` and `records`.
    categories: pa.RecordBatch  # It has `user`, `is_label` and the fields of `CategoryProfile` but `top_titles`.
    titles: pa.RecordBatch  # It has `user`, `category`, `title`, `records`, `first_seen` and `last_seen`.

    @classmethod
    def of(cls, counts: pa.RecordBatch, rule: LabelRule) -> "Tastes":
        """`counts` must have all the rows of its users."""
        members = Members.of(counts)
        users = group_by(counts, ["user"], records="sum")
        titles = group_by(join(counts, "keywords", members.titles), ["user", "category", "title"], **SUMS)
        categories = group_by(join(counts, "keywords", members.categories), ["user", "category"], **SUMS)
        keys = ["user", "category"]
        title_counts = look_up_by(categories, keys, group_by(titles, keys, count="titles"), "titles")
        records = categories["records"].to_numpy()
        share = records / look_up_by(categories, ["user"], users, "records")
        # One file can name several shows, so the records must reach the threshold too.
        is_label = (np.minimum(title_counts, records) >= rule.min_titles) & (share >= rule.min_share)
        categories = with_columns(categories, titles=title_counts, share=share, is_label=is_label)
        return cls(users, _with_time_columns(categories), _with_time_columns(titles))

    def profiles(self) -> pa.RecordBatch:
        """Gives a row with the fields of `Profile` for each user who has a tagged record."""
        categories = with_columns(self.categories, top_titles=self._top_titles())
        categories = order_by(categories, ["user"], descending="records")
        is_label = categories["is_label"]
        users = group_by(
            with_columns(categories, labels=is_label.cast(pa.int64())), ["user"], count="size", labels="sum"
        )
        details = decoded(categories.select(CategoryProfile._fields))
        columns = {name: look_up_by(users, ["user"], self.users, name) for name in self.users.schema.names[1:]}
        columns["user"] = users["user"].dictionary_decode()
        columns["labels"] = lists_of(users["labels"].to_numpy(), details["category"].filter(is_label))
        columns["categories"] = lists_of(users["size"].to_numpy(), details.to_struct_array())
        return pa.record_batch(columns).select(Profile._fields)

    def _top_titles(self) -> pa.Array:
        """Gives the list of the most watched titles for each row of `categories`."""
        ranked = order_by(self.titles.select(["user", "category", "title", "records"]), ["user", "category"], "records")
        title_counts = self.categories["titles"].to_numpy()
        shown = np.minimum(title_counts, TOP_TITLES)
        return lists_of(shown, ranked["title"].take(ranges(offsets_of(title_counts)[:-1], shown)).dictionary_decode())


def _with_time_columns(table: pa.RecordBatch) -> pa.RecordBatch:
    unknown = pa.nulls(len(table), TIME_TYPE)
    return table if "first_seen" in table.schema.names else with_columns(table, first_seen=unknown, last_seen=unknown)


def profiles_in(batch: pa.RecordBatch) -> Iterator[Profile]:
    for row in batch.to_pylist():
        yield Profile(**row | {"categories": [CategoryProfile(**category) for category in row["categories"]]})
