"""Why each keyword did or did not match one text: the rule's own verdicts, in words."""

from bisect import bisect_right
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.analysis.protocol import Analyzer
from beam_pipeline.transforms.kernels import verdicts
from beam_pipeline.transforms.kernels.layout import EDGE
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.records.model import text_array
from beam_pipeline.transforms.tagging.folding import as_text, fold
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher
from beam_pipeline.transforms.tagging.tagger import Match


class Refusal(NamedTuple):
    step: int
    cause: str
    advice: str


class Loss(NamedTuple):
    """A keyword whose letters are in the text, and why it gave no tag."""

    keyword: str
    category: str
    start: int
    end: int
    refusals: list[Refusal]


class Explanation(NamedTuple):
    folded: str
    tokens: list[str]
    matches: list[Match]
    losses: list[Loss]


_LONGER_FORM = "Add a longer spelling as a keyword, with the same title."
_IF_IT_IS_THE_SHOW = "If the longer text names this show, add it as a keyword with its title."
_AS_PROSE = "Give it the rule prose, or run with `match`=prose."
_REFUSALS = {
    verdicts.CROSSES_FOLDERS: Refusal(
        1, "it runs from one folder's name into the next", "If the title has that slash, write it in the keyword."
    ),
    verdicts.JUMPS_SEPARATOR: Refusal(
        1,
        "a short keyword does not jump a separator that it lacks",
        "Add the spelling with the separator as a keyword.",
    ),
    verdicts.LACKS_SIGN: Refusal(
        1,
        "the text lacks its 'and' or 'x', and has no sign in that place",
        "Add the spelling without that word as a keyword.",
    ),
    verdicts.NUMERAL_IN_WORD: Refusal(
        1, "the numeral that would stand for its own is a part of a word", "Add the text's spelling as a keyword."
    ),
    verdicts.INSIDE_RUN: Refusal(
        2,
        "it starts or ends inside a run of Latin letters or digits",
        "If the whole run is the title, add that as a keyword.",
    ),
    verdicts.TAKES_FORMAT_DIGIT: Refusal(
        2, "its last digit belongs to a format, such as 3D or 4K", "If that is the title, add it with the letter."
    ),
    verdicts.INSIDE_WORD: Refusal(3, "it starts or ends inside a Chinese word", _IF_IT_IS_THE_SHOW),
    verdicts.IS_SMALL_NUMBER: Refusal(4, "a number of one or two digits never counts", _LONGER_FORM),
    verdicts.OUT_OF_PLACE: Refusal(
        4, "a keyword this short counts only first in a name, first after its [group], or in 《》", _LONGER_FORM
    ),
    verdicts.IS_DATE: Refusal(4, "the number leads a date or a phrase", _LONGER_FORM),
    verdicts.TOUCHES_CHINESE: Refusal(
        4,
        "a keyword of two Chinese characters touches other Chinese that is not a descriptor",
        _AS_PROSE,
    ),
    verdicts.NOT_WHOLE_TITLE: Refusal(
        4, "it is not the whole title: more than descriptors are glued to it", _IF_IT_IS_THE_SHOW
    ),
    verdicts.IN_EPISODE_NAME: Refusal(
        4, "it follows a title and an episode's number, so it is in the episode's own name", _AS_PROSE
    ),
    verdicts.IN_GROUP_NAME: Refusal(4, "it is in the name of a release group or a site", _AS_PROSE),
    verdicts.IN_LATIN_TITLE: Refusal(4, "it is one word in the middle of another Latin title", _IF_IT_IS_THE_SHOW),
    verdicts.IN_LONGER_WORD: Refusal(4, "it starts or ends inside a word of Hangul or kana", _IF_IT_IS_THE_SHOW),
}


def explain(text: str, table: KeywordTable, analyzer: Analyzer, match: str, encoding: str = "utf-8") -> Explanation:
    index = KeywordIndex(table)
    matcher = Matcher(index, analyzer, match, encoding)
    folded = fold(text_array([matcher.escapes.decoded(text)]))
    edges = [*np.flatnonzero(folded.gaps & EDGE), len(folded.letters)]
    words = [as_text(folded.letters[start:end]) for start, end in pairwise(edges)]
    tokens = [token for word in words for token in (matcher.analyzer or analyzer).tokenize(word)]

    closest: dict[tuple[int, int, int], int] = {}
    for _, entry, start, end, verdict in matcher.findings_in(text, explaining=True):
        # Of an entry's spellings, the one that came closest speaks for it.
        closest[entry, start, end] = min(verdict, closest.get((entry, start, end), verdict), key=int.bit_count)
    winners = {start: entry for (entry, start, _), verdict in closest.items() if verdict == verdicts.PASSES}
    winning_starts = sorted(winners)
    names_of = cache(index.names_of)
    matches = []
    losses = []
    for (entry, start, end), verdict in closest.items():
        keyword, title, category = names_of(entry)
        if matcher.blocks[entry]:
            continue
        if verdict == verdicts.PASSES:
            matches.append(Match(keyword, title, category, start, end))
            continue
        refusals = [refusal for reason, refusal in _REFUSALS.items() if verdict & reason]
        if verdict & verdicts.OVERLAPPED:
            rival = winners[winning_starts[bisect_right(winning_starts, start) - 1]]
            refusals.append(_beaten_by(names_of(rival)[0], matcher.blocks[rival]))
        losses.append(Loss(keyword, category, start, end, refusals))
    return Explanation(" ".join(words), tokens, matches, losses)


def _beaten_by(rival: str, is_blocking: bool) -> Refusal:
    if is_blocking:
        return Refusal(5, f"the blocking phrase {rival} covers it", "Remove that phrase, or make it longer.")
    return Refusal(
        5, f"{rival} overlaps it, and starts first or is longer", f"Give {rival} this category too, or remove it."
    )
