"""From a column of times, in any spelling and zone, to instants; and from instants to local days."""

import contextlib
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, mask_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.time_formats import DATE_AND_HOUR, EITHER_FIRST, WallTimes, read_times

_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])(\d{1,2})(?::?([0-5]\d))?")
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
        offset = _OFFSET.fullmatch(name.lower())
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
