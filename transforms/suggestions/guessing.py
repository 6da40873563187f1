"""Guessing a phrase's category from what the known shows of the same sample have in common with it.

No guess is better than a poor one. So each kind of evidence must be nearly unanimous, and none may contradict another.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import encode
from beam_pipeline.transforms.keywords.sheets import KIND_OF_SHOW
from beam_pipeline.transforms.suggestions.candidates import Candidate
from beam_pipeline.transforms.suggestions.cues import BARE_NUMBER, Cue, Kind, cues_in, folder_cue
from beam_pipeline.transforms.suggestions.known_shows import KnownShows, Verdict
from beam_pipeline.transforms.suggestions.untagged_shows import UntaggedShows
from beam_pipeline.transforms.tagging.selection import EXTENSION_GROUPS

_OTHER_EXTENSIONS = " ".join(EXTENSION_GROUPS[kind] for kind in ("document", "image", "audio")).split()
_OTHER_FILE = re.compile(rf"(?i)\.(?:{'|'.join(_OTHER_EXTENSIONS)})$")
_VIDEO = re.compile(rf"(?i)\.(?:{'|'.join(EXTENSION_GROUPS['video'].split())})\b")
_PIECES = re.compile(r"[\[\]【】()（）★|. _-]+")
_MAJORITY = 0.6
_ENOUGH_USERS = 5
_CHANCE = 0.05
_FEWEST_IN_A_GROUP = 3
_NONE_OF_YOURS = "it may be of none of your categories"


class Guess(NamedTuple):
    category: str = ""
    title: str = ""
    evidence: str = ""


def are_other_files(paths: list[list[str]]) -> bool:
    """Says whether most paths are of documents, pictures or sound, whose numbers are no episodes."""
    return sum(bool(_OTHER_FILE.search(names[-1])) for names in paths) >= _MAJORITY * len(paths)


def _cues_of_show(paths: list[list[str]]) -> Counter[Cue]:
    """Counts the paths that have each cue. Files that are neither videos nor numbered are no show's, and give none."""
    if are_other_files(paths):
        return Counter()
    cues = Counter(cue for names in paths for cue in cues_in(names))
    is_show = any(cue.kind is Kind.NUMBERING for cue in cues) or any(_VIDEO.search(names[-1]) for names in paths)
    return cues if is_show else Counter()


def commonest(values: Iterable[str | None]) -> tuple[str, int]:
    """Gives the commonest of the values that are not empty, and its count."""
    counts = Counter(filter(None, values))
    return min(counts.items(), key=lambda item: (-item[1], item[0]), default=("", 0))


class CategoryGuesser:
    def __init__(self, known: pa.Table, categories: Iterable[str], untagged: Mapping[int, list[list[str]]]) -> None:
        """`known` has the sample's records that are of a known show, and `untagged` some paths of each other show."""
        self._categories = {name.casefold(): name for name in categories if name and not name.isdigit()}
        self._known = KnownShows(known)
        self._paths = untagged
        self._cues = {key: _cues_of_show(paths) for key, paths in untagged.items()}
        # Home videos are untagged too, but they say nothing of the kinds of show that there are.
        cue_sets = (set(self._cues[key]) for key, paths in untagged.items() if self._known.would_file(paths))
        self._untagged = UntaggedShows(self._known.cue_sets, list(filter(None, cue_sets)))
        self._kinds: dict[str, str | None] = {}  # By name.
        self._tastes = _tastes(known) if "user" in known.column_names else {}
        self._taste_counts = Counter(self._tastes.values())

    def guess(self, candidate: Candidate) -> Guess:
        paths = self._paths[candidate.key]
        if are_other_files(paths):
            return Guess()
        named, count = commonest(
            self._kind_named(names, sighting.level) for names, sighting in zip(paths, candidate.sightings, strict=True)
        )
        if named.casefold() in self._categories and count >= _MAJORITY * len(paths):
            return Guess(self._categories[named.casefold()], "", f"{count} of {len(paths)} of its paths say {named}")
        cues = self._cues[candidate.key]
        if not cues:
            return Guess()
        # A path that names some other kind of show outweighs all but what is known of that very folder.
        if named and count >= _MAJORITY * len(paths) and not self._known.verdict(folder_cue(named)):
            return Guess()
        folders = [cue for cue, count in cues.items() if cue.kind is Kind.FOLDER and count >= _MAJORITY * len(paths)]
        of_files = [cue for cue in cues if cue.kind is not Kind.FOLDER]
        by_company = [*self._known.verdicts(folders), *self._by_users(candidate)]
        by_names = self._known.verdicts(of_files)
        verdicts = by_company + by_names
        no_guess = Guess(evidence=_NONE_OF_YOURS if self._untagged.may_be_of_other_kinds else "")
        if len({verdict.category for verdict in verdicts}) != 1:
            return no_guess
        category = verdicts[0].category
        if not by_company and not self._names_suffice(category, folders + of_files, paths):
            return no_guess
        if self._untagged.may_be_of_other_kinds:
            verdicts = self._verdicts_among_other_kinds(folders + of_files)
        return Guess(category, "", "; ".join(verdict.evidence for verdict in verdicts[:2])) if verdicts else no_guess

    def _verdicts_among_other_kinds(self, cues: list[Cue]) -> list[Verdict]:
        """Only cues that set a category apart from the untagged shows count. Any show may have a bare number."""
        telling = [cue for cue in cues if cue != BARE_NUMBER and self._known.verdict(cue)]
        telling = list(filter(self._untagged.is_distinctive, telling))
        is_strange = any(self._untagged.has_strange_cue(cues, cue) for cue in telling)
        return [] if is_strange else self._known.verdicts(telling)

    def shared_cues(self, unguessed: Sequence[int]) -> dict[int, str]:
        """Puts shows that have no guess into groups, and gives the words for the cue that each one's group shares.

        The cue that is rarest among the known shows comes first, as it is likeliest to mark a kind of its own.
        """
        members = defaultdict(list)
        for key in unguessed:
            for cue, count in self._cues[key].items():
                if (
                    cue.kind is not Kind.COMMONPLACE
                    and cue != BARE_NUMBER
                    and count >= _MAJORITY * len(self._paths[key])
                ):
                    members[cue].append(key)
        known = Counter(cue for cues in self._known.cue_sets for cue in cues)
        words: dict[int, str] = {}
        for cue in sorted(members, key=lambda cue: ((known[cue] + 1) / len(members[cue]), cue)):
            group = [key for key in members[cue] if key not in words]
            is_the_drives_root = cue.kind is Kind.FOLDER and len(group) == len(unguessed)
            if len(group) >= _FEWEST_IN_A_GROUP and not is_the_drives_root:
                words |= dict.fromkeys(group, f"files {cue.words}")
        return words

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
