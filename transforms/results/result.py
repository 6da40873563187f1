"""Opening a result folder. Whichever release wrote it, all that comes out is in today's form."""

import json
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property
from typing import Any

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.queries import compacted
from beam_pipeline.transforms.core.settings import from_values
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.state import STATE_VERSION, Manifest, State, StatePart
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import (
    GENERATOR,
    KEYWORD_HITS,
    KEYWORDS,
    MANIFEST,
    STATISTICS,
    SUCCESS,
    SUGGESTIONS,
    SUMMARY,
    TITLE_HITS,
)
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.profiles.scope import Scope, Window
from beam_pipeline.transforms.results import upgrade
from beam_pipeline.transforms.results.report.listings import Listings, listings_of, tsv_cells
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.storage.parts import Row, parts_of

_ROWS_AT_ONCE = 250_000


class Result:
    """A result folder of any job. Make one with `open` or `find`."""

    def __init__(self, folder: str, summary: dict[str, Any]) -> None:
        self.folder = folder
        self.summary = summary
        self.job: str = summary.get("job", "")

    @classmethod
    def find(cls, folder: str) -> "Result | None":
        """Gives None if the folder is not a result of ours. The result's run may not have finished."""
        folder = storage.absolute(folder)
        summary = _json_in(folder, SUMMARY) if storage.exists(f"{folder}/{SUMMARY}") else {}
        return cls(folder, upgrade.upgraded_summary(summary)) if summary.get("generator") == GENERATOR else None

    @classmethod
    def open(cls, folder: str) -> "Result":
        """Opens a finished result of `tag`."""
        result = cls.find(folder)
        if not result or not result.is_finished or result.job != "tag":
            cause = (
                f"it is one of {result.job}"
                if result and result.is_finished
                else f"it has no {SUCCESS} or no {SUMMARY}"
            )
            raise PipelineError(
                f"{storage.absolute(folder)} is not a finished result of tag: {cause}. "
                "Give the folder that was its output."
            )
        return result

    def has(self, name: str) -> bool:
        return storage.exists(f"{self.folder}/{name}")

    def read(self, name: str) -> bytes:
        return storage.read_bytes(f"{self.folder}/{name}")

    @property
    def is_finished(self) -> bool:
        return self.has(SUCCESS)

    def parts(self, dataset: str) -> list[str]:
        return parts_of(self.folder, dataset)

    @cached_property
    def statistics(self) -> dict[str, Any]:
        return upgrade.upgraded_statistics(_json_in(self.folder, STATISTICS))

    @property
    def rule(self) -> LabelRule:
        """The rule by which its labels were given."""
        return from_values(LabelRule, self.statistics["settings"])

    @property
    def window(self) -> Window | None:
        days = [(date.fromisoformat(day) - date(1970, 1, 1)).days for day in self.statistics["window"]]
        return Window(days[0], days[1] + 1) if days else None

    def keywords(self) -> KeywordTable:
        return KeywordSource.of(f"{self.folder}/{KEYWORDS}").snapshot()

    def listings(self) -> Listings:
        """Gives the rows that the report shows."""
        files = {name: self.read(name) for name in (KEYWORD_HITS, TITLE_HITS, SUGGESTIONS) if self.has(name)}
        return listings_of(files, self.statistics, upgrade.stand_in_listings(self.statistics))

    def titles(self) -> list[Row] | None:
        """Gives the `title`, `category` and `records` of each title that was hit, or None if they are unknown."""
        if self.has(TITLE_HITS):
            return self._hits_in(TITLE_HITS)
        keyword_hits = self._hits_in(KEYWORD_HITS) if self.has(KEYWORD_HITS) and not self.has_state else None
        return upgrade.stand_in_titles(self.folder, self.counted() if self.has_state else None, keyword_hits)

    def _hits_in(self, name: str) -> list[Row]:
        try:
            header, *lines = map(tsv_cells, self.read(name).removesuffix(b"\n").split(b"\n"))
            rows = (dict(zip(header, cells, strict=True)) for cells in lines)
            return [
                {"title": row["title"], "category": row["category"], "records": int(row["records"])} for row in rows
            ]
        except (ValueError, KeyError):
            raise PipelineError(f"{self.folder}/{name} is damaged. Restore it, or tag again.") from None

    @property
    def has_state(self) -> bool:
        return self.has(MANIFEST) and self.summary["profiles"] is not None

    @cached_property
    def manifest(self) -> Manifest | None:
        """The manifest is replaced in one step, so even a result whose last run was killed has a whole one."""
        if not self.has(MANIFEST):
            return None
        try:
            stored = json.loads(self.read(MANIFEST))
            if stored["format_version"] not in range(STATE_VERSION + 1, 1000):
                return upgrade.upgraded_manifest(stored, lambda: sum(file.size for file in self._state_files.values()))
        except (ValueError, KeyError, TypeError):
            raise PipelineError(f"{self.folder}/{MANIFEST} is damaged. Restore it, or tag that input again.") from None
        raise PipelineError(
            f"{self.folder}/{MANIFEST} has state of version {stored['format_version']}. Upgrade beam-pipeline."
        )

    @cached_property
    def _state_files(self) -> dict[str, File]:
        listed = storage.file_system(self.folder).walk(f"{self.folder}/state", hidden=False)
        return {file.path[len(self.folder) + 1 :]: file for file in sorted(listed) if file.path.endswith(".parquet")}

    @cached_property
    def state(self) -> State:
        """Its counts, with the users spelt as in its other files."""
        manifest, files = self.manifest, self._state_files
        if not manifest or not self.has_state:
            raise PipelineError(
                f"{self.folder} has no profiles, and no state/. Only a tag run with `user_field` has them."
            )
        if len(files) != manifest.parts or (manifest.checksums and files.keys() != manifest.checksums.keys()):
            raise PipelineError(
                f"{self.folder}/state has {len(files)} parts, and should have {manifest.parts} of its own."
            )
        parts = [
            StatePart(file.path, manifest.checksums.get(name, []), upgrade.upgraded_counts)
            for name, file in files.items()
        ]
        return State(self.folder, manifest, parts)

    def state_for_merging(self) -> State:
        """Gives its counts, with the users spelt as a run of today spells them."""
        folder, manifest, parts, _ = self.state
        upgraded = [part._replace(upgrade=upgrade.counts_for_merging(manifest)) for part in parts]
        return State(folder, manifest, upgraded, upgrade.notes_for_merging(folder, manifest))

    def spellings_of(self, users: Iterable[str]) -> list[str]:
        """Gives the users, and the other ways in which this result may spell them."""
        return upgrade.stored_spellings(users, self.state.manifest, self.state.parts)

    def counted(self) -> Iterator[pa.RecordBatch]:
        """Yields the counts that its profiles were made of. Each table has all the rows of its users."""
        scope = Scope(self.window)
        for part in self.state.parts:
            counts = scope.counted(part.counts())
            shares = len(counts) // _ROWS_AT_ONCE + 1  # The queries need several times the memory of their rows.
            share_of_row = counts["user"].indices.to_numpy() // (len(counts["user"].dictionary) // shares + 1)
            yield from (compacted(counts.filter(share_of_row == share)) for share in range(shares))

    def tastes(self) -> Iterator[Tastes]:
        """Yields what its profiles say, and more, for a share of the users at a time."""
        return (Tastes.of(counts, self.rule) for counts in self.counted())


def _json_in(folder: str, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(storage.read_bytes(f"{folder}/{name}")))
    except (ValueError, TypeError, FileNotFoundError):
        raise PipelineError(f"{folder}/{name} is damaged or missing. Restore it, or run the job again.") from None
