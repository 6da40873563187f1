"""Counting the terms of a corpus, in partial sums that are added up by bucket of terms.

A batch of counts has a row for each term. A phrase with a space in it may occur both as one token and as an n-gram, so
those are counted apart. The log-likelihood ratio needs how often each term is the head or the tail of an n-gram.

Mahout's N counts only the documents that keep a term, and that depends on the whole corpus. A document is *sure* once
one of its tokens has reached `min_support`, and the row of the empty term counts those. Until then it is *doubtful*,
and has a further row for each of its tokens, with a hash of its content in the column `doubtful`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, distinct_pairs, encode, flat, mask_of, scrambled, string_hashes
from beam_pipeline.transforms.exchange.shares import Combiner
from beam_pipeline.transforms.vectors.settings import DictionarySettings
from beam_pipeline.transforms.vectors.terms import TOKEN_LISTS, halves_of, terms_of

_KEYS = ["term", "doubtful"]
_TOKEN_SUMS = ["as_token", "documents"]
_NGRAM_SUMS = ["as_ngram", "as_head", "as_tail"]
_FEWEST_BYTES_HELD = 8 * limits.MIB
_INPUT_BYTES_PER_BUCKET = 2 * limits.MIB
_MOST_USEFUL_BUCKETS = 1024  # The vocabulary grows far more slowly than the corpus does.


def buckets_wanted(input_bytes: int, settings: DictionarySettings) -> float:
    """Gives a number of buckets in which the terms are few enough for a worker, even if hardly any of them repeats."""
    return min(input_bytes * settings.max_ngram_size / _INPUT_BYTES_PER_BUCKET, _MOST_USEFUL_BUCKETS)


class TermCounter:
    """Counts batches of tokens."""

    def __init__(self, settings: DictionarySettings) -> None:
        self._settings = settings
        self._sum = _RunningSum()

    @property
    def nbytes(self) -> int:
        return self._sum.nbytes

    def add(self, batch: pa.RecordBatch) -> None:
        for counts in _counts_of(batch["tokens"].cast(TOKEN_LISTS), self._settings):
            self._sum.add(counts)

    def finish(self) -> list[pa.RecordBatch]:
        """Gives one batch of partial sums."""
        counts = self._sum.total()
        settled = _settled_rows(counts, self._settings.least_count)
        if not settled.any():
            return [counts]
        sure = Documents.of(counts.filter(settled))
        is_still_needed = ~np.isin(counts["doubtful"].to_numpy(), sure.hashes)
        return [pa.concat_batches([counts.filter(is_still_needed), _sure_row(sure.total, self._settings)])]


def _add_up(partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    running_sum = _RunningSum()
    for partial in partials:
        running_sum.add(partial)
    return running_sum.total()


BY_TERM = Combiner("term", _add_up)


class Documents(NamedTuple):
    """Documents by the hash of their content, and how many there are of each."""

    hashes: Array
    copies: Array

    @classmethod
    def of(cls, doubtful_rows: pa.RecordBatch | pa.Table) -> "Documents":
        hashes, firsts = np.unique(doubtful_rows["doubtful"].to_numpy(), return_index=True)
        return cls(hashes, doubtful_rows["documents"].to_numpy().take(firsts))

    @property
    def total(self) -> int:
        return int(self.copies.sum())


def pruned(counts: pa.RecordBatch, settings: DictionarySettings) -> pa.RecordBatch:
    """Gives the rows of a bucket's whole sums that the dictionary may need.

    One row is enough to count a doubtful document, however many of its tokens are kept.
    The commonest token stays whatever its count, so that an error can name that count.
    With n-grams there is one more column, `all_ngrams`, whose sum is the occurrences of all of them, pruned or not.
    """
    occurrences = [counts[name].to_numpy() for name in _sum_names(settings) if name != "documents"]
    is_kept = np.max(occurrences, axis=0) >= settings.least_count
    is_kept |= mask_of(pc.equal(counts["term"], ""))
    settled = np.flatnonzero(_settled_rows(counts, settings.least_count))
    _, firsts = np.unique(counts["doubtful"].to_numpy().take(settled), return_index=True)
    is_kept[settled.take(firsts)] = True
    is_kept[np.where(counts["doubtful"].to_numpy() == 0, counts["as_token"].to_numpy(), -1).argmax()] = True
    kept = counts.filter(is_kept)
    if settings.max_ngram_size == 1:
        return kept
    all_ngrams = np.zeros(len(kept), np.int64)
    all_ngrams[0] = counts["as_ngram"].to_numpy().sum()
    return kept.append_column("all_ngrams", pa.array(all_ngrams))


def _settled_rows(counts: pa.RecordBatch, least_count: int) -> Array:
    """Says which rows are of a doubtful document, and of a token that has reached `min_support` after all."""
    is_doubtful = counts["doubtful"].to_numpy() != 0
    if is_doubtful.any():
        doubtful_terms = counts["term"].filter(is_doubtful)
        reached = counts["term"].filter(counts["as_token"].to_numpy() >= least_count)
        is_doubtful[is_doubtful] = mask_of(pc.is_in(doubtful_terms, reached))
    return is_doubtful  # type: ignore[no-any-return]


def _counts_of(token_lists: pa.Array, settings: DictionarySettings) -> Iterator[pa.RecordBatch]:
    by_size = list(terms_of(token_lists, settings.max_ngram_size))
    ids, terms = encode(pa.chunked_array([occurrences.terms for occurrences in by_size]))
    token_count = len(by_size[0].terms)
    sums = {"as_token": np.bincount(ids[:token_count], minlength=len(terms))}
    _, ids_in_documents = distinct_pairs(np.concatenate([occurrences.documents for occurrences in by_size]), ids)
    sums["documents"] = np.bincount(ids_in_documents, minlength=len(terms))
    if settings.max_ngram_size > 1:
        sums["as_ngram"] = np.bincount(ids[token_count:], minlength=len(terms))
        is_ngram = sums["as_ngram"] > 0
        heads, tails = halves_of(terms.filter(is_ngram))
        yield _rows(heads, settings, as_head=sums["as_ngram"][is_ngram])
        yield _rows(tails, settings, as_tail=sums["as_ngram"][is_ngram])
    yield _rows(terms, settings, **sums)

    documents = by_size[0].documents
    is_sure = np.zeros(len(token_lists), bool)
    is_sure[documents[sums["as_token"].take(ids[:token_count]) >= settings.least_count]] = True
    yield _sure_row(int(is_sure.sum()), settings)
    is_doubtful = ~is_sure.take(documents)
    if is_doubtful.any():
        yield _doubtful_rows(*distinct_pairs(documents[is_doubtful], ids[:token_count][is_doubtful]), terms, settings)


def _doubtful_rows(documents: Array, ids: Array, terms: pa.Array, settings: DictionarySettings) -> pa.RecordBatch:
    """A document's hash depends only on its set of tokens, so all the rows that have one hash are for the same set."""
    tokens = terms.take(ids)
    hashes = np.zeros(documents[-1] + 1, np.uint64)
    np.add.at(hashes, documents, scrambled(string_hashes(tokens)))
    return _rows(
        tokens, settings, doubtful=np.maximum(hashes.take(documents), 1), documents=np.ones(len(ids), np.int64)
    )


def _sure_row(count: int, settings: DictionarySettings) -> pa.RecordBatch:
    return _rows(pa.array([""]), settings, documents=np.array([count]))


def _sum_names(settings: DictionarySettings) -> list[str]:
    return _TOKEN_SUMS + _NGRAM_SUMS if settings.max_ngram_size > 1 else _TOKEN_SUMS


def _rows(terms: pa.Array, settings: DictionarySettings, **given: Array) -> pa.RecordBatch:
    """The columns that are not given are zero."""
    columns = {"term": terms, "doubtful": np.zeros(len(terms), np.uint64)}
    columns |= dict.fromkeys(_sum_names(settings), np.zeros(len(terms), np.int64))
    return pa.record_batch(columns | given)


class _RunningSum:
    """Adds up what it holds whenever that has doubled, so its memory follows the size of the sum."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._held: list[pa.RecordBatch] = []
        self._is_summed = False
        self._limit = _FEWEST_BYTES_HELD

    def add(self, counts: pa.RecordBatch) -> None:
        self._held.append(counts.replace_schema_metadata(None))
        self._is_summed = False
        self.nbytes += counts.nbytes
        if self.nbytes > self._limit:
            self._held = [self.total()]
            self._is_summed = True
            self.nbytes = self._held[0].nbytes
            self._limit = max(self._limit, 2 * self.nbytes)

    def total(self) -> pa.RecordBatch:
        if self._is_summed:
            return self._held[0]
        table = pa.Table.from_batches(self._held)
        sums = [name for name in table.column_names if name not in _KEYS]
        grouped = table.group_by(_KEYS, use_threads=False).aggregate([(name, "sum") for name in sums])
        columns = {name: grouped[name] for name in _KEYS} | {name: grouped[f"{name}_sum"] for name in sums}
        return pa.record_batch({name: flat(column) for name, column in columns.items()})
