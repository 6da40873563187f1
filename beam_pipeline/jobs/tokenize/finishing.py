"""The last step of `tokenize`: its small files, and the commit."""

from typing import Any

import pyarrow as pa

from beam_pipeline.jobs.finishing import all_parts, commit, summary_of
from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.tokenize.settings import TokenizeJob
from beam_pipeline.transforms.analysis.tokenizer import TokenMetrics
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.outputs.folder import SUMMARY, json_bytes
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import TOKENIZED

TOKEN_SCHEMAS = {TOKENIZED: {"id": pa.string(), "tokens": pa.list_(pa.string())}}


def commit_tokenize(job: TokenizeJob, totals: Totals, plan: Plan) -> None:
    files = summary_and_keywords("tokenize", job, totals, plan, token_totals(totals))
    commit(job, all_parts(job, totals, TOKEN_SCHEMAS), files)


def token_totals(totals: Totals) -> dict[str, int]:
    return {"documents": totals[ReadMetrics].accepted.total(), "tokens": totals[TokenMetrics].tokens}


def summary_and_keywords(
    name: str, job: TokenizeJob, totals: Totals, plan: Plan, fields: dict[str, Any], **last_fields: object
) -> dict[str, bytes]:
    table = plan.keywords.open().table
    files = {SUMMARY: json_bytes(summary_of(name, plan, totals, table, fields) | last_fields)}
    if job.keywords:
        files["keywords.tsv"] = table_bytes(table)
    return files
