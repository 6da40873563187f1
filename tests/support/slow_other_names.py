"""The part of `slow_rule.py` that tells when a match belongs to another name."""

import re

from tests.support.slow_text import (
    ANY_USE,
    HAN,
    gap_after,
    gap_before,
    goes_on,
    groups_before,
    letters_of,
    past,
    script,
    splits_run,
)

WALL = r"[/\[\]《》|]"
SYLLABLES = {"[가-힣]": 4, "[ぁ-ゟ]": 6, "[ァ-ヿ]": 6}


def is_in_other_name(text, start, end, is_one_word, first_title_end):
    is_mid_phrase = all(goes_on(text, at) for at in (start, end)) and gap_before(text, start) and gap_after(text, end)
    has_descriptor = past("before", text, start) != start or past(ANY_USE, text, end) != end
    www = [at for at in letters_of(text[:start])[-3:][:1] if past_www(text, at) == start]
    return bool(
        is_after_title(text, start, end, is_one_word, first_title_end)
        or www
        or leads_group_name(text, end)
        or (is_one_word and is_mid_phrase and not has_descriptor)
        or is_in_longer_word(text, start, end)
    )


def is_walled(text, at):
    """Whether a wall, or an end of the text, is in the gap that this position touches."""
    gap = gap_before(text, at) + gap_after(text, at)
    return not letters_of(text[:at]) or not letters_of(text[at:]) or re.search(WALL, gap)


def episode_number_end(text, at):
    is_lone = re.match(r"[\W_]*[a-z0-9](?![^\W_])", text[at:])
    return at if is_lone else past("episode number", text, at)


def has_title(text, at):
    if groups_before(text, at) in (0, 1):
        return False
    earlier, last = past(ANY_USE, text, at, is_backwards=True), letters_of(text[:at])[-1]
    return (earlier == at and not text[last].isdigit()) or has_title(text, min(earlier, last))


def is_after_title(text, start, end, is_one_word, first_title_end):
    is_past_wall = False
    for at in letters_of(text[:start])[::-1]:
        is_past_wall = is_past_wall or is_walled(text, at + 1)
        if "/" in gap_after(text, at + 1) or (is_past_wall and at < first_title_end):
            break
        mark = at - len(gap_before(text, at))
        if splits_run(text, at) or not letters_of(text[:at]):
            continue
        if mark < past("format", text, mark) <= start:
            gap = gap_before(text, start)
            is_hung_on = "-" in gap and not re.search("[ .]", gap)
            follows_latin = script(text[start - len(gap) - 1]) in ("LATIN", "DIGIT")
            return is_one_word and is_hung_on and follows_latin and not is_past_wall and has_title(text, at)
        if at < episode_number_end(text, at) <= start:
            goes_on_here = not is_past_wall or text[episode_number_end(text, at) - 1] == "期"
            has_show = first_title_end <= at or has_title(text, at)
            return episode_number_end(text, end) == end and goes_on_here and has_show
    return False


def past_www(text, at):
    """Where the word after `www.` starts, if that stands here."""
    found = re.match(r"w[\W_]*w[\W_]*w([\W_]+)", text[at:])
    is_www = (
        found and not splits_run(text, at) and re.search("[ .]", found[1]) and not is_walled(text, at + found.end())
    )
    return at + found.end() if is_www else None


def address_end(text, at):
    ends = (place + 1 for place in letters_of(text) if place >= past_www(text, at) - 1)
    if script(text[past_www(text, at)]) not in ("LATIN", "DIGIT"):
        return past_www(text, at) - len(gap_before(text, past_www(text, at)))
    return next(end for end in ends if is_walled(text, end) or script(next_letter(text, end)) not in ("LATIN", "DIGIT"))


def next_letter(text, at):
    return text[at + len(gap_after(text, at))]


def leads_group_name(text, end):
    if is_walled(text, end):
        return False
    if (not gap_after(text, end) or script(next_letter(text, end)) == "LATIN") and past("source", text, end) > end:
        return True
    if past_www(text, end):
        after = address_end(text, end)
        if (
            not is_walled(text, after)
            and re.match(HAN, next_letter(text, after))
            and past(ANY_USE, text, after) == after
        ):
            return True
    for at in (place for place in letters_of(text) if place >= end):
        if is_walled(text, at - len(gap_before(text, at))):
            break
        later = (
            address_end(text, at) if past_www(text, at) else past(("source", "source in brackets", "domain"), text, at)
        )
        if not splits_run(text, at) and later > at and "]" in gap_after(text, later):
            return True
        if re.search("[ .-]", gap_before(text, at)):
            break
    return False


def most_syllables(text, at):
    """How long a keyword may be and still be refused for an edge here. It is 0 where no word is split."""
    return next((most for kind, most in SYLLABLES.items() if at > 0 and re.match(kind * 2, text[at - 1 :])), 0)


def is_in_longer_word(text, start, end):
    length = len(letters_of(text[start:end]))
    if length <= most_syllables(text, start) and past("before", text, start) == start:
        is_particle = script(text[start]) == "KANA" and past("particle", text, start - 1) == start
        starts_name = groups_before(text, start - 1) == 0
        if not is_particle or starts_name or most_syllables(text, start - 1):
            return True
    is_inside = length <= most_syllables(text, end) and most_syllables(text, past("particle", text, end))
    return is_inside and past("after", text, end) == end
