"""Hadoop's VInt and VLong: one byte for -112 to 127, else a byte that gives sign and size, then the value."""

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.compiling import as_int64, inlined_step, kernel, pointers
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans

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
    return 1 + (0x90 - first_byte - 1) % 8 + 1 if 0x80 <= first_byte < 0x90 else 1


def decode_varint(data: bytes, at: int = 0) -> tuple[int, int]:
    """The value, and the offset after it."""
    if at >= len(data) or (end := at + varint_size(data[at])) > len(data):
        raise DamageError("a number is cut short")
    if end == at + 1:
        return (data[at] ^ 0x80) - 0x80, end
    magnitude = int.from_bytes(data[at + 1 : end])
    return (~magnitude if data[at] < 0x88 else magnitude), end


def lengths_at(data: Array, starts: Array) -> tuple[Array, Array]:
    """The varints at `starts`, and their sizes. One that cannot be a length is given as -1."""
    values = data.take(starts, mode="clip").astype(np.int64)
    sizes = np.where((values >= 0x8C) & (values <= 0x8F), 0x91 - values, 1)
    values[values >= 0x80] = -1
    values[sizes > 1] = 0
    for index in range(1, sizes.max(initial=1)):
        longer = np.flatnonzero(sizes > index)
        values[longer] = values[longer] << 8 | data.take(starts[longer] + index, mode="clip")
    return values, sizes


def decode_lengths(packed: bytes) -> Array:
    """A block's lengths, which stand end to end."""
    lengths = np.empty(len(packed), np.int32)
    if (count := _decode_lengths(np.frombuffer(packed, np.uint8), lengths)) < 0:
        raise DamageError("a block's lengths are corrupt")
    return lengths[:count]


@inlined_step
def _length_at(data: Array, at: int, end: int) -> tuple[int, int]:
    """A length, and the offset after it. One that is cut short, or that cannot be a length, is given as -1."""
    if at >= end:
        return -1, at
    if data[at] < 0x80:
        return as_int64(data[at]), at + 1
    value, size = 0, 0x91 - as_int64(data[at])
    if not 2 <= size <= 5 or at + size > end:
        return -1, at
    for index in range(at + 1, at + size):
        value = value << 8 | data[index]
    return value, at + size


@kernel
def _decode_lengths(data: Array, lengths: Array) -> int:
    at = count = 0
    while at < len(data):
        value, at = _length_at(data, at, len(data))
        if value < 0:
            return -1
        lengths[count] = min(value, (1 << 31) - 1)
        count += 1
    return count


def with_lengths(data: Array, offsets: Array) -> tuple[Array, Array]:
    """The same pieces, each after its length as in a Text, and their new offsets."""
    data, count = data.view(), len(offsets) - 1
    data.flags.writeable = False  # so that one compiled form serves every batch
    # Only a piece of more than 127 bytes needs more than one byte for its length, and at most four more.
    texts, new_offsets = np.empty(len(data) + count + len(data) // 32, np.uint8), np.zeros(count + 1, np.int64)
    _put_lengths(data, offsets, texts, new_offsets)
    return texts, new_offsets


@kernel
def _put_lengths(data: Array, offsets: Array, texts: Array, new_offsets: Array) -> None:
    count, at = len(offsets) - 1, 0
    data, offsets, texts, new_offsets = pointers((data, offsets, texts, new_offsets))
    for piece in range(count):
        start = as_int64(offsets[piece])
        length = as_int64(offsets[piece + 1]) - start
        size = 0 if length < 0x80 else 1 + (length >= 1 << 8) + (length >= 1 << 16) + (length >= 1 << 24)
        texts[at] = 0x90 - size if size else length
        for index in range(size):
            texts[at + size - index] = length >> 8 * index & 0xFF
        at += 1 + size
        for index in range(length):
            texts[at + index] = data[start + index]
        at += length
        new_offsets[piece + 1] = at


def without_lengths(runs: Spans, counts: Array) -> pa.Array:
    """The bytes of all the Texts of some runs. Each run holds exactly its count of Texts, end to end."""
    sizes = runs.ends - runs.starts
    if (counts <= sizes).all():  # so that a damaged count cannot ask for gigabytes
        pieces, offsets = np.empty(sizes.sum(), np.uint8), np.zeros(counts.sum() + 1, np.int32)
        if _take_lengths(np.frombuffer(runs.data, np.uint8), runs.starts, sizes, counts, pieces, offsets):
            return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, pieces))])
    raise DamageError(WRONG_SIZE)


@kernel
def _take_lengths(data: Array, starts: Array, sizes: Array, counts: Array, pieces: Array, offsets: Array) -> bool:
    piece = done = 0
    data, pieces, offsets = pointers((data, pieces, offsets))
    for run in range(len(starts)):
        at, end = starts[run], starts[run] + sizes[run]
        for _ in range(counts[run]):
            length, at = _length_at(data, at, end)
            if not 0 <= length <= end - at:
                return False
            for index in range(length):
                pieces[done + index] = data[at + index]
            at, done, piece = at + length, done + length, piece + 1
            offsets[piece] = done
        if at != end:
            return False
    return True
