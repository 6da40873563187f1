"""The dictionary: the terms that are kept, under Mahout's ids."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, flat
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.folder import KEYWORDS
from beam_pipeline.transforms.vectors.counting import Documents
from beam_pipeline.transforms.vectors.recipe import Recipe
from beam_pipeline.transforms.vectors.settings import DictionarySettings
from beam_pipeline.transforms.vectors.stored import SETTINGS, damaged, read_dictionary
from beam_pipeline.transforms.vectors.terms import halves_of


@dataclass(frozen=True, eq=False)
class Dictionary:
    """A term's id is its place in the arrays. Tokens come first and then n-grams, each in the order of UTF-8 bytes."""

    terms: pa.Array
    counts: Array
    document_frequencies: Array
    scores: Array  # A token's count, or an n-gram's log-likelihood ratio.
    documents: int  # Those that have at least one of the terms.
    settings: DictionarySettings
    recipe: Recipe | None = None  # Only one that was loaded has this, and a folder.
    folder: str | None = None

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Dictionary":
        """Reads the dictionary of a result of `vectorize`, in any of its formats, or of Mahout's seq2sparse."""
        folder = storage.absolute(folder)
        dictionary = load_dictionary(folder)
        for note in dictionary.recipe.notes(folder) if dictionary.recipe else ():
            notices.tell(note)
        return dictionary

    @property
    def analysis(self) -> dict[str, Any]:
        """The arguments with which `Tokenize` gives the tokens of the result that this was loaded from."""
        if not self.recipe:
            raise PipelineError("Only a dictionary from Dictionary.load knows how its documents were tokenized.")
        keywords = f"{self.folder}/{KEYWORDS}" if self.recipe.keywords else ()
        return self.recipe.tokenize_arguments() | {"keywords": keywords}

    @property
    def fingerprint(self) -> str:
        """It is equal for dictionaries that have the same terms, ids, document frequencies and N."""
        data, offsets = bytes_and_offsets(self.terms)
        digest = hashlib.sha256(data.data)
        for numbers in (np.diff(offsets), self.document_frequencies, [self.documents]):
            digest.update(np.ascontiguousarray(numbers, "<i8").data)
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def nbytes(self) -> int:
        return int(self.terms.nbytes + 3 * self.counts.nbytes)

    def to_arrow(self) -> pa.RecordBatch:
        """Gives the columns `term`, `id`, `count` and `df`."""
        ids = np.arange(len(self), dtype=np.int32)
        return pa.record_batch({"term": self.terms, "id": ids, "count": self.counts, "df": self.document_frequencies})


def choose_terms(buckets: Sequence[pa.RecordBatch], settings: DictionarySettings, may_be_empty: bool) -> Dictionary:
    """Makes the dictionary from the pruned counts of every bucket."""
    if not buckets:
        nothing = np.zeros(0, np.int64)
        return Dictionary(pa.array([], pa.string()), nothing, nothing, np.zeros(0), 0, settings)
    counts = pa.Table.from_batches([bucket.replace_schema_metadata(None) for bucket in buckets])
    is_doubtful = counts["doubtful"].to_numpy() != 0
    documents = Documents.of(counts.filter(is_doubtful)).total
    terms = flat(counts["term"])
    in_documents = counts["documents"].to_numpy()
    documents += int(in_documents[pc.indices_nonzero(pc.equal(terms, ""))].sum())

    as_token = counts["as_token"].to_numpy()
    is_token = as_token >= settings.least_count
    if as_token.any() and not is_token.any() and not may_be_empty:
        raise PipelineError(
            f"`min_support` {settings.min_support} leaves no term: the commonest token occurs "
            f"{as_token.max():,} time(s). Lower it."
        )
    kept = _in_order(np.flatnonzero(is_token), terms)
    occurrences = as_token
    scores = as_token.take(kept).astype(np.float64)
    if settings.max_ngram_size > 1:
        as_ngram = counts["as_ngram"].to_numpy()
        ngrams = _in_order(np.flatnonzero((as_ngram >= settings.least_count) & ~is_token), terms)
        all_ngrams = float(counts["all_ngrams"].to_numpy().sum())
        ratios = _log_likelihood_ratios(
            terms.take(ngrams), as_ngram.take(ngrams), counts.filter(~is_doubtful), all_ngrams
        )
        is_likely = ratios >= np.float32(settings.min_llr)
        kept = np.concatenate([kept, ngrams[is_likely]])
        scores = np.concatenate([scores, ratios[is_likely]])
        occurrences = as_token + as_ngram
    return Dictionary(terms.take(kept), occurrences.take(kept), in_documents.take(kept), scores, documents, settings)


def pruned_by_deviation(dictionary: Dictionary, sigmas: float) -> Dictionary:
    """Sets `max_df_percent` as Mahout's maxDFSigma does: from the deviation about 0, and down to a whole percent."""
    frequencies = dictionary.document_frequencies[dictionary.document_frequencies > 0].astype(np.float64)
    percent = 100
    if len(frequencies) > 1:
        deviation = np.sqrt(np.square(frequencies).sum() / (len(frequencies) - 1))
        percent = int(min(100 * sigmas * deviation / dictionary.documents, 100))
    if not percent:
        raise PipelineError(
            f"`max_df_sigma` {sigmas:g} comes to under 1% of the documents, and leaves no term. Raise it."
        )
    pruning = replace(dictionary.settings.pruning, max_df_percent=percent)
    return replace(dictionary, settings=replace(dictionary.settings, pruning=pruning))


def _in_order(rows: Array, terms: pa.Array) -> Array:
    order: Array = pc.sort_indices(terms.take(rows)).to_numpy()
    return rows.take(order)


def _log_likelihood_ratios(ngrams: pa.Array, counts: Array, sums: pa.Table, total: float) -> Array:
    """Gives Dunning's measure of how much more often than by chance an n-gram's last token follows the rest of it."""
    heads, tails = halves_of(ngrams)
    terms = flat(sums["term"])
    with_head = sums["as_head"].take(pc.index_in(heads, terms)).to_numpy().astype(np.float64)
    with_tail = sums["as_tail"].take(pc.index_in(tails, terms)).to_numpy().astype(np.float64)
    rows = _entropy(with_head, total - with_head)
    columns = _entropy(with_tail, total - with_tail)
    cells = _entropy(counts, with_head - counts, with_tail - counts, total - with_head - with_tail + counts)
    ratios: Array = np.maximum(0, 2 * (rows + columns - cells))
    return ratios


def _entropy(*counts: Array) -> Array:
    """Gives Shannon's entropy, times the sum of the counts."""
    total = np.sum(counts, axis=0)
    entropy: Array = total * np.log(np.maximum(total, 1))
    for count in counts:
        entropy -= count * np.log(np.maximum(count, 1))
    return entropy


def load_dictionary(folder: str) -> Dictionary:
    """Reads a result's dictionary, and checks that it is the one that the result's settings were written for."""
    (terms, counts, frequencies, scores, _), documents, recipe, fingerprint = read_dictionary(folder)
    dictionary = Dictionary(terms, counts, frequencies, scores, documents, recipe.dictionary, recipe, folder)
    if fingerprint and (dictionary.fingerprint != fingerprint or len(dictionary.counts) != len(dictionary)):
        raise damaged(folder, f"its terms or their frequencies are not those that {SETTINGS} was written for")
    return dictionary
