"""Counts: one Arrow table, of which every profile and every figure is a query.

| user | keywords | records | day | first_seen | last_seen |
|---|---|---|---|---|---|
| mei | 跑男␟综艺␟奔跑吧兄弟 | 3 | 2026-10-01 | 08:00 | 21:30 |
| mei | | 12 | 2026-10-01 | 07:55 | 22:10 |

A row says how many records a user had on a day that matched one set of keywords. A keyword is its spelling, its
category and its title, joined by FIELDS. A set is its keywords in order, joined by SET_JOINER, and the empty set stands
for the untagged records. A keyword that has left the table has no category or title. If no record has a time, the last
three columns are absent. Counts add up exactly, in any order.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, distinct_pairs, lists_of, mask_of
from beam_pipeline.transforms.core.queries import concat, group_by, in_sorted_dictionary, with_columns
from beam_pipeline.transforms.exchange.shares import Combiner

FIELDS = "\x1f"
SET_JOINER = "\x1e"
FILE_COLUMN = "file"  # An incremental result keeps the counts of each file apart, and those that have no user.
_TEXTS = pa.dictionary(pa.int32(), pa.string())
NO_COUNTS = pa.RecordBatch.from_pylist([], pa.schema({"user": _TEXTS, "keywords": _TEXTS, "records": pa.int64()}))
SUMS = {"records": "sum", "first_seen": "min", "last_seen": "max"}  # How `group_by` adds rows of counts up.

_STORED_ORDER = ("user", "keywords", "records", "day", "first_seen", "last_seen", FILE_COLUMN)
_ROWS_BEFORE_ADDING = 1 << 21
_INPUT_BYTES_PER_BUCKET = 128 * limits.MIB
_INPUT_BYTES_PER_ROW = 150  # About this much log makes one row of counts.


def added_up(counts: pa.RecordBatch) -> pa.RecordBatch:
    """Gives one row for each user, day and set of keywords, in that order."""
    sums = group_by(counts, ["user", "day", "keywords", FILE_COLUMN], **SUMS)
    return sums.select([name for name in _STORED_ORDER if name in sums.schema.names])


def sum_of(partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Adds tables of counts up, with the users sorted. Its memory follows the size of the sum alone."""
    pending = [NO_COUNTS]
    size = 0
    limit = _ROWS_BEFORE_ADDING
    for partial in partials:
        pending.append(partial)
        size += len(partial)
        if size > limit:
            pending = [added_up(concat(pending))]
            size = len(pending[0])
            limit = max(limit, 2 * size)
    counts = concat(pending)
    del pending
    return added_up(with_columns(counts, user=in_sorted_dictionary(counts["user"])))


BY_USER = Combiner("user", sum_of)


def buckets_wanted(input_bytes: int, earlier_rows: int) -> float:
    """Gives the number of buckets in which a run's counts are small enough for a worker."""
    return (input_bytes + earlier_rows * _INPUT_BYTES_PER_ROW) / _INPUT_BYTES_PER_BUCKET


def of_known_users(counts: pa.RecordBatch) -> pa.RecordBatch:
    return counts.filter(counts["user"].is_valid()) if counts["user"].null_count else counts


class Members(NamedTuple):
    """What each set of keywords holds. Each table has the set's place as `keywords`, and so can be joined to counts.

    A record counts once for a title, however many of its aliases it holds, and once for a category.
    """

    keywords: pa.RecordBatch  # It has `category`, `title` and `keyword`.
    titles: pa.RecordBatch  # It has `category` and `title`.
    categories: pa.RecordBatch  # It has `category`.

    @classmethod
    def of(cls, counts: pa.RecordBatch) -> "Members":
        members = members_of(counts["keywords"].dictionary)
        members = members.filter(pc.not_equal(members["category"], ""))
        has_title = pc.not_equal(members["title"], "")
        members = with_columns(members, **{name: in_sorted_dictionary(members[name]) for name in ("category", "title")})
        titles = group_by(members.filter(has_title), ["keywords", "category", "title"])
        return cls(members, titles, group_by(members, ["keywords", "category"]))


def members_of(sets: pa.Array) -> pa.RecordBatch:
    """Gives a row for each keyword of each set: the set's place as `keywords`, `keyword`, `category` and `title`."""
    places = np.flatnonzero(mask_of(pc.not_equal(sets, "")))
    lists = pc.split_pattern(sets.take(places), SET_JOINER)
    fields = pc.split_pattern(lists.flatten(), FIELDS, max_splits=2)
    names = {name: pc.list_element(fields, index) for index, name in enumerate(("keyword", "category", "title"))}
    return pa.record_batch({"keywords": places[lists.value_parent_indices().to_numpy()], **names})


def joined_sets(owners: Array, keywords: pa.Array, count: int) -> pa.Array:
    """Makes that many sets, from keywords in any order and the set that each belongs to."""
    names = pc.unique(keywords).sort()
    set_ids, name_ids = distinct_pairs(owners, pc.index_in(keywords, names).to_numpy())
    return pc.binary_join(lists_of(np.bincount(set_ids, minlength=count), names.take(name_ids)), SET_JOINER)


def with_sets(counts: pa.RecordBatch, sets: pa.Array) -> pa.RecordBatch:
    """Puts new texts in place of those of the counts' dictionary of sets. Several sets may become one."""
    return with_columns(counts, keywords=sets.dictionary_encode().take(counts["keywords"].indices))
