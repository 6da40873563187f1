"""Finding a descriptor, such as 第3集 or 1080p, beside a match. `tagging/descriptors.py` loads the words."""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import DIGIT, EDGE, KIND, SLASH, Text, is_inside_run
from beam_pipeline.transforms.kernels.numbers import Array, as_int64

_ANY_USE = ("before", "after", "after a whole title", "release")
# Each section has the words of these uses.
SECTIONS = (
    ("before",),
    _ANY_USE,
    _ANY_USE,
    ("after",),
    ("after a whole title",),
    ("episode",),
    ("unit",),
    ("after a year",),
    ("episode number",),
    ("format",),
    ("source",),
    ("source", "source in brackets", "domain"),
    ("particle",),
)
BEFORE, ANY_BEFORE, ANY_AFTER, AFTER, AFTER_WHOLE_TITLE, EPISODE, UNIT, AFTER_YEAR = range(8)
EPISODE_NUMBER, FORMAT, GROUP, GROUP_IN_BRACKETS, PARTICLE = range(8, len(SECTIONS))
BACKWARDS = (BEFORE, ANY_BEFORE)  # These are read from a word's end, and are stored so.
SLOTS = 1 << 15

_ANY_NUMBER = ord("0") << 8 | DIGIT  # The # of a descriptor is folded to this.
_LONGEST_NUMBER = 8
_FIRST_NUMERAL = 0x3000
_CHINESE_NUMERALS = [ord(numeral) for numeral in "零〇一二两三四五六七八九十百千"]
_IS_CHINESE_NUMERAL = np.isin(np.arange(_FIRST_NUMERAL, 0x9700), _CHINESE_NUMERALS)


class Descriptors(NamedTuple):
    """Words, ordered by the slot of their section and their first letter."""

    slot_starts: Array
    offsets: Array
    letters: Array


@inlined_step
def slot_of(section: int, letter: int) -> int:
    point = letter >> 8
    return (point * 16 + section) % SLOTS


@inlined_step
def is_numeral(letter: int) -> bool:
    offset = (letter >> 8) - _FIRST_NUMERAL
    return letter & KIND == DIGIT or (0 <= offset < len(_IS_CHINESE_NUMERAL) and _IS_CHINESE_NUMERAL[offset])


@step
def past_descriptor(text: Text, at: int, section: int, descriptors: Descriptors) -> int:
    """Gives the far edge of the longest word of the section that starts at this edge, or ends there if BACKWARDS.

    With no such word, it gives `at` itself. Only an episode's number may be the first thing past a slash.
    """
    if text.gaps[at] & SLASH and section != EPISODE_NUMBER:
        return at
    direction = -1 if section in BACKWARDS else 1
    nearest = as_int64(text.letters[at + min(direction, 0)])
    furthest = at
    # A numeral may start a word as itself, or as a word's #.
    for as_number in range(2 if is_numeral(nearest) else 1):
        slot = slot_of(section, _ANY_NUMBER if as_number else nearest)
        for word in range(descriptors.slot_starts[slot], descriptors.slot_starts[slot + 1]):
            edge = _past_word(text, at, direction, as_int64(word), descriptors)
            if abs(edge - at) > abs(furthest - at):
                furthest = edge
    return furthest


@step
def _past_word(text: Text, at: int, direction: int, word: int, descriptors: Descriptors) -> int:
    edge = at
    behind = min(direction, 0)  # The next letter is at `edge + behind`.
    for index in range(descriptors.offsets[word], descriptors.offsets[word + 1]):
        wanted = descriptors.letters[index]
        letter = as_int64(text.letters[edge + behind])
        fits = is_numeral(letter) if wanted == _ANY_NUMBER else letter == wanted
        if (edge != at and text.gaps[edge] & SLASH) or not fits:
            return at
        edge += direction
        for _ in range(_LONGEST_NUMBER - 1 if wanted == _ANY_NUMBER else 0):
            if text.gaps[edge] & EDGE or not is_numeral(as_int64(text.letters[edge + behind])):
                break
            edge += direction
    return at if is_inside_run(text, edge) else edge
