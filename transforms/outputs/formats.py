"""Writers that put Arrow batches on a stream, one for each output format."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import bytes_and_offsets
from beam_pipeline.transforms.core.queries import decoded
from beam_pipeline.transforms.core.spreadsheet import ROWS_AT_ONCE, guarded
from beam_pipeline.transforms.outputs.jsontext import (
    is_long_list,
    iso_times,
    json_lines,
    json_pieces,
    long_json_line,
    long_rows_apart,
    to_json,
)
from beam_pipeline.transforms.sequencefile.vectors import VECTOR, encode_vectors
from beam_pipeline.transforms.sequencefile.writables import STRING_TUPLE, TEXT, encode_text, encode_tuples
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter

_ROW_GROUP_BYTES = 16 * limits.MIB
_PAGE_BYTES = limits.MIB // 4  # A page this small is compressed while it is still in the processor's cache.
# Most values of these are new to their row group, so a dictionary would only cost time.
_UNREPEATED = ("text", "id", "term", "user")
VECTOR_SIZE = b"beam_pipeline.vector_size"  # A key in the metadata of a batch of vectors.


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def finish(self) -> None: ...


@dataclass(frozen=True)
class OutputFormat:
    name: str
    compression: Compression = Compression()  # noqa: RUF009 (it is a tuple)
    named_vectors: bool = False
    sequential_vectors: bool = False

    def writer(self, stream: BinaryIO, schema: pa.Schema) -> Writer:
        if self.name == "sequencefile":
            return _Vectors(stream, self) if "indices" in schema.names else _Documents(stream, schema, self.compression)
        if self.name == "tsv":
            return _Tsv(stream, schema)
        if self.name == "arrow":
            return _Arrow(stream, schema)
        return RECORD_FORMATS[self.name](stream, schema)


def write_table(stream: BinaryIO, format_name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Writes one whole file, and gives the number of its rows."""
    writer = OutputFormat(format_name).writer(stream, schema)
    rows = 0
    for batch in batches:
        writer.write(batch)
        rows += len(batch)
    writer.finish()
    return rows


def parquet_bytes(table: pa.RecordBatch) -> bytes:
    """Writes a table with plain strings. A dictionary would be written whole, with values that no row uses."""
    stream = io.BytesIO()
    slices = (decoded(table.slice(start, ROWS_AT_ONCE)) for start in range(0, len(table), ROWS_AT_ONCE))
    write_table(stream, "parquet", decoded(table[:0]).schema, slices)
    return stream.getvalue()


class _JsonLines:
    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self._stream = stream

    def write(self, batch: pa.RecordBatch) -> None:
        for rows, is_long in long_rows_apart(batch):
            for piece in long_json_line(rows) if is_long else [json_lines(rows)]:
                self._stream.write(piece)

    def finish(self) -> None:
        pass


class _Csv:
    """CSV for Excel, which needs the BOM to read UTF-8."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self._stream = stream
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow(guarded(pa.array(schema.names, pa.string())).to_pylist())
        stream.write(header.getvalue().encode("utf-8-sig"))

    def write(self, batch: pa.RecordBatch) -> None:
        for rows, is_long in long_rows_apart(batch):
            for piece in _long_csv_line(rows) if is_long else [_csv_lines(rows)]:
                self._stream.write(piece)

    def finish(self) -> None:
        pass


class _Tsv:
    """Flat tables. A user's name may hold a tab or a line break, so such a cell is quoted as in CSV."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self._stream = stream
        stream.write(("\t".join(schema.names) + "\n").encode())

    def write(self, batch: pa.RecordBatch) -> None:
        cells = [_quoted_where_needed(_cells(column).cast(pa.string()).fill_null("")) for column in batch.columns]
        lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, "\t"), "\n", "")
        self._stream.write(bytes_and_offsets(lines)[0].data)

    def finish(self) -> None:
        pass


def _quoted_where_needed(cells: pa.Array) -> pa.Array:
    needs_quotes = pc.or_(pc.invert(pc.utf8_is_printable(cells)), pc.match_substring(cells, '"'))
    if not needs_quotes.true_count:
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _csv_lines(batch: pa.RecordBatch) -> pa.Buffer:
    import pyarrow.csv

    cells = pa.record_batch(list(map(_cells, batch.columns)), batch.schema.names)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue()


def _long_csv_line(row: pa.RecordBatch) -> Iterator[bytes]:
    for number, column in enumerate(row.columns):
        if number:
            yield b","
        if is_long_list(column).any() and column.type != pa.list_(pa.string()):
            yield b'"'
            yield from (piece.replace(b'"', b'""') for piece in json_pieces(column))
            yield b'"'
        else:
            yield _csv_lines(row.select([number]))[:-1]
    yield b"\n"


def _cells(column: pa.Array) -> pa.Array:
    if column.type == pa.list_(pa.string()):
        column = pc.binary_join(column, "|")
    elif pa.types.is_nested(column.type):
        column = to_json(column)
    if pa.types.is_timestamp(column.type):
        return iso_times(column)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column if is_number else guarded(column.cast(pa.string()))


class _Parquet:
    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        repeated = [field for field in schema if field.name not in _UNREPEATED or pa.types.is_dictionary(field.type)]
        leaves = [leaf for field in repeated for leaf in _string_leaves(field.name, field.type)]
        ordered = [name for name in schema.names if name == "time"]
        self._writer = pq.ParquetWriter(
            stream,
            schema,
            use_dictionary=leaves,
            write_statistics=ordered,
            store_schema=False,
            write_page_checksum=True,
            write_batch_size=4096,
            data_page_size=_PAGE_BYTES,
        )
        self._row_group: list[pa.RecordBatch] = []
        self._size = 0

    def write(self, batch: pa.RecordBatch) -> None:
        # A dictionary that follows another in its row group would be written out as plain values.
        if batch.nbytes >= _ROW_GROUP_BYTES:
            self._write_row_group()
        self._row_group.append(batch)
        self._size += batch.nbytes
        if self._size >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def _write_row_group(self) -> None:
        if self._row_group:
            self._writer.write_table(pa.Table.from_batches(self._row_group))
        self._row_group = []
        self._size = 0

    def finish(self) -> None:
        self._write_row_group()
        self._writer.close()


def _string_leaves(path: str, kind: pa.DataType) -> list[str]:
    if pa.types.is_list(kind):
        return _string_leaves(path + ".list.element", kind.value_type)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in _string_leaves(f"{path}.{field.name}", field.type)]
    return [path] if pa.types.is_string(kind) or pa.types.is_dictionary(kind) else []


class _Documents:
    """A SequenceFile of ids, with their tokens or else their texts."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema, compression: Compression) -> None:
        self._has_tokens = "tokens" in schema.names
        self._writer = SequenceFileWriter(stream, TEXT, STRING_TUPLE if self._has_tokens else TEXT, compression)

    def write(self, batch: pa.RecordBatch) -> None:
        values = encode_tuples(batch["tokens"]) if self._has_tokens else map(encode_text, batch["text"].to_pylist())
        for key, value in zip(batch["id"].to_pylist(), values, strict=True):
            self._writer.append(encode_text(key), value)

    def finish(self) -> None:
        self._writer.finish()


class _Vectors:
    def __init__(self, stream: BinaryIO, settings: OutputFormat) -> None:
        self._writer = SequenceFileWriter(stream, TEXT, VECTOR, settings.compression)
        self._layout = settings.named_vectors, settings.sequential_vectors

    def write(self, batch: pa.RecordBatch) -> None:
        vectors = encode_vectors(batch, int(batch.schema.metadata[VECTOR_SIZE]), *self._layout)
        for key, value in zip(batch["id"].to_pylist(), vectors, strict=True):
            self._writer.append(encode_text(key), value)

    def finish(self) -> None:
        self._writer.finish()


class _Arrow:
    """Arrow's stream format, for batches that the same run reads again."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self._writer = pa.ipc.new_stream(stream, schema)

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)

    def finish(self) -> None:
        self._writer.close()


RECORD_FORMATS: dict[str, Callable[[BinaryIO, pa.Schema], Writer]] = {
    "jsonl": _JsonLines,
    "parquet": _Parquet,
    "csv": _Csv,
}
