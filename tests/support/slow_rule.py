"""The rule of docs/matching.md, with strings and regular expressions. It shares only the list of descriptors."""

import re
from itertools import accumulate, pairwise

from beam_pipeline import Match
from tests.support.slow_other_names import is_in_other_name
from tests.support.slow_text import (
    GAP,
    HAN,
    NUMERALS,
    SOFT_EDGE,
    fold,
    gap_after,
    gap_before,
    goes_on,
    groups_before,
    letters_of,
    past,
    script,
    splits_run,
    starts_name,
)


def separators_pass(text, places, spelling, is_narrow, needs_sign, of_tokens, strokes):
    is_whole = not chinese_precedes(text, places[0]) and not chinese_follows(text, places[-1] + 1)
    for (left, right), (own_left, own_right) in zip(pairwise(places), pairwise(letters_of(spelling)), strict=True):
        gap, own = text[left + 1 : right], spelling[own_left + 1 : own_right]
        if needs_sign and re.search("[&×]", own) and not re.search("[&×]", gap):
            return False
        jumps = is_narrow and gap.strip(SOFT_EDGE) and not own and script(text[left]) == script(text[right])
        if (
            is_whole
            and strokes & {*range(left, right)}
            and not re.search("[ ._-]", gap)
            and script(text[left]) == "CJK"
        ):
            jumps = False
        crosses = "/" in gap and "/" not in own and not ("-" in own and script(text[right]) == "CJK")
        if (jumps or crosses) and not of_tokens:
            return False
    return True


def latin_edges_pass(text, start, end, characters):
    if splits_run(text, end):
        bare = re.match(r"s(\d\d?)(?!\d)|e(\d{1,3})(?!\d)", text[end:])
        is_bare = bare and characters[end].is_capital and len(bare[bare.lastindex]) > characters[end - 1].is_capital
        if not is_bare and not (text[end + 1 : end + 2].isalnum() and past("episode", text, end) > end):
            is_year = re.match(r"(19|20)\d\d(?!\d)", text[end:]) and not text[start].isdigit()
            return bool(is_year) and not splits_run(text, start)
    has_unit = text[end - 1].isdigit() and text[end : end + 1].isalnum() and past("unit", text, end) > end
    return not splits_run(text, start) and not has_unit


def between_chinese(text, at):
    return at > 0 and re.match(HAN * 2, text[at - 1 :])


def chinese_follows(text, at):
    return between_chinese(text, at) and past("after", text, at) == at


def chinese_precedes(text, at):
    return between_chinese(text, at) and past("before", text, at) == at


def numeral_stands_alone(text, places, spelling):
    is_parted = [right > left + 1 for left, right in pairwise(letters_of(spelling))]
    if any(parted and splits_run(text, at) for parted, at in zip(is_parted, places[1:], strict=True)):
        return False
    return not (re.match(NUMERALS, text[places[-1]]) and chinese_follows(text, places[-1] + 1))


def is_cut(text, at, analyzer):
    if not between_chinese(text, at):
        return True
    run = next(run for run in re.finditer(f"{HAN}+", text) if run.start() < at < run.end())
    return at - run.start() in accumulate(map(len, analyzer.tokenize(run[0])))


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


def allowed(text, characters, places, spelling, needs_sign, mode, analyzer, first_title_end):
    start, end, key = places[0], places[-1] + 1, "".join(filter(str.isalnum, spelling))
    scripts = [script(character) for character in key]
    is_narrow = sum(1 if kind in ("LATIN", "DIGIT") else 2 for kind in scripts) < 8
    strokes = {at for at, one in enumerate(characters) if one.is_stroke}
    may_jump = separators_pass(text, places, spelling, is_narrow, needs_sign, not analyzer, strokes)
    if not may_jump or re.fullmatch(r"\d\d?", key):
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
    is_one_word = set(scripts) == {"LATIN"} and key in spelling
    if mode in ("names", "titles") and is_in_other_name(text, start, end, is_one_word, first_title_end):
        return False
    if mode == "names" and scripts == ["CJK", "CJK"]:
        is_sequel = re.match(NUMERALS, text[end:]) and not chinese_follows(text, end + 1)
        return not chinese_precedes(text, start) and (is_sequel or not chinese_follows(text, end))
    return mode != "titles" or is_whole_title(text, start, end)


def key_of(written):
    return "".join(one.folded for one in fold(written) if one.folded.isalnum())


def category_of(keyword):
    return "" if keyword.rule == "block" else keyword.category


def renumbered(keyword):
    """Each spelling with another numeral, and its title before that. Only the numbers 2 and 3 are known here."""
    for digit, roman, chinese in (("2", "II", "二"), ("3", "III", "三")):
        seasons = [f"第{chinese}季", f"第{digit}季", f"第0{digit}季", f"S0{digit}", f"S{digit}", f"Season {digit}"]
        season = rf"(.*[^\W\d_].*?)[ ._]*(第[{digit}{chinese}]季|(?<![a-z0-9_])(?:s0?|season ?){digit}$)(.*)"
        sign = "Ⅱ" if digit == "2" else "Ⅲ"
        sequel = rf"(.*(?:{HAN}{{2}}|[^\W\d_①Ⅱ]{{3}}))[ ._]*([{digit}{sign}{chinese}]|(?<![a-z0-9_]){roman})()"
        for pattern, ways in ((season, seasons), (sequel, [digit, roman, chinese])):
            found = re.fullmatch(pattern, keyword, re.IGNORECASE)
            if found and not re.search("[第二三]$", found[1]):
                stem, _, rest = found.groups()
                yield from ((f"{stem} {way}{rest}", stem) for way in ways if way != chinese)
                if chinese in ways and re.search(f"{HAN}$", stem):
                    yield stem + chinese, stem


def spellings_of(row, table):
    """Each with whether it is a further one, whether it needs its sign in the text, and whether it is renumbered."""
    yield (keyword := row.keyword.replace("／", "/")), False, False, False
    for written, stem in renumbered(keyword):
        taken = [key_of(one.keyword) for one in table]
        siblings = [key_of(one.keyword) for one in table if category_of(one) == category_of(row)]
        if key_of(written) not in taken and key_of(stem) not in siblings:
            yield written, True, False, True
    for pattern, word in (
        (r"(\S)\s*&\s*(\S)", " and "),
        (r"(\S)\s*×\s*(\S)", " x "),
        (r"(?i)(\S)[ .](?:and|x)[ .](\S)", "&"),
        (rf"({HAN})x({HAN})", "&"),
    ):
        if re.search(pattern, keyword):
            yield re.sub(pattern, rf"\1{word}\2", keyword), True, word == "&", False


def variants(characters):
    return [one.is_variant for one in characters if one.folded.isalnum()]


def slow_match(keywords, original, mode, analyzer):
    """Without an analyzer, the text is tokens joined by U+001F."""
    characters = fold(original)
    text = "".join(character.folded for character in characters)
    places, letters = letters_of(text), "".join(filter(str.isalnum, text))
    entries = {}
    for keyword in sorted(keywords):
        entry = (category_of(keyword), key_of(keyword.keyword), *variants(fold(keyword.keyword)))
        entries.setdefault(entry, []).append(keyword)
    spellings = {row: list(spellings_of(row, keywords)) for row in keywords}
    matches, at, first_title_end = [], 0, len(text)
    while at < len(letters):
        found = []
        for number, ((category, *_), rows) in enumerate(entries.items()):
            rule, name = next((row.rule for row in rows if row.rule), mode), rows[0].keyword
            for written, is_further, needs_sign, is_renumbered in (one for row in rows for one in spellings[row]):
                spelling = "".join(one.folded for one in fold(written))
                key = "".join(filter(str.isalnum, spelling))
                here = places[at : at + len(key)]
                if (
                    key
                    and letters.startswith(key, at)
                    and allowed(text, characters, here, spelling, needs_sign, rule, analyzer, first_title_end)
                    and (not is_renumbered or numeral_stands_alone(text, here, spelling))
                ):
                    unlike = sum(map(bool.__ne__, variants(fold(written)), variants(characters)[at:]))
                    title = next((row.title for row in rows if row.title), name)
                    found.append((-len(key), category, unlike, is_further, number, name, title))
        longest = -min(found)[0] if found else 1
        span = characters[places[at]].start, characters[places[at + longest - 1]].end
        winners = {one[1]: one for one in sorted(found, reverse=True) if -one[0] == longest and one[1]}
        matches += [Match(*winners[category][-2:], category, *span) for category in sorted(winners)]
        if winners:
            first_title_end = min(first_title_end, places[at + longest - 1] + 1)
        at += longest
    return matches
