"""From tokens to sparse vectors, with Mahout's arithmetic."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, lists_of, paired, run_heads, unpaired
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import VECTOR_SIZE
from beam_pipeline.transforms.vectors.dictionary import Dictionary
from beam_pipeline.transforms.vectors.settings import Pruning, Weighting
from beam_pipeline.transforms.vectors.terms import TOKEN_LISTS, TermIds, terms_of

VECTOR_COLUMNS = {"id": pa.string(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}


class UnknownTerms(NamedTuple):
    """How often the documents had a term that the dictionary lacks."""

    tokens: int = 0
    ngrams: int = 0


class Vectors(NamedTuple):
    """The entries of many vectors, in the order of rows and then of term ids."""

    rows: Array  # The rows of the documents that have a vector.
    lengths: Array
    indices: Array
    values: Array
    unknown: UnknownTerms

    def columns(self) -> dict[str, pa.Array]:
        indices = self.indices.astype(np.int32)
        return {"indices": lists_of(self.lengths, indices), "values": lists_of(self.lengths, self.values)}


class Vectorizer:
    """It holds only flat arrays, so a job stages it, and its workers share one copy."""

    def __init__(self, dictionary: Dictionary, pruning: Pruning, weighting: Weighting) -> None:
        self.dictionary = dictionary
        self._pruning = pruning
        self._weighting = weighting
        self._ids = TermIds(dictionary.terms)
        frequencies = dictionary.document_frequencies
        # Mahout works in 32 bits here and in the weights, and its results depend on the rounding.
        self._max_df = int(np.float32(dictionary.documents) * (np.float32(pruning.max_df_percent) / np.float32(100)))
        self._is_kept = (frequencies >= pruning.min_df) & (frequencies <= self._max_df)
        self._idf = (np.log(dictionary.documents / (frequencies + 1)) + 1).astype(np.float32)

    def check_that_terms_are_left(self) -> None:
        frequencies = self.dictionary.document_frequencies
        pruning = self._pruning
        if self._is_kept.any() or not len(frequencies):
            return
        causes = []
        if frequencies.min() < pruning.min_df:
            causes.append(f"`min_df` {pruning.min_df}")
        if frequencies.max() > self._max_df:
            causes.append(f"`max_df_percent` {pruning.max_df_percent:g} (at most {self._max_df:,} document(s))")
        raise PipelineError(
            f"No term is left by {' and '.join(causes)}. Of the {self.dictionary.documents:,} document(s) that "
            f"have a term of the dictionary, each term is in {frequencies.min():,} to {frequencies.max():,}."
        )

    def vectors(self, token_lists: pa.Array) -> tuple[Vectors, Vectors]:
        """Gives Mahout's `tf-vectors`, and the vectors of the chosen weight. With the weight tf they are the same.

        A document with no term of the dictionary has no vector. One that pruning empties has only a TF vector.
        """
        documents, indices, values, unknown = self._counts(token_lists.cast(TOKEN_LISTS))
        rows = documents[run_heads(documents)]
        is_tf = self._weighting.weight == "tf"
        if is_tf:  # Mahout normalizes these both before and after pruning.
            values = self._normalized(documents, values)
        is_kept = self._is_kept.take(indices)
        documents = documents[is_kept]
        indices = indices[is_kept]
        values = values[is_kept]
        lengths = np.bincount(documents, minlength=len(token_lists))
        if is_tf:
            vectors = Vectors(rows, lengths[rows], indices, self._normalized(documents, values), unknown)
            return vectors, vectors
        weights = (np.sqrt(values).astype(np.float32) * self._idf.take(indices)).astype(np.float64)
        weights = self._normalized(documents, weights)
        weighted = Vectors(np.flatnonzero(lengths), lengths[lengths > 0], indices, weights, unknown)
        return Vectors(rows, lengths[rows], indices, values, unknown), weighted

    def as_batch(self, vectors: Vectors, tokens: pa.RecordBatch) -> pa.RecordBatch:
        metadata = (tokens.schema.metadata or {}) | {VECTOR_SIZE: str(len(self.dictionary))}
        return pa.record_batch({"id": tokens["id"].take(vectors.rows), **vectors.columns()}, metadata=metadata)

    def _counts(self, token_lists: pa.Array) -> tuple[Array, Array, Array, UnknownTerms]:
        by_size = []
        missed = []
        for terms, documents in terms_of(token_lists, self.dictionary.settings.max_ngram_size):
            ids = self._ids.of(terms)
            by_size.append(paired(documents, ids)[ids >= 0])
            missed.append(len(ids) - len(by_size[-1]))
        pairs = np.sort(np.concatenate(by_size))
        heads = run_heads(pairs)
        counts = np.diff(heads, append=len(pairs)).astype(np.float64)
        return *unpaired(pairs.take(heads)), counts, UnknownTerms(missed[0], sum(missed[1:]))

    def _normalized(self, documents: Array, values: Array) -> Array:
        power = self._weighting.norm
        if power is None or not len(values):
            return values
        heads = run_heads(documents)
        lengths = np.diff(heads, append=len(values))
        norms = np.repeat(lengths if power == 0 else np.maximum.reduceat(values, heads), lengths)
        if 0 < power < math.inf:  # Dividing by the largest value first keeps a high power from overflowing.
            norms *= np.repeat(np.add.reduceat((values / norms) ** power, heads) ** (1 / power), lengths)
        scaled: Array = (
            np.log1p(values) / (norms * math.log(power)) if self._weighting.log_normalize else values / norms
        )
        return scaled


@dataclass
class VectorMetrics:
    vectors: int = 0
    unknown_tokens: int = 0
    unknown_ngrams: int = 0

    def add(self, other: "VectorMetrics") -> None:
        self.vectors += other.vectors
        self.unknown_tokens += other.unknown_tokens
        self.unknown_ngrams += other.unknown_ngrams
