"""Step 1 of the rule: from a text to its letters and digits, and what stands between them."""

import unicodedata
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.compiling import (
    Helper,
    as_int64,
    ask,
    inlined_step,
    kernel,
    pointers,
    step,
    utf8_at,
)
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets
from beam_pipeline.transforms.tagging.characters import (
    CHARACTERS,
    EDGE,
    ESCAPE,
    EXPANSION_ROOM,
    FLAGS_SHIFT,
    HANGUL,
    JAMO,
    KANA,
    KIND,
    MARK,
    MOST_LETTERS,
    SEPARATOR,
    SEVERAL,
    TEXT_EDGE,
    UNSEEN,
    VARIANT,
    Characters,
    learn,
)
from beam_pipeline.transforms.tagging.escapes import unescaped_at

# The questions that compiled code puts to Python.
LEARN_CHARACTER, SEGMENT_CHINESE, IS_INITIAL = range(3)
# Zeros follow the last letter, so that a step may look ahead without knowing where the text ends.
PADDING = 3
LOOK_AHEAD = 8  # the filters read this many positions, whatever is in them
# Short texts are searched together, as many as fit in this many positions. A long one is searched a block at a time.
BLOCK = 4096
_PERCENT = ord("%")
_NEXT_SPAN = 1 << 32 | 1  # from the span of one character to that of the next

_FIRST_KANA, _VOICING_MARK = 0x3040, 0x3099
_VOICED = np.array(
    [
        [
            ord(both) if len(both := unicodedata.normalize("NFC", chr(kana) + mark)) == 1 else 0
            for mark in "\u3099\u309a"
        ]
        for kana in range(_FIRST_KANA, 0x3100)
    ]
)
_FIRST_SYLLABLE, _FIRST_INITIAL, _FIRST_VOWEL, _NO_FINAL = 0xAC00, 0x1100, 0x1161, 0x11A7
_INITIALS, _VOWELS, _FINALS = 19, 21, 28


class Text(NamedTuple):
    """Room for one folded text. A "position" is an index into these."""

    letters: Array  # symbols
    gaps: Array  # the flags of what stands before each letter, and after the last
    spans: Array  # each letter's `start << 32 | end` in the original text, in characters

    @classmethod
    def with_room_for(cls, size: int) -> "Text":
        """For a text of this many bytes."""
        room = most_positions(size) + LOOK_AHEAD
        # A step may also look at the place before the first letter.
        return cls(*(np.zeros(1 + room, kind)[1:] for kind in (np.uint32, np.uint16, np.int64)))


@inlined_step
def most_positions(size: int) -> int:
    """That a text of this many bytes can take up. The characters that fold to the most letters have three."""
    return size * MOST_LETTERS // 3 + PADDING + 1


@step
def fold(data: Array, at: int, end: int, characters: Characters, text: Text, count: int, helper: int) -> int:
    """Folds `data[at:end]` into `text`, which has `count` positions filled. Gives the position after its letters."""
    place, gap = 0, TEXT_EDGE
    while at < end:
        if data[at] != _PERCENT:  # one escape is usually followed by another
            at, place, count, gap = _fold_regular(data, at, end, characters.symbols, text, place, count, gap)
            if at >= end:
                break
        point, size = utf8_at(data, at)
        symbol, width = _symbol_of(point, characters, helper), 1
        if symbol & KIND == ESCAPE:
            escaped, escape_size = unescaped_at(data, at, end)
            if escape_size:
                point, size, width = escaped, escape_size, escape_size
                symbol = _symbol_of(point, characters, helper)
        if symbol & KIND >= SEPARATOR or symbol & KIND == ESCAPE:
            count, gap = _put(symbol, text, count, gap, place << 32 | place + width)
        else:
            count, gap = _put_irregular(symbol, point, characters, text, count, gap, place, place + width)
        at, place = at + size, place + width
    for index in range(count, count + PADDING):
        text.letters[index], text.gaps[index] = 0, gap | TEXT_EDGE
    return count


@step
def _fold_regular(
    data: Array, at: int, end: int, symbols: Array, text: Text, place: int, count: int, gap: int
) -> tuple[int, int, int, int]:
    """Up to the first character that needs more than a look-up. Nearly all of a text passes through here."""
    span = place << 32 | place + 1
    while at < end:
        point, size = utf8_at(data, at)
        symbol = as_int64(symbols[point])
        if symbol & KIND < SEPARATOR:
            break
        count, gap = _put(symbol, text, count, gap, span)
        at, span = at + size, span + _NEXT_SPAN
    return at, span >> 32, count, gap


@inlined_step
def _symbol_of(point: int, characters: Characters, helper: int) -> int:
    if characters.symbols[point] == UNSEEN:
        ask(helper, LEARN_CHARACTER, point, 0)
    return as_int64(characters.symbols[point])


@inlined_step
def _put(symbol: int, text: Text, count: int, gap: int, span: int) -> tuple[int, int]:
    """A separator is written too, and the next letter overwrites it. That is quicker than a branch."""
    gap |= symbol >> FLAGS_SHIFT
    text.letters[count], text.gaps[count], text.spans[count] = symbol, gap, span
    is_letter = as_int64(symbol & KIND > SEPARATOR)
    return count + is_letter, gap & is_letter - 1


@step
def _put_irregular(
    symbol: int, point: int, characters: Characters, text: Text, count: int, gap: int, start: int, end: int
) -> tuple[int, int]:
    """An invisible character leaves no trace, and an accent only lengthens its letter's span."""
    kind = symbol & KIND
    if kind == SEVERAL:
        index = point * EXPANSION_ROOM
        while characters.expansions[index]:
            count, gap = _put(as_int64(characters.expansions[index]), text, count, gap, start << 32 | end)
            index += 1
    elif kind in (MARK, JAMO):
        composed = 0 if gap & EDGE else _composed(as_int64(text.letters[count - 1]) >> 8, symbol >> 8)
        if kind == JAMO and not composed:
            return _put(symbol & ~KIND | HANGUL, text, count, gap, start << 32 | end)
        if composed:
            text.letters[count - 1] = composed
        if not gap & EDGE:
            text.spans[count - 1] = text.spans[count - 1] >> 32 << 32 | end
            text.gaps[count - 1] |= 0 if composed else VARIANT
    return count, gap


@step
def _composed(first: int, second: int) -> int:
    """The symbol of a kana with its voicing mark, or of a Hangul syllable, which macOS stores apart. Otherwise 0."""
    if 0 <= first - _FIRST_KANA < len(_VOICED) and 0 <= second - _VOICING_MARK < 2:
        voiced = as_int64(_VOICED[first - _FIRST_KANA, second - _VOICING_MARK])
        return voiced << 8 | KANA if voiced else 0
    initial, vowel, syllable = first - _FIRST_INITIAL, second - _FIRST_VOWEL, first - _FIRST_SYLLABLE
    if 0 <= initial < _INITIALS and 0 <= vowel < _VOWELS:
        return (_FIRST_SYLLABLE + (initial * _VOWELS + vowel) * _FINALS) << 8 | HANGUL
    if 0 <= syllable < _INITIALS * _VOWELS * _FINALS and syllable % _FINALS == 0 and 0 < second - _NO_FINAL < _FINALS:
        return (first + second - _NO_FINAL) << 8 | HANGUL
    return 0


@kernel
def _fold_all(data: Array, offsets: Array, characters: Characters, text: Text, helper: int, folded: "Folded") -> None:
    (data, characters, text), done = pointers((data, characters, text)), 0
    for row in range(len(offsets) - 1):
        for index in range(fold(data, as_int64(offsets[row]), as_int64(offsets[row + 1]), characters, text, 0, helper)):
            folded.letters[done], folded.gaps[done] = text.letters[index], text.gaps[index]
            done += 1
        folded.offsets[row + 1] = done


class Folded(NamedTuple):
    """Many folded texts, end to end."""

    letters: Array
    gaps: Array
    offsets: Array

    @classmethod
    def of(cls, texts: pa.Array) -> "Folded":
        """`texts` is a string array without nulls."""
        data, offsets = kernel_input(texts)
        text, helper = Text.with_room_for(int(np.diff(offsets).max(initial=0))), Helper(_learn)
        folded = cls(*Text.with_room_for(len(data))[:2], np.zeros(len(offsets), np.int64))
        _fold_all(data, offsets, CHARACTERS, text, helper.address, folded)
        helper.raise_any_failure()
        return cls(folded.letters[: folded.offsets[-1]], folded.gaps[: folded.offsets[-1]], folded.offsets)

    def keys(self) -> pa.Array:
        letters = spelt(self.letters)
        return pa.array([letters[start:end] for start, end in pairwise(self.offsets.tolist())], pa.string())


def _learn(question: int, point: int, unused: int) -> int:
    learn(point)
    return 0


def keys_of(texts: pa.Array) -> pa.Array:
    """The folded form of each text, without its separators."""
    return Folded.of(texts).keys()


def kernel_input(texts: pa.Array) -> tuple[Array, Array]:
    """Always of the same types, as a kernel is compiled again for any other."""
    data, offsets = bytes_and_offsets(texts)
    data.flags.writeable = False
    return data, offsets


def spelt(letters: Array) -> str:
    return (letters >> 8).tobytes().decode("utf-32-le")
