"""A block of rows on its way from a format to a batch: decoding, cleaning, and the rejects.

Every row that leaves a block is blank, a header, or a reject.
"""

import copy
import os
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    Spans,
    bytes_and_offsets,
    encode,
    filled,
    flat,
    mask_of,
    read_only,
    scrambled,
)
from beam_pipeline.transforms.core.batches import FILTERED, LEFT_OUT, ROW_HASH
from beam_pipeline.transforms.kernels.text_blocks import find_blank_lines
from beam_pipeline.transforms.kernels.utf8 import is_valid_utf8
from beam_pipeline.transforms.records.fields import Field, MissingFieldError
from beam_pipeline.transforms.records.model import INEXACT_DOUBLES, WHOLE_NUMBER, Reject, plain_user
from beam_pipeline.transforms.records.spec import Condition, InputSpec

Fields = dict[Field, pa.Array]  # The values of some fields, one for each row that is left.
Columns = dict[str, pa.Array]  # The columns of a batch.
AS_USER: Field = 0  # No column has this number. It holds the user where an id or a text spells that field otherwise.
ENCODING_ADVICE = "Name the file's encoding, such as `encoding`=gbk, gb18030, big5, latin-1 or utf-16."
# Hive, nginx, MySQL and Sqoop write a null in these ways.
_NULLS = ["", r"\N"]
_TOTALS = ["total", "grand total", "合计", "总计", "合計", "總計"]
_MORE_NULLS = ["-", "NULL", "null"]
ROUNDED = (
    "its user was rounded to scientific notation, as Excel and pandas do, and the lost digits cannot be restored "
    "(export the users as text)"
)
_POINT_ZERO = rf"^({WHOLE_NUMBER.pattern})\.0$"
# Excel's form, in any locale; and the same once pandas or R has saved it again. An id such as 12E45 has no plus sign.
_SCIENTIFIC = (
    r"^-?[1-9](?:(?:[.,][0-9]+)?E\+[0-9]{2,3}|(?:\.[0-9]{1,5})?e\+1[1-5]|(?:\.[0-9]+)?e\+(?:1[6-9]|[2-9][0-9]))$"
)


class Rows:
    """A block of rows. `positions` say where they stand in the file, and `original` gives the bytes of one."""

    # A format whose specification says so sets these.
    times_are_utc = False
    dash_is_null = False

    def __init__(self, source: str, positions: Array, original: Callable[[int], bytes]) -> None:
        self.source = source
        self.indices = np.arange(len(positions))  # The indices of the rows that are left.
        self.rejects: list[Reject] = []
        self.all_positions = positions
        # The fields that none of these rows has, in a format whose rows may each lack a field. Each has its error.
        self.lacking: dict[Field, MissingFieldError] = {}
        self._original = original

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def positions(self) -> Array:
        return self.all_positions if len(self) == len(self.all_positions) else self.all_positions[self.indices]

    def drop(self, mask: Array) -> None:
        self.indices = self.indices[~mask]

    def refuse(self, mask: Array, reason: str | list[str], users: pa.Array | None = None) -> None:
        """Turns the masked rows into rejects. A list has one reason for each of them. No reason quotes the row, since
        it must be safe to show to anyone. `users` has a value for each row that is left, if they are known.
        """
        if mask.any():
            refused = self.indices[mask].tolist()
            reasons = [reason] * len(refused) if isinstance(reason, str) else reason
            known = [None] * len(refused) if users is None else plain_users(users.filter(mask)).to_pylist()
            for index, why, user in zip(refused, reasons, known, strict=True):
                position = int(self.all_positions[index])
                self.rejects.append(Reject(self.source, position, why, self._original(index), user or None))
            self.drop(mask)


class Lines(Rows):
    """Rows that are lines of text. `text` has those that are left, in UTF-8."""

    def __init__(self, source: str, raw: Spans, positions: Array, encoding: str) -> None:
        super().__init__(source, positions, raw.piece)
        self._raw = raw
        self.text, undecodable = to_utf8(raw, encoding)
        self.refuse(undecodable, undecodable_reason(encoding))

    @property
    def has_crlf(self) -> bool:
        return b"\r" in self._raw.data and b"\r\n" in self._raw.data  # One byte is much quicker to look for.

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
    return is_valid_utf8(read_only(np.frombuffer(data, np.uint8)))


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


Block = tuple[Rows, Fields]


class Places(NamedTuple):
    """Where rows stand. The first two are one value if all are of one file."""

    sources: str | pa.Array
    salts: int | Array
    positions: Array
    ordinals: int | Array = 0  # These tell apart the records of one compressed block, which share a position.


def salt_of(source: str, size: int) -> int:
    return zlib.crc32(os.fsencode(os.path.basename(source)), size & 0xFFFFFFFF)


def columns_of(rows: Rows, fields: Fields, spec: InputSpec, has_keys: bool) -> tuple[Columns, list[str]]:
    """Returns the columns, and the orders of day and month that the times show. It refuses unreadable rows."""
    texts = [filled(fields[field], "") for field in spec.text_fields]
    columns = {"text": pc.binary_join_element_wise(*texts, "/") if len(texts) > 1 else texts[0]}
    for name, field in spec.optional_fields.items():
        if field == "key" and name == "id":
            columns[name] = fields[field]
        else:
            values = fields.get(AS_USER, fields[field]) if name == "user" else fields[field]
            columns[name] = _trimmed(values, _nulls_of(name, rows, spec))
    if "id" in columns and pa.types.is_decimal(columns["id"].type):  # It is the user's column too.
        columns["id"] = columns["id"].cast(pa.string())
    if has_keys and "id" not in columns:
        columns["id"] = fields["key"]
    if spec.conditions:
        passes = np.logical_and.reduce([_holds(condition, fields[condition.field]) for condition in spec.conditions])
        columns[LEFT_OUT] = pa.array(np.full(len(passes), FILTERED, np.int8), mask=passes)
    orders: list[str] = []
    if spec.time_fields:
        columns["time"], unreadable, orders = _times_of(rows, fields, spec)
        columns = _without(unreadable, "its time cannot be read (see `time_format`)", rows, columns)
    if "user" in columns:
        spelt = columns["user"]
        columns["user"] = plain_users(spelt)
        is_rounded = rounded_users(columns["user"])
        if columns["user"] is not spelt and pa.types.is_string(spelt.type):  # Some had a point, and so were doubles.
            is_rounded |= _are_inexact(spelt)
        columns = _without(is_rounded, ROUNDED, rows, columns)
        columns = _without(_totals(columns), "is a row of totals, with no text", rows, columns)
    return columns, orders


def _holds(condition: Condition, values: pa.Array) -> Array:
    """Letter case and the spaces round a value do not count, and 2.0 is 2."""
    spellings = plain_users(_trimmed(values, _NULLS)).dictionary_encode()
    is_wanted = pc.is_in(pc.utf8_lower(spellings.dictionary), pa.array(condition.values))
    return mask_of(is_wanted.take(spellings.indices))


def _totals(columns: Columns) -> Array:
    """Finds the rows that a spreadsheet adds below a table, whose label would become a user."""
    is_total: Array = np.diff(bytes_and_offsets(columns["text"])[1]) == 0
    if is_total.any():
        labels = pc.utf8_rtrim(pc.utf8_lower(columns["user"].filter(is_total)), ":：")
        is_total[is_total] = pc.is_in(labels, pa.array(_TOTALS)).to_numpy(zero_copy_only=False)
    return is_total


def _without(refused: Array, reason: str, rows: Rows, columns: Columns) -> Columns:
    if not refused.any():
        return columns
    rows.refuse(refused, reason, columns.get("user"))
    return {name: column.filter(~refused) for name, column in columns.items()}


def _times_of(rows: Rows, fields: Fields, spec: InputSpec) -> tuple[pa.Array, Array, list[str]]:
    time = _joined_time([trimmed_times(fields[field]) for field in spec.time_fields], spec)
    parser = replace(spec.time_parser, timezone="UTC") if rows.times_are_utc else spec.time_parser
    instants, unreadable, orders = parser.parse(time, rows.source, spec.private)
    return instants, unreadable, list(orders)


def _joined_time(parts: list[pa.Array], spec: InputSpec) -> pa.Array:
    """Joins a date and a time of day, or numbers from the year or the day down, as in `year=2026/month=1/day=5`."""
    time, *more = parts
    has_numbers = any(pc.any(pc.match_substring_regex(_short(part), r"^\d")).as_py() for part in more[:2])
    if has_numbers and not spec.time_parser.time_format:
        ids, spellings = encode(pc.binary_join_element_wise(*parts, "\t", null_handling="replace"))
        return pa.array([_time_of(text.split("\t")) for text in spellings.to_pylist()], pa.string()).take(ids)
    for part in more:
        time = pc.coalesce(pc.binary_join_element_wise(time, part, " "), time)
    return time


def _short(texts: pa.Array) -> pa.Array:
    return texts.filter(pc.less(pc.binary_length(texts), 3))


def _time_of(parts: list[str]) -> str | None:
    """Spells a time from its parts, as far as they are known. Without a whole date there is none."""
    second = next(filter(None, parts[1:]), "0")
    if not (second.isdecimal() and len(second) < 3):
        return " ".join(filter(None, parts)) if parts[0] else None
    date_parts = 3 if len(parts) >= 3 and len(parts[0]) == 4 else 1
    known = [part.zfill(2) for part in takewhile(bool, parts)]
    if len(known) < date_parts:
        return None
    clock = known[date_parts:]
    if len(clock) == 1 and len(clock[0]) == 2:
        clock.append("00")
    return f"{'-'.join(known[:date_parts])} {':'.join(clock)}".rstrip()


def _nulls_of(column: str, rows: Rows, spec: InputSpec) -> list[str]:
    """Returns the texts that stand for a missing value in that column."""
    if column == "user":
        return _NULLS + _MORE_NULLS
    return [*_NULLS, "-"] if spec.pattern or rows.dash_is_null else _NULLS


def placed(columns: Columns, places: Places, spec: InputSpec) -> Columns:
    """Returns the columns with each row's hash added, and with its place as its id if it needs one."""
    if spec.always_ids and ("id" not in columns or columns["id"].null_count):
        sources = (
            places.sources.encode(errors="replace").decode() if isinstance(places.sources, str) else places.sources
        )
        ids = pc.binary_join_element_wise(sources, pa.array(places.positions).cast(pa.string()), ":")
        columns = columns | {"id": pc.coalesce(columns["id"], ids) if "id" in columns else ids}
    in_file = (places.positions + (places.ordinals << 40)).astype(np.uint64)
    row_hashes = scrambled(in_file + (np.uint64(places.salts) << np.uint64(32))) >> np.uint64(1)
    return columns | {ROW_HASH: pa.array(row_hashes.view(np.int64))}


def trimmed_times(values: pa.Array) -> pa.Array:
    """Returns the times without the spaces around them, and with a null wherever the text says there is no time."""
    return _trimmed(values, _NULLS + _MORE_NULLS)


def _trimmed(values: pa.Array, nulls: list[str]) -> pa.Array:
    if not pa.types.is_string(values.type):
        return values
    data, offsets = bytes_and_offsets(values)
    if len(data) and min(data.take(offsets[:-1], mode="clip").min(), data.take(offsets[1:] - 1).min()) <= ord(" "):
        values = pc.ascii_trim_whitespace(values)
    elif (offsets[1:] - offsets[:-1]).min(initial=5) > max(map(len, nulls)):
        return values
    return pc.if_else(pc.is_in(values, pa.array(nulls)), None, values)


def whole_decimals(users: pa.Array) -> pa.Array:
    """Takes the zeros off the texts of decimals that are whole. Arrow spells 0 as 0E-10."""
    return pc.replace_substring_regex(users, rf"^(?:({WHOLE_NUMBER.pattern})\.0+|(0)E-\d+)$", r"\1\2")


def plain_users(users: pa.Array) -> pa.Array:
    """Does what `plain_user` does to a column. Strings that need no change come back as the same object."""
    users = flat(users)
    if pa.types.is_decimal(users.type):  # Spark exports Oracle's NUMBER with ten places.
        return whole_decimals(users.cast(pa.string()))
    if pa.types.is_floating(users.type):
        encoded = users.dictionary_encode()
        return pa.array(map(plain_user, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
    if not pa.types.is_string(users.type):
        users = users.cast(pa.string())
    data, offsets = bytes_and_offsets(users)
    if not (data == ord(".")).any():
        return users
    ends = offsets[1:]
    may_change = (data.take(ends - 2, mode="clip") == ord(".")) & (data.take(ends - 1, mode="clip") == ord("0"))
    if not may_change.any():
        return users
    changes = np.zeros(len(users), bool)
    changes[may_change] = mask_of(pc.match_substring_regex(users.filter(may_change), _POINT_ZERO))
    return pc.if_else(changes, pc.utf8_slice_codeunits(users, 0, -2), users) if changes.any() else users


def _are_inexact(users: pa.Array) -> Array:
    """Just past the doubles that are exact, pandas still writes all the digits, and then `.0`."""
    is_long = pc.match_substring_regex(users, r"^-?9[0-9]{15}\.0$")
    return mask_of(
        pc.greater_equal(pc.abs(pc.if_else(is_long, users, None).cast(pa.float64())), float(INEXACT_DOUBLES))
    )


def rounded_users(users: pa.Array) -> Array:
    """Says for each user whether it is in scientific notation, with fewer digits than its number has."""
    rounded = np.zeros(len(users), bool)
    data = bytes_and_offsets(users)[0]
    before_plus = data.take(np.flatnonzero(data[1:] == ord("+")))
    if not ((before_plus == ord("E")) | (before_plus == ord("e"))).any():
        return rounded
    rows = np.flatnonzero(mask_of(pc.match_substring_regex(users, _SCIENTIFIC)))
    parts = pc.extract_regex(users.take(rows), r"[.,]?(?P<decimals>[0-9]*)[Ee]\+(?P<exponent>[0-9]+)")
    decimals, exponents = parts.flatten()
    powers = exponents.cast(pa.int32()).to_numpy()
    rounded[rows] = (pc.binary_length(decimals).to_numpy() < powers) | (powers > 15)
    return rounded
