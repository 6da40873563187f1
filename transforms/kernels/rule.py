"""The rule of docs/matching.md, for one keyword at one place in one folded text.

Each step gives one of the verdicts of `verdicts.py`. `explain` prints the same verdicts.
"""

from typing import NamedTuple

from beam_pipeline.transforms.kernels.callback import IS_INITIAL, ask
from beam_pipeline.transforms.kernels.descriptors import (
    AFTER,
    AFTER_WHOLE_TITLE,
    AFTER_YEAR,
    BEFORE,
    EPISODE,
    UNIT,
    Descriptors,
    is_numeral,
    past_descriptor,
)
from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import (
    ASKED,
    BLANK,
    CAPITAL,
    CLOSER,
    CUT,
    DASH,
    DIGIT,
    EDGE,
    HAN,
    KIND,
    LATIN,
    LINK,
    NUMBER,
    OPENER,
    RENUMBERED,
    RULES,
    SEPARATED,
    SLASH,
    SMALL_NUMBER,
    STROKE,
    TINY,
    TITLE_CLOSER,
    TITLE_OPENER,
    TOKEN_BREAK,
    TWO_HAN,
    Spellings,
    Text,
    is_inside_run,
)
from beam_pipeline.transforms.kernels.numbers import Array, as_int64
from beam_pipeline.transforms.kernels.other_names import in_other_name
from beam_pipeline.transforms.kernels.places import REACH, Place, goes_on, groups_before, script_at
from beam_pipeline.transforms.kernels.verdicts import (
    CROSSES_FOLDERS,
    INSIDE_RUN,
    INSIDE_TOKEN,
    INSIDE_WORD,
    IS_DATE,
    IS_SMALL_NUMBER,
    JUMPS_SEPARATOR,
    LACKS_SIGN,
    NOT_WHOLE_TITLE,
    NUMERAL_IN_WORD,
    OUT_OF_PLACE,
    PASSES,
    TAKES_FORMAT_DIGIT,
    TOUCHES_CHINESE,
)
from beam_pipeline.transforms.kernels.word_edges import is_between_chinese, mark_cuts_around

NAMES, TITLES = RULES.index("names"), RULES.index("titles")
TOKENS = len(RULES)  # This is the mode for a text that is made of tokens.

_S, _E = (ord(letter) << 8 | LATIN for letter in "se")


class Settings(NamedTuple):
    mode: int  # The rule for the keywords that have none of their own.
    callback: int
    answers: Array  # The analyzer's remembered answers.
    explaining: bool  # Whether to find every reason against every keyword.


@step
def judge(
    text: Text, place: Place, spelling: int, spellings: Spellings, descriptors: Descriptors, settings: Settings
) -> int:
    """Gives the verdict of steps 1 to 4 on a spelling whose letters stand at that place."""
    start, end = place.start, place.end
    shape = spellings.shapes[spelling]
    rule = spellings.rules[spelling] or settings.mode
    verdict = _separators(text, start, end, spelling, spellings, descriptors)
    if shape == SMALL_NUMBER:
        verdict |= IS_SMALL_NUMBER
    elif shape == RENUMBERED:
        verdict |= _numeral_stands_alone(text, start, end, spelling, spellings, descriptors)
    if settings.mode == TOKENS:
        is_whole = text.gaps[start] & text.gaps[end] & TOKEN_BREAK
        return (verdict & (LACKS_SIGN | IS_SMALL_NUMBER | NUMERAL_IN_WORD)) | (PASSES if is_whole else INSIDE_TOKEN)
    verdict |= _latin_edges(text, start, end, descriptors)
    if shape == TINY:
        verdict |= PASSES if _has_title_place(text, start) or _is_in_title_marks(text, start, end) else OUT_OF_PLACE
    elif shape == NUMBER:
        verdict |= _number_stands_as_title(text, start, end, descriptors)
    if rule == TITLES:
        verdict |= _is_whole_title(text, start, end, descriptors, settings.callback)
    elif rule == NAMES and shape == TWO_HAN:
        verdict |= _stands_apart(text, start, end, descriptors)
    if rule in (NAMES, TITLES) and (verdict == PASSES or settings.explaining):
        verdict |= in_other_name(text, place, _is_one_latin_word(spelling, spellings), descriptors)
    if verdict == PASSES or settings.explaining:  # The analyzer is slow, so it is asked last.
        verdict |= _chinese_edge(text, start, settings) or _chinese_edge(text, end, settings)
    return verdict


@step
def _digits_at(text: Text, at: int) -> tuple[int, int]:
    """Gives how many digits stand here, up to five, and their value."""
    count = value = 0
    while count < 5 and script_at(text, at + count) == DIGIT and not (count and text.gaps[at + count] & EDGE):
        point = as_int64(text.letters[at + count]) >> 8
        value = value * 10 + (point & 15)
        count += 1
    return count, value


@inlined_step
def _is_year(text: Text, at: int) -> bool:
    digits, year = _digits_at(text, at)
    return digits == 4 and 1900 <= year < 2100


@inlined_step
def _separators(text: Text, start: int, end: int, spelling: int, spellings: Spellings, descriptors: Descriptors) -> int:
    """Step 1 says which separators a keyword may jump."""
    verdict = PASSES
    shift = spellings.offsets[spelling] - start  # From a position of the text to the same letter of the spelling.
    for at in range(start + 1, end):
        gap, own = text.gaps[at], spellings.gaps[at + shift]
        # A Chinese title's own slash is often written as a dash.
        if gap & SLASH and not own & (SLASH | DASH if script_at(text, at) == HAN else SLASH):
            verdict |= CROSSES_FOLDERS
        if own & LINK and not gap & LINK:
            verdict |= LACKS_SIGN
        if (
            spellings.is_narrow[spelling]
            and gap & SEPARATED
            and not own & EDGE
            and script_at(text, at) == script_at(text, at - 1)
            and not _is_broken_by_stroke(text, start, at, end, descriptors)
        ):
            verdict |= JUMPS_SEPARATOR
    return verdict


@step
def _is_broken_by_stroke(text: Text, start: int, at: int, end: int, descriptors: Descriptors) -> bool:
    """A stroke may as well part two phrases, so the pieces on both sides must be the whole of theirs."""
    if text.gaps[at] & (STROKE | BLANK | DASH) != STROKE or script_at(text, at) != HAN:
        return False
    return not _chinese_precedes(text, start, descriptors) and not _chinese_follows(text, end, descriptors)


@step
def _numeral_stands_alone(
    text: Text, start: int, end: int, spelling: int, spellings: Spellings, descriptors: Descriptors
) -> int:
    """Step 1 lets another numeral stand for a keyword's own, but not one that is a part of a word: Remix, 三个."""
    shift = spellings.offsets[spelling] - start
    for at in range(start + 1, end):
        if spellings.gaps[at + shift] & EDGE and is_inside_run(text, at):
            return NUMERAL_IN_WORD
    ends_in_numeral = is_numeral(as_int64(text.letters[end - 1]))
    return NUMERAL_IN_WORD if ends_in_numeral and _chinese_follows(text, end, descriptors) else PASSES


@inlined_step
def _is_one_latin_word(spelling: int, spellings: Spellings) -> bool:
    first = spellings.offsets[spelling]
    for at in range(first, spellings.offsets[spelling + 1]):
        if spellings.letters[at] & KIND != LATIN or (at > first and spellings.gaps[at] & EDGE):
            return False
    return True


@step
def _latin_edges(text: Text, start: int, end: int, descriptors: Descriptors) -> int:
    """Step 2 keeps a match from starting or ending inside a run of Latin letters, or of digits."""
    if is_inside_run(text, start):
        return INSIDE_RUN
    if is_inside_run(text, end) and not _is_glued_episode(text, end, descriptors):
        # A folder is often a title and its year, as 问心22026 is.
        return PASSES if script_at(text, start) != DIGIT and _is_year(text, end) else INSIDE_RUN
    may_have_unit = script_at(text, end - 1) == DIGIT and not text.gaps[end] & EDGE
    return TAKES_FORMAT_DIGIT if may_have_unit and past_descriptor(text, end, UNIT, descriptors) != end else PASSES


@step
def _is_glued_episode(text: Text, at: int, descriptors: Descriptors) -> bool:
    """A bare S02 or E02 must be a capital, and short, as many words end in those letters."""
    if not text.gaps[at + 1] & EDGE and past_descriptor(text, at, EPISODE, descriptors) != at:
        return True
    if text.letters[at] not in (_S, _E) or not text.gaps[at] & CAPITAL or text.gaps[at + 1] & EDGE:
        return False
    fewest = 2 if text.gaps[at - 1] & CAPITAL else 1
    return fewest <= _digits_at(text, at + 1)[0] <= (2 if text.letters[at] == _S else 3)


@inlined_step
def _chinese_edge(text: Text, at: int, settings: Settings) -> int:
    """Step 3 keeps a match from starting or ending inside a Chinese word."""
    if not is_between_chinese(text, at):
        return PASSES
    if not text.gaps[at] & ASKED:
        mark_cuts_around(text, at, settings.callback, settings.answers)
    return PASSES if text.gaps[at] & CUT else INSIDE_WORD


@inlined_step
def _is_in_title_marks(text: Text, start: int, end: int) -> bool:
    return bool(text.gaps[start] & TITLE_OPENER) and bool(text.gaps[end] & TITLE_CLOSER)


@step
def _has_title_place(text: Text, at: int) -> bool:
    """Step 4 wants a short keyword to be first in a name, or first after its leading [group]."""
    if text.gaps[at] & SLASH:
        return bool(text.gaps[at] & (OPENER | CLOSER) != OPENER)
    return groups_before(text, at) == 1


@step
def _number_stands_as_title(text: Text, start: int, end: int, descriptors: Descriptors) -> int:
    """Step 4 wants a number to stand where a title does, and not to be a date."""
    if _is_in_title_marks(text, start, end):
        return PASSES
    place = PASSES if _number_has_place(text, start, end, descriptors) else OUT_OF_PLACE
    return place | _date(text, end, descriptors)


@step
def _number_has_place(text: Text, start: int, end: int, descriptors: Descriptors) -> bool:
    if _has_title_place(text, start):
        return True
    if text.gaps[start] & OPENER:  # Further on, a number in a bracket of its own is a year or an episode.
        return False
    if _is_year(text, end) and not text.gaps[end] & SLASH and groups_before(text, start) > 0:
        return True
    at = start
    while at > start - REACH:
        earlier = past_descriptor(text, at, BEFORE, descriptors)
        if earlier == at:
            break
        at = earlier
    return at != start and groups_before(text, at) >= 0


@step
def _date(text: Text, end: int, descriptors: Descriptors) -> int:
    """Refuses a number that ends here and leads a date or a phrase, as in 1984-03-15 and 2012年度."""
    if past_descriptor(text, end, AFTER_YEAR, descriptors) != end:
        return IS_DATE
    if past_descriptor(text, end, AFTER, descriptors) != end:
        return PASSES
    month_digits, month = _digits_at(text, end)
    day_digits, day = _digits_at(text, end + month_digits)
    if 1 <= month_digits <= 2 and month <= 12 and 1 <= day_digits <= 2 and day <= 31:
        return IS_DATE
    return IS_DATE if script_at(text, end) == HAN and not text.gaps[end] & EDGE else PASSES


@step
def _chinese_follows(text: Text, at: int, descriptors: Descriptors) -> bool:
    """Says whether Chinese that is no descriptor touches the Chinese that ends here."""
    return is_between_chinese(text, at) and past_descriptor(text, at, AFTER, descriptors) == at


@inlined_step
def _chinese_precedes(text: Text, at: int, descriptors: Descriptors) -> bool:
    return is_between_chinese(text, at) and past_descriptor(text, at, BEFORE, descriptors) == at


@step
def _stands_apart(text: Text, start: int, end: int, descriptors: Descriptors) -> int:
    """Under the rule `names`, step 4 lets two Chinese characters touch only a descriptor or a sequel's numeral."""
    if _chinese_follows(text, end, descriptors):
        is_sequel = is_numeral(as_int64(text.letters[end])) and not _chinese_follows(text, end + 1, descriptors)
        if not is_sequel:
            return TOUCHES_CHINESE
    return TOUCHES_CHINESE if _chinese_precedes(text, start, descriptors) else PASSES


@step
def _is_whole_title(text: Text, start: int, end: int, descriptors: Descriptors, callback: int) -> int:
    """Under the rule `titles`, step 4 lets only descriptors be glued to a match."""
    at = start
    while goes_on(text, at):
        earlier = past_descriptor(text, at, BEFORE, descriptors)
        if earlier == at and _is_index_letter(text, at - 1, callback):
            break
        if earlier == at or earlier < start - REACH:
            return NOT_WHOLE_TITLE
        at = earlier
    at = end
    while goes_on(text, at) and not (at > end and text.gaps[at] & EDGE):
        later = max(past_descriptor(text, at, AFTER, descriptors), at + _digits_at(text, at)[0])
        later = max(past_descriptor(text, at, AFTER_WHOLE_TITLE, descriptors), later)
        if later == at or later > end + REACH:
            return NOT_WHOLE_TITLE
        at = later
    return PASSES


@step
def _is_index_letter(text: Text, at: int, callback: int) -> bool:
    """Sharing sites file 大侦探 as D大侦探, by its pinyin."""
    is_lone = script_at(text, at) == LATIN and script_at(text, at + 1) == HAN and bool(text.gaps[at] & EDGE)
    letter = as_int64(text.letters[at]) >> 8
    character = as_int64(text.letters[at + 1]) >> 8
    return is_lone and bool(ask(callback, IS_INITIAL, letter, character))
