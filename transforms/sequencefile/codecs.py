"""Compression codecs, as streams that never hold more than a few megabytes and never end early in silence."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import cramjam
import zstandard

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.sequencefile.varint import DamageError

_PACKAGE = "org.apache.hadoop.io.compress."
CODEC_CLASSES = {
    "zlib": _PACKAGE + "DefaultCodec",
    "gzip": _PACKAGE + "GzipCodec",
    "bzip2": _PACKAGE + "BZip2Codec",
    "snappy": _PACKAGE + "SnappyCodec",
    "lz4": _PACKAGE + "Lz4Codec",
    "zstd": _PACKAGE + "ZStandardCodec",
}
CODEC_NAMES = {java: name for name, java in CODEC_CLASSES.items()} | {_PACKAGE + "DeflateCodec": "zlib"}

Read = Callable[[int], bytes]

_OUTPUT_BYTES = limits.MIB
# zstandard's decoder takes no bound on its output, and one byte of input can give 32 KiB.
_ZSTD_INPUT_BYTES = 2048
# The most input whose worst-case output fits Hadoop's buffer of 256 KiB.
_CHUNK_BYTES = {"snappy": 218_422, "lz4": 261_100}
_CUT = "the compressed data is cut short"


def decompress_stream(codec: str, read: Read) -> Iterator[bytes]:
    try:
        yield from _frames(codec, read) if codec in _CHUNK_BYTES else _members(codec, read)
    except (zlib.error, lzma.LZMAError, zstandard.ZstdError, cramjam.DecompressionError) as error:
        raise DamageError(f"the {codec} data is corrupt ({error})") from None


def decompress(codec: str, data: bytes, limit: int) -> bytes:
    pieces = []
    size = 0
    for piece in decompress_stream(codec, io.BytesIO(data).read):
        size += len(piece)
        if size > limit:
            raise DamageError(f"it decompresses to more than the limit of {limit // limits.MIB} MiB")
        pieces.append(piece)
    return b"".join(pieces)


def _decoder(codec: str) -> Any:
    if codec == "zstd":
        return zstandard.ZstdDecompressor().decompressobj()
    if codec in ("zlib", "gzip"):
        return zlib.decompressobj(31 if codec == "gzip" else 15)
    return bz2.BZ2Decompressor() if codec == "bzip2" else lzma.LZMADecompressor(memlimit=limits.BLOCK_BYTES)


def _members(codec: str, read: Read) -> Iterator[bytes]:
    """Decompresses whole streams one after another, as `cat a.gz b.gz` makes them, with any zero padding between."""
    size = _ZSTD_INPUT_BYTES if codec == "zstd" else 1 << 17
    data = b""
    while data or (data := read(size)):
        data = data.lstrip(b"\0")
        if not data:
            continue
        decoder = _decoder(codec)
        while not decoder.eof:
            try:
                output = decoder.decompress(data) if codec == "zstd" else decoder.decompress(data, _OUTPUT_BYTES)
            except OSError as error:  # This is what bz2 raises.
                raise DamageError(f"the {codec} data is corrupt ({error})") from None
            yield output
            data = getattr(decoder, "unconsumed_tail", b"")
            if not (data or output or decoder.eof):
                data = read(size)
                if not data:
                    raise DamageError(_CUT)
        data = decoder.unused_data


def _frames(codec: str, read: Read) -> Iterator[bytes]:
    """Decompresses Hadoop's own framing: a total size, then raw chunks, each after its compressed size."""
    while header := read(4):
        remaining = _frame_size(header)
        while remaining:
            size = _frame_size(read(4))
            chunk = read(size)
            if len(chunk) < size:
                raise DamageError(_CUT)
            if codec == "snappy":
                fits = cramjam.snappy.decompress_raw_len(chunk) <= remaining
                output = bytes(cramjam.snappy.decompress_raw(chunk)) if fits else b""
            else:
                room = bytearray(min(remaining, 256 * size))  # LZ4 grows at most 255 times.
                output = bytes(room[: cramjam.lz4.decompress_block_into(chunk, room, len(room))])
            if not output:
                raise DamageError(f"the {codec} data is corrupt (a chunk does not fit its frame)")
            remaining -= len(output)
            yield output


def _frame_size(header: bytes) -> int:
    if len(header) < 4:
        raise DamageError(_CUT)
    size = int.from_bytes(header)
    if size > limits.BLOCK_BYTES:
        raise DamageError(f"a frame claims {size:,} bytes: it is corrupt, or not in Hadoop's framing")
    return size


def compress(codec: str, data: bytes) -> bytes:
    if codec in _CHUNK_BYTES:
        pieces = [len(data).to_bytes(4)]
        for start in range(0, len(data), _CHUNK_BYTES[codec]):
            chunk = data[start : start + _CHUNK_BYTES[codec]]
            raw = (
                cramjam.snappy.compress_raw(chunk)
                if codec == "snappy"
                else cramjam.lz4.compress_block(chunk, store_size=False)
            )
            pieces += (len(raw).to_bytes(4), bytes(raw))
        return b"".join(pieces)
    if codec == "gzip":
        return gzip.compress(data, 6, mtime=0)
    if codec == "zstd":
        return zstandard.ZstdCompressor(write_checksum=True).compress(data)
    return zlib.compress(data) if codec == "zlib" else bz2.compress(data)
