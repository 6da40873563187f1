"""The rule that says which of a user's categories are labels."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.settings import setting
from beam_pipeline.transforms.errors import PipelineError


@dataclass(frozen=True)
class LabelRule:
    min_titles: int | None = setting(
        None, "Different titles that a label needs. Default: two titles, or one title on two days", kind=int
    )
    min_share: float = setting(0.0, "Share of a user's records that a label needs, from 0 to 1")
    min_affinity: float = setting(0.1, "Share of a user's daily votes that a label needs, from 0 to 1")
    min_days: int = setting(1, "Days on which a label must have been seen")

    def __post_init__(self) -> None:
        if (self.min_titles or 0) < 0 or self.min_days < 0:
            raise PipelineError("`min_titles` and `min_days` are counts, and cannot be negative.")
        if not (0 <= self.min_share <= 1 and 0 <= self.min_affinity <= 1):
            raise PipelineError("`min_share` and `min_affinity` are fractions from 0 to 1, such as 0.1.")

    def shortfalls(self, categories: pa.RecordBatch) -> dict[str, Array]:
        """Gives each reason for which a category may be no label, and says of each row whether it applies."""
        titles, records, days, share, affinity = (
            categories[name].to_numpy() for name in ("titles", "records", "days", "share", "affinity")
        )
        if self.min_titles is None:
            reasons = {"one title on one day only": (titles < 2) & (days < 2)}
        else:
            reasons = {
                "too few titles": titles < self.min_titles,
                # One file can name several shows, so the records must reach the threshold too.
                "too few records": (titles >= self.min_titles) & (records < self.min_titles),
            }
        return reasons | {
            "too few days": days < self.min_days,
            "too small a share of the votes": affinity < self.min_affinity,
            "too small a share of the records": share < self.min_share,
        }

    def are_labels(self, categories: pa.RecordBatch) -> Array:
        passed: Array = ~np.logical_or.reduce(list(self.shortfalls(categories).values()))
        return passed

    def in_words(self) -> str:
        needs = []
        if self.min_affinity:
            needs.append(f"{100 * self.min_affinity:g}% of the user's votes")
        if self.min_titles is None:
            needs.append("either two titles, or one title on two days")
        else:
            needs.append(f"{self.min_titles:,} title(s) in as many records")
        if self.min_days > 1:
            needs.append(f"{self.min_days:,} days")
        if self.min_share:
            needs.append(f"{100 * self.min_share:g}% of the user's records")
        return f"A label needs {', and '.join(needs)}."


VOTES_IN_WORDS = (
    "Each active day is one vote, shared equally among that day's titles. "
    "All other files of the day count as one more title."
)
