"""Reading whole rows of the Parquet, JSON Lines and CSV files that a job wrote, to show them."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.jsontext import LINE_ENDS, json_lines, naming_bad_column
from beam_pipeline.transforms.outputs.reading import parquet_batches


def table_format(path: str) -> str | None:
    """Gives None for a SequenceFile, whatever its name, and for a file that is none of the three."""
    with storage.open_file(path) as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return "parquet"
    extension = path.rpartition(".")[2]
    return extension if extension in _READERS and not magic.startswith(b"SEQ") else None


def json_rows(path: str, format: str) -> Iterator[str]:
    """Yields each row as the line that JSON Lines has for it. The cells of CSV stay text."""
    with storage.open_file(path) as stream:
        try:
            yield from _READERS[format](stream)
        except PipelineError:
            raise
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            raise _damaged(path, format, error) from error


def count_rows(path: str, format: str) -> int:
    if format != "parquet":
        return sum(1 for _ in json_rows(path, format))
    import pyarrow.parquet as pq

    with storage.open_file(path) as stream:
        try:
            return int(pq.read_metadata(stream).num_rows)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, format, error) from error


def json_line(row: object) -> str:
    return json.dumps(row, ensure_ascii=False, separators=(",", ":")).translate(LINE_ENDS)


def _damaged(path: str, format: str, error: Exception) -> PipelineError:
    return PipelineError(f"{path} is damaged, or is not {format} as a job writes it ({type(error).__name__}).")


def _parquet_rows(stream: BinaryIO) -> Iterator[str]:
    import pyarrow.parquet as pq

    for batch in parquet_batches(stream, pq.read_schema(stream).names):
        with naming_bad_column(batch):
            lines = str(json_lines(batch), "utf-8")
        yield from lines.split("\n")[:-1]


def _jsonl_rows(stream: BinaryIO) -> Iterator[str]:
    for line in stream:
        if text := line.decode("utf-8-sig").strip():
            if not isinstance(json.loads(text), dict):
                raise ValueError("A row is an object.")
            yield text


def _csv_rows(stream: BinaryIO) -> Iterator[str]:
    csv.field_size_limit(1 << 30)
    rows = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", newline=""), strict=True)
    names = list(map(unguarded, next(rows, [])))
    return (json_line(dict(zip(names, map(unguarded, cells), strict=True))) for cells in rows if cells)


_READERS: dict[str, Callable[[BinaryIO], Iterator[str]]] = {
    "parquet": _parquet_rows,
    "jsonl": _jsonl_rows,
    "csv": _csv_rows,
}
