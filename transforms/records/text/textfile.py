"""A text file as blocks of whole lines."""

import codecs
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import BinaryIO, NamedTuple

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.rows import Lines
from beam_pipeline.transforms.records.text.marks import bare_lines, offsets_of_byte
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES, is_wide, read_chunks

# Such a function takes data and whether it is the last of the file. It returns the offsets that end records.
Breaks = Callable[[bytes, bool], Array]

_SAMPLE_BYTES = 1 << 15
_WHOLE_LINE = re.compile(rb"[^\r\n][\r\n]")
MEETING_BRACES = re.compile(rb"\}[ \t,]*\{")  # Here one JSON object may end and the next start.
_QUOTED_CELL = re.compile(rb'(?<![^\t])"[^\t]*"(?![^\t\r])')


def line_breaks(data: bytes, final: bool) -> Array:
    return offsets_of_byte(data, ord("\n"))


def _refuse_other_content(path: str, first_chunk: bytes) -> None:
    """Raises if the file turns out to be UTF-16 or a tar archive."""
    if first_chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in first_chunk[:1024]:
        raise PipelineError(f"{path} starts with the mark of UTF-16. Give `encoding`=utf-16.")
    if magic.TAR.match(first_chunk):
        raise PipelineError(f"{path} is a compressed tar archive. Put .tar into its name, as in logs.tar.gz.")


def _ends_lines_with_returns(head: bytes) -> bool:
    """Says whether the lines end with a carriage return alone, as on the classic Mac."""
    leading_space = len(head) - len(head.lstrip())
    sample = head[: leading_space + _SAMPLE_BYTES]
    if b"\r" not in sample and b"\n" not in sample:
        sample = head
    return sample.count(b"\r") > 2 * sample.count(b"\n")


def _sure_record_ends(data: bytes, breaks: Breaks, final: bool) -> Array:
    """Returns the line breaks that end a record whether or not the data starts inside quotes."""
    if_inside_quotes = breaks(b'"' + data, final) - 1
    if_outside_quotes = breaks(data, final)
    return np.intersect1d(if_outside_quotes, if_inside_quotes)


def _up_to_last_line(pending: bytes, chunk: bytes) -> tuple[bytes, bytes]:
    """Returns `pending` joined with the chunk up to its last line break (or all of it), and the rest of the chunk.

    The start of the next line is kept back, so that the block need not be copied again without it.
    """
    last_break = chunk.rfind(b"\n")
    cut = last_break + 1 if last_break >= 0 else len(chunk)
    if pending:
        return pending + memoryview(chunk)[:cut], chunk[cut:]
    return chunk[:cut], chunk[cut:]


def _ends_of_records_before(ends: Array, limit: int) -> Array:
    """Keeps the ends of the records that start before `limit`. The last of those may reach beyond it."""
    last_record = np.searchsorted(ends, limit - 1)
    return ends[: last_record + 1]


class RawBlock(NamedTuple):
    """Bytes that start with a record. Anything after the last of `ends` belongs to the next block."""

    data: bytes
    ends: Array  # The offsets in `data` of the line breaks that end records.
    position: int  # The offset of `data` in the file.


class TextFile:
    """Positions are offsets in the file's bytes once it is unpacked (and, if it is UTF-16, turned into UTF-8)."""

    def __init__(
        self,
        stream: BinaryIO,
        path: str,
        codec: str | None,
        encoding: str,
        watch: Callable[[bytes], None] | None = None,
    ) -> None:
        self.path = path
        self.half_line: int | None = None  # Where the last record starts, once it is found to lack its line break.
        self._stream = stream
        self._can_seek = not codec and not is_wide(encoding) and stream.seekable()
        self._chunks = read_chunks(stream, path, codec, encoding, watch)
        self.encoding = "utf-8" if is_wide(encoding) else encoding

        first_chunk = next(self._chunks, b"")
        self.head = first_chunk.removeprefix(codecs.BOM_UTF8)
        self.head_start = len(first_chunk) - len(self.head)
        self._complete_first_line()
        _refuse_other_content(path, first_chunk)
        self._breaks_are_returns = _ends_lines_with_returns(self.head)
        self.head = self._with_line_feeds(self.head)

    def _complete_first_line(self) -> None:
        """Reads on until the head has a whole line, however long that is, since a sample needs one."""
        if _WHOLE_LINE.search(self.head) or not self.head.strip():
            return
        if self.head.lstrip().startswith(b"{") and MEETING_BRACES.search(self.head):
            return  # Objects that are run together may have no line break at all.
        head = bytearray(self.head)
        searched = 0
        while not _WHOLE_LINE.search(head, searched) and (chunk := next(self._chunks, b"")):
            searched = len(head) - 1
            head += chunk
            if head.startswith(b"{") and MEETING_BRACES.search(head, searched):
                break
            if len(head) > limits.RECORD_BYTES + 2 * CHUNK_BYTES:
                raise self._too_large(0)
        self.head = bytes(head)

    @property
    def is_blank(self) -> bool:
        return not self.sample_bytes().strip(b" \t\r\n,;\x1a")

    @property
    def is_quoted_throughout(self) -> bool:
        """TSV has no quoting, yet R and some exports quote every text. Two such cells on every line are no accident."""
        sample = self.sample_bytes()
        return b'"' in sample and all(
            len(_QUOTED_CELL.findall(line)) > 1 for line in sample.split(b"\n") if line.strip()
        )

    def sample(self, breaks: Breaks = line_breaks) -> Lines:
        """Returns the first few hundred lines."""
        data = self.sample_bytes() + b"\n"
        return self.lines(data, breaks(data, True), self.head_start)

    def blocks(self, start: int = 0, end: int = sys.maxsize, breaks: Breaks = line_breaks) -> Iterator[Lines]:
        """Yields the records whose first byte is in [start, end), in blocks. It can be called only once."""
        return starmap(self.lines, self.raw_blocks(start, end, breaks))

    def record_start(self, offset: int, breaks: Breaks) -> int:
        """Returns a position, at or after the offset, at which a record of CSV surely starts.

        The next line break either ends a record or stands inside quotes. Both cases are followed until they agree, so
        no worker needs to read the file from its start. A later offset never gives an earlier position.
        """
        chunks, position = self._chunks_from(offset)
        data = b""
        window_size = _SAMPLE_BYTES
        for chunk in chunks:
            data += chunk
            while len(data) >= window_size:
                window = data[:window_size]
                sure_ends = _sure_record_ends(window, breaks, final=False)
                if len(sure_ends):
                    return position + int(sure_ends[0]) + 1
                if window_size > 2 * limits.RECORD_BYTES:
                    return self._record_start_from_the_top(offset, breaks)
                # Only a quote, or the limit on a record's size, can show that the line break was not inside one.
                if b'"' in window or window_size > limits.RECORD_BYTES:
                    window_size *= 4
                else:
                    window_size = limits.RECORD_BYTES + CHUNK_BYTES
        sure_ends = _sure_record_ends(data + b"\n", breaks, final=True)
        if len(sure_ends):
            return position + int(sure_ends[0]) + 1
        return position + len(data)

    def _record_start_from_the_top(self, offset: int, breaks: Breaks) -> int:
        return max(position + int(ends[-1]) + 1 for _, ends, position in self.raw_blocks(0, offset, breaks))

    def raw_blocks(self, start: int, end: int, breaks: Breaks) -> Iterator[RawBlock]:
        """Yields the undecoded records whose first byte is in [start, end), in about one block for each chunk."""
        chunks, position = self._chunks_from(start)
        pending = b""  # The bytes from `position` on that have been read, but end no record yet.
        for chunk in chain(chunks, [None]):
            is_final = chunk is None
            if is_final and not pending:
                breaks(b"\n", True)  # It raises if it knows that the file is cut short.
                return
            if position >= end:
                return
            self.half_line = position if is_final else None

            # The file's last line may lack its line break, so it is given one.
            data, next_line_start = _up_to_last_line(pending, b"\n" if chunk is None else chunk)
            ends = _ends_of_records_before(breaks(data, is_final), min(end - position, len(data)))
            block_size = int(ends[-1]) + 1 if len(ends) else 0

            longest_record = np.diff(ends, prepend=0).max(initial=0)
            bytes_left_over = len(data) - block_size + len(next_line_start)
            if longest_record > limits.RECORD_BYTES or bytes_left_over > 2 * limits.RECORD_BYTES:
                raise self._too_large(position)

            if block_size:
                yield RawBlock(data, ends, position)
            pending = data[block_size:] + next_line_start
            position += block_size

    def _too_large(self, position: int) -> PipelineError:
        return PipelineError(
            f"{self.path}: the line at offset {position} {limits.RECORD_TOO_LARGE}. Split it, or check `input_format`."
        )

    def chunks_at(self, offset: int) -> Iterator[bytes]:
        """Yields the bytes from an offset on, whatever their lines. A compressed file allows only one call."""
        chunks: Iterator[bytes]
        if self._can_seek:
            position = self._stream.seek(offset)
            chunks = read_chunks(self._stream, self.path, None, self.encoding)
        else:
            position = self.head_start
            chunks = chain([self.head], self._chunks)
        for chunk in chunks:
            if position + len(chunk) > offset:
                yield self._with_line_feeds(chunk[max(offset - position, 0) :])
            position += len(chunk)

    def _chunks_from(self, start: int) -> tuple[Iterable[bytes], int]:
        """Returns the chunks from the first line that starts at `start` or later, and that line's position."""
        if self._can_seek:
            self._chunks = read_chunks(self._stream, self.path, None, self.encoding)
            self._stream.seek(self.head_start + len(self.head))
        chunks: Iterator[bytes] = map(self._with_line_feeds, self._chunks)
        if start <= self.head_start:
            return chain([self.head], chunks), self.head_start

        # The search begins one byte early, since a line starts at `start` if a line break stands just before it.
        if self._can_seek:
            position = self._stream.seek(start - 1)
        else:
            position = self.head_start
            chunks = chain([self.head], chunks)
        for chunk in chunks:
            line_break = chunk.find(b"\n", max(start - 1 - position, 0))
            if line_break >= 0:
                line_start = line_break + 1
                return chain([chunk[line_start:]], chunks), position + line_start
            position += len(chunk)
            if position - start > limits.RECORD_BYTES:
                raise self._too_large(start)
        return (), position

    def _with_line_feeds(self, data: bytes) -> bytes:
        return data.replace(b"\r", b"\n") if self._breaks_are_returns else data

    def sample_bytes(self) -> bytes:
        """Returns the first whole lines, about 32 KiB of them after any leading white space."""
        leading = len(self.head) - len(self.head.lstrip())
        end = self.head.find(b"\n", _SAMPLE_BYTES + leading)
        if end < 0 and len(self.head) >= CHUNK_BYTES - len(codecs.BOM_UTF8):  # The last line is only a beginning.
            end = self.head.rfind(b"\n", leading)
        return self.head[:end] if end >= 0 else self.head

    def lines(self, data: bytes, ends: Array, position: int) -> Lines:
        """Decodes the parts of a `RawBlock` into lines that know their positions in the file."""
        spans = bare_lines(data[: ends[-1] + 1], ends, self.encoding == "utf-8")
        positions = np.concatenate([[position], ends[:-1] + (position + 1)])
        return Lines(self.path, spans, positions, self.encoding)
