"""What a path shows besides its title: its folders, its way of numbering, and the marks of its release.

No cue belongs to a category here. That is learnt from the known shows. A date is no cue, since any recording has one.
"""

import re
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

NAMES_REMEMBERED = 1 << 14  # Many users have the same file, and a file is seen for each of its phrases.
_HAN = r"[\u3400-\u9fff]"
_SEASON_AND_EPISODE = r"(?i:s\d{1,2}ep?\d)"
_FANSUB = r"^\s*[\[【].*(?: - \d{1,4}\b|[\[【]\d{1,4}(?:-\d+)?[^\]】pP]{0,6}[\]】])|\d[话話]"
_BARE_NUMBER = "have a bare number"
# A name has the first of these that fits.
_NUMBERINGS = {
    "are numbered like 第3期": r"\d期(?![末间]|中考)|第 ?[\d一二三四五六七八九十]+ ?期",
    "are fansub releases": _FANSUB,
    "are numbered like S01E02 after a Latin title": rf"^[A-Za-z]{{2,}}[ .].*{_SEASON_AND_EPISODE}",
    "are numbered like S01E02 after a Chinese title": rf"{_HAN}.*{_SEASON_AND_EPISODE}",
    "are numbered like S01E02": _SEASON_AND_EPISODE,
    "are numbered like 第2集": r"\d集",
    "are numbered like E02": r"(?i:(?<![a-z])ep?\d)",
    "are numbered like 02 4K": r"^\d{1,3}\W*_?4[kK]",
    _BARE_NUMBER: r"(?<![\dxXhH])(?<!\d[-._])\d{1,3}\.\w+$",
    "have a year and no episode": r"[ .(（](?:19|20)\d\d[ .)）](?!\d\d?[ .]\d)",
}
_NUMBERING_PATTERNS = {words: re.compile(pattern) for words, pattern in _NUMBERINGS.items()}
_EXTENSION = re.compile(r"\.\w{2,4}$")
_GROUP = re.compile(r"\s*[\[【]([^\]】]+)[\]】]")
_QUALITY = re.compile(r"(?i)(?<![a-z\d])(?:(?:hd|bd)?\d{3,4}[pi]|[248]k|web|hdtv|blu-?ray)(?![a-z])")
_LATIN_WORD = re.compile(r"[A-Za-z\d]*[A-Za-z][A-Za-z\d]*")
_HAN_WORD = re.compile(rf"(?:(?![第期集]){_HAN}){{2,}}")
_DIGIT = re.compile(r"\d")
_RESOLUTION = re.compile(r"(?:HD)?\d{3,4}[PI]|[248]K")
_LATER_SEASON = re.compile(r"第(?![一1]季)\w{1,3}季|(?i:s(?:0?[2-9]|[1-9]\d)e\d)")
_OF_A_RELEASE = re.compile(rf"{_SEASON_AND_EPISODE}|{_FANSUB}|[中双]字|字幕|(?i:web[-. ]?(?:dl|rip)|hdtv|blu-?ray)")
_EPISODE_COUNT = re.compile(r"[(（\[【][全共]?\d+ ?集全?[)）\]】]")
_FILINGS = (re.compile(rf"^[A-Za-z][ -]?{_HAN}"), re.compile(r"(?:19|20)\d\d\W?$"))


class Kind(IntEnum):
    FOLDER = auto()
    NUMBERING = auto()
    MARK = auto()
    COMMONPLACE = auto()  # Any video may have it, so it speaks only against a guess.


class Cue(NamedTuple):
    kind: Kind
    words: str  # They follow "its files" in the evidence.


BARE_NUMBER = Cue(Kind.NUMBERING, _BARE_NUMBER)
_OF_A_LATER_SEASON = Cue(Kind.COMMONPLACE, "are of a later season")
_WITH_EPISODE_COUNT = Cue(Kind.MARK, "have a count like （80集）")


@lru_cache(NAMES_REMEMBERED)
def folder_cue(folder: str) -> Cue:
    return Cue(Kind.FOLDER, f"are under {folder}")


def cues_in(names: Sequence[str]) -> list[Cue]:
    """Gives the distinct cues of a path."""
    cues = [folder_cue(folder) for folder in dict.fromkeys(names[:-1]) if folder]
    cues += _cues_in_file(names[-1])
    if any(map(_is_of_later_season, names[-2:])):
        cues.append(_OF_A_LATER_SEASON)
    if any(map(_has_episode_count, names)):
        cues.append(_WITH_EPISODE_COUNT)
    return cues


@lru_cache(NAMES_REMEMBERED)
def _is_of_later_season(name: str) -> bool:
    return bool(_LATER_SEASON.search(name))


@lru_cache(NAMES_REMEMBERED)
def _has_episode_count(name: str) -> bool:
    return bool(_EPISODE_COUNT.search(name))


def filings_of(names: Sequence[str]) -> set[int]:
    """Numbers the ways in which a path's folders are filed: by an index letter, and by a year."""
    return {way for way, pattern in enumerate(_FILINGS) if any(map(pattern.search, names[:-1]))}


def is_release(name: str) -> bool:
    """Says whether a file is named as only a published show is."""
    return bool(_OF_A_RELEASE.search(name))


@lru_cache(NAMES_REMEMBERED)
def _cues_in_file(name: str) -> tuple[Cue, ...]:
    numbering = next((words for words, pattern in _NUMBERING_PATTERNS.items() if pattern.search(name)), None)
    marks = map(_mark_cue, dict.fromkeys(_marks_in(_EXTENSION.sub("", name))))
    return (Cue(Kind.NUMBERING, numbering), *marks) if numbering else tuple(marks)


@lru_cache(NAMES_REMEMBERED)
def _mark_cue(mark: str) -> Cue:
    return Cue(Kind.COMMONPLACE if _RESOLUTION.fullmatch(mark) else Kind.MARK, f"are marked {mark}")


def _marks_in(stem: str) -> list[str]:
    """Gives a leading group, the Chinese words after the first number, and the Latin ones from the quality on."""
    marks = []
    if group := _GROUP.match(stem):
        marks.append(group[1])
    if number := _DIGIT.search(stem):
        marks += _HAN_WORD.findall(stem, number.end())
    if quality := _QUALITY.search(stem):
        marks += _LATIN_WORD.findall(stem, quality.start())
    return [mark.upper() for mark in marks if len(mark) > 1]
