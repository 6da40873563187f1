"""Pieces of a buffer, such as the lines or the fields of a block of text, which are copied only when needed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.compiling import copy_bytes, kernel, plain_integers, pointers
from beam_pipeline.transforms.core.arrays import Array, offsets_of

_MOST_BYTES = 2**31 - 1


class Spans(NamedTuple):
    """Ordered, disjoint pieces of a buffer."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Spans":
        """A line break follows each piece, as in a text file."""
        offsets = offsets_of(np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1)
        return cls(b"\n".join([*pieces, b""]), offsets[:-1], offsets[1:] - 1)

    def take(self, indices: Array | slice) -> "Spans":
        return Spans(self.data, self.starts[indices], self.ends[indices])

    def piece(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]]

    def pieces(self) -> Iterator[bytes]:
        data = self.data
        return (data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def binary(self) -> pa.Array:
        return _joined(*self, pa.binary())

    def strings(self) -> pa.Array:
        """For pieces that are known to be UTF-8."""
        return _joined(*self, pa.string())


def taken(column: pa.Array, indices: Array) -> pa.Array:
    """Like `column.take`, which is several times slower for strings."""
    if column.type != pa.string() or column.null_count or not len(indices):
        return column.take(indices)
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(column) + 1, 4 * column.offset)
    return _joined(memoryview(data or b"").toreadonly(), offsets.take(indices), offsets[1:].take(indices), pa.string())


def _joined(data: bytes | memoryview, starts: Array, ends: Array, kind: pa.DataType) -> pa.Array:
    offsets = offsets_of(ends - starts)
    if offsets[-1] > _MOST_BYTES:
        raise pa.ArrowCapacityError("The texts of one batch are larger than 2 GB.")
    joined = np.empty(offsets[-1], np.uint8)
    _join(np.frombuffer(data, np.uint8), plain_integers(starts), offsets, joined)
    return pa.Array.from_buffers(kind, len(starts), [None, *map(pa.py_buffer, (offsets.astype(np.int32), joined))])


@kernel
def _join(data: Array, starts: Array, offsets: Array, joined: Array) -> None:
    for index in range(len(starts)):
        start, size = starts[index], offsets[index + 1] - offsets[index]
        if size < 0 or (size and not 0 <= start <= len(data) - size) or offsets[index + 1] > len(joined):
            raise IndexError("A span is outside its buffer.")
        copy_bytes(pointers(data), start, pointers(joined), offsets[index], size)
