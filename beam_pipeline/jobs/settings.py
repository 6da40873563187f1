"""What a job is asked to do. These travel in the job graph, so they hold references to secrets and never a secret."""

from dataclasses import dataclass

from beam_pipeline.runners.engine import Report
from beam_pipeline.transforms.outputs.folder import Claim
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.outputs.parts import SCRATCH, Dataset
from beam_pipeline.transforms.records.metrics import RejectLimit
from beam_pipeline.transforms.records.spec import InputSpec


@dataclass(frozen=True)
class Job:
    """The settings that all three jobs have."""

    input: InputSpec
    claim: Claim  # The output folder, and this run's id.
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
        """These are the folders that the job reads beside its input. The output folder must not hold them."""
        return []


@dataclass(frozen=True)
class Execution:
    """What a graph needs to know of the engine that will run it."""

    workers: int
    spills: bool = False  # Whether partial sums go by disk.
    report: Report | None = None
