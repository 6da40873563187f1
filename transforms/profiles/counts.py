"""Partial counts: how many records each user had, on each day, of each set of keywords. They add up exactly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.compiling import as_int64, as_uint64, kernel, pointers
from beam_pipeline.transforms.core.arrays import (
    Array,
    bytes_and_offsets,
    distinct,
    flat,
    offsets_of,
    order_within_groups,
    run_heads,
    stable_order,
)
from beam_pipeline.transforms.numbering import Numbering
from beam_pipeline.transforms.profiles.keyword_sets import shows_of
from beam_pipeline.transforms.profiles.tally import NO_DAY, NO_FIRST, NO_LAST, Rows
from beam_pipeline.transforms.records.model import TIME_TYPE

_ROWS_BEFORE_FOLDING = 1 << 21
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Counts:
    users: pa.Array
    sets: pa.Array
    rows: Rows

    def __len__(self) -> int:
        return len(self.rows.users)

    @classmethod
    def empty(cls) -> "Counts":
        return cls(pa.array([], pa.string()), pa.array([], pa.string()), Rows.of())

    def where(self, mask: Array) -> "Counts":
        """It keeps no name that its rows do not use."""
        return self._taken(np.flatnonzero(mask))

    def _taken(self, indices: Array) -> "Counts":
        rows = self.rows.take(indices)
        (user_ids, users), (set_ids, sets) = _compact(rows.users, self.users), _compact(rows.sets, self.sets)
        return Counts(users, sets, rows._replace(users=user_ids, sets=set_ids))

    def by_bucket(self, buckets: int) -> Iterator[tuple[int, "Counts"]]:
        bucket_of_row = buckets_of(self.users, buckets).take(self.rows.users)
        order = np.argsort(bucket_of_row, kind="stable")
        for rows in np.split(order, run_heads(bucket_of_row.take(order)))[1:]:
            yield int(bucket_of_row[rows[0]]), self._taken(rows)

    def by_show(self) -> "Counts":
        """All days together, with shows in place of sets. Users and shows are sorted, and the rows follow them."""
        rows = self.rows._replace(days=np.zeros_like(self.rows.days)).folded() if len(self.rows.days) else self.rows
        order = pc.sort_indices(self.users).to_numpy()
        rows = rows._replace(users=np.argsort(order).astype(np.int32).take(rows.users))
        owners, show_ids, shows = shows_of(self.sets)
        offsets = offsets_of(np.bincount(owners, minlength=len(self.sets)))
        room = int(np.diff(offsets).take(rows.sets).sum())
        sums = Rows(*(np.zeros(room if len(column) else 0, column.dtype) for column in rows))
        count = _spread(rows.take(stable_order(rows.users)), offsets, show_ids, np.full(len(shows), -1), sums)
        by_show = order_within_groups(sums.users[:count], sums.sets[:count])
        return Counts(self.users.take(order), shows, sums.take(by_show))

    def to_batch(self) -> pa.RecordBatch:
        rows = self.rows
        columns = {
            "user": pa.DictionaryArray.from_arrays(rows.users, self.users, safe=False),
            "keywords": pa.DictionaryArray.from_arrays(rows.sets, self.sets, safe=False),
            "records": rows.records,
        }
        if len(rows.days):
            columns["day"] = pa.array(rows.days, pa.date32(), mask=rows.days == NO_DAY)
            columns |= {"first_seen": as_times(rows.first), "last_seen": as_times(rows.last)}
        return pa.record_batch(columns)

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> "Counts":
        users, sets = (flat(batch[name]).dictionary_encode() for name in ("user", "keywords"))
        columns = [users.indices.to_numpy(), sets.indices.to_numpy(), batch["records"].to_numpy()]
        if "day" in batch.schema.names:
            columns.append(batch["day"].cast(pa.int32()).fill_null(NO_DAY).to_numpy())
            columns += first_and_last(batch["first_seen"], batch["last_seen"])
        return cls(users.dictionary, sets.dictionary, Rows.of(*columns))

    def with_sets(self, sets: pa.Array) -> "Counts":
        return replace(self, sets=sets)


@kernel
def _spread(rows: Rows, offsets: Array, shows: Array, latest: Array, sums: Rows) -> int:
    """Adds each row to each show of its set. The rows are in order of user, and `latest` is each show's last sum."""
    size, has_times, count = len(rows.users), len(rows.days) > 0, 0
    rows, offsets, shows, latest, sums = pointers((rows, offsets, shows, latest, sums))
    for row in range(size):
        for index in range(offsets[rows.sets[row]], offsets[rows.sets[row] + 1]):
            at = latest[shows[index]]
            if at < 0 or sums.users[at] != rows.users[row]:
                latest[shows[index]] = at = count
                sums.users[at], sums.sets[at], count = rows.users[row], shows[index], count + 1
                if has_times:
                    sums.first[at], sums.last[at] = NO_FIRST, NO_LAST
            sums.records[at] += rows.records[row]
            if has_times:
                sums.first[at], sums.last[at] = min(sums.first[at], rows.first[row]), max(sums.last[at], rows.last[row])
    return count


def buckets_of(users: pa.Array, buckets: int) -> Array:
    """A user's bucket is the same in every process."""
    (data, offsets), found = bytes_and_offsets(users), np.empty(len(users), np.uint16)
    data.flags.writeable = False
    _hash(data, offsets, buckets, found)
    return found


@kernel
def _hash(data: Array, offsets: Array, buckets: int, found: Array) -> None:
    for row in range(len(found)):
        hashed = _MULTIPLIER
        for at in range(offsets[row], offsets[row + 1]):
            hashed = (hashed ^ data[at]) * _MULTIPLIER
        found[row] = as_int64(hashed >> as_uint64(32)) * buckets >> 32


def merge(partials: Iterable[Counts]) -> Counts:
    """Memory follows the size of the sum, not that of the partials."""
    held: list[Counts] = []
    size, limit = 0, _ROWS_BEFORE_FOLDING
    for partial in partials:
        held.append(partial)
        if (size := size + len(partial)) > limit:
            held = [_add(held)]
            size = len(held[0])
            limit = max(limit, 2 * size)
    return _add(held)


def _add(partials: Sequence[Counts]) -> Counts:
    user_ids, users = _renumber([(part.rows.users, part.users) for part in partials])
    set_ids, sets = _renumber([(part.rows.sets, part.sets) for part in partials])
    has_times = any(len(part.rows.days) for part in partials)
    others = zip(*((part.rows.with_times() if has_times else part.rows)[2:] for part in partials), strict=True)
    return Counts(users, sets, Rows.of(user_ids, set_ids, *map(np.concatenate, others)).folded())


def _renumber(parts: Sequence[tuple[Array, pa.Array]]) -> tuple[Array, pa.Array]:
    numbering = Numbering()
    return np.concatenate([numbering.numbers_of(names).take(ids) for ids, names in parts]), numbering.strings()


def _compact(ids: Array, names: pa.Array) -> tuple[Array, pa.Array]:
    if 16 * len(ids) < len(names):  # with thousands of buckets, a pass over all names for each would cost the most
        few = distinct(ids)
        return np.searchsorted(few, ids).astype(np.int32), names.take(few)
    used = np.zeros(len(names), bool)
    used[ids] = True
    return np.cumsum(used, dtype=np.int32).take(ids) - 1, names.filter(used)


def first_and_last(first: pa.Array, last: pa.Array) -> list[Array]:
    return [times.cast(pa.int64()).fill_null(none).to_numpy() for times, none in ((first, NO_FIRST), (last, NO_LAST))]


def as_times(instants: Array) -> pa.Array:
    return pa.array(instants, TIME_TYPE, mask=(instants == NO_FIRST) | (instants == NO_LAST))
