"""The Bloom filter of the keywords and their prefixes. It may wrongly say yes, and never wrongly says no."""

from typing import NamedTuple

from beam_pipeline.transforms.kernels.hashing import EMPTY_HASH, Hash, extended
from beam_pipeline.transforms.kernels.intrinsics import pointers
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel
from beam_pipeline.transforms.kernels.layout import Folded
from beam_pipeline.transforms.kernels.numbers import Array, as_int64, as_uint64
from beam_pipeline.transforms.kernels.prefilter import Prefilter, add_to_prefilter

# Only every fourth prefix is in the filter. That keeps it small, and a search looks into it that much less often.
PREFIX_STEP = 4
# A run of letters may be in the filter in either role. Each role takes its three bits from the hash, from this bit up.
PREFIX, WHOLE_KEYWORD = 0, 18


class Filters(NamedTuple):
    """The filters' bits, as compiled code sees them."""

    prefilter: Prefilter
    prefixes: Array  # A hash chooses a word of 64 bits, and three bits in it. So a test is one look into memory.
    last_word: int


@inlined_step
def word_of(hashed: Hash, filters: Filters) -> int:
    return as_int64(hashed >> as_uint64(36)) & filters.last_word


@inlined_step
def mask_of(hashed: Hash, role: int) -> Hash:
    choices = as_int64((hashed >> as_uint64(role)) & as_uint64(0x3FFFF))
    first = 1 << (choices & 63)
    second = 1 << ((choices >> 6) & 63)
    third = 1 << (choices >> 12)
    mask: Hash = as_uint64(first | second | third)
    return mask


@inlined_step
def may_be(role: int, hashed: Hash, filters: Filters) -> bool:
    """Says whether the letters that have this hash may be a PREFIX, or a WHOLE_KEYWORD."""
    mask = mask_of(hashed, role)
    return bool((filters.prefixes[word_of(hashed, filters)] & mask) == mask)


@kernel
def add_keywords(keywords: Folded, filters: Filters, hashes: Array) -> None:
    """Puts the keywords into the filters, and writes the hash of each. LOOK_AHEAD letters must follow the last."""
    letters, filters = pointers((keywords.letters, filters))
    for keyword in range(len(hashes)):
        start = keywords.offsets[keyword]
        length = keywords.offsets[keyword + 1] - start
        add_to_prefilter(letters, start, length, filters.prefilter)
        hashed = EMPTY_HASH
        for count in range(1, length + 1):
            hashed = extended(hashed, as_int64(letters[start + count - 1]))
            if count % PREFIX_STEP == 0:
                filters.prefixes[word_of(hashed, filters)] |= mask_of(hashed, PREFIX)
        filters.prefixes[word_of(hashed, filters)] |= mask_of(hashed, WHOLE_KEYWORD)
        hashes[keyword] = hashed
