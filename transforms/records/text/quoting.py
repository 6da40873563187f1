"""Where the quoted fields of CSV are. A quote that does not enclose a whole field is an ordinary character."""

import re
from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.records.text.marks import offsets_of_byte

_QUOTE = ord('"')


class Quoted(NamedTuple):
    """The offsets of the outer quotes. Past `decided`, a field is open, and only more data can tell where it ends."""

    opens: Array
    closes: Array
    decided: int

    def outside(self, offsets: Array) -> Array:
        if not len(self.opens):
            return offsets
        unquoted: Array = offsets[np.searchsorted(self.opens, offsets) == np.searchsorted(self.closes, offsets)]
        return unquoted


def find_quoted(data: bytes, delimiter: bytes, final: bool, within_lines: bool = False) -> Quoted:
    """Returns where the quoted fields are. `data` must start at the start of a record."""
    bytes_ = np.frombuffer(data, np.uint8)
    # What follows the last line break may lack the character that says what its last quote is.
    size = len(data) if final else data.rfind(b"\n") + 1
    quotes = np.flatnonzero(bytes_[:size] == _QUOTE)
    opens, closes = quotes[0::2], quotes[1::2]
    if len(opens) == len(closes):
        doubled = np.flatnonzero(closes[:-1] + 1 == opens[1:])
        opens, closes = np.delete(opens, doubled + 1), np.delete(closes, doubled)
        before = bytes_.take(opens - 1)
        after = bytes_.take(closes + 1, mode="clip")
        starts_field = (before == delimiter[-1]) | (before == ord("\n")) | (opens == 0)
        ends_field = (after == delimiter[0]) | (after == ord("\n")) | (after == ord("\r"))
        quoted = Quoted(opens, closes, size)
        if starts_field.all() and ends_field.all() and not (within_lines and _spans_lines(quoted, data)):
            return quoted
    return _one_by_one(data, size, delimiter, final, within_lines)


def _spans_lines(quoted: Quoted, data: bytes) -> bool:
    breaks = offsets_of_byte(data, ord("\n"))
    return len(quoted.outside(breaks)) < len(breaks)


def _one_by_one(data: bytes, size: int, delimiter: bytes, final: bool, within_lines: bool) -> Quoted:
    """Follows the quotes field by field, for data in which they do not simply pair up."""
    first, last = re.escape(delimiter[:1]), re.escape(delimiter[-1:])
    spaces = b"" if b" " in delimiter else b" *+"
    opening = re.compile(rb'(?:^|(?<=[\n%b])|(?<=\n\xef\xbb\xbf))%b"' % (last, spaces))
    body = re.compile(rb'(?:[^"\n]++|"")*+' if within_lines else rb'(?:[^"]++|"")*+')
    ending = re.compile(rb'"%b[\r\n%b]' % (spaces, first))
    opens = []
    closes = []
    at = 0
    while open_quote := opening.search(data, at, size):
        at = open_quote.end()
        close = (body.match(data, at, size) or open_quote).end()
        if close == size and not final and size - at <= limits.RECORD_BYTES:
            size = at - 1
        elif ending.match(data, close, size):
            opens.append(at - 1)
            closes.append(close)
            at = close + 1
    return Quoted(np.array(opens, np.int64), np.array(closes, np.int64), size)
