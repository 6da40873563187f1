"""From the fields that a format has read to the columns of a batch."""

import os
import zlib
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, encode, filled, scrambled
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.records.rows import AS_USER, Fields, Rows
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.users import ROUNDED, plain_users, rounded_users

Columns = dict[str, pa.Array]

# Hive, nginx, MySQL and Sqoop write a null in these ways.
_NULLS = ["", r"\N"]
_TOTALS = ["total", "grand total", "合计", "总计", "合計", "總計"]
_MORE_NULLS = ["-", "NULL", "null"]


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
    orders: list[str] = []
    if spec.time_fields:
        columns["time"], unreadable, orders = _times_of(rows, fields, spec)
        columns = _without(unreadable, "its time cannot be read (see `time_format`)", rows, columns)
    if "user" in columns:
        columns["user"] = plain_users(columns["user"])
        columns = _without(rounded_users(columns["user"]), ROUNDED, rows, columns)
        columns = _without(_totals(columns), "is a row of totals, with no text", rows, columns)
    return columns, orders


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
    rows.refuse(refused, reason)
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
