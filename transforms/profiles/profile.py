"""From counts to profiles: the queries by user, and their nesting."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, lists_of, offsets_of, ranges
from beam_pipeline.transforms.core.queries import decoded, group_by, join, look_up_by, order_by, with_columns
from beam_pipeline.transforms.profiles.counts import SUMS, Members
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.records.model import TIME_TYPE

TOP_TITLES = 5


class CategoryProfile(NamedTuple):
    """What a user has of one category. Each active day is one vote, shared equally among that day's titles.

    `score` is the sum of the votes that its titles got, and `affinity` is that as a part of all the user's votes.
    `share` is a part of all the user's records, tagged or not. `days` counts the days on which it was seen.
    """

    category: str
    records: int
    titles: int
    share: float
    top_titles: list[str]
    first_seen: datetime | None
    last_seen: datetime | None
    score: float = 0.0
    affinity: float = 0.0
    days: int = 0


class Profile(NamedTuple):
    """`records` counts all of the user's. `categories` has the most records first, and `labels` those that pass."""

    user: str
    records: int
    labels: list[str]
    categories: list[CategoryProfile]
    active_days: int = 0


class Tastes(NamedTuple):
    """Three flat tables about some users, each in the order of its keys. They share their dictionaries."""

    users: pa.RecordBatch  # It has `user`, `records` and `active_days`.
    categories: pa.RecordBatch  # It has `user`, `is_label` and the fields of `CategoryProfile` but `top_titles`.
    titles: pa.RecordBatch  # It has `user`, `category`, `title`, `days`, an unrounded `score`, and the sums of counts.

    @classmethod
    def of(cls, counts: pa.RecordBatch, rule: LabelRule) -> "Tastes":
        """`counts` must have all the rows of its users."""
        members = Members.of(counts)
        days, votes = _votes(counts, members)
        users = group_by(days, ["user"], count="active_days", records="sum")
        titles = group_by(votes, ["user", "category", "title"], count="days", score="sum", **SUMS)

        keys = ["user", "category"]
        category_days = group_by(join(counts, "keywords", members.categories), [*keys, "day"], **SUMS)
        categories = group_by(category_days, keys, count="days", **SUMS)
        of_titles = group_by(titles, keys, count="titles", score="sum")
        of_category, of_user = look_up_by(categories, keys, of_titles), look_up_by(categories, ["user"], users)
        categories = with_columns(
            categories,
            titles=of_category["titles"],
            share=categories["records"].to_numpy() / of_user["records"],
            score=rounded(of_category["score"]),
            affinity=rounded(of_category["score"] / of_user["active_days"]),
        )
        categories = with_columns(categories, is_label=rule.are_labels(categories))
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
        columns = look_up_by(users, ["user"], self.users)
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


def _votes(counts: pa.RecordBatch, members: Members) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Gives a row for each user and active day; and one for each title and category of those days, with its `score`."""
    keys = ["user", "day"]
    is_untagged = np.ones(len(counts["keywords"].dictionary), bool)
    is_untagged[members.categories["keywords"].to_numpy()] = False
    untagged = counts["records"].to_numpy() * is_untagged.take(counts["keywords"].indices.to_numpy())
    days = group_by(with_columns(counts, untagged=untagged), keys, records="sum", untagged="sum")

    touched = group_by(join(counts, "keywords", members.titles), [*keys, "title", "category"], **SUMS)
    # A title in two categories is one title of its day.
    titles_by_day = group_by(group_by(touched, [*keys, "title"]), keys, count="titles")
    titles = look_up_by(touched, keys, titles_by_day)["titles"]
    has_untagged = look_up_by(touched, keys, days.drop_columns("records"))["untagged"] > 0
    return days, with_columns(touched, score=1 / (titles + has_untagged))


def rounded(scores: Array) -> Array:
    return np.round(scores, 4)


def _with_time_columns(table: pa.RecordBatch) -> pa.RecordBatch:
    unknown = pa.nulls(len(table), TIME_TYPE)
    return table if "first_seen" in table.schema.names else with_columns(table, first_seen=unknown, last_seen=unknown)


def profiles_in(batch: pa.RecordBatch) -> Iterator[Profile]:
    for row in batch.to_pylist():
        yield Profile(**row | {"categories": [CategoryProfile(**category) for category in row["categories"]]})
