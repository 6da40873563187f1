"""Users' text, as a reader should see it."""

import re

from beam_pipeline.transforms.tagging.non_utf8_escapes import LegacyEscapes

_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def readable(example: str, encoding: str = "utf-8") -> str:
    """Decodes percent-escapes, and takes out what would break the line or turn it round."""
    if "%" not in example and example.isprintable():
        return example
    example = LegacyEscapes(encoding).decoded(example)
    return _CONTROLS.sub(" ", in_order(_ESCAPES.sub(_decoded, example)))


def in_order(text: str) -> str:
    """Takes out the marks that change the direction of writing, such as U+202E."""
    return _DIRECTION_MARKS.sub("", text)


def _decoded(escapes: re.Match[str]) -> str:
    """Bytes that are no UTF-8, as where an excerpt cuts a character, stay escaped."""
    text = bytes.fromhex(escapes[0].replace("%", "")).decode(errors="surrogateescape")
    return _UNDECODED_BYTE.sub(lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", text)
