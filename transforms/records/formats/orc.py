"""ORC input, shared out by stripe."""

import functools
import io
import os
import re
from collections.abc import Iterator
from importlib import resources

import numpy as np
import pyarrow as pa
from pyarrow import orc

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.typed import Route, Routes, TypedFormat, batch_rows
from beam_pipeline.transforms.records.spec import Field

# Arrow does not tell how many rows the stripes before have, so a position is the stripe's number and then the row's.
_POSITIONS_PER_STRIPE = 10**9
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_SYSTEM_ZONES = "/usr/share/zoneinfo"


class Orc(TypedFormat):
    name = "ORC"

    def open(self) -> pa.Schema:
        if not os.path.isdir(_SYSTEM_ZONES):  # The library looks up the writer's zone, and slim images have none.
            os.environ.setdefault("TZDIR", str(resources.files("tzdata") / "zoneinfo"))
        self._size = self.stream.seek(0, io.SEEK_END)
        self._file = orc.ORCFile(self.stream)
        schema = self._file.schema
        if schema.names == _ACID_COLUMNS:
            raise PipelineError(
                f"{self.path} belongs to a transactional (ACID) Hive table, whose files also hold rows that were "
                "since changed or deleted. Export it with INSERT OVERWRITE DIRECTORY '...' STORED AS ORC SELECT ..., "
                "and read that."
            )
        self._root = pa.field("", pa.struct(schema))
        return schema

    def cuts(self, wanted: list[int]) -> list[int]:
        """Stripes are few. Even cuts could leave every second piece empty, and with it one of two workers."""
        with self.naming_damage():
            self.open()
        pieces = np.array_split(np.arange(self._file.nstripes), len(wanted) + 1)
        return [self._offset_of(int(stripes[0])) for stripes in pieces[1:] if len(stripes)]

    def _offset_of(self, stripe: int) -> int:
        """Stripes are of about one size, so each is given an even share of the file."""
        return int(stripe * self._size // self._file.nstripes)

    def column(self, field: Field, route: Route, batch: pa.RecordBatch) -> pa.Array:
        column = super().column(field, route, batch)
        if not route.keys:
            stored = functools.reduce(lambda parent, name: parent.type.field(name), route.names, self._root)
            if (stored.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz":  # It is stored as a number.
                return column.cast(pa.timestamp("us"))
        return column

    def batches(self, routes: Routes, start: int, end: int) -> Iterator[tuple[Array, pa.RecordBatch]]:
        names = list(dict.fromkeys(".".join(route.names) for route in routes.values()))
        count = self._file.nstripes
        stripes = [index for index in range(count) if start <= self._offset_of(index) < end]
        rows = 0
        for index in stripes:
            stripe = self._stripe(index, names)
            size = batch_rows(len(stripe), stripe.nbytes)
            for first in range(0, len(stripe), size):
                batch = stripe.slice(first, size)
                if len(batch) < len(stripe):  # A slice would keep the whole stripe alive while the next is read.
                    batch = pa.concat_batches([batch])
                yield np.arange(first, first + len(batch)) + index * _POSITIONS_PER_STRIPE, batch
            rows += len(stripe)
            del stripe
        if len(stripes) == count and rows != self._file.nrows:
            raise OSError("Its stripes do not add up to the number of rows that it states.")

    def _stripe(self, index: int, names: list[str]) -> pa.RecordBatch:
        try:
            return self._file.read_stripe(index, names)
        except pa.ArrowCapacityError:
            raise PipelineError(
                f"{self.path} has a stripe with more than 2 GiB in one column. Write it with a smaller orc.stripe.size."
            ) from None
        except pa.ArrowInvalid as error:
            if not re.search("timestamp .* out of range", str(error)):
                raise
            raise PipelineError(
                f"{self.path} has a timestamp outside the years 1678 to 2261, which cannot be read from ORC. "
                "Export that column as a string, or the table as Parquet."
            ) from None
