"""The graph of `vectorize`. The tokens are staged and read again, so that no runner holds them for the dictionary."""

from dataclasses import asdict
from functools import partial

import apache_beam as beam

from beam_pipeline.jobs.finishing import commit_vectorize
from beam_pipeline.jobs.ptransforms import Commit, ReadAgainAfter, write_parts
from beam_pipeline.jobs.settings import Execution, VectorizeJob
from beam_pipeline.jobs.tokenize_graph import read_and_tokenize
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.vectors.ptransforms import BuildDictionary, Vectorize
from beam_pipeline.transforms.vectors.vectorizer import VectorMetrics


def build_vectorize(pipeline: beam.Pipeline, job: VectorizeJob, execution: Execution) -> None:
    tokens, metrics, plan, table = read_and_tokenize(pipeline, job, execution)
    dictionary = tokens | BuildDictionary(job.dictionary)
    tokens_again = tokens | ReadAgainAfter(job, dictionary)
    tf, weighted = tokens_again | Vectorize(dictionary, **asdict(job.weighting)).with_tf()
    metrics.append(tf | write_parts(job, TF_VECTORS))
    if job.weighting.weight == "tfidf":
        metrics.append(weighted | write_parts(job, TFIDF_VECTORS))
    metrics.append(weighted | "Count vectors" >> beam.Map(lambda batch: VectorMetrics(len(batch))))
    _ = tuple(metrics) | Commit(partial(commit_vectorize, job), plan, table, dictionary)
