"""Step 1 of the rule: from a text to its letters and digits, and what stands between them."""

import unicodedata

import numpy as np

from beam_pipeline.transforms.kernels.callback import LEARN_CHARACTER, ask
from beam_pipeline.transforms.kernels.escapes import unescaped_at
from beam_pipeline.transforms.kernels.intrinsics import pointers
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel, step
from beam_pipeline.transforms.kernels.layout import (
    EDGE,
    ESCAPE,
    EXPANSION_ROOM,
    FLAGS_SHIFT,
    HANGUL,
    JAMO,
    KANA,
    KIND,
    MARK,
    PADDING,
    SEPARATOR,
    SEVERAL,
    TEXT_EDGE,
    UNSEEN,
    VARIANT,
    Characters,
    Folded,
    Text,
)
from beam_pipeline.transforms.kernels.numbers import Array, as_int64
from beam_pipeline.transforms.kernels.utf8 import utf8_at

_PERCENT = ord("%")
_NEXT_SPAN = 1 << 32 | 1  # Adding this to the span of one character gives that of the next.

_FIRST_KANA, _VOICING_MARK = 0x3040, 0x3099
_FIRST_SYLLABLE, _FIRST_INITIAL, _FIRST_VOWEL, _NO_FINAL = 0xAC00, 0x1100, 0x1161, 0x11A7
_INITIALS, _VOWELS, _FINALS = 19, 21, 28


def _voiced(kana: int, mark: str) -> int:
    composed = unicodedata.normalize("NFC", chr(kana) + mark)
    return ord(composed) if len(composed) == 1 else 0


_VOICED = np.array([[_voiced(kana, mark) for mark in "\u3099\u309a"] for kana in range(_FIRST_KANA, 0x3100)])


@kernel
def fold_all(data: Array, offsets: Array, characters: Characters, text: Text, callback: int, folded: Folded) -> None:
    """Folds each text of an Arrow array into `folded`. `text` is room for the longest of them."""
    data, characters, text = pointers((data, characters, text))
    done = 0
    for row in range(len(offsets) - 1):
        count = fold(data, as_int64(offsets[row]), as_int64(offsets[row + 1]), characters, text, 0, callback)
        for index in range(count):
            folded.letters[done + index] = text.letters[index]
            folded.gaps[done + index] = text.gaps[index]
        done += count
        folded.offsets[row + 1] = done


@step
def fold(data: Array, at: int, end: int, characters: Characters, text: Text, count: int, callback: int) -> int:
    """Folds `data[at:end]` into `text`, which has `count` positions filled. Gives the position after its letters."""
    place = 0  # In the original text, in characters.
    gap = TEXT_EDGE
    while at < end:
        if data[at] != _PERCENT:  # One escape is usually followed by another.
            at, place, count, gap = _fold_regular(data, at, end, characters.symbols, text, place, count, gap)
            if at >= end:
                break
        point, size = utf8_at(data, at)
        symbol = _symbol_of(point, characters, callback)
        width = 1
        if symbol & KIND == ESCAPE:
            escaped, escape_size = unescaped_at(data, at, end)
            if escape_size:
                point = escaped
                size = width = escape_size
                symbol = _symbol_of(point, characters, callback)
        if symbol & KIND >= SEPARATOR or symbol & KIND == ESCAPE:
            count, gap = _put(symbol, text, count, gap, place << 32 | (place + width))
        else:
            count, gap = _put_irregular(symbol, point, characters, text, count, gap, place, place + width)
        at += size
        place += width
    for index in range(count, count + PADDING):
        text.letters[index] = 0
        text.gaps[index] = gap | TEXT_EDGE
    return count


@step
def _fold_regular(
    data: Array, at: int, end: int, symbols: Array, text: Text, place: int, count: int, gap: int
) -> tuple[int, int, int, int]:
    """Folds up to the first character that needs more than a look-up. Nearly all of a text passes through here."""
    span = place << 32 | (place + 1)
    while at < end:
        point, size = utf8_at(data, at)
        symbol = as_int64(symbols[point])
        if symbol & KIND < SEPARATOR:
            break
        count, gap = _put(symbol, text, count, gap, span)
        at += size
        span += _NEXT_SPAN
    return at, span >> 32, count, gap


@inlined_step
def _symbol_of(point: int, characters: Characters, callback: int) -> int:
    if characters.symbols[point] == UNSEEN:
        ask(callback, LEARN_CHARACTER, point, 0)
    return as_int64(characters.symbols[point])


@inlined_step
def _put(symbol: int, text: Text, count: int, gap: int, span: int) -> tuple[int, int]:
    """Writes one symbol, and gives the new count and the flags that wait for the next letter.

    A separator is written too, and the next letter overwrites it. That is quicker than a branch.
    """
    gap |= symbol >> FLAGS_SHIFT
    text.letters[count] = symbol
    text.gaps[count] = gap
    text.spans[count] = span
    is_letter = as_int64(symbol & KIND > SEPARATOR)
    flags_to_keep = is_letter - 1  # A letter uses the flags up, so this has no bit. After a separator it has all.
    return count + is_letter, gap & flags_to_keep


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
        last = count - 1
        composed = 0 if gap & EDGE else _composed(as_int64(text.letters[last]) >> 8, symbol >> 8)
        if kind == JAMO and not composed:
            return _put((symbol & ~KIND) | HANGUL, text, count, gap, start << 32 | end)
        if composed:
            text.letters[last] = composed
        if not gap & EDGE:
            start_of_last = text.spans[last] >> 32
            text.spans[last] = start_of_last << 32 | end
            text.gaps[last] |= 0 if composed else VARIANT
    return count, gap


@step
def _composed(first: int, second: int) -> int:
    """Joins a kana to its voicing mark, or the parts of a Hangul syllable, which macOS stores apart.

    It gives the letter that they make, or 0 if they make none.
    """
    if 0 <= first - _FIRST_KANA < len(_VOICED) and 0 <= second - _VOICING_MARK < 2:
        voiced = as_int64(_VOICED[first - _FIRST_KANA, second - _VOICING_MARK])
        return (voiced << 8 | KANA) if voiced else 0
    initial = first - _FIRST_INITIAL
    vowel = second - _FIRST_VOWEL
    if 0 <= initial < _INITIALS and 0 <= vowel < _VOWELS:
        return (_FIRST_SYLLABLE + (initial * _VOWELS + vowel) * _FINALS) << 8 | HANGUL
    syllable = first - _FIRST_SYLLABLE
    final = second - _NO_FINAL
    lacks_final = 0 <= syllable < _INITIALS * _VOWELS * _FINALS and syllable % _FINALS == 0
    if lacks_final and 0 < final < _FINALS:
        return (first + final) << 8 | HANGUL
    return 0
