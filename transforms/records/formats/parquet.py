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
        """A piece has the row groups that start in it."""
        path, spec = self.path, self.spec
        try:
            file = pq.ParquetFile(self.stream, page_checksum_verification=True)
            routes = {field: _route(field, file.schema_arrow, path) for field in spec.fields}
            position = offset = 0
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                if start <= offset < end and group.num_rows:
                    size = int(np.clip(CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1), 1, 16_384))
                    names = list(dict.fromkeys(route[0] for route in routes.values()))
                    done = position
                    for batch in file.iter_batches(size, [index], names, use_threads=False):
                        rows = Rows(path, np.arange(done, done + len(batch)), partial(_as_json, batch))
                        yield rows, _fields(batch, routes, rows, spec)
                        done += len(batch)
                    if done != position + group.num_rows:
                        raise OSError("A row group does not have the number of rows that it states.")
                position += group.num_rows
                offset += sum(group.column(column).total_compressed_size for column in range(group.num_columns))
            if position != file.metadata.num_rows:
                raise OSError("Its row groups do not add up to the number of rows that it states.")
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            cause = "" if spec.private else " ".join(str(error).split())
            raise PipelineError(f"{path} cannot be read as Parquet; it may be cut short or corrupt. {cause}") from None


def _route(field: Field, schema: pa.Schema, path: str) -> list[str]:
    if isinstance(field, int):
        steps = schema.names[field - 1 : field] or [str(field)]
    else:
        steps = [field] if field in schema.names else field.split(".")
    route: list[str] = []
    kind = pa.struct(schema)
    for step in steps:
        names = [child.name for child in kind] if pa.types.is_struct(kind) else []
        if (index := find_name(step, names, path)) is None:
            raise MissingFieldError(path, field, (".".join([*route, name]) for name in names))
        route.append(names[index])
        kind = kind[index].type
    if pa.types.is_nested(kind):
        raise PipelineError(f"{path}: the field {field!r} is {kind}, not text.")
    return route


def _as_json(batch: pa.RecordBatch, row: int) -> bytes:
    columns = zip(batch.schema.names, batch.slice(row, 1).columns, strict=True)
    values = {name: (one if _is_valid(one) else one.cast(pa.binary()))[0].as_py() for name, one in columns}
    return json.dumps(values, default=str).encode()


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _fields(batch: pa.RecordBatch, routes: dict[Field, list[str]], rows: Rows, spec: InputSpec) -> Fields:
    fields, undecodable = {}, np.zeros(len(batch), bool)
    for field, (first, *rest) in routes.items():
        column = nested(batch[first], rest)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if not _is_valid(column):  # nothing makes a writer check its strings
            column = column.cast(pa.binary())
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):  # as Impala stores strings
            text, bad = to_utf8(Spans.of(column.fill_null(b"").to_pylist()), spec.encoding)
            column, undecodable = text.strings(), undecodable | bad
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
    if pa.types.is_floating(column.type):  # pandas stores whole numbers so, once one is missing
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(integers, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    return column.cast(pa.string())
