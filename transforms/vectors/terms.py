"""The terms of documents, and finding their ids."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, encode, mask_of, string_hashes

TOKEN_LISTS = pa.list_(pa.string())


class Occurrences(NamedTuple):
    terms: pa.Array
    documents: Array  # The row that each stands in.


def terms_of(token_lists: pa.Array, max_ngram_size: int) -> Iterator[Occurrences]:
    """Gives first the tokens, and then the n-grams of each size, which are tokens joined by a space."""
    tokens = token_lists.flatten()
    documents = pc.list_parent_indices(token_lists).to_numpy()
    is_term = np.diff(bytes_and_offsets(tokens)[1]) > 0
    if not is_term.all():
        tokens = tokens.filter(is_term)
        documents = documents[is_term]
    yield Occurrences(tokens, documents)
    for size in range(2, min(max_ngram_size, len(tokens)) + 1):
        count = len(tokens) - size + 1
        is_inside = documents[:count] == documents[size - 1 :]
        joined = pc.binary_join_element_wise(*(tokens.slice(start, count) for start in range(size)), " ")
        yield Occurrences(joined.filter(is_inside), documents[:count][is_inside])


def halves_of(ngrams: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Gives the head and the tail of each n-gram. The tail is its last token."""
    halves = pc.split_pattern(ngrams, " ", max_splits=1, reverse=True)
    return pc.list_element(halves, 0), pc.list_element(halves, 1)


class TermIds:
    """Finds terms by their sorted hashes. Unlike a hash table, these arrays can be mapped from a file and shared."""

    def __init__(self, terms: pa.Array) -> None:
        self._terms = terms
        hashes = string_hashes(terms)
        self._ids = np.argsort(hashes).astype(np.int32)
        self._hashes = hashes.take(self._ids)

    def of(self, terms: pa.Array) -> Array:
        """Gives each term's id, or -1 for one that is not known."""
        numbers, distinct_terms = encode(terms)
        hashes = string_hashes(distinct_terms)
        ids = np.full(len(distinct_terms), -1, np.int32)
        sought = np.argsort(hashes)  # Searches in ascending order stay in the processor's cache.
        places = np.searchsorted(self._hashes, hashes.take(sought))
        while len(sought):  # It goes round again only for terms that share a hash.
            has_hash = places < len(self._hashes)
            has_hash[has_hash] = self._hashes[places[has_hash]] == hashes[sought[has_hash]]
            sought = sought[has_hash]
            places = places[has_hash]
            candidates = self._ids.take(places)
            is_found = mask_of(pc.equal(self._terms.take(candidates), distinct_terms.take(sought)))
            ids[sought[is_found]] = candidates[is_found]
            sought = sought[~is_found]
            places = places[~is_found] + 1
        return ids.take(numbers)
