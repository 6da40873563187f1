"""The days that profiles count, so that labels lapse; and the period that a result's counts cover."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.counting import NO_FIRST, NO_LAST
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.rows import NO_DAY
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser

_DAY_SECONDS = 86_400


def window_length(setting: str) -> int:
    length = re.fullmatch(r"0*([1-9]\d{0,5})\s*(?:d|days?|天)?", setting.strip().lower())
    if not length:
        raise PipelineError(f"`window` is a number of whole days, such as 30d, not {setting!r}.")
    return int(length[1])


class Window(NamedTuple):
    """The label that says which days the profiles count. They are days since 1970, and the end is not one of them."""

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
        start, end = TimeParser(timezone).parse(midnights, "`window`").instants.cast(pa.int64()).fill_null(NO_LAST)
        return start.as_py(), end.as_py()

    def holds(self, days: Array) -> Array:
        return (days >= self.start) & (days < self.end)

    def applied_to(self, counts: Counts) -> Counts:
        days = counts.rows.with_times().days
        return counts.take(np.flatnonzero(self.holds(days)))


class Reach(NamedTuple):
    """The label that gives a time up to which a result is known to be current, though it may have no record so new."""

    last: int = NO_LAST


class AsOf(NamedTuple):
    """The label that gives the time of the newest record that the profiles count, in milliseconds."""

    last: int = NO_LAST
    reach: int = NO_LAST

    @property
    def time(self) -> datetime | None:
        return None if self.last == NO_LAST else pa.scalar(self.last, TIME_TYPE).as_py()

    @property
    def current_until(self) -> datetime | None:
        """Stored profiles that are no newer than this may be replaced."""
        return AsOf(max(self.last, self.reach)).time


@dataclass
class Period:
    """The first and the last time, in milliseconds, of the records that profiles count."""

    first: int = NO_FIRST
    last: int = NO_LAST
    days: tuple[int, ...] = ()  # The first day and the last, if any record has one.
    reach: int = NO_LAST

    @classmethod
    def of(cls, counts: Counts, window: Window | None, reach: Reach | None = None) -> "Period":
        rows = counts.rows
        inside = window.holds(rows.days) if window else np.True_
        first = rows.first.min(initial=NO_FIRST, where=inside)
        last = rows.last.max(initial=NO_LAST, where=inside)
        days = rows.days[inside & (rows.days != NO_DAY)]
        ends = (int(days.min()), int(days.max())) if len(days) else ()
        return cls(int(first), int(last), ends, (reach or Reach()).last)

    def add(self, other: "Period") -> None:
        self.first = min(self.first, other.first)
        self.last = max(self.last, other.last)
        self.reach = max(self.reach, other.reach)
        days = self.days + other.days
        self.days = (min(days), max(days)) if days else ()

    @property
    def as_of(self) -> AsOf:
        return AsOf(self.last, self.reach)

    @property
    def newest(self) -> datetime | None:
        return AsOf(self.last).time
