"""What a job is asked to do. These travel in the job graph, so they hold references to secrets and never a secret."""

from dataclasses import dataclass

from beam_pipeline.runners.engine import Report
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import Claim
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.outputs.parts import LEDGER, SCRATCH, STATE, Dataset
from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.records.fields import loose
from beam_pipeline.transforms.records.metrics import RejectLimit
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.times import time_zone
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.listing import list_folders
from beam_pipeline.transforms.tagging.selection import Selection
from beam_pipeline.transforms.vectors.recipe import Recipe
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Weighting


@dataclass(frozen=True)
class Job:
    """The settings that all jobs have."""

    input: InputSpec
    claim: Claim  # The output folder, and this run's id.
    format: OutputFormat
    overwrite: bool
    reject_limit: RejectLimit

    @property
    def output(self) -> str:
        return self.claim.folder

    @property
    def may_replace(self) -> bool:
        return self.overwrite

    def dataset(self, name: str) -> Dataset:
        """Rejects are JSON Lines and state is Parquet, whatever the format of the rest."""
        fixed = {"rejects": OutputFormat("jsonl"), SCRATCH: OutputFormat("arrow")}
        fixed |= dict.fromkeys([STATE, LEDGER], OutputFormat("parquet"))
        return Dataset(name, fixed.get(name, self.format))

    @property
    def read_paths(self) -> list[str]:
        """These are the folders that the job reads beside its input. The output folder must not hold them."""
        return []


@dataclass(frozen=True)
class Execution:
    """What a graph needs to know of the engine that will run it."""

    workers: int
    spills: bool = False  # Whether partial sums go by disk.
    report: Report | None = None


@dataclass(frozen=True)
class EarlierKeywords:
    """A run that only merges takes the snapshot of the result that is named last."""

    merge_with: tuple[str, ...]
    output: str
    place = None

    def snapshot(self) -> KeywordTable:
        return Result.open(list_folders(self.merge_with, but=self.output)[-1]).keywords()


@dataclass(frozen=True)
class TagJob(Job):
    keywords: KeywordSource | EarlierKeywords
    match: str
    analyzer: str
    selection: Selection
    keep_untagged: bool
    no_tagged: bool
    rule: LabelRule
    hash_users: str | None
    merge_with: tuple[str, ...]  # Folders and globs.
    window_days: int | None
    until: str | None  # As it was typed, because its zone may be that of an earlier result.
    given: frozenset[str]  # The flags that the call has.
    remap: bool
    rotated: bool
    profiles_to: ProfileStore | None
    incremental: bool
    retention_days: int | None
    force: bool

    def __post_init__(self) -> None:
        if self.hash_users and any(condition.field == self.input.user_field for condition in self.input.conditions):
            raise PipelineError("The result records its `where`, so under `hash_users` that cannot name users.")

    @property
    def read_paths(self) -> list[str]:
        return list(self.merge_with)

    @property
    def may_replace(self) -> bool:
        return self.overwrite or self.incremental

    @property
    def has_users(self) -> bool:
        return self.input.user_field is not None or bool(self.merge_with)

    @property
    def counts_other_records(self) -> bool:
        """Says whether the profiles count other records than just those of this run's input."""
        return bool(self.merge_with or self.window_days)

    @property
    def counting_settings(self) -> dict[str, object]:
        """These must be the same in runs that are merged."""
        user_field = self.input.user_field
        return {
            "match": self.match,
            "analyzer": self.analyzer,
            "extensions": list(self.selection.extensions),
            "where": sorted(set(map(str, self.input.conditions))),
            "user_field": loose(user_field) if isinstance(user_field, str) else user_field,
            "timezone": str(time_zone(self.input.time_parser.timezone)),
        }


@dataclass(frozen=True)
class TokenizeJob(Job):
    tokenizer: TokenizerSettings
    keywords: KeywordSource | None


@dataclass(frozen=True)
class EarlierResult:
    """The result that `--dictionary` names."""

    folder: str
    found: Recipe  # What it said at launch.
    used: Recipe  # The same, with what the flags supplied.


@dataclass(frozen=True)
class VectorizeJob(TokenizeJob):
    dictionary: DictionarySettings
    weighting: Weighting
    earlier: EarlierResult | None = None
    max_df_sigma: float | None = None

    @property
    def read_paths(self) -> list[str]:
        return [self.earlier.folder] if self.earlier else []


@dataclass(frozen=True)
class SeqDirectoryJob(Job):
    key_prefix: str
    is_sequential: bool  # Mahout's `--method`.
