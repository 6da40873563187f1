"""The plan of `vectorize`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.vectorize.settings import EarlierResult, VectorizeJob
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords, TokenizerSettings
from beam_pipeline.transforms.core.batches import Label
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.token_files import holds_tokens
from beam_pipeline.transforms.records.work import Listing
from beam_pipeline.transforms.storage.staging import Staged
from beam_pipeline.transforms.vectors.counting import buckets_wanted
from beam_pipeline.transforms.vectors.loading import load_dictionary
from beam_pipeline.transforms.vectors.recipe import Recipe, words_fingerprint
from beam_pipeline.transforms.vectors.vectorizer import Vectorizer


class StagedVectorizer(NamedTuple):
    """A batch has one label of each kind, and its `Staged` leads to the keywords until it is tokenized."""

    path: str
    checksum: str


@dataclass(frozen=True)
class VectorizePlan(Plan):
    recipe: Recipe  # What the result will record.
    vectorizer: StagedVectorizer | None = None  # That of an earlier dictionary.

    @property
    def labels(self) -> tuple[Label | None, ...]:
        return *super().labels, self.vectorizer


def plan_vectorize(job: VectorizeJob, execution: Execution, words: KeywordWords) -> VectorizePlan:
    listing = pinned_input(job, execution)
    reads_tokens = bool(listing.files) and holds_tokens(listing.files[0], job.input)
    recipe = Recipe(job.tokenizer, words_fingerprint(words.table), job.dictionary, job.weighting)
    if not job.earlier:
        buckets = buckets_wanted(listing.input_bytes, job.dictionary)
        notes = list(_unused_analysis_notes(job, listing)) if reads_tokens else []
        plan = start_run(job, execution, listing, words, buckets, notes)
        return VectorizePlan(**vars(plan), recipe=recipe.from_tokens() if reads_tokens else recipe)

    vectorizer = _earlier_vectorizer(job, job.earlier)
    used = job.earlier.used
    recipe = replace(recipe, assumed=used.left_open(reads_tokens))
    plan = start_run(job, execution, listing, words, notes=used.notes(job.earlier.folder))
    staged = StagedVectorizer(*Staged.of(vectorizer, job.claim.staging))
    return VectorizePlan(**vars(plan), recipe=recipe, vectorizer=staged)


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
