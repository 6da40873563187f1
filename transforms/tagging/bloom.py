"""Bloom filters on `bitarray`. They only prune the search: each may wrongly say yes, and never no."""

from collections.abc import Callable

import numpy as np
from bitarray import bitarray

from beam_pipeline.transforms.core.arrays import Array, distinct, paired, read_only
from beam_pipeline.transforms.kernels.bloom import PREFIX_STEP, Filters, add_keywords
from beam_pipeline.transforms.kernels.layout import LOOK_AHEAD, Folded
from beam_pipeline.transforms.kernels.prefilter import SINGLE_BITS, Prefilter

_BITS_PER_PREFIX = 12
_BITS_PER_PAIR = 32
_BITS_PER_HEAD = 32
_MOST_PREFILTER_BITS = 1 << 27


class BloomFilters:
    """They are pickled as plain arrays, so a worker can map them from a staged file."""

    def __init__(self, keywords: Folded) -> None:
        count = len(keywords.offsets) - 1
        prefixes = len(keywords.letters) // PREFIX_STEP + count
        self.singles = bitarray(SINGLE_BITS)
        # A large table has far fewer first pairs than keywords, and a smaller filter stays in a nearer cache.
        starts = keywords.offsets[:-1]
        pairs = distinct(paired(keywords.letters.take(starts), keywords.letters.take(starts + 1, mode="clip")))
        self.pairs = bitarray(min(_power_of_two(len(pairs) * _BITS_PER_PAIR), _MOST_PREFILTER_BITS))
        self.heads = bitarray(min(_power_of_two(count * _BITS_PER_HEAD), _MOST_PREFILTER_BITS))
        self.prefixes = bitarray(_power_of_two(prefixes * _BITS_PER_PREFIX))

    def __getstate__(self) -> dict[str, Array]:
        return {name: np.frombuffer(memoryview(bits), np.uint8) for name, bits in vars(self).items()}

    def __setstate__(self, state: dict[str, Array]) -> None:
        vars(self).update({name: bitarray(buffer=data.data) for name, data in state.items()})

    def add(self, keywords: Folded) -> Array:
        """Puts the keywords in, and gives the hash of each."""
        hashes = np.zeros(len(keywords.offsets) - 1, np.uint64)
        padded = keywords._replace(letters=np.pad(keywords.letters, (0, LOOK_AHEAD)))
        add_keywords(padded, self._as_filters(np.asarray), hashes)
        return hashes

    def for_search(self) -> Filters:
        return self._as_filters(read_only)

    def _as_filters(self, view: Callable[[Array], Array]) -> Filters:
        def words(bits: bitarray, kind: type) -> Array:
            return view(np.frombuffer(memoryview(bits), kind))

        heads = words(self.heads, np.uint64)
        prefixes = words(self.prefixes, np.uint64)
        pair_shift = 33 - len(self.pairs).bit_length()
        head_shift = 65 - len(heads).bit_length()
        prefilter = Prefilter(
            words(self.singles, np.uint32), words(self.pairs, np.uint32), heads, pair_shift, head_shift
        )
        return Filters(prefilter, prefixes, len(prefixes) - 1)


def _power_of_two(least: int) -> int:
    return 1 << max(least.bit_length(), 16)
