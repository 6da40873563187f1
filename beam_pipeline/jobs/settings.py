"""What a job is asked to do. These travel in the job graph, so they hold references to secrets and never a secret."""

import pickle
from dataclasses import dataclass
from typing import cast

from beam_pipeline.runners.engine import Report
from beam_pipeline.transforms.analysis.tokenizer import TokenizerSettings
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import Claim
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.outputs.parts import SCRATCH, Dataset
from beam_pipeline.transforms.profiles.database import ProfileStore
from beam_pipeline.transforms.profiles.profile import Thresholds
from beam_pipeline.transforms.profiles.state import EarlierRun
from beam_pipeline.transforms.records.metrics import RejectLimit
from beam_pipeline.transforms.records.spec import InputSpec, loose
from beam_pipeline.transforms.records.times import time_zone
from beam_pipeline.transforms.storage.listing import list_folders
from beam_pipeline.transforms.tagging.selection import Selection
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Weighting


@dataclass(frozen=True)
class Job:
    input: InputSpec
    claim: Claim  # the output folder, and this run's id
    format: OutputFormat
    overwrite: bool
    reject_limit: RejectLimit

    @property
    def output(self) -> str:
        return self.claim.folder

    def dataset(self, name: str) -> Dataset:
        """Rejects are JSON Lines and state is Parquet, whatever the format of the rest."""
        fixed = {"rejects": OutputFormat("jsonl"), "state": OutputFormat("parquet"), SCRATCH: OutputFormat("arrow")}
        return Dataset(name, fixed.get(name, self.format))

    @property
    def read_paths(self) -> list[str]:
        """What the output folder must not hold, beside the input files."""
        return []


@dataclass(frozen=True)
class TokenizeJob(Job):
    tokenizer: TokenizerSettings
    keywords: KeywordSource | None


@dataclass(frozen=True)
class VectorizeJob(TokenizeJob):
    dictionary: DictionarySettings
    weighting: Weighting


@dataclass(frozen=True)
class EarlierKeywords:
    """For a run that only merges: the snapshot of the result that is named last."""

    merge_with: tuple[str, ...]
    output: str
    place = None

    def snapshot(self) -> KeywordTable:
        folder = EarlierRun.open(list_folders(self.merge_with, but=self.output)[-1]).folder
        return KeywordSource.of(f"{folder}/keywords.tsv").snapshot()


@dataclass(frozen=True)
class SavedKeywords:
    """A table that the launcher of a local run has read already, and keeps in a private temporary file."""

    path: str

    def snapshot(self) -> KeywordTable:
        with open(self.path, "rb") as file:
            return cast(KeywordTable, pickle.load(file))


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
    merge_with: tuple[str, ...]  # folders and globs
    window_days: int | None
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
    def counting_settings(self) -> dict[str, object]:
        """Those that should be the same in runs that are merged."""
        tagging = {"match": self.match, "analyzer": self.analyzer, "extensions": list(self.selection.extensions)}
        user_field = loose(field) if isinstance(field := self.input.user_field, str) else field
        return tagging | {"user_field": user_field, "timezone": str(time_zone(self.input.time_parser.timezone))}


@dataclass(frozen=True)
class Execution:
    workers: int
    spills: bool = False  # whether partial counts go by disk
    report: Report | None = None
