"""The jieba analyzers. Each instance has a dictionary of its own, and writes no cache file."""

import functools
import re
import warnings
from collections.abc import Iterator

import rjieba

# The Rust engine keeps Latin runs joined by `.`, `_` or `-` whole, and takes the rare ideographs for Chinese.
# jieba does neither, so both are cut again as jieba cuts them.
_JOINED_LATIN = re.compile(r"[._%-][A-Za-z0-9]")
_LATIN_TOKEN = re.compile(r"([a-zA-Z0-9]+(?:\.\d+)?%?)")
_RARE_IDEOGRAPH = re.compile("([\u3400-\u4dbf\u9fd6-\u9fff\uf900-\ufaff\U00020000-\U0003ffff])")
_LONG_CHINESE_WORD = re.compile("[\u4e00-\u9fff]{2,}")

_spare_engines: list[rjieba.Jieba] = []


@functools.cache
def _take_over_default_engine() -> None:
    _spare_engines.append(rjieba.cut.__self__)  # type: ignore[attr-defined]


class Jieba:
    """jieba's tokens, from its Rust engine."""

    emits_punctuation = True
    splits_alphabets = True
    learns_on_demand = True  # See vocabulary.py.

    @staticmethod
    def before_forking() -> None:
        """Importing rjieba builds an engine for its own functions. The command's workers inherit it, and build none."""
        _take_over_default_engine()

    def __init__(self) -> None:
        self._engine = _spare_engines.pop() if _spare_engines else rjieba.Jieba()

    def add_word(self, word: str, frequency: int | None) -> None:
        # With no frequency, the engine takes the word's own or the least that keeps it whole, whichever is higher.
        self._engine.add_word(word, frequency, None)

    def segment(self, chinese: str) -> list[str]:
        return self._engine.cut(chinese)

    def tokenize(self, text: str) -> list[str]:
        pieces = _RARE_IDEOGRAPH.split(text)
        if len(pieces) == 1:
            tokens = self._engine.cut(text)
        else:
            tokens = [token for piece in pieces for token in self._engine.cut(piece)]
        if _JOINED_LATIN.search(text):
            return list(self._cut_latin_again(tokens))
        return tokens

    def _cut_latin_again(self, tokens: list[str]) -> Iterator[str]:
        for token in tokens:
            if token.isascii() and not token.isalnum() and not self._engine.has_word(token):
                yield from filter(None, _LATIN_TOKEN.split(token))
            else:
                yield token


class JiebaSearch(Jieba):
    """Also gives the dictionary words of two and three characters inside each longer word."""

    learns_on_demand = True

    def tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for word in super().tokenize(text):
            for size in (2, 3):
                if len(word) > size:
                    grams = (word[start : start + size] for start in range(len(word) - size + 1))
                    tokens += filter(self._engine.has_word, grams)
            tokens.append(word)
        return tokens


class JiebaChars(Jieba):
    """Also gives the characters of each Chinese word that has several, after that word."""

    learns_on_demand = True

    def tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for word in super().tokenize(text):
            tokens.append(word)
            if _LONG_CHINESE_WORD.fullmatch(word):
                tokens += word
        return tokens


class JiebaPython:
    """The jieba package itself: the reference for those above."""

    emits_punctuation = True
    splits_alphabets = True

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # Its source has invalid escapes, and uses pkg_resources.
            import jieba

        self._tokenizer = jieba.Tokenizer()
        # Not initialize(), which loads whatever cache file it finds in the shared temp folder.
        with self._tokenizer.get_dict_file() as dictionary:
            self._tokenizer.FREQ, self._tokenizer.total = self._tokenizer.gen_pfdict(dictionary)
        self._tokenizer.initialized = True

    def add_word(self, word: str, frequency: int | None) -> None:
        if frequency == 0:  # jieba would also note it in a set that all its tokenizers share.
            self._tokenizer.FREQ[word] = 0
        else:
            self._tokenizer.add_word(word, frequency)

    def tokenize(self, text: str) -> list[str]:
        return list(self._tokenizer.cut(text))

    segment = tokenize
