"""Guessing a phrase's category from what the known shows of the same sample have in common with it.

No guess is better than a poor one. So each kind of evidence must be nearly unanimous, and none may contradict another.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import encode
from beam_pipeline.transforms.keywords.sheets import KIND_OF_SHOW
from beam_pipeline.transforms.suggestions.candidates import Candidate
from beam_pipeline.transforms.suggestions.cues import Cue, Kind, cues_in, folder_cue
from beam_pipeline.transforms.suggestions.known_shows import KnownShows, Verdict
from beam_pipeline.transforms.tagging.selection import EXTENSION_GROUPS

_OTHER_EXTENSIONS = " ".join(EXTENSION_GROUPS[kind] for kind in ("document", "image", "audio")).split()
_OTHER_FILE = re.compile(rf"(?i)\.(?:{'|'.join(_OTHER_EXTENSIONS)})$")
_VIDEO = re.compile(rf"(?i)\.(?:{'|'.join(EXTENSION_GROUPS['video'].split())})\b")
_PIECES = re.compile(r"[\[\]【】()（）★|. _-]+")
_MAJORITY = 0.6
_ENOUGH_USERS = 5
_CHANCE = 0.05


class Guess(NamedTuple):
    category: str = ""
    title: str = ""
    evidence: str = ""


def are_other_files(paths: list[list[str]]) -> bool:
    """Says whether most paths are of documents, pictures or sound, whose numbers are no episodes."""
    return sum(bool(_OTHER_FILE.search(names[-1])) for names in paths) >= _MAJORITY * len(paths)


def commonest(values: Iterable[str | None]) -> tuple[str, int]:
    """Gives the commonest of the values that are not empty, and its count."""
    counts = Counter(filter(None, values))
    return min(counts.items(), key=lambda item: (-item[1], item[0]), default=("", 0))


class CategoryGuesser:
    def __init__(self, known: pa.Table, categories: Iterable[str]) -> None:
        """`known` has the records of the sample that are of a known show."""
        self._categories = {name.casefold(): name for name in categories if name and not name.isdigit()}
        self._known = KnownShows(known)
        self._kinds: dict[str, str | None] = {}  # By name.
        self._tastes = _tastes(known) if "user" in known.column_names else {}
        self._taste_counts = Counter(self._tastes.values())

    def guess(self, candidate: Candidate, paths: list[list[str]]) -> Guess:
        """`paths` has the names in each of the candidate's sightings."""
        if are_other_files(paths):
            return Guess()
        named, count = commonest(
            self._kind_named(names, sighting.level) for names, sighting in zip(paths, candidate.sightings, strict=True)
        )
        if named.casefold() in self._categories and count >= _MAJORITY * len(paths):
            return Guess(self._categories[named.casefold()], "", f"{count} of {len(paths)} of its paths say {named}")
        cues = Counter(cue for names in paths for cue in cues_in(names))
        if not any(cue.kind is Kind.NUMBERING for cue in cues) and not any(_VIDEO.search(names[-1]) for names in paths):
            return Guess()
        # A path that names some other kind of show outweighs all but what is known of that very folder.
        if named and count >= _MAJORITY * len(paths) and not self._known.verdict(folder_cue(named)):
            return Guess()
        folders = [cue for cue, count in cues.items() if cue.kind is Kind.FOLDER and count >= _MAJORITY * len(paths)]
        of_files = [cue for cue in cues if cue.kind is not Kind.FOLDER]
        by_company = [*self._known.verdicts(folders), *self._by_users(candidate)]
        by_names = self._known.verdicts(of_files)
        verdicts = by_company + by_names
        if len({verdict.category for verdict in verdicts}) != 1:
            return Guess()
        category = verdicts[0].category
        if not by_company and not self._names_suffice(category, folders + of_files, paths):
            return Guess()
        return Guess(category, "", "; ".join(verdict.evidence for verdict in verdicts[:2]))

    def _names_suffice(self, category: str, cues: list[Cue], paths: list[list[str]]) -> bool:
        return self._known.would_file(paths) and not any(self._known.speaks_against(cue, category) for cue in cues)

    def _kind_named(self, names: Sequence[str], level: int) -> str | None:
        """Gives the nearest category, or other kind of show, that a folder or a bracket names."""
        for name in names[level::-1]:
            if name not in self._kinds:
                self._kinds[name] = next(filter(self._is_kind, (name, *_PIECES.split(name))), None)
            if self._kinds[name]:
                return self._kinds[name]
        return None

    def _is_kind(self, word: str) -> bool:
        return word.casefold() in self._categories or bool(KIND_OF_SHOW.fullmatch(word))

    def _by_users(self, candidate: Candidate) -> list[Verdict]:
        users = {sighting.user for sighting in candidate.sightings}
        tastes = [self._tastes[user] for user in users if user in self._tastes]
        category, count = commonest(tastes)
        by_chance = (self._taste_counts[category] / max(self._taste_counts.total(), 1)) ** count
        if count < _ENOUGH_USERS or count < 0.8 * len(tastes) or by_chance > _CHANCE:
            return []
        return [Verdict(category, f"{count} of {len(tastes)} of its users mostly have this category")]


def _tastes(known: pa.Table) -> dict[str | None, str]:
    """Gives the category of most of each user's tagged records, for the users who have such a category."""
    known = known.filter(known["user"].is_valid())
    user_ids, users = encode(known["user"])
    category_ids, categories = encode(known["category"])
    pairs, counts = np.unique(user_ids << 32 | category_ids, return_counts=True)
    most = pairs[counts >= _MAJORITY * np.bincount(user_ids)[pairs >> 32]]
    return dict(zip(users.take(most >> 32).to_pylist(), categories.take(most & 0xFFFFFFFF).to_pylist(), strict=True))
