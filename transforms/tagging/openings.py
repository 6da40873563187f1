"""Where a keyword may start. Small Bloom filters rule out nearly every position of a text, with hardly a branch.

They are small so that they stay in the processor's cache: one look outside it costs as much as ten letters do.
"""

from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.transforms.compiling import as_int64, as_uint64, inlined_step, step, word_at
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.tagging.characters import CLOSER, SLASH, TITLE_OPENER, TOKEN_BREAK
from beam_pipeline.transforms.tagging.descriptors import is_inside_run
from beam_pipeline.transforms.tagging.folding import Text

# A keyword of one letter passes the rule only after one of these.
_BEFORE_SINGLE = SLASH | CLOSER | TITLE_OPENER | TOKEN_BREAK
_ALWAYS = 1  # a bit of the filter of pairs that is set for any keyword of one letter
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_half: Any = np.uint32  # the processor works on eight of these at once


class Openings(NamedTuple):
    """A keyword's head is its first 1, 2, 3, 4, 6 or 8 letters: as many as it has."""

    singles: Array  # one word, with a bit for each keyword of one letter
    pairs: Array  # a bit for the first two letters of each other keyword
    heads: Array  # two bits for each head. Its first letter chooses their word, or its first four if it has so many
    pair_shift: int  # what is left of a hash after this shift is the number of a bit
    head_shift: int  # and after this one, of a word


@inlined_step
def _pair_bit(letters: Array, at: int, openings: Openings) -> Any:
    mixed = _half(letters[at] * _half(0x9E3779B1) + letters[at + 1] * _half(0x85EBCA6B))
    return _half(mixed >> _half(openings.pair_shift & 31))


@inlined_step
def _single_bit(letters: Array, at: int) -> Any:
    return _half(_half(letters[at] * _half(0x9E3779B1)) >> _half(27))


@inlined_step
def _has_bit(word: Any, bit: Any) -> Any:
    return _half(_half(word) >> _half(bit & _half(31))) & _half(1)


@inlined_step
def _head_hashes(letters: Array, at: int) -> tuple[Any, ...]:
    one = as_uint64(letters[at]) * _MULTIPLIER
    two = as_uint64(word_at(letters, at)) * _MULTIPLIER
    three = (two ^ as_uint64(letters[at + 2])) * _MULTIPLIER
    four = (two ^ as_uint64(word_at(letters, at + 2))) * _MULTIPLIER
    six = (four ^ as_uint64(word_at(letters, at + 4))) * _MULTIPLIER
    eight = (six ^ as_uint64(word_at(letters, at + 6))) * _MULTIPLIER
    return one, two, three, four, six, eight


@inlined_step
def _head_word(hashed: Any, openings: Openings) -> Any:
    return as_uint64(hashed << as_uint64(12)) >> as_uint64(openings.head_shift & 63)


@inlined_step
def _has_head(word: Any, hashed: Any) -> Any:
    return word >> (hashed >> as_uint64(58)) & word >> (hashed >> as_uint64(52) & as_uint64(63))


@step
def add_opening(letters: Array, at: int, length: int, openings: Openings) -> None:
    if length == 1:
        openings.singles[0] |= 1 << as_int64(_single_bit(letters, at))
    bit = as_int64(_pair_bit(letters, at, openings)) if length > 1 else _ALWAYS
    openings.pairs[bit >> 5] |= 1 << (bit & 31)
    hashes = _head_hashes(letters, at)
    head = hashes[length - 1 if length <= 4 else min(length // 2 + 1, 5)]
    bits = as_uint64(1) << (head >> as_uint64(58)) | as_uint64(1) << (head >> as_uint64(52) & as_uint64(63))
    openings.heads[_head_word(hashes[0 if length < 4 else 3], openings)] |= bits


@step
def find_openings(text: Text, start: int, end: int, openings: Openings, found: Array) -> int:
    """Writes those of the positions to `found`, and gives their number.

    A loop writes down every position, and overwrites it if it has failed. That is quicker than a branch.
    """
    singles = openings.singles[0]
    for index in range(end - start):  # the compiler makes this loop take eight letters at a time
        at = start + index
        may_be_single = (text.gaps[at] & _BEFORE_SINGLE != 0) & (_has_bit(singles, _single_bit(text.letters, at)) != 0)
        bit = _pair_bit(text.letters, at, openings) * (not may_be_single) + _ALWAYS * may_be_single
        found[index] = bit * (not is_inside_run(text, at))
    paired = 0
    for at in range(start, end):
        bit, found[paired] = found[at - start], at
        paired += as_int64(_has_bit(openings.pairs[bit >> _half(5)], bit))
    count = 0
    for index in range(paired):
        at = found[count] = as_int64(found[index])
        one, two, three, four, six, eight = _head_hashes(text.letters, at)
        short, long = openings.heads[_head_word(one, openings)], openings.heads[_head_word(four, openings)]
        may_be_short = _has_head(short, one) | _has_head(short, two) | _has_head(short, three)
        count += as_int64(may_be_short | _has_head(long, four) | _has_head(long, six) | _has_head(long, eight)) & 1
    return count
