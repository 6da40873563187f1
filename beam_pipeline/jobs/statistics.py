"""statistics.json: what the report shows beyond the totals."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.settings import TagJob
from beam_pipeline.transforms.core.arrays import encode_pairs
from beam_pipeline.transforms.core.metrics import Totals, largest_first
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.window import Period
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser, date_of
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.metrics import Entry, Example, TagMetrics

VERSION = 1
_TOP_TITLES = 30
_EXAMPLES = 2
_LISTED_KEYWORDS = 500
_LISTED_SUGGESTIONS, _LISTED_ALIASES = 100, 30


def statistics_of(
    job: TagJob, plan: Plan, totals: Totals, hits: pa.Table, suggestions: pa.Table | None
) -> dict[str, Any]:
    """Readers of an older statistics.json find its fields unchanged, and the report does without the newer ones."""
    tags, counted = totals[TagMetrics], totals[Period]
    days: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (day, category), count in sorted(tags.days.items()):
        days[day][category] = count
    never_hit = hits.filter(pc.equal(hits["records"], 0)).select(["category", "keyword"])
    never_hit = never_hit.sort_by([(name, "ascending") for name in never_hit.column_names])
    timezone = job.input.time_parser.timezone
    if plan.manifest and not job.input.inputs and not job.states_timezone:
        timezone = plan.manifest.settings.get("timezone", timezone)

    def dates(*instants: int) -> list[str]:
        return list(map(date_of, TimeParser(timezone).days(pa.array(instants, TIME_TYPE)).tolist()))

    shows, aliases = (
        (None, None)
        if suggestions is None
        else (suggestions.filter(test(suggestions["guessed_title"], "")) for test in (pc.equal, pc.not_equal))
    )
    return {
        "format_version": VERSION,
        "users": largest_first(totals[ProfileMetrics].users),
        "labels": largest_first(totals[ProfileMetrics].labels),
        "days": days,
        "top_titles": _top_titles(tags),
        "never_hit": {"count": len(never_hit), "keywords": never_hit[:_LISTED_KEYWORDS].to_pylist()},
        "suggestions": None
        if shows is None or aliases is None
        else shows[:_LISTED_SUGGESTIONS].to_pylist() + aliases[:_LISTED_ALIASES].to_pylist(),
        "sampled_one_in": totals[Sightings].step,
        "settings": job.counting_settings | vars(job.thresholds) | vars(job.input.time_parser) | {"timezone": timezone},
        "suggestion_count": 0 if suggestions is None else len(suggestions),
        "title_count": len(tags.shows),
        "records_without_time": tags.without_time,
        "records_period": dates(*tags.ends),
        "profiles_period": dates(counted.first, counted.last) if counted.newest else [],
        "window": [date_of(plan.window.start), date_of(plan.window.end - 1)] if plan.window else [],
        "is_merged": bool(job.merge_with),
    }


def _top_titles(tags: TagMetrics) -> list[dict[str, Any]]:
    entries: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in largest_first(tags.keywords):
        entries[entry.category, entry.title].append(entry)
    return [
        {
            "title": title,
            "category": category,
            "records": records,
            "examples": _shown([one for entry in entries[category, title] for one in tags.examples.get(entry, [])]),
            "keywords": [
                {
                    "keyword": entry.keyword,
                    "records": tags.keywords[entry],
                    "examples": _shown(tags.examples.get(entry, [])),
                }
                for entry in entries[category, title]
            ],
        }
        for (category, title), records in list(largest_first(tags.shows).items())[:_TOP_TITLES]
    ]


def _shown(examples: list[Example]) -> list[dict[str, str]]:
    by_text = {"".join(example[1:]): example for example in sorted(examples)}
    shown = list(by_text.values())[:_EXAMPLES]
    return [{"before": before, "match": match, "after": after} for _, before, match, after in shown]


def keyword_hits(tags: TagMetrics, table: KeywordTable, lexicon: KeywordIndex) -> pa.Table:
    """A row for each keyword and category, the most often hit first. Spellings that fold alike share their count."""
    rows = table.rows.append_column("entry", pa.array(lexicon.entry_of_row))
    rows = rows.filter(pc.not_equal(rows["rule"], "block"))
    rows = rows.take(encode_pairs(rows["keyword"], rows["category"])[1])
    hit = list(tags.keywords)
    names = pc.binary_join_element_wise(rows["category"], lexicon.keywords.take(rows["entry"]), "\t")
    found = pc.index_in(names, pa.array([f"{entry.category}\t{entry.keyword}" for entry in hit], pa.string()))
    examples = pa.array(
        ["".join(some[0][1:]) if (some := tags.examples.get(entry)) else "" for entry in hit], pa.string()
    )
    columns = {
        "keyword": rows["keyword"],
        "category": rows["category"],
        "title": lexicon.titles.take(rows["entry"]),
        "records": pa.array(tags.keywords.values(), pa.int64()).take(found).fill_null(0),
        "example": pc.replace_substring_regex(examples, r"[\pC\p{Zl}\p{Zp}]", " ").take(found).fill_null(""),
    }
    return pa.table(columns).sort_by([("records", "descending")])
