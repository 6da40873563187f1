"""What one character folds to, and the rewriting of the few that do not fold one to one."""

import html
import html.entities
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import opencc
import regex

# A symbol is `folded code point << 8 | kind`. Kinds from LATIN up are the scripts of letters and digits.
UNSEEN, IRREGULAR, ESCAPE, SEPARATOR, SLASH, OPENER, CLOSER, TOKEN_BREAK = range(8)
LATIN, DIGIT, HAN, KANA, HANGUL, OTHER = range(8, 14)

TOKEN_JOINER = "\x1f"

_PUNCTUATION = {
    "/": SLASH, "\\": SLASH, "[": OPENER, "【": OPENER, "]": CLOSER, "】": CLOSER,
    "%": ESCAPE, "&": ESCAPE, TOKEN_JOINER: TOKEN_BREAK,
}  # fmt: skip
_SCRIPTS = regex.compile(
    r"([\p{Latin}\p{Greek}\p{Cyrillic}])|(\d)|(\p{Han})|([\p{Hiragana}\p{Katakana}ー])|(\p{Hangul})|(.)"
)
# Marks, and the Hangul vowels and finals that macOS stores apart, compose with the character before them.
_COMBINING = regex.compile(r"[\p{M}\u1160-\u11ff]")
_TAIL = "%[89ab][0-9a-f]"
_ESCAPE = re.compile(
    rf"%[0-7][0-9a-f]|%[cd][0-9a-f]{_TAIL}|%e[0-9a-f](?:{_TAIL}){{2}}|%f[0-4](?:{_TAIL}){{3}}"
    r"|&(?:#\d{1,7}|#x[0-9a-f]{1,6}|[a-z][a-z0-9]{1,30});",
    re.IGNORECASE | re.ASCII,
)


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Rewritten(NamedTuple):
    """A text in which every character folds one to one, and the rounds of edits that made it."""

    text: str
    rounds: tuple[list[Edit], ...]

    def original_spans(self, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        for edits in filter(None, reversed(self.rounds)):
            source = _SourceMap(edits)
            spans = [(source.span_of(start)[0], source.span_of(end - 1)[1]) for start, end in spans]
        return spans


class _SourceMap:
    """Leads from a character of an edited text to what it came from."""

    def __init__(self, edits: list[Edit]) -> None:
        self._edits = edits
        growth = accumulate((len(edit.replacement) - edit.end + edit.start for edit in edits), initial=0)
        self._edited_starts = [edit.start + grown for edit, grown in zip(edits, growth, strict=False)]

    def span_of(self, index: int) -> tuple[int, int]:
        previous = bisect_right(self._edited_starts, index) - 1
        if previous >= 0:
            start, end, replacement = self._edits[previous]
            beyond = index - self._edited_starts[previous] - len(replacement)
            if beyond < 0:
                return start, end
            index = end + beyond
        return index, index + 1


def _apply(text: str, edits: list[Edit]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end, replacement in edits:
        pieces += (text[done:start], replacement)
        done = end
    return "".join(pieces) + text[done:]


def _escapes(text: str) -> Iterator[Edit]:
    for found in _ESCAPE.finditer(text):
        escape = found[0]
        if escape[0] == "%":
            yield Edit(*found.span(), bytes.fromhex(escape.replace("%", "")).decode(errors="replace"))
        elif escape[1] == "#" or escape[1:] in html.entities.html5:
            yield Edit(*found.span(), html.unescape(escape))


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


class Characters(dict[str, int]):
    """Maps a character to its symbol, working each out when it is first seen."""

    def __init__(self) -> None:
        self._simplify = opencc.OpenCC("t2s").convert

    def __missing__(self, character: str) -> int:
        normal = _normal(character)
        if _COMBINING.match(normal) or (len(normal) > 1 and any(map(str.isalnum, normal))):
            symbol = IRREGULAR
        else:
            symbol = self._symbol(normal[0])
        self[character] = symbol
        return symbol

    def _symbol(self, normal: str) -> int:
        if not normal.isalnum():
            return _PUNCTUATION.get(normal, SEPARATOR)
        kind = LATIN + _SCRIPTS.match(normal).lastindex - 1
        if kind == HAN:
            # Twice: a few variants simplify to a character that is itself traditional.
            normal = self._simplify(self._simplify(normal))[0]
        return int(ord(normal) << 8 | kind)

    def settled(self, character: str) -> int:
        """The symbol of a character of rewritten text, where nothing is left to compose."""
        symbol = self[character]
        return self._symbol(character) if symbol == IRREGULAR else symbol

    def rewrite(self, text: str) -> Rewritten | None:
        """Decode escapes, compose marks and expand ligatures. None if the text has none of them."""
        escapes = list(_escapes(text))
        text = _apply(text, escapes)
        irregular = {character for character in set(text) if self[character] == IRREGULAR}
        if not escapes and not irregular:
            return None
        clusters: list[list[int]] = []
        for index in [index for index, character in enumerate(text) if character in irregular] if irregular else ():
            if not index or not _COMBINING.match(_normal(text[index])):
                clusters.append([index, index + 1])
            elif clusters and clusters[-1][1] == index:
                clusters[-1][1] += 1
            else:
                clusters.append([index - 1, index + 1])
        compositions = [Edit(start, end, _normal(text[start:end])) for start, end in clusters]
        return Rewritten(_apply(text, compositions), (escapes, compositions))
