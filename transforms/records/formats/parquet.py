"""Parquet input, shared out by row group."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.records.formats.typed import Route, Routes, TypedFormat, batch_rows, follow
from beam_pipeline.transforms.records.spec import Field


class Parquet(TypedFormat):
    name = "Parquet"

    def open(self) -> pa.Schema:
        self._file = self._opened()
        return self._file.schema_arrow

    def _opened(self, **options: object) -> pq.ParquetFile:
        return pq.ParquetFile(self.stream, page_checksum_verification=True, arrow_extensions_enabled=True, **options)

    def column(self, field: Field, route: Route, batch: pa.RecordBatch) -> pa.Array:
        column = super().column(field, route, batch)
        if field in self._spelt_fields:
            return _spelt(column, super().column(field, route, self._exact_batch))
        if field in self._utc_fields:
            return column.cast(pa.timestamp(column.type.unit, "UTC"))
        return column

    def _prepare_times(self, routes: Routes) -> None:
        """Finds the fields that are INT96. Spark and Hive write that in UTC, and Impala in local time."""
        self._exact = self._file
        coarse = self._opened(metadata=self._file.metadata, coerce_int96_timestamp_unit="ms")
        empty = [pa.RecordBatch.from_pylist([], file.schema_arrow) for file in (self._exact, coarse)]
        # The option changes no other type.
        int96 = [field for field, route in routes.items() if len({follow(route, one).type for one in empty}) > 1]
        if int96:
            self._file = coarse  # In nanoseconds, the years after 2262 would wrap.
        self._spelt_fields = [field for field in int96 if (field,) != self.spec.time_fields]
        is_local = (self._file.metadata.created_by or "").lower().startswith("impala")
        self._utc_fields = [] if is_local else int96

    def batches(self, routes: Routes, start: int, end: int) -> Iterator[tuple[Array, pa.RecordBatch]]:
        self._prepare_times(routes)
        metadata = self._file.metadata
        names = list(dict.fromkeys(route.names[0] for route in routes.values()))
        first_row = 0
        offset = 0
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            if start <= offset < end and group.num_rows:
                yield from self._row_group(index, first_row, names)
            first_row += group.num_rows
            offset += sum(group.column(column).total_compressed_size for column in range(group.num_columns))
        if first_row != metadata.num_rows:
            raise OSError("Its row groups do not add up to the number of rows that it states.")

    def _row_group(self, index: int, first_row: int, names: list[str]) -> Iterator[tuple[Array, pa.RecordBatch]]:
        group = self._file.metadata.row_group(index)
        size = batch_rows(group.num_rows, group.total_byte_size)
        next_row = first_row
        exact = self._exact.iter_batches(size, [index], names, use_threads=False) if self._spelt_fields else None
        for batch in self._file.iter_batches(size, [index], names, use_threads=False):
            self._exact_batch = next(exact) if exact else batch
            yield np.arange(next_row, next_row + len(batch)), batch
            next_row += len(batch)
        if next_row != first_row + group.num_rows:
            raise OSError("A row group does not have the number of rows that it states.")


def _spelt(milliseconds: pa.Array, nanoseconds: pa.Array) -> pa.Array:
    """Spells times to the nanosecond, or to the millisecond where the count of nanoseconds has wrapped."""
    has_wrapped = pc.not_equal(pc.year(milliseconds), pc.year(nanoseconds))
    return pc.if_else(has_wrapped, milliseconds.cast(pa.string()), nanoseconds.cast(pa.string()))
