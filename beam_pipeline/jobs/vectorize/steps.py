"""The steps that only `vectorize` has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.steps import WriteParts
from beam_pipeline.jobs.vectorize.plan import StagedVectorizer
from beam_pipeline.jobs.vectorize.settings import VectorizeJob
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Origin, label_of, labelled
from beam_pipeline.transforms.core.ptransforms import Composite, Spread, SumMetrics
from beam_pipeline.transforms.outputs.parts import SCRATCH, TF_VECTORS, TFIDF_VECTORS, StagedParts
from beam_pipeline.transforms.storage.staging import Staged
from beam_pipeline.transforms.vectors.vectorizer import Vectorizer, VectorMetrics


class StageVectorizer(beam.PTransform):
    """Turns the dictionary into the label of a staged `Vectorizer`, which the workers map."""

    def __init__(self, job: VectorizeJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, dictionary: beam.PCollection) -> beam.PCollection:
        return dictionary | beam.Map(_stage_vectorizer, self._job)


def _stage_vectorizer(dictionary: Any, job: VectorizeJob) -> Any:
    vectorizer = Vectorizer(dictionary, dictionary.settings.pruning, job.weighting)
    vectorizer.check_that_terms_are_left()
    return Staged.of(vectorizer, job.claim.staging)


def toward_vectorizer(tokens: Any) -> Any:
    """Makes the batch's `Staged` label lead to the earlier dictionary's `Vectorizer`, in place of the keywords."""
    vectorizer = label_of(tokens, StagedVectorizer)
    return labelled(tokens, [vectorizer and Staged(*vectorizer)])


class ReadAgain(beam.PTransform):
    """Stages batches, and reads them again once a label for them is ready.

    A runner holds the main input of a step until its side input is there. When both come from the same batches,
    DirectRunner holds them all in memory. Here it holds only the names of files.
    """

    def __init__(self, job: VectorizeJob, label: beam.PCollection) -> None:
        super().__init__()
        self._job = job
        self._label = label

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        staged = batches | WriteParts(self._job, SCRATCH) | "Gather" >> beam.CombineGlobally(SumMetrics())
        parts = staged | "List" >> beam.FlatMap(_scratch_parts).with_output_types(Any) | Spread()
        return parts | "Read" >> beam.FlatMap(_read_part, AsSingleton(self._label)).with_output_types(pa.RecordBatch)


class _ScratchPart(NamedTuple):
    number: int
    path: str


def _scratch_parts(totals: Any) -> Iterator[Any]:
    for number, part in enumerate(totals[StagedParts].by_final_path().values()):
        yield _ScratchPart(number, part.staged_path)


def _read_part(part: Any, label: Any) -> Iterator[pa.RecordBatch]:
    with storage.open_file(part.path) as stream:
        for sequence, batch in enumerate(pa.ipc.open_stream(stream)):
            yield labelled(batch, [Origin(part.number, sequence), label])


class WriteVectors(Composite):
    """Writes the result of `VectorizeBatches`, and gives a list of collections of metrics."""

    def __init__(self, job: VectorizeJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, vectors: Any) -> list[beam.PCollection]:
        tf, weighted = vectors
        metrics = [
            tf | WriteParts(self._job, TF_VECTORS),
            weighted | "Count" >> beam.Map(VectorMetrics.of),
        ]
        if self._job.weighting.weight == "tfidf":
            metrics.append(weighted | WriteParts(self._job, TFIDF_VECTORS))
        return metrics
