"""The chart of tags over time."""

import math
from collections import Counter
from datetime import date
from itertools import pairwise
from typing import NamedTuple

_MOST_COLUMNS = 62
_LEAST_OUTLYING_GAP_DAYS = 60
_MOST_OUTLYING_SHARE = 0.25


class Column(NamedTuple):
    label: str
    counts: dict[str, int]  # By category, the largest first.


class Timeline(NamedTuple):
    columns: list[Column]  # All are of equal length in days, and the empty ones are there too.
    top: int  # The top of the axis.
    outliers: dict[str, int]  # The days that are left out, with their tags.

    @property
    def categories(self) -> set[str]:
        return {category for column in self.columns for category in column.counts}


def timeline_of(days: dict[str, dict[str, int]]) -> Timeline:
    by_number = {date.fromisoformat(day).toordinal(): Counter(counts) for day, counts in days.items()}
    totals = {number: counts.total() for number, counts in by_number.items()}
    period = _real_period(totals)
    step = (period[-1] - period[0]) // _MOST_COLUMNS + 1
    stacks = {start: Counter[str]() for start in range(period[0], period[-1] + 1, step)}
    for number in period:
        stacks[number - (number - period[0]) % step].update(by_number[number])
    suffix = f" ({step} days)" if step > 1 else ""
    columns = [
        Column(f"{date.fromordinal(start)}{suffix}", dict(stack.most_common())) for start, stack in stacks.items()
    ]
    outliers = {str(date.fromordinal(number)): totals[number] for number in sorted(totals.keys() - set(period))}
    return Timeline(columns, _round_up(max(stack.total() for stack in stacks.values())), outliers)


def _real_period(totals: dict[int, int]) -> list[int]:
    """Gives the days without the few that a wide gap parts from the rest, as when a broken clock says 1970."""

    def tags_in(days: list[int]) -> int:
        return sum(totals[day] for day in days)

    days = sorted(totals)
    while len(days) > 1:
        gap, cut = max((later - earlier, index) for index, (earlier, later) in enumerate(pairwise(days), 1))
        minor, major = sorted([days[:cut], days[cut:]], key=lambda side: (tags_in(side), side))
        is_far = gap > max(_LEAST_OUTLYING_GAP_DAYS, (days[-1] - days[0]) / 4)
        if not is_far or tags_in(minor) > _MOST_OUTLYING_SHARE * sum(totals.values()):
            break
        days = major
    return days


def _round_up(value: int) -> int:
    """Rounds up to a round number whose half is whole too."""
    second_digit = 10 ** max(int(math.log10(max(value, 1))) - 1, 0)
    is_coarse = value >= 40 and str(value)[0] > "3"
    unit = second_digit * (10 if is_coarse else 2)
    return int(math.ceil(value / unit) * unit) or 2
