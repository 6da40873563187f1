"""What an analyzer is, and what the pipeline asks of one."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Protocol

Entry = tuple[str, int | None]  # A word of a dictionary, and its frequency if one is given.


class Analyzer(Protocol):
    """Turns a text into tokens. Each worker builds its own, with no arguments.

    It may also have `add_word(word, frequency)`, which is called for each entry of the user dictionary and each
    keyword (whose frequency is None) before the first text. If its attribute `emits_punctuation` is true, its tokens
    that have no letter or digit are dropped, unless `keep_punctuation` is given.
    """

    def tokenize(self, text: str) -> Iterable[str]: ...


AnalyzerChoice = str | Callable[[], Analyzer] | Analyzer  # A name, a class or an instance.


def add_entries(analyzer: Analyzer, entries: Iterable[Entry]) -> None:
    add_word = getattr(analyzer, "add_word", None)
    if add_word:
        for word, frequency in entries:
            add_word(word, frequency)


def cuts_in(chinese: str, analyzer: Analyzer) -> Iterable[int]:
    """Gives the offsets at which the analyzer's tokens start or end, in a run of Chinese characters."""
    segment = getattr(analyzer, "segment", None)
    if segment:
        return accumulate(map(len, segment(chinese)))
    cuts: list[int] = []
    start = -1
    end = 0
    for token in filter(None, analyzer.tokenize(chinese)):
        # Tokens follow one another, overlap (bigrams), or leave something out (stop words).
        position = end if chinese.startswith(token, end) else chinese.find(token, start + 1)
        if position >= 0:
            start = position
            end = position + len(token)
            cuts += (start, end)
    return cuts
