"""ReadKeywords, and how keywords reach the workers."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import apache_beam as beam

from beam_pipeline.transforms.core.arrays import value_counts
from beam_pipeline.transforms.core.ptransforms import Derived, LargeObjectCoder, count
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.providers import KeywordProvider, LatestEdition
from beam_pipeline.transforms.keywords.source import DEFAULT_COLLECTION, KeywordSource, password_in
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable

Keywords: TypeAlias = "beam.PCollection[Keyword] | Iterable[Keyword] | str | os.PathLike[str] | ReadKeywords"

beam.coders.registry.register_coder(KeywordTable, LargeObjectCoder)
_tables = Derived()


class TableSource(Protocol):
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
        list_separator: Cuts keyword and category cells at this text, and at line breaks.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        collection: str = DEFAULT_COLLECTION,
        categories: str | Mapping[object, str] | None = None,
        password: str | None = None,
        encoding: str = "utf-8",
        list_separator: str | None = None,
    ) -> None:
        super().__init__()
        place = KeywordSource.of(source, collection, categories, password, encoding, list_separator)
        password_in_address = password_in(source)
        self.source: TableSource = place.snapshot(password_in_address) if password_in_address else place

    def expand(self, start: beam.pvalue.PBegin) -> "beam.PCollection[Keyword]":
        table = start | ReadKeywordTable(self.source)
        keywords = table | "Rows" >> beam.FlatMap(_rows).with_output_types(Keyword)
        _tables.once(keywords, lambda: table)  # Our own transforms then need not gather the rows again.
        return keywords


class ReadKeywordTable(beam.PTransform):
    """Gives one element: the whole `KeywordTable`, read on a worker."""

    def __init__(self, source: TableSource) -> None:
        super().__init__()
        self.source = source

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        source = start | beam.Create([self.source], reshuffle=False)
        return source | "Read" >> beam.Map(_snapshot).with_output_types(KeywordTable)


def _snapshot(source: Any) -> Any:
    table = source.snapshot()
    for category, keywords in value_counts(table.column("category")).items():
        count(f"keywords/{category}", keywords)
    table.log_notes()
    return table


def _rows(table: Any) -> Iterator[Keyword]:
    yield from table


def checked(keywords: Keywords, encoding: str = "utf-8") -> "beam.PCollection[Keyword] | TableSource":
    """Takes the keywords in any form that users give. A bad address or a bad list fails here, at construction."""
    if isinstance(keywords, beam.PCollection):
        return keywords
    if isinstance(keywords, ReadKeywords):
        return keywords.source
    if isinstance(keywords, str | os.PathLike):
        return ReadKeywords(keywords, encoding=encoding).source
    return KeywordTable.of(keywords)


def as_tables(keywords: "beam.PCollection[Keyword] | TableSource", pipeline: beam.Pipeline) -> beam.PCollection:
    """Gives a collection of one `KeywordTable`, or of one for each window and firing."""
    if isinstance(keywords, beam.PCollection):
        return _tables.once(keywords, lambda: _gathered(keywords))
    return pipeline | ReadKeywordTable(keywords)


def _gathered(keywords: beam.PCollection) -> beam.PCollection:
    gather = beam.CombineGlobally(beam.combiners.ToListCombineFn()).with_defaults(keywords.windowing.is_default())
    return keywords | "Gather keywords" >> gather | "Sort keywords" >> beam.Map(_table).with_output_types(KeywordTable)


def _table(keywords: Any, pane: Any = beam.DoFn.PaneInfoParam) -> Any:
    return dataclasses.replace(KeywordTable.of(keywords), edition=pane.index)


def as_side_input(tables: beam.PCollection, records: beam.PCollection) -> tuple[KeywordProvider, Any]:
    """Gives the side input of a step on these records, and the provider that reads it.

    Beam decodes a singleton once for each DoFn and keeps it, so only a table that cannot change may be one.
    """
    if tables.windowing.is_default():
        return KeywordProvider(), beam.pvalue.AsSingleton(tables)
    if _has_windows(tables) and not _has_windows(records):
        raise PipelineError("The keywords have windows and the records have none. Put both into windows.")
    return LatestEdition(), beam.pvalue.AsIter(tables)


def _has_windows(elements: beam.PCollection) -> bool:
    return not isinstance(elements.windowing.windowfn, beam.window.GlobalWindows)
