"""The chart of tags over time, and the words that say which records a figure is of."""

import math
from collections import Counter
from datetime import date
from typing import Any, NamedTuple

from beam_pipeline.transforms.profiles.trend import plausible_days

_MOST_COLUMNS = 62
_EPOCH = date(1970, 1, 1).toordinal()


class Column(NamedTuple):
    label: str
    counts: dict[str, int]  # By category, the largest first.

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Timeline(NamedTuple):
    columns: list[Column]  # All are of equal length in days, and the empty ones are there too.
    top: int  # The top of the axis.
    outliers: dict[str, int]  # The days that are left out, with their tags.

    @property
    def highest(self) -> Column:
        return max(self.columns, key=lambda column: column.total)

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


def without_strays(ends: list[str], days: dict[str, dict[str, int]]) -> list[str]:
    """Gives a period's first and last day. An end that lies far from the days with tags gives way to their end."""
    if not ends:
        return ends
    first, last = (date.fromisoformat(end).toordinal() for end in ends)
    totals = {date.fromisoformat(day).toordinal(): sum(counts.values()) for day, counts in days.items()}
    # The ends may be those of untagged records, which `days` does not count.
    period = _real_period({first: 0, last: 0} | totals)
    if not totals and period[0] != first:
        return []  # Nothing tells where the real period starts.
    return [str(date.fromordinal(number)) for number in (max(period[0], first), min(period[-1], last))]


def _real_period(totals: dict[int, int]) -> list[int]:
    return [day + _EPOCH for day in plausible_days({ordinal - _EPOCH: count for ordinal, count in totals.items()})]


def _round_up(value: int) -> int:
    """Rounds up to a round number whose half is whole too."""
    second_digit = 10 ** max(int(math.log10(max(value, 1))) - 1, 0)
    is_coarse = value >= 40 and str(value)[0] > "3"
    unit = second_digit * (10 if is_coarse else 2)
    return int(math.ceil(value / unit) * unit) or 2


class Captions(NamedTuple):
    read: str  # Of the records that were read, whether they could be tagged or not.
    records: str
    users: str
    strays: list[str]  # The first and last day of all, if a caption leaves one out.


def captions_of(summary: dict[str, Any], statistics: dict[str, Any]) -> Captions:
    limits = _limits(summary, statistics)
    days = statistics["days"]
    counted_days = (statistics["counted"] or {}).get("days") or days
    records_period = without_strays(statistics["records_period"], days)
    profiles_period = without_strays(statistics["profiles_period"], counted_days)
    ends = [*statistics["records_period"], *statistics["profiles_period"]]
    strays = [] if ends == [*records_period, *profiles_period] else [min(ends), max(ends)]

    whole = "This run's input" if statistics["is_merged"] else "All records"
    chosen = f"This run's records {limits}" if statistics["is_merged"] else f"Records {limits}"
    records = chosen if limits else _dated(whole, records_period)
    users = "All the merged results" if statistics["is_merged"] else chosen if limits else whole
    if statistics["window"]:
        users += f", in the window {period(statistics['window'])}"
    elif statistics["is_merged"] or not limits:
        users = _dated(users, profiles_period)
    return Captions("Inside the period or not" if limits else records, records, users, strays)


def period(ends: list[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _dated(caption: str, ends: list[str]) -> str:
    return f"{caption}, {period(ends)}" if ends else caption


def _limits(summary: dict[str, Any], statistics: dict[str, Any]) -> str:
    """If `since` and `until` are unknown, the number of records that they left out still shows them."""
    words = {"since": "from", "until": "before"}
    stated = " and ".join(f"{word} {statistics[name]}" for name, word in words.items() if statistics[name])
    return stated or ("inside the chosen period" if summary["records_outside_period"] else "")
