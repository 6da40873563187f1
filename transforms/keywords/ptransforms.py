"""ReadKeywords, and how keywords reach the workers."""

import dataclasses
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import apache_beam as beam

from beam_pipeline.transforms.core.arrays import value_counts
from beam_pipeline.transforms.core.ptransforms import BatchingFn, count
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import DEFAULT_COLLECTION, KeywordSource, password_in
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable

Keywords: TypeAlias = "beam.PCollection[Keyword] | Iterable[Keyword] | str | os.PathLike[str] | ReadKeywords"

# Windows may take turns within a bundle, so a worker keeps what it built for a few tables.
_TABLES_KEPT = 4


class Snapshots(Protocol):
    def snapshot(self) -> KeywordTable: ...


class ReadKeywords(beam.PTransform):
    """Gives each `Keyword` of a table.

    Args:
        source: A file, or `mongodb://host/database`. If the address holds a password, the table is read while the
            graph is built, which keeps the password out of the graph.
        collection: MongoDB's collection.
        categories: Names for the categories, such as `{2: "综艺"}`.
        password: Where a worker finds the password, such as `env:NAME`.
        encoding: That of a file which is not UTF-8.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Snapshots | KeywordTable,
        *,
        collection: str = DEFAULT_COLLECTION,
        categories: str | Mapping[object, str] | None = None,
        password: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__()
        if isinstance(source, str | os.PathLike):
            password_in_address = password_in(source)
            place = KeywordSource.of(source, collection, categories, password, encoding)
            source = place.snapshot(password_in_address) if password_in_address else place
        self.source = source

    def expand(self, start: beam.pvalue.PBegin) -> "beam.PCollection[Keyword]":
        table = start | beam.Create([self.source], reshuffle=False) | "Read" >> beam.Map(_snapshot)
        keywords = table | "Rows" >> beam.FlatMap(_rows).with_output_types(Keyword)
        keywords.whole_table = table  # so that our own transforms need not gather the rows again
        return keywords


def _snapshot(source: Any) -> Any:
    table = source if isinstance(source, KeywordTable) else source.snapshot()
    for category, keywords in value_counts(table.column("category")).items():
        count(f"keywords/{category}", keywords)
    for note in table.notes:
        logging.getLogger(__name__).warning(note)
    return table


def _rows(table: Any) -> Iterator[Keyword]:
    yield from table


def checked(keywords: Keywords) -> Any:
    """A PCollection or a ReadKeywords. A bad address or a bad list fails here, at construction."""
    if isinstance(keywords, beam.PCollection | ReadKeywords):
        return keywords
    return ReadKeywords(keywords if isinstance(keywords, str | os.PathLike) else KeywordTable.of(keywords))


def as_table(keywords: Any, pipeline: beam.Pipeline) -> beam.PCollection:
    """From what `checked` gives to a collection with one KeywordTable, or one for each window and firing."""
    if isinstance(keywords, ReadKeywords):
        keywords = pipeline | keywords
    if hasattr(keywords, "whole_table"):
        return keywords.whole_table
    gather = beam.CombineGlobally(beam.combiners.ToListCombineFn()).with_defaults(keywords.windowing.is_default())
    return keywords | "Gather keywords" >> gather | "Sort keywords" >> beam.Map(_table)


def _table(keywords: Any, pane: Any = beam.DoFn.PaneInfoParam) -> Any:
    return dataclasses.replace(KeywordTable.of(keywords), edition=pane.index)


def as_side_input(tables: beam.PCollection, records: beam.PCollection) -> Any:
    """Beam decodes a singleton once for each DoFn and keeps it, so only a table that cannot change may be one."""
    if tables.windowing.is_default():
        return beam.pvalue.AsSingleton(tables)
    has_windows = [not isinstance(some.windowing.windowfn, beam.window.GlobalWindows) for some in (tables, records)]
    if has_windows == [True, False]:
        raise PipelineError("The keywords have windows and the records have none. Put both into windows.")
    return beam.pvalue.AsIter(tables)


class KeywordsFn(BatchingFn):
    """Builds what it works with once for each table: from the side input, or from a source that it reads again."""

    def __init__(self, source: KeywordSource | None = None, refresh: float = 0) -> None:
        self._source, self._refresh = source, refresh

    def build(self, table: Any) -> Any:
        raise NotImplementedError

    def setup(self) -> None:
        self._by_fingerprint: dict[str, Any] = {}
        self._last_read: KeywordTable | None = None
        self._next_read = 0.0

    def start_bundle(self) -> None:
        super().start_bundle()
        self._latest: dict[int, tuple[Any, Any]] = {}

    def built_for(self, side_input: Any) -> Any:
        table = self._read_if_due(self._source) if self._source else self._latest_in(side_input)
        if table.fingerprint not in self._by_fingerprint:
            if len(self._by_fingerprint) >= (1 if self._source else _TABLES_KEPT):
                del self._by_fingerprint[next(iter(self._by_fingerprint))]
            self._by_fingerprint[table.fingerprint] = self.build(table)
        return self._by_fingerprint[table.fingerprint]

    def _latest_in(self, side_input: Any) -> Any:
        if hasattr(side_input, "fingerprint"):
            return side_input
        if id(side_input) not in self._latest:  # reading it decodes every table again, so do that once in a bundle
            latest = max(side_input, key=lambda table: table.edition, default=None)
            self._latest[id(side_input)] = side_input, KeywordTable.of([]) if latest is None else latest
        return self._latest[id(side_input)][1]

    def _read_if_due(self, source: KeywordSource) -> KeywordTable:
        if self._last_read is None or time.monotonic() >= self._next_read:
            try:
                self._last_read = source.snapshot()
            except (PipelineError, OSError) as error:
                if self._last_read is None:
                    raise
                count("keyword_refresh_failures")
                logging.getLogger(__name__).warning("The last keyword table stays in use. %s", error)
            self._next_read = time.monotonic() + self._refresh
        return self._last_read
