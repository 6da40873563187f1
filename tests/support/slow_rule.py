"""The rule of docs/matching.md, with strings and regular expressions. It shares only the list of descriptors.

A folded text is a string here, in which every separator is still itself.
"""

import functools
import html
import re
import unicodedata
from itertools import accumulate, pairwise
from typing import NamedTuple
from urllib.parse import unquote

import opencc

from beam_pipeline import Match
from beam_pipeline.transforms.tagging.descriptors import words

simplify, from_japanese = (opencc.OpenCC(name).convert for name in ("t2s", "jp2t"))
ESCAPE = r"%E[0-9A-F](?:%[89AB][0-9A-F]){2}|%(?:25)?[0-7][0-9A-F]|(?:\\x[0-9A-F]{2}){3}|%u[0-9A-F]{4}|&amp;|&#\d+;"
SOFT_EDGE = "\x01"
GAP = r"(?:[^\w/]|_)*"
HAN = "[\u4e00-\u9fff]"


class Character(NamedTuple):
    folded: str
    is_capital: bool
    is_variant: bool
    start: int
    end: int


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
            normal = {"™": "*", "／": "|", "①": f"{SOFT_EDGE}1{SOFT_EDGE}"}.get(one) or unicodedata.normalize(
                "NFKC", one
            ).casefold()
            plain = simplify(from_japanese(unicodedata.normalize("NFD", normal).replace("\u0301", "")))
            characters += [Character(c, one.isupper(), plain != simplify(normal), *found.span()) for c in plain]
    return characters


def script(character):
    return unicodedata.name(character).split()[0] if character.isalnum() else None


def letters_of(text):
    return [place for place, character in enumerate(text) if character.isalnum()]


def splits_run(text, at):
    return 0 < at < len(text) and script(text[at - 1]) == script(text[at]) and script(text[at]) in ("LATIN", "DIGIT")


@functools.cache
def descriptors(section):
    number = "[0-9零〇一二两三四五六七八九十百千]{1,8}+"
    listed = [word.replace("-", "")[:: -1 if section == "before" else 1] for word in words(section)]
    return [re.compile("".join(GAP + (number if one == "#" else one) for one in word)) for word in listed]


def past(section, text, at):
    """Where the longest descriptor from here ends."""
    if section == "before":
        text, at = text[::-1], len(text) - at
    ends = [found.end() for word in descriptors(section) if (found := word.match(text, at))]
    end = max([at, *(end for end in ends if not splits_run(text, end))])
    return len(text) - end if section == "before" else end


def separators_pass(text, places, spelling, is_narrow, needs_sign, of_tokens):
    for (left, right), (own_left, own_right) in zip(pairwise(places), pairwise(letters_of(spelling)), strict=True):
        gap, own = text[left + 1 : right], spelling[own_left + 1 : own_right]
        if needs_sign and re.search("[&×]", own) and not re.search("[&×]", gap):
            return False
        jumps = is_narrow and gap.strip(SOFT_EDGE) and not own and script(text[left]) == script(text[right])
        crosses = "/" in gap and "/" not in own and not ("-" in own and script(text[right]) == "CJK")
        if (jumps or crosses) and not of_tokens:
            return False
    return True


def latin_edges_pass(text, start, end, characters):
    if splits_run(text, end):
        bare = re.match(r"s(\d\d?)(?!\d)|e(\d{1,3})(?!\d)", text[end:])
        is_bare = bare and characters[end].is_capital and len(bare[bare.lastindex]) > characters[end - 1].is_capital
        if not is_bare and not (text[end + 1 : end + 2].isalnum() and past("episode", text, end) > end):
            return False
    has_unit = text[end - 1].isdigit() and text[end : end + 1].isalnum() and past("unit", text, end) > end
    return not splits_run(text, start) and not has_unit


def between_chinese(text, at):
    return at > 0 and re.match(HAN * 2, text[at - 1 :])


def is_cut(text, at, analyzer):
    if not between_chinese(text, at):
        return True
    run = next(run for run in re.finditer(f"{HAN}+", text) if run.start() < at < run.end())
    return at - run.start() in accumulate(map(len, analyzer.tokenize(run[0])))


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


def has_place(text, at):
    gap = gap_before(text, at)
    return ("[" not in gap or "]" in gap) if starts_name(text, at) else groups_before(text, at) == 1


def number_passes(text, start, end):
    at = start
    while past("before", text, at) != at:
        at = past("before", text, at)
    has_year = re.match(GAP + r"(19|20)\d\d(?!\d)", text[end:]) and groups_before(text, start) > 0
    is_later = "[" not in gap_before(text, start) and (has_year or (at != start and groups_before(text, at) >= 0))
    date = re.match(r"[\W_]*(\d\d?)[\W_]+(\d\d?)(?!\d)", text[end:])
    leads = (date and int(date[1]) <= 12 and int(date[2]) <= 31) or re.match(HAN, text[end:])
    is_date = past("after a year", text, end) > end or (leads and past("after", text, end) == end)
    return (has_place(text, start) or is_later) and not is_date


def goes_on(text, at):
    left, right = at - len(gap_before(text, at)), at + len(gap_after(text, at))
    if left == 0 or right == len(text):
        return False
    gap = text[left:right]
    is_parted = re.search(r"[/\[\]《》|]", gap) or ("-" in gap and re.search("[ .]", gap))
    return not gap or (not is_parted and script(text[left - 1]) == script(text[right]) == "LATIN")


def is_whole_title(text, start, end):
    while goes_on(text, start):
        if past("before", text, start) == start:
            if not re.match(r"[\W_](l[侣李]|[xh]行)", " " + text[start - 1 :] if start == 1 else text[start - 2 :]):
                return False
            break
        start = past("before", text, start)
    at = end
    while goes_on(text, at) and (at == end or not gap_after(text, at)):
        digits = re.match(r"\d{0,5}", text[at:]).end()
        later = max(past("after", text, at), past("after a whole title", text, at), at + digits)
        if later == at:
            return False
        at = later
    return True


def allowed(text, characters, places, spelling, needs_sign, mode, analyzer):
    start, end, key = places[0], places[-1] + 1, "".join(filter(str.isalnum, spelling))
    scripts = [script(character) for character in key]
    is_narrow = sum(1 if kind in ("LATIN", "DIGIT") else 2 for kind in scripts) < 8
    if not separators_pass(text, places, spelling, is_narrow, needs_sign, not analyzer) or re.fullmatch(r"\d\d?", key):
        return False
    if not analyzer:
        return "\x1f" in gap_before("\x1f" + text, start + 1) and "\x1f" in gap_after(text + "\x1f", end)
    if not (
        latin_edges_pass(text, start, end, characters) and is_cut(text, start, analyzer) and is_cut(text, end, analyzer)
    ):
        return False
    if "《" not in gap_before(text, start) or "》" not in gap_after(text, end):
        if key.isdigit() and not number_passes(text, start, end):
            return False
        if (len(key) == 1 or (set(scripts) == {"LATIN"} and len(key) <= 3)) and not has_place(text, start):
            return False
    if mode == "names" and scripts == ["CJK", "CJK"]:
        sides = (("before", start), ("after", end))
        return not any(between_chinese(text, at) and past(side, text, at) == at for side, at in sides)
    return mode != "titles" or is_whole_title(text, start, end)


def spellings_of(keyword):
    """Each with whether it is a further one, and whether it needs its sign in the text."""
    yield (keyword := keyword.replace("／", "/")), False, False
    for pattern, word in (
        (r"(\S)\s*&\s*(\S)", " and "),
        (r"(\S)\s*×\s*(\S)", " x "),
        (r"(?i)(\S)[ .](?:and|x)[ .](\S)", "&"),
        (rf"({HAN})x({HAN})", "&"),
    ):
        if re.search(pattern, keyword):
            yield re.sub(pattern, rf"\1{word}\2", keyword), True, word == "&"


def variants(characters):
    return [one.is_variant for one in characters if one.folded.isalnum()]


def slow_match(keywords, original, mode, analyzer):
    """Without an analyzer, the text is tokens joined by U+001F."""
    characters = fold(original)
    text = "".join(character.folded for character in characters)
    places, letters = letters_of(text), "".join(filter(str.isalnum, text))
    entries = {}
    for keyword in sorted(keywords):
        own = fold(keyword.keyword)
        key = "".join(one.folded for one in own if one.folded.isalnum())
        entries.setdefault(("" if keyword.rule == "block" else keyword.category, key, *variants(own)), []).append(
            keyword
        )
    matches, at = [], 0
    while at < len(letters):
        found = []
        for number, ((category, *_), rows) in enumerate(entries.items()):
            rule, name = next((row.rule for row in rows if row.rule), mode), rows[0].keyword
            for written, is_further, needs_sign in (one for row in rows for one in spellings_of(row.keyword)):
                spelling = "".join(one.folded for one in fold(written))
                key = "".join(filter(str.isalnum, spelling))
                here = places[at : at + len(key)]
                if (
                    key
                    and letters.startswith(key, at)
                    and allowed(text, characters, here, spelling, needs_sign, rule, analyzer)
                ):
                    unlike = sum(map(bool.__ne__, variants(fold(written)), variants(characters)[at:]))
                    title = next((row.title for row in rows if row.title), name)
                    found.append((-len(key), category, unlike, is_further, number, name, title))
        longest = -min(found)[0] if found else 1
        span = characters[places[at]].start, characters[places[at + longest - 1]].end
        winners = {one[1]: one for one in sorted(found, reverse=True) if -one[0] == longest and one[1]}
        matches += [Match(*winners[category][-2:], category, *span) for category in sorted(winners)]
        at += longest
    return matches
