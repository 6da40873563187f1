"""Hadoop's VInt and VLong: one byte for -112 to 127, else a byte that gives sign and size, then the value."""

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, Spans, read_only
from beam_pipeline.transforms.kernels.hadoop import put_lengths, read_lengths, take_lengths

WRONG_SIZE = "a key or value does not have the size that it states"


class DamageError(Exception):
    """Bytes that no writer would produce. The reader adds the file and the offset."""


def encode_varint(value: int) -> bytes:
    if -112 <= value <= 127:
        return value.to_bytes(1, signed=True)
    magnitude = ~value if value < 0 else value
    size = (magnitude.bit_length() + 7) // 8
    if magnitude >> 63:
        raise OverflowError("the value does not fit in 64 bits")
    return bytes([(0x88 if value < 0 else 0x90) - size]) + magnitude.to_bytes(size)


def varint_size(first_byte: int) -> int:
    """Returns the size of a varint in bytes, this first byte included."""
    if not 0x80 <= first_byte < 0x90:
        return 1
    magnitude_size = (0x88 if first_byte < 0x88 else 0x90) - first_byte
    return 1 + magnitude_size


def decode_varint(data: bytes, at: int = 0) -> tuple[int, int]:
    """Returns the value, and the offset after it."""
    end = at + (varint_size(data[at]) if at < len(data) else 1)
    if end > len(data):
        raise DamageError("a number is cut short")
    if end == at + 1:
        return (data[at] ^ 0x80) - 0x80, end
    magnitude = int.from_bytes(data[at + 1 : end])
    return (~magnitude if data[at] < 0x88 else magnitude), end


def lengths_at(data: Array, starts: Array) -> tuple[Array, Array]:
    """Returns the varints at `starts`, and their sizes. One that cannot be a length is given as -1."""
    values = data.take(starts, mode="clip").astype(np.int64)
    sizes = np.where((values >= 0x8C) & (values <= 0x8F), 0x91 - values, 1)
    values[values >= 0x80] = -1
    values[sizes > 1] = 0
    for index in range(1, sizes.max(initial=1)):
        longer = np.flatnonzero(sizes > index)
        values[longer] = values[longer] << 8 | data.take(starts[longer] + index, mode="clip")
    return values, sizes


def decode_lengths(packed: bytes) -> Array:
    """Decodes a block's lengths, which stand end to end."""
    lengths = np.empty(len(packed), np.int32)
    count = read_lengths(np.frombuffer(packed, np.uint8), lengths)
    if count < 0:
        raise DamageError("a block's lengths are corrupt")
    return lengths[:count]


def with_lengths(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Puts its length before each piece, as in a Text. Returns the new bytes and their offsets."""
    count = len(offsets) - 1
    # Only a piece of more than 127 bytes needs more than one byte for its length, and at most four more.
    texts = np.empty(len(data) + count + len(data) // 32, np.uint8)
    new_offsets = np.zeros(count + 1, np.int64)
    put_lengths(read_only(data), offsets, texts, new_offsets)
    return texts, new_offsets


def without_lengths(runs: Spans, counts: Array) -> pa.Array:
    """Returns the bytes of all the Texts of some runs. Each run holds exactly its count of Texts, end to end."""
    sizes = runs.ends - runs.starts
    if (counts <= sizes).all():  # A damaged count must not ask for gigabytes.
        pieces = np.empty(sizes.sum(), np.uint8)
        offsets = np.zeros(counts.sum() + 1, np.int32)
        if take_lengths(np.frombuffer(runs.data, np.uint8), runs.starts, sizes, counts, pieces, offsets):
            return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, pieces))])
    raise DamageError(WRONG_SIZE)
