"""A blocked Bloom filter that answers two questions about a hash with one memory access."""

import numpy as np
from bitarray import bitarray

from transforms.arrays import Array

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
BITS_PER_ITEM = 16
_BITS_PER_PATTERN = 6
_PATTERN_INDEX_BITS = 12


def extend(hashes: Array, symbols: Array) -> Array:
    """Roll one more symbol into each hash, in place. The empty string hashes to 0."""
    hashes += symbols
    hashes *= MULTIPLIER
    return hashes


def _patterns(seed: int) -> Array:
    # Arithmetic and no random generator, so that every NumPy version gives the same patterns.
    mixed = (np.arange(1 << _PATTERN_INDEX_BITS, dtype=np.uint64) + np.uint64(seed << 32)) * MULTIPLIER
    for _ in range(2):
        mixed = (mixed ^ (mixed >> 29)) * MULTIPLIER
    patterns = np.zeros(len(mixed), np.uint64)
    for bit in range(_BITS_PER_PATTERN):
        patterns |= np.uint64(1) << ((mixed >> (58 - 6 * bit)) & 63)
    return patterns


class BloomFilter:
    """Holds the hashes of keyword prefixes and of whole keywords. It may wrongly say yes, and never no."""

    def __init__(self, prefixes: Array, wholes: Array) -> None:
        word_bits = max(6, ((len(prefixes) + len(wholes)) * BITS_PER_ITEM // 64).bit_length())
        self.bits = bitarray(64 << word_bits)
        self._shift = 64 - word_bits - _PATTERN_INDEX_BITS
        self._prefix_patterns, self._whole_patterns = _patterns(1), _patterns(2)
        for hashes, patterns in ((prefixes, self._prefix_patterns), (wholes, self._whole_patterns)):
            words, choices = self._locate(hashes)
            np.bitwise_or.at(self._words(), words, patterns[choices])

    def _words(self) -> Array:
        return np.frombuffer(memoryview(self.bits), np.uint64)

    def _locate(self, hashes: Array) -> tuple[Array, Array]:
        top = (hashes >> self._shift).view(np.int64)
        return top >> _PATTERN_INDEX_BITS, top & ((1 << _PATTERN_INDEX_BITS) - 1)

    def probe(self, hashes: Array) -> tuple[Array, Array]:
        """The indices of the hashes that may be prefixes and, among those, of the ones that may be whole keywords."""
        words, choices = self._locate(hashes)
        unset = self._words().take(words, mode="clip")
        np.invert(unset, out=unset)
        missing = self._prefix_patterns.take(choices, mode="clip")
        missing &= unset
        prefixes = (missing == 0).nonzero()[0]
        missing = self._whole_patterns.take(choices.take(prefixes), mode="clip")
        missing &= unset.take(prefixes)
        return prefixes, (missing == 0).nonzero()[0]
