"""SequenceFile input: the fields `key` and `value`, or the columns of a value that is a line."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format
from beam_pipeline.transforms.records.formats.jsonl import JsonObjects
from beam_pipeline.transforms.records.formats.lines import Pattern
from beam_pipeline.transforms.records.rows import Fields, Lines, Rows, to_utf8, undecodable_reason
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError
from beam_pipeline.transforms.records.text.layout import find_layout
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.reader import Chunk, SequenceFileReader


class SequenceFile(Format):
    has_keys = True

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        path, spec = self.path, self.spec
        reader = SequenceFileReader(self.stream, path)
        whole = {"value"} if spec.pattern else {"value", "text"}
        inner = [field for field in spec.fields if field not in {"key", *whole}]

        def lines_of(chunk: Chunk) -> Lines:
            values = _as_text(reader, chunk.values, reader.header.value_class, chunk.positions)
            return Lines(path, _without_line_ends(values) if inner else values, chunk.positions, spec.encoding)

        first = next((chunk for chunk in reader.chunks() if len(chunk.positions)), None)
        if first is None:
            return
        sample = Chunk(first.keys.take(np.s_[:300]), first.values.take(np.s_[:300]), first.positions[:300])
        for side, is_text in (
            ("value", bool(inner or whole & set(spec.text_fields))),
            ("key", "key" in spec.text_fields),
        ):
            if is_text and not writables.is_readable(java_class := getattr(reader.header, f"{side}_class")):
                raise PipelineError(
                    f"{path}: its {side}s are of the class {java_class}, and are not text. "
                    "Export them as text, or decode their bytes yourself after ReadFromSequenceFile."
                )
        parse = _value_parser(lambda: lines_of(sample), spec, inner) if inner else None
        for chunk in reader.chunks(start, end):
            lines = lines_of(chunk)
            keys = None
            if spec.id_field is None or "key" in spec.fields:
                keys, undecodable = to_utf8(
                    _as_text(reader, chunk.keys, reader.header.key_class, chunk.positions), spec.encoding
                )
                lines.refuse(undecodable[lines.indices], undecodable_reason(spec.encoding, "its key is "))
            if parse:  # unlike an empty line, an empty value is a record, and must be accounted for
                lines.refuse(lines.blank(), "its value is empty")
            fields = parse(lines) if parse else {}
            if whole & set(spec.fields):
                fields |= dict.fromkeys(whole, lines.text.strings())
            if keys:
                fields["key"] = keys.take(lines.indices).strings()
            yield lines, fields


def _value_parser(sample: Callable[[], Lines], spec: InputSpec, fields: Sequence[Field]) -> Callable[[Lines], Fields]:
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
    """Each key or value as the bytes of its text, followed by a line break."""
    if java_class in (writables.TEXT, writables.BYTES):
        values = reader.contents(serialized, java_class, positions).binary()
    elif (values := writables.whole_numbers(serialized, java_class)) is None:
        decode = writables.typed_value if java_class == writables.TYPED_BYTES else writables.writable(java_class).decode
        with reader.naming_damage():
            return Spans.of([_spelt(decode(piece)) for piece in serialized.pieces()])
    data, offsets = bytes_and_offsets(pc.binary_join_element_wise(values, b"", b"\n"))
    return Spans(data.tobytes(), offsets[:-1].astype(np.int64), offsets[1:].astype(np.int64) - 1)


def _spelt(value: Any) -> bytes:
    if isinstance(value, memoryview):  # text in whatever encoding
        return bytes(value)
    if isinstance(value, list):
        return b" ".join(token if isinstance(token, bytes) else token.encode() for token in value)
    return b"" if value is None else (value.hex() if isinstance(value, bytes) else str(value)).encode()


def _without_line_ends(values: Spans) -> Spans:
    data, ends = np.frombuffer(values.data, np.uint8), values.ends
    for ending in b"\n\r":
        ends = ends - ((data.take(ends - 1) == ending) & (ends > values.starts))
    return Spans(values.data, values.starts, ends)
