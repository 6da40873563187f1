"""A block of input on its way to a batch. Every row that leaves it is blank, a header, or a reject."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.kernels.numbers import read_only
from beam_pipeline.transforms.kernels.text_blocks import find_blank_lines
from beam_pipeline.transforms.records.model import Reject
from beam_pipeline.transforms.records.spec import Field

Fields = dict[Field, pa.Array]
AS_USER: Field = 0  # No column has this number. It holds the user where an id or a text spells that field otherwise.
ENCODING_ADVICE = "Name the file's encoding, such as `encoding`=gbk, gb18030, big5, latin-1 or utf-16."


class Rows:
    # A format whose specification says so sets these.
    times_are_utc = False
    dash_is_null = False

    def __init__(self, source: str, positions: Array, original: Callable[[int], bytes]) -> None:
        self.source = source
        self.indices = np.arange(len(positions))  # The indices of the rows that are left.
        self.rejects: list[Reject] = []
        self._positions = positions
        self._original = original

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def positions(self) -> Array:
        return self._positions if len(self) == len(self._positions) else self._positions[self.indices]

    def drop(self, mask: Array) -> None:
        self.indices = self.indices[~mask]

    def refuse(self, mask: Array, reason: str | list[str]) -> None:
        """Turns the masked rows into rejects. A list has one reason for each of them. No reason quotes the row, since
        it must be safe to show to anyone.
        """
        if mask.any():
            refused = self.indices[mask].tolist()
            reasons = [reason] * len(refused) if isinstance(reason, str) else reason
            for index, why in zip(refused, reasons, strict=True):
                self.rejects.append(Reject(self.source, int(self._positions[index]), why, self._original(index)))
            self.drop(mask)


class Lines(Rows):
    """Rows that are lines of text. `text` has those that are left, in UTF-8."""

    def __init__(self, source: str, raw: Spans, positions: Array, encoding: str) -> None:
        super().__init__(source, positions, raw.piece)
        self.text, undecodable = to_utf8(raw, encoding)
        self.refuse(undecodable, undecodable_reason(encoding))

    def drop(self, mask: Array) -> None:
        super().drop(mask)
        self.text = self.text.take(~mask)

    def subset(self, rows: Array) -> "Lines":
        """Returns those lines, to be worked on apart. Their rejects join these."""
        part = copy.copy(self)
        part.indices, part.text = self.indices[rows], self.text.take(rows)
        return part

    def drop_blank(self, fillers: bytes = b"") -> None:
        blank = self.blank(fillers)
        if blank.any():
            self.drop(blank)

    def blank(self, fillers: bytes = b"") -> Array:
        """Says for each line whether it holds only white space and `fillers`."""
        is_filler = np.zeros(256, bool)
        blank = np.empty(len(self.text.starts), bool)
        is_filler[list(b" \t\r\x1a" + fillers)] = True
        data, starts, ends = self.text
        all_bytes = read_only(np.frombuffer(data, np.uint8))
        find_blank_lines(all_bytes, read_only(starts, np.int64), read_only(ends, np.int64), is_filler, blank)
        return blank


class UndecodableReason(str):
    """The reason for a reject whose bytes are not in the encoding. A run counts those apart, to give advice."""


class Decoded(NamedTuple):
    text: Spans
    undecodable: Array


def undecodable_reason(encoding: str, subject: str = "") -> str:
    return UndecodableReason(f"{subject}not valid {encoding.upper()} (see `encoding`)")


def is_utf8(data: bytes) -> bool:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def to_utf8(raw: Spans, encoding: str) -> Decoded:
    undecodable = np.zeros(len(raw.starts), bool)
    if encoding == "utf-8" and is_utf8(raw.data):
        return Decoded(raw, undecodable)
    pieces = []
    for index, piece in enumerate(raw.pieces()):
        try:
            pieces.append(piece.decode(encoding).removeprefix("\ufeff").encode())
        except UnicodeError:
            pieces.append(b"")
            undecodable[index] = True
    return Decoded(Spans.of(pieces), undecodable)
