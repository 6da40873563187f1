"""One self-contained page from a run's summary and statistics. It has no script and loads nothing."""

from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from beam_pipeline.report.timeline import timeline_of

REPORT = "report.html"
STATISTICS = "statistics.json"

_COLOURS = 7  # The categories after these share one colour.
_MOST_DAYS = 366
_MOST_VALUES = 10  # In categories, for one day or one column of the chart.
# What the first release's statistics.json lacks.
_UNKNOWN = {"suggestion_count": 0, "title_count": 0, "records_without_time": 0, "is_merged": False}
_NOT_COUNTED = {"has_input": True, "counted": None}  # What the first two releases lack.
_UNKNOWN_PERIODS: dict[str, list[str]] = {"records_period": [], "profiles_period": [], "window": []}


def render(summary: dict[str, Any], statistics: dict[str, Any]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["timeline"] = lambda days: timeline_of({day: counts for day, counts in days.items() if counts})
    environment.filters["count"] = "{:,}".format
    environment.filters["share"] = lambda part, whole: f"{part / whole if whole else 0:.1%}"
    environment.filters["period"] = lambda ends: " to ".join(dict.fromkeys(ends))
    environment.filters["largest"] = lambda counts: Counter(counts).most_common(_MOST_VALUES)
    counted = statistics.get("counted") or {"categories": {}}
    categories = dict.fromkeys([*counted["categories"], *summary["categories"], *statistics["users"]])
    page = environment.get_template("page.html").render(
        _UNKNOWN | _UNKNOWN_PERIODS | _NOT_COUNTED | statistics,
        summary=summary,
        colours={category: min(rank, _COLOURS) for rank, category in enumerate(categories)},
        other_colour=_COLOURS,
        coloured=list(categories)[:_COLOURS],
        most_days=_MOST_DAYS,
        most_values=_MOST_VALUES,
        has_title_hits="counted" in statistics,
        has_hits_file="title_count" in statistics,
    )
    return page.encode(errors="replace")
