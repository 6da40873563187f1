"""What stands at one position of a folded text. Several steps of the rule ask this."""

from typing import NamedTuple

from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.layout import BLANK, CLOSER, DASH, EDGE, KIND, LATIN, OPENER, SLASH, WALL, Text
from beam_pipeline.transforms.kernels.numbers import as_int64

# No step looks further than this from a match, so that time is linear in the length of the text.
REACH = 200
NO_TITLE = 1 << 62


class Place(NamedTuple):
    """Where a keyword's letters stand."""

    row: int
    start: int
    end: int
    is_overlapped: bool  # Whether a match that starts first, or is longer, has taken the place.
    first_title_end: int  # Where the row's first match ends, or else NO_TITLE.


@inlined_step
def script_at(text: Text, at: int) -> int:
    return as_int64(text.letters[at] & KIND)


@step
def goes_on(text: Text, at: int) -> bool:
    """Says whether a title would run on over this edge: the letters touch, or are words of one Latin phrase."""
    gap = text.gaps[at]
    if not gap & EDGE:
        return True
    is_parted = gap & WALL or (gap & BLANK and gap & DASH)
    return not is_parted and script_at(text, at) == LATIN and script_at(text, at - 1) == LATIN


@step
def groups_before(text: Text, at: int) -> int:
    """Counts the [groups] that the name has before this position. It gives -1 if anything else is there."""
    groups, limit = 0, at - REACH
    while not text.gaps[at] & SLASH:
        if not text.gaps[at] & CLOSER:
            return -1
        at -= 1
        while not text.gaps[at] & (SLASH | CLOSER) and at > limit:
            at -= 1
        if not text.gaps[at] & OPENER or at <= limit:
            return -1
        groups += 1
    return groups
