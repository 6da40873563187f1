"""The graph of `tokenize`. Like Mahout's job it is map-only: a work item's documents go to one part, in order."""

from typing import NamedTuple

import apache_beam as beam

from beam_pipeline.jobs.plan import make_plan
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.steps import Commit, PlanRun, Run, WriteParts, WriteRejects, show_progress
from beam_pipeline.jobs.tokenize.finishing import commit_tokenize
from beam_pipeline.jobs.tokenize.settings import TokenizeJob
from beam_pipeline.transforms.analysis.ptransforms import PrepareWords, TokenizeBatches
from beam_pipeline.transforms.analysis.tokenizer import TokenMetrics
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.records.ptransforms import ReadBatches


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
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.labels)
    tokens = read.batches | TokenizeBatches(job.tokenizer)
    show_progress(tokens, execution)
    metrics = [
        read.totals,
        read.rejects | WriteRejects(job),
        tokens | WriteParts(job, TOKENIZED),
        tokens | "Count tokens" >> beam.Map(TokenMetrics.of),
    ]
    return Tokenized(tokens, metrics)
