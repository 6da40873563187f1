"""What each character folds to. The table fills as characters turn up. `kernels/layout.py` describes its symbols."""

import contextlib
import functools
import mmap
import unicodedata
from collections.abc import Callable

import numpy as np
import opencc
import regex

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.kernels.layout import (
    BLANK,
    CAPITAL,
    CLOSER,
    DASH,
    EDGE,
    ESCAPE,
    EXPANSION_ROOM,
    FLAGS_SHIFT,
    HAN,
    INVISIBLE,
    JAMO,
    KIND,
    LATIN,
    LINK,
    MARK,
    MOST_LETTERS,
    OPENER,
    OTHER,
    SEPARATED,
    SEPARATOR,
    SEVERAL,
    SLASH,
    STROKE,
    TITLE_CLOSER,
    TITLE_OPENER,
    TOKEN_BREAK,
    VARIANT,
    WALL,
    Characters,
)

TOKEN_JOINER = "\x1f"

_FLAGS = {
    "[【": OPENER | WALL,
    "]】": CLOSER | WALL,
    "《": TITLE_OPENER | WALL,
    "》": TITLE_CLOSER | WALL,
    "&×✕✖╳⨯": LINK,
    " ._": BLANK,
    "-–—~": DASH,
    '/\\(){}<>「」『』|丨=@★☆"\t\n': WALL,
    TOKEN_JOINER: TOKEN_BREAK,
}
_SCRIPTS = regex.compile(
    r"([\p{Latin}\p{Greek}\p{Cyrillic}])|(\d)|(\p{Han})|([\p{Hiragana}\p{Katakana}ー])|(\p{Hangul})|(.)"
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# These are Chinese characters to Unicode. People write them for a bar, which a file's name may not have, or a comma.
_STROKES = ("丨", "丶", "丿")
_BARS = ("｜", "│", "┃")  # Like the strokes, these are put inside a title to get it past a filter.
# Neither Unicode nor OpenCC relates these a character at a time.
_SAME_AS = {"æ": "ae", "œ": "oe", "ı": "i", "ð": "d", "þ": "th", "著": "着"}


def _shared_zeros(count: int) -> Array:
    """Forked processes share these, so what one worker has learnt, the others know too."""
    return np.frombuffer(mmap.mmap(-1, 8 * count), np.int64)


# There is room for all that four bytes can spell, so that even text that is not valid stays inside the table.
CHARACTERS = Characters(_shared_zeros(1 << 21), _shared_zeros(0x20000 * EXPANSION_ROOM))


def learn(point: int) -> None:
    symbols = symbols_of(chr(point))
    if len(symbols) > 1:
        CHARACTERS.expansions[point * EXPANSION_ROOM :][: len(symbols)] = symbols
    CHARACTERS.symbols[point] = symbols[0] if len(symbols) == 1 else SEVERAL


def symbols_of(character: str) -> list[int]:
    if _INVISIBLE.match(character):
        return [INVISIBLE]
    category = unicodedata.category(character)
    style = unicodedata.decomposition(character).partition(" ")[0]
    normal = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    if category == "No" and not style and unicodedata.numeric(character).is_integer():  # ❶ is an example.
        normal = str(int(unicodedata.numeric(character)))
    if unicodedata.category(normal[0]).startswith("M"):
        return [ord(normal[0]) << 8 | MARK]
    if "\u1160" <= normal[0] <= "\u11ff":
        return [ord(normal[0]) << 8 | JAMO]
    is_raised = (category, style) == ("So", "<super>")  # ™ is not the letters tm.
    if not any(map(str.isalnum, normal)) or is_raised or normal in _STROKES:
        own = SLASH if character in "/\\" else STROKE if character in (*_STROKES, *_BARS) else 0
        return [_separator(normal[0], ESCAPE if character in "%&\\" else SEPARATOR) | own << FLAGS_SHIFT]
    plain = "".join(_plain(letter) for letter in normal if not unicodedata.category(letter).startswith("M"))
    if sum(map(str.isalnum, plain)) > MOST_LETTERS or len(plain) > MOST_LETTERS + 1:
        return [ord(character) << 8 | OTHER]
    symbols = [
        ord(letter) << 8 | _script(letter) if letter.isalnum() else _separator(letter, SEPARATOR) for letter in plain
    ]
    if character.isupper() and symbols[0] & KIND == LATIN:
        symbols[0] |= CAPITAL << FLAGS_SHIFT
    usual = converter("t2s")(converter("t2s")(normal)) if symbols[0] & KIND == HAN else normal
    if plain != usual and symbols[0] & KIND > SEPARATOR:
        symbols[0] |= VARIANT << FLAGS_SHIFT
    # ①, ² and Ⅱ are read as numbers, but not as more of the number or the word beside them.
    stands_alone = category in ("No", "Nl") and symbols[0] & KIND != HAN
    edge = EDGE << FLAGS_SHIFT | SEPARATOR
    return [edge, *symbols, edge] if stands_alone else symbols


def _separator(character: str, kind: int) -> int:
    own = next((flag for characters, flag in _FLAGS.items() if character in characters), 0)
    return (EDGE | SEPARATED | own) << FLAGS_SHIFT | kind


def _script(letter: str) -> int:
    return int(LATIN + _SCRIPTS.match(letter).lastindex - 1)


def _plain(letter: str) -> str:
    """Gives the letter without its accents, or in its simplified form."""
    script = _script(letter)
    if script == HAN:
        letter = _simplified(letter)
    elif script == LATIN:
        letter = unicodedata.normalize("NFD", letter)[0]
        with contextlib.suppress(KeyError):  # ø and ł do not decompose, but their names do.
            letter = unicodedata.lookup(unicodedata.name(letter, "").partition(" WITH ")[0])
    return _SAME_AS.get(letter, letter)


@functools.cache
def converter(name: str) -> Callable[[str], str]:
    """The folding of one character asks the same question several times, so the last answers are kept."""
    convert: Callable[[str], str] = functools.lru_cache(16)(opencc.OpenCC(name).convert)
    return convert


def _simplified(letter: str) -> str:
    """Gives the simplified form of a traditional, Taiwanese, Hong Kong or Japanese character."""
    simplify = converter("t2s")
    met = []
    while letter not in met:
        met.append(letter)
        letter = simplify(letter)[0]
        # An everyday character of the mainland stays itself, although Japan writes 欠 for 缺.
        if letter == met[-1] and not b"\xb0" <= letter.encode("gb2312", "ignore") < b"\xd8":
            forms = (simplify(converter(region)(letter))[0] for region in ("hk2t", "tw2t", "jp2t"))
            letter = next((form for form in forms if form != letter), letter)
    return min(met[met.index(letter) :])
