"""Dictionary entries that no segmenter keeps whole, such as `Running Man`, are cut out before it sees the text."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.analysis.word_set import WordSet, utf8_of
from beam_pipeline.transforms.core.arrays import Array, lists_of
from beam_pipeline.transforms.kernels.word_sets import CHARACTERS_WITH_KINDS, find_phrases

_LETTER, _DIGIT = 1, 2
_END_OF_ALPHABETS = 0x530  # Latin, Greek and Cyrillic come before this.


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # That is the one character whose lower case is longer.


@functools.cache
def _kinds() -> Array:
    """A phrase may not start or end inside a run of letters of an alphabet, or of digits."""
    characters = np.arange(CHARACTERS_WITH_KINDS, dtype=np.uint32).view("U1")
    kinds = np.where(np.strings.isdigit(characters), _DIGIT, 0).astype(np.uint8)
    kinds[np.flatnonzero(np.strings.isalpha(characters[:_END_OF_ALPHABETS]))] = _LETTER
    return kinds


class PhraseJoiner:
    """Finds phrases in any letter case, leftmost and then longest. None may hold a line feed."""

    def __init__(self, phrases: pa.Array) -> None:
        phrases = phrases.filter(pc.greater(pc.utf8_length(phrases), 1))
        # Arrow's lower case differs from Python's for a few letters, so Python lowers them all, as one text.
        lines = pc.binary_join(lists_of(np.array([len(phrases)]), phrases), "\n")[0].as_py()
        word_set = WordSet(pc.split_pattern(pa.array([_lower(lines)]), "\n").flatten())
        self._words = word_set.for_kernels()
        self._found = word_set.room_for_one_start()

    def tokenize(self, text: str, tokenize_rest: Callable[[str], Iterable[str]]) -> Iterator[str]:
        edges = np.empty(len(text), np.int32)
        count = find_phrases(utf8_of(_lower(text)), self._words, self._found, _kinds(), edges)
        done = 0
        for start, end in zip(edges[0:count:2].tolist(), edges[1:count:2].tolist(), strict=True):
            yield from tokenize_rest(text[done:start])
            yield text[start:end]
            done = end
        yield from tokenize_rest(text[done:])
