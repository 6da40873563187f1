"""The graph of `vectorize`.

The tokens are staged and read again, so that no runner holds them for the dictionary.
With an earlier dictionary the job is map-only, as `tokenize` is.
"""

import apache_beam as beam

from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.steps import Commit, PlanRun
from beam_pipeline.jobs.tokenize.graph import tokenize_input
from beam_pipeline.jobs.vectorize.finishing import commit_vectorize
from beam_pipeline.jobs.vectorize.plan import plan_vectorize
from beam_pipeline.jobs.vectorize.settings import VectorizeJob
from beam_pipeline.jobs.vectorize.steps import ReadAgain, StageVectorizer, WriteVectors, toward_vectorizer
from beam_pipeline.transforms.analysis.ptransforms import PrepareWords
from beam_pipeline.transforms.core.ptransforms import each_batch
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.storage.staging import Staged
from beam_pipeline.transforms.vectors.ptransforms import CountTerms, VectorizeBatches


def build_vectorize(pipeline: beam.Pipeline, job: VectorizeJob, execution: Execution) -> None:
    words = pipeline | ReadKeywordTable(job.keywords or KeywordTable.of([])) | PrepareWords(job.tokenizer)
    run = words | PlanRun(plan_vectorize, job, execution)
    tokens, metrics = tokenize_input(run, job, execution)
    if job.earlier:
        vectorizer = run.plan | "Vectorizer" >> beam.Map(lambda plan: Staged(*plan.vectorizer))
        tokens |= "Label" >> each_batch(toward_vectorizer)
    else:
        vectorizer = tokens | CountTerms(job.dictionary) | StageVectorizer(job)
        # The side input joins each staged part here, before its tokens are read.
        tokens |= ReadAgain(job, vectorizer)
    metrics += tokens | VectorizeBatches() | WriteVectors(job)
    _ = tuple(metrics) | Commit(commit_vectorize, job, run.plan, vectorizer)
