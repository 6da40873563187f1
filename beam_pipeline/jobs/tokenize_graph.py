"""The graph of `tokenize`. Like Mahout's job it is map-only: a work item's documents go to one part, in order."""

from functools import partial

import apache_beam as beam

from beam_pipeline.jobs.finishing import commit_tokenize
from beam_pipeline.jobs.ptransforms import Commit, PlanRun, show_progress, write_parts, write_rejects
from beam_pipeline.jobs.settings import Execution, TokenizeJob
from beam_pipeline.transforms.analysis.ptransforms import Tokenize
from beam_pipeline.transforms.analysis.tokenizer import TokenMetrics
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywords, as_table
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.records.ptransforms import ReadRecords


def build_tokenize(pipeline: beam.Pipeline, job: TokenizeJob, execution: Execution) -> None:
    _, metrics, plan, table = read_and_tokenize(pipeline, job, execution)
    _ = tuple(metrics) | Commit(partial(commit_tokenize, job), plan, table)


def read_and_tokenize(
    pipeline: beam.Pipeline, job: TokenizeJob, execution: Execution
) -> tuple[beam.PCollection, list[beam.PCollection], beam.PCollection, beam.PCollection]:
    """Gives the tokens, the collections of metrics, the plan and the keyword table."""
    keywords = pipeline | ReadKeywords(job.keywords or KeywordTable.of([]))
    table = as_table(keywords, pipeline)
    plan, listing, _ = table | PlanRun(job, execution)
    documents, rejects, read = (
        listing | ReadRecords(job.input, batched=True, max_rejected=job.reject_limit).with_figures()
    )
    tokens = documents | Tokenize(job.tokenizer, keywords=keywords)
    show_progress(tokens, execution)
    metrics = [read, rejects | write_rejects(job), tokens | write_parts(job, TOKENIZED)]
    metrics.append(tokens | "Count tokens" >> beam.Map(TokenMetrics.of))
    return tokens, metrics, plan, table
