"""The last step of `tag`: its summary, its report and its other small files, and the commit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from beam_pipeline.jobs.finishing import all_parts, commit, summary_of
from beam_pipeline.jobs.tag.counted import counted_titles, title_hits
from beam_pipeline.jobs.tag.hits import KEYWORD_COLUMNS, Hits
from beam_pipeline.jobs.tag.plan import TagPlan
from beam_pipeline.jobs.tag.settings import TagJob
from beam_pipeline.jobs.tag.statistics import statistics_of
from beam_pipeline.report.page import REPORT, STATISTICS, render
from beam_pipeline.report.tables import KEYWORD_HITS, SUGGESTIONS, TITLE_HITS
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.core.spreadsheet import tsv_bytes, tsv_of_batches
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.outputs.folder import SUMMARY, json_bytes
from beam_pipeline.transforms.outputs.parts import STATE, Part
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.database import DatabaseMetrics
from beam_pipeline.transforms.profiles.metrics import CountedMetrics
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.reach import reach_with
from beam_pipeline.transforms.profiles.state import MANIFEST, Manifest
from beam_pipeline.transforms.profiles.window import Period
from beam_pipeline.transforms.records.known_files import NO_HALF_LINE
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, PROFILE_COLUMNS, TAG_COLUMNS
from beam_pipeline.transforms.records.times import date_of
from beam_pipeline.transforms.suggestions.ranking import rank
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.metrics import TagMetrics
from beam_pipeline.transforms.tagging.selection import OTHER_EXTENSION, OUTSIDE_PERIOD


def commit_tag(job: TagJob, totals: Totals, plan: TagPlan) -> None:
    index = plan.keywords.open()
    hits = Hits(totals[TagMetrics], index)
    summary = summary_of("tag", plan, totals, index.table, _totals(job, totals, hits), _profile_notes(plan, totals))
    sightings = totals[Sightings].table()
    suggestions = None if job.no_tagged else rank(sightings, index.table)
    statistics = statistics_of(job, plan, totals, hits, sightings, suggestions)
    files = {
        SUMMARY: json_bytes(summary),
        STATISTICS: json_bytes(statistics),
        "keywords.tsv": table_bytes(index.table),
        KEYWORD_HITS: tsv_of_batches(KEYWORD_COLUMNS, hits.by_keyword()),
    }
    counted = totals[CountedMetrics]
    titles = counted_titles(counted) if job.counts_other_records else hits.by_title()
    files[TITLE_HITS] = tsv_bytes(title_hits(titles, counted if job.has_users else None))
    schemas = {}
    if suggestions is not None:
        files[SUGGESTIONS] = tsv_bytes(suggestions)
        schemas["tagged"] = {name: COLUMN_TYPES[name] for name in plan.listing.columns} | TAG_COLUMNS
    files[REPORT] = render(summary, statistics, files)
    if job.has_users:
        schemas |= {"profiles": PROFILE_COLUMNS, STATE: Counts.empty().to_batch().schema}
    parts = all_parts(job, totals, schemas)
    if plan.manifest:
        files[MANIFEST] = _manifest(plan.manifest, totals, parts, job.selection.period).to_bytes()
    commit(job, parts, files)


def _totals(job: TagJob, totals: Totals, hits: Hits) -> dict[str, Any]:
    tags = totals[TagMetrics]
    return {
        "records_tagged": tags.tagged,
        "records_untagged": totals[ReadMetrics].accepted.total() - tags.tagged,
        "records_outside_period": tags.left_out[OUTSIDE_PERIOD],
        "records_other_extension": tags.left_out[OTHER_EXTENSION],
        "records_without_user": tags.without_user,
        "profiles": totals[ProfileMetrics].profiles if job.has_users else None,
        "categories": hits.by_category(),
    }


def _manifest(planned: Manifest, totals: Totals, parts: dict[str, Part], period: str) -> Manifest:
    if not totals[TagMetrics].left_out[OUTSIDE_PERIOD]:
        period = ""  # No row was left out, so the files are counted whole.
    new_inputs = [
        counted._replace(period=period, half_line=totals[ReadMetrics].half_lines.get(counted.path, NO_HALF_LINE))
        for counted in sorted(totals[ReadMetrics].files)
    ]
    state = {path: part for path, part in parts.items() if part.dataset.name == STATE}
    return replace(
        planned,
        inputs=[*planned.inputs, *new_inputs],
        parts=len(state),
        reach=reach_with(planned.reach, totals[Period].last),
        checksums={path: [part.checksum] for path, part in state.items()},
        rows=sum(part.rows for part in state.values()),
    )


def _profile_notes(plan: TagPlan, totals: Totals) -> Iterator[str]:
    if plan.window and not totals[Period].newest:
        days = f"{date_of(plan.window.start)} to {date_of(plan.window.end - 1)}"
        yield f"No user has a record in the `window`, {days}. It ends at `until`, or else with today."
    database = totals[DatabaseMetrics]
    if database.left_alone:
        yield (
            f"Left {database.left_alone:,} profile(s) in MongoDB alone, as they hold newer records. "
            "`profiles_force` replaces them."
        )
    if database.removed:
        yield f"Pruned {database.removed:,} profile(s) from MongoDB."
