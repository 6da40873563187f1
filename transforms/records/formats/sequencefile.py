"""SequenceFile input: the fields `key` and `value`, or the columns inside a value that is a line."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.core.arrays import Array, Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import (
    Field,
    MissingFieldError,
    Source,
    Sources,
    Wanted,
    columns_in,
    first_step,
)
from beam_pipeline.transforms.records.formats.delimited import ColumnLayout, find_table
from beam_pipeline.transforms.records.formats.lines import Groups
from beam_pipeline.transforms.records.json_objects import JsonObjects, SampleObjects
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block, Fields, Lines, to_utf8, undecodable_reason
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import OpenFile, as_lines
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.reader import Chunk, SequenceFileReader

_SAMPLE_ROWS = slice(300)


class _Inside(NamedTuple):
    """The columns inside each value, and their parser. With no parser, the values are JSON."""

    sources: Sources = ()
    parser: ColumnLayout | Groups | None = None


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    reader = SequenceFileReader(file.stream, file.path)
    first = next((chunk for chunk in reader.chunks() if len(chunk.positions)), None)
    layout = Layout("sequencefile", wanted.unchecked(), None, _Inside(), ("key", "value"), True, has_keys=True)
    if first is None:
        return layout
    whole = _whole_columns(spec)
    inner = Wanted(*(tuple(field for field in fields if field not in whole) for fields in wanted))
    if inner.required or set(spec.text_fields) & (whole - {"key"}):
        _require_text(file.path, "value", reader.header.value_class)
    if "key" in spec.text_fields:
        _require_text(file.path, "key", reader.header.key_class)

    inside = _Inside()
    if inner.fields and writables.is_readable(reader.header.value_class):
        sample = Chunk(first.keys.take(_SAMPLE_ROWS), first.values.take(_SAMPLE_ROWS), first.positions[_SAMPLE_ROWS])
        inside = _find_inside(lambda: _value_lines(reader, sample, file.path, spec, True), inner, spec)
    columns = {*whole, *columns_in(inside.sources)}
    sources = wanted.resolve(columns.__contains__)
    if missing := wanted.missing(sources):
        raise MissingFieldError(file.path, missing[0], ["key", "value"], "Number the columns of a delimited value.")
    return replace(layout, sources=sources, details=inside)


def _whole_columns(spec: InputSpec) -> set[Field]:
    """Gives the columns that are a whole key or value. A pattern may have a group that is called `text`."""
    return {"key", "value"} if spec.pattern else {"key", "value", "text"}


def _find_inside(sample: Callable[[], Lines], wanted: Wanted, spec: InputSpec) -> _Inside:
    """Finds the fields that are not a whole key or value: by a pattern, by a delimiter, or as JSON."""
    # A path such as `value.name` needs no parser here, since it goes on from a whole column.
    others = wanted._replace(
        required=tuple(one for one in wanted.required if first_step(one) not in _whole_columns(spec))
    )
    if spec.pattern:
        groups = Groups.of(spec.pattern, others)
        return _Inside(groups.sources, groups)
    are_numbered = all(isinstance(first_step(field), int) for field in others.required)
    if others.required and (spec.delimiter or are_numbered):
        columns, sources, _ = find_table(lambda framer: sample(), spec, others, quoting=False)
        return _Inside(sources, columns)
    if not sample().text.data.startswith(b"{"):
        return _Inside()
    objects = SampleObjects(sample())
    for field in others.required:
        if objects.lack(field):
            raise objects.error_for(field)
    return _Inside(
        tuple(Source(field, field) for field in wanted.fields if field in others.required or objects.have(field))
    )


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    file.stream.seek(0)
    reader = SequenceFileReader(file.stream, file.path)
    columns = columns_in(layout.sources)
    inner_columns = columns_in(layout.details.sources)
    parser = layout.details.parser or JsonObjects(spec, inner_columns)
    whole_values = [column for column in columns if column != "key" and column not in inner_columns]
    for chunk in reader.chunks(start, end):
        lines = _value_lines(reader, chunk, file.path, spec, bool(inner_columns))
        keys = None
        if spec.id_field is None or "key" in columns:
            raw_keys = _as_text(reader, chunk.keys, reader.header.key_class, chunk.positions)
            keys, undecodable = to_utf8(raw_keys, spec.encoding)
            lines.refuse(undecodable[lines.indices], undecodable_reason(spec.encoding, "its key is "))
        fields: Fields = {}
        if inner_columns:
            # Unlike an empty line, an empty value is a record, and must be accounted for.
            lines.refuse(lines.blank(), "its value is empty")
            fields = parser.parse(lines)
        if whole_values:
            fields |= dict.fromkeys(whole_values, lines.text.strings())
        if keys:
            fields["key"] = keys.take(lines.indices).strings()
        yield lines, fields


def _value_lines(reader: SequenceFileReader, chunk: Chunk, path: str, spec: InputSpec, is_parsed: bool) -> Lines:
    values = _as_text(reader, chunk.values, reader.header.value_class, chunk.positions)
    return Lines(path, _without_line_ends(values) if is_parsed else values, chunk.positions, spec.encoding)


def _require_text(path: str, side: str, java_class: str) -> None:
    if not writables.is_readable(java_class):
        raise PipelineError(
            f"{path}: its {side}s are of the class {java_class}, and are not text. "
            "Export them as text, or decode their bytes yourself after ReadFromSequenceFile."
        )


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
