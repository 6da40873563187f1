"""Rows of counts, by number, and adding up those of one user, set of keywords and day."""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.compiling import as_int64, as_uint64, inlined_step, kernel, pointers, prefetch
from beam_pipeline.transforms.core.arrays import Array

# A time that is not known loses every comparison.
NO_FIRST, NO_LAST = np.iinfo(np.int64).max, np.iinfo(np.int64).min
NO_DAY = np.iinfo(np.int32).min
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AHEAD = 16


class Rows(NamedTuple):
    """Where no record has a time, the last three are empty."""

    users: Array
    sets: Array
    records: Array
    days: Array  # since 1970
    first: Array  # in milliseconds
    last: Array

    @classmethod
    def of(cls, *columns: Array) -> "Rows":
        kinds = (np.int32, np.int32, np.int64, np.int32, np.int64, np.int64)
        filled = [*columns, *[np.zeros(0)] * (len(kinds) - len(columns))]
        return cls(*(np.require(column, kind, ["C", "W", "A"]) for column, kind in zip(filled, kinds, strict=True)))

    def take(self, indices: Array) -> "Rows":
        return Rows(*(column.take(indices) if len(column) else column for column in self))

    def with_times(self) -> "Rows":
        unknown = (np.full(len(self.users), none) for none in (NO_DAY, NO_FIRST, NO_LAST))
        return self if len(self.days) else Rows.of(*self[:3], *unknown)

    def folded(self) -> "Rows":
        """One row for each user, set and day."""
        (tally := Tally()).add(self)
        return tally.rows()


class Tally:
    """A hash table of sums. It leaves out the rows whose user is -1."""

    def __init__(self) -> None:
        self._count, self._sums = 0, Rows.of()
        self._slots = self._untagged = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return self._count

    def rows(self) -> Rows:
        return Rows(*(column[: self._count].copy() for column in self._sums))

    def add(self, rows: Rows) -> None:
        has_times = bool(len(rows.days) or len(self._sums.days))
        needed = self._count + len(rows.users)
        if needed > len(self._sums.days if has_times else self._sums.users):
            self._move_to_room_for(needed + 3 * self._count, has_times)
        if (lacking := int(rows.users.max(initial=0)) + 1 - len(self._untagged)) > 0:
            self._untagged = np.append(self._untagged, np.full(lacking + len(self._untagged), -1, np.int32))
        rows = rows.with_times() if has_times else rows
        self._count = _add(rows, self._slots, self._untagged, self._sums, self._count)

    def _move_to_room_for(self, size: int, has_times: bool) -> None:
        held, self._count = self.rows(), 0
        self._sums = Rows.of(*(np.empty(size, column.dtype) for column in (held if has_times else held[:3])))
        self._slots = np.full(1 << (3 * size // 2).bit_length(), -1, np.int32)
        self._untagged = np.full_like(self._untagged, -1)
        self.add(held)


@inlined_step
def _hash(rows: Rows, row: int, has_times: bool) -> int:
    key = as_int64(rows.users[row]) << 32 ^ as_int64(rows.days[row] if has_times else 0) << 20 ^ rows.sets[row]
    return as_int64(as_uint64(key) * _MULTIPLIER >> as_uint64(32))


@inlined_step
def _slot_of(rows: Rows, row: int, has_times: bool, slots: Array, last_slot: int, sums: Rows) -> int:
    """The one that has the row's sum, or else the free one where that belongs."""
    slot = _hash(rows, row, has_times) & last_slot
    while slots[slot] >= 0:
        at = as_int64(slots[slot])
        is_alike = sums.users[at] == rows.users[row] and sums.sets[at] == rows.sets[row]
        if is_alike and (not has_times or sums.days[at] == rows.days[row]):
            break
        slot = (slot + 1) & last_slot
    return slot


@kernel
def _add(rows: Rows, slots: Array, untagged: Array, sums: Rows, count: int) -> int:
    """Most records are untagged, so each user's latest sum of those is kept at hand, outside the hash table."""
    size, has_times, last_slot = len(rows.users), len(rows.days) > 0, len(slots) - 1
    rows, slots, untagged, sums = pointers((rows, slots, untagged, sums))
    for row in range(size):
        # A row needs two looks into memory, and the first says where the second is.
        later, soon = min(row + 2 * _ROWS_AHEAD, size - 1), min(row + _ROWS_AHEAD, size - 1)
        prefetch(untagged, rows.users[later])
        prefetch(slots, (_hash(rows, later, has_times) & last_slot) * ((rows.sets[later] != 0) | has_times))
        prefetch(sums.records, untagged[max(rows.users[soon], 0)])
        user, keywords, day = rows.users[row], rows.sets[row], rows.days[row] if has_times else 0
        if user < 0:
            continue
        at, slot = as_int64(untagged[user]) if keywords == 0 else -1, 0
        if at < 0 or (has_times and sums.days[at] != day):
            slot = _slot_of(rows, row, has_times, slots, last_slot, sums)
            at = as_int64(slots[slot])
        if at < 0:
            slots[slot] = at = count
            sums.users[at], sums.sets[at], sums.records[at], count = user, keywords, 0, count + 1
            if has_times:
                sums.days[at], sums.first[at], sums.last[at] = day, NO_FIRST, NO_LAST
        if keywords == 0:
            untagged[user] = at
        sums.records[at] += rows.records[row]
        if has_times:
            sums.first[at], sums.last[at] = min(sums.first[at], rows.first[row]), max(sums.last[at], rows.last[row])
    return count
