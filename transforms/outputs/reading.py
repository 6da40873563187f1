"""Reading the parts of a result again, and writing them without some rows."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import OutputFormat

Row = dict[str, Any]


def parts_of(folder: str, dataset: str) -> list[str]:
    files = storage.file_system(folder).walk(f"{folder}/{dataset}", hidden=False)
    return sorted(file.path for file in files if file.path.rpartition("/")[2].startswith("part-"))


def rows_in(path: str, columns: list[str]) -> Iterator[Row]:
    """Yields a part's rows, with at least those of the columns that it has. Only Parquet gives datetimes."""
    with storage.open_file(path) as stream:
        try:
            if path.endswith(".parquet"):
                yield from (row for batch in _batches(stream, columns) for row in batch.to_pylist())
            else:
                yield from (row for _, row in _lines(stream, path) if row)
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            raise PipelineError(f"{path} is damaged ({type(error).__name__}).") from error


def copy_without(path: str, target: str, columns: list[str], is_unwanted: Callable[[Row], bool]) -> None:
    with storage.open_file(path) as stream, storage.create_file(target) as copy:
        if not path.endswith(".parquet"):
            copy.writelines(data for data, row in _lines(stream, path) if not row or not is_unwanted(row))
            return
        import pyarrow.parquet as pq

        schema = pq.read_schema(stream)
        writer = OutputFormat("parquet").writer(copy, schema)
        for batch in _batches(stream, schema.names):
            rows = batch.select([name for name in columns if name in schema.names]).to_pylist()
            writer.write(batch.filter(pa.array([not is_unwanted(row) for row in rows], pa.bool_())))
        writer.finish()


def _batches(stream: BinaryIO, columns: list[str]) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(stream, page_checksum_verification=True)
    yield from file.iter_batches(10_000, columns=[name for name in columns if name in file.schema_arrow.names])


def _lines(stream: BinaryIO, path: str) -> Iterator[tuple[bytes, Row | None]]:
    """Yields the bytes of each row, with the row. A header comes with None."""
    if not path.endswith(".csv"):
        yield from ((line, json.loads(line)) for line in stream)
        return
    row_bytes = io.BytesIO()

    def recorded_lines() -> Iterator[str]:
        for line in stream:
            row_bytes.write(line)
            yield line.decode()

    csv.field_size_limit(1 << 30)
    names: list[str] = []
    for cells in csv.reader(recorded_lines()):
        if names:
            yield row_bytes.getvalue(), _from_cells(dict(zip(names, cells, strict=True)))
        else:
            yield row_bytes.getvalue(), None
            names = [cell.removeprefix("\ufeff") for cell in cells]
        row_bytes.seek(0)
        row_bytes.truncate()


def _from_cells(cells: dict[str, str]) -> Row:
    row: Row = {name: unguarded(cell) for name, cell in cells.items()}
    if "categories" in row:
        row["categories"] = json.loads(row["categories"])
        # Labels are joined with |, which a category's own name may hold.
        joined_labels = f"|{row['labels']}|"
        names = [entry["category"] for entry in row["categories"]]
        row["labels"] = [name for name in names if f"|{name}|" in joined_labels]
    return row
