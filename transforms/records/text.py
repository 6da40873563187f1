"""An open input file, and its text: unpacking it, and cutting it into blocks of whole records."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, BinaryIO

import cramjam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, Spans, bytes_and_offsets, read_only
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.text_blocks import find_byte, trim_lines
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.fields import Sources
from beam_pipeline.transforms.records.layout import Cut, Framer, Framing, Layout
from beam_pipeline.transforms.records.rows import Block, Fields, Lines, is_utf8
from beam_pipeline.transforms.sequencefile.codecs import decompress_stream
from beam_pipeline.transforms.sequencefile.varint import DamageError

# About 50,000 log rows. Each batch has a fixed cost, so smaller ones are slower. Larger ones are no faster, and with
# their tags would pass 8 MB, which is about as much as one element should be on Flink.
CHUNK_BYTES = 6 * limits.MIB
_USUAL_LINE_BYTES = 4096
_RAW_SNAPPY = "raw snappy"
_WITHOUT_MAGIC = {".snappy": "snappy", ".deflate": "zlib", ".lz4": "lz4"}
ARCHIVE_EXTENSIONS = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", *_WITHOUT_MAGIC)
SAMPLE_BYTES = 1 << 15
_HEAD_BYTES = 512
_USUAL_SPACING = 12
_WHOLE_LINE = re.compile(rb"[^\r\n][\r\n]")
MEETING_BRACES = re.compile(rb"\}[ \t,]*\{")  # Here one JSON object may end and the next start.
_SIZE_BYTES = 5  # A raw Snappy block starts with its unpacked size, in at most so many bytes.
_MOST_GROWTH = 22  # Three bytes can stand for 64.
_MARKS = {codecs.BOM_UTF8: "utf-8"} | dict.fromkeys([codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE], "utf-32")
_MARKS |= dict.fromkeys([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE], "utf-16")
_TWO_CHINESE_CHARACTERS = re.compile(rb"(?:[\xe3-\xed][\x80-\xbf]{2}){2}")
_HADOOP_FIRST_BYTES = range((limits.BLOCK_BYTES >> 24) + 1)


class OpenFile:
    """An input file, or a member of an archive, while it is probed and read.

    Args:
        planned: The bytes that the run is to read. A record starts at the first of them.
        watch: It is shown all that is unpacked from a compressed text.
        watch_stored: It is shown the offset and the bytes of each chunk that is read from any other text.
    """

    def __init__(
        self,
        stream: BinaryIO,
        path: str,
        planned: range = range(sys.maxsize),
        watch: Callable[[bytes], None] | None = None,
        watch_stored: Callable[[int, bytes], None] | None = None,
    ) -> None:
        self.stream = stream
        self.path = path
        self.planned = planned
        self.notes: list[str] = []
        self._watchers = watch, watch_stored
        self._text: Text | None = None
        if isinstance(stream, io.BufferedReader):  # A member of an archive cannot seek back.
            self.head = stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        else:
            self.head = stream.read(_HEAD_BYTES)
            stream.seek(0)

    def text(self, encoding: str) -> "Text":
        """Gives the file's text. The probe and the read share it, so that its start is unpacked only once."""
        if not self._text:
            codec = archive_codec(self.path, self.head)
            self._text = Text(self.stream, self.path, codec, encoding, self.head, *self._watchers)
        return self._text

    def blocks(self, framing: Framing, parse: Callable[[Lines], Fields], start: int, end: int) -> Iterator[Block]:
        """Yields the parsed records between two offsets. Pieces that adjoin give each record once."""
        text = self.text(framing.encoding)
        if not framing.is_stored_as_read:
            end = sys.maxsize
        else:
            if not framing.is_sequential:
                start, end = (
                    text.record_start(framing, cut) if cut in self.planned[1:] else cut for cut in (start, end)
                )
            end = min(end, self.planned.stop)
        for lines in text.blocks(framing, 0 if framing.is_sequential else start, end):
            fields = parse(lines)
            if framing.is_sequential and start:
                is_new = lines.positions >= start
                fields = {field: values.filter(is_new) for field, values in fields.items()}
                lines.drop(~is_new)
                lines.rejects = [reject for reject in lines.rejects if reject.position >= start]
            yield lines, fields


@dataclass(frozen=True)
class LineFramer:
    """Each line is a record."""

    def cut(self, data: bytes, is_final: bool) -> Cut:
        return cut_at(offsets_of_byte(data, ord("\n")))

    def next_start(self, chunks: Iterator[bytes]) -> int | None:
        size = 0
        for chunk in chunks:
            if b"\n" in chunk:
                return size + chunk.index(b"\n") + 1
            size += len(chunk)
            if size > limits.RECORD_BYTES:
                return None
        return size


def cut_at(breaks: Array) -> Cut:
    """Gives the records that end at these line breaks."""
    edges = np.concatenate([[0], breaks + 1])
    return Cut(edges[:-1], breaks, int(edges[-1]))


class Text:
    """The unpacked bytes of a text file. UTF-16 and UTF-32 come as UTF-8, and other encodings as they are."""

    def __init__(
        self,
        stream: BinaryIO,
        path: str,
        codec: str | None,
        encoding: str,
        head: bytes = b"",
        watch: Callable[[bytes], None] | None = None,
        watch_stored: Callable[[int, bytes], None] | None = None,
    ) -> None:
        self.path = path
        encoding, self._chunks = read_chunks(stream, path, codec, encoding, head, watch)
        self.encoding = "utf-8" if is_wide(encoding) else encoding
        self._watch_stored = watch_stored
        self._stream = stream
        self._codec = codec
        self._stored_encoding = encoding
        self._is_stored_as_read = not codec and not is_wide(encoding)
        self._can_seek = self._is_stored_as_read and stream.seekable()
        self._first_chunk: bytes | None = None

    def _start(self) -> bytes:
        """Gives the first chunk, or more if it takes more to have a whole line, since a sample needs one."""
        if self._first_chunk is None:
            start = next(self._chunks, b"")
            _refuse_other_content(self.path, start)
            while not _has_a_record(start.removeprefix(codecs.BOM_UTF8)) and (chunk := next(self._chunks, b"")):
                start += chunk
                if len(start) > limits.RECORD_BYTES + 2 * CHUNK_BYTES:
                    raise self._too_large(0)
            self._first_chunk = start
        return self._first_chunk

    @cached_property
    def _breaks_are_returns(self) -> bool:
        start = self._start()
        sample = start[: len(start) - len(start.lstrip()) + SAMPLE_BYTES]
        if b"\r" not in sample and b"\n" not in sample:
            sample = start
        return b"\r" in sample and sample.count(b"\r") > 2 * sample.count(b"\n")

    @cached_property
    def sample(self) -> bytes:
        """The first whole lines, about 32 KiB of them after any leading white space."""
        head = self._start().removeprefix(codecs.BOM_UTF8)
        if self._breaks_are_returns:
            head = head.replace(b"\r", b"\n")
        leading = len(head) - len(head.lstrip())
        end = head.find(b"\n", SAMPLE_BYTES + leading)
        if end < 0 and len(head) >= CHUNK_BYTES - len(codecs.BOM_UTF8):  # The last line is only a beginning.
            end = head.rfind(b"\n", leading)
        return head[:end] if end >= 0 else head

    @property
    def is_blank(self) -> bool:
        return not self.sample.strip(b" \t\r\n,;\x1a")

    def sample_lines(self, framer: Framer, start: int = 0) -> Lines:
        """Gives the records of the sample, from an offset in it on."""
        data = self.sample[start:] + b"\n"
        return self._lines(data, framer.cut(data, True), self.framing(framer).start + start)

    def framing(self, framer: Framer, is_sequential: bool = False, can_grow: bool = True) -> Framing:
        """Gives all that a later reader must know in order to frame this text, without looking at its start."""
        return Framing(
            framer,
            self._codec,
            self._stored_encoding,
            len(codecs.BOM_UTF8) if self._start().startswith(codecs.BOM_UTF8) else 0,
            self._breaks_are_returns,
            self._is_stored_as_read,
            is_sequential,
            can_grow and not is_wide(self._stored_encoding),
        )

    def record_start(self, framing: Framing, offset: int) -> int:
        """Moves an offset forward to the start of a record. A later offset never gives an earlier position."""
        if offset <= framing.start:
            return offset
        # The search begins one byte early, since a line starts at the offset if a line break stands just before it.
        distance = framing.framer.next_start(self._chunks_at(framing, offset - 1, SAMPLE_BYTES))
        if distance is not None:
            return offset - 1 + distance
        return max(position + cut.rest for _, cut, position in self._cut_chunks(framing, 0, offset))

    def blocks(self, framing: Framing, start: int = 0, end: int = sys.maxsize) -> Iterator[Lines]:
        """Yields the records from the one at `start` to the last that starts before `end`, a block for each chunk."""
        for data, cut, position in self._cut_chunks(framing, start, end):
            if len(cut.starts):
                yield self._lines(data, cut, position)

    def _cut_chunks(self, framing: Framing, start: int, end: int) -> Iterator[tuple[bytes, Cut, int]]:
        """Yields bytes that start with a record, the whole records in them, and their position."""
        position = max(start, framing.start)
        pending = b""  # The bytes from `position` on that have been read, but end no record yet.
        open_lists = 0
        for chunk in chain(self._chunks_at(framing, position), [None]):
            is_final = chunk is None
            if is_final and not pending:
                break
            if position >= end:
                return
            data = pending + (b"\n" if chunk is None else chunk)  # The file's last line may lack its line break.
            cut = framing.framer.cut(data, is_final)
            left_over = len(data) - cut.rest
            wanted = np.searchsorted(cut.starts, min(end - position, len(data)))
            if wanted < len(cut.starts):
                cut = Cut(cut.starts[:wanted], cut.ends[:wanted], int(cut.starts[wanted]))
            if (cut.ends - cut.starts).max(initial=0) > limits.RECORD_BYTES or left_over > 2 * limits.RECORD_BYTES:
                raise self._too_large(position)
            yield data, cut, position
            pending = data[cut.rest :]
            position += cut.rest
            open_lists += cut.open_lists
        if open_lists or (pending and position < end):
            raise PipelineError(f"{self.path} is cut short or corrupt: its JSON is not closed.")

    def _chunks_at(self, framing: Framing, offset: int, size: int | None = None) -> Iterator[bytes]:
        """Yields the bytes from an offset on, whatever their lines. A text that cannot seek allows only one call."""
        chunks: Iterable[bytes]
        if not self._can_seek:
            chunks = _without_first(offset, chain([self._start()], self._chunks))
        else:
            known = (self._first_chunk or b"")[offset:]
            self._stream.seek(offset + len(known))
            chunks = chain([known] if known else [], iter(lambda: _next_chunk(self._stream, size), b""))
        for chunk in chunks:
            if self._can_seek and self._watch_stored:
                self._watch_stored(offset, chunk)
            offset += len(chunk)
            yield chunk.replace(b"\r", b"\n") if framing.breaks_are_returns else chunk

    def _lines(self, data: bytes, cut: Cut, position: int) -> Lines:
        """Decodes records into lines that know their positions in the file."""
        data = data[: cut.rest]
        starts, ends = cut.starts.astype(np.int64), cut.ends.astype(np.int64)
        trim_lines(read_only(np.frombuffer(data, np.uint8)), self.encoding == "utf-8", starts, ends)
        return Lines(self.path, Spans(data, starts, ends), cut.starts + position, self.encoding)

    def _too_large(self, position: int) -> PipelineError:
        return PipelineError(
            f"{self.path}: the line at offset {position} {limits.RECORD_TOO_LARGE}. Split it, or check `input_format`."
        )


def text_layout(format: str, sources: Sources, framing: Framing, **more: Any) -> Layout:
    """Gives the layout of a text file, which can be cut and joined unless its framing stands in the way."""
    is_plain = framing.is_stored_as_read and not framing.is_sequential
    return Layout(format, sources, framing, can_be_cut=is_plain, can_be_joined=is_plain, **more)


def _has_a_record(start: bytes) -> bool:
    """Objects that are run together may have no line break at all."""
    if _WHOLE_LINE.search(start) or not start.strip():
        return True
    return start.lstrip().startswith(b"{") and bool(MEETING_BRACES.search(start))


def _without_first(count: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[max(count, 0) :]
        count -= len(chunk)


def _refuse_other_content(path: str, first_chunk: bytes) -> None:
    """Raises if the file turns out to be a tar archive."""
    if magic.TAR.match(first_chunk):
        raise PipelineError(f"{path} is a compressed tar archive. Put .tar into its name, as in logs.tar.gz.")


def offsets_of_byte(data: bytes, byte: int) -> Array:
    """Gives the offset of every such byte, at the speed of memory."""
    all_bytes = read_only(np.frombuffer(data, np.uint8))
    offsets = np.empty(len(data) // _USUAL_SPACING + 64, np.int64)
    count = find_byte(all_bytes, byte, offsets)
    if count > len(offsets):
        offsets = np.empty(count, np.int64)
        find_byte(all_bytes, byte, offsets)
    return offsets[:count]


def as_lines(values: pa.Array) -> Spans:
    """Gives strings or bytes, none of them null, with a line break after each."""
    data, offsets = bytes_and_offsets(pc.binary_join_element_wise(values.cast(pa.binary()), b"", b"\n"))
    return Spans(data.tobytes(), offsets[:-1].astype(np.int64), offsets[1:].astype(np.int64) - 1)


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
    if extension == ".snappy" and _is_raw_snappy(head):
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
        yield from _raw_snappy_pieces(stream, path)
        return
    try:
        yield from decompress_stream(codec, stream.read) if codec else iter(lambda: _next_chunk(stream), b"")
    except DamageError as error:
        raise PipelineError(f"{path} cannot be read at offset {stream.tell()}: {error}.") from None


def _next_chunk(stream: BinaryIO, size: int | None = None) -> bytes:
    """Reads a chunk, if possible up to the end of a line, so that it need not be copied to complete that line. Only in
    a local file is looking ahead cheap.
    """
    size = size or CHUNK_BYTES
    if isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable():
        start = stream.tell()
        stream.seek(start + size - 1)
        size += max(stream.read(_USUAL_LINE_BYTES).find(b"\n"), 0)
        stream.seek(start)
    return stream.read(size)


def read_chunks(
    stream: BinaryIO,
    path: str,
    codec: str | None,
    encoding: str,
    head: bytes,
    watch: Callable[[bytes], None] | None = None,
) -> tuple[str, Iterator[bytes]]:
    """Gives a text's encoding, in which a byte-order mark wins, and its bytes. `head` has the first stored ones.

    UTF-16 and UTF-32 come out as UTF-8, and other encodings as they are. `watch` sees all that is unpacked.
    """
    chunks = unpacked_pieces(stream, path, codec)
    if codec:
        chunks = _regrouped(chunks, watch)
        head = next(chunks, b"")
        chunks = chain([head], chunks)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), encoding)
    return encoding, _as_utf8(chunks, path, encoding) if is_wide(encoding) else chunks


def _as_utf8(chunks: Iterator[bytes], path: str, encoding: str) -> Iterator[bytes]:
    try:
        # A lone surrogate goes through, so that only its line is rejected.
        yield from (
            text.encode(errors="surrogatepass") for text in codecs.iterdecode(chunks, encoding, "surrogatepass")
        )
    except UnicodeError as error:
        raise PipelineError(f"{path} is not {encoding.upper()} throughout. Check `encoding`.") from error


def refuse_utf8_under(encoding: str, sample: bytes, path: str) -> None:
    """UTF-8 often decodes as GBK too, into other characters, while other text is hardly ever valid UTF-8."""
    if encoding != "utf-8" and _TWO_CHINESE_CHARACTERS.search(sample) and is_utf8(sample):
        raise PipelineError(
            f"{path} is valid UTF-8, and would be garbled as {encoding.upper()}. Leave `encoding` out, or tag the "
            "files of each encoding in a run of their own. For the keyword table there is `keywords_encoding`."
        )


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


def _is_raw_snappy(head: bytes) -> bool:
    """Hadoop's framing starts with a size in four bytes, high byte first. Only a tiny raw block can start alike."""
    if not head or head[0] == 0:
        return False
    return head[0] not in _HADOOP_FIRST_BYTES or len(head) <= _most_packed_bytes(head[0])


def _raw_snappy_pieces(stream: BinaryIO, path: str) -> Iterator[bytes]:
    """Aliyun SLS ships a log as one raw Snappy block. That has no framing, so it is unpacked whole."""
    unpacked = memoryview(_unpacked_raw_snappy(stream, path))
    for start in range(0, len(unpacked), limits.MIB):
        yield bytes(unpacked[start : start + limits.MIB])


def _unpacked_raw_snappy(stream: BinaryIO, path: str) -> bytearray:
    damage = f"{path} is cut short or corrupt: it is neither in Hadoop's framing nor one whole raw Snappy block."
    packed = bytearray(stream.read(_SIZE_BYTES))
    try:
        size = cramjam.snappy.decompress_raw_len(packed)
        if size > limits.RAW_SNAPPY_BYTES:
            raise PipelineError(
                f"{path} starts as one raw Snappy block of {size:,} bytes, which is more than the limit of "
                f"{limits.RAW_SNAPPY_BYTES // limits.MIB} MiB. Unless it is corrupt, unpack it or ship smaller files."
            )
        while len(packed) <= _most_packed_bytes(size) and (piece := stream.read(limits.MIB)):
            packed += piece
        if size > _MOST_GROWTH * len(packed):
            raise PipelineError(damage)
        unpacked = bytearray(size)
        cramjam.snappy.decompress_raw_into(packed, unpacked)
    except cramjam.DecompressionError:
        raise PipelineError(damage) from None
    return unpacked


def _most_packed_bytes(size: int) -> int:
    """This is Snappy's own bound."""
    return 32 + size + size // 6
