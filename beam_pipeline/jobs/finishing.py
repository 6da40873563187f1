"""The last step of a job: its summary and its other small files, and the commit."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.settings import Job, TagJob, TokenizeJob, VectorizeJob
from beam_pipeline.jobs.statistics import keyword_hits, statistics_of
from beam_pipeline.jobs.wording import with_flags
from beam_pipeline.report.page import REPORT, STATISTICS, render
from beam_pipeline.transforms.analysis.tokenizer import TokenMetrics
from beam_pipeline.transforms.core.metrics import Totals, largest_first
from beam_pipeline.transforms.core.spreadsheet import tsv_bytes
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import GENERATOR, SUMMARY, json_bytes
from beam_pipeline.transforms.outputs.parts import (
    STATE,
    TF_VECTORS,
    TFIDF_VECTORS,
    Part,
    PartWriter,
    StagedParts,
)
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.database import DatabaseMetrics
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.state import MANIFEST, Manifest
from beam_pipeline.transforms.profiles.window import Period
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, PROFILE_COLUMNS, TAG_COLUMNS, TOKENIZED
from beam_pipeline.transforms.records.times import date_of
from beam_pipeline.transforms.suggestions.ranking import rank
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.metrics import TagMetrics
from beam_pipeline.transforms.tagging.selection import OTHER_EXTENSION, OUTSIDE_PERIOD
from beam_pipeline.transforms.vectors.dictionary import Dictionary
from beam_pipeline.transforms.vectors.files import dictionary_files
from beam_pipeline.transforms.vectors.vectorizer import VECTOR_COLUMNS, VectorMetrics

FORMAT_VERSION = 1


def commit_tokenize(job: TokenizeJob, totals: Totals, plan: Plan, table: KeywordTable) -> None:
    _commit_with_tokens(job, totals, table, _summary("tokenize", plan, totals, table, _token_metrics(totals)), {}, {})


def commit_vectorize(
    job: VectorizeJob, totals: Totals, plan: Plan, table: KeywordTable, dictionary: Dictionary
) -> None:
    metrics, vectors = _token_metrics(totals), totals[VectorMetrics].vectors
    metrics |= {
        "terms": len(dictionary),
        "vectors": vectors,
        "documents_dropped_as_empty": metrics["documents"] - vectors,
    }
    schemas = dict.fromkeys([TF_VECTORS, *[TFIDF_VECTORS] * (job.weighting.weight == "tfidf")], VECTOR_COLUMNS)
    summary = _summary("vectorize", plan, totals, table, metrics)
    _commit_with_tokens(job, totals, table, summary, dictionary_files(dictionary, job.format), schemas)


def _token_metrics(totals: Totals) -> dict[str, int]:
    return {"documents": totals[ReadMetrics].accepted.total(), "tokens": totals[TokenMetrics].tokens}


def _commit_with_tokens(
    job: TokenizeJob,
    totals: Totals,
    table: KeywordTable,
    summary: dict[str, Any],
    files: dict[str, bytes],
    schemas: dict[str, Any],
) -> None:
    files = {SUMMARY: json_bytes(summary), **files}
    if job.keywords:
        files["keywords.tsv"] = table_bytes(table)
    parts = _parts(job, totals, {TOKENIZED: {"id": pa.string(), "tokens": pa.list_(pa.string())}, **schemas})
    job.claim.commit(_staged_paths(parts), files)


def commit_tag(job: TagJob, totals: Totals, plan: Plan, table: KeywordTable, lexicon: KeywordIndex) -> None:
    tags = totals[TagMetrics]
    metrics = {
        "records_tagged": tags.tagged,
        "records_untagged": totals[ReadMetrics].accepted.total() - tags.tagged,
        "records_outside_period": tags.left_out[OUTSIDE_PERIOD],
        "records_other_extension": tags.left_out[OTHER_EXTENSION],
        "records_without_user": tags.without_user,
        "profiles": totals[ProfileMetrics].profiles if job.has_users else None,
        "categories": largest_first(tags.categories),
    }
    summary = _summary("tag", plan, totals, table, metrics)
    try:
        suggestions = None if job.no_tagged else rank(totals[Sightings].table(), table)
    except FileNotFoundError:
        job.claim.check_committed()
        return
    hits = keyword_hits(tags, table, lexicon)
    statistics = statistics_of(job, plan, totals, hits, suggestions)
    files = {SUMMARY: json_bytes(summary), STATISTICS: json_bytes(statistics), REPORT: render(summary, statistics)}
    files |= {"keywords.tsv": table_bytes(table), "keyword_hits.tsv": tsv_bytes(hits)}
    schemas = {}
    if suggestions is not None:
        files["suggestions.tsv"] = tsv_bytes(suggestions)
        schemas["tagged"] = {name: COLUMN_TYPES[name] for name in plan.columns} | TAG_COLUMNS
    if job.has_users:
        schemas |= {"profiles": PROFILE_COLUMNS, "state": Counts.empty().to_batch().schema}
    parts = _parts(job, totals, schemas)
    if plan.manifest:
        files[MANIFEST] = _manifest(plan.manifest, totals, parts, job.selection.period).to_bytes()
    job.claim.commit(_staged_paths(parts), files)


def _manifest(planned: Manifest, totals: Totals, parts: dict[str, Part], period: str) -> Manifest:
    period = period if totals[TagMetrics].left_out[OUTSIDE_PERIOD] else ""
    inputs = [*planned.inputs, *(one._replace(period=period) for one in sorted(totals[ReadMetrics].files))]
    state = {path: part for path, part in parts.items() if part.dataset.name == STATE}
    checksums, rows = {path: [part.checksum] for path, part in state.items()}, sum(part.rows for part in state.values())
    return replace(planned, inputs=inputs, parts=len(state), checksums=checksums, rows=rows)


def _profile_notes(plan: Plan, totals: Totals) -> Iterator[str]:
    if plan.window and not totals[Period].newest:
        days = f"{date_of(plan.window.start)} to {date_of(plan.window.end - 1)}"
        yield f"No user has a record in the `window`, {days}. It ends at `until`, or else with today."
    if left_alone := totals[DatabaseMetrics].left_alone:
        yield (
            f"Left {left_alone:,} profile(s) in MongoDB alone, as they hold newer records. "
            "`profiles_force` replaces them."
        )
    if removed := totals[DatabaseMetrics].removed:
        yield f"Pruned {removed:,} profile(s) from MongoDB."


def _staged_paths(parts: dict[str, Part]) -> dict[str, str]:
    return {path: part.staged_path for path, part in parts.items()}


def _parts(job: Job, totals: Totals, schemas: Mapping[str, Any]) -> dict[str, Part]:
    """A folder that got no row gets an empty part, so that a reader always finds its schema."""
    staged = StagedParts(list(totals[StagedParts].parts))
    for name, schema in {"rejects": {}, **schemas}.items():
        if not any(part.dataset.name == name for part in staged.parts):
            writer = PartWriter(job.claim.staging, job.dataset(name))
            writer.write(pa.RecordBatch.from_pylist([], pa.schema(schema)), (0, 0))
            staged.add(*writer.finish())
    return staged.by_final_path()


def _summary(job: str, plan: Plan, totals: Totals, table: KeywordTable, metrics: dict[str, Any]) -> dict[str, Any]:
    """It has no time and no id, so that the same input gives the same summary on every runner."""
    read = totals[ReadMetrics]
    return {
        "generator": GENERATOR,
        "format_version": FORMAT_VERSION,
        "job": job,
        "records_read": read.records_read,
        "records_rejected": read.rejected.total(),
        **metrics,
        "keywords": {"size": len(table), "fingerprint": table.fingerprint},
        "reject_reasons": largest_first(Counter({with_flags(why): count for why, count in read.reasons.items()})),
        "notes": list(map(with_flags, [*table.notes, *plan.notes, *read.all_notes(), *_profile_notes(plan, totals)])),
    }
