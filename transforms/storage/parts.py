"""Reading the Parquet, JSON Lines and CSV files that a job wrote."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError

Row = dict[str, Any]
_PIECE_BYTES = 16 * limits.MIB
_MATCH_NAMES = [f"matches.list.element.{name}" for name in ("keyword", "title", "category")]
_CSV_CELL = rb'(?:(?:"[^"]*+")++|[^,"\n]*+),'


def parts_of(folder: str, dataset: str) -> list[str]:
    """Gives the paths of a dataset's part files, such as those of `profiles`, in order."""
    files = storage.file_system(folder).walk(f"{folder}/{dataset}", hidden=False)
    return sorted(file.path for file in files if file.path.rpartition("/")[2].startswith("part-"))


def batches_in(path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yields some columns of a Parquet or JSON Lines file. For a damaged file it raises Arrow's own errors."""
    from pyarrow import json as arrow_json

    with storage.open_file(path) as stream:
        if path.endswith(".parquet"):
            yield from (batch.cast(schema) for batch in parquet_batches(stream, schema.names))
            return
        parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        while block := stream.read(_PIECE_BYTES) + stream.readline():
            if block.strip():
                reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block))
                yield from arrow_json.read_json(pa.BufferReader(block), reading, parsing).to_batches()


def rows_in(path: str, columns: list[str]) -> Iterator[Row]:
    """Yields a part's rows, with at least those of the columns that it has. The cells of CSV stay text.

    A row's `matches` can be far larger than its text, and are not read from JSON or CSV.
    """
    with storage.open_file(path) as stream:
        try:
            if path.endswith(".parquet"):
                yield from (row for batch in parquet_batches(stream, columns) for row in batch.to_pylist())
            else:
                yield from (row for _, row in stored_rows(stream, path) if row)
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            raise PipelineError(f"{path} is damaged ({type(error).__name__}).") from error


def parquet_file(stream: BinaryIO) -> Any:
    """The names in `matches` come dictionary encoded, since one row may have millions."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(stream)
    encoded = [column.path for column in metadata.schema if column.path in _MATCH_NAMES]
    # Arrow reads ahead in a thread of its own, which aborts the process if it calls into Python during the exit.
    return pq.ParquetFile(
        stream, metadata=metadata, page_checksum_verification=True, read_dictionary=encoded, pre_buffer=False
    )


def parquet_batches(stream: BinaryIO, columns: list[str]) -> Iterator[pa.RecordBatch]:
    file = parquet_file(stream)
    present = [name for name in columns if name in file.schema_arrow.names]
    for group in range(file.num_row_groups):  # Arrow cannot read a nested dictionary across row groups.
        yield from file.iter_batches(10_000, [group], present, use_threads=False)


def stored_rows(stream: BinaryIO, path: str) -> Iterator[tuple[Iterable[bytes], Row | None]]:
    """Yields the bytes of each row, with the row. A header comes with None. Take the bytes before the next row."""
    is_csv = path.endswith(".csv")
    names: list[str] = []
    if is_csv:
        csv.field_size_limit(1 << 30)
        header = stream.readline()
        names = next(csv.reader([header.decode("utf-8-sig")]))
        yield [header], None
    has_matches = names[-1:] == ["matches"]
    other_cells = re.compile(b"(?:%b){%d}" % (_CSV_CELL, max(len(names) - 1, 0)))

    def without_matches(data: bytes) -> bytes | None:
        """Gives a whole row with no matches, once the data reaches them. They are the last column."""
        if is_csv:
            cells = other_cells.match(data) if has_matches else None
            return cells[0] if cells else None
        end = data.find(b',"matches":[')
        return data[:end] + b"}" if end >= 0 else None

    while first := stream.readline(_PIECE_BYTES):
        pieces = _pieces_of_row(first, stream, is_csv)
        data = b""
        head = None
        for piece in pieces:
            data += piece
            if head := without_matches(data):
                break
        text = (head or data).decode()
        row = dict(zip(names, map(unguarded, next(csv.reader([text]))), strict=True)) if is_csv else json.loads(text)
        yield chain([data], pieces), row
        for _ in pieces:
            pass


def _pieces_of_row(piece: bytes, stream: BinaryIO, is_csv: bool) -> Iterator[bytes]:
    """Yields a row in pieces of bounded size. In CSV, a line break between quotes does not end it."""
    quotes = 0
    while piece:
        lines = bytearray()
        while piece and len(lines) < _PIECE_BYTES:
            lines += piece
            quotes += piece.count(b'"') if is_csv else 0
            if piece.endswith(b"\n") and not quotes % 2:
                yield bytes(lines)
                return
            piece = stream.readline(_PIECE_BYTES)
        yield bytes(lines)
    if not lines.endswith(b'"' if is_csv else b"}") or quotes % 2:
        raise ValueError("The file ends inside a row.")
