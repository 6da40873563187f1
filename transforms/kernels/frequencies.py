"""The frequencies that jieba's Rust engine would give to words, if it were taught them one after another.

A new word gets the least frequency that keeps it whole: just above that of the best way to cut it up. So each depends
on the words before it, and on the sum of all frequencies so far. A test holds this to the engine's own answers.
"""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.kernels.intrinsics import pointers
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel, step
from beam_pipeline.transforms.kernels.numbers import Array, as_int64
from beam_pipeline.transforms.kernels.utf8 import utf8_at
from beam_pipeline.transforms.kernels.word_sets import Words, fetch_parts_of, size_of, words_at

UNKNOWN = -1  # The frequency of a word that has not been taught yet, or for which none is given.


class Routes(NamedTuple):
    """Room for the best way to cut the rest of a word, from each of its bytes."""

    scores: Array  # The logarithm of its probability.
    sizes: Array  # The bytes of its first piece.
    frequencies: Array  # The frequency of that piece.
    found: Array


@kernel
def teach(lessons: Array, given: Array, words: Words, frequencies: Array, total: int, routes: Routes) -> None:
    """Gives each word of `lessons` its frequency, in turn. `total` is the sum of all frequencies before."""
    words, frequencies, routes = pointers((words, frequencies, routes))
    for index in range(len(lessons)):
        word = as_int64(lessons[index])
        fetch_parts_of(as_int64(lessons[min(index + 1, len(lessons) - 1)]), words)
        before = frequencies[word]
        if given[index] == UNKNOWN:
            frequencies[word] = max(_least_to_stay_whole(word, words, frequencies, total, routes), before)
        else:
            frequencies[word] = given[index]
        total += frequencies[word] - max(before, 0)


@step
def _least_to_stay_whole(word: int, words: Words, frequencies: Array, total: int, routes: Routes) -> int:
    log_total = np.log(float(total))
    _find_routes(word, words, frequencies, log_total, routes)
    score = 0.0
    at = 0
    while at < size_of(word, words):
        score = score + np.log(float(routes.frequencies[at])) - log_total
        at += routes.sizes[at]
    return as_int64(np.exp(score + log_total)) + 1


@step
def _find_routes(word: int, words: Words, frequencies: Array, log_total: float, routes: Routes) -> None:
    """Works back from the word's end. Of two equal routes, the one with the longer first piece wins."""
    start = as_int64(words.offsets[word])
    run_end = size_of(word, words)
    routes.scores[run_end] = 0.0
    for at in range(run_end - 1, -1, -1):
        if words.data[start + at] & 0xC0 == 0x80:
            continue
        point, size = utf8_at(words.data, start + at)
        is_chinese = _is_chinese(point)
        # A character that starts no word is a piece of its own, with a frequency of 1.
        best = -log_total + routes.scores[at + size]
        routes.sizes[at] = size
        routes.frequencies[at] = 1
        has_piece = False
        end = run_end if is_chinese else at + size
        for index in range(words_at(words.data, start + at, start + end, words, routes.found)):
            piece = as_int64(routes.found[index])
            if frequencies[piece] == UNKNOWN:
                continue
            score = np.log(float(frequencies[piece])) - log_total + routes.scores[at + size_of(piece, words)]
            if score >= best or not has_piece:
                best = score
                routes.sizes[at] = size_of(piece, words)
                routes.frequencies[at] = frequencies[piece]
                has_piece = True
        # The engine cuts each run of Chinese by itself.
        routes.scores[at] = best if is_chinese else 0.0
        run_end = run_end if is_chinese else at


@inlined_step
def _is_chinese(point: int) -> bool:
    is_in_first_plane = 0x4E00 <= point <= 0x9FFF or 0x3400 <= point <= 0x4DBF or 0xF900 <= point <= 0xFAFF
    return (
        is_in_first_plane or 0x20000 <= point <= 0x2A6DF or 0x2A700 <= point <= 0x2EBEF or 0x2F800 <= point <= 0x2FA1F
    )
