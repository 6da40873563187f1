"""Whether a cue sets the known shows apart from the untagged ones, which may be of kinds that the table lacks.

If the table has every kind of show, it has about the same share of the shows with any one cue. Where that share differs
from cue to cue, a cue tells a category only if the table has as much of its shows as of any that it can be split into.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from beam_pipeline.transforms.suggestions.cues import Cue

_FEWEST_SHOWS = 8  # Fewer shows with a cue than this prove nothing.
_COMMON = 0.15
_SURELY_NO_CHANCE = 0.0005
_HARDLY_CHANCE = 0.01
_PERHAPS_NO_CHANCE = 0.05
_ENOUGH_KNOWN_SHOWS = 15
_FEWEST_STRANGERS = 3
_FAR_LESS = 0.4
_RARE = 0.25
_HALF = 0.5


class UntaggedShows:
    """Each show, known or untagged, is given as the set of its cues."""

    def __init__(self, known: Sequence[set[Cue]], untagged: Sequence[set[Cue]]) -> None:
        self._known = known
        self._untagged = untagged
        self._known_with = _shows_by_cue(known)
        self._untagged_with = _shows_by_cue(untagged)
        self._is_distinctive: dict[Cue, bool] = {}

    @cached_property
    def may_be_of_other_kinds(self) -> bool:
        common = max(_COMMON * len(self._untagged), _FEWEST_SHOWS)
        common_cues = {cue for cue, count in self._untagged_with.items() if count >= common}
        if any(not self._known_with[cue] for cue in common_cues):
            return True
        # Few cues are common, so chance is less likely to single one of them out.
        uneven = common_cues.intersection(_uneven_cues(self._known, self._untagged, _HARDLY_CHANCE))
        return any(map(self._differs_much, uneven.union(_uneven_cues(self._known, self._untagged, _SURELY_NO_CHANCE))))

    def _differs_much(self, cue: Cue) -> bool:
        """Release groups like some shows better than others, so among many shows a small difference is no chance."""
        rates = self._known_with[cue] * len(self._untagged), self._untagged_with[cue] * len(self._known)
        return min(rates) < _HALF * max(rates)

    def is_distinctive(self, cue: Cue) -> bool:
        """Says whether the shows with this cue seem to be of one kind, and that is a kind which the table has."""
        if cue not in self._is_distinctive:
            known, untagged = ([cues for cues in shows if cue in cues] for shows in (self._known, self._untagged))
            chance = _chance_of_drawing(
                len(known), len(known) + len(untagged), len(self._known), len(self._known) + len(self._untagged)
            )
            self._is_distinctive[cue] = (
                len(known) >= _ENOUGH_KNOWN_SHOWS
                and chance < _HARDLY_CHANCE
                and not any(_uneven_cues(known, untagged, _PERHAPS_NO_CHANCE))
            )
        return self._is_distinctive[cue]

    def has_strange_cue(self, cues: Iterable[Cue], distinctive: Cue) -> bool:
        """Says whether a cue is rare among the known shows with the distinctive one, and mostly on untagged shows."""
        least = _FAR_LESS * self._share_known(distinctive)
        alike = [own for own in self._known if distinctive in own]
        doubtful = (cue for cue in cues if self._untagged_with[cue] >= _FEWEST_STRANGERS)
        return any(
            self._share_known(cue) < least and sum(cue in own for own in alike) < _RARE * len(alike) for cue in doubtful
        )

    def _share_known(self, cue: Cue) -> float:
        return self._known_with[cue] / (self._known_with[cue] + self._untagged_with[cue])


def _shows_by_cue(shows: Iterable[set[Cue]]) -> Counter[Cue]:
    return Counter(cue for cues in shows for cue in cues)


def _uneven_cues(known: Sequence[set[Cue]], untagged: Sequence[set[Cue]], chance: float) -> Iterator[Cue]:
    """Yields the cues of whose shows the table has more, or fewer, than that chance would give it."""
    known_with, untagged_with = _shows_by_cue(known), _shows_by_cue(untagged)
    for cue, shows in (known_with + untagged_with).items():
        if shows >= _FEWEST_SHOWS:
            least = min(
                _chance_of_drawing(known_with[cue], shows, len(known), len(known) + len(untagged)),
                _chance_of_drawing(untagged_with[cue], shows, len(untagged), len(known) + len(untagged)),
            )
            if least < chance:
                yield cue


def _chance_of_drawing(hits: int, draws: int, marked: int, total: int) -> float:
    """Gives the chance that draws from all the shows find at least so many marked ones. This is Fisher's exact test."""

    def log_ways(among: int, chosen: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)

    return sum(
        math.exp(log_ways(marked, found) + log_ways(total - marked, draws - found) - log_ways(total, draws))
        for found in range(hits, min(draws, marked) + 1)
    )
