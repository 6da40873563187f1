"""A finished result of `tag`, of any release and in any format."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.report.page import STATISTICS
from beam_pipeline.report.tables import TITLE_HITS
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.folder import SUCCESS
from beam_pipeline.transforms.outputs.labels import labels_in
from beam_pipeline.transforms.outputs.reading import parts_of
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS, shows_of
from beam_pipeline.transforms.profiles.state import MANIFEST, EarlierRun
from beam_pipeline.transforms.profiles.window import Window

Show = tuple[str, str]  # A title and its category.


class Result:
    def __init__(self, folder: str) -> None:
        self.folder = storage.absolute(folder)
        if not (self._has(SUCCESS) and self._has(STATISTICS)):
            raise PipelineError(f"{self.folder} is not a finished result of tag. Give the folder that was its output.")
        try:
            self.statistics: dict[str, Any] = json.loads(storage.read_bytes(f"{self.folder}/{STATISTICS}"))
        except ValueError:
            raise PipelineError(f"{self.folder}/{STATISTICS} is damaged. Restore it, or tag again.") from None
        self.state = EarlierRun.open(self.folder) if self._has(MANIFEST) else None
        days = [(date.fromisoformat(day) - date(1970, 1, 1)).days for day in self.statistics.get("window", [])]
        self.window = Window(days[0], days[1] + 1) if days else None

    def _has(self, name: str) -> bool:
        return storage.exists(f"{self.folder}/{name}")

    def labels(self) -> Iterator[tuple[str, str]]:
        """Yields each user with each of their labels."""
        parts = parts_of(self.folder, "profiles")
        if not parts:
            raise PipelineError(f"{self.folder} has lost its profiles/. Restore it, or merge its state again.")
        for part in parts:
            yield from labels_in(part, self.statistics["users"])

    def counts(self) -> Iterator[Counts]:
        """Yields all of the state, inside the window or not."""
        for part in self.state.parts if self.state else []:
            yield from part.counts()

    def in_window(self, counts: Counts) -> Counts:
        return self.window.applied_to(counts) if self.window else counts

    def counts_of(self, user: str) -> Counts:
        tables = []
        for counts in self.counts():
            rows = np.flatnonzero(counts.rows.users == pc.index(counts.users, user).as_py())
            if len(rows):
                table = pa.table(counts.take(rows).to_batch())
                for place, name in enumerate(("user", "keywords")):
                    table = table.set_column(place, name, table[name].cast(pa.string()))
                tables.append(table)
        if not tables:
            return Counts.empty()
        (batch,) = pa.concat_tables(tables, promote_options="default").combine_chunks().to_batches()
        return Counts.from_batch(batch)

    def titles(self) -> Counter[Show] | None:
        """Gives the records of each title, from the best source that the result has."""
        if self._has(TITLE_HITS):
            return self._titles_in(TITLE_HITS)
        if self.state:
            return self._titles_in_state()
        if self._has("keyword_hits.tsv"):
            notices.tell(
                f"Note: {self.folder} has no {TITLE_HITS}, so a title counts only its most hit keyword. "
                "Tag again for exact figures."
            )
            return self._titles_in("keyword_hits.tsv")
        notices.tell(f"Note: {self.folder} has no counts by title, so titles are not compared. Tag again for them.")
        return None

    def _titles_in(self, name: str) -> Counter[Show]:
        titles: Counter[Show] = Counter()
        try:
            header, *lines = storage.read_bytes(f"{self.folder}/{name}").decode().removesuffix("\n").split("\n")
            for line in lines:
                row = dict(zip(header.split("\t"), map(unguarded, line.split("\t")), strict=True))
                show = row["title"], row["category"]
                titles[show] = max(titles[show], int(row["records"]))
        except (ValueError, KeyError):
            raise PipelineError(f"{self.folder}/{name} is damaged. Restore it, or tag again.") from None
        return titles

    def _titles_in_state(self) -> Counter[Show]:
        titles: Counter[Show] = Counter()
        for counts in map(self.in_window, self.counts()):
            by_set = np.bincount(counts.rows.sets, counts.rows.records, len(counts.sets))
            set_ids, show_ids, shows = shows_of(counts.sets)
            by_show = np.bincount(show_ids, by_set.take(set_ids), len(shows))
            for show, records in zip(shows.to_pylist(), by_show.tolist(), strict=True):
                category, _, title = show.partition(FIELDS)
                if title:
                    titles[title, category] += int(records)
        return titles
