"""Cutting partial sums into a piece for each bucket of keys, and getting each piece to its bucket's worker.

A piece that goes by the staging folder costs its reader a request. If every work item sent one to every bucket, the
requests would grow with the square of the input. So with many buckets the pieces go in two hops. An item first cuts its
sums by *group* of buckets. A *relay* adds up one group's pieces from a few items, and cuts that sum by bucket. Each hop
reads at most FAN_OUT pieces for each item.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, run_heads, stable_order, string_hashes
from beam_pipeline.transforms.core.batches import Origin, batch_from_bytes, batch_to_bytes, label_of, labelled

FAN_OUT = 64
_MOST_BUCKETS = FAN_OUT * FAN_OUT
_RELAY_BYTES = 16 << 20
_MOST_TIMES_AS_MANY = 16


class Summing(Protocol):
    """Says how one kind of partial sums, held in batches, is cut up and added up."""

    def split(
        self, partial: pa.RecordBatch, buckets_of: Callable[[pa.Array], Array]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Gives the rows of each bucket that has any. `buckets_of` gives the bucket of each of some keys."""

    def add_up(self, partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch: ...


class SpilledPiece(NamedTuple):
    path: str
    offset: int
    size: int


Piece = bytes | SpilledPiece


class Exchange(NamedTuple):
    """The label that says how a batch of partial sums is to be sent.

    With a `spill_folder` the pieces go by disk, for a runner that keeps its whole shuffle in memory.
    """

    buckets: int = 256
    spill_folder: str | None = None

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "Exchange":
        return label_of(batch, cls) or cls()

    @property
    def is_relayed(self) -> bool:
        return self.spill_folder is not None and self.buckets > FAN_OUT

    @property
    def groups(self) -> int:
        """There are about as many groups as buckets in each, which makes the fewest pieces in the two hops."""
        return math.ceil(math.sqrt(self.buckets))

    def groups_of(self, keys: pa.Array) -> Array:
        return self.buckets_of(keys) % self.groups

    def buckets_of(self, keys: pa.Array) -> Array:
        """Gives each key's bucket, which is the same in every process."""
        high_halves = (string_hashes(keys) >> np.uint64(32)).astype(np.int64)
        return ((high_halves * self.buckets) >> 32).astype(np.uint16)


def bucket_count(wanted: float, workers: int) -> int:
    """Rounds up to a multiple of the workers, since a local runner deals the buckets out in turn."""
    return min(workers * max(math.ceil(wanted / workers), 1), _MOST_BUCKETS)


def rows_by_bucket(bucket_of_row: Array) -> Iterator[tuple[int, Array]]:
    order = stable_order(bucket_of_row)
    for rows in np.split(order, run_heads(bucket_of_row.take(order)))[1:]:
        yield int(bucket_of_row[rows[0]]), rows


def send(partial: pa.RecordBatch, summing: Summing) -> list[tuple[int, Piece]]:
    """Gives a piece for each bucket."""
    exchange = Exchange.of(partial)
    return _cut(partial, summing, exchange.buckets_of)


def send_to_relays(partial: pa.RecordBatch, summing: Summing) -> list[tuple[int, Piece]]:
    """Gives a piece for each group of buckets, under the number of its relay."""
    exchange = Exchange.of(partial)
    # A relay takes a piece from as many items as there are groups, or from some times as many if their sums are small.
    times = min(max(_RELAY_BYTES // max(partial.nbytes, 1), 1), _MOST_TIMES_AS_MANY)
    items = exchange.groups << (times.bit_length() - 1)
    first_relay = Origin.of(partial).part // items * items
    return [(first_relay + group, piece) for group, piece in _cut(partial, summing, exchange.groups_of)]


def _cut(partial: pa.RecordBatch, summing: Summing, places_of: Callable[[pa.Array], Array]) -> list[tuple[int, Piece]]:
    exchange = Exchange.of(partial)
    labels = labelled(partial.replace_schema_metadata(None), [Origin.of(partial), exchange]).schema.metadata
    pieces = summing.split(partial, places_of)
    return pack(((place, piece.replace_schema_metadata(labels)) for place, piece in pieces), exchange.spill_folder)


def pack(pieces: Iterable[tuple[int, pa.RecordBatch]], spill_folder: str | None) -> list[tuple[int, Piece]]:
    """Gives each piece as bytes, or else writes them all to one file and gives their addresses."""
    if not spill_folder:
        return [(bucket, batch_to_bytes(piece)) for bucket, piece in pieces]
    path = f"{spill_folder}/counts-{uuid.uuid4().hex}"
    addresses: list[tuple[int, Piece]] = []
    offset = 0
    with storage.create_file(path) as stream:
        for bucket, piece in pieces:
            data = batch_to_bytes(piece)
            stream.write(data)
            addresses.append((bucket, SpilledPiece(path, offset, len(data))))
            offset += len(data)
    return addresses


def receive(piece: Piece) -> pa.RecordBatch:
    if isinstance(piece, bytes):
        return batch_from_bytes(piece)
    return batch_from_bytes(storage.file_system(piece.path).read_range(*piece))


def add_up_bucket(bucket: int, pieces: Iterable[Piece], summing: Summing) -> pa.RecordBatch:
    is_gathered = False
    exchange = Exchange()

    def received() -> Iterator[pa.RecordBatch]:
        nonlocal is_gathered, exchange
        for piece in map(receive, pieces):
            is_gathered |= Origin.of(piece).gathered
            exchange = Exchange.of(piece)
            yield piece

    total = summing.add_up(received())
    return labelled(total, [Origin(bucket, gathered=is_gathered), exchange])
