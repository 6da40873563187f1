"""The text that a JSON value stands for, where it is a double or one of the objects that mongoexport writes."""

import base64
import re
import uuid
from decimal import Decimal
from enum import Enum, auto
from typing import Any

import numpy as np

from beam_pipeline.transforms.records.spec import Field, InputSpec
from beam_pipeline.transforms.records.text.json_values import Real

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_UUID_SUBTYPES = ("3", "4")  # Drivers differ in the byte order of the legacy subtype 3, which is left as stored.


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
    """Returns the value's text. A value that stands for none is returned as it is."""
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
            return inner
        case "$numberDouble" | "$numberDecimal", str(number):
            return _real(number, use)
        case "$date", inner:
            return _instant(scalar(inner, Use.TIME), "ms")
        case "$timestamp", {"t": str(seconds), "i": str(ordinal)}:
            return _instant(seconds, "s") if use is Use.TIME else f"{seconds}:{ordinal}"
        case "$binary", {"base64": encoded, "subType": subtype}:
            return _binary(encoded, subtype, use, value)
    return value


def _real(number: str, use: Use) -> str:
    """Writes a user or a time out in plain digits. Decimal arithmetic loses none of those that were written."""
    if use not in (Use.USER, Use.TIME):
        return number
    if not _NUMBER.fullmatch(number):
        return "" if number == "NaN" else number
    digits = format(Decimal(number), "f")
    whole, _, fraction = digits.partition(".")
    is_spelt_out = fraction.strip("0") or (use is Use.TIME and digits == number)  # `time_format` may expect its point.
    return digits if is_spelt_out else whole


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
