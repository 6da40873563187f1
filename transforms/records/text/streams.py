"""The bytes of a text file, out of its archive, in an encoding whose line break is one byte."""

import codecs
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.text.raw_snappy import is_raw_snappy, raw_snappy_pieces
from beam_pipeline.transforms.sequencefile.codecs import decompress_stream
from beam_pipeline.transforms.sequencefile.varint import DamageError

# About 50,000 log rows. Each batch has a fixed cost, so smaller ones are slower. Larger ones are no faster, and with
# their tags would pass 8 MB, which is about as much as one element should be on Flink.
CHUNK_BYTES = 6 * limits.MIB
_USUAL_LINE_BYTES = 4096

_RAW_SNAPPY = "raw snappy"
_WITHOUT_MAGIC = {".snappy": "snappy", ".deflate": "zlib", ".lz4": "lz4"}
ARCHIVE_EXTENSIONS = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", *_WITHOUT_MAGIC)


def archive_codec(path: str, head: bytes) -> str | None:
    """Returns the codec that a file is compressed with, or None. Raises for a kind of file that cannot be read."""
    for prefix, kind in magic.UNREADABLE.items():
        if head.startswith(prefix):
            raise PipelineError(f"{path} is {kind}, which cannot be read. Unpack it, or export it as text or Parquet.")
    if magic.BZIP2.match(head):
        return "bzip2"
    for prefix, codec in magic.CODECS.items():
        if head.startswith(prefix):
            return codec
    extension = os.path.splitext(path)[1].lower()
    if extension == ".snappy" and head == b"\0":
        raise PipelineError(f"{path} is cut short, or an empty raw Snappy block. If it should be empty, delete it.")
    if extension == ".snappy" and is_raw_snappy(head):
        return _RAW_SNAPPY
    if extension in _WITHOUT_MAGIC:
        return _WITHOUT_MAGIC[extension]
    if extension in ARCHIVE_EXTENSIONS and 0 < len(head) < 10:
        raise PipelineError(f"{path} cannot be read at offset 0: the compressed data is cut short.")
    return None


def is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def unpacked_pieces(stream: BinaryIO, path: str, codec: str | None) -> Iterator[bytes]:
    """Yields the file's bytes from where the stream stands, decompressed if there is a codec."""
    if codec == _RAW_SNAPPY:
        yield from raw_snappy_pieces(stream, path)
        return
    try:
        yield from decompress_stream(codec, stream.read) if codec else iter(lambda: _next_chunk(stream), b"")
    except DamageError as error:
        raise PipelineError(f"{path} cannot be read at offset {stream.tell()}: {error}.") from None


def _next_chunk(stream: BinaryIO) -> bytes:
    """Reads a chunk, if possible up to the end of a line, so that it need not be copied to complete that line. Only in
    a local file is looking ahead cheap.
    """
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
    buffer = bytearray()
    for piece in pieces:
        if watch:
            watch(piece)
        buffer += piece
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)
