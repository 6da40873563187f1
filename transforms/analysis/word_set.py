"""A set of words that can be looked for in texts, all at once."""

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, read_only
from beam_pipeline.transforms.kernels.word_sets import NO_WORD, Words, add_words, find_new_words

_BLOOM_BITS_PER_CHARACTER = 8


class WordSet:
    """It holds only flat arrays, so workers can map it from a staged file. A word's number is its place in `words`."""

    def __init__(self, words: pa.Array) -> None:
        data, offsets = bytes_and_offsets(words)
        self._data = data
        self.longest = int(np.diff(offsets).max(initial=0))  # In bytes.
        self._offsets = offsets
        self._slots = np.full(2 << len(words).bit_length(), NO_WORD, np.int32)
        characters = int(np.count_nonzero(data & 0xC0 != 0x80))
        self._bloom = np.zeros(1 << (characters * _BLOOM_BITS_PER_CHARACTER // 64).bit_length(), np.uint64)
        self.firsts = np.empty(len(words), np.int32)  # Of equal words, only the first is ever found.
        add_words(self.for_kernels()._replace(slots=self._slots, bloom=self._bloom), self.firsts)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> str:
        return self._data[self._offsets[number] : self._offsets[number + 1]].tobytes().decode()

    def take(self, numbers: Array) -> pa.Array:
        buffers = map(pa.py_buffer, (self._offsets, self._data))
        return pa.StringArray.from_buffers(len(self), *buffers).take(numbers)

    def for_kernels(self) -> Words:
        data, offsets, slots, bloom = map(read_only, (self._data, self._offsets, self._slots, self._bloom))
        return Words(data, offsets, slots, len(slots) - 1, bloom, len(bloom) - 1)

    def room_for_one_start(self) -> Array:
        """Gives room for all the words that can start in one place."""
        return np.empty(self.longest + 1, np.int32)


class WordFinder:
    """Gives each word of a set once: for the first text that holds it."""

    def __init__(self, word_set: WordSet, is_wanted: Array) -> None:
        self._words = word_set.for_kernels()
        self._found = word_set.room_for_one_start()
        self._is_known = np.logical_not(is_wanted).view(np.uint8)
        self._new_words = np.empty(len(word_set), np.int32)

    def new_words_in(self, text: str) -> list[int]:
        count = find_new_words(utf8_of(text), self._words, self._found, self._is_known, self._new_words)
        numbers: list[int] = self._new_words[:count].tolist()
        return numbers


def utf8_of(text: str) -> Array:
    """A lone surrogate becomes one `?`, which keeps the places of the other characters."""
    return np.frombuffer(text.encode(errors="replace"), np.uint8)
