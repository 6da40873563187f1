"""One self-contained page from a run's summary, statistics and tables. It loads nothing, and reads without scripts."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from beam_pipeline.report import tables
from beam_pipeline.report.captions import captions_of, period
from beam_pipeline.report.text import in_order, readable
from beam_pipeline.report.timeline import timeline_of

REPORT = "report.html"
STATISTICS = "statistics.json"

_FOLDER = Path(__file__).parent
_SCRIPTS = ("common.js", "search.js", "decisions.js", "review.js")  # Each may use those before it.
_COLOURS = 12  # The categories after these share one colour.
_MOST_VALUES = 10  # In categories, for one day or one column of the chart.
_MOST_BARS = 200
_DEFAULTS: dict[str, Any] = {
    # What the first release's statistics.json lacks.
    "suggestion_count": 0,
    "title_count": 0,
    "records_without_time": 0,
    "is_merged": False,
    "records_period": [],
    "profiles_period": [],
    "window": [],
    # What the first two releases lack.
    "has_input": True,
    "counted": None,
    "since": None,
    "until": None,
    "table_categories": [],
    "suggestion_examples": {},
    "encoding": "utf-8",
}


def render(summary: dict[str, Any], statistics: dict[str, Any], files: Mapping[str, bytes]) -> bytes:
    """`files` holds the result's TSV files by name, as `tables_in` gives them."""
    statistics = _DEFAULTS | statistics
    counted = statistics["counted"] or {"categories": {}}
    categories = list(dict.fromkeys([*counted["categories"], *summary["categories"], *statistics["users"]]))
    colours = {category: rank for rank, category in enumerate(categories[:_COLOURS])}
    keywords = tables.keywords_of(files, statistics)
    titles = tables.titles_of(files, statistics)
    phrases = tables.suggestions_of(files, statistics)
    of_table = statistics["table_categories"] or [row["category"] for row in keywords.rows]
    data = {
        "fingerprint": summary["keywords"]["fingerprint"],
        "hasInput": statistics["has_input"],
        "hasAllTitles": bool(titles.file) and titles.total == len(titles.rows),
        "categories": list(filter(None, dict.fromkeys([*categories, *of_table]))),
        "coloured": list(colours),
        "tables": {
            "keywords": keywords.cells("keyword", "category", "title", "records", "example"),
            "titles": titles.cells("title", "category", "records", "users"),
            "suggestions": phrases.cells(
                "keyword", "users", "records", "example", "guessed_category", "guessed_title", "evidence"
            ),
            "categories": _category_cells(categories, summary, statistics),
            "days": tables.day_cells(statistics["days"]),
            "counted-days": tables.day_cells(counted.get("days") or {}),
        },
    }
    scripts = [(_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS]
    page = _template(statistics["encoding"]).render(
        statistics,
        summary=summary,
        captions=captions_of(summary, statistics),
        colours=colours,
        label_counts=statistics["labels"] | {name: statistics["labels"].get(name, 0) for name in categories},
        keywords=keywords,
        titles=titles,
        phrases=phrases,
        data=data,
        scripts=scripts,
        script_sources=" ".join(map(_allowed_by_hash, scripts)),
        most_days=tables.MOST_DAYS,
        most_rows=tables.MOST_ROWS,
        most_values=_MOST_VALUES,
        most_bars=_MOST_BARS,
    )
    return page.encode(errors="replace")


def _template(encoding: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup, such as the data and the scripts, is a subclass of str and stays as it is.
        finalize=lambda value: in_order(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters["timeline"] = lambda days: timeline_of({day: counts for day, counts in days.items() if counts})
    environment.filters["count"] = lambda number: number if isinstance(number, str) else f"{number:,}"
    environment.filters["share"] = lambda part, whole: f"{part / whole if whole else 0:.1%}"
    environment.filters["period"] = period
    environment.filters["readable"] = lambda example: readable(example, encoding)
    environment.filters["largest"] = lambda counts: Counter(counts).most_common(_MOST_VALUES)
    return environment.get_template("page.html")


def _allowed_by_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _category_cells(categories: list[str], summary: dict[str, Any], statistics: dict[str, Any]) -> list[list[Any]]:
    columns = {"records": summary["categories"]} if statistics["has_input"] else {}
    if statistics["counted"]:
        columns["counted records"] = statistics["counted"]["categories"]
    if summary["profiles"] is not None:
        columns |= {"users with the label": statistics["labels"], "users with any record": statistics["users"]}
    rows = [[name, *(counts.get(name, 0) for counts in columns.values())] for name in categories[: tables.MOST_ROWS]]
    return [["category", *columns], *rows]
