"""The `vectorize` job.

The tokens are staged and read again, so that no runner holds them for the dictionary.
With an earlier dictionary the job is map-only, as `tokenize` is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import EarlierResult, Execution, VectorizeJob
from beam_pipeline.jobs.steps import Commit, PlanRun, WriteParts, all_parts, commit
from beam_pipeline.jobs.tokenize import TOKEN_SCHEMAS, summary_and_keywords, token_totals, tokenize_input
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.analysis.ptransforms import PrepareWords
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords
from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.core.ptransforms import Spread, SumMetrics
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import KEYWORDS
from beam_pipeline.transforms.outputs.parts import SCRATCH, TF_VECTORS, TFIDF_VECTORS, StagedParts
from beam_pipeline.transforms.records.token_files import holds_tokens
from beam_pipeline.transforms.records.work import Listing
from beam_pipeline.transforms.storage.staging import open_staged, stage
from beam_pipeline.transforms.vectors.counting import buckets_wanted
from beam_pipeline.transforms.vectors.dictionary import load_dictionary, pruned_by_deviation
from beam_pipeline.transforms.vectors.files import dictionary_files, files_for_reuse
from beam_pipeline.transforms.vectors.ptransforms import CountTerms, VectorizeBatches
from beam_pipeline.transforms.vectors.recipe import Recipe, words_fingerprint
from beam_pipeline.transforms.vectors.stored import recipe_of_tokens
from beam_pipeline.transforms.vectors.vectorizer import VECTOR_COLUMNS, Vectorizer, VectorMetrics


def build_vectorize(pipeline: beam.Pipeline, job: VectorizeJob, execution: Execution) -> None:
    words = pipeline | ReadKeywordTable(job.keywords or KeywordTable.of([])) | PrepareWords(job.tokenizer)
    run = words | PlanRun(plan_vectorize, job, execution)
    tokens, metrics = tokenize_input(run, job, execution)
    context = run.context
    if not job.earlier:
        context = (
            tokens | CountTerms(job.dictionary) | "Stage the vectorizer" >> beam.Map(_context_with_vectorizer, job)
        )
        # The side input joins each staged part here, before its tokens are read.
        tokens |= ReadAgain(job, context)
    vectors = tokens | VectorizeBatches()
    metrics += [vectors.metrics, vectors.tf | WriteParts(job, TF_VECTORS)]
    if job.weighting.weight == "tfidf":
        metrics.append(vectors.weighted | WriteParts(job, TFIDF_VECTORS))
    _ = tuple(metrics) | Commit(commit_vectorize, job, run.plan, context)


@dataclass(frozen=True)
class VectorizePlan(Plan):
    recipe: Recipe  # What the result will record.
    keywords_file: bytes | None = None  # The keywords that went into the tokens that the run reads.


def plan_vectorize(job: VectorizeJob, execution: Execution, words: KeywordWords) -> VectorizePlan:
    listing = pinned_input(job, execution)
    reads_tokens = bool(listing.files) and holds_tokens(listing.files[0], job.input)
    recipe = Recipe(job.tokenizer, words_fingerprint(words.table), job.dictionary, job.weighting)
    folder, source = _source_of_tokens(listing, job.earlier) if reads_tokens else ("", None)
    if not job.earlier:
        buckets = buckets_wanted(listing.input_bytes, job.dictionary)
        notes = list(_unused_analysis_notes(job, listing)) if reads_tokens else []
        keywords_file = storage.read_bytes(f"{folder}/{KEYWORDS}") if source and source.keywords else None
        plan = start_run(job, execution, listing, words, buckets, notes)
        recipe = recipe.from_tokens(source) if reads_tokens else recipe
        return VectorizePlan(plan.listing, plan.context, plan.notes, recipe, keywords_file)

    vectorizer = _earlier_vectorizer(job, job.earlier)
    used = job.earlier.used
    recipe = replace(recipe, assumed=used.left_open(reads_tokens))
    plan = start_run(job, execution, listing, words, notes=used.notes(job.earlier.folder))
    context = plan.context._replace(vectorizer=stage(vectorizer, job.claim.staging))
    return VectorizePlan(plan.listing, context, plan.notes, recipe)


def _source_of_tokens(listing: Listing, earlier: EarlierResult | None) -> tuple[str, Recipe | None]:
    """Gives a result that the tokens come from, and its settings, if all are known. They must fit each other."""
    folders = dict.fromkeys(file.path.rsplit("/", 2)[0] for file in listing.files)
    sources = {folder: recipe_of_tokens(folder) for folder in folders}
    known = [(folder, source) for folder, source in sources.items() if source]
    for (folder, source), (other_folder, other) in pairwise(
        [*known, *([(earlier.folder, earlier.used)] if earlier else [])]
    ):
        if not source.cuts_like(other):
            raise PipelineError(
                f"The tokens of {folder} were made with another `analyzer`, `user_dict` or `keywords` than those of "
                f"{other_folder}, so their terms would not meet. Give the documents themselves as `input`."
            )
    return known[0] if len(known) == len(sources) else ("", None)


def _earlier_vectorizer(job: VectorizeJob, earlier: EarlierResult) -> Vectorizer:
    dictionary = load_dictionary(earlier.folder)
    if dictionary.recipe != earlier.found:
        raise PipelineError(f"The settings of {earlier.folder} have changed since the launch. Launch the job again.")
    vectorizer = Vectorizer(replace(dictionary, settings=job.dictionary), job.dictionary.pruning, job.weighting)
    vectorizer.check_that_terms_are_left()
    return vectorizer


def _unused_analysis_notes(job: VectorizeJob, listing: Listing) -> Iterator[str]:
    given = {
        "analyzer": job.tokenizer.analyzer != TokenizerSettings.analyzer,
        "keywords": job.keywords,
        "user_dict": job.tokenizer.entries,
        "keep_punctuation": job.tokenizer.keep_punctuation,
    }
    names = ", ".join(f"`{name}`" for name, value in given.items() if value)
    if names:
        yield f"{listing.files[0].path} holds tokens already, so these had no effect on it: {names}."


def _context_with_vectorizer(dictionary: Any, job: VectorizeJob) -> Any:
    if job.max_df_sigma:
        dictionary = pruned_by_deviation(dictionary, job.max_df_sigma)
    vectorizer = Vectorizer(dictionary, dictionary.settings.pruning, job.weighting)
    vectorizer.check_that_terms_are_left()
    return Context(vectorizer=stage(vectorizer, job.claim.staging))


class ReadAgain(beam.PTransform):
    """Stages batches, and reads them again once their next context is ready.

    A runner holds the main input of a step until its side input is there. When both come from the same batches,
    DirectRunner holds them all in memory. Here it holds only the names of files.
    """

    def __init__(self, job: VectorizeJob, context: beam.PCollection) -> None:
        super().__init__()
        self._job = job
        self._context = context

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        staged = batches | WriteParts(self._job, SCRATCH) | "Gather" >> beam.CombineGlobally(SumMetrics())
        parts = staged | "List" >> beam.FlatMap(_scratch_parts).with_output_types(Any) | Spread()
        return parts | "Read" >> beam.FlatMap(_read_part, AsSingleton(self._context)).with_output_types(pa.RecordBatch)


class _ScratchPart(NamedTuple):
    number: int
    path: str


def _scratch_parts(totals: Any) -> Iterator[Any]:
    for number, part in enumerate(totals[StagedParts].by_final_path().values()):
        yield _ScratchPart(number, part.staged_path)


def _read_part(part: Any, context: Any) -> Iterator[pa.RecordBatch]:
    with storage.open_file(part.path) as stream:
        for sequence, batch in enumerate(pa.ipc.open_stream(stream)):
            yield context._replace(part=part.number, sequence=sequence).stamp(batch)


def commit_vectorize(job: VectorizeJob, totals: Totals, plan: VectorizePlan, context: Context) -> None:
    assert context.vectorizer
    dictionary = open_staged(context.vectorizer).dictionary
    fields = token_totals(totals)
    fields["terms"] = len(dictionary)
    fields["vectors"] = totals[VectorMetrics].vectors
    fields["documents_dropped_as_empty"] = fields["documents"] - fields["vectors"]
    last_fields: dict[str, object] = {"dictionary_fingerprint": dictionary.fingerprint}
    if job.earlier:
        last_fields["unknown_tokens"] = totals[VectorMetrics].unknown_tokens
        last_fields["unknown_ngrams"] = totals[VectorMetrics].unknown_ngrams
    recipe = replace(plan.recipe, dictionary=dictionary.settings)  # It has the percentage that `max_df_sigma` came to.
    files = dictionary_files(dictionary, job.format) | files_for_reuse(dictionary, recipe)
    files |= summary_and_keywords("vectorize", job, totals, plan, fields, **last_fields)
    if plan.keywords_file:
        files[KEYWORDS] = plan.keywords_file
    schemas = TOKEN_SCHEMAS | {TF_VECTORS: VECTOR_COLUMNS}
    if job.weighting.weight == "tfidf":
        schemas[TFIDF_VECTORS] = VECTOR_COLUMNS
    commit(job, all_parts(job, totals, schemas), files)
