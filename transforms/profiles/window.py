"""The days that profiles count, so that labels lapse; and the period that a result's counts cover."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.tally import NO_FIRST, NO_LAST
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser


def window_length(setting: str) -> int:
    if not (length := re.fullmatch(r"0*([1-9]\d{0,5})\s*(?:d|days?|天)?", setting.strip().lower())):
        raise PipelineError(f"`window` is a number of whole days, such as 30d, not {setting!r}.")
    return int(length[1])


class Window(NamedTuple):
    """In days since 1970. The end is not in it."""

    start: int
    end: int

    @classmethod
    def of(cls, length: int, end: int | None, timezone: str) -> "Window":
        """With no end, the last day is today."""
        if end is None:
            end = int(TimeParser(timezone).days(pa.array([datetime.now(UTC)], TIME_TYPE))[0]) + 1
        return cls(end - length, end)

    def applied_to(self, counts: Counts) -> Counts:
        days = counts.rows.with_times().days
        return counts.where((days >= self.start) & (days < self.end))


@dataclass
class Period:
    """The first and the last time, in milliseconds, of the records that profiles count."""

    first: int = NO_FIRST
    last: int = NO_LAST

    @classmethod
    def of(cls, counts: Counts, window: Window | None) -> "Period":
        rows = counts.rows
        inside = (rows.days >= window.start) & (rows.days < window.end) if window else np.True_
        return cls(
            int(rows.first.min(initial=NO_FIRST, where=inside)), int(rows.last.max(initial=NO_LAST, where=inside))
        )

    def add(self, other: "Period") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)

    @property
    def newest(self) -> datetime | None:
        return None if self.last == NO_LAST else pa.scalar(self.last, TIME_TYPE).as_py()
