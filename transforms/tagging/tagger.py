"""Matching for plain Python values."""

import os
from collections.abc import Iterable, Sized
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.analysis.protocol import AnalyzerChoice
from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.core.arrays import Array, distinct, distinct_pairs, lists_of, mask_of
from beam_pipeline.transforms.core.batches import ENTRIES, LEFT_OUT
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import read_table
from beam_pipeline.transforms.keywords.table import Keyword
from beam_pipeline.transforms.records.model import TAG_COLUMNS, text_array
from beam_pipeline.transforms.records.spec import encoding_name
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Hits, Matcher

_MOST_SPELT_OUT = 1 << 16  # In matches of one text.


class Match(NamedTuple):
    """`text[start:end]` is the match. `keyword` is spelt as in the table."""

    keyword: str
    title: str
    category: str
    start: int
    end: int


class TaggedRecord(NamedTuple):
    """A record with its distinct, sorted categories and the matches behind them."""

    text: str
    tags: list[str]
    matches: list[Match]
    user: str | None = None
    id: str | None = None
    time: datetime | None = None


def tag_job_batch(matcher: Matcher, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Tags a batch of our own reader, which has checked its texts. It gains the column ENTRIES too."""
    if LEFT_OUT in batch.schema.names:
        eligible = np.flatnonzero(mask_of(batch[LEFT_OUT].is_null()))
        hits = matcher.find(batch["text"].take(eligible))
        hits = hits._replace(rows=eligible.take(hits.rows))
    else:
        hits = matcher.find(batch["text"])
    has_long_row = len(hits.rows) > _MOST_SPELT_OUT and np.bincount(hits.rows).max() > _MOST_SPELT_OUT
    tagged = (_with_encoded_tags if has_long_row else with_tags)(batch, hits, matcher)
    return tagged.append_column(ENTRIES, pa.ListArray.from_arrays(tagged["matches"].offsets, hits.entries))


def with_tags(batch: pa.RecordBatch, hits: Hits, matcher: Matcher) -> pa.RecordBatch:
    """Gives the batch with `tags` and `matches` as its last columns."""
    batch = batch.drop_columns([name for name in TAG_COLUMNS if name in batch.schema.names])
    for name, column in matcher.columns(hits, len(batch)).items():
        batch = batch.append_column(name, column)
    return batch


def _with_encoded_tags(batch: pa.RecordBatch, hits: Hits, matcher: Matcher) -> pa.RecordBatch:
    """Dictionary encodes the names in `matches`, so that a match takes 20 bytes however long its title is."""
    rows, entries = distinct_pairs(hits.rows, hits.entries, nearly_sorted=True)
    no_places = np.zeros(len(rows), np.int32)
    tagged = with_tags(batch, Hits(rows, entries, no_places, no_places), matcher)
    entries = distinct(entries)
    numbers = np.searchsorted(entries, hits.entries)
    fields = {name: column.dictionary_encode().take(numbers) for name, column in matcher.index.names(entries).items()}
    fields |= {"start": hits.starts, "end": hits.ends}
    matches = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    lists = lists_of(np.bincount(hits.rows, minlength=len(batch)), matches)
    return tagged.drop_columns("matches").append_column("matches", lists)


def tagged_rows(batch: pa.RecordBatch) -> Array:
    offsets = batch["tags"].offsets.to_numpy()
    return np.flatnonzero(offsets[1:] != offsets[:-1])


def tagged_only(batch: pa.RecordBatch) -> pa.RecordBatch:
    rows = tagged_rows(batch)
    edges = np.append(rows, len(batch))

    def narrowed(name: str) -> pa.Array:
        if name not in TAG_COLUMNS:
            return batch[name].take(rows)
        # The rows that go have empty lists, so the lists' values stay as they are.
        return pa.ListArray.from_arrays(batch[name].offsets.to_numpy().take(edges), batch[name].values)

    return pa.record_batch(list(map(narrowed, batch.schema.names)), batch.schema)


def matches_by_row(matcher: Matcher, texts: Any) -> dict[int, list[Match]]:
    """Gives the matches of those texts that have any."""
    hits = matcher.find(text_array(texts))
    matches: dict[int, list[Match]] = {}
    fields = (column.to_pylist() for column in matcher.matches(hits).flatten())
    for row, match in zip(hits.rows.tolist(), map(Match, *fields), strict=True):
        matches.setdefault(row, []).append(match)
    return matches


class Tagger:
    """Finds keywords in text, with no pipeline. It can be pickled, as Spark and Dask need for a function of yours.

    `keywords` is a list of `Keyword`s, a path, or a MongoDB address. `encoding` is that of such a file, and of the
    bytes in percent-escapes that are not UTF-8.

    >>> Tagger([Keyword("奔跑吧兄弟", "综艺")]).match("奔跑吧兄弟.E01.mp4")
    [Match(keyword='奔跑吧兄弟', title='奔跑吧兄弟', category='综艺', start=0, end=5)]
    """

    def __init__(
        self,
        keywords: Iterable[Keyword] | str | os.PathLike[str],
        *,
        match: str = "names",
        analyzer: AnalyzerChoice = "jieba",
        encoding: str = "utf-8",
    ) -> None:
        self.__setstate__((KeywordIndex(read_table(keywords, encoding)), analyzer, match, encoding_name(encoding)))

    def __getstate__(self) -> tuple[KeywordIndex, AnalyzerChoice, str, str]:
        return self._settings

    def __setstate__(self, settings: tuple[KeywordIndex, AnalyzerChoice, str, str]) -> None:
        """The built-in analyzers cannot be pickled, so each copy builds its own from the name."""
        index, analyzer, *options = self._settings = settings
        if isinstance(analyzer, str | type) or not hasattr(analyzer, "tokenize"):
            analyzer = build_analyzer(analyzer)
        self._matcher = Matcher(index, analyzer, *options)
        self._names: dict[int, tuple[str, str, str] | None] = {}

    def match(self, text: str) -> list[Match]:
        """Gives the matches of one text. For many texts, `match_many` is faster."""
        if type(text) is not str:
            return self.match_many([text])[0]
        matches = []
        for _, entry, start, end, _ in self._matcher.findings_in(text):
            names = self._names_of(entry)
            if names:
                matches.append(Match(*names, start, end))
        return matches

    def _names_of(self, entry: int) -> tuple[str, str, str] | None:
        if entry not in self._names:
            self._names[entry] = None if self._matcher.blocks[entry] else self._matcher.index.names_of(entry)
        return self._names[entry]

    def match_many(self, texts: Iterable[str | None]) -> list[list[Match]]:
        """Gives the matches of each text of a list, or of a pandas or Arrow column. A missing text has none."""
        if isinstance(texts, str | bytes):
            raise PipelineError("match_many takes a list of texts. For one text, call match.")
        column = texts if isinstance(texts, Sized) else list(texts)
        matches = matches_by_row(self._matcher, column)
        return [matches.get(row, []) for row in range(len(column))]
