"""Dictionary entries that no segmenter keeps whole, such as `Running Man`, are cut out before it sees the text."""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # That is the one character whose lower case is longer.


def _splits_word(text: str, at: int) -> bool:
    """Says whether an edge here falls inside a run of Latin, Greek or Cyrillic letters, or of digits."""
    pair = text[at - 1 : at + 1] if 0 < at < len(text) else ""
    return pair.isdigit() or (pair.isalpha() and max(pair) < "\u0530")


class Phrases:
    """Finds phrases in any letter case, leftmost and then longest."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {_lower(phrase) for phrase in phrases if len(phrase) > 1}
        lengths: dict[str, set[int]] = {}
        for phrase in self._phrases:
            lengths.setdefault(phrase[:2], set()).add(len(phrase))
        self._lengths = {start: sorted(sizes, reverse=True) for start, sizes in lengths.items()}

    def __bool__(self) -> bool:
        return bool(self._phrases)

    def tokenize(self, text: str, tokenize_rest: Callable[[str], Iterable[str]]) -> Iterator[str]:
        lower = _lower(text)
        done = 0
        # These iterators look up every pair of characters without a loop in Python.
        pairs = map(operator.add, lower, lower[1:])
        may_start_phrase = map(self._lengths.__contains__, pairs)
        for start in compress(count(), may_start_phrase):
            if start < done or _splits_word(lower, start):
                continue
            for length in self._lengths[lower[start : start + 2]]:
                end = start + length
                if end <= len(text) and lower[start:end] in self._phrases and not _splits_word(lower, end):
                    yield from tokenize_rest(text[done:start])
                    yield text[start:end]
                    done = end
                    break
        yield from tokenize_rest(text[done:])
