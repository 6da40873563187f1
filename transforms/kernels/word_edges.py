"""Where the analyzer cuts a run of Chinese. It is slow, so its answers about short runs are remembered."""

import numpy as np

from beam_pipeline.transforms.kernels.callback import SEGMENT_CHINESE, ask
from beam_pipeline.transforms.kernels.hashing import EMPTY_HASH, extended
from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import ASKED, BLOCK, CUT, EDGE, HAN, KIND, Text
from beam_pipeline.transforms.kernels.numbers import Array, as_int64, as_uint64

_MARGIN = 200
# A title comes again in each of its episodes, and for each user. A slot holds one run: its length, its cuts as bits,
# and its letters.
_SLOTS, _SLOT_SIZE = 1 << 13, 32
_LENGTH, _CUTS, _LETTERS = range(3)


def room_for_answers() -> Array:
    return np.zeros(_SLOTS * _SLOT_SIZE, np.uint32)


@inlined_step
def is_between_chinese(text: Text, at: int) -> bool:
    return not text.gaps[at] & EDGE and text.letters[at] & KIND == HAN and text.letters[at - 1] & KIND == HAN


@step
def mark_cuts_around(text: Text, at: int, callback: int, answers: Array) -> None:
    """Flags the analyzer's cuts in the run of Chinese at this position.

    Of a very long run, the analyzer sees one block and a margin at a time.
    """
    block = at - at % BLOCK
    start, end = at, at
    while start > block - _MARGIN and is_between_chinese(text, start):
        start -= 1
    while end < block + BLOCK + _MARGIN and is_between_chinese(text, end):
        end += 1
    if end - start <= _SLOT_SIZE - _LETTERS:
        _mark_cuts_in_short_run(text, start, end, callback, answers)
    else:
        ask(callback, SEGMENT_CHINESE, start, end)
    for index in range(start + 1, end):
        if block <= index < block + BLOCK:
            text.gaps[index] |= ASKED
        elif not text.gaps[index] & ASKED:
            text.gaps[index] &= ~CUT


@step
def _mark_cuts_in_short_run(text: Text, start: int, end: int, callback: int, answers: Array) -> None:
    length = end - start
    hashed = EMPTY_HASH
    for at in range(start, end):
        hashed = extended(hashed, as_int64(text.letters[at]))
    slot = as_int64(hashed >> as_uint64(32)) % _SLOTS * _SLOT_SIZE
    is_known = answers[slot + _LENGTH] == length
    for index in range(length):
        is_known &= answers[slot + _LETTERS + index] == text.letters[start + index]
    if is_known:
        for index in range(1, length):
            is_cut = (answers[slot + _CUTS] >> index) & 1
            text.gaps[start + index] |= CUT * is_cut
    elif ask(callback, SEGMENT_CHINESE, start, end):  # The answer is 0 if the analyzer failed.
        answers[slot + _LENGTH], answers[slot + _CUTS] = length, 0
        for index in range(length):
            answers[slot + _LETTERS + index] = text.letters[start + index]
            answers[slot + _CUTS] |= as_int64(text.gaps[start + index] & CUT != 0) << index
