"""What `tag` is asked to do."""

from dataclasses import dataclass

from beam_pipeline.jobs.settings import Job
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.profiles.database import ProfileStore
from beam_pipeline.transforms.profiles.profile import Thresholds
from beam_pipeline.transforms.profiles.state import EarlierRun
from beam_pipeline.transforms.records.fields import loose
from beam_pipeline.transforms.records.times import time_zone
from beam_pipeline.transforms.storage.listing import list_folders
from beam_pipeline.transforms.tagging.selection import Selection


@dataclass(frozen=True)
class EarlierKeywords:
    """A run that only merges takes the snapshot of the result that is named last."""

    merge_with: tuple[str, ...]
    output: str
    place = None

    def snapshot(self) -> KeywordTable:
        folder = EarlierRun.open(list_folders(self.merge_with, but=self.output)[-1]).folder
        return KeywordSource.of(f"{folder}/keywords.tsv").snapshot()


@dataclass(frozen=True)
class TagJob(Job):
    keywords: KeywordSource | EarlierKeywords
    match: str
    analyzer: str
    selection: Selection
    keep_untagged: bool
    no_tagged: bool
    thresholds: Thresholds
    hash_users: str | None
    merge_with: tuple[str, ...]  # Folders and globs.
    window_days: int | None
    window_until: str | None  # As it was typed, because its zone may be that of an earlier result.
    states_timezone: bool
    remap: bool
    profiles_to: ProfileStore | None

    @property
    def read_paths(self) -> list[str]:
        return list(self.merge_with)

    @property
    def has_users(self) -> bool:
        return self.input.user_field is not None or bool(self.merge_with)

    @property
    def counts_other_records(self) -> bool:
        """Says whether the profiles count other records than just those of this run's input."""
        return bool(self.merge_with or self.window_days)

    @property
    def counting_settings(self) -> dict[str, object]:
        """These should be the same in runs that are merged."""
        user_field = self.input.user_field
        return {
            "match": self.match,
            "analyzer": self.analyzer,
            "extensions": list(self.selection.extensions),
            "user_field": loose(user_field) if isinstance(user_field, str) else user_field,
            "timezone": str(time_zone(self.input.time_parser.timezone)),
        }
