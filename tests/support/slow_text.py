"""A folded text for `slow_rule.py`: a string in which every separator is still itself."""

import functools
import html
import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote

import opencc

from beam_pipeline.transforms.tagging.descriptors import words

simplify, from_japanese = (opencc.OpenCC(name).convert for name in ("t2s", "jp2t"))
ESCAPE = r"%E[0-9A-F](?:%[89AB][0-9A-F]){2}|%(?:25)?[0-7][0-9A-F]|(?:\\x[0-9A-F]{2}){3}|%u[0-9A-F]{4}|&amp;|&#\d+;"
SOFT_EDGE = "\x01"
GAP = r"(?:[^\w/]|_)*"
NUMERALS = "[0-9零〇一二两三四五六七八九十百千]"
ANY_USE = ("before", "after", "after a whole title", "release")
HAN = "[\u4e00-\u9fff]"


class Character(NamedTuple):
    folded: str
    is_capital: bool
    is_variant: bool
    start: int
    end: int
    is_stroke: bool


def unescaped(piece):
    if piece.startswith("%u"):
        return chr(int(piece[2:], 16))
    return html.unescape(unquote(unquote(piece.replace("\\x", "%"))))


def fold(original):
    characters = []
    for found in re.finditer(f"{ESCAPE}|.", original, re.DOTALL):
        one = unescaped(found[0])
        if unicodedata.combining(one):
            if characters and characters[-1].folded.isalnum():
                characters[-1] = characters[-1]._replace(end=found.end(), is_variant=True)
        elif one != "\u200b":
            normal = {
                "™": "*",
                "／": "|",
                "丨": "|",
                "丶": ",",
                "丿": ",",
                "Ⅱ": f"{SOFT_EDGE}ii{SOFT_EDGE}",
                "①": f"{SOFT_EDGE}1{SOFT_EDGE}",
            }.get(one) or unicodedata.normalize("NFKC", one).casefold()
            bare = unicodedata.normalize("NFC", unicodedata.normalize("NFD", normal).replace("\u0301", ""))
            plain = simplify(from_japanese(bare))
            is_variant, is_stroke = plain != simplify(normal), one in "丨丶丿｜│┃"
            characters += [Character(c, one.isupper(), is_variant, *found.span(), is_stroke) for c in plain]
    return characters


def script(character):
    name = unicodedata.name(character).split()[0] if character.isalnum() else None
    return "KANA" if name and name.endswith("ANA") else name


def letters_of(text):
    return [place for place, character in enumerate(text) if character.isalnum()]


def splits_run(text, at):
    return 0 < at < len(text) and script(text[at - 1]) == script(text[at]) and script(text[at]) in ("LATIN", "DIGIT")


@functools.cache
def descriptors(uses, is_backwards, first):
    listed = [word.replace("-", "")[:: -1 if is_backwards else 1] for word in words(*uses)]
    near = [word for word in listed if word[0] in (first, "#")]
    return [re.compile("".join(GAP + (NUMERALS + "{1,8}+" if one == "#" else one) for one in word)) for word in near]


def past(uses, text, at, is_backwards=False):
    """Where the longest descriptor from here ends."""
    is_backwards |= uses == "before"
    if is_backwards:
        text, at = text[::-1], len(text) - at
    first = text[at + len(gap_after(text, at)) :][:1]
    near = descriptors((uses,) if isinstance(uses, str) else uses, is_backwards, first)
    ends = [found.end() for word in near if (found := word.match(text, at))]
    end = max([at, *(end for end in ends if not splits_run(text, end))])
    return len(text) - end if is_backwards else end


def gap_before(text, at):
    return re.match(r"[\W_]*", text[:at][::-1])[0][::-1]


def gap_after(text, at):
    return re.match(r"[\W_]*", text[at:])[0]


def starts_name(text, at):
    return "/" in gap_before(text, at) or not letters_of(text[:at])


def groups_before(text, at):
    if starts_name(text, at):
        return 0
    if "]" not in gap_before(text, at):
        return -1
    first = next(p for p in letters_of(text[:at])[::-1] if starts_name(text, p) or "]" in gap_before(text, p))
    earlier = groups_before(text, first)
    return earlier + 1 if "[" in gap_before(text, first) and earlier >= 0 else -1


def goes_on(text, at):
    left, right = at - len(gap_before(text, at)), at + len(gap_after(text, at))
    if left == 0 or right == len(text):
        return False
    gap = text[left:right]
    is_parted = re.search(r"[/\[\]《》|]", gap) or ("-" in gap and re.search("[ .]", gap))
    return not gap or (not is_parted and script(text[left - 1]) == script(text[right]) == "LATIN")
