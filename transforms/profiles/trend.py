"""Which days Rising and Falling can fairly compare, and which days only a wrong clock can have given."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_WEEK = 7
_FEWEST_PAIRS = 4
_LEAST_OF_A_USUAL_DAY = 1 / 3
_YEAR = 366
_MOST_STRAY_SHARE = 0.25
_SET_CLOCK = 20 * _YEAR  # Beside a later day than this, one of 1970 is always from a clock that was never set.


class Trend(NamedTuple):
    """The last week, and the same weekdays of the week before. Days are counted from 1970."""

    end: int  # The day after the last.
    after: tuple[int, ...]  # Those days of the last week that are compared.
    incomplete: tuple[int, ...]  # The days of either week that have few records or none.

    @property
    def before(self) -> tuple[int, ...]:
        return tuple(day - _WEEK for day in self.after)

    @property
    def weeks(self) -> list[range]:
        return [range(self.end - 2 * _WEEK, self.end - _WEEK), range(self.end - _WEEK, self.end)]

    @classmethod
    def of(cls, records: Mapping[int, int]) -> "Trend | None":
        """Takes the records of each day. It gives None if too few weekdays are whole in both weeks."""
        if not records:
            return None
        records = {day: records[day] for day in plausible_days(records)}
        least = _LEAST_OF_A_USUAL_DAY * _usual_day(list(records.values()))
        whole = {day for day, count in records.items() if count >= least}
        end = max(whole) + 1
        after = tuple(day for day in range(end - _WEEK, end) if {day, day - _WEEK} <= whole)
        incomplete = tuple(day for day in range(end - 2 * _WEEK, end) if day not in whole)
        return cls(end, after, incomplete) if len(after) >= _FEWEST_PAIRS else None


def _usual_day(counts: list[int]) -> int:
    """Gives the size of the day that the middle record is in. One day may be a flood, so the largest does not count."""
    sizes = np.sort(counts)[: max(len(counts) - 1, 1)]
    return int(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])


def plausible_days(records: Mapping[int, int]) -> list[int]:
    """Gives the days in order, but for the few that lie more than a year from the rest."""

    def records_in(days: list[int]) -> int:
        return sum(records[day] for day in days)

    days = sorted(records)
    if days[-1] > _SET_CLOCK:
        days = [day for day in days if day >= _YEAR]
    while len(days) > 1:
        gap, cut = max((later - earlier, index) for index, (earlier, later) in enumerate(pairwise(days), 1))
        minor, major = sorted([days[:cut], days[cut:]], key=lambda side: (records_in(side), side))
        if gap <= _YEAR or not records_in(major) or records_in(minor) > _MOST_STRAY_SHARE * sum(records.values()):
            break
        days = major
    return days
