"""A text file as blocks of whole lines."""

import codecs
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import BinaryIO

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.rows import Lines
from beam_pipeline.transforms.records.text.marks import bare_lines, offsets_of_byte
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES, is_wide, read_chunks

# Gives the offsets of the line breaks that end a record; is told whether the data is the last of the file.
Breaks = Callable[[bytes, bool], Array]

_SAMPLE_BYTES = 1 << 15
_WHOLE_LINE = re.compile(rb"[^\r\n][\r\n]")
_QUOTED_CELL = re.compile(rb'(?<![^\t])"[^\t]*"(?![^\t\r])')


def line_breaks(data: bytes, final: bool) -> Array:
    return offsets_of_byte(data, ord("\n"))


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
        self._stream, self._can_seek = stream, not codec and not is_wide(encoding) and stream.seekable()
        self._chunks = read_chunks(stream, path, codec, encoding, watch)
        self._encoding = "utf-8" if is_wide(encoding) else encoding
        first = next(self._chunks, b"")
        self._head = first.removeprefix(codecs.BOM_UTF8)
        self._head_start = len(first) - len(self._head)
        # A sample needs a whole line, however long that is.
        while not _WHOLE_LINE.search(self._head) and self._head.strip() and (more := next(self._chunks, b"")):
            self._head += more
            if len(self._head) > limits.RECORD_BYTES + 2 * CHUNK_BYTES:
                raise self._too_large(0)
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in first[:1024]:
            raise PipelineError(f"{path} starts with the mark of UTF-16. Give `encoding`=utf-16.")
        if first[257:263] in (b"ustar\0", b"ustar "):
            raise PipelineError(f"{path} is a compressed tar archive. Put .tar into its name, as in logs.tar.gz.")
        start = self._head[: _SAMPLE_BYTES + len(self._head) - len(self._head.lstrip())]
        start = start if b"\r" in start or b"\n" in start else self._head
        self._breaks_are_returns = start.count(b"\r") > 2 * start.count(b"\n")
        self._head = self._with_line_feeds(self._head)
        self.ended_inside_a_line = False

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
        """The first few hundred lines."""
        data = self.sample_bytes() + b"\n"
        return self.lines(data, breaks(data, True), self._head_start)

    def blocks(self, start: int = 0, end: int = sys.maxsize, breaks: Breaks = line_breaks) -> Iterator[Lines]:
        """The records whose first byte is in [start, end). Call it once."""
        return starmap(self.lines, self.raw_blocks(start, end, breaks))

    def record_start(self, offset: int, breaks: Breaks) -> int:
        """A place, at or after the offset, at which a record of CSV surely starts.

        The next line break either ends a record or stands inside quotes. Both cases are followed until they agree, so
        no worker needs to read the file from its start. A later offset never gives an earlier place.
        """
        chunks, position = self._from(offset)
        data, wanted = b"", _SAMPLE_BYTES
        for chunk in chain(chunks, [None]):
            data += chunk or b""
            while chunk is None or len(data) >= wanted:
                some = data + b"\n" if chunk is None else data[:wanted]
                inside = breaks(b'"' + some, chunk is None) - 1
                if len(agreed := np.intersect1d(breaks(some, chunk is None), inside)) or chunk is None:
                    return position + (int(agreed[0]) + 1 if len(agreed) else len(data))
                if wanted > 2 * limits.RECORD_BYTES:
                    return self._record_start_from_the_top(offset, breaks)
                # Only a quote, or the limit on a record's size, can show that the line break was not inside one.
                wanted = (
                    4 * wanted if b'"' in some or wanted > limits.RECORD_BYTES else limits.RECORD_BYTES + CHUNK_BYTES
                )
        return position

    def _record_start_from_the_top(self, offset: int, breaks: Breaks) -> int:
        return max(position + int(ends[-1]) + 1 for _, ends, position in self.raw_blocks(0, offset, breaks))

    def raw_blocks(self, start: int, end: int, breaks: Breaks) -> Iterator[tuple[bytes, Array, int]]:
        chunks, position = self._from(start)
        pending = b""
        for chunk in chain(chunks, [None]):
            if chunk is None and not pending:
                breaks(b"\n", True)  # it may know that the file is cut short
            if position >= end or (chunk is None and not pending):
                return
            self.ended_inside_a_line = chunk is None
            # The start of the next line is kept back, so that the block need not be copied again without it.
            some = b"\n" if chunk is None else chunk
            whole = some.rfind(b"\n") + 1 or len(some)
            data, rest = pending + memoryview(some)[:whole] if pending else some[:whole], some[whole:]
            ends = breaks(data, chunk is None)
            ends = ends[: np.searchsorted(ends, min(end - position, len(data)) - 1) + 1]
            done = int(ends[-1]) + 1 if len(ends) else 0
            if (
                np.diff(ends, prepend=0).max(initial=0) > limits.RECORD_BYTES
                or len(data) + len(rest) - done > 2 * limits.RECORD_BYTES
            ):
                raise self._too_large(position)
            if done:
                yield data, ends, position
            pending, position = data[done:] + rest, position + done

    def _too_large(self, position: int) -> PipelineError:
        return PipelineError(
            f"{self.path}: the line at offset {position} {limits.RECORD_TOO_LARGE}. Split it, or check `input_format`."
        )

    def _from(self, start: int) -> tuple[Iterable[bytes], int]:
        """The chunks from the first line that starts at `start` or later, and its position."""
        if self._can_seek:
            self._chunks = read_chunks(self._stream, self.path, None, self._encoding)
            self._stream.seek(self._head_start + len(self._head))
        chunks: Iterable[bytes] = map(self._with_line_feeds, self._chunks)
        if start <= self._head_start:
            return chain([self._head], chunks), self._head_start
        position = self._stream.seek(start - 1) if self._can_seek else self._head_start
        for chunk in (chunks := chain([self._head] * (not self._can_seek), chunks)):
            if skipped := chunk.find(b"\n", max(start - 1 - position, 0)) + 1:
                return chain([chunk[skipped:]], chunks), position + skipped
            position += len(chunk)
            if position - start > limits.RECORD_BYTES:
                raise self._too_large(start)
        return (), position

    def _with_line_feeds(self, data: bytes) -> bytes:
        return data.replace(b"\r", b"\n") if self._breaks_are_returns else data

    def sample_bytes(self) -> bytes:
        leading = len(self._head) - len(self._head.lstrip())
        end = self._head.find(b"\n", _SAMPLE_BYTES + leading)
        if end < 0 and len(self._head) >= CHUNK_BYTES - len(codecs.BOM_UTF8):  # the last line is only a beginning
            end = self._head.rfind(b"\n", leading)
        return self._head[:end] if end >= 0 else self._head

    def lines(self, data: bytes, ends: Array, position: int) -> Lines:
        lines = bare_lines(data[: ends[-1] + 1], ends, self._encoding == "utf-8")
        return Lines(self.path, lines, np.concatenate([[position], ends[:-1] + (position + 1)]), self._encoding)
