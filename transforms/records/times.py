"""From a column of times, in any spelling and zone, to instants; and from instants to local days.

Values that differ only in their digits have one shape. A regular expression finds the fields in each shape once, and
the numbers of all its values are then read together. So a value's time never depends on its neighbours.
"""

import calendar
import contextlib
import functools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, encode, mask_of, run_heads, stable_order
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import TIME_TYPE

DAY_FIRST, MONTH_FIRST, EITHER_FIRST, DATE_AND_HOUR = "day first", "month first", "either first", "date and hour"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_OFFSET = r"(?P<sign>[+-])(?P<zone_hours>\d{1,2})(?::?(?P<zone_minutes>\d\d))?"
_ZONE = rf"\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?{_OFFSET})?(?:(?<=\d{{4}})\s+(?:cst|utc))?"
_CLOCK = (
    r"(?:[t:_,\s]*(?P<early_half>上午|下午)?\s*(?P<hour>\d{1,2})[:时時点](?P<minute>\d{1,2})"
    r"(?:[:分](?:(?P<second>\d{1,2})(?:[.,](?P<fraction>\d+))?秒?)?)?\s*(?P<half>am|pm)?"
    r"|[t\s](?P<lone_hour>\d\d)[时時点]?)?"
) + _ZONE
_PACKED_DATE = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_DATES = (
    r"(?P<year>\d{4})\s*[-/.年]\s*(?P<month>\d{1,2})\s*[-/.月]\s*(?P<day>\d{1,2})\s*[日号]?",
    _PACKED_DATE,
    _WEEKDAY + r"(?P<day>\d{1,2})[-/ ](?P<month_name>[a-z]{3})[a-z]*\.?[-/ ](?P<year>\d{4})",
    _WEEKDAY + r"(?P<month_name>[a-z]{3})[a-z]*\.? (?P<day>\d{1,2}),? (?P<year>\d{4})",
    r"(?P<either>\d{1,2})[-/.](?P<other>\d{1,2})[-/.](?P<year>\d{4}|\d\d)(?!\d)",
)
_SPELLINGS = tuple(
    rf"[\[\s]*(?:{reading})[\]\s]*"
    for reading in (
        rf"(?P<packed>{_PACKED_DATE})[t _-]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_ZONE}",
        rf"(?P<packed_hour>{_PACKED_DATE}(?P<hour>\d\d))",
        r"(?P<epoch>\d{9,10})(?:(?P<fraction>\d{3})(?:\d{3}|\d{6})?(?:\.\d+)?)?",
        r"(?P<epoch>\d{9,10})\.(?P<fraction>\d+)",
        *(date + _CLOCK for date in _DATES),
    )
)
_NUMBER_CODES = {"m": "month", "d": "day", "H": "hour", "I": "hour", "M": "minute", "S": "second"}
_CODES = {code: rf"(?P<{name}>\d{{1,2}})" for code, name in _NUMBER_CODES.items()} | {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "f": r"(?P<fraction>\d{1,6})",
    "b": "(?P<month_name>[a-z]{3})",
    "B": f"(?P<month_name>{'|'.join(calendar.month_name[1:])})",
    "a": "(?:mon|tue|wed|thu|fri|sat|sun)",
    "A": f"(?:{'|'.join(calendar.day_name)})",
    "p": "(?P<half>am|pm)",
    "z": f"(?P<zone>z|{_OFFSET})",
    "%": "%",
}
_LONGEST_SHAPE = 100
_ZONE_NAME = re.compile(r"(?:utc|gmt)?\s*([+-])(\d{1,2})(?::?([0-5]\d))?")
_ORIGIN = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DAY_MILLISECONDS = 86_400_000
# The years 1 to 9999, less a day at each end for time zones.
_EARLIEST, _LATEST = -62_135_510_400_000, 253_402_214_400_000
_DOUBTS = {
    DATE_AND_HOUR: "{} is a date and an hour, or a time after 2033. Give `time_format`=%Y%m%d%H.",
    EITHER_FIRST: "the day and the month of {} are ambiguous. "
    "Give `time_format`, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'.",
}


@dataclass
class WallTimes:
    milliseconds: Array  # Milliseconds since 1970.
    is_time: Array
    has_zone: Array  # If false, it is the time on a clock whose zone the value does not say.
    notable: dict[str, int] = field(default_factory=dict)  # The first row that is DAY_FIRST, and so on.


def read_times(values: pa.Array, time_format: str | None) -> WallTimes:
    """Parses a column of texts as times. With a format, a value that is not read here may still suit strptime."""
    times = WallTimes(np.zeros(len(values), np.int64), np.zeros(len(values), bool), np.zeros(len(values), bool))
    values = values.fill_null("")
    shape_ids, shapes = _shapes_of(values)
    if not time_format and not all(unicodedata.is_normalized("NFKC", shape) for shape in shapes):
        values = pc.utf8_normalize(values, "NFKC")
        shape_ids, shapes = _shapes_of(values)
    order = stable_order(shape_ids)
    for shape, rows in zip(shapes, np.split(order, run_heads(shape_ids.take(order))[1:]), strict=False):
        if len(shape) > _LONGEST_SHAPE:
            continue
        for match in _spellings_of(shape, time_format):
            if len(rows):
                unread = values if len(rows) == len(values) else values.take(rows)
                rows = _read(_Fields(match, unread), rows, times)
    return times


def _shapes_of(values: pa.Array) -> tuple[Array, list[str]]:
    """Sets every digit to 0, and returns the dictionary encoding of the result: each row's id, and the shapes."""
    data, offsets = bytes_and_offsets(values)
    digits = data - np.uint8(ord("0"))
    zeroed = data - digits * (digits < 10)
    ids, shapes = encode(pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(zeroed)))
    return ids, shapes.to_pylist()


@functools.lru_cache(maxsize=4096)
def _spellings_of(shape: str, time_format: str | None) -> list[re.Match[str]]:
    patterns = _pattern_of(time_format) if time_format else _SPELLINGS
    matches = (re.fullmatch(pattern, shape, re.IGNORECASE | re.ASCII) for pattern in patterns)
    return [match for match in matches if match]


def _pattern_of(time_format: str) -> Iterator[str]:
    """Yields the format as a regular expression, or nothing if it has a code that only strptime knows."""
    codes = re.findall("%(.)", time_format)
    if set(codes) <= _CODES.keys() and ("I" in codes) == ("p" in codes):
        pattern = "".join(map(_token_pattern, re.findall(r"%.|\s+|.", time_format)))
        names = re.findall(r"\?P<(\w+)", pattern)
        if len(names) == len(set(names)):
            yield pattern


def _token_pattern(token: str) -> str:
    if token[0] == "%":
        return _CODES[token[1]]
    return r"\s+" if token.isspace() else re.escape(token)


class _Fields:
    """The fields of values that have one shape."""

    def __init__(self, match: re.Match[str], values: pa.Array) -> None:
        self._match = match
        self._bytes = bytes_and_offsets(values)[0].reshape(len(values), -1)

    def word(self, name: str) -> str:
        return (self._match.groupdict().get(name) or "").lower()

    def number(self, name: str, default: int = 0, most_digits: int = 18) -> Array:
        width = min(len(self.word(name)), most_digits)
        if not width:
            return np.full(len(self._bytes), default, np.int32)
        start = len(self._match.string[: self._match.start(name)].encode())
        number: Array = np.zeros(len(self._bytes), np.int32 if width < 9 else np.int64)
        for column in range(start, start + width):
            number *= 10
            number += self._bytes[:, column]
        return number - int("1" * width) * ord("0")


def _read(fields: _Fields, rows: Array, times: WallTimes) -> Array:
    """Notes the times of these rows, and gives the rows that are left for the next reading."""
    fraction = fields.number("fraction", most_digits=3) * 10 ** max(3 - len(fields.word("fraction")), 0)
    if fields.word("epoch"):
        times.milliseconds[rows] = fields.number("epoch") * 1000 + fraction
        times.is_time[rows] = times.has_zone[rows] = True
        return rows[:0]
    year = fields.number("year")
    days, is_date = _days(fields, year, rows, times)
    seconds, is_clock = _seconds(fields)
    if fields.word("packed_hour"):  # Ten digits are also a time in seconds, after 2033.
        _note(times, DATE_AND_HOUR, rows[is_date & is_clock & (year // 100 == 20)])
        return rows
    times.milliseconds[rows] = (days * 86_400 + seconds) * 1000 + fraction
    times.is_time[rows] = is_date & is_clock
    times.has_zone[rows] = bool(fields.word("zone"))
    if not fields.word("packed"):
        return rows[:0]
    left: Array = rows[(year < 1900) | (year >= 2100)]
    times.is_time[left] = False
    return left


def _note(times: WallTimes, what: str, rows: Array) -> None:
    if len(rows):
        times.notable[what] = min(int(rows[0]), times.notable.get(what, len(times.is_time)))


@functools.cache
def _month_starts() -> Array:
    """Returns the first day of each month from the year 0 on, in days since 1970."""
    return np.arange("0000-01", "10000-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _days(fields: _Fields, year: Array, rows: Array, times: WallTimes) -> tuple[Array, Array]:
    """Returns each date in days since 1970, and whether that date exists."""
    month = fields.number("month", 1)
    day = fields.number("day", 1)
    has_short_year = len(fields.word("year")) == 2
    name = fields.word("month_name")[:3]
    if name:
        month[:] = _MONTHS.index(name) + 1 if name in _MONTHS else 0
    if has_short_year:
        year = year + np.where(year < 69, 2000, 1900)  # This is strptime's rule.
    if fields.word("either"):
        either, other = fields.number("either"), fields.number("other")
        month, day = np.minimum(either, other), np.maximum(either, other)
    index = year * 12 + np.clip(month, 1, 12) - 1
    days = _month_starts().take(index) + day - 1
    is_date = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (days < _month_starts().take(index + 1))
    if fields.word("either"):
        _note(times, EITHER_FIRST, rows[is_date & ((month != day) & (day <= 12) | has_short_year)])
        _note(times, DAY_FIRST, rows[is_date & (either > 12)])
        _note(times, MONTH_FIRST, rows[is_date & (other > 12)])
    return days, is_date


def _seconds(fields: _Fields) -> tuple[Array, Array]:
    """Returns the seconds since midnight, less the offset of any zone, and whether a clock can show that time."""
    hour = fields.number("lone_hour" if fields.word("lone_hour") else "hour")
    minute, second, zone_hours, zone_minutes = map(fields.number, ("minute", "second", "zone_hours", "zone_minutes"))
    half = fields.word("half") or fields.word("early_half")
    if half:
        hour = np.where(hour <= 12, hour % 12 + (12 if half in ("pm", "下午") else 0), hour)
    offset = (zone_hours * 60 + zone_minutes) * (-1 if fields.word("sign") == "-" else 1)
    is_clock = (np.maximum(hour, zone_hours) < 24) & (np.maximum(np.maximum(minute, second), zone_minutes) < 60)
    return (hour * 60 + minute - offset) * 60 + second, is_clock


class Times(NamedTuple):
    instants: pa.Array  # A null stays null.
    unreadable: Array
    orders: dict[str, int]  # The first row that can only be DAY_FIRST, and likewise MONTH_FIRST.


def date_of(day: int) -> str:
    """Returns the ISO date of a day that is counted from 1970."""
    return str(date(1970, 1, 1) + timedelta(day))


def time_zone(name: str) -> tzinfo:
    try:
        if name.lower() in ("utc", "gmt", "z"):
            return UTC
        offset = _ZONE_NAME.fullmatch(name.lower())
        if offset:
            return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise PipelineError(f"The time zone {name!r} is unknown. Write it like Asia/Shanghai or +08:00.") from None


def _strptime_format(typed: str) -> str | None:
    expanded = typed.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")  # date(1) has these short forms.
    if typed == "%s":
        return None
    if not re.search("%[YyGcx]", expanded) or re.search("%[^aAbBcdfGHIjmMpSuUVwWxXyYzZ%]", expanded):
        raise PipelineError("`time_format` takes strptime codes, the year among them, such as '%d/%m/%Y %H:%M'.")
    return expanded


@dataclass(frozen=True)
class TimeParser:
    """`timezone` applies to times that state none. `time_format` is as for strptime."""

    timezone: str = "UTC"
    time_format: str | None = None

    def __post_init__(self) -> None:
        time_zone(self.timezone)
        if self.time_format:
            object.__setattr__(self, "time_format", _strptime_format(self.time_format))

    def instant(self, text: str, source: str) -> int | None:
        """Returns milliseconds since 1970, or None if the text is no time."""
        times = self.parse(pa.array([text]), source)
        return None if times.unreadable[0] else int(times.instants[0].value)

    def parse(self, values: pa.Array, source: str, private: bool = False) -> Times:
        if pa.types.is_temporal(values.type):
            zone = getattr(values.type, "tz", None)
            milliseconds = values.cast(pa.timestamp("ms", zone), safe=False).cast(pa.int64()).fill_null(0).to_numpy()
            wall = WallTimes(milliseconds.copy(), mask_of(values.is_valid()), np.full(len(values), bool(zone)))
        else:
            wall = read_times(values, self.time_format)
            if self.time_format:
                _leave_the_rest_to_strptime(values, self.time_format, wall)
        for doubt, message in _DOUBTS.items():
            if doubt in wall.notable:
                shown = "a value" if private else repr(values[wall.notable[doubt]].as_py())
                raise PipelineError(f"{source}: {message.format(shown)}")
        is_time = wall.is_time & (wall.milliseconds > _EARLIEST) & (wall.milliseconds < _LATEST)
        local = np.flatnonzero(is_time & ~wall.has_zone)
        wall.milliseconds[local] = self._from_local(wall.milliseconds.take(local))
        return Times(
            pa.array(wall.milliseconds, TIME_TYPE, mask=~is_time), mask_of(values.is_valid()) & ~is_time, wall.notable
        )

    def days(self, times: pa.Array) -> Array:
        """Returns the local day of each time, in days since 1970. There is no null among them."""
        fixed = time_zone(self.timezone).utcoffset(None)
        if fixed is not None:
            local = times.cast(pa.int64()).to_numpy() + fixed // _MILLISECOND
        else:
            local = pc.local_timestamp(times.cast(pa.timestamp("ms", self.timezone))).cast(pa.int64()).to_numpy()
        days: Array = local // _DAY_MILLISECONDS
        return days

    def _from_local(self, local: Array) -> Array:
        zone = time_zone(self.timezone)
        fixed = zone.utcoffset(None)
        if fixed is not None:
            return local - fixed // _MILLISECOND
        naive = pa.array(local, pa.timestamp("ms"))
        instants = pc.assume_timezone(naive, self.timezone, ambiguous="earliest", nonexistent="earliest")
        milliseconds: Array = instants.cast(pa.int64()).to_numpy().copy()
        # Arrow puts a time that the clocks skipped just before the jump. Python counts on from the old offset.
        for row in np.flatnonzero((milliseconds - local) % 1000).tolist():
            milliseconds[row] = (naive[row].as_py().replace(tzinfo=zone) - _ORIGIN) // _MILLISECOND
        return milliseconds


def _leave_the_rest_to_strptime(values: pa.Array, time_format: str, wall: WallTimes) -> None:
    rows = np.flatnonzero(~wall.is_time & mask_of(values.is_valid()))
    ids, texts = encode(values.take(rows))
    read = np.zeros((len(texts), 3), np.int64)
    for index, text in enumerate(texts.to_pylist()):
        with contextlib.suppress(ValueError, OverflowError, re.error):
            moment = datetime.strptime(text, time_format)
            read[index] = (
                (moment.replace(tzinfo=moment.tzinfo or UTC) - _ORIGIN) // _MILLISECOND,
                True,
                bool(moment.tzinfo),
            )
    wall.milliseconds[rows], wall.is_time[rows], wall.has_zone[rows] = read[ids].T
