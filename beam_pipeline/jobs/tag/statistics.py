"""statistics.json: what the report shows beyond the totals."""

from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.tag.counted import counted_statistics
from beam_pipeline.jobs.tag.hits import Hits, on_one_line
from beam_pipeline.jobs.tag.plan import TagPlan
from beam_pipeline.jobs.tag.settings import TagJob
from beam_pipeline.transforms.core.arrays import first_few, flat
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.core.metrics import Totals, largest_first
from beam_pipeline.transforms.profiles.metrics import CountedMetrics, Trend
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.window import Period
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser, date_of, time_zone
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.metrics import TagMetrics

VERSION = 1
_TOP_TITLES = 30
_LISTED_KEYWORDS = 500
_LISTED_SUGGESTIONS = 100
_LISTED_ALIASES = 30
_LISTED_CATEGORIES = 1000
_EXAMPLES_OF_A_SUGGESTION = 3
_SIGHTINGS_TRIED = 12  # For each suggestion. Many users have the same name, and it is shown once.


def statistics_of(
    job: TagJob, plan: TagPlan, totals: Totals, hits: Hits, sightings: pa.Table, suggestions: pa.Table | None
) -> dict[str, Any]:
    """Readers of an older statistics.json find its fields unchanged, and the report does without the newer ones."""
    tags = totals[TagMetrics]
    counted = totals[Period]
    timezone = job.input.time_parser.timezone
    if plan.manifest and not job.input.inputs and not job.states_timezone:
        timezone = plan.manifest.settings.get("timezone", timezone)

    def dates(*instants: int) -> list[str]:
        return list(map(date_of, TimeParser(timezone).days(pa.array(instants, TIME_TYPE)).tolist()))

    return {
        "format_version": VERSION,
        "users": largest_first(totals[ProfileMetrics].users),
        "labels": largest_first(totals[ProfileMetrics].labels),
        "days": hits.by_day(),
        "top_titles": hits.top_titles(_TOP_TITLES),
        "never_hit": hits.never_hit(_LISTED_KEYWORDS),
        "suggestions": None if suggestions is None else _listed(suggestions),
        "sampled_one_in": totals[Sightings].step,
        "settings": job.counting_settings | vars(job.thresholds) | vars(job.input.time_parser) | {"timezone": timezone},
        "suggestion_count": 0 if suggestions is None else len(suggestions),
        "title_count": hits.title_count,
        "records_without_time": tags.without_time,
        "records_period": dates(*tags.ends),
        "profiles_period": dates(counted.first, counted.last) if counted.newest else [],
        "window": [date_of(plan.window.start), date_of(plan.window.end - 1)] if plan.window else [],
        "is_merged": bool(job.merge_with),
        "has_input": bool(plan.listing.files) or not job.merge_with,
        "counted": _counted(job, plan, totals),
        "since": _local_time(job.selection.since, timezone),
        "until": _local_time(job.selection.until, timezone),
        "table_categories": list(filter(None, plan.keywords.open().category_names[:_LISTED_CATEGORIES].to_pylist())),
        "suggestion_examples": {} if suggestions is None else _examples_of(suggestions, sightings),
        "encoding": job.input.encoding,
    }


def _local_time(instant: int | None, timezone: str) -> str | None:
    if instant is None:
        return None
    time = datetime.fromtimestamp(instant // 1000, time_zone(timezone))
    return time.replace(tzinfo=None).isoformat(" ").removesuffix(":00").removesuffix(" 00:00")


def _examples_of(suggestions: pa.Table, sightings: pa.Table) -> dict[str, list[str]]:
    """Gives a few different names for each suggestion, those with the lowest row hashes."""
    if not len(suggestions):
        return {}
    examples = {row["keyword"]: [row["example"]] for row in suggestions.select(["keyword", "example"]).to_pylist()}
    seen = sightings.select(["phrase", "text", ROW_HASH])
    places = pc.index_in(flat(seen["phrase"]).cast(pa.string()), flat(suggestions["keyword"])).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    rows = rows.take(np.lexsort((seen[ROW_HASH].to_numpy().take(rows), places.take(rows))))
    tried = seen.take(rows.take(first_few(places.take(rows), _SIGHTINGS_TRIED)))
    texts = on_one_line(flat(tried["text"]).cast(pa.string()))
    for phrase, text in zip(tried["phrase"].to_pylist(), texts.to_pylist(), strict=True):
        examples[phrase].append(text)
    return {phrase: list(dict.fromkeys(own))[:_EXAMPLES_OF_A_SUGGESTION] for phrase, own in examples.items()}


def _counted(job: TagJob, plan: TagPlan, totals: Totals) -> dict[str, Any] | None:
    if not (plan.manifest and job.counts_other_records):
        return None
    table = plan.keywords.open().table
    return counted_statistics(totals[CountedMetrics], Trend.of(totals[Period]), plan.manifest, table)


def _listed(suggestions: pa.Table) -> list[dict[str, Any]]:
    is_alias = pc.not_equal(suggestions["guessed_title"], "")
    shows = suggestions.filter(pc.invert(is_alias))[:_LISTED_SUGGESTIONS]
    aliases = suggestions.filter(is_alias)[:_LISTED_ALIASES]
    return [*shows.to_pylist(), *aliases.to_pylist()]
