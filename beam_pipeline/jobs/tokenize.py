"""The `tokenize` job. Like Mahout's it is map-only: a work item's documents go to one part, in order."""

from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.jobs.plan import Plan, make_plan
from beam_pipeline.jobs.settings import Execution, TokenizeJob
from beam_pipeline.jobs.steps import (
    Commit,
    PlanRun,
    Run,
    WriteParts,
    WriteRejects,
    all_parts,
    commit,
    show_progress,
    summary_of,
)
from beam_pipeline.transforms.analysis.ptransforms import PrepareWords, TokenizeBatches
from beam_pipeline.transforms.analysis.tokenizer import TokenMetrics
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import KEYWORDS, SUMMARY, TOKEN_SETTINGS, json_bytes
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.records.ptransforms import ReadBatches
from beam_pipeline.transforms.vectors.recipe import Recipe, words_fingerprint
from beam_pipeline.transforms.vectors.stored import analysis_bytes

TOKEN_SCHEMAS = {TOKENIZED: {"id": pa.string(), "tokens": pa.list_(pa.string())}}


def build_tokenize(pipeline: beam.Pipeline, job: TokenizeJob, execution: Execution) -> None:
    words = pipeline | ReadKeywordTable(job.keywords or KeywordTable.of([])) | PrepareWords(job.tokenizer)
    run = words | PlanRun(make_plan, job, execution)
    tokenized = tokenize_input(run, job, execution)
    _ = tuple(tokenized.metrics) | Commit(commit_tokenize, job, run.plan)


class Tokenized(NamedTuple):
    tokens: beam.PCollection
    metrics: list[beam.PCollection]


def tokenize_input(run: Run, job: TokenizeJob, execution: Execution) -> Tokenized:
    """`vectorize` starts with these steps too."""
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.context)
    tokens = read.batches | TokenizeBatches(job.tokenizer)
    show_progress(tokens, execution)
    metrics = [
        read.totals,
        read.rejects | WriteRejects(job),
        tokens | WriteParts(job, TOKENIZED),
        tokens | "Count tokens" >> beam.Map(TokenMetrics.of),
    ]
    return Tokenized(tokens, metrics)


def commit_tokenize(job: TokenizeJob, totals: Totals, plan: Plan) -> None:
    files = summary_and_keywords("tokenize", job, totals, plan, token_totals(totals))
    files[TOKEN_SETTINGS] = analysis_bytes(Recipe(job.tokenizer, words_fingerprint(plan.keywords().table)))
    commit(job, all_parts(job, totals, TOKEN_SCHEMAS), files)


def token_totals(totals: Totals) -> dict[str, int]:
    return {"documents": totals[ReadMetrics].accepted.total(), "tokens": totals[TokenMetrics].tokens}


def summary_and_keywords(
    name: str, job: TokenizeJob, totals: Totals, plan: Plan, fields: dict[str, Any], **last_fields: object
) -> dict[str, bytes]:
    table = plan.keywords().table
    files = {SUMMARY: json_bytes(summary_of(name, plan, totals, table, fields) | last_fields)}
    if job.keywords:
        files[KEYWORDS] = table_bytes(table)
    return files
