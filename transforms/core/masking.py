"""Taking users' names out of the paths and the notes that a result keeps."""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

MASK = "…"
_MOST_WORDS = 6
_WORD = re.compile(r"[^\W_]+")
_WHOLE_VALUE = re.compile(r"(?<![^/=!])[^/=!]+")  # A folder's or a file's name, or the value of a partition.
_BEFORE_A_TIME = ("year=", "month=", "day=", "hour=", "minute=", "hr=")


def name_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields every stretch of a text that may be a user's name: some whole words, or a whole name in a path.

    A number of one or two digits must be a whole name, or else every date would be taken for users.
    """
    for value in _WHOLE_VALUE.finditer(text):
        if not text.endswith(_BEFORE_A_TIME, 0, value.start()):
            yield value.span()
            yield value.start(), value.start() + len(value[0].partition(".")[0])
        words = list(_WORD.finditer(text, *value.span()))
        for place, first in enumerate(words):
            spans = ((first.start(), last.end()) for last in words[place : place + _MOST_WORDS])
            yield from (span for span in spans if span[1] - span[0] > 2 or not text[slice(*span)].isdecimal())


def names_in(texts: Iterable[str]) -> set[str]:
    """Gives all that may be a name in the texts, as it stands and without percent-escapes."""
    names = {text[start:end] for text in texts for start, end in name_spans(text)}
    return {*names, *map(unquote, names)} - {""}


def masked(text: str, is_name: Callable[[str], bool]) -> str:
    pieces = []
    copied = 0
    for start, end in sorted(name_spans(text), key=lambda span: (span[0], -span[1])):
        if start >= copied and (is_name(text[start:end]) or is_name(unquote(text[start:end]))):
            pieces += [text[copied:start], MASK]
            copied = end
    return "".join(pieces) + text[copied:]
