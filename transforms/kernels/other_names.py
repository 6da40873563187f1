"""The part of step 4 that tells when a match belongs to another name: an episode's, a group's, or a longer title's."""

from beam_pipeline.transforms.kernels.descriptors import (
    AFTER,
    ANY_AFTER,
    ANY_BEFORE,
    BEFORE,
    EPISODE_NUMBER,
    FORMAT,
    GROUP,
    GROUP_IN_BRACKETS,
    PARTICLE,
    Descriptors,
    past_descriptor,
)
from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import (
    BLANK,
    CLOSER,
    DASH,
    DIGIT,
    EDGE,
    HAN,
    HANGUL,
    KANA,
    LATIN,
    SLASH,
    WALL,
    Text,
    is_inside_run,
)
from beam_pipeline.transforms.kernels.places import REACH, Place, goes_on, groups_before, script_at
from beam_pipeline.transforms.kernels.verdicts import (
    IN_EPISODE_NAME,
    IN_GROUP_NAME,
    IN_LATIN_TITLE,
    IN_LONGER_WORD,
    PASSES,
)

_W = ord("w") << 8 | LATIN
_ISSUE = ord("期") << 8 | HAN  # Variety shows count their episodes with it.
_FIRST_KATAKANA = 0x30A0 << 8
# A longer keyword is hardly ever inside a word by chance, and these scripts often glue a subtitle to a title.
_MOST_HANGUL, _MOST_KANA = 4, 6


@step
def in_other_name(text: Text, place: Place, is_one_word: bool, descriptors: Descriptors) -> int:
    """`is_one_word` says whether the keyword is one Latin word."""
    start, end = place.start, place.end
    verdict = _after_title(text, place, is_one_word, descriptors)
    if _is_www(text, start - 3) or _leads_group_name(text, end, descriptors):
        verdict |= IN_GROUP_NAME
    if is_one_word and _is_mid_phrase(text, start, end, descriptors):
        verdict |= IN_LATIN_TITLE
    if _is_in_longer_word(text, start, end, descriptors):
        verdict |= IN_LONGER_WORD
    return verdict


@step
def _after_title(text: Text, place: Place, is_one_word: bool, descriptors: Descriptors) -> int:
    """In Title.S01E02.Name.1080p-GROUP, the nearest mark before a match says which part it is in.

    A wall ends an episode's name, unless that is the blurb of a variety show that has been matched.
    """
    start, end = place.start, place.end
    at = start
    is_walled = False
    while not text.gaps[at] & SLASH and at > start - REACH:
        is_walled |= bool(text.gaps[at] & WALL)
        at -= 1
        follows_match = place.first_title_end <= at
        if is_walled and not follows_match:
            break
        if is_inside_run(text, at):
            continue
        if at < past_descriptor(text, at, FORMAT, descriptors) <= start:
            is_hung_on = text.gaps[start] & (DASH | BLANK) == DASH and script_at(text, start - 1) < HAN
            is_group = is_one_word and is_hung_on and not is_walled and _has_title_before(text, at, descriptors)
            return IN_GROUP_NAME if is_group else PASSES
        number_end = _past_episode_number(text, at, descriptors)
        if at < number_end <= start:
            has_own_number = not text.gaps[end] & SLASH and _past_episode_number(text, end, descriptors) != end
            if has_own_number or (is_walled and text.letters[number_end - 1] != _ISSUE):
                return PASSES
            return IN_EPISODE_NAME if follows_match or _has_title_before(text, at, descriptors) else PASSES
    return PASSES


@inlined_step
def _past_episode_number(text: Text, at: int, descriptors: Descriptors) -> int:
    """A letter or digit that stands alone starts none, as in Wall-E.2008 and 5.1.x264."""
    if script_at(text, at) < HAN and text.gaps[at + 1] & EDGE:
        return at
    return past_descriptor(text, at, EPISODE_NUMBER, descriptors)


@step
def _has_title_before(text: Text, mark: int, descriptors: Descriptors) -> bool:
    """Says whether the name has more before this position than its leading [group], numbers and release words."""
    at = mark
    while not text.gaps[at] & SLASH and groups_before(text, at) != 1 and at > mark - REACH:
        earlier = past_descriptor(text, at, ANY_BEFORE, descriptors)
        if earlier == at and script_at(text, at - 1) != DIGIT:
            return True
        at = min(earlier, at - 1)
    return False


@inlined_step
def _is_www(text: Text, at: int) -> bool:
    if at < 0 or text.letters[at] != _W or text.letters[at + 1] != _W or text.letters[at + 2] != _W:
        return False
    return not is_inside_run(text, at) and text.gaps[at + 3] & (BLANK | WALL) == BLANK


@step
def _leads_group_name(text: Text, end: int, descriptors: Descriptors) -> bool:
    """Says whether a word such as 字幕组, or an address, makes a group's or a site's name of what ends here."""
    if text.gaps[end] & WALL:
        return False
    is_joined = not text.gaps[end] & EDGE
    if (is_joined or script_at(text, end) == LATIN) and past_descriptor(text, end, GROUP, descriptors) != end:
        return True
    if is_joined and _is_www(text, end):  # The title then comes after the address.
        after = _past_address(text, end)
        is_chinese = script_at(text, after) == HAN and not text.gaps[after] & WALL
        if is_chinese and past_descriptor(text, after, ANY_AFTER, descriptors) == after:
            return True
    for at in range(end, end + REACH):
        if text.gaps[at] & WALL:
            break
        if is_inside_run(text, at):
            continue
        later = (
            _past_address(text, at) if _is_www(text, at) else past_descriptor(text, at, GROUP_IN_BRACKETS, descriptors)
        )
        if later != at and text.gaps[later] & CLOSER:
            return True
        if text.gaps[at] & (BLANK | DASH):
            break
    return False


@step
def _past_address(text: Text, www: int) -> int:
    at = www + 3
    while script_at(text, at) < HAN and not text.gaps[at] & WALL and at < www + REACH:
        at += 1
    return at


@step
def _is_mid_phrase(text: Text, start: int, end: int, descriptors: Descriptors) -> bool:
    """Says whether Latin words that are no descriptors stand on both sides."""
    is_between_words = text.gaps[start] & text.gaps[end] & EDGE and goes_on(text, start) and goes_on(text, end)
    if not is_between_words or past_descriptor(text, start, BEFORE, descriptors) != start:
        return False
    return past_descriptor(text, end, ANY_AFTER, descriptors) == end


@inlined_step
def _splits_syllables(text: Text, at: int) -> bool:
    """Says whether an edge here parts two Hangul, two hiragana or two katakana."""
    script = script_at(text, at)
    if text.gaps[at] & EDGE or script != script_at(text, at - 1):
        return False
    is_katakana = text.letters[at] >= _FIRST_KATAKANA
    return bool(script == HANGUL or (script == KANA and is_katakana == (text.letters[at - 1] >= _FIRST_KATAKANA)))


@step
def _is_in_longer_word(text: Text, start: int, end: int, descriptors: Descriptors) -> bool:
    """A descriptor may be glued on, and so may a particle that ends its word."""
    if _splits_syllables(text, start) and end - start <= _most_syllables(text, start):
        follows_particle = past_descriptor(text, start - 1, PARTICLE, descriptors) == start
        is_parted = follows_particle and script_at(text, start) == KANA and not _splits_syllables(text, start - 1)
        if not is_parted and past_descriptor(text, start, BEFORE, descriptors) == start:
            return True
    if _splits_syllables(text, end) and end - start <= _most_syllables(text, end):
        is_parted = not _splits_syllables(text, past_descriptor(text, end, PARTICLE, descriptors))
        return not is_parted and past_descriptor(text, end, AFTER, descriptors) == end
    return False


@inlined_step
def _most_syllables(text: Text, at: int) -> int:
    return _MOST_HANGUL if script_at(text, at) == HANGUL else _MOST_KANA
