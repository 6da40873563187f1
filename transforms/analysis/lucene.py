"""Analyzers that give the tokens of Lucene 3.6 to 4.6, the versions in Mahout."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import regex

_LONGEST_TOKEN = 255  # In UTF-16 units.
_STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such "  # noqa: SIM905
    "that the their then there these they this to was will with".split()
)
_CJK_STOP_WORDS = _STOP_WORDS - {"an"} | {"s", "t", "www"}
# Java lower-cases one code point at a time; Python does not for these two.
_SIMPLE_LOWER = str.maketrans({"İ": "i", "Σ": "σ"})


@cache
def _word_pattern() -> "regex.Pattern[str]":
    """Builds UAX #29's word rules from the Unicode properties that the regex package has.

    The first group is a run of ideographs and hiragana, of which each is a token. The second is any other token.
    """
    tail = r"[\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}]*+"
    letter = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}--\p{Han}]"
    digit = r"\p{WB=Numeric}"
    either_middle = r"\p{WB=MidNumLet}\p{WB=Single_Quote}"
    letters = rf"{letter}{tail}(?:[\p{{WB=MidLetter}}{either_middle}]{tail}(?={letter}))?"
    digits = rf"{digit}{tail}(?:[\p{{WB=MidNum}}{either_middle}]{tail}(?={digit}))?"
    run = rf"(?:(?:{letters}|{digits})++|(?:\p{{WB=Katakana}}{tail})++)"
    joiner = rf"(?:\p{{Pc}}{tail})"
    word = rf"{joiner}*+{run}(?:{joiner}++{run})*+{joiner}*+"
    single = r"[\p{Han}\p{Hiragana}]"
    mark = r"[\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}]"
    # Looking a property up is slow. The common ideographs, and the common punctuation after a token, need none.
    singles = rf"(?:[\u4e00-\u9fa5]+|[{single}--{mark}]+)(?!{mark})"
    gap = "[ ，。、：；（）《》「」“”]*+"
    # The last branch takes a run of underscores in one step, which would otherwise cost quadratic time.
    return regex.compile(rf"(?:({singles})|({single}{tail}|{word}|\p{{LB=SA}}++)|{joiner}++){gap}", regex.VERSION1)


def _utf16_length(token: str) -> int:
    return len(token.encode("utf-16-le", "surrogatepass")) // 2


def _fits(token: str) -> bool:
    return bool(token) and (2 * len(token) <= _LONGEST_TOKEN or _utf16_length(token) <= _LONGEST_TOKEN)


def _lower(text: str) -> str:
    return (text.translate(_SIMPLE_LOWER) if "İ" in text or "Σ" in text else text).lower()


class Standard:
    """Mahout's default: each Chinese character is a token; lower case; no English stop words."""

    def tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for singles, word in _word_pattern().findall(_lower(text)):
            if singles:
                tokens += singles
            elif word not in _STOP_WORDS and _fits(word):
                tokens.append(word)
        return tokens


class Cjk:
    """Overlapping pairs of Chinese, Japanese and Korean characters, and other words as they are."""

    def __init__(self) -> None:
        self._is_cjk = regex.compile(
            r"(?![々〻])[\p{Han}\p{Hiragana}].*|(?:\p{WB=Katakana}|\p{Hangul}|\p{WB=Extend}|\p{WB=Format})+",
            regex.DOTALL,
        ).fullmatch
        self._other_width = re.compile("[\uff01-\uff5e]+|[\u30a1-\u30fe]?[\uff65-\uff9f]+")

    def tokenize(self, text: str) -> list[str]:
        return [token for token in self._tokens(text) if token not in _CJK_STOP_WORDS]

    def _tokens(self, text: str) -> Iterator[str]:
        run: list[str] = []
        run_end = -1
        for start, word in _words_in(text):
            token = _lower(self._other_width.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), word))
            is_cjk = self._is_cjk(word)
            if not is_cjk or start != run_end:
                yield from _pairs("".join(run))
                run = []
            if is_cjk:
                run.append(token)
                run_end = start + len(word)
            else:
                yield token
        yield from _pairs("".join(run))


def _words_in(text: str) -> Iterator[tuple[int, str]]:
    """Gives the offset at which each token starts, and the token."""
    for match in _word_pattern().finditer(text):
        if match[1]:
            yield from enumerate(match[1], match.start())
        elif _fits(match[2] or ""):
            yield match.start(), match[2]


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)] if len(run) > 1 else list(run)


class Whitespace:
    """Splits at Java's white space, which leaves out the no-break spaces, and after 255 UTF-16 units."""

    def __init__(self) -> None:
        self._words = re.compile(r"[\S\x85\xa0\u2007\u202f]+").findall

    def tokenize(self, text: str) -> Iterator[str]:
        for word in self._words(text):
            start = units = 0
            if 2 * len(word) <= _LONGEST_TOKEN:
                yield word
                continue
            for index, character in enumerate(word, 1):
                units += 2 if character > "\uffff" else 1
                if units >= _LONGEST_TOKEN:
                    yield word[start:index]
                    start = index
                    units = 0
            if start < len(word):
                yield word[start:]


class WholeText:
    """The whole text is one token."""

    takes_phrases = False

    def tokenize(self, text: str) -> list[str]:
        return [text] if text else []
