"""Writing a SequenceFile."""

import os
import re
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.sequencefile.codecs import CODEC_CLASSES, compress
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.varint import encode_varint
from beam_pipeline.transforms.sequencefile.writables import encode_numbers

# These are Hadoop's defaults.
SYNC_INTERVAL = 102_400
BLOCK_SIZE = 1_000_000
_HEAD_BYTES = 8  # A record starts with its own size and that of its key.


class Compression(NamedTuple):
    codec: str | None = None
    blocks: bool = False

    @classmethod
    def parse(cls, setting: str) -> "Compression":
        """Parses `none`, a codec (in blocks), or `record:CODEC`. `block` and `record` alone mean zlib, as in Hadoop."""
        words = set(re.split("[:_-]", setting.lower().replace("default", "zlib").replace("deflate", "zlib")))
        if words == {"none"}:
            return cls()
        codecs = words - {"record" if "record" in words else "block"} or {"zlib"}
        if len(codecs) > 1 or not codecs <= CODEC_CLASSES.keys():
            raise PipelineError(
                f"The compression {setting!r} is unknown. Use none, one of {', '.join(CODEC_CLASSES)}, or record:CODEC."
            )
        return cls(codecs.pop(), "record" not in words)


class SequenceFileWriter:
    """Takes serialized keys and values. `finish` must be called, and does not close the stream."""

    def __init__(
        self,
        stream: BinaryIO,
        key_class: str,
        value_class: str,
        compression: Compression,
        metadata: Mapping[str, str] | None = None,
        run_bytes: int | None = None,
    ) -> None:
        self._stream = stream
        self._header = Header(key_class, value_class, *compression, dict(metadata or {}), os.urandom(16))
        self._run_bytes = run_bytes or (BLOCK_SIZE if compression.blocks else SYNC_INTERVAL)
        self._keys: list[bytes] = []
        self._values: list[bytes] = []
        self._size = 0
        self._needs_mark = compression.blocks
        stream.write(self._header.to_bytes())

    def append(self, key: bytes, value: bytes) -> None:
        self._keys.append(key)
        self._values.append(value)
        self._size += len(key) + len(value) + _HEAD_BYTES
        if self._size >= self._run_bytes:
            self.finish()

    def extend(self, keys: pa.Array, values: pa.Array) -> None:
        """Writes the records of two binary arrays. Without compression, it runs no Python for each record."""
        self.finish()
        offsets = offsets_of(_sizes(keys) + _sizes(values) + _HEAD_BYTES)
        start = 0
        while start < len(keys):
            end = int(np.searchsorted(offsets, offsets[start] + self._run_bytes))
            self._write_run(keys[start:end], values[start:end])
            start = end

    def finish(self) -> None:
        """Writes the pending records as one run."""
        if self._keys:
            self._write_run(pa.array(self._keys, pa.binary()), pa.array(self._values, pa.binary()))
        self._keys = []
        self._values = []
        self._size = 0

    def _write_run(self, keys: pa.Array, values: pa.Array) -> None:
        """A mark only comes before records: Hadoop stops at two in a row."""
        codec = self._header.codec
        if self._needs_mark:
            self._stream.write(self._header.mark)
        self._needs_mark = True
        if codec and self._header.blocks:
            self._stream.write(_block(keys, values, codec))
            return
        if codec:
            values = pa.array([compress(codec, value) for value in values.to_pylist()], pa.binary())
        self._stream.write(_records(keys, values))


def _records(keys: pa.Array, values: pa.Array) -> bytes:
    key_sizes = _sizes(keys)
    heads = [encode_numbers(sizes, "Int") for sizes in (key_sizes + _sizes(values), key_sizes)]
    return _end_to_end(pc.binary_join_element_wise(*heads, keys, values, b""))


def _block(keys: pa.Array, values: pa.Array, codec: str) -> bytes:
    pieces = [encode_varint(len(keys))]
    for column in (keys, values):
        for plain in (b"".join(map(encode_varint, _sizes(column).tolist())), _end_to_end(column)):
            packed = compress(codec, plain)
            pieces += (encode_varint(len(packed)), packed)
    return b"".join(pieces)


def _sizes(column: pa.Array) -> Array:
    return np.diff(bytes_and_offsets(column)[1])


def _end_to_end(column: pa.Array) -> bytes:
    return bytes_and_offsets(column)[0].tobytes()
