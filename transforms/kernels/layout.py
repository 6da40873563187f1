"""How a folded text and a folded keyword lie in memory. The other modules of the matcher agree on all of this.

A character folds to a *symbol*: `gap flags << 32 | folded code point << 8 | kind`.
A *letter* is the low half of the symbol of a letter or a digit. Separators leave only flags, on the next letter.
A *position* is an index into the letters of a folded text.
"""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.kernels.jit import inlined_step
from beam_pipeline.transforms.kernels.numbers import Array

# The kinds below SEPARATOR need more than a look-up. Those above it are the scripts of letters and digits.
UNSEEN, ESCAPE, INVISIBLE, MARK, JAMO, SEVERAL, SEPARATOR, LATIN, DIGIT, HAN, KANA, HANGUL, OTHER = range(13)
KIND = 0xFF
FLAGS_SHIFT = 32

# Gap flags say what stands between a letter and the one before it.
EDGE = 1 << 0  # The two do not touch.
SEPARATED = 1 << 1  # A real separator is there, and not only the edge of a character such as ①.
SLASH = 1 << 2
OPENER, CLOSER = 1 << 3, 1 << 4  # The brackets of a [group].
TITLE_OPENER, TITLE_CLOSER = 1 << 5, 1 << 15  # The marks 《 and 》.
# These two are about the letter itself. A variant had an accent, or was a Japanese or regional form.
VARIANT, CAPITAL = 1 << 6, 1 << 7
LINK = 1 << 8  # The signs & and ×.
BLANK, DASH, WALL = 1 << 9, 1 << 10, 1 << 11  # A title may run on over a blank or a dash, and never over a wall.
TOKEN_BREAK = 1 << 12
ASKED, CUT = 1 << 13, 1 << 14  # Whether the analyzer has seen this place, and whether it cuts there.
# A stroke such as 丨 is there. The analyzer is asked only about letters that touch, so beside EDGE that bit is free.
STROKE = CUT
TEXT_EDGE = EDGE | SEPARATED | SLASH | WALL | TOKEN_BREAK

MOST_LETTERS = 4  # One character folds to at most this many letters, which bounds the memory for a text.
EXPANSION_ROOM = 8  # Each character of the kind SEVERAL has room for this many symbols.
PADDING = 3  # This many zeros follow a text's last letter, so a step may look ahead without knowing where it ends.
LOOK_AHEAD = 8  # The prefilter reads this many positions from any start, whatever is in them.
# Short texts are searched together, as many as fit in this many positions. A long one is searched a block at a time.
BLOCK = 4096

# A keyword's rule, by number. The empty one leaves the choice to the run.
RULES = ("", "names", "prose", "block", "titles")
# The shapes of keyword that the rule tells apart. RENUMBERED is a spelling with another numeral.
ORDINARY, TWO_HAN, TINY, NUMBER, SMALL_NUMBER, RENUMBERED = range(6)


class Characters(NamedTuple):
    """What each character folds to."""

    symbols: Array  # By code point.
    expansions: Array  # For a character of the kind SEVERAL: its symbols, and then zeros.


class Text(NamedTuple):
    """Room for the folded form of one text, or of a block of short ones."""

    letters: Array
    gaps: Array  # The flags of what stands before each letter, and after the last.
    spans: Array  # Each letter's `start << 32 | end` in the original text, in characters.

    @classmethod
    def with_room_for(cls, size: int) -> "Text":
        """Makes room for a text of this many bytes."""
        room = most_positions(size) + LOOK_AHEAD
        # A step may look at position -1, so each array is a view that has one more zero before it.
        return cls(*(np.zeros(1 + room, kind)[1:] for kind in (np.uint32, np.uint16, np.int64)))


@inlined_step
def most_positions(size: int) -> int:
    """Gives the most positions that a text of this many bytes can take up.

    The characters that fold to the most letters are three bytes long.
    """
    return size * MOST_LETTERS // 3 + PADDING + 1


class Folded(NamedTuple):
    """Many folded texts, end to end and with no padding."""

    letters: Array
    gaps: Array
    offsets: Array


class Spellings(NamedTuple):
    """What compiled code knows of each spelling of each entry. They are in the order of their hashes' slots."""

    slot_starts: Array  # The first spelling of each slot.
    offsets: Array  # Where each spelling starts in the next two arrays.
    letters: Array
    gaps: Array
    shapes: Array
    is_narrow: Array  # Whether it is too short to jump a separator.
    is_further: Array  # Whether it was made from a keyword, and does not stand in the table.
    entries: Array
    categories: Array
    rules: Array


@inlined_step
def is_inside_run(text: Text, at: int) -> bool:
    """Says whether an edge before this position would split a run of Latin letters, or of digits."""
    script = text.letters[at] & KIND
    touches = (text.gaps[at] & EDGE) == 0
    is_same_script = script == (text.letters[at - 1] & KIND)
    # With `&` in place of `and` there is no branch, and the prefilter can test eight positions at once.
    return bool(touches & (script < HAN) & is_same_script)
