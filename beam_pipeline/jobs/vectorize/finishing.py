"""The last step of `vectorize`: the dictionary's files, and the commit."""

from beam_pipeline.jobs.finishing import all_parts, commit
from beam_pipeline.jobs.tokenize.finishing import TOKEN_SCHEMAS, summary_and_keywords, token_totals
from beam_pipeline.jobs.vectorize.plan import VectorizePlan
from beam_pipeline.jobs.vectorize.settings import VectorizeJob
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.storage.staging import Staged
from beam_pipeline.transforms.vectors.files import dictionary_files, files_for_reuse
from beam_pipeline.transforms.vectors.vectorizer import VECTOR_COLUMNS, VectorMetrics


def commit_vectorize(job: VectorizeJob, totals: Totals, plan: VectorizePlan, vectorizer: Staged) -> None:
    dictionary = vectorizer.open().dictionary
    fields = token_totals(totals)
    fields["terms"] = len(dictionary)
    fields["vectors"] = totals[VectorMetrics].vectors
    fields["documents_dropped_as_empty"] = fields["documents"] - fields["vectors"]
    last_fields: dict[str, object] = {"dictionary_fingerprint": dictionary.fingerprint}
    if job.earlier:
        last_fields["unknown_tokens"] = totals[VectorMetrics].unknown_tokens
        last_fields["unknown_ngrams"] = totals[VectorMetrics].unknown_ngrams
    files = dictionary_files(dictionary, job.format) | files_for_reuse(dictionary, plan.recipe)
    files |= summary_and_keywords("vectorize", job, totals, plan, fields, **last_fields)
    schemas = TOKEN_SCHEMAS | {TF_VECTORS: VECTOR_COLUMNS}
    if job.weighting.weight == "tfidf":
        schemas[TFIDF_VECTORS] = VECTOR_COLUMNS
    commit(job, all_parts(job, totals, schemas), files)
