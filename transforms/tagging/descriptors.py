"""The words of descriptors.txt, and finding them beside a match."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.compiling import as_int64, inlined_step, step
from beam_pipeline.transforms.core.arrays import Array, offsets_of
from beam_pipeline.transforms.tagging.characters import DIGIT, EDGE, HAN, KIND, SLASH
from beam_pipeline.transforms.tagging.folding import Folded, Text

SECTIONS = ("before", "after", "after a whole title", "episode", "unit", "after a year")
BEFORE, AFTER, AFTER_WHOLE_TITLE, EPISODE, UNIT, AFTER_YEAR = range(len(SECTIONS))

_NUMBER = ord("0") << 8 | DIGIT  # what # is folded to
_LONGEST_NUMBER = 8
_IS_CHINESE_NUMERAL = np.isin(np.arange(0x3000, 0x9700), [ord(numeral) for numeral in "零〇一二两三四五六七八九十百千"])
_SLOTS = 1 << 14


class Descriptors(NamedTuple):
    """Words, ordered by the slot of their section and their first letter. Those of BEFORE are stored backwards."""

    slot_starts: Array
    offsets: Array
    letters: Array


def patterns() -> dict[str, list[str]]:
    """The words of each section, with their alternatives spelt out."""
    content = re.sub("//.*", "", Path(__file__).with_name("descriptors.txt").read_text(encoding="utf-8"))
    sections = re.findall(r"\[(.*)\]([^\[]*)", content)
    return {name: [word for pattern in body.split() for word in _spelt_out(pattern)] for name, body in sections}


def _spelt_out(pattern: str) -> Iterator[str]:
    if not (choice := re.search("{(.*?)}", pattern)):
        yield pattern
        return
    for one in choice[1].split(","):
        yield from _spelt_out(pattern[: choice.start()] + one + pattern[choice.end() :])


@functools.cache
def load_descriptors() -> Descriptors:
    listed = [(SECTIONS.index(name), word) for name, words in patterns().items() for word in words]
    folded = Folded.of(pa.array([word.replace("#", "0") for _, word in listed]))
    spellings = np.split(folded.letters, folded.offsets[1:-1])
    words = [one[::-1] if section == BEFORE else one for (section, _), one in zip(listed, spellings, strict=True)]
    slots = np.array([_slot(section, int(word[0])) for (section, _), word in zip(listed, words, strict=True)])
    words = [words[index] for index in np.argsort(slots)]
    slot_starts = offsets_of(np.bincount(slots, minlength=_SLOTS)).astype(np.int16)
    return Descriptors(slot_starts, offsets_of(np.array(list(map(len, words)))), np.concatenate(words))


@inlined_step
def _slot(section: int, letter: int) -> int:
    return ((letter >> 8) * 8 + section) % _SLOTS


@inlined_step
def is_inside_run(text: Text, at: int) -> bool:
    """Whether an edge before this position would split a run of Latin letters, or of digits."""
    script = text.letters[at] & KIND
    return bool((text.gaps[at] & EDGE == 0) & (script < HAN) & (script == text.letters[at - 1] & KIND))


@inlined_step
def _is_numeral(letter: int) -> bool:
    offset = (letter >> 8) - 0x3000
    return letter & KIND == DIGIT or (0 <= offset < len(_IS_CHINESE_NUMERAL) and _IS_CHINESE_NUMERAL[offset])


@step
def past_descriptor(text: Text, at: int, section: int, descriptors: Descriptors) -> int:
    """The far edge of the longest word of the section that starts at this edge, or for BEFORE ends there.

    With no such word, it is `at` itself.
    """
    if text.gaps[at] & SLASH:
        return at
    furthest, nearest = at, as_int64(text.letters[at - 1 if section == BEFORE else at])
    for as_number in range(2 if _is_numeral(nearest) else 1):
        slot = _slot(section, _NUMBER if as_number else nearest)
        for word in range(descriptors.slot_starts[slot], descriptors.slot_starts[slot + 1]):
            edge = _past_word(text, at, -1 if section == BEFORE else 1, as_int64(word), descriptors)
            if abs(edge - at) > abs(furthest - at):
                furthest = edge
    return furthest


@step
def _past_word(text: Text, at: int, direction: int, word: int, descriptors: Descriptors) -> int:
    edge, behind = at, min(direction, 0)  # the next letter is at `edge + behind`
    for index in range(descriptors.offsets[word], descriptors.offsets[word + 1]):
        wanted, letter = descriptors.letters[index], as_int64(text.letters[edge + behind])
        if text.gaps[edge] & SLASH or not (_is_numeral(letter) if wanted == _NUMBER else letter == wanted):
            return at
        edge += direction
        for _ in range(_LONGEST_NUMBER - 1 if wanted == _NUMBER else 0):
            if text.gaps[edge] & EDGE or not _is_numeral(as_int64(text.letters[edge + behind])):
                break
            edge += direction
    return at if is_inside_run(text, edge) else edge
