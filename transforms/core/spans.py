"""Pieces of a buffer, such as the lines or the fields of a block of text, which are copied only when needed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, offsets_of
from beam_pipeline.transforms.kernels.numbers import read_only
from beam_pipeline.transforms.kernels.text_blocks import join_spans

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
        return joined_pieces(*self, pa.binary())

    def strings(self) -> pa.Array:
        """The pieces must be known to be UTF-8."""
        return joined_pieces(*self, pa.string())


def joined_pieces(data: bytes | memoryview, starts: Array, ends: Array, kind: pa.DataType) -> pa.Array:
    offsets = offsets_of(ends - starts)
    if offsets[-1] > _MOST_BYTES:
        raise pa.ArrowCapacityError("The texts of one batch are larger than 2 GB.")
    joined = np.empty(offsets[-1], np.uint8)
    join_spans(read_only(np.frombuffer(data, np.uint8)), read_only(starts, np.int64), offsets, joined)
    return pa.Array.from_buffers(kind, len(starts), [None, *map(pa.py_buffer, (offsets.astype(np.int32), joined))])
