"""Rows of counts, by number, and adding up those of one user, set of keywords and day."""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.core.arrays import Array, order_within_groups, run_heads, stable_order
from beam_pipeline.transforms.kernels.counting import NO_FIRST, NO_LAST

NO_DAY = np.iinfo(np.int32).min
_TYPES = (np.int32, np.int32, np.int64, np.int32, np.int64, np.int64)


class CountRows(NamedTuple):
    """Where no record has a time, the last three are empty."""

    users: Array
    sets: Array
    records: Array
    days: Array  # Since 1970.
    first: Array  # In milliseconds.
    last: Array

    @classmethod
    def of(cls, *columns: Array) -> "CountRows":
        """Gives each column its type. Those that are not given are empty."""
        missing = [np.zeros(0)] * (len(_TYPES) - len(columns))
        return cls(*map(np.asarray, [*columns, *missing], _TYPES))

    @property
    def has_times(self) -> bool:
        return len(self.days) > 0

    def take(self, indices: Array) -> "CountRows":
        return CountRows(*(column.take(indices) if len(column) else column for column in self))

    def with_times(self) -> "CountRows":
        if self.has_times:
            return self
        unknown = (np.full(len(self.users), none) for none in (NO_DAY, NO_FIRST, NO_LAST))
        return CountRows.of(self.users, self.sets, self.records, *unknown)

    def added_up(self) -> "CountRows":
        """Gives one row for each user, set and day, in the order of users and then of sets."""
        if self.has_times:
            by_day = stable_order(self.days.astype(np.int64) - self.days.min())
            order = by_day.take(order_within_groups(self.users.take(by_day), self.sets.take(by_day)))
        else:
            order = order_within_groups(self.users, self.sets)
        rows = self.take(order)
        is_head = np.zeros(len(order), bool)
        for key in (rows.users, rows.sets, rows.days):
            is_head[run_heads(key)] = True
        heads = np.flatnonzero(is_head)
        sums = CountRows.of(rows.users.take(heads), rows.sets.take(heads), np.add.reduceat(rows.records, heads))
        if not self.has_times:
            return sums
        first = np.minimum.reduceat(rows.first, heads)
        last = np.maximum.reduceat(rows.last, heads)
        return sums._replace(days=rows.days.take(heads), first=first, last=last)
