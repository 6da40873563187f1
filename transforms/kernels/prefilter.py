"""Where a keyword may start. Small Bloom filters rule out nearly every position of a text, with hardly a branch.

They are small so that they stay in the processor's cache: one look outside it costs as much as ten letters do.
"""

from typing import Any, NamedTuple

from beam_pipeline.transforms.kernels.hashing import Hash
from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import CLOSER, SLASH, TITLE_OPENER, TOKEN_BREAK, Text, is_inside_run
from beam_pipeline.transforms.kernels.numbers import MULTIPLIER, Array, as_int64, as_uint32, as_uint64

# A keyword of one letter passes the rule only after one of these.
_BEFORE_SINGLE = SLASH | CLOSER | TITLE_OPENER | TOKEN_BREAK
SINGLE_BITS = 1 << 16
_ALWAYS = 1  # This bit of the filter of pairs is set if there is any keyword of one letter.


class Prefilter(NamedTuple):
    """A keyword's head is its first 1, 2, 3, 4, 6 or 8 letters: as many as it has."""

    singles: Array  # A bit for each keyword of one letter.
    pairs: Array  # A bit for the first two letters of each other keyword.
    # Two bits for each head. The whole head chooses their word, or its first four letters if it has more.
    # A shorter choice would not do: thousands of keywords start with one common letter, and would fill its word.
    heads: Array
    pair_shift: int  # What is left of a hash after this shift is the number of a bit.
    head_shift: int  # What is left after this one is the number of a word.


# These keep to 32 bits, so that the processor can work on eight positions at once.


@inlined_step
def _pair_bit(letters: Array, at: int, prefilter: Prefilter) -> Any:
    mixed = as_uint32(letters[at] * as_uint32(0x9E3779B1) + letters[at + 1] * as_uint32(0x85EBCA6B))
    return as_uint32(mixed >> as_uint32(prefilter.pair_shift & 31))


@inlined_step
def _single_bit(letters: Array, at: int) -> Any:
    mixed = as_uint32(letters[at] * as_uint32(0x9E3779B1))
    return as_uint32(mixed >> as_uint32(16))


@inlined_step
def _has_bit(word: Any, bit: Any) -> Any:
    shifted = as_uint32(as_uint32(word) >> as_uint32(bit & as_uint32(31)))
    return shifted & as_uint32(1)


@inlined_step
def _two_letters(letters: Array, at: int) -> Any:
    return as_uint64(letters[at]) | (as_uint64(letters[at + 1]) << as_uint64(32))


@inlined_step
def _head_hashes(letters: Array, at: int) -> tuple[Hash, ...]:
    two = _two_letters(letters, at) * MULTIPLIER
    three = (two ^ as_uint64(letters[at + 2])) * MULTIPLIER
    four = (two ^ _two_letters(letters, at + 2)) * MULTIPLIER
    six = (four ^ _two_letters(letters, at + 4)) * MULTIPLIER
    eight = (six ^ _two_letters(letters, at + 6)) * MULTIPLIER
    return two, three, four, six, eight


@inlined_step
def _head_word(hashed: Hash, prefilter: Prefilter) -> Any:
    """The top twelve bits of a hash choose the bits of a word, so those below them choose the word."""
    below_top = as_uint64(hashed << as_uint64(12))
    return below_top >> as_uint64(prefilter.head_shift & 63)


@inlined_step
def _head_bits(hashed: Hash) -> tuple[Any, Any]:
    first = hashed >> as_uint64(58)
    second = (hashed >> as_uint64(52)) & as_uint64(63)
    return first, second


@inlined_step
def _has_head(word: Any, hashed: Hash) -> Any:
    """The lowest bit of the answer says whether both of the head's bits are set. Its other bits mean nothing."""
    first, second = _head_bits(hashed)
    return (word >> first) & (word >> second)


@step
def add_to_prefilter(letters: Array, at: int, length: int, prefilter: Prefilter) -> None:
    bit = as_int64(_pair_bit(letters, at, prefilter)) if length > 1 else _ALWAYS
    prefilter.pairs[bit >> 5] |= 1 << (bit & 31)
    if length == 1:
        bit = as_int64(_single_bit(letters, at))
        prefilter.singles[bit >> 5] |= 1 << (bit & 31)
        return
    hashes = _head_hashes(letters, at)
    head = length - 2 if length <= 4 else min(length // 2, 4)
    first, second = _head_bits(hashes[head])
    word = _head_word(hashes[min(head, 2)], prefilter)
    prefilter.heads[word] |= (as_uint64(1) << first) | (as_uint64(1) << second)


@step
def find_starts(text: Text, start: int, end: int, prefilter: Prefilter, found: Array) -> int:
    """Writes to `found` those of the positions where a keyword may start, and gives their number.

    A loop writes down every position, and overwrites it if it has failed. That is quicker than a branch.
    """
    has_singles = _has_bit(prefilter.pairs[0], as_uint32(_ALWAYS)) != 0
    for index in range(end - start):  # The compiler makes this loop take eight letters at a time.
        at = start + index
        suits_single = (text.gaps[at] & _BEFORE_SINGLE != 0) & has_singles
        bit = _pair_bit(text.letters, at, prefilter) * (not suits_single) + _ALWAYS * suits_single
        found[index] = bit * (not is_inside_run(text, at))
    paired = 0
    for at in range(start, end):
        bit = found[at - start]
        found[paired] = at
        paired += as_int64(_has_bit(prefilter.pairs[bit >> as_uint32(5)], bit))
    count = 0
    for index in range(paired):
        at = as_int64(found[index])
        found[count] = at
        two, three, four, six, eight = _head_hashes(text.letters, at)
        may_be_head = _has_head(prefilter.heads[_head_word(two, prefilter)], two)
        may_be_head |= _has_head(prefilter.heads[_head_word(three, prefilter)], three)
        long = prefilter.heads[_head_word(four, prefilter)]
        may_be_head |= _has_head(long, four) | _has_head(long, six) | _has_head(long, eight)
        single = _single_bit(text.letters, at)
        may_be_single = _has_bit(prefilter.singles[single >> as_uint32(5)], single)
        may_be_single &= as_uint32(text.gaps[at] & _BEFORE_SINGLE != 0)
        count += (as_int64(may_be_head) | as_int64(may_be_single)) & 1
    return count
