"""Guessing a phrase's category from what the known shows of the same sample have in common with it.

No guess is better than a poor one. So each kind of evidence must be nearly unanimous, and none may contradict another.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import encode, encode_pairs, first_few
from beam_pipeline.transforms.keywords.fields import KIND_OF_SHOW
from beam_pipeline.transforms.suggestions.candidates import Candidate
from beam_pipeline.transforms.suggestions.phrases import names_in
from beam_pipeline.transforms.tagging.selection import EXTENSION_GROUPS

_SHAPES = {
    "are dated or numbered like 第3期": r"(?<!\d)(?:19|20)\d\d[-.]?[01]\d[-.]?[0-3]\d(?!\d)|\d期",
    "are fansub releases": r"^\s*[\[【].*(?: - \d{1,4}\b|[\[【]\d{1,4}(?:-\d+)?[^\]】pP]{0,6}[\]】])|\d[话話]",
    "are numbered like S01E02": r"(?i:s\d{1,2}ep?\d)",
    "are numbered like E02 or 第2集": r"(?i:(?<![a-z])ep?\d)|\d集",
    "have a bare number": r"(?<![\dxXhH])\d{1,3}\.\w+$",
    "have a year and no episode": r"[ .(（](?:19|20)\d\d[ .)）]",
}
_SHAPE_PATTERNS = {shape: re.compile(pattern) for shape, pattern in _SHAPES.items()}
_OTHER_EXTENSIONS = " ".join(EXTENSION_GROUPS[kind] for kind in ("document", "image", "audio")).split()
_OTHER_FILE = re.compile(rf"(?i)\.(?:{'|'.join(_OTHER_EXTENSIONS)})$")
_VIDEO = re.compile(rf"(?i)\.(?:{'|'.join(EXTENSION_GROUPS['video'].split())})\b")
_PIECES = re.compile(r"[\[\]【】()（）★|. _-]+")
_AGREEMENT = 0.9
_MAJORITY = 0.6
_ENOUGH_SHOWS = 8
_ENOUGH_USERS = 5
_CHANCE = 0.01
_RECORDS_PER_SHOW = 3
NAMES_REMEMBERED = 1 << 14  # Many users have the same file, and a file is seen for each of its phrases.


class Guess(NamedTuple):
    category: str = ""
    title: str = ""
    evidence: str = ""


def _traits(names: Sequence[str]) -> Iterator[str]:
    """Gives the folders that a path is under and the shape of its file's name, in the words of the evidence."""
    yield from (f"are under {folder}" for folder in dict.fromkeys(names[:-1]) if folder)
    shape = _shape_of(names[-1])
    if shape:
        yield shape


@lru_cache(NAMES_REMEMBERED)
def _shape_of(name: str) -> str | None:
    return next((shape for shape, pattern in _SHAPE_PATTERNS.items() if pattern.search(name)), None)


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
        show_ids, _ = encode_pairs(known["title"], known["category"])
        examples = known.take(first_few(show_ids, _RECORDS_PER_SHOW))
        self._shows: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)  # By trait.
        shows = list(zip(examples["category"].to_pylist(), examples["title"].to_pylist(), strict=True))
        paths = names_in(examples["text"].combine_chunks().cast(pa.string())).to_pylist()
        for show, names in zip(shows, paths, strict=True):
            for trait in _traits(names):
                self._shows[trait].add(show)
        self._show_counts = Counter(category for category, _ in set(shows))
        self._verdicts: dict[str, Guess | None] = {}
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
        traits = Counter(trait for names in paths for trait in _traits(names))
        if not traits.keys() & _SHAPES.keys() and not any(_VIDEO.search(names[-1]) for names in paths):
            return Guess()
        usual = [trait for trait, count in traits.items() if count >= _MAJORITY * len(paths)]
        guesses = [guess for guess in [*map(self._verdict, usual), self._by_users(candidate)] if guess]
        # A path that names some other kind of show outweighs all but what is known of that very folder.
        if named and count >= _MAJORITY * len(paths) and not self._verdict(f"are under {named}"):
            return Guess()
        if len({guess.category for guess in guesses}) != 1:
            return Guess()
        return guesses[0]._replace(evidence="; ".join(guess.evidence for guess in guesses[-2:]))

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

    def _verdict(self, trait: str) -> Guess | None:
        """Gives the category that nearly all known shows with this trait have, unless chance would explain that."""
        if trait not in self._verdicts:
            shows = self._shows.get(trait, set())
            category, count = commonest(category for category, _ in shows)
            by_chance = (self._show_counts[category] / max(self._show_counts.total(), 1)) ** count
            is_significant = count >= _ENOUGH_SHOWS or (count > 1 and by_chance < _CHANCE)
            is_sure = is_significant and count >= _AGREEMENT * len(shows)
            evidence = f"its files {trait}, and {count} of the {len(shows)} such known shows have this category"
            self._verdicts[trait] = Guess(category, "", evidence) if is_sure else None
        return self._verdicts[trait]

    def _by_users(self, candidate: Candidate) -> Guess | None:
        users = {sighting.user for sighting in candidate.sightings}
        tastes = [self._tastes[user] for user in users if user in self._tastes]
        category, count = commonest(tastes)
        by_chance = (self._taste_counts[category] / max(self._taste_counts.total(), 1)) ** count
        if count < _ENOUGH_USERS or count < 0.8 * len(tastes) or by_chance > 5 * _CHANCE:
            return None
        return Guess(category, "", f"{count} of {len(tastes)} of its users mostly have this category")


def _tastes(known: pa.Table) -> dict[str | None, str]:
    """Gives the category of most of each user's tagged records, for the users who have such a category."""
    known = known.filter(known["user"].is_valid())
    user_ids, users = encode(known["user"])
    category_ids, categories = encode(known["category"])
    pairs, counts = np.unique(user_ids << 32 | category_ids, return_counts=True)
    most = pairs[counts >= _MAJORITY * np.bincount(user_ids)[pairs >> 32]]
    return dict(zip(users.take(most >> 32).to_pylist(), categories.take(most & 0xFFFFFFFF).to_pylist(), strict=True))
