"""Taking fields out of JSON objects. They may be a file's records, or the texts in a column of any format."""

import base64
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import Enum, auto
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, Spans, filled
from beam_pipeline.transforms.records.fields import Field, MissingFieldError, loose
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.model import INEXACT_DOUBLES, text_array
from beam_pipeline.transforms.records.rows import AS_USER, Fields, Lines, Rows, to_utf8
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import as_lines

MISSING = object()
NOT_JSON = object()  # The path meets a text that holds no JSON object.
BROKEN_JSON = object()  # The path meets a text that only starts as a JSON object.
_NGINX_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|\\.")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_UUID_SUBTYPES = ("3", "4")  # Drivers differ in the byte order of the legacy subtype 3, which is left as stored.
_NO_TEXT = ["", r"\N", "-", "NULL", "null"]
_ROWS_NAMED = 100  # An error lists the paths of so many rows.


class Real(str):
    """A JSON number that is written with a point or an exponent."""

    __slots__ = ()


# A number with a point stays as it is written, so that no digit of an id is lost.
_decode = msgspec.json.Decoder(float_hook=Real).decode
_decode_leniently = json.JSONDecoder(
    parse_int=str, parse_float=Real, parse_constant=lambda name: None, strict=False
).decode


def decode_all(texts: Iterable[bytes]) -> list[Any]:
    """Gives the value of each JSON text, or MISSING. A text that is not strictly valid costs only itself more time."""
    texts = list(texts)
    values: list[Any] = []
    remaining = iter(texts)
    while len(values) < len(texts):
        try:
            values.extend(map(_decode, remaining))
        except (msgspec.DecodeError, UnicodeError):
            values.append(_decode_irregular(texts[len(values)]))
    return values


def _decode_irregular(text: bytes) -> Any:
    """Loggers write NaN and raw control characters. Unless it is told escape=json, nginx writes bytes as \\xHH."""
    try:
        return _decode_leniently(text.decode())
    except ValueError:
        plain = _NGINX_ESCAPE.sub(_json_escape, text)
        return MISSING if plain == text else _decode_irregular(plain)


class JsonObjects:
    """A parser that takes fields from lines that each hold a JSON object.

    If the lines are the values of a column, `holder` is that column, and each field's name starts with it.
    """

    def __init__(self, spec: InputSpec, fields: Sequence[Field], holder: Field | None = None) -> None:
        self._holder = holder
        self._user = spec.user_field or AS_USER
        steps_outside = 0 if holder is None else str(holder).count(".") + 1
        self._paths = {field: str(field).split(".", steps_outside)[-1] for field in fields}
        self._uses = {field: use_of(field, spec) for field in fields}
        if spec.user_field in self._uses and self._uses[spec.user_field] in (Use.ID, Use.TEXT):
            self._paths[AS_USER], self._uses[AS_USER] = self._paths[spec.user_field], Use.USER
        text_fields = spec.text_fields if holder is None else spec.text_fields[-1:]
        self._required = [field for field in fields if field in text_fields][-1:]

    def parse(self, lines: Lines) -> Fields:
        """Gives the fields as text. It refuses a line that is no object, lacks the text, or has a list in a field."""
        lines.drop_blank()
        lines.refuse(too_deep(lines.text), f"nested deeper than the limit of {limits.JSON_DEPTH} levels")
        objects = decode_all(lines.text.pieces())
        reasons = self._blank_out_other_values(objects)
        parsed: dict[str, Any] = {}
        columns = {field: self._column(field, objects, parsed, lines, reasons) for field in self._paths}
        if not reasons:
            return columns
        refused = np.zeros(len(objects), bool)
        refused[list(reasons)] = True
        lines.refuse(refused, [reasons[row] for row in sorted(reasons)], columns.get(AS_USER, columns.get(self._user)))
        return {field: column.filter(~refused) for field, column in columns.items()}

    def _blank_out_other_values(self, values: list[Any]) -> dict[int, str]:
        """Puts an empty object in place of each value that is no object, and gives the reasons to refuse those rows."""
        reasons = {}
        for row in [row for row, value in enumerate(values) if type(value) is not dict]:
            value = values[row]
            if isinstance(value, str) and self._holder is not None:  # It was encoded twice.
                value = object_in(value, {})
            values[row] = value if isinstance(value, dict) else {}
            if not isinstance(value, dict):
                reason = "not valid JSON" if value is MISSING else "not a JSON object"
                reasons[row] = reason if self._holder is None else f"the field {self._holder} is {reason}"
        return reasons

    def _column(
        self, field: Field, objects: list[dict[str, Any]], parsed: dict[str, Any], lines: Lines, reasons: dict[int, str]
    ) -> pa.Array:
        """Gives one field of every object. It adds to the reasons to refuse rows, and notes a field that all lack."""
        path = self._paths[field]
        values = [row.get(path, MISSING) for row in objects]
        not_found = 0
        for row in [row for row, value in enumerate(values) if type(value) is not str]:
            value = look_up(objects[row], path, parsed) if values[row] is MISSING else values[row]
            not_found += not is_found(value)
            text = value if type(value) is str else self._text_of(value, field)
            values[row] = text or ""
            if text is None:
                reasons.setdefault(row, _why_refused(value, field))
        if not_found == len(objects) and any(objects):
            prefix = "" if self._holder is None else f"{self._holder}."
            lines.lacking[field] = _missing_field(lines.source, field, objects, prefix)
        return text_array(values)

    def _text_of(self, value: Any, field: Field) -> str | None:
        """Returns None if the value makes its row a reject."""
        value = scalar(value, self._uses[field])
        if isinstance(value, dict | list) or value is BROKEN_JSON or (not is_found(value) and field in self._required):
            return None
        if isinstance(value, bool):
            return json.dumps(value)
        return value if isinstance(value, str) else ""


def _why_refused(value: Any, field: Field) -> str:
    if value is MISSING:
        return f"has no field {field}"
    if value is NOT_JSON:
        return f"has no field {field}: the text that should hold it is not a JSON object"
    if value is BROKEN_JSON:
        return f"the text that should hold the field {field} is not valid JSON"
    return f"the field {field} is a list or an object, not text"


def _missing_field(path: str, field: Field, objects: Iterable[dict[str, Any]], prefix: str = "") -> MissingFieldError:
    names = dict.fromkeys(name for row in islice(objects, _ROWS_NAMED) for name in paths_in(row, prefix))
    return MissingFieldError(path, field, names)


class SampleObjects:
    """Answers a probe's questions about the objects among a file's first records. It decodes only those it needs."""

    def __init__(self, lines: Lines) -> None:
        self._path = lines.source
        self._texts = lines.text.take(~too_deep(lines.text))

    def _objects(self) -> Iterator[dict[str, Any]]:
        values = (decode_all([text])[0] for text in self._texts.pieces())
        return (value for value in values if isinstance(value, dict))

    def have(self, field: Field) -> bool:
        return any(is_found(look_up(row, str(field), {})) for row in self._objects())

    def lack(self, field: Field) -> bool:
        """Says whether there are objects to tell by, and none of them has the field."""
        return not self.have(field) and not self.are_none()

    def are_none(self) -> bool:
        return not any(self._objects())

    def error_for(self, field: Field) -> MissingFieldError:
        return _missing_field(self._path, field, self._objects())


def with_inner_fields(rows: Rows, fields: Fields, layout: Layout, spec: InputSpec) -> Fields:
    """Adds the fields that stand in the JSON of a column. Each text is parsed once, for all its fields."""
    held: dict[Field, list[Field]] = defaultdict(list)
    for field, column in layout.sources:
        if column is not None and column != field:
            held[column].append(field)
    for holder, inner in held.items():
        texts = _object_texts(fields[holder])
        lines = _lines_of(texts, rows.source)
        lines.refuse(lines.blank(), "holds a control character in place of JSON")
        values = JsonObjects(spec, inner, holder).parse(lines)
        rows.lacking |= lines.lacking
        if lines.rejects:
            if not lines.lacking and SampleObjects(_lines_of(texts)).are_none():
                advice = f"The field {holder!r} holds no JSON object in its first rows."
                rows.lacking[inner[0]] = MissingFieldError(rows.source, inner[0], layout.columns, advice)
            refused = np.ones(len(rows), bool)
            refused[lines.indices] = False
            rows.refuse(refused, [reject.reason for reject in sorted(lines.rejects)])
            fields = {field: column.filter(~refused) for field, column in fields.items()}
        fields = fields | values
    return fields


def values_inside(texts: pa.Array, field: Field, holder: Field, spec: InputSpec) -> pa.Array:
    """Returns a field's value from the JSON in each of its holder's texts, or null where that has none."""
    decoded = to_utf8(Spans.of(texts.cast(pa.binary()).fill_null(b"").to_pylist()), spec.encoding).text.strings()
    lines = _lines_of(_object_texts(decoded))
    values = JsonObjects(spec, [field], holder).parse(lines)[field]
    places = np.full(len(texts), -1)
    places[lines.indices] = np.arange(len(lines))
    return values.take(pa.array(places, mask=places < 0))


def _lines_of(texts: pa.Array, path: str = "") -> Lines:
    return Lines(path, as_lines(texts), np.arange(len(texts)), "utf-8")


def _object_texts(column: pa.Array) -> pa.Array:
    """Returns the texts, with an empty object for each that is missing."""
    texts = pc.ascii_trim_whitespace(filled(column.cast(pa.string()), ""))
    return pc.if_else(pc.is_in(texts, pa.array(_NO_TEXT)), "{}", texts)


def _json_escape(escape: re.Match[bytes]) -> bytes:
    hex_digits = escape[1]
    if not hex_digits:
        return escape[0]
    byte = int(hex_digits, 16)
    return bytes([byte]) if byte >= 0x80 else b"\\u%04x" % byte


def object_in(text: str, parsed: dict[str, Any]) -> Any:
    """Returns the object that a text holds, or `NOT_JSON` or `BROKEN_JSON`. `parsed` keeps it for the other fields."""
    if text not in parsed:
        start = text.lstrip()[:1]
        data = text.encode(errors="replace")
        value = decode_all([data])[0] if start in ("{", '"') and _depth(data) <= limits.JSON_DEPTH else MISSING
        if isinstance(value, str):  # It was encoded twice.
            value = object_in(value, parsed)
        elif not isinstance(value, dict):
            value = BROKEN_JSON if start == "{" else NOT_JSON
        parsed[text] = value
    return parsed[text]


def look_up(value: Any, path: str, parsed: dict[str, Any]) -> Any:
    """Returns the value at a dotted path, or the mark of why there is none. An exact name comes before a loose one."""
    if value is None:
        return None
    if isinstance(value, str):
        value = object_in(value, parsed)
        if not isinstance(value, dict):
            return value
    if type(value) is int:
        return NOT_JSON
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return MISSING
    if path in value:
        return value[path]
    name, dot, rest = path.partition(".")
    if name not in value:
        name = next((key for key in value if loose(key) == loose(name)), "")
    if name in value:
        return look_up(value[name], rest, parsed) if dot else value[name]
    name = max((key for key in value if path.startswith(key + ".")), key=len, default="")  # A name may have dots.
    return look_up(value[name], path[len(name) + 1 :], parsed) if name else MISSING


def is_found(value: Any) -> bool:
    return value is not MISSING and value is not NOT_JSON and value is not BROKEN_JSON


def paths_in(row: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yields the path of each value, for an error message."""
    for name, value in row.items():
        inner = object_in(value, {}) if isinstance(value, str) else value
        if isinstance(inner, dict) and inner:
            yield from paths_in(inner, f"{prefix}{name}.")
        else:
            yield prefix + name


def too_deep(text: Spans) -> Array:
    deep: Array = text.ends - text.starts > limits.JSON_DEPTH
    deep[deep] = [_depth(line) > limits.JSON_DEPTH for line in text.take(deep).pieces()]
    return deep


def _depth(line: bytes) -> int:
    if line.count(b"[") + line.count(b"{") <= limits.JSON_DEPTH:
        return 0
    brackets = np.frombuffer(_STRINGS.sub(b"", line), np.uint8) | 0x20  # This bit turns [ and ] into { and }.
    steps = (brackets == ord("{")).view(np.int8) - (brackets == ord("}")).view(np.int8)
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


class Use(Enum):
    TEXT = auto()
    ID = auto()
    USER = auto()
    TIME = auto()


def use_of(field: Field, spec: InputSpec) -> Use:
    """A field that has two uses keeps the spelling of an id or a text, unless it is the time."""
    if field in spec.time_fields:
        return Use.TIME
    if field in spec.text_fields:
        return Use.TEXT
    return Use.ID if field == spec.id_field else Use.USER


def scalar(value: Any, use: Use) -> Any:
    """Returns the text of a number, or of an object that mongoexport writes for one value. Others stay as they are."""
    if type(value) is int:
        return str(value)
    if isinstance(value, Real):
        return _real(value, use)
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$binary", "$type"}:  # This is the form before version 2 of Extended JSON.
        return _binary(value["$binary"], value["$type"], use, value)
    if len(value) != 1:
        return value
    match next(iter(value.items())):
        case "$oid" | "$uuid" | "$numberLong" | "$numberInt", inner:
            return str(inner) if type(inner) is int else inner
        case "$numberDouble" | "$numberDecimal", str(number) | int(number):
            return _real(str(number), use)
        case "$date", inner:
            return _instant(scalar(inner, Use.TIME), "ms")
        case "$timestamp", {"t": str() | int() as seconds, "i": str() | int() as ordinal}:
            return _instant(str(seconds), "s") if use is Use.TIME else f"{seconds}:{ordinal}"
        case "$binary", {"base64": encoded, "subType": subtype}:
            return _binary(encoded, subtype, use, value)
    return value


def _real(number: str, use: Use) -> str:
    """Writes a user or a time out in plain digits. Decimal arithmetic loses none of those that were written."""
    if use not in (Use.USER, Use.TIME):
        return number
    if not _NUMBER.fullmatch(number):
        return "" if number == "NaN" else number
    if use is Use.USER and abs(Decimal(number)) >= INEXACT_DOUBLES and _is_a_doubles(number):
        return f"{float(number):.5E}"  # It has lost digits, and in this spelling it makes its row a reject.
    digits = format(Decimal(number), "f")
    whole, _, fraction = digits.partition(".")
    is_spelt_out = fraction.strip("0") or (use is Use.TIME and digits == number)  # `time_format` may expect its point.
    return digits if is_spelt_out else whole


def _is_a_doubles(number: str) -> bool:
    """A double is printed with at most 17 digits. A longer number was written in full, by something else."""
    return len(Decimal(number).as_tuple().digits) <= 17


def _instant(count: Any, unit: Any) -> Any:
    whole = re.fullmatch(r"(-?[0-9]{1,15})(?:\.0+)?", count) if isinstance(count, str) else None
    return f"{np.datetime64(int(whole[1]), unit)}Z" if whole else count


def _binary(encoded: Any, subtype: Any, use: Use, whole: Any) -> Any:
    """Gives a UUID in its usual form and other bytes in hexadecimal, or `whole` if they can be no text."""
    try:
        data = base64.b64decode(encoded, validate=True)
    except (ValueError, TypeError):
        return whole
    if len(data) == 16 and str(subtype).lstrip("0") in _UUID_SUBTYPES:
        return str(uuid.UUID(bytes=data))
    return data.hex() if use in (Use.ID, Use.USER) else whole
