"""Mahout's VectorWritable: flags, the size, the entries, and perhaps a name. Its integers are LEB128."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import read_only
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.hadoop import DENSE, FLOAT32, NAMED, SEQUENTIAL, put_vectors
from beam_pipeline.transforms.sequencefile.varint import WRONG_SIZE, DamageError

VECTOR = "org.apache.mahout.math.VectorWritable"
_MOST_HEAD_BYTES = 11
_MOST_ENTRY_BYTES = 13
_LONGEST_NAME = 65_535
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")


class Vector(NamedTuple):
    """One of Mahout's vectors, with `size` dimensions. `values[i]` is at `indices[i]`, and all other entries are 0."""

    size: int
    indices: list[int]  # They ascend.
    values: list[float]
    name: str | None = None


def encode_vectors(batch: pa.RecordBatch, size: int, named: bool, sequential: bool) -> Iterator[bytes]:
    """Yields a VectorWritable for each row of `id`, `indices` and `values`. The indices ascend."""
    bounds = batch["indices"].offsets.to_numpy().astype(np.int64)
    indices = batch["indices"].flatten().to_numpy()
    values = batch["values"].flatten().to_numpy().view(np.int64)
    data = np.empty(_MOST_HEAD_BYTES * len(batch) + _MOST_ENTRY_BYTES * len(indices), np.uint8)
    edges = np.zeros(len(batch) + 1, np.int64)
    flags = (NAMED if named else 0) | (SEQUENTIAL if sequential else 0)
    put_vectors(flags, size, bounds - bounds[0], read_only(indices), read_only(values), data, edges)
    for name, start, end in zip(batch["id"].to_pylist(), edges[:-1].tolist(), edges[1:].tolist(), strict=True):
        yield data[start:end].tobytes() + (_java_utf(name) if named else b"")


def _java_utf(name: str) -> bytes:
    """Java's writeUTF spells NUL in two bytes, and each half of a surrogate pair in three."""
    halves = _BEYOND_16_BITS.sub(
        lambda match: "".join(map(chr, struct.unpack(">HH", match[0].encode("utf-16-be")))), name
    )
    data = halves.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(data) > _LONGEST_NAME:
        raise PipelineError(f"`named_vector` takes ids of up to {_LONGEST_NAME:,} bytes: {name[:40]!r}... is longer.")
    return len(data).to_bytes(2) + data


def decode_vector(data: bytes) -> Vector:
    try:
        flags = data[0]
        size, at = _number_at(data, 1)
        count, at = (size, at) if flags & DENSE else _number_at(data, at)
        value_layout = struct.Struct(">f" if flags & FLOAT32 else ">d")
        entries = {}
        index = 0
        for place in range(count):
            if flags & DENSE:
                index = place
            else:
                number, at = _number_at(data, at)
                index = index + number if flags & SEQUENTIAL else number
            entries[index] = value_layout.unpack_from(data, at)[0]
            at += value_layout.size
        name = None
        if flags & NAMED:
            halves = data[at + 2 :].replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
            name = halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            at += 2 + int.from_bytes(data[at : at + 2])
    except (IndexError, struct.error, UnicodeDecodeError) as error:
        raise DamageError(WRONG_SIZE) from error
    if at != len(data):
        raise DamageError(WRONG_SIZE)
    return Vector(size, sorted(entries), [entries[index] for index in sorted(entries)], name)


def _number_at(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for place in range(5):
        number |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return number, at + place + 1
    raise DamageError(WRONG_SIZE)
