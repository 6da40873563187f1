"""The bytes of a text file, out of its archive, in an encoding whose line break is one byte."""

import codecs
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.sequencefile.codecs import decompress_stream
from beam_pipeline.transforms.sequencefile.varint import DamageError

# About 50,000 log rows. Each batch has a fixed cost, so smaller ones are slower. Larger ones are no faster, and with
# their tags would pass 8 MB, which is about as much as one element should be on Flink.
CHUNK_BYTES = 6 * limits.MIB
_USUAL_LINE_BYTES = 4096

_MAGICS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_BZIP2_BLOCKS = (b"1AY&SY", b"\x17rE8P\x90")
_WITHOUT_MAGIC = {".snappy": "snappy", ".deflate": "zlib", ".lz4": "lz4"}
ARCHIVE_EXTENSIONS = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", *_WITHOUT_MAGIC)
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"\x89LZO": "an LZO archive",
    b"\xff\x06\0\0sNaPpY": "in Snappy's own framing, not Hadoop's",
    b"\x04\x22\x4d\x18": "in LZ4's own framing, not Hadoop's",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"Obj\x01": "an Avro file",
    b"ORC\n": "an ORC file",
    b"ORC\x11": "an ORC file",
    b"RCF\x01": "a Hive RCFile",
}


def archive_codec(path: str, head: bytes) -> str | None:
    for magic, kind in _UNREADABLE.items():
        if head.startswith(magic):
            raise PipelineError(f"{path} is {kind}, which cannot be read. Unpack it, or export it as text or Parquet.")
    if head.startswith(b"BZh") and head[4:10] in _BZIP2_BLOCKS:
        return "bzip2"
    extension = os.path.splitext(path)[1].lower()
    by_magic = next((codec for magic, codec in _MAGICS.items() if head.startswith(magic)), None)
    if not by_magic and extension in ARCHIVE_EXTENSIONS and extension not in _WITHOUT_MAGIC and 0 < len(head) < 10:
        raise PipelineError(f"{path} cannot be read at offset 0: the compressed data is cut short.")
    return by_magic or _WITHOUT_MAGIC.get(extension)


def is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def unpacked_pieces(stream: BinaryIO, path: str, codec: str | None) -> Iterator[bytes]:
    """From where the stream stands."""
    try:
        yield from decompress_stream(codec, stream.read) if codec else iter(lambda: _next_chunk(stream), b"")
    except DamageError as error:
        raise PipelineError(f"{path} cannot be read at offset {stream.tell()}: {error}.") from None


def _next_chunk(stream: BinaryIO) -> bytes:
    """One that ends with a line need not be copied to complete it. Only in a local file is looking ahead cheap."""
    size = CHUNK_BYTES
    if isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable():
        start = stream.tell()
        stream.seek(start + size - 1)
        size += max(stream.read(_USUAL_LINE_BYTES).find(b"\n"), 0)
        stream.seek(start)
    return stream.read(size)


def read_chunks(
    stream: BinaryIO, path: str, codec: str | None, encoding: str, watch: Callable[[bytes], None] | None = None
) -> Iterator[bytes]:
    """UTF-16 and UTF-32 come out as UTF-8, and other encodings as they are. `watch` sees all that is unpacked."""
    chunks = unpacked_pieces(stream, path, codec)
    if codec:
        chunks = _regrouped(chunks, watch)
    if is_wide(encoding):
        # A lone surrogate goes through, so that only its line is rejected.
        chunks = (text.encode(errors="surrogatepass") for text in codecs.iterdecode(chunks, encoding, "surrogatepass"))
    try:
        yield from chunks
    except UnicodeError as error:
        raise PipelineError(f"{path} is not {encoding.upper()} throughout. Check `encoding`.") from error


def _regrouped(pieces: Iterable[bytes], watch: Callable[[bytes], None] | None) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        if watch:
            watch(piece)
        held += piece
        while len(held) >= CHUNK_BYTES:
            yield bytes(held[:CHUNK_BYTES])
            del held[:CHUNK_BYTES]
    if held:
        yield bytes(held)
