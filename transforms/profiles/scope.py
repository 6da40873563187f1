"""Which days the profiles count, and how current they are."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import of_known_users
from beam_pipeline.transforms.profiles.trend import Trend
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser, date_of

_DAY_SECONDS = 86_400
_NEVER = np.iinfo(np.int64).min


def day_count(setting: str, name: str) -> int:
    length = re.fullmatch(r"0*([1-9]\d{0,5})\s*(?:d|days?|天)?", setting.strip().lower())
    if not length:
        raise PipelineError(f"{name} is a number of whole days, such as 30d, not {setting!r}.")
    return int(length[1])


class Window(NamedTuple):
    """Some whole days, counted from 1970. The end is not one of them."""

    start: int
    end: int

    @classmethod
    def of(cls, length: int, until: str | None, timezone: str) -> "Window":
        """The day of `until` is the first one outside. Without it, the last day inside is today."""
        parser = TimeParser(timezone)
        if until:
            end = int(parser.days(pa.array([parser.instant(until, "`until`")], TIME_TYPE))[0])
        else:
            end = int(parser.days(pa.array([datetime.now(UTC)], TIME_TYPE))[0]) + 1
        return cls(end - length, end)

    def edges(self, timezone: str) -> tuple[int, int]:
        """Gives the instants at which it starts and ends, in milliseconds."""
        midnights = pa.array([day * _DAY_SECONDS for day in self], pa.timestamp("s"))
        start, end = TimeParser(timezone).parse(midnights, "`window`").instants.cast(pa.int64()).fill_null(_NEVER)
        return start.as_py(), end.as_py()

    def rows_inside(self, table: pa.RecordBatch) -> pa.RecordBatch:
        """Gives the rows whose `day` is one of these."""
        if "day" not in table.schema.names:
            return table[:0]
        days = table["day"].view(pa.int32())
        return table.filter(pc.and_(pc.greater_equal(days, self.start), pc.less(days, self.end)))

    @property
    def dates(self) -> list[str]:
        """The first and the last day."""
        return [date_of(self.start), date_of(self.end - 1)]


class Scope(NamedTuple):
    """What is known of all the counts that the profiles are made of. Times are in milliseconds."""

    window: Window | None = None
    first: int | None = None
    last: int | None = None
    # The profiles are current up to this time. It is later than `last` if the newest records were taken out again.
    high_water_mark: int | None = None
    trend: Trend | None = None

    @classmethod
    def of(cls, days: pa.RecordBatch, window: Window | None, high_water_mark: int | None = None) -> "Scope":
        """`days` has each `day` with its `records`, `first_seen` and `last_seen`, inside the window or not."""
        days = window.rows_inside(days) if window else days
        first = pc.min(days["first_seen"].cast(pa.int64())).as_py()
        last = pc.max(days["last_seen"].cast(pa.int64())).as_py()
        dated = days.filter(days["day"].is_valid())
        trend = Trend.of(
            dict(zip(dated["day"].view(pa.int32()).to_pylist(), dated["records"].to_pylist(), strict=True))
        )
        return cls(window, first, last, latest(last, high_water_mark), trend)

    def counted(self, counts: pa.RecordBatch) -> pa.RecordBatch:
        """Gives the rows that enter the profiles."""
        counts = of_known_users(counts)
        return self.window.rows_inside(counts) if self.window else counts


def latest(*times: int | None) -> int | None:
    """Gives the latest of the times that are known."""
    return max((time for time in times if time is not None), default=None)


def latest_of_each(several: Iterable[Mapping[str, int | None]]) -> dict[str, int | None]:
    times: dict[str, int | None] = {}
    for some in several:
        times |= {name: latest(time, times.get(name)) for name, time in some.items()}
    return times


def mark_of_profiles(high_water_mark: int | None, window_end: int | None, is_end_stated: bool) -> int | None:
    """Profiles are never current past their window. If the user stated its end, they are current up to it."""
    if window_end is None:
        return high_water_mark
    if is_end_stated:
        return window_end - 1
    return None if high_water_mark is None else min(high_water_mark, window_end - 1)
