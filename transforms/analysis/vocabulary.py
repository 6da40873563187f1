"""The Chinese words of a keyword table, and how an analyzer learns them.

An analyzer gets every word through `add_word`. For a million words that takes each worker seconds, and hundreds of
megabytes. So our own jieba learns a word of a large table only when a text holds it, and still cuts every text exactly
as if it had learnt them all: each word comes with the frequency that it would have got then.
"""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.analysis.protocol import Analyzer, Entry, add_entries
from beam_pipeline.transforms.analysis.word_set import WordFinder, WordSet
from beam_pipeline.transforms.core.arrays import Array, flat, mask_of, stable_order
from beam_pipeline.transforms.kernels.frequencies import UNKNOWN, Routes, teach

# Up to this many, teaching them all is quicker than working their frequencies out.
MOST_TAUGHT_AT_ONCE = 100_000
# No run of Chinese holds this word. It has the frequencies of all the words that are still to be learnt.
_STAND_IN = "\uffff\uffff"


def jiebas_dictionary() -> pa.Table:
    """Gives the columns `word`, `frequency` and `kind`. The Rust engine has the same words built in."""
    import pyarrow.csv

    spec = importlib.util.find_spec("jieba")
    return pyarrow.csv.read_csv(
        Path(spec.origin if spec and spec.origin else "").with_name("dict.txt"),
        pyarrow.csv.ReadOptions(column_names=["word", "frequency", "kind"], use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
    )


class Vocabulary:
    """`earlier` are the entries of a user's dictionary, which the analyzer has learnt before these words."""

    def __init__(self, words: pa.Array, earlier: Sequence[Entry] = ()) -> None:
        words = _short_words_first(words)
        self._lessons = _WordFrequencies(words, earlier) if len(words) > MOST_TAUGHT_AT_ONCE else None
        self._words = None if self._lessons else words

    def load_into(self, analyzer: Analyzer) -> Analyzer:
        """Gives the analyzer to use from now on."""
        # A subclass may do anything in its add_word, so only the class that says so itself learns on demand.
        if self._lessons and vars(type(analyzer)).get("learns_on_demand"):
            return _LearningOnDemand(analyzer, self._lessons)
        if hasattr(analyzer, "add_word"):
            words = self._lessons.words() if self._lessons else self._words
            add_entries(analyzer, ((word, None) for word in flat(words).to_pylist()))
        return analyzer


def _short_words_first(words: pa.Array) -> pa.Array:
    """Gives each word once. A long word's frequency is chosen to beat the short ones inside it, so they come first."""
    words = words.sort()
    is_first = np.ones(len(words), bool)
    is_first[1:] = mask_of(pc.not_equal(words[1:], words[:-1]))
    firsts = np.flatnonzero(is_first)
    return words.take(firsts.take(stable_order(pc.utf8_length(words).to_numpy().take(firsts))))


def compile_word_frequencies() -> None:
    """Calls the kernels that only a large table needs, for `precompile.py`."""
    lessons = _WordFrequencies(pa.array(["跑男"]), [])
    WordFinder(lessons.word_set, lessons.increases > 0).new_words_in("跑男")


class _WordFrequencies:
    """jieba's words and ours in one set, with the frequency that each has in the end."""

    def __init__(self, words: pa.Array, earlier: Sequence[Entry]) -> None:
        dictionary = jiebas_dictionary()
        parts = [flat(dictionary["word"]), pa.array([word for word, _ in earlier], pa.string()), words]
        self.word_set = WordSet(pa.concat_arrays(parts))
        built_in, of_user, self._ours = np.split(self.word_set.firsts, np.cumsum([len(part) for part in parts[:-1]]))
        self.frequencies = np.full(len(self.word_set), UNKNOWN, np.int64)
        self.frequencies[built_in] = dictionary["frequency"].to_numpy()

        self._teach(of_user, np.array([UNKNOWN if given is None else given for _, given in earlier], np.int64))
        before = np.maximum(self.frequencies, 0)
        self._teach(self._ours, np.full(len(words), UNKNOWN, np.int64))
        self.increases = np.maximum(self.frequencies, 0) - before

    def words(self) -> pa.Array:
        return self.word_set.take(self._ours)

    def _teach(self, numbers: Array, given: Array) -> None:
        room = self.word_set.longest + 1
        scratch = (np.zeros(room), np.zeros(room, np.int64), np.zeros(room, np.int64))
        routes = Routes(*scratch, self.word_set.room_for_one_start())
        total = int(self.frequencies.sum(where=self.frequencies != UNKNOWN))
        teach(numbers, given, self.word_set.for_kernels(), self.frequencies, total, routes)


class _LearningOnDemand:
    """A cut depends only on the words that stand in the text, and on the sum of all frequencies."""

    emits_punctuation = True

    def __init__(self, analyzer: Any, lessons: _WordFrequencies) -> None:
        self._analyzer = analyzer
        self._lessons = lessons
        self._finder = WordFinder(lessons.word_set, lessons.increases > 0)
        self._still_to_learn = int(lessons.increases.sum())
        analyzer.add_word(_STAND_IN, self._still_to_learn)

    def tokenize(self, text: str) -> Any:
        self._learn_words_of(text)
        return self._analyzer.tokenize(text)

    def segment(self, chinese: str) -> Any:
        self._learn_words_of(chinese)
        return self._analyzer.segment(chinese)

    def _learn_words_of(self, text: str) -> None:
        lessons = self._lessons
        numbers = self._finder.new_words_in(text)
        for number in numbers:
            self._analyzer.add_word(lessons.word_set[number], lessons.frequencies.item(number))
            self._still_to_learn -= lessons.increases.item(number)
        if numbers:
            self._analyzer.add_word(_STAND_IN, self._still_to_learn)
