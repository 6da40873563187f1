"""Part files. Each attempt writes under a name of its own, and only those that a finished attempt reports count."""

import functools
import io
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import FILE, Context
from beam_pipeline.transforms.outputs.formats import OutputFormat, Writer, write_table
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.storage.parts import parquet_batches, parquet_file, stored_rows

STATE = "state"
LEDGER = "ledger"
TF_VECTORS = "tf-vectors"
TFIDF_VECTORS = "tfidf-vectors"
SCRATCH = "scratch"  # These parts stay in the staging folder, and go with it.
_MAHOUT_STEMS = {TOKENIZED: "part-m", TF_VECTORS: "part-r", TFIDF_VECTORS: "part-r"}


@dataclass(frozen=True)
class Dataset:
    """A folder of parts in the result."""

    name: str
    format: OutputFormat

    def path_of(self, number: int) -> str:
        stem = f"{_MAHOUT_STEMS.get(self.name, 'part')}-{number:05}"
        return f"{self.name}/{stem}" + ("" if self.format.name == "sequencefile" else f".{self.format.name}")


class Part(NamedTuple):
    dataset: Dataset
    order: tuple[Any, int]
    staged_path: str
    checksum: int = 0  # A CRC-32, which only the parts of the state have.
    rows: int = 0
    runs: tuple[tuple[Any, int], ...] = ()  # If the batches had the column FILE: each value in turn, and its rows.


@dataclass
class StagedParts:
    parts: list[Part] = field(default_factory=list)

    def add(self, other: "StagedParts") -> None:
        self.parts += other.parts

    def by_final_path(self, first_number: int = 0) -> dict[str, Part]:
        """Maps each part's path in the result to the part. Parts are numbered in the order of the input.

        An incremental run keeps some older parts until it has finished, so its own start at a higher number.
        """
        by_dataset = defaultdict(list)
        for part in sorted(self.parts, key=lambda part: (part.dataset.name, part.order)):
            by_dataset[part.dataset].append(part)
        return {
            dataset.path_of(number): part
            for dataset, parts in by_dataset.items()
            for number, part in enumerate(parts, 0 if dataset.name == "profiles" else first_number)
        }


class PartWriter:
    """Writes the batches of each work item, or of each bucket of users, to a staged file of their own."""

    def __init__(self, staging: str, dataset: Dataset) -> None:
        self._staging = staging
        self._dataset = dataset
        self._parts: list[Part] = []
        self._open: tuple[BinaryIO, Writer] | None = None
        self._schema = pa.schema([])

    def add(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            context = Context.of(batch)
            self.write(batch, (context.part, context.sequence))

    def write(self, batch: pa.RecordBatch, order: tuple[Any, int]) -> None:
        runs = _runs_in(batch[FILE]) if FILE in batch.schema.names else ()
        batch = batch.drop_columns(FILE) if runs else batch
        # A Parquet writer takes one schema, and the matches of a very long text are dictionary encoded.
        is_other_schema = self._dataset.format.name == "parquet" and not batch.schema.equals(self._schema)
        if not self._open or self._parts[-1].order[0] != order[0] or is_other_schema:
            self._close()
            self._schema = batch.schema
            self._parts.append(Part(self._dataset, order, f"{self._staging}/{self._dataset.name}-{uuid.uuid4().hex}"))
            stream = storage.create_file(self._parts[-1].staged_path)
            stream = cast(BinaryIO, _ChecksummingStream(stream)) if self._dataset.name == STATE else stream
            self._open = stream, self._dataset.format.writer(stream, batch.schema.remove_metadata())
        if len(batch):
            self._open[1].write(batch)
            part = self._parts[-1]
            self._parts[-1] = part._replace(rows=part.rows + len(batch), runs=part.runs + runs)

    def finish(self) -> list[StagedParts]:
        self._close()
        return [StagedParts(self._parts)]

    def _close(self) -> None:
        if self._open:
            stream, writer = self._open
            writer.finish()
            stream.close()
            self._parts[-1] = self._parts[-1]._replace(checksum=getattr(stream, "checksum", 0))
        self._open = None


def _runs_in(values: pa.Array) -> tuple[tuple[Any, int], ...]:
    runs = pc.run_end_encode(values)
    return tuple(zip(runs.values.to_pylist(), np.diff(runs.run_ends, prepend=0).tolist(), strict=True))


def copy_rows(path: str, target: str, are_kept: Iterator[bool]) -> None:
    """Copies those rows of a part for which the iterator gives True. They keep their bytes."""
    with storage.open_file(path) as stream, storage.create_file(target) as copy:
        if not path.endswith(".parquet"):
            for pieces, row in stored_rows(stream, path):
                if not row or next(are_kept):
                    copy.writelines(pieces)
            return
        schema = parquet_file(stream).schema_arrow
        batches = parquet_batches(stream, schema.names)
        write_table(copy, "parquet", schema, (some.filter(np.fromiter(are_kept, bool, len(some))) for some in batches))


def copy_with_sources(path: str, target: str, change: Callable[[str], str]) -> None:
    """Copies a part of rejects/, and changes the `source` of each row."""
    change = functools.cache(change)
    with storage.open_file(path) as stream, storage.create_file(target) as copy:
        for row in map(msgspec.json.decode, stream):
            copy.write(msgspec.json.encode(row | {"source": change(row["source"])}) + b"\n")


class _ChecksummingStream(io.RawIOBase):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.checksum = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._stream.write(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
