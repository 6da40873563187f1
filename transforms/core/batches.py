"""What a batch carries beside its rows: labels, and the columns that only the jobs use.

A label is a small named tuple of plain values. It is kept in the schema's metadata, which filters and coders leave in
place. Labels are how a side input reaches the steps that work on batches. It joins the work item before any record is
read, and each batch carries it from there. Those steps then need no side input of their own, so Flink keeps them in the
reader's stage.
"""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

Label = tuple[Any, ...]
SomeLabel = TypeVar("SomeLabel", bound=Label)

# The reader adds this column: a random-looking number from 0 to 2**63, fixed by the row's file and its place there.
# Samples and examples take the lowest numbers, so they do not depend on how the work was shared out.
ROW_HASH = "_row_hash"
# Under `since`, `until` or `extensions`, this column says why a record must stay untagged, or else is null.
LEFT_OUT = "_left_out"
# Tagging adds this one: the index's number for each match, which is quicker to count than its names.
ENTRIES = "_entries"
# A batch has this one if a log's last line is in it and lacks a line break. There it holds the log's hash.
HALF_LINE = "_half_line"
JOB_COLUMNS = (ROW_HASH, LEFT_OUT, ENTRIES, HALF_LINE)


def _key_of(kind: type) -> bytes:
    return f"beam_pipeline.{kind.__name__}".encode()


def labelled(batch: pa.RecordBatch, labels: Iterable[Label | None]) -> pa.RecordBatch:
    """Gives the batch with these labels, in place of any of the same kinds. A None is passed over."""
    added = {_key_of(type(label)): json.dumps(label) for label in labels if label is not None}
    return batch.replace_schema_metadata((batch.schema.metadata or {}) | added)


def label_of(batch: pa.RecordBatch, kind: type[SomeLabel]) -> SomeLabel | None:
    stored = (batch.schema.metadata or {}).get(_key_of(kind))
    return None if stored is None else kind(*json.loads(stored))


class Origin(NamedTuple):
    """The label that says where a batch came from."""

    part: int = 0  # The work item or the bucket of users, whose batches go to one part file.
    sequence: int = 0  # Its place among those batches.
    input_bytes: int = 0  # How much of the input it stands for.
    all_input_bytes: int = 0
    gathered: bool = False  # Whether it was made from single records, so that the answer must be single too.

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Origin":
        return label_of(batch, cls) or cls()

    def stamp(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return labelled(batch, [self])


def slices_of(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    """Cuts a batch into equal runs of rows, of about this many bytes at most. They share out its input bytes."""
    count = min(math.ceil(batch.nbytes / size), len(batch))
    if count <= 1:
        yield batch
        return
    origin = Origin.of(batch)
    for start, end in pairwise(len(batch) * nth // count for nth in range(count + 1)):
        share = origin.input_bytes * end // len(batch) - origin.input_bytes * start // len(batch)
        yield origin._replace(input_bytes=share).stamp(batch[start:end])


def batch_to_bytes(batch: pa.RecordBatch) -> bytes:
    """Encodes a batch as Arrow IPC. Unlike a pickle, that holds only the rows of a slice."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def batch_from_bytes(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
