"""The last step of `vectorize`: the dictionary's files, and the commit."""

from beam_pipeline.jobs.finishing import all_parts, commit
from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.tokenize.finishing import TOKEN_SCHEMAS, summary_and_keywords, token_totals
from beam_pipeline.jobs.vectorize.settings import VectorizeJob
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.storage.staging import Staged
from beam_pipeline.transforms.vectors.files import dictionary_files
from beam_pipeline.transforms.vectors.vectorizer import VECTOR_COLUMNS, VectorMetrics


def commit_vectorize(job: VectorizeJob, totals: Totals, plan: Plan, vectorizer: Staged) -> None:
    dictionary = vectorizer.open().dictionary
    fields = token_totals(totals)
    fields["terms"] = len(dictionary)
    fields["vectors"] = totals[VectorMetrics].vectors
    fields["documents_dropped_as_empty"] = fields["documents"] - fields["vectors"]
    files = summary_and_keywords("vectorize", job, totals, plan, fields) | dictionary_files(dictionary, job.format)
    schemas = TOKEN_SCHEMAS | {TF_VECTORS: VECTOR_COLUMNS}
    if job.weighting.weight == "tfidf":
        schemas[TFIDF_VECTORS] = VECTOR_COLUMNS
    commit(job, all_parts(job, totals, schemas), files)
