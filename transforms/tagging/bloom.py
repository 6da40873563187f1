"""Bloom filters on `bitarray`. They only prune the search: each may wrongly say yes, and never no."""

from typing import Any, NamedTuple

import numpy as np
from bitarray import bitarray

from beam_pipeline.transforms.compiling import as_int64, as_uint64, inlined_step, kernel, pointers
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.tagging.folding import LOOK_AHEAD, Folded
from beam_pipeline.transforms.tagging.openings import Openings, add_opening

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BITS_PER_PREFIX, _BITS_PER_PAIR, _BITS_PER_HEAD = 12, 16, 32
_MOST_OPENING_BITS = 1 << 27
# Only every fourth prefix is in the filter. That keeps it small, and a search looks into it that much less often.
PREFIX_STEP = 4
EMPTY_HASH = np.uint64(0)
PREFIX, WHOLE_KEYWORD = 0, 18  # each sets bits of its own in a word, chosen by the hash from this bit up


class Filters(NamedTuple):
    """The filters' bits, as compiled code sees them."""

    openings: Openings
    prefixes: Array  # a hash chooses a word of 64 bits, and three bits in it
    last_word: int


class BloomFilters:
    def __init__(self, keywords: Folded) -> None:
        count = len(keywords.offsets) - 1
        self.singles = bitarray(32)
        self.pairs, self.heads = (
            bitarray(min(_power_of_two(count * bits), _MOST_OPENING_BITS)) for bits in (_BITS_PER_PAIR, _BITS_PER_HEAD)
        )
        self.prefixes = bitarray(_power_of_two((len(keywords.letters) // PREFIX_STEP + count) * _BITS_PER_PREFIX))

    def arrays(self) -> Filters:
        singles, pairs = (np.frombuffer(memoryview(bits), np.uint32) for bits in (self.singles, self.pairs))
        heads, prefixes = (np.frombuffer(memoryview(bits), np.uint64) for bits in (self.heads, self.prefixes))
        openings = Openings(singles, pairs, heads, 33 - len(self.pairs).bit_length(), 65 - len(heads).bit_length())
        return Filters(openings, prefixes, len(prefixes) - 1)

    def add(self, keywords: Folded) -> Array:
        """Gives the hash of each."""
        hashes = np.zeros(len(keywords.offsets) - 1, np.uint64)
        _add(keywords._replace(letters=np.pad(keywords.letters, (0, LOOK_AHEAD))), self.arrays(), hashes)
        return hashes


def _power_of_two(least: int) -> int:
    return 1 << max(least.bit_length(), 16)


@inlined_step
def extended(hashed: Any, letter: int) -> Any:
    mixed = (hashed ^ as_uint64(letter)) * _MULTIPLIER
    return mixed ^ (mixed >> as_uint64(29))


@inlined_step
def _word(hashed: Any, filters: Filters) -> Any:
    return hashed >> as_uint64(36) & as_uint64(filters.last_word)


@inlined_step
def _bits(hashed: Any, role: int) -> Any:
    choices = as_int64(hashed >> as_uint64(role))
    return as_uint64(1 << (choices & 63) | 1 << (choices >> 6 & 63) | 1 << (choices >> 12 & 63))


@inlined_step
def may_be(role: int, hashed: Any, filters: Filters) -> bool:
    return bool(_bits(hashed, role) & ~filters.prefixes[_word(hashed, filters)] == 0)


@kernel
def _add(keywords: Folded, filters: Filters, hashes: Array) -> None:
    letters, filters = pointers((keywords.letters, filters))
    for keyword in range(len(hashes)):
        start, end = keywords.offsets[keyword], keywords.offsets[keyword + 1]
        add_opening(letters, start, end - start, filters.openings)
        hashed = EMPTY_HASH
        for index in range(start, end):
            hashed = extended(hashed, as_int64(letters[index]))
            if (index + 1 - start) % PREFIX_STEP == 0:
                filters.prefixes[_word(hashed, filters)] |= _bits(hashed, PREFIX)
        filters.prefixes[_word(hashed, filters)] |= _bits(hashed, WHOLE_KEYWORD)
        hashes[keyword] = hashed
