"""From a sample to suggestions: new shows first, the commonest of them first, and then other names of shows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat, mask_of
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.suggestions.candidates import MIN_USERS, Candidate, Sighting, candidates_in
from beam_pipeline.transforms.suggestions.guessing import (
    NAMES_REMEMBERED,
    CategoryGuesser,
    Guess,
    are_other_files,
    commonest,
)
from beam_pipeline.transforms.suggestions.phrases import names_in

MOST_SHOWS, MOST_ALIASES = 1000, 300
COLUMNS = (
    "keyword",
    "category",
    "title",
    "rule",
    "users",
    "records",
    "example",
    "guessed_category",
    "guessed_title",
    "evidence",
)

_CHINESE = re.compile(r"[\u3400-\u9fff]")
_KANA = re.compile(r"[\u3040-\u30ff]")
_NOT_AN_EPISODE = re.compile(r"(?i)\d{3,4}[pi]|\d+x\d+|[248]k|[xh]\.?26[45]|\d+bit|\d\.\d(?!\d)|\.\w+$")
_NEARLY_ALL, _MOST, _HALF = 0.8, 0.6, 0.5
_FEWEST_MEMBERS, _MOST_TRANSLATIONS = 3, 6


def rank(seen: pa.Table, table: KeywordTable) -> pa.Table:
    rows = list(_suggestions(seen, table)) if len(seen) else []
    columns = {name: pa.array([row.get(name, "") for row in rows], None if rows else pa.string()) for name in COLUMNS}
    return pa.table(
        columns
        | {
            name: pc.replace_substring_regex(columns[name], r"[\pC\p{Zl}\p{Zp}]", " ")
            for name in ("example", "evidence")
        }
    )


def _suggestions(seen: pa.Table, table: KeywordTable) -> Iterator[dict[str, object]]:
    by_row_hash = np.argsort(seen[ROW_HASH].to_numpy(), stable=True)
    has_phrase = mask_of(flat(seen["phrase"]).is_valid()).take(by_row_hash)
    candidates = candidates_in(seen.take(by_row_hash[has_phrase]), table.column("keyword")) if has_phrase.any() else []
    names = iter(
        names_in(pa.array([one.text for some in candidates for one in some.sightings], pa.string())).to_pylist()
    )
    paths = {one.key: list(islice(names, len(one.sightings))) for one in candidates}
    by_key = {one.key: one for one in candidates if not _is_collection(one, paths[one.key])}
    guesser = CategoryGuesser(seen.take(by_row_hash[~has_phrase]), pc.unique(table.column("category")).to_pylist())

    shows: dict[int, Guess] = {}
    aliases: dict[int, Guess] = {}
    translations = {key: main for key, one in by_key.items() if (main := _main_name(one, by_key))}
    for key, candidate in by_key.items():
        if alias := _as_alias(candidate, paths[key]):
            aliases[key] = alias
        elif key not in translations and candidate.untagged_users >= MIN_USERS and len(shows) < MOST_SHOWS:
            shows[key] = guesser.guess(candidate, paths[key])
    for key, main in translations.items():
        main = translations.get(main.key, main)
        if key not in aliases and main.key in shows:
            aliases[key] = Guess(
                shows[main.key].category, main.keyword, f"it nearly always stands beside {main.keyword}"
            )
    for key, guess in [*shows.items(), *islice(aliases.items(), MOST_ALIASES)]:
        one = by_key[key]
        found = {"keyword": one.keyword, "users": one.users, "records": one.records, "example": one.sightings[0].text}
        yield found | {"guessed_category": guess.category, "guessed_title": guess.title, "evidence": guess.evidence}


def _is_collection(candidate: Candidate, paths: list[list[str]]) -> bool:
    """A folder of many shows, a site or a release group: it stands with several rarer things, and with none mostly."""

    def company(sighting: Sighting) -> object:
        rarer = [one for one in sighting.neighbours if one.records < candidate.records]
        return sighting.title or (rarer and (max(rarer, key=lambda one: one.records).key,))

    members = Counter(filter(None, map(company, candidate.sightings)))
    is_folder = any(one.level < len(names) - 1 for one, names in zip(candidate.sightings, paths, strict=True))
    # In a file's own name, a few companions that keep coming back are the show's translations.
    fewest = _FEWEST_MEMBERS if is_folder or len(members) == len(paths) else _MOST_TRANSLATIONS + 1
    is_spread = len(members) >= fewest and max(members.values()) < _MOST * members.total()
    return is_spread and members.total() >= _HALF * len(candidate.sightings)


def _as_alias(candidate: Candidate, paths: list[list[str]]) -> Guess | None:
    """It stays with one known show through several episodes, which the title of an episode does not."""
    title, count = commonest(one.title for one in candidate.sightings)
    alone = sum(not one.title and not one.neighbours for one in candidate.sightings)
    if count < 2 or count + alone < _NEARLY_ALL * len(paths) or are_other_files(paths):
        return None
    theirs = [(one, names) for one, names in zip(candidate.sightings, paths, strict=True) if one.title == title]
    episodes = {_episode_in(names[-1]) for _, names in theirs}
    if len(episodes) < 2:
        return None
    evidence = f"{count} of {len(paths)} of its paths are of {title}, in {len(episodes)} episodes"
    return Guess(commonest(one.category for one, _ in theirs)[0], title, evidence)


@lru_cache(NAMES_REMEMBERED)
def _episode_in(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", _NOT_AN_EPISODE.sub("", name))))


def _standing(candidate: Candidate) -> tuple[bool, bool, int, int]:
    """Of the names of one show, the greatest is its main one."""
    return (
        not _KANA.search(candidate.keyword) and bool(_CHINESE.search(candidate.keyword)),
        not candidate.keyword.isascii(),
        candidate.users,
        -candidate.key,
    )


def _main_name(candidate: Candidate, by_key: dict[int, Candidate]) -> Candidate | None:
    """The suggestion that this one translates. It is in the same name, or is the Chinese folder of a Latin one."""
    standing, mains, known = _standing(candidate), [], 0
    for sighting in candidate.sightings:
        near = [(by_key[one.key], one.level == sighting.level) for one in sighting.neighbours if one.key in by_key]
        better = [
            other
            for other, is_level in near
            if _standing(other) > standing and (is_level or _standing(other)[0] > standing[0])
        ]
        mains += [max(better, key=_standing).key] if better else []
        known += bool(sighting.title and not better)
    is_translation = mains and len(mains) + known >= _MOST * len(candidate.sightings)
    return by_key[Counter(mains).most_common(1)[0][0]] if is_translation else None
