"""SequenceFile input: the fields `key` and `value`, or the columns of a value that is a line."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format
from beam_pipeline.transforms.records.formats.lines import Pattern
from beam_pipeline.transforms.records.rows import Fields, Lines, Rows, to_utf8, undecodable_reason
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError
from beam_pipeline.transforms.records.text.json_objects import JsonObjects
from beam_pipeline.transforms.records.text.layout import find_layout
from beam_pipeline.transforms.records.text.marks import as_lines
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.reader import Chunk, SequenceFileReader

_SAMPLE_ROWS = slice(300)


class SequenceFile(Format):
    has_keys = True

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        spec = self.spec
        reader = SequenceFileReader(self.stream, self.path)
        value_names = {"value"} if spec.pattern else {"value", "text"}  # These fields are the whole value.
        inner_fields = [field for field in spec.fields if field not in {"key", *value_names}]

        def lines_of(chunk: Chunk) -> Lines:
            values = _as_text(reader, chunk.values, reader.header.value_class, chunk.positions)
            if inner_fields:
                values = _without_line_ends(values)
            return Lines(self.path, values, chunk.positions, spec.encoding)

        first = next((chunk for chunk in reader.chunks() if len(chunk.positions)), None)
        if first is None:
            return
        sample = Chunk(first.keys.take(_SAMPLE_ROWS), first.values.take(_SAMPLE_ROWS), first.positions[_SAMPLE_ROWS])
        if inner_fields or value_names & set(spec.text_fields):
            self._require_text("value", reader.header.value_class)
        if "key" in spec.text_fields:
            self._require_text("key", reader.header.key_class)
        parse = _value_parser(lambda: lines_of(sample), spec, inner_fields) if inner_fields else None

        for chunk in reader.chunks(start, end):
            lines = lines_of(chunk)
            keys = None
            if spec.id_field is None or "key" in spec.fields:
                raw_keys = _as_text(reader, chunk.keys, reader.header.key_class, chunk.positions)
                keys, undecodable = to_utf8(raw_keys, spec.encoding)
                lines.refuse(undecodable[lines.indices], undecodable_reason(spec.encoding, "its key is "))
            fields: Fields = {}
            if parse:
                # Unlike an empty line, an empty value is a record, and must be accounted for.
                lines.refuse(lines.blank(), "its value is empty")
                fields = parse(lines)
            if value_names & set(spec.fields):
                fields |= dict.fromkeys(value_names, lines.text.strings())
            if keys:
                fields["key"] = keys.take(lines.indices).strings()
            yield lines, fields

    def _require_text(self, side: str, java_class: str) -> None:
        if not writables.is_readable(java_class):
            raise PipelineError(
                f"{self.path}: its {side}s are of the class {java_class}, and are not text. "
                "Export them as text, or decode their bytes yourself after ReadFromSequenceFile."
            )


def _value_parser(sample: Callable[[], Lines], spec: InputSpec, fields: Sequence[Field]) -> Callable[[Lines], Fields]:
    """Returns the parser for the fields inside a value: by a pattern, by a delimiter, or as JSON."""
    if spec.pattern:
        return Pattern(spec.pattern, fields).parse
    named = [field for field in fields if isinstance(field, str)]
    if not named or spec.delimiter:
        return find_layout(lambda breaks: sample(), spec, fields, quoting=False).parse
    if not sample().text.data.startswith(b"{"):
        raise MissingFieldError(sample().source, named[0], ["key", "value"], "Number the columns of a delimited value.")
    events = JsonObjects(spec, fields)
    events.check(sample(), fields)
    return events.parse


def _as_text(reader: SequenceFileReader, serialized: Spans, java_class: str, positions: Array) -> Spans:
    """Returns each key or value as the bytes of its text, followed by a line break."""
    if java_class in (writables.TEXT, writables.BYTES):
        values = reader.contents(serialized, java_class, positions).binary()
    else:
        values = writables.whole_numbers(serialized, java_class)
    if values is None:
        decode = writables.typed_value if java_class == writables.TYPED_BYTES else writables.writable(java_class).decode
        with reader.naming_damage():
            return Spans.of([_text_bytes(decode(piece)) for piece in serialized.pieces()])
    return as_lines(values)


def _text_bytes(value: object) -> bytes:
    if isinstance(value, memoryview):  # This is text, in whatever encoding.
        return bytes(value)
    if isinstance(value, list):
        return b" ".join(token if isinstance(token, bytes) else token.encode() for token in value)
    if value is None:
        return b""
    text = value.hex() if isinstance(value, bytes) else str(value)
    return text.encode()


def _without_line_ends(values: Spans) -> Spans:
    data = np.frombuffer(values.data, np.uint8)
    ends = values.ends
    for ending in b"\n\r":
        ends = ends - ((data.take(ends - 1) == ending) & (ends > values.starts))
    return Spans(values.data, values.starts, ends)
