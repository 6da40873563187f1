"""The blocks of an Avro file.

fastavro's own reader can only start at the first block, and neither checks Snappy's checksums nor bounds a block.
"""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import cramjam
import fastavro
import zstandard
from fastavro.schema import SchemaParseException

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic

DAMAGE = (
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    SchemaParseException,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    cramjam.DecompressionError,
)
_MARKER_BYTES = 16
_SEARCH_BYTES = 1 << 16
_TOO_LARGE = f"A block is larger than the limit of {limits.BLOCK_BYTES // limits.MIB} MiB."


class Block(NamedTuple):
    offset: int
    records: int
    data: bytes


def _streamed(decompressor: Any, data: bytes) -> bytes:
    unpacked: bytes = decompressor.decompress(data, limits.BLOCK_BYTES)
    if not decompressor.eof:
        raise ValueError(_TOO_LARGE if len(unpacked) == limits.BLOCK_BYTES else "A block ends too soon.")
    return unpacked


def _snappy(data: bytes) -> bytes:
    packed, checksum = data[:-4], data[-4:]
    if cramjam.snappy.decompress_raw_len(packed) > limits.BLOCK_BYTES:
        raise ValueError(_TOO_LARGE)
    unpacked = bytes(cramjam.snappy.decompress_raw(packed))
    if zlib.crc32(unpacked) != int.from_bytes(checksum):
        raise ValueError("A block does not match its checksum.")
    return unpacked


def _zstandard(data: bytes) -> bytes:
    unpacked = bytearray()
    with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as reader:
        while piece := reader.read(1 << 17):
            unpacked += piece
            if len(unpacked) > limits.BLOCK_BYTES:
                raise ValueError(_TOO_LARGE)
    return bytes(unpacked)


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: _streamed(zlib.decompressobj(-zlib.MAX_WBITS), data),
    "snappy": _snappy,
    "bzip2": lambda data: _streamed(bz2.BZ2Decompressor(), data),
    "xz": lambda data: _streamed(lzma.LZMADecompressor(), data),
    "zstandard": _zstandard,
}


class Container:
    """An open file. Its header and each of its blocks end with the same random marker."""

    def __init__(self, stream: BinaryIO, path: str) -> None:
        self._stream = stream
        self._size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if not magic.AVRO.match(stream.read(4)):
            raise ValueError("It does not start as Avro does.")
        metadata = self._metadata()
        self._marker = self._take(_MARKER_BYTES)
        self._first_block = stream.tell()
        self.schema = json.loads(metadata[b"avro.schema"])
        codec = metadata.get(b"avro.codec", b"null").decode()
        if codec not in _CODECS:
            raise PipelineError(f"{path} has the codec {codec[:40]!r}. Avro is read with: {', '.join(_CODECS)}.")
        self._decompress = _CODECS[codec]

    def blocks(self, start: int, end: int) -> Iterator[Block]:
        """Yields the blocks that start between these offsets. The first counts as starting at 0, with the header."""
        offset = self._block_from(max(start, self._first_block + 1), end) if start else self._first_block
        self._stream.seek(offset)
        while offset < self._size and (offset < end or offset == self._first_block):
            count = self._number()
            packed = self._take(self._number())
            if count < 0 or self._take(_MARKER_BYTES) != self._marker:
                raise ValueError(f"The block at byte {offset} does not end with the file's marker.")
            yield Block(offset, count, self._decompress(packed))
            offset = self._stream.tell()

    def _block_from(self, start: int, end: int) -> int:
        """Returns the offset of the first block from `start` on, or the file's size if none is found before `end`."""
        for offset in range(start - _MARKER_BYTES, min(end, self._size), _SEARCH_BYTES):
            self._stream.seek(offset)
            found = self._stream.read(_SEARCH_BYTES + _MARKER_BYTES).find(self._marker)
            if found >= 0:
                return offset + found + _MARKER_BYTES
        return self._size

    def _metadata(self) -> dict[bytes, bytes]:
        metadata = {}
        while count := self._number():
            if count < 0:  # The entries' size in bytes follows then.
                self._number()
            for _ in range(abs(count)):
                key = self._take(self._number())
                metadata[key] = self._take(self._number())
        return metadata

    def _number(self) -> int:
        return cast(int, fastavro.schemaless_reader(self._stream, "long", None))

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= self._size - self._stream.tell():
            raise EOFError("It ends inside a block, or inside its header.")
        if size > limits.BLOCK_BYTES:
            raise ValueError(_TOO_LARGE)
        return self._stream.read(size)
