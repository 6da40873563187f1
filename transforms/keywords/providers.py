"""Where a worker gets the keywords that are in force, and how it keeps what it has built from them.

The keywords are a `KeywordTable`, or an index of one. Either has a `fingerprint` and an `edition`.
"""

import copy
import logging
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import pyarrow as pa

from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.storage.staging import LastStaged

Tool = TypeVar("Tool")


class KeywordProvider:
    """This one takes the DoFn's argument, which is a singleton side input or a value in the graph."""

    tables_kept = 4  # Windows may take turns within a bundle, so a worker keeps what it built for a few tables.

    def start_bundle(self) -> None:
        pass

    def current(self, side_input: Any, batch: pa.RecordBatch | None) -> Any:
        return side_input


class LatestEdition(KeywordProvider):
    """Takes the newest of the tables that a trigger has put into the side input."""

    def start_bundle(self) -> None:
        # Reading a side input decodes every table again, so it is read once in a bundle.
        # It is kept beside its newest table, so that no other object can get its id.
        self._read: dict[int, tuple[Any, Any]] = {}

    def current(self, side_input: Any, batch: pa.RecordBatch | None) -> Any:
        if id(side_input) not in self._read:
            latest = max(side_input, key=lambda table: table.edition, default=None)
            self._read[id(side_input)] = side_input, KeywordTable.of([]) if latest is None else latest
        return self._read[id(side_input)][1]


class Refreshed(KeywordProvider):
    """Reads the source again after so many seconds. If that fails, the last table stays in use."""

    tables_kept = 1

    def __init__(self, source: KeywordSource, seconds: float, count_failure: Callable[[], None]) -> None:
        self._source = source
        self._seconds = seconds
        self._count_failure = count_failure
        self._table: KeywordTable | None = None
        self._next_read = 0.0

    def current(self, side_input: Any, batch: pa.RecordBatch | None) -> KeywordTable:
        if self._table is None or time.monotonic() >= self._next_read:
            try:
                table = self._source.snapshot()
                if self._table is None or table.notes != self._table.notes:
                    table.log_notes()
                self._table = table
            except (PipelineError, OSError) as error:
                if self._table is None:
                    raise
                self._count_failure()
                logging.getLogger(__name__).warning("The last keyword table stays in use. %s", error)
            self._next_read = time.monotonic() + self._seconds
        return self._table


class StagedKeywords(KeywordProvider):
    """Opens the staged keywords that the batch's context leads to. A job gives its side input so."""

    tables_kept = 1

    def __init__(self) -> None:
        self._staged = LastStaged()

    def current(self, side_input: Any, batch: pa.RecordBatch | None) -> Any:
        return self._staged.open(Context.of(batch).keywords)


class ToolCache(Generic[Tool]):
    """Builds a tool, such as a matcher, once for each table that a provider gives.

    Each tool needs an analyzer of its own, which learns the table's words. Side inputs do not reach `DoFn.setup()`.
    So the first analyzer is built here, when that method runs, and the keywords join it with the first element.
    """

    def __init__(
        self, provider: KeywordProvider, new_analyzer: Callable[[], Any], build: Callable[[Any, Any], Tool]
    ) -> None:
        self._provider = copy.copy(provider)  # What it reads must not become a part of the DoFn, which may be pickled.
        self._new_analyzer = new_analyzer
        self._build = build
        self._unused_analyzers = [new_analyzer()]
        self._by_fingerprint: dict[str, Tool] = {}

    def start_bundle(self) -> None:
        self._provider.start_bundle()

    def current(self, side_input: Any, batch: pa.RecordBatch | None = None) -> Tool:
        keywords = self._provider.current(side_input, batch)
        if keywords.fingerprint not in self._by_fingerprint:
            if len(self._by_fingerprint) >= self._provider.tables_kept:
                oldest = next(iter(self._by_fingerprint))
                del self._by_fingerprint[oldest]
            analyzer = self._unused_analyzers.pop() if self._unused_analyzers else self._new_analyzer()
            self._by_fingerprint[keywords.fingerprint] = self._build(keywords, analyzer)
        return self._by_fingerprint[keywords.fingerprint]
