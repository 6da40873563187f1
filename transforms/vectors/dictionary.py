"""The dictionary: the terms that are kept, under Mahout's ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.vectors.settings import DictionarySettings
from beam_pipeline.transforms.vectors.terms import AS_NGRAM, AS_TOKEN, IN_DOCUMENTS, TermCounts


@dataclass(frozen=True, eq=False)
class Dictionary:
    """A term's id is its place in the arrays. Tokens come first and then n-grams, each in the order of UTF-8 bytes."""

    terms: pa.Array
    counts: Array
    document_frequencies: Array
    scores: Array  # a token's count, or an n-gram's log-likelihood ratio
    documents: int  # those that have at least one of the terms
    settings: DictionarySettings

    @classmethod
    def of(cls, counted: TermCounts, settings: DictionarySettings, may_be_empty: bool = False) -> "Dictionary":
        terms, counts, least = counted.terms, counted.counts, max(settings.min_support, 1)
        is_token = counts[AS_TOKEN] >= least
        if len(terms) and not is_token.any() and not may_be_empty:
            raise PipelineError(
                f"`min_support` {settings.min_support} leaves no term: the commonest token occurs "
                f"{counts[AS_TOKEN].max():,} time(s). Lower it."
            )
        scores, ngrams = counts[AS_TOKEN].astype(np.float64), np.flatnonzero(counts[AS_NGRAM])
        ratios = _log_likelihood_ratios(terms.take(ngrams), counts[AS_NGRAM][ngrams])
        is_kept = (counts[AS_NGRAM][ngrams] >= least) & (ratios >= np.float32(settings.min_llr)) & ~is_token[ngrams]
        scores[ngrams[is_kept]] = ratios[is_kept]
        kinds = np.flatnonzero(is_token), ngrams[is_kept]
        kept = np.concatenate([some[pc.sort_indices(terms.take(some)).to_numpy()] for some in kinds])
        occurrences = counts[AS_TOKEN][kept] + counts[AS_NGRAM][kept]
        return cls(
            terms.take(kept), occurrences, counts[IN_DOCUMENTS][kept], scores[kept], counted.sure_documents, settings
        )

    def __len__(self) -> int:
        return len(self.terms)

    def to_arrow(self) -> pa.RecordBatch:
        """The columns `term`, `id`, `count` and `df`."""
        ids = np.arange(len(self), dtype=np.int32)
        return pa.record_batch({"term": self.terms, "id": ids, "count": self.counts, "df": self.document_frequencies})


def _log_likelihood_ratios(ngrams: pa.Array, counts: Array) -> Array:
    """Dunning's measure of how much more often than by chance an n-gram's last token follows the rest of it."""
    halves = pc.split_pattern(ngrams, " ", max_splits=1, reverse=True)
    heads, tails = (encode(pc.list_element(halves, side))[0] for side in (0, 1))
    with_head, with_tail = np.bincount(heads, counts)[heads], np.bincount(tails, counts)[tails]
    total = float(counts.sum())
    rows, columns = _entropy(with_head, total - with_head), _entropy(with_tail, total - with_tail)
    cells = _entropy(counts, with_head - counts, with_tail - counts, total - with_head - with_tail + counts)
    ratios: Array = np.maximum(0, 2 * (rows + columns - cells))
    return ratios


def _entropy(*counts: Array) -> Array:
    """Shannon's, times the sum of the counts."""
    total = np.sum(counts, axis=0)
    entropy: Array = total * np.log(np.maximum(total, 1))
    for count in counts:
        entropy -= count * np.log(np.maximum(count, 1))
    return entropy
