"""What a batch says about itself. It is kept in the schema's metadata, which filters and coders leave in place."""

import json
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

_KEY = b"beam_pipeline.origin"


class Origin(NamedTuple):
    part: int = 0  # the work item or the bucket of users, whose batches go to one part file
    sequence: int = 0  # its place among those batches
    input_bytes: int = 0  # how much of the input it stands for
    all_input_bytes: int = 0
    gathered: bool = False  # whether it was made from single records, so that the answer must be single too

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Origin":
        return cls(*json.loads((batch.schema.metadata or {}).get(_KEY, "[]")))

    def stamp(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.replace_schema_metadata({_KEY: json.dumps(self)})


def slices_of(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    """Equal runs of its rows, of about this many bytes at most. They share out the input that it stands for."""
    origin, count = Origin.of(batch), min(math.ceil(batch.nbytes / size), len(batch))
    if count <= 1:
        yield batch
        return
    for start, end in pairwise(len(batch) * nth // count for nth in range(count + 1)):
        share = origin.input_bytes * end // len(batch) - origin.input_bytes * start // len(batch)
        yield origin._replace(input_bytes=share).stamp(batch[start:end])


def batch_to_bytes(batch: pa.RecordBatch) -> bytes:
    """Arrow IPC. Unlike a pickle, it holds only the rows of a slice."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def batch_from_bytes(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
