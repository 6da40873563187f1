"""One self-contained page from a run's summary and statistics. It has no script and loads nothing."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

REPORT, STATISTICS = "report.html", "statistics.json"

_COLOURS = 7  # the categories after these share one
_MOST_COLUMNS = 62


class Column(NamedTuple):
    label: str
    total: int
    by_colour: list[tuple[int, int]]


def render(summary: dict[str, Any], statistics: dict[str, Any]) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["share"] = lambda part, whole: f"{part / whole if whole else 0:.1%}"
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    colours = {category: min(rank, _COLOURS) for rank, category in enumerate(summary["categories"])}
    page = template.render(
        s=summary, **statistics, colours=colours, other=_COLOURS, timeline=_timeline(statistics["days"], colours)
    )
    return page.encode(errors="replace")


def _timeline(days: dict[str, dict[str, int]], colours: dict[str, int]) -> list[Column]:
    """Columns of equal length in days, the empty ones too."""
    if not days:
        return []
    by_number = {date.fromisoformat(day).toordinal(): counts for day, counts in days.items()}
    first, last = min(by_number), max(by_number)
    step = (last - first) // _MOST_COLUMNS + 1
    stacks: list[Counter[int]] = [Counter() for _ in range(first, last + 1, step)]
    for number, counts in by_number.items():
        for category, count in counts.items():
            stacks[(number - first) // step][colours[category]] += count
    suffix = f" ({step} days)" * (step > 1)
    return [
        Column(f"{date.fromordinal(first + index * step)}{suffix}", stack.total(), sorted(stack.items()))
        for index, stack in enumerate(stacks)
    ]
