"""JSON Lines. Arrow parses a block whose rows are all regular, and Python any other."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, flat, nested
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.model import text_array
from beam_pipeline.transforms.records.rows import Fields, Lines
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, loose
from beam_pipeline.transforms.records.text.json_document import DocumentBreaks, is_json_document
from beam_pipeline.transforms.records.text.textfile import line_breaks

_MISSING = object()
_NGINX_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|\\.")
_MONGO_TYPES = ("$date", "$oid", "$numberLong", "$numberInt", "$numberDouble", "$numberDecimal", "$uuid")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
# Numbers stay as they are written, so that no digit of an id is lost.
_DECODE = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None, strict=False).decode


class JsonLines(TextFormat):
    def reading(self) -> Reading:
        objects = JsonObjects(self.spec, self.spec.fields)
        if is_json_document(self.file.sample_bytes()):
            return Reading(objects.parse, DocumentBreaks(self.path), is_sequential=True)
        sample = self.file.sample()
        if len(sample) > 10:  # A few rows without the text are only rejects.
            objects.check(sample, self.spec.text_fields[-1:])
        return Reading(objects.parse)

    def can_grow(self) -> bool:
        return super().can_grow() and not self.file.sample_bytes().lstrip().startswith(b"[")

    def check_fields(self) -> bool:
        breaks = DocumentBreaks(self.path) if is_json_document(self.file.sample_bytes()) else line_breaks
        lines = next(self.file.blocks(breaks=breaks), None)
        if lines is not None:
            JsonObjects(self.spec, self.spec.fields).check(lines, self.spec.fields)
        return bool(lines)


class JsonObjects:
    """A parser that takes fields from lines that each hold a JSON object."""

    def __init__(self, spec: InputSpec, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._required = [field for field in fields if field in spec.text_fields][-1:]

    def check(self, lines: Lines, fields: Sequence[Field]) -> None:
        """Raises if there is a field that none of the lines has."""
        lines.drop_blank()
        lines.drop(_too_deep(lines.text))
        for field in fields:
            if any(_objects(lines)) and all(_look_up(row, str(field)) is _MISSING for row in _objects(lines)):
                names = dict.fromkeys(name for row in islice(_objects(lines), 100) for name in _paths(row))
                raise MissingFieldError(lines.source, field, names)

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank()
        lines.refuse(_too_deep(lines.text), f"nested deeper than the limit of {limits.JSON_DEPTH} levels")
        return self._with_arrow(lines.text) or self._with_python(lines)

    def _with_arrow(self, text: Spans) -> Fields | None:
        """Returns the fields of a regular block, or None if any of its lines needs Python's closer look."""
        data = np.frombuffer(text.data, np.uint8)
        if len(text.starts) != text.data.count(b"\n"):
            return None
        if not len(text.starts) or (data[text.starts] != ord("{")).any() or (data[text.ends - 1] != ord("}")).any():
            return None
        paths = [str(field).split(".") for field in self._fields]
        try:
            options = pa.json.ParseOptions(
                explicit_schema=pa.schema(_types(paths, json.loads(text.piece(0)))), unexpected_field_behavior="ignore"
            )
            reading = pa.json.ReadOptions(use_threads=False, block_size=len(text.data) + 1)
            table = pa.json.read_json(pa.BufferReader(text.data), reading, options)
            table.validate(full=True)
        except (ValueError, KeyError, TypeError):
            return None
        columns = [nested(flat(table[first]), rest) for first, *rest in paths]
        if len(table) != len(text.starts) or any(column.null_count for column in columns):
            return None
        return {field: column.cast(pa.string()) for field, column in zip(self._fields, columns, strict=True)}

    def _with_python(self, lines: Lines) -> Fields:
        outcomes = [self._read(line) for line in lines.text.pieces()]
        reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
        lines.refuse(np.array([isinstance(outcome, str) for outcome in outcomes], bool), reasons)
        rows = [outcome for outcome in outcomes if isinstance(outcome, list)]
        return {field: text_array([row[index] for row in rows]) for index, field in enumerate(self._fields)}

    def _read(self, line: bytes) -> list[str] | str:
        """Returns the row's values, or the reason to reject it."""
        row = _loads(line)
        if not isinstance(row, dict):
            return "not valid JSON" if row is _MISSING else "not a JSON object"
        values = []
        for field in self._fields:
            value = _unwrapped(_look_up(row, str(field)))
            if isinstance(value, dict | list):
                return f"the field {field} is a list or an object, not text"
            if value is _MISSING and field in self._required:
                return f"has no field {field}"
            if isinstance(value, bool):
                value = json.dumps(value)
            values.append(value if isinstance(value, str) else "")
        return values


def _types(paths: list[list[str]], example: dict[str, Any]) -> list[tuple[str, pa.DataType]]:
    """Returns the Arrow types of the fields at these paths, as an example row shows them."""
    types = []
    for name in dict.fromkeys(path[0] for path in paths):
        below = [path[1:] for path in paths if path[0] == name and path[1:]]
        if below:
            types.append((name, pa.struct(_types(below, example[name]))))
        else:
            types.append((name, pa.int64() if isinstance(example[name], int) else pa.string()))
    return types


def _loads(line: bytes) -> Any:
    try:
        return _DECODE(line.decode())
    except ValueError:
        # Unless it is told escape=json, nginx writes each byte beyond ASCII, and each quote, as \xHH.
        plain = _NGINX_ESCAPE.sub(_json_escape, line)
        return _MISSING if plain == line else _loads(plain)


def _json_escape(escape: re.Match[bytes]) -> bytes:
    hex_digits = escape[1]
    if not hex_digits:
        return escape[0]
    byte = int(hex_digits, 16)
    return bytes([byte]) if byte >= 0x80 else b"\\u%04x" % byte


def _unwrapped(value: Any) -> Any:
    """Takes a date, an id or a long number out of the object that mongoexport puts around it."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    kind = next(iter(value))
    if kind not in _MONGO_TYPES:
        return value
    inner = _unwrapped(value[kind])
    if kind == "$date" and isinstance(inner, str) and re.fullmatch(r"-?\d{1,15}", inner):
        return f"{np.datetime64(int(inner), 'ms')}Z"
    return inner


def _objects(lines: Lines) -> Iterator[dict[str, Any]]:
    return (row for row in map(_loads, lines.text.pieces()) if isinstance(row, dict))


def _look_up(value: Any, path: str) -> Any:
    """Returns the value at a dotted path, or `_MISSING`. A name that has no exact match is matched loosely."""
    if value is None:
        return None
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    if path in value:
        return value[path]
    name, dot, rest = path.partition(".")
    if name not in value:
        name = next((key for key in value if loose(key) == loose(name)), "")
    if name not in value:
        return _MISSING
    return _look_up(value[name], rest) if dot else value[name]


def _paths(row: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in row.items():
        if isinstance(value, dict) and value:
            yield from _paths(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def _too_deep(text: Spans) -> Array:
    deep: Array = text.ends - text.starts > limits.JSON_DEPTH
    deep[deep] = [_depth(line) > limits.JSON_DEPTH for line in text.take(deep).pieces()]
    return deep


def _depth(line: bytes) -> int:
    if line.count(b"[") + line.count(b"{") <= limits.JSON_DEPTH:
        return 0
    brackets = np.frombuffer(_STRINGS.sub(b"", line), np.uint8) | 0x20  # This bit turns [ and ] into { and }.
    steps = (brackets == ord("{")).view(np.int8) - (brackets == ord("}")).view(np.int8)
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))
