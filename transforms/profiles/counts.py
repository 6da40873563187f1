"""Partial counts: how many records each user had, on each day, of each set of keywords. They add up exactly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import (
    Array,
    distinct,
    encode,
    flat,
    offsets_of,
    order_within_groups,
    read_only,
    stable_order,
)
from beam_pipeline.transforms.exchange.pieces import rows_by_bucket
from beam_pipeline.transforms.kernels.counting import NO_FIRST, NO_LAST, Sums, sum_by_show
from beam_pipeline.transforms.profiles.keyword_sets import shows_of
from beam_pipeline.transforms.profiles.rows import NO_DAY, CountRows
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.rows import plain_users, whole_decimals

_ROWS_BEFORE_ADDING = 1 << 21
_INPUT_BYTES_PER_BUCKET = 128 * limits.MIB
_INPUT_BYTES_PER_ROW = 150  # About this much log makes one row of counts.


@dataclass(frozen=True)
class Counts:
    """The users and the sets are dictionary encoded: the rows hold their places in these two arrays."""

    users: pa.Array
    sets: pa.Array
    rows: CountRows

    def __len__(self) -> int:
        return len(self.rows.users)

    @classmethod
    def empty(cls) -> "Counts":
        return cls(pa.array([], pa.string()), pa.array([], pa.string()), CountRows.of())

    def take(self, indices: Array) -> "Counts":
        """Gives those rows, and no name that they do not use."""
        rows = self.rows.take(indices)
        user_ids, users = _without_unused(rows.users, self.users)
        set_ids, sets = _without_unused(rows.sets, self.sets)
        return Counts(users, sets, rows._replace(users=user_ids, sets=set_ids))

    def with_plain_users(self, may_be_decimals: bool) -> "Counts":
        """Gives the rows of `101.0`, as earlier releases stored it, to `101`. The rows keep their order."""
        plain = whole_decimals(self.users) if may_be_decimals else plain_users(self.users)
        if plain is self.users:
            return self
        new_ids, users = encode(plain)
        return Counts(users, self.sets, self.rows._replace(users=new_ids.astype(np.int32).take(self.rows.users)))

    def by_show(self) -> "Counts":
        """Adds all days up, and puts shows in place of sets. Users and shows are sorted, and the rows follow them."""
        user_order = pc.sort_indices(self.users).to_numpy()
        rank_of_user = np.argsort(user_order).astype(np.int32)
        rows = self.rows._replace(users=rank_of_user.take(self.rows.users))
        rows = rows.take(stable_order(rows.users))
        by_set = Sums(*map(read_only, (rows.users, rows.sets, rows.records, rows.first, rows.last)))

        set_ids, show_ids, shows = shows_of(self.sets)
        shows_per_set = np.bincount(set_ids, minlength=len(self.sets))
        room = int(shows_per_set.take(rows.sets).sum())
        by_show = Sums(*(np.empty(room if len(column) else 0, column.dtype) for column in by_set))
        count = sum_by_show(by_set, offsets_of(shows_per_set), show_ids, np.full(len(shows), -1), by_show)

        users, keys, records, first, last = (column[:count] for column in by_show)
        sums = CountRows.of(users, keys, records, np.zeros(len(first), np.int32), first, last)
        return Counts(self.users.take(user_order), shows, sums.take(order_within_groups(users, keys)))

    def to_batch(self) -> pa.RecordBatch:
        rows = self.rows
        columns = {
            "user": pa.DictionaryArray.from_arrays(rows.users, self.users, safe=False),
            "keywords": pa.DictionaryArray.from_arrays(rows.sets, self.sets, safe=False),
            "records": rows.records,
        }
        if rows.has_times:
            columns["day"] = pa.array(rows.days, pa.date32(), mask=rows.days == NO_DAY)
            columns["first_seen"] = as_times(rows.first)
            columns["last_seen"] = as_times(rows.last)
        return pa.record_batch(columns)

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> "Counts":
        users = flat(batch["user"]).dictionary_encode()
        sets = flat(batch["keywords"]).dictionary_encode()
        columns = [users.indices.to_numpy(), sets.indices.to_numpy(), batch["records"].to_numpy()]
        if "day" in batch.schema.names:
            columns.append(batch["day"].cast(pa.int32()).fill_null(NO_DAY).to_numpy())
            columns.append(as_instants(batch["first_seen"], NO_FIRST))
            columns.append(as_instants(batch["last_seen"], NO_LAST))
        return cls(users.dictionary, sets.dictionary, CountRows.of(*columns))


class CountSumming:
    """Tells the exchange how to cut batches of counts up by user, and how to add them up."""

    def split(
        self, partial: pa.RecordBatch, buckets_of: Callable[[pa.Array], Array]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        counts = Counts.from_batch(partial)
        for bucket, rows in rows_by_bucket(buckets_of(counts.users).take(counts.rows.users)):
            yield bucket, counts.take(rows).to_batch()

    def add_up(self, partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
        """Its memory follows the size of the sum, and not that of the partials."""
        pending: list[Counts] = []
        size = 0
        limit = _ROWS_BEFORE_ADDING
        for partial in partials:
            pending.append(Counts.from_batch(partial))
            size += len(partial)
            if size > limit:
                pending = [_added(pending)]
                size = len(pending[0])
                limit = max(limit, 2 * size)
        return _added(pending).to_batch()


def buckets_wanted(input_bytes: int, earlier_rows: int) -> float:
    """Gives the number of buckets in which a run's counts are small enough for a worker."""
    return (input_bytes + earlier_rows * _INPUT_BYTES_PER_ROW) / _INPUT_BYTES_PER_BUCKET


def _added(partials: Sequence[Counts]) -> Counts:
    joined = end_to_end(partials)
    return Counts(joined.users, joined.sets, joined.rows.added_up())


def end_to_end(partials: Sequence[Counts]) -> Counts:
    user_ids, users = in_one_dictionary([(partial.rows.users, partial.users) for partial in partials])
    set_ids, sets = in_one_dictionary([(partial.rows.sets, partial.sets) for partial in partials])
    all_rows = [partial.rows for partial in partials]
    if any(rows.has_times for rows in all_rows):
        all_rows = [rows.with_times() for rows in all_rows]
    _, _, *other_columns = zip(*all_rows, strict=True)
    return Counts(users, sets, CountRows.of(user_ids, set_ids, *map(np.concatenate, other_columns)))


def in_one_dictionary(parts: Sequence[tuple[Array, pa.Array]]) -> tuple[Array, pa.Array]:
    """Joins dictionary encoded columns, each given as its ids and its names."""
    new_ids, names = encode(pa.chunked_array([names for _, names in parts]))
    starts = offsets_of(np.array([len(names) for _, names in parts]))
    return np.concatenate([new_ids[start:].take(ids) for (ids, _), start in zip(parts, starts, strict=False)]), names


def _without_unused(ids: Array, names: pa.Array) -> tuple[Array, pa.Array]:
    if 16 * len(ids) < len(names):  # With thousands of buckets, a pass over all names for each would cost the most.
        used_ids = distinct(ids)
        return np.searchsorted(used_ids, ids).astype(np.int32), names.take(used_ids)
    is_used = np.zeros(len(names), bool)
    is_used[ids] = True
    new_ids = np.cumsum(is_used, dtype=np.int32) - 1
    return new_ids.take(ids), names.filter(is_used)


def as_instants(times: pa.Array, unknown: int) -> Array:
    instants: Array = times.cast(pa.int64()).fill_null(unknown).to_numpy()
    return instants


def as_times(instants: Array) -> pa.Array:
    return pa.array(instants, TIME_TYPE, mask=(instants == NO_FIRST) | (instants == NO_LAST))
