"""The terms of documents, and how often each occurs in a corpus."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, distinct
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.numbering import Numbering

# The rows of TermCounts.counts. A phrase with a space in it may occur both as one token and as an n-gram.
AS_TOKEN, AS_NGRAM, IN_DOCUMENTS = range(3)
_MOST_TERM_BYTES = 2**30
_LOW_HALF = 2**32 - 1


class Occurrences(NamedTuple):
    terms: pa.Array
    documents: Array  # the row that each stands in


def terms_of(token_lists: pa.Array, max_ngram_size: int) -> Iterator[Occurrences]:
    """First the tokens, and then the n-grams of each size, which are tokens joined by a space."""
    tokens, documents = token_lists.flatten(), pc.list_parent_indices(token_lists).to_numpy()
    is_term = np.diff(bytes_and_offsets(tokens)[1]) > 0
    if not is_term.all():
        tokens, documents = tokens.filter(is_term), documents[is_term]
    yield Occurrences(tokens, documents)
    for size in range(2, min(max_ngram_size, len(tokens)) + 1):
        count = len(tokens) - size + 1
        is_inside = documents[:count] == documents[size - 1 :]
        joined = pc.binary_join_element_wise(*(tokens.slice(start, count) for start in range(size)), " ")
        yield Occurrences(joined.filter(is_inside), documents[:count][is_inside])


def paired(documents: Array, terms: Array) -> Array:
    """One number for each pair, which sorts by document and then by term."""
    pairs: Array = documents.astype(np.int64) << 32 | terms
    return pairs


def unpaired(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & _LOW_HALF


class TermCounts:
    """The counts of a part of the corpus. Parts add up in any order.

    Mahout's N counts only the documents that keep a term, and that depends on the whole corpus. A document is sure
    to count once one of its tokens has reached `min_support`. Until then it is doubtful, and its tokens are held.
    Each token stands in fewer than `min_support` doubtful documents, so they grow only with the vocabulary.
    """

    def __init__(self) -> None:
        self.sure_documents = 0
        self._numbering = Numbering()
        self._counts = np.zeros((3, 0), np.int64)
        self._doubtful = np.zeros(0, np.int64)  # pairs of a document and a token
        self._min_support = 0

    @classmethod
    def of(cls, token_lists: pa.Array, min_support: int, max_ngram_size: int) -> "TermCounts":
        counted = cls()
        found = [
            (documents, counted._numbering.numbers_of(terms))
            for terms, documents in terms_of(token_lists, max_ngram_size)
        ]
        size, pairs = len(counted._numbering), [paired(*some) for some in found]
        counted._counts = np.zeros((3, size), np.int64)
        for index, (_, numbers) in enumerate(found):
            counted._counts[AS_NGRAM if index else AS_TOKEN] += np.bincount(numbers, minlength=size)
        counted._counts[IN_DOCUMENTS] = np.bincount(distinct(np.concatenate(pairs)) & _LOW_HALF, minlength=size)
        counted._min_support = min_support
        counted._settle(*found[0])
        return counted

    @property
    def terms(self) -> pa.Array:
        return self._numbering.strings()

    @property
    def counts(self) -> Array:
        return self._counts[:, : len(self._numbering)]

    def add(self, other: "TermCounts") -> None:
        numbers = self._numbering.numbers_of(other.terms)
        if self._numbering.size_in_bytes > _MOST_TERM_BYTES:
            raise PipelineError(
                "The distinct terms take more than 1 GiB. Give a lower `max_ngram_size`, or fewer documents."
            )
        if (size := len(self._numbering)) > self._counts.shape[1]:
            self._counts = np.pad(self._counts, ((0, 0), (0, size + size // 2 - self._counts.shape[1])))
        for mine, theirs in zip(self._counts, other.counts, strict=True):
            mine[numbers] += theirs
        self.sure_documents += other.sure_documents
        self._min_support = max(self._min_support, other._min_support)
        documents, terms = unpaired(other._doubtful)
        first_free = int(self._doubtful[-1] >> 32) + 1 if len(self._doubtful) else 0
        self._settle(*unpaired(np.append(self._doubtful, paired(documents + first_free, numbers[terms]))))

    def _settle(self, documents: Array, tokens: Array) -> None:
        """Counts the documents that are now sure, and holds the rest. The documents come in ascending order."""
        is_sure = np.zeros(documents[-1] + 1 if len(documents) else 0, bool)
        is_sure[documents[self._counts[AS_TOKEN].take(tokens) >= self._min_support]] = True
        self.sure_documents += int(is_sure.sum())
        stays = ~is_sure.take(documents)
        self._doubtful = paired(np.unique(documents[stays], return_inverse=True)[1], tokens[stays])

    def __getstate__(self) -> tuple[Any, ...]:
        """The hash table is larger than the terms, and quick to make again."""
        return self.terms, self.counts, self._doubtful, self.sure_documents, self._min_support

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        terms, counts, self._doubtful, self.sure_documents, self._min_support = state
        self._numbering, self._counts = Numbering(), counts.copy()
        self._numbering.numbers_of(terms)
