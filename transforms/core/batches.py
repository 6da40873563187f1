"""What a batch carries beside its rows: its context, and the columns that only the jobs use.

The context is how a side input reaches the steps that work on batches. It joins the work item before any record is
read, and each batch carries it from there. Those steps then need no side input of their own, so Flink keeps them in the
reader's stage. It is kept in the schema's metadata, which filters and coders leave in place.
"""

import json
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

_CONTEXT_KEY = b"beam_pipeline.context"

# The reader adds this column: a random-looking number from 0 to 2**63, fixed by the row's file and its place there.
# Samples and examples take the lowest numbers, so they do not depend on how the work was shared out.
ROW_HASH = "_row_hash"
# Under `since`, `until`, `extensions` or `where`, this column says why a record is left out, or else is null.
# Such a record stays untagged, and enters no profile.
LEFT_OUT = "_left_out"
OUTSIDE_PERIOD, OTHER_EXTENSION, FILTERED, FORGOTTEN = 1, 2, 3, 4
# Tagging adds this one: the index's number for each match, which is quicker to count than its names.
ENTRIES = "_entries"
# In an incremental run, this is the number that the record's file has in the ledger.
FILE = "_file"
JOB_COLUMNS = (ROW_HASH, LEFT_OUT, ENTRIES)


class Staged(NamedTuple):
    """The address of a large object in the staging folder, which `open_staged` maps."""

    path: str
    checksum: str  # This covers its pickle, so whoever can write to the folder cannot make a worker run their code.


class Context(NamedTuple):
    """What the steps on batches know of their run, and of where a batch came from.

    `Context.of(batch).keywords` leads to the run's keyword index, and `Context(part=3).stamp(batch)` marks a batch as
    one of work item 3.
    """

    # The plan decides these, and they are the same for all batches of a run.
    keywords: Staged | None = None  # The `KeywordIndex`, or the `KeywordWords` of a job that tokenizes.
    vectorizer: Staged | None = None
    update: Staged | None = None  # In an incremental run, its `Update`.
    buckets: int = 256  # How many buckets of keys the partial sums are added up in.
    spill_folder: str | None = None  # Partial sums go by this folder, for a runner that keeps its shuffle in memory.

    part: int = 0  # The work item or the bucket, whose batches go to one part file.
    sequence: int = 0  # The batch's place among those batches.
    input_bytes: int = 0  # How much of the input it stands for.
    all_input_bytes: int = 0
    kept_input_bytes: int = 0  # How much more input the result covers, which this run does not read.
    gathered: bool = False  # Whether it was made from single records, so that the answer must be single too.

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Context":
        stored = (batch.schema.metadata or {}).get(_CONTEXT_KEY)
        if stored is None:
            return cls()
        values = json.loads(stored)
        return cls._make(Staged(*value) if isinstance(value, list) else value for value in values)

    def stamp(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.replace_schema_metadata((batch.schema.metadata or {}) | {_CONTEXT_KEY: json.dumps(self)})


def slices_of(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    """Cuts a batch into equal runs of rows, of about this many bytes at most. They share out its input bytes."""
    count = min(math.ceil(batch.nbytes / size), len(batch))
    if count <= 1:
        yield batch
        return
    context = Context.of(batch)
    for start, end in pairwise(len(batch) * nth // count for nth in range(count + 1)):
        share = context.input_bytes * end // len(batch) - context.input_bytes * start // len(batch)
        yield context._replace(input_bytes=share).stamp(batch[start:end])


def batch_to_bytes(batch: pa.RecordBatch) -> bytes:
    """Encodes a batch as Arrow IPC. Unlike a pickle, that holds only the rows of a slice."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def batch_from_bytes(data: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()
