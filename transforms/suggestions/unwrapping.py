"""Taking off what a collection puts around its titles: an index letter, a year, an episode's number.

Each of those may also be a part of a title (X战警, 请回答1988, 创造101), so all the phrases together decide.
"""

import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import mask_of
from beam_pipeline.transforms.tagging.pinyin import initials_of

_MAY_BE_WRAPPED = r"^[A-Za-z][ -]?\p{Han}|^[A-Z]{2}\p{Han}|^[A-Z][ -][A-Z]|\p{Han}[!?！？]?\d+年?$"
_LETTER = re.compile(r"([A-Za-z])[ -]?([\u3400-\u9fff].+|\1[\u3400-\u9fff].+|(?<=[ -])\1.+)")
_YEAR = re.compile(r"(.+?[^\x00-\x7f]\d*?)((?:19|20)\d\d)年?")
_NUMBER = re.compile(r"(.+[^\x00-\x7f])(\d{1,3})")
_RECENT_YEARS = range(2015, 2036)  # A title that ends in one of these is rarer than a folder that does.
_FEWEST_WITNESSES = 3


def unwrapped(phrases: pa.Array) -> pa.Array:
    """Gives each of these distinct phrases without its wrapping."""
    is_doubtful = pc.match_substring_regex(phrases, _MAY_BE_WRAPPED)
    doubtful = phrases.filter(is_doubtful).to_pylist()
    if not doubtful:
        return phrases
    plain = set(phrases.filter(~mask_of(is_doubtful)).to_pylist())
    bare = _without_letters(doubtful, plain)
    bare = _without_years(bare, plain | set(bare))
    bare = _without_numbers(bare, plain | set(bare))
    return pc.replace_with_mask(phrases, is_doubtful, pa.array(bare, pa.string()))


def _split_by(pattern: re.Pattern[str], phrases: list[str]) -> dict[str, tuple[str, str]]:
    """Gives the pattern's two groups for each phrase that it matches whole."""
    return {match[0]: (match[1], match[2]) for match in map(pattern.fullmatch, phrases) if match}


def _without_letters(phrases: list[str], plain: set[str]) -> list[str]:
    """A collection files by letter if most of its letters are the pinyin initials of what follows them."""
    lettered = _split_by(_LETTER, phrases)
    fitting = {
        phrase: rest
        for phrase, (letter, rest) in lettered.items()
        if letter.lower() in {rest[0].lower(), *initials_of(rest[0])}
    }
    files_by_letter = len({rest[:2] for rest in fitting.values()}) >= 2 and len(fitting) >= 0.6 * len(lettered)
    bare = {phrase: rest for phrase, rest in fitting.items() if files_by_letter or rest in plain}
    return [bare.get(phrase, phrase) for phrase in phrases]


def _without_years(phrases: list[str], known: set[str]) -> list[str]:
    """An older year goes only if other shows have years near it, or if its show is also there without one."""
    dated = {phrase: (stem, int(year)) for phrase, (stem, year) in _split_by(_YEAR, phrases).items()}
    shows_near = defaultdict(set)
    for stem, year in dated.values():
        for near in range(year - 1, year + 2):
            shows_near[near].add(stem)
    # 请回答19882015 shows that 1988 is a part of the title.
    whole = {stem for stem, _ in dated.values()}

    def is_filing_year(stem: str, year: int) -> bool:
        return (
            year in _RECENT_YEARS or stem in known or stem[-1].isdigit() or len(shows_near[year]) >= _FEWEST_WITNESSES
        )

    bare = {
        phrase: stem for phrase, (stem, year) in dated.items() if phrase not in whole and is_filing_year(stem, year)
    }
    return [bare.get(phrase, phrase) for phrase in phrases]


def _without_numbers(phrases: list[str], known: set[str]) -> list[str]:
    """An episode's number has a leading zero, or changes from file to file."""
    numbered = _split_by(_NUMBER, phrases)
    numbers_by_stem = defaultdict(set)
    for stem, number in numbered.values():
        numbers_by_stem[stem].add(number)
    episodic = {
        stem
        for stem, numbers in numbers_by_stem.items()
        if len(numbers) > 1 or stem in known or min(numbers).startswith("0")
    }
    bare = {phrase: stem for phrase, (stem, _) in numbered.items() if stem in episodic}
    return [bare.get(phrase, phrase) for phrase in phrases]
