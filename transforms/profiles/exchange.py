"""How partial counts reach the worker that merges their bucket of users."""

import math
import uuid
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.batches import Origin, batch_from_bytes, batch_to_bytes
from beam_pipeline.transforms.profiles.counts import Counts

_INPUT_BYTES_PER_BUCKET = 128 * limits.MIB
_MOST_BUCKETS = 4096
_INPUT_BYTES_PER_ROW = 150  # about as much log as makes one row of counts


class SpilledCounts(NamedTuple):
    path: str
    offset: int
    size: int


def bucket_count(input_bytes: int, earlier_rows: int, workers: int) -> int:
    input_bytes += earlier_rows * _INPUT_BYTES_PER_ROW
    return min(workers * math.ceil(max(input_bytes, 1) / workers / _INPUT_BYTES_PER_BUCKET), _MOST_BUCKETS)


@dataclass(frozen=True)
class Exchange:
    """With a `spill_folder` the counts go by disk, for a runner that keeps its whole shuffle in memory."""

    buckets: int = 256
    spill_folder: str | None = None

    def send(self, counts: pa.RecordBatch) -> list[tuple[int, bytes | SpilledCounts]]:
        origin, parts = Origin.of(counts), Counts.from_batch(counts).by_bucket(self.buckets)
        packed = ((bucket, batch_to_bytes(origin.stamp(part.to_batch()))) for bucket, part in parts)
        if not self.spill_folder:
            return list(packed)
        path, offset = f"{self.spill_folder}/counts-{uuid.uuid4().hex}", 0
        addresses: list[tuple[int, bytes | SpilledCounts]] = []
        with storage.create_file(path) as stream:
            for bucket, data in packed:
                addresses.append((bucket, SpilledCounts(path, offset, len(data))))
                stream.write(data)
                offset += len(data)
        return addresses


def receive(sent: bytes | SpilledCounts) -> pa.RecordBatch:
    if isinstance(sent, bytes):
        return batch_from_bytes(sent)
    return batch_from_bytes(storage.file_system(sent.path).read_range(*sent))
