"""JSON Lines, and JSON whose objects are laid out in other ways: in one list, indented, or run together."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, read_only
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.json_records import DOCUMENT, IN_LINES, RUN_TOGETHER, find_records, find_seam
from beam_pipeline.transforms.records.fields import Field, Wanted, columns_in
from beam_pipeline.transforms.records.json_objects import JsonObjects, SampleObjects, decode_all
from beam_pipeline.transforms.records.layout import Cut, Layout
from beam_pipeline.transforms.records.rows import Block
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import MEETING_BRACES, OpenFile, Text, text_layout

_INDENTED_OR_LIST = re.compile(rb'\s*(?:\[\s*(?:\{|\]\s*$|$)|\{\s*\n\s*["}]|\{[^\n]*[,{\[]\s*\n\s*")')
# A line that goes on after a tab is a row of a table, whose first cell holds JSON.
_OBJECT_LINE = re.compile(rb'(?m)^[ \t]*\{(?!.*\}\t+[^\s{,\]}])\s*["}]')
_OTHER_LINE = re.compile(rb"(?m)^[ \t]*[^\s{]")
_W3C_FIELDS = re.compile(rb"(?im)^\s*#Fields:")
# Beeline and many APIs put the rows into a list under one key, perhaps after a few plain members.
_KEY = rb'\s*"(?:[^"\\]|\\.)*+"\s*:\s*'
_WRAPPER = re.compile(rb'\s*\{(?:%b(?:"(?:[^"\\]|\\.)*+"|[-+.\w]+)\s*,)*+%b(?=\[\s*[{\]])' % (_KEY, _KEY))
_SHELL_CALL = re.compile(rb'"\s*:\s*(?:ObjectId|ISODate|NumberLong|NumberInt|NumberDecimal|UUID|BinData)\(')
_USUAL_RECORD_BYTES = 32
_FEWEST_ROWS_TO_JUDGE = 11  # Fewer rows without the text are only rejects.


def looks_like_json(sample: bytes, may_be_a_table: bool) -> bool:
    """A table may have a title in JSON above its header, so under a table's name no other kind of line is allowed."""
    if may_be_a_table:
        return bool(_OBJECT_LINE.search(sample) and not _OTHER_LINE.search(sample))
    return bool((_OBJECT_LINE.search(sample) and not _W3C_FIELDS.search(sample)) or _INDENTED_OR_LIST.match(sample))


def has_any_key(text: Text, fields: Sequence[Field]) -> bool:
    """Says whether the text looks like JSON, and its first objects have one of the fields."""
    if not looks_like_json(text.sample, may_be_a_table=False):
        return False
    objects = SampleObjects(text.sample_lines(JsonFramer(_style_of(text), text.encoding)))
    return any(map(objects.have, fields))


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    text = file.text(spec.encoding)
    framer = JsonFramer(_style_of(text), text.encoding)
    start = _start_of_wrapped_rows(text, framer, spec.text_fields[-1])
    framer = JsonFramer(DOCUMENT, text.encoding) if start else framer
    sample = text.sample_lines(framer, start)
    sample.drop_blank()
    objects = SampleObjects(sample)
    if _SHELL_CALL.search(text.sample) and objects.are_none():
        raise PipelineError(
            f"{file.path} is what the mongo shell prints, with calls such as ObjectId(...), and not JSON. "
            "Export the collection with mongoexport."
        )
    sources = wanted.resolve(
        lambda column: column in wanted.required or (column in wanted.optional and objects.have(column))
    )
    last_text = spec.text_fields[-1]
    is_judged = framer.style == IN_LINES and len(sample) >= _FEWEST_ROWS_TO_JUDGE and last_text in wanted.required
    if is_judged and objects.lack(last_text):
        raise objects.error_for(last_text)
    framer = framer._replace(wrapped_in=file.path) if start else framer
    is_list = bool(start) or text.sample.lstrip().startswith(b"[")
    framing = text.framing(framer, framer.style == DOCUMENT, can_grow=not is_list)
    return text_layout("jsonl", sources, framing._replace(start=framing.start + start))


def _start_of_wrapped_rows(text: Text, framer: "JsonFramer", text_field: Field) -> int:
    """Gives the offset of the list that holds the rows, or 0. An object that has the text is itself a row."""
    wrapper = _WRAPPER.match(text.sample)
    if not wrapper or SampleObjects(text.sample_lines(framer._replace(style=RUN_TOGETHER))).have(text_field):
        return 0
    rows = SampleObjects(text.sample_lines(framer._replace(style=DOCUMENT), wrapper.end()))
    return wrapper.end() if rows.have(text_field) or text.sample[wrapper.end() + 1 :].lstrip().startswith(b"]") else 0


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    assert layout.framing
    return file.blocks(layout.framing, JsonObjects(spec, columns_in(layout.sources)).parse, start, end)


def _style_of(text: Text) -> int:
    if not _INDENTED_OR_LIST.match(text.sample):
        return IN_LINES
    if not text.sample.lstrip().startswith(b"{"):
        return DOCUMENT
    # Indented objects with commas or lines between them are a document, which is known to be whole or cut short.
    ends = JsonFramer(RUN_TOGETHER, text.encoding).cut(text.sample, is_final=False).ends
    meeting = MEETING_BRACES.match(text.sample, ends[0] - 1) if len(ends) else None
    return RUN_TOGETHER if meeting and b"," not in meeting[0] else DOCUMENT


class JsonFramer(NamedTuple):
    """Cuts JSON into records. In a document, the outer list's brackets and commas count as line breaks."""

    style: int
    encoding: str
    wrapped_in: str = ""  # The path of a file whose list stands inside an object. The data starts with the list.

    def cut(self, data: bytes, is_final: bool) -> Cut:
        all_bytes = read_only(np.frombuffer(data, np.uint8))
        room, count = 0, len(data) // _USUAL_RECORD_BYTES + 1
        while count > room:
            room = count
            starts, ends = np.empty(room + 1, np.int64), np.empty(room, np.int64)
            count = find_records(all_bytes, self.style, _lead_bytes(self.encoding), starts, ends)
        starts, ends, rest = starts[:count], ends[:count], int(starts[count])
        if self.style == DOCUMENT:
            separators = all_bytes[ends]
            if self.wrapped_in and (separators == ord("]")).any():
                last = int((separators == ord("]")).argmax())
                opened = int((separators[:last] == ord("[")).sum())
                if not is_final:  # What follows the list is judged once it is all there.
                    return Cut(starts[:last], ends[:last], int(starts[last]), opened)
                self._check_wrappers_end(data[ends[last] :])
                return Cut(starts[: last + 1], ends[: last + 1], len(data), opened - 1)
            return Cut(starts, ends, rest, int((separators == ord("[")).sum() - (separators == ord("]")).sum()))
        if is_final and rest < len(data):  # The last object is cut short, and becomes a reject.
            return Cut(np.append(starts, rest), np.append(ends, max(len(data.rstrip()), rest)), len(data))
        return Cut(starts, ends, rest)

    def _check_wrappers_end(self, rest: bytes) -> None:
        """The rest starts with the list's closing bracket. It must hold no further rows."""
        (wrapper,) = decode_all([b'{"":[' + rest.decode(self.encoding, "replace").encode()])
        if not isinstance(wrapper, dict) or any(isinstance(one, list) and one for one in wrapper.values()):
            raise PipelineError(
                f"{self.wrapped_in} is cut short, or has more than one list of rows. Give one in each file."
            )

    def next_start(self, chunks: Iterator[bytes]) -> int | None:
        passed = 0
        kept = b""
        for chunk in chunks:
            data = kept + chunk
            if start := find_seam(read_only(np.frombuffer(data, np.uint8)), self.style):
                return passed + int(start)
            # The last brace may turn out to be a seam once more is known.
            last_brace = data.rfind(b"}", max(len(data) - limits.RECORD_BYTES, 0))
            kept = data[last_brace:] if last_brace >= 0 else b""
            passed += len(data) - len(kept)
        return passed + len(kept)


@cache
def _lead_bytes(encoding: str) -> Array:
    """Says for each byte whether it starts a character of two bytes. UTF-8 has none that ends in an ASCII byte."""
    decoder = codecs.getincrementaldecoder(encoding)
    return np.array([encoding != "utf-8" and not decoder("replace").decode(bytes([byte])) for byte in range(256)])
