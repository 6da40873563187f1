"""What `vectorize` is asked to do."""

from dataclasses import dataclass

from beam_pipeline.jobs.tokenize.settings import TokenizeJob
from beam_pipeline.transforms.vectors.recipe import Recipe
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Weighting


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

    @property
    def read_paths(self) -> list[str]:
        return [self.earlier.folder] if self.earlier else []
