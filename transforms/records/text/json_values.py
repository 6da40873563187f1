"""One JSON text: parsing it, and finding the value at a dotted path."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.records.spec import loose

MISSING = object()
NOT_JSON = object()  # The path meets a text that holds no JSON object.
BROKEN_JSON = object()  # The path meets a text that only starts as a JSON object.
_NGINX_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|\\.")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


class Real(str):
    """A JSON number that is written with a point or an exponent."""

    __slots__ = ()


# Numbers stay as they are written, so that no digit of an id is lost.
_DECODE = json.JSONDecoder(parse_int=str, parse_float=Real, parse_constant=lambda name: None, strict=False).decode


def loads(line: bytes) -> Any:
    try:
        return _DECODE(line.decode())
    except ValueError:
        # Unless it is told escape=json, nginx writes each byte beyond ASCII, and each quote, as \xHH.
        plain = _NGINX_ESCAPE.sub(_json_escape, line)
        return MISSING if plain == line else loads(plain)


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
        value = loads(data) if start in ("{", '"') and _depth(data) <= limits.JSON_DEPTH else MISSING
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
