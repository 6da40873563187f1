"""What the counts do not tell of a run's records: why some stayed untagged, and a few examples of each keyword."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.batches import ENTRIES, LEFT_OUT
from beam_pipeline.transforms.keywords.providers import StagedKeywords
from beam_pipeline.transforms.tagging.examples import ExampleChooser, Examples


@dataclass
class TagMetrics:
    without_user: int = 0
    without_time: int = 0
    left_out: Counter[int] = field(default_factory=Counter)  # By reason.
    examples: Examples = field(default_factory=Examples)

    def add(self, other: "TagMetrics") -> None:
        self.without_user += other.without_user
        self.without_time += other.without_time
        self.left_out.update(other.left_out)
        self.examples.add(other.examples)


class TagCounter:
    """Collects `TagMetrics` from the batches of `TagBatches`."""

    def __init__(self, keeps_examples: bool) -> None:
        self._keeps_examples = keeps_examples
        self._metrics = TagMetrics()
        self._chooser: ExampleChooser | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        metrics = self._metrics
        if "user" in batch.schema.names:
            metrics.without_user += batch["user"].null_count
        if "time" in batch.schema.names:
            metrics.without_time += batch["time"].null_count
        if LEFT_OUT in batch.schema.names:
            metrics.left_out.update(dict(enumerate(np.bincount(batch[LEFT_OUT].drop_null()).tolist())))
        if self._keeps_examples:
            if not self._chooser:
                self._chooser = ExampleChooser(len(StagedKeywords().current(None, batch)), metrics.examples)
            entries = batch[ENTRIES]
            self._chooser.add(batch, entries.value_parent_indices().to_numpy(), entries.flatten().to_numpy())

    def finish(self) -> list[TagMetrics]:
        self._metrics.examples.best()  # This drops what is waiting and not among the best, so that less travels.
        return [self._metrics]
