"""How often each of some whole numbers has occurred. Its memory follows the distinct numbers."""

import numpy as np

from beam_pipeline.transforms.core.arrays import Array, run_heads

_FEWEST_HELD = 1 << 18


class KeyCounts:
    """What is added waits in a list, and is added up when the list has doubled. So a key is seldom sorted again."""

    def __init__(self) -> None:
        self._keys = [np.zeros(0, np.int64)]
        self._counts = [np.zeros(0, np.int64)]
        self._held = 0

    def count(self, keys: Array) -> None:
        self._hold(*np.unique(keys, return_counts=True))

    def add(self, other: "KeyCounts") -> None:
        self._hold(*other.totals())

    def totals(self) -> tuple[Array, Array]:
        """Gives the distinct keys in ascending order, and the count of each."""
        if len(self._keys) > 1:
            keys = np.concatenate(self._keys)
            order = np.argsort(keys, stable=True)  # The stable sort merges the runs that are in order already.
            keys = keys.take(order)
            heads = run_heads(keys)
            self._counts = [np.add.reduceat(np.concatenate(self._counts).take(order), heads)]
            self._keys = [keys.take(heads)]
            self._held = 0
        return self._keys[0], self._counts[0]

    def _hold(self, keys: Array, counts: Array) -> None:
        self._keys.append(keys)
        self._counts.append(counts)
        self._held += len(keys)
        if self._held > max(len(self._keys[0]), _FEWEST_HELD):
            self.totals()
