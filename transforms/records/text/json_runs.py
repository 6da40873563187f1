"""JSON objects that are run together with no line breaks, as Firehose writes them."""

import codecs
from collections.abc import Iterator
from functools import cache

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.json_runs import find_objects, find_seam
from beam_pipeline.transforms.kernels.numbers import read_only
from beam_pipeline.transforms.records.rows import Lines
from beam_pipeline.transforms.records.text.json_document import is_json_document
from beam_pipeline.transforms.records.text.marks import as_lines, bare_lines, offsets_of_byte
from beam_pipeline.transforms.records.text.textfile import MEETING_BRACES, RawBlock, TextFile

_USUAL_OBJECT_BYTES = 32
_FIRST_LINES = 100
_BETWEEN_OBJECTS = bytes(range(ord(" ") + 1)) + b","


class JsonRun:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._is_indented = is_json_document(file.sample_bytes())

    @classmethod
    def of(cls, file: TextFile) -> "JsonRun | None":
        """Returns None unless, near the file's start, an object starts on the line where another ends."""
        head = file.head.lstrip()
        if not head.startswith(b"{"):
            return None
        run = cls(file)
        starts = [head] if run._is_indented else head.split(b"\n", _FIRST_LINES)[:_FIRST_LINES]
        return run if any(map(run._starts_a_run, starts)) else None

    def _starts_a_run(self, data: bytes) -> bool:
        if not (data.startswith(b"{") and MEETING_BRACES.search(data)):
            return False
        first = self._spans(data)[:1]
        meeting = MEETING_BRACES.match(data, first[0, 1] - 1) if len(first) else None
        # Indented objects with commas between them are a document, which is known to be whole or cut short.
        return bool(meeting and not (self._is_indented and b"," in meeting[0]))

    def in_lines(self, block: RawBlock) -> Lines:
        """Gives the records of a block of JSON Lines, some of whose lines may hold several objects."""
        data, ends, position = block
        numbers = _numbers(data)
        opens = offsets_of_byte(data, ord("{"))
        opens = opens[(opens > 1) & (opens < ends[-1])]
        before = opens - 1 - (numbers[opens - 1] == ord(" "))
        shared = np.searchsorted(ends, opens[numbers[before] == ord("}")])
        if not len(shared):
            return self._file.lines(*block)
        whole = np.delete(np.column_stack([np.append(0, ends[:-1] + 1), ends + 1]), shared, axis=0)
        objects = self._spans(data)
        spans = np.concatenate([whole, objects[np.isin(np.searchsorted(ends, objects[:, 0]), shared)]])
        return self._lines(data, spans[np.argsort(spans[:, 0])], position)

    def record_start(self, offset: int) -> int:
        """Returns a position after the offset where one record surely ends, without reading the file from its start."""
        kept = b""
        for chunk in self._file.chunks_at(offset):
            data = kept + chunk
            seam = find_seam(_numbers(data), self._is_indented)
            if seam:
                return offset + int(seam)
            # The last brace may turn out to be a seam once more is known.
            last_brace = data.rfind(b"}", max(len(data) - limits.RECORD_BYTES, 0))
            kept = data[last_brace:] if last_brace >= 0 else b""
            offset += len(data) - len(kept)
        return offset + len(kept)

    def blocks(self, start: int, end: int) -> Iterator[Lines]:
        """Yields the records whose first byte is in [start, end). No record may reach across `start`."""
        pending = b""
        position = start = max(start, self._file.head_start)
        for chunk in self._file.chunks_at(start):
            data = pending + chunk
            spans = self._spans(data)
            pending = data[spans[-1, 1] if len(spans) else 0 :].lstrip(_BETWEEN_OBJECTS)
            spans = spans[spans[:, 0] < min(end - position, len(data))]
            if max((spans[:, 1] - spans[:, 0]).max(initial=0), len(pending)) > limits.RECORD_BYTES:
                raise PipelineError(
                    f"{self._file.path}: an object from offset {position} on {limits.RECORD_TOO_LARGE}."
                )
            if len(spans):
                yield self._lines(data, spans, position)
            position += len(data) - len(pending)
            if position >= end:
                return
        if pending:
            self._file.half_line = position
            yield self._lines(pending, np.array([[0, len(pending)]]), position)

    def _spans(self, data: bytes) -> Array:
        lead_bytes = _lead_bytes(self._file.encoding)
        room = len(data) // _USUAL_OBJECT_BYTES
        while True:
            spans = np.empty((room, 2), np.int64)
            count = find_objects(_numbers(data), self._is_indented, lead_bytes, spans)
            if count <= room:
                return spans[:count]
            room = count

    def _lines(self, data: bytes, spans: Array, position: int) -> Lines:
        """Gives each record a line of its own, which is the form that the parser reads fastest."""
        starts, ends = spans.T.copy()
        ends -= _numbers(data)[ends - 1] == ord("\n")
        lines = as_lines(Spans(data, starts, ends).binary())
        encoding = self._file.encoding
        return Lines(
            self._file.path, bare_lines(lines.data, lines.ends, encoding == "utf-8"), starts + position, encoding
        )


def _numbers(data: bytes) -> Array:
    return read_only(np.frombuffer(data, np.uint8))


@cache
def _lead_bytes(encoding: str) -> Array:
    """Says for each byte whether it starts a character of two bytes. UTF-8 has none that ends in an ASCII byte."""
    decoder = codecs.getincrementaldecoder(encoding)
    return np.array([encoding != "utf-8" and not decoder("replace").decode(bytes([byte])) for byte in range(256)])
