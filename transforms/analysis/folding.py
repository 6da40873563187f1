"""`fold`: one spelling for each word, whatever its width, letter case or script.

Unlike the matcher's folding, this keeps accents and punctuation, and reads traditional characters in their words.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

import opencc
import pyarrow as pa
import pyarrow.compute as pc
import regex

from beam_pipeline.transforms.core.arrays import mask_of

# One of these sends all of a text through NFKC's slow path, which costs nearly as much as segmenting it.
_COMMON_WIDE_FORMS = [(mark, unicodedata.normalize("NFKC", mark)) for mark in "，：；（）！？…％～\u3000\xa0"]
# This is quick, and finds every letter of the pattern below that is not ASCII. It passes over most Chinese punctuation.
_MAY_BE_IN_AN_ALPHABET = re.compile("[\xc0-\u1fff\u2c00-\u2dff\ua500-\ud7ff]")
_LETTER = r"[\p{L}&&[\x00-\u1fff\u2c00-\u2dff\ua500-\uabff]--\p{Hangul}--\p{LB=SA}]"  # Thai and its kin have no spaces.
_WORD = regex.compile(rf"\p{{Hangul}}+|(?:{_LETTER}|\d)(?:{_LETTER}|[\d\p{{M}}])*", regex.VERSION1)


@functools.cache
def _simplifier() -> Callable[[str], str]:
    convert: Callable[[str], str] = opencc.OpenCC("t2s").convert
    return convert


def fold_text(text: str) -> str:
    for mark, plain in _COMMON_WIDE_FORMS:
        text = text.replace(mark, plain)
    text = unicodedata.normalize("NFKC", text).lower()
    return "\0".join(map(_simplifier(), text.split("\0")))  # OpenCC would stop at a NUL.


def fold_words(words: pa.Array) -> pa.Array:
    """Folds a column as one text, since it may have millions of words."""
    has_break = mask_of(pc.match_substring(words, "\n"))
    if has_break.any() or not len(words):
        return pa.array(map(fold_text, words.to_pylist()), pa.string())
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), "\n")[0].as_py()
    return pc.split_pattern(pa.array([fold_text(lines)]), "\n").flatten()


def with_whole_words(tokenize_rest: Callable[[str], Iterable[str]], text: str) -> Iterable[str]:
    """Takes out each word that has a letter beyond ASCII, which jieba would cut at that letter."""
    return _around_words(tokenize_rest, text) if _MAY_BE_IN_AN_ALPHABET.search(text) else tokenize_rest(text)


def _around_words(tokenize_rest: Callable[[str], Iterable[str]], text: str) -> Iterator[str]:
    done = 0
    for word in _WORD.finditer(text):
        if not word[0].isascii():
            yield from tokenize_rest(text[done : word.start()])
            yield word[0]
            done = word.end()
    yield from tokenize_rest(text[done:])
