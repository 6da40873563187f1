"""Parquet input, shared out by row group."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.transforms.records.fields import Wanted
from beam_pipeline.transforms.records.formats.typed import (
    Routes,
    TypedRows,
    batch_rows,
    columns_at,
    follow,
    naming_damage,
    typed_blocks,
    typed_layout,
)
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import OpenFile


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    with naming_damage(file, "Parquet", spec):
        return typed_layout("parquet", _open(file).schema_arrow, file.path, wanted)


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    with naming_damage(file, "Parquet", spec):
        yield from typed_blocks(file, layout, spec, _Reader(file, layout.details, spec).batches(start, end))


def _open(file: OpenFile, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(file.stream, page_checksum_verification=True, arrow_extensions_enabled=True, **options)


class _Reader:
    """Reads some routes of one file. Spark and Hive write INT96 times in UTC, and Impala in local time."""

    def __init__(self, file: OpenFile, routes: Routes, spec: InputSpec) -> None:
        self._routes = routes
        self._spec = spec
        self._names = list(dict.fromkeys(route.names[0] for route in routes.values()))
        self._exact = _open(file)
        coarse = _open(file, metadata=self._exact.metadata, coerce_int96_timestamp_unit="ms")
        empty = [pa.RecordBatch.from_pylist([], one.schema_arrow) for one in (self._exact, coarse)]
        # The option changes no other type.
        int96 = [field for field, route in routes.items() if len({follow(route, one).type for one in empty}) > 1]
        self._file = coarse if int96 else self._exact  # In nanoseconds, the years after 2262 would wrap.
        self._spelt_routes = {field: routes[field] for field in int96 if (field,) != spec.time_fields}
        is_local = (self._file.metadata.created_by or "").lower().startswith("impala")
        self._utc_fields = [] if is_local else [field for field in int96 if field not in self._spelt_routes]

    def batches(self, start: int, end: int) -> Iterator[TypedRows]:
        metadata = self._file.metadata
        first_row = 0
        offset = 0
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            if start <= offset < end and group.num_rows:
                yield from self._row_group(index, first_row)
            first_row += group.num_rows
            offset += sum(group.column(column).total_compressed_size for column in range(group.num_columns))
        if first_row != metadata.num_rows:
            raise OSError("Its row groups do not add up to the number of rows that it states.")

    def _row_group(self, index: int, first_row: int) -> Iterator[TypedRows]:
        group = self._file.metadata.row_group(index)
        size = batch_rows(group.num_rows, group.total_byte_size)
        next_row = first_row
        exact = self._exact.iter_batches(size, [index], self._names, use_threads=False) if self._spelt_routes else None
        for batch in self._file.iter_batches(size, [index], self._names, use_threads=False):
            columns = columns_at(self._routes, batch, self._spec)
            for field, nanoseconds in columns_at(
                self._spelt_routes, next(exact) if exact else batch, self._spec
            ).items():
                columns[field] = _spelt(columns[field], nanoseconds)
            for field in self._utc_fields:
                columns[field] = columns[field].cast(pa.timestamp(columns[field].type.unit, "UTC"))
            yield np.arange(next_row, next_row + len(batch)), batch, columns
            next_row += len(batch)
        if next_row != first_row + group.num_rows:
            raise OSError("A row group does not have the number of rows that it states.")


def _spelt(milliseconds: pa.Array, nanoseconds: pa.Array) -> pa.Array:
    """Spells times to the nanosecond, or to the millisecond where the count of nanoseconds has wrapped."""
    has_wrapped = pc.not_equal(pc.year(milliseconds), pc.year(nanoseconds))
    return pc.if_else(has_wrapped, milliseconds.cast(pa.string()), nanoseconds.cast(pa.string()))
