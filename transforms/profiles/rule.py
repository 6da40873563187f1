"""The rule that says which of a user's categories are labels."""

from dataclasses import dataclass

from beam_pipeline.transforms.core.settings import setting
from beam_pipeline.transforms.errors import PipelineError


@dataclass(frozen=True)
class LabelRule:
    min_titles: int = setting(2, "Distinct titles that a label needs")
    min_share: float = setting(0.05, "Share of a user's records that a label needs, from 0 to 1")

    def __post_init__(self) -> None:
        if self.min_titles < 0 or not 0 <= self.min_share <= 1:
            raise PipelineError("`min_titles` is a count, and `min_share` a fraction from 0 to 1, such as 0.05.")
