"""One self-contained page from a run's summary, statistics and listings. It can be read without scripts."""

import base64
import functools
import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from beam_pipeline.transforms.core.settings import from_values
from beam_pipeline.transforms.profiles.rule import VOTES_IN_WORDS, LabelRule
from beam_pipeline.transforms.results.report import listings
from beam_pipeline.transforms.results.report.listings import Head, Listings
from beam_pipeline.transforms.results.report.periods import captions_of, period, timeline_of
from beam_pipeline.transforms.results.report.text import in_order, readable

_FOLDER = Path(__file__).parent
_SCRIPTS = ("variants.js", "common.js", "search.js", "decisions.js", "review.js")  # Each may use those before it.
_COLOURS = 12  # The categories after these share one colour.
_MOST_VALUES = 10  # In categories, for one day or one column of the chart.
_MOST_BARS = 200
_MOST_REASONS = 20


def render(summary: dict[str, Any], statistics: dict[str, Any], heads: Listings) -> bytes:
    """Gives the page, from today's summary and statistics, and the heads of the result's TSV files."""
    counted = statistics["counted"] or {"categories": {}}
    categories = list(dict.fromkeys([*counted["categories"], *summary["categories"], *statistics["users"]]))
    colours = {category: rank for rank, category in enumerate(categories[:_COLOURS])}
    keywords, titles, _ = heads
    phrases = listings.with_examples(heads.suggestions, statistics)
    of_table = statistics["table_categories"] or [row["category"] for row in keywords.rows]
    data = {
        "hasInput": statistics["has_input"],
        "hasAllTitles": bool(titles.file) and titles.total == len(titles.rows),
        "categories": list(filter(None, dict.fromkeys([*categories, *of_table]))),
        "coloured": list(colours),
        "marks": {
            index: [_script_length(row["before"]), _script_length(row["match"])]
            for index, row in enumerate(keywords.rows)
            if row.get("match")
        },
        "tables": {
            "top-titles": Head(statistics["top_titles"], 0, None).cells("title", "category", "records"),
            "keywords": keywords.cells("keyword", "category", "title", "records", "example"),
            "titles": titles.cells("title", "category", "records", "users"),
            "suggestions": phrases.cells(
                "keyword", "users", "records", "example", "guessed_category", "guessed_title", "evidence", "shared_cue"
            ),
            "categories": _category_cells(categories, summary, statistics),
            "days": listings.day_cells(statistics["days"]),
            "counted-days": listings.day_cells(counted.get("days") or {}),
        },
    }
    rule = from_values(LabelRule, statistics["settings"])
    scripts = [(_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS]
    page = (
        _environment()
        .get_template("page.html")
        .render(
            statistics,
            summary=summary,
            captions=captions_of(summary, statistics),
            colours=colours,
            label_rule=f"{rule.in_words()} {VOTES_IN_WORDS if rule.min_affinity else ''}",
            label_counts=statistics["labels"] | {name: statistics["labels"].get(name, 0) for name in categories},
            keywords=keywords,
            titles=titles,
            phrases=phrases,
            data=data,
            scripts=scripts,
            script_sources=" ".join(map(_allowed_by_hash, scripts)),
            most_days=listings.MOST_DAYS,
            most_rows=listings.MOST_ROWS,
            most_values=_MOST_VALUES,
            most_bars=_MOST_BARS,
            most_reasons=_MOST_REASONS,
        )
    )
    return page.encode(errors="replace")


def compile_templates() -> None:
    for path in _FOLDER.glob("*.html"):
        _environment().get_template(path.name)


@functools.cache
def _environment() -> jinja2.Environment:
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
    environment.filters["percent"] = _percent
    environment.filters["period"] = period
    environment.filters["readable"] = readable
    environment.filters["largest"] = lambda counts: Counter(counts).most_common(_MOST_VALUES)
    return environment


def _script_length(text: str) -> int:
    """JavaScript counts a text in UTF-16."""
    return len(text.encode("utf-16-le", "replace")) // 2


def _percent(part: int, whole: int) -> str:
    """A few are never called 0%, nor nearly all 100%."""
    text = f"{part / whole if whole else 0:.1%}"
    return {"0.0%": "Under 0.1%", "100.0%": "Over 99.9%"}.get(text, text) if 0 < part < whole else text


def _allowed_by_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _category_cells(categories: list[str], summary: dict[str, Any], statistics: dict[str, Any]) -> list[list[Any]]:
    columns = {"records": summary["categories"]} if statistics["has_input"] else {}
    if statistics["counted"]:
        columns["counted records"] = statistics["counted"]["categories"]
    if summary["profiles"] is not None:
        columns |= {"users with the label": statistics["labels"], "users with any record": statistics["users"]}
    rows = [[name, *(counts.get(name, 0) for counts in columns.values())] for name in categories[: listings.MOST_ROWS]]
    return [["category", *columns], *rows]
