"""The release words of descriptors.txt: as lists, as regular expressions, and in the form that the rule looks up."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import offsets_of
from beam_pipeline.transforms.kernels.descriptors import BACKWARDS, SECTIONS, SLOTS, Descriptors, slot_of
from beam_pipeline.transforms.tagging.characters import converter
from beam_pipeline.transforms.tagging.folding import fold

_DIGITS = r"\d+"
_ANY_NUMBER = "[0-9零〇一二两三四五六七八九十百千]+"


@functools.cache
def _words_by_use() -> dict[str, list[str]]:
    content = re.sub("//.*", "", Path(__file__).with_name("descriptors.txt").read_text(encoding="utf-8"))
    by_use: dict[str, list[str]] = {}
    for uses, body in re.findall(r"\[(.*)\]([^\[]*)", content):
        for use in uses.split(", "):
            by_use.setdefault(use, []).extend(word for written in body.split() for word in _expanded(written))
    return by_use


def words(*uses: str) -> list[str]:
    """Gives the words that have any of these uses, with their {a,b} alternatives expanded."""
    return list(dict.fromkeys(word for use in uses for word in _words_by_use()[use]))


@functools.cache
def pattern(*uses: str) -> str:
    """Gives a group for Arrow's regular expressions, which finds any word of these uses in a text that is not folded.

    It takes either case and traditional forms. A Latin word must be whole, and its parts may have a separator between.
    """
    return pattern_of(words(*uses))


def pattern_of(chosen: Iterable[str]) -> str:
    """Does the same for some of the words."""
    listed = sorted(chosen)
    latin = [_parts_of(word) for word in listed if word.isascii()]
    others = [_parts_of(word) for word in listed if not word.isascii()]
    choices = [rf"\b{_any_of(latin)}\b" if latin else "", _any_of(others)]
    return "(?i:" + "|".join(filter(None, choices)) + ")"


def _any_of(spellings: list[list[str]]) -> str:
    """Writes shared beginnings and endings once, since Arrow compiles a pattern anew on every call."""
    rests_by_head = defaultdict(list)
    for head, *rest in filter(None, spellings):
        rests_by_head[head].append(rest)
    heads_by_tail = defaultdict(list)
    for head, rests in rests_by_head.items():
        heads_by_tail[_any_of(rests)].append(head)
    choices = "|".join(f"(?:{'|'.join(heads)}){tail}" for tail, heads in heads_by_tail.items())
    return choices and f"(?:{choices}){'' if all(spellings) else '?'}"


def _parts_of(word: str) -> list[str]:
    parts = []
    for place, character in enumerate(word):
        pair = word[place - 1 : place + 1] if place else ""
        if pair == "##":
            parts.append("[-~至到 ]")
        elif "#" in pair or pair in ("x2", "h2"):
            parts.append("[ .]?" if word.isascii() else "[ :：]{0,2}")
        if character == "#":  # At the edge of a word, a Chinese numeral is more often a title's own: 一期一会.
            parts.append(_DIGITS if word.isascii() or "#" in (word[0], word[-1]) else _ANY_NUMBER)
        else:
            parts.append("[ .:：_-]{0,2}" if character == "-" else _with_traditional(character))
    return parts


def _with_traditional(character: str) -> str:
    traditional = _traditional_forms().get(character)
    return f"[{character}{traditional}]" if traditional else character


@functools.cache
def _traditional_forms() -> dict[str, str]:
    """Simplifying every character is several times quicker than loading the converter for the other way."""
    characters = list(map(chr, range(0x4E00, 0xA000)))
    forms = defaultdict[str, str](str)
    for character, simple in zip(characters, converter("t2s")(" ".join(characters)).split(), strict=True):
        if simple != character:
            forms[simple] += character
    return forms


def _expanded(written: str) -> Iterator[str]:
    choice = re.search("{(.*?)}", written)
    if not choice:
        yield written
        return
    for alternative in choice[1].split(","):
        yield from _expanded(written[: choice.start()] + alternative + written[choice.end() :])


@functools.cache
def load_descriptors() -> Descriptors:
    listed = [(section, word) for section, uses in enumerate(SECTIONS) for word in words(*uses)]
    folded = fold(pa.array([word.replace("#", "0") for _, word in listed]))
    slots = []
    stored = []
    for (section, _), letters in zip(listed, np.split(folded.letters, folded.offsets[1:-1]), strict=True):
        word = letters[::-1] if section in BACKWARDS else letters
        stored.append(word)
        slots.append(slot_of(section, int(word[0])))
    stored = [stored[index] for index in np.argsort(slots)]
    slot_starts = offsets_of(np.bincount(slots, minlength=SLOTS))
    offsets = offsets_of(np.array([len(word) for word in stored]))
    return Descriptors(slot_starts.astype(np.int16), offsets, np.concatenate(stored))
