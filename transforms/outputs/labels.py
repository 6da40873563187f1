"""Reading only the users and labels of a part of profiles/. Arrow skips the details, which are most of its bytes."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.reading import parquet_batches, rows_in

_COLUMNS = ["user", "labels"]
_BLOCK_BYTES = 16 * limits.MIB


def labels_in(path: str, categories: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields each user with each of their labels. `categories` are all those of the result."""
    is_csv = path.endswith(".csv")
    if is_csv and any("|" in category for category in categories):  # Only the details tell such labels apart.
        yield from ((row["user"], label) for row in rows_in(path, _COLUMNS) for label in row["labels"])
        return
    with storage.open_file(path) as stream:
        try:
            if is_csv:
                yield from _labels_in_csv(stream)
                return
            for batch in parquet_batches(stream, _COLUMNS) if path.endswith(".parquet") else _json_batches(stream):
                users = batch["user"].take(pc.list_parent_indices(batch["labels"]))
                yield from zip(users.to_pylist(), batch["labels"].flatten().to_pylist(), strict=True)
        except (pa.ArrowException, OSError) as error:
            raise PipelineError(f"{path} is damaged ({type(error).__name__}). Restore it, or tag again.") from error


def _json_batches(stream: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow import json

    schema = pa.schema({"user": pa.string(), "labels": pa.list_(pa.string())})
    parsing = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    while block := stream.read(_BLOCK_BYTES) + stream.readline():
        reading = json.ReadOptions(use_threads=False, block_size=len(block))
        yield from json.read_json(pa.BufferReader(block), reading, parsing).to_batches()


def _labels_in_csv(stream: BinaryIO) -> Iterator[tuple[str, str]]:
    from pyarrow import csv

    reading = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)
    converting = csv.ConvertOptions(include_columns=_COLUMNS, column_types=dict.fromkeys(_COLUMNS, pa.string()))
    for batch in csv.open_csv(stream, reading, csv.ParseOptions(newlines_in_values=True), converting):
        for user, labels in zip(batch["user"].to_pylist(), batch["labels"].to_pylist(), strict=True):
            if labels:
                yield from ((unguarded(user), label) for label in unguarded(labels).split("|"))
