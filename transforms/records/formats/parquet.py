"""Parquet input."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import nested
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format
from beam_pipeline.transforms.records.rows import Fields, Rows, to_utf8, undecodable_reason
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, find_name
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES


class Parquet(Format):
    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        """Yields the rows of the row groups that start between these offsets."""
        try:
            yield from self._read_row_groups(start, end)
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            cause = "" if self.spec.private else " ".join(str(error).split())
            raise PipelineError(
                f"{self.path} cannot be read as Parquet; it may be cut short or corrupt. {cause}"
            ) from None

    def _read_row_groups(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        file = pq.ParquetFile(self.stream, page_checksum_verification=True)
        routes = {field: _route(field, file.schema_arrow, self.path) for field in self.spec.fields}
        first_row = 0
        offset = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            if start <= offset < end and group.num_rows:
                yield from self._read_row_group(file, index, first_row, routes)
            first_row += group.num_rows
            offset += sum(group.column(column).total_compressed_size for column in range(group.num_columns))
        if first_row != file.metadata.num_rows:
            raise OSError("Its row groups do not add up to the number of rows that it states.")

    def _read_row_group(
        self, file: pq.ParquetFile, index: int, first_row: int, routes: dict[Field, list[str]]
    ) -> Iterator[tuple[Rows, Fields]]:
        group = file.metadata.row_group(index)
        rows_per_chunk = CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1)
        batch_rows = int(np.clip(rows_per_chunk, 1, 16_384))
        names = list(dict.fromkeys(route[0] for route in routes.values()))
        next_row = first_row
        for batch in file.iter_batches(batch_rows, [index], names, use_threads=False):
            rows = Rows(self.path, np.arange(next_row, next_row + len(batch)), partial(_as_json, batch))
            yield rows, _fields(batch, routes, rows, self.spec)
            next_row += len(batch)
        if next_row != first_row + group.num_rows:
            raise OSError("A row group does not have the number of rows that it states.")


def _route(field: Field, schema: pa.Schema, path: str) -> list[str]:
    """Returns the names that lead to a field: that of its column, and then those inside any structs."""
    if isinstance(field, int):
        steps = schema.names[field - 1 : field] or [str(field)]
    else:
        steps = [field] if field in schema.names else field.split(".")
    route: list[str] = []
    kind = pa.struct(schema)
    for step in steps:
        names = [child.name for child in kind] if pa.types.is_struct(kind) else []
        index = find_name(step, names, path)
        if index is None:
            raise MissingFieldError(path, field, (".".join([*route, name]) for name in names))
        route.append(names[index])
        kind = kind[index].type
    if pa.types.is_nested(kind):
        raise PipelineError(f"{path}: the field {field!r} is {kind}, not text.")
    return route


def _as_json(batch: pa.RecordBatch, row: int) -> bytes:
    """Returns a row as JSON, which stands for its original bytes in a reject."""
    values = {}
    for name, column in zip(batch.schema.names, batch.slice(row, 1).columns, strict=True):
        readable = column if _is_valid(column) else column.cast(pa.binary())
        values[name] = readable[0].as_py()
    return json.dumps(values, default=str).encode()


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _fields(batch: pa.RecordBatch, routes: dict[Field, list[str]], rows: Rows, spec: InputSpec) -> Fields:
    fields = {}
    undecodable = np.zeros(len(batch), bool)
    for field, (first, *rest) in routes.items():
        column = nested(batch[first], rest)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if not _is_valid(column):  # Nothing makes a writer check its strings.
            column = column.cast(pa.binary())
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):  # Impala stores strings so.
            text, bad = to_utf8(Spans.of(column.fill_null(b"").to_pylist()), spec.encoding)
            column = text.strings()
            undecodable |= bad
        elif not (
            (field,) == spec.time_fields and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
        ):
            column = _as_text(column)
            if (pc.max(pc.binary_length(column)).as_py() or 0) > limits.RECORD_BYTES:
                raise PipelineError(
                    f"{rows.source}: a row from number {rows.positions[0]} on {limits.RECORD_TOO_LARGE}."
                )
        fields[field] = column
    rows.refuse(undecodable, undecodable_reason(spec.encoding))
    return {field: column.filter(~undecodable) for field, column in fields.items()}


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # pandas stores whole numbers so, once one is missing.
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(integers, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    return column.cast(pa.string())
