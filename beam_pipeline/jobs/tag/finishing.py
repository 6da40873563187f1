"""The last step of `tag`: its summary, its statistics, its report and its other small files, and the commit."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa

from beam_pipeline.jobs.settings import TagJob
from beam_pipeline.jobs.steps import all_parts, commit, summary_of
from beam_pipeline.jobs.tag.hiding import HiddenNames, path_checker
from beam_pipeline.jobs.tag.plan import TagPlan, earlier_results
from beam_pipeline.transforms.core.batches import FILTERED, OTHER_EXTENSION, OUTSIDE_PERIOD
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.core.spreadsheet import tsv_bytes, tsv_of_batches
from beam_pipeline.transforms.history.publishing import days_in_words
from beam_pipeline.transforms.history.state import Manifest
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.outputs.folder import (
    KEYWORD_HITS,
    KEYWORDS,
    MANIFEST,
    REPORT,
    STATISTICS,
    SUGGESTIONS,
    SUMMARY,
    TITLE_HITS,
    json_bytes,
)
from beam_pipeline.transforms.outputs.parts import STATE, Part
from beam_pipeline.transforms.profiles.counts import NO_COUNTS
from beam_pipeline.transforms.profiles.figures import CountedFigures, InputFigures, UserFigures
from beam_pipeline.transforms.profiles.mongo import DatabaseMetrics
from beam_pipeline.transforms.profiles.scope import Scope, latest, latest_of_each
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, PROFILE_COLUMNS, TAG_COLUMNS, TIME_TYPE
from beam_pipeline.transforms.records.times import TimeParser, date_of, time_zone
from beam_pipeline.transforms.results.report.listings import listings_of
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.statistics import (
    KEYWORD_COLUMNS,
    KeywordHits,
    counted_statistics,
    suggestion_statistics,
    title_hits,
)
from beam_pipeline.transforms.suggestions.ranking import Suggestions, carried_over, rank
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.metrics import TagMetrics

STATISTICS_VERSION = 1
_LISTED_CATEGORIES = 1000


def commit_tag(job: TagJob, totals: Totals, plan: TagPlan, scope: Scope = Scope()) -> None:  # noqa: B008
    hidden = HiddenNames(job, totals, plan.manifest, plan.listing.files)
    files = result_files(job, totals, plan, scope, totals[Sightings].table(), hidden, {})
    parts = hidden.from_parts(all_parts(job, totals, schemas_of(job, plan)))
    if plan.manifest:
        files[MANIFEST] = manifest_with(plan.manifest, job, plan, scope, totals, parts, hidden).to_bytes()
    commit(job, parts, files)


def result_files(
    job: TagJob,
    totals: Totals,
    plan: TagPlan,
    scope: Scope,
    sightings: pa.Table,
    hidden: HiddenNames,
    more_totals: dict[str, Any],
) -> dict[str, bytes]:
    """Gives the small files that every result has."""
    index = plan.keywords()
    hits = KeywordHits(totals[InputFigures], index, totals[TagMetrics].examples)
    notes = _profile_notes(job, scope, totals)
    summary = summary_of("tag", plan, totals, index.table, _totals(job, totals), notes) | more_totals
    summary["notes"] = list(map(hidden.from_text, summary["notes"]))
    suggestions = _suggestions(job, plan, sightings, index)
    statistics = _statistics(job, plan, scope, totals, hits, index) | suggestion_statistics(suggestions)
    titles = totals[CountedFigures if job.counts_other_records else InputFigures].titles.total()
    files = {
        SUMMARY: json_bytes(summary),
        STATISTICS: json_bytes(statistics),
        KEYWORDS: table_bytes(index.table),
        KEYWORD_HITS: tsv_of_batches(KEYWORD_COLUMNS, hits.by_keyword()),
        TITLE_HITS: tsv_bytes(title_hits(titles, totals[UserFigures] if job.has_users else None)),
    }
    if suggestions is not None:
        files[SUGGESTIONS] = tsv_bytes(suggestions.table())
    return files | {REPORT: render(summary, statistics, listings_of(files, statistics))}


def schemas_of(job: TagJob, plan: TagPlan) -> dict[str, Any]:
    """Gives the columns of each folder of parts that the result must have."""
    schemas: dict[str, Any] = {"profiles": PROFILE_COLUMNS, STATE: NO_COUNTS.schema} if job.has_users else {}
    if not job.no_tagged:
        schemas["tagged"] = {name: COLUMN_TYPES[name] for name in plan.listing.columns} | TAG_COLUMNS
    return schemas


def _totals(job: TagJob, totals: Totals) -> dict[str, Any]:
    tags = totals[TagMetrics]
    tagged = totals[InputFigures].total("tagged")
    return {
        "records_tagged": tagged,
        "records_untagged": totals[ReadMetrics].accepted.total() - tagged,
        "records_outside_period": tags.left_out[OUTSIDE_PERIOD],
        "records_other_extension": tags.left_out[OTHER_EXTENSION],
        "records_without_user": tags.without_user,
        "profiles": totals[UserFigures].profiles if job.has_users else None,
        "categories": totals[InputFigures].by_category(),
        "records_filtered": tags.left_out[FILTERED],
    }


def _statistics(
    job: TagJob, plan: TagPlan, scope: Scope, totals: Totals, hits: KeywordHits, index: KeywordIndex
) -> dict[str, Any]:
    """Gives statistics.json, but for the suggestions."""
    figures, users = totals[InputFigures], totals[UserFigures]
    timezone = job.input.time_parser.timezone
    if plan.manifest and not job.input.inputs and "timezone" not in job.given:
        timezone = plan.manifest.settings.get("timezone", timezone)
    input_days = list(figures.by_day())
    profile_ends = pa.array([scope.first, scope.last], TIME_TYPE).drop_null()
    counted = None
    if plan.manifest and job.counts_other_records:
        counted = counted_statistics(
            totals[CountedFigures], users, scope, _with_hits_without_user(plan.manifest, totals), index
        )
    return {
        "format_version": STATISTICS_VERSION,
        "users": users.by_category("users"),
        "labels": users.by_category("labels"),
        "days": {day: categories for day, categories in figures.by_day().items() if categories},
        "top_titles": hits.top_titles(),
        "never_hit": hits.never_hit(),
        "sampled_one_in": totals[Sightings].step,
        "settings": job.counting_settings | vars(job.rule) | vars(job.input.time_parser) | {"timezone": timezone},
        "title_count": len(figures.titles.total()),
        "records_without_time": totals[TagMetrics].without_time,
        "records_period": input_days[:1] + input_days[-1:],
        "profiles_period": list(map(date_of, TimeParser(timezone).days(profile_ends).tolist())),
        "window": plan.window.dates if plan.window else [],
        "is_merged": bool(job.merge_with),
        "has_input": bool(plan.listing.files) or not job.merge_with,
        "counted": counted,
        "since": _local_time(job.selection.since, timezone),
        "until": _local_time(job.selection.until, timezone),
        "table_categories": list(filter(None, index.category_names[:_LISTED_CATEGORIES].to_pylist())),
        "encoding": job.input.encoding,
        "rejects_have_bytes": not job.input.private,
    }


def _suggestions(job: TagJob, plan: TagPlan, sightings: pa.Table, index: KeywordIndex) -> Suggestions | None:
    if job.no_tagged:
        return None
    # What an earlier result suggests may name a user whom another has forgotten.
    if job.merge_with and not plan.listing.files and plan.manifest and not any(plan.manifest.forgotten.values()):
        results = earlier_results(job.merge_with, job.output)
        return carried_over((one.listings().suggestions.rows for one in results), index.table)
    return rank(sightings, index.table, job.match)


def _with_hits_without_user(manifest: Manifest, totals: Totals) -> Manifest:
    hits = totals[InputFigures].without_user.total()
    own = dict(zip(hits["keyword"].to_pylist(), hits["last_seen"].cast(pa.int64()).to_pylist(), strict=True))
    return replace(manifest, hit_without_user=latest_of_each([manifest.hit_without_user, own]))


def _local_time(instant: int | None, timezone: str) -> str | None:
    if instant is None:
        return None
    time = datetime.fromtimestamp(instant // 1000, time_zone(timezone))
    return time.replace(tzinfo=None).isoformat(" ").removesuffix(":00").removesuffix(" 00:00")


def manifest_with(
    planned: Manifest,
    job: TagJob,
    plan: TagPlan,
    scope: Scope,
    totals: Totals,
    parts: dict[str, Part],
    hidden: HiddenNames,
) -> Manifest:
    """Gives the planned manifest with the files that the run has read, and its parts of the state."""
    # If no row was left out, the files are counted whole.
    period = job.selection.period if totals[TagMetrics].left_out[OUTSIDE_PERIOD] else ""
    read = totals[ReadMetrics].fingerprints(plan.start_checksums)
    reading = job.input.reading
    check_of = path_checker(job)
    new_inputs = [one._replace(period=period, reading=reading, path_check=check_of(one.path)) for one in read]
    state = {path: part for path, part in parts.items() if part.dataset.name == STATE}
    return replace(
        _with_hits_without_user(planned, totals),
        inputs=[one._replace(path=hidden.from_text(one.path)) for one in (*planned.inputs, *new_inputs)],
        parts=len(state),
        reach=latest(planned.reach, scope.last),
        checksums={path: [part.checksum] for path, part in state.items()},
        rows=sum(part.rows for part in state.values()),
    )


def _profile_notes(job: TagJob, scope: Scope, totals: Totals) -> Iterator[str]:
    if scope.window and scope.last is None:
        days = " to ".join(scope.window.dates)
        yield f"No user has a record in the `window`, {days}. It ends at `until`, or else with today."
    elif scope.window:
        wanted = range(scope.window.start, scope.window.end - (not job.until))  # Today may not have begun.
        missing = set(wanted) - set(totals[CountedFigures].days.total()["day"].view(pa.int32()).to_pylist())
        if missing:
            yield f"{len(missing):,} day(s) of the `window` have no records: {days_in_words(missing)}."
    if totals[TagMetrics].left_out[FILTERED] == totals[ReadMetrics].accepted.total() > 0:
        yield "`where` left out every record. Check its values."
    database = totals[DatabaseMetrics]
    if database.left_alone:
        yield (
            f"Left {database.left_alone:,} profile(s) in MongoDB alone, as they hold newer records. "
            "`profiles_force` replaces them."
        )
    if database.removed:
        yield f"Pruned {database.removed:,} profile(s) from MongoDB."
