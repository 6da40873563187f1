"""Rows of counts, by number, and adding up those of one user, set of keywords and day."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, flat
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
        """Gives one row for each user, set and day."""
        table = pa.table({name: column for name, column in self._asdict().items() if len(column) == len(self.users)})
        keys = ["users", "sets"]
        sums = [("records", "sum")]
        if self.has_times:
            keys.append("days")
            sums += [("first", "min"), ("last", "max")]
        grouped = table.group_by(keys, use_threads=False).aggregate(sums)
        names = ("users", "sets", "records_sum", "days", "first_min", "last_max")
        return CountRows.of(*(flat(grouped[name]).to_numpy() for name in names if name in grouped.column_names))
