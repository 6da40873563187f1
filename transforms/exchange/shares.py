"""Cutting partial sums into a share for each bucket of keys, and getting each share to its bucket's worker.

A share that goes by the staging folder costs its reader a request. If every work item sent one to every bucket, the
requests would grow with the square of the input. So with many buckets the shares go in two hops. An item first cuts its
sums by *group* of buckets. A *relay* adds up one group's shares from a few items, and cuts that sum by bucket. Each hop
reads at most FAN_OUT shares for each item.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, filled, run_heads, stable_order, string_hashes
from beam_pipeline.transforms.core.batches import Context, batch_from_bytes, batch_to_bytes
from beam_pipeline.transforms.core.queries import compacted

FAN_OUT = 64
_MOST_BUCKETS = FAN_OUT * FAN_OUT
_RELAY_BYTES = 16 << 20
_MOST_TIMES_AS_MANY = 16


class Combiner(NamedTuple):
    """Says how one kind of partial sums is added up. Rows that have the same `key` go to the same bucket."""

    key: str
    add_up: Callable[[Iterable[pa.RecordBatch]], pa.RecordBatch]


class SpilledShare(NamedTuple):
    path: str
    offset: int
    size: int


Share = bytes | SpilledShare


def bucket_count(wanted: float, workers: int) -> int:
    """Rounds up to a multiple of the workers, since a local runner deals the buckets out in turn."""
    return min(workers * max(math.ceil(wanted / workers), 1), _MOST_BUCKETS)


def buckets_that_overlap(bucket: int, count: int, other_count: int) -> range:
    """A bucket is a range of hashes. This gives the buckets that share keys with one, had there been another count."""
    return range(bucket * other_count // count, math.ceil((bucket + 1) * other_count / count))


def is_relayed(context: Context) -> bool:
    return context.spill_folder is not None and context.buckets > FAN_OUT


def send(partial: pa.RecordBatch, key: str) -> list[tuple[int, Share]]:
    """Gives a share for each bucket."""
    return _cut(partial, buckets_of(partial[key], Context.of(partial).buckets))


def send_to_relays(partial: pa.RecordBatch, key: str) -> list[tuple[int, Share]]:
    """Gives a share for each group of buckets, under the number of its relay."""
    context = Context.of(partial)
    # There are about as many groups as buckets in each, which makes the fewest shares in the two hops.
    groups = math.ceil(math.sqrt(context.buckets))
    # As many work items share a set of relays as there are groups. If their sums are small, more of them do.
    times = min(max(_RELAY_BYTES // max(partial.nbytes, 1), 1), _MOST_TIMES_AS_MANY)
    items = groups << (times.bit_length() - 1)
    first_relay = context.part // items * items
    group_of_row = buckets_of(partial[key], context.buckets) % groups
    return [(first_relay + group, share) for group, share in _cut(partial, group_of_row)]


def buckets_of(keys: pa.Array, buckets: int) -> Array:
    """Gives each key's bucket, which is the same in every process. A null key is in the first."""
    if pa.types.is_dictionary(keys.type):
        of_value = np.append(buckets_of(keys.dictionary, buckets), np.uint16(0))
        buckets_of_rows: Array = of_value.take(filled(keys.indices, len(keys.dictionary)).to_numpy())
        return buckets_of_rows
    high_halves = (string_hashes(keys) >> np.uint64(32)).astype(np.int64)
    return ((high_halves * buckets) >> 32).astype(np.uint16)


def _cut(partial: pa.RecordBatch, place_of_row: Array) -> list[tuple[int, Share]]:
    order = stable_order(place_of_row)
    row_runs = np.split(order, run_heads(place_of_row.take(order)))[1:]
    shares = ((int(place_of_row[rows[0]]), compacted(partial.take(rows))) for rows in row_runs)
    return pack(shares, Context.of(partial).spill_folder)


def pack(shares: Iterable[tuple[int, pa.RecordBatch]], spill_folder: str | None) -> list[tuple[int, Share]]:
    """Gives each share as bytes, or else writes them all to one file and gives their addresses."""
    if not spill_folder:
        return [(bucket, batch_to_bytes(share)) for bucket, share in shares]
    path = f"{spill_folder}/counts-{uuid.uuid4().hex}"
    addresses: list[tuple[int, Share]] = []
    offset = 0
    with storage.create_file(path) as stream:
        for bucket, share in shares:
            data = batch_to_bytes(share)
            stream.write(data)
            addresses.append((bucket, SpilledShare(path, offset, len(data))))
            offset += len(data)
    return addresses


def receive(share: Share) -> pa.RecordBatch:
    if isinstance(share, bytes):
        return batch_from_bytes(share)
    return batch_from_bytes(storage.file_system(share.path).read_range(*share))


def add_up_bucket(bucket: int, shares: Iterable[Share], combiner: Combiner) -> pa.RecordBatch:
    """Gives the sum of a bucket's shares. Its context has the bucket as its `part`."""
    context = Context()
    is_gathered = False

    def received() -> Iterator[pa.RecordBatch]:
        nonlocal context, is_gathered
        for share in map(receive, shares):
            context = Context.of(share)
            is_gathered |= context.gathered
            yield share

    total = combiner.add_up(received())
    return context._replace(part=bucket, sequence=0, gathered=is_gathered).stamp(total)
