"""From a sample to suggestions: new shows first, the commonest of them first, and then other names of shows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat, mask_of
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.suggestions.candidates import MIN_USERS, Candidate, candidates_in
from beam_pipeline.transforms.suggestions.cues import NAMES_REMEMBERED
from beam_pipeline.transforms.suggestions.guessing import (
    CategoryGuesser,
    Guess,
    are_other_files,
    commonest,
)
from beam_pipeline.transforms.suggestions.phrases import names_in
from beam_pipeline.transforms.tagging.review import LATIN_WORD

MOST_SHOWS = 1000
MOST_ALIASES = 300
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
_SIGNATURE = re.compile(r"\s*[\[【]([^\]】]+)")
_SEPARATORS = re.compile(r"[\W_]+")
_NEARLY_ALL = 0.8
_MOST = 0.6
_HALF = 0.5
_FEWEST_MEMBERS = 3
_MOST_TRANSLATIONS = 6


def rank(sightings: pa.Table, table: KeywordTable) -> pa.Table:
    """Turns the table of a sample's `Sightings` into that of suggestions.tsv."""
    rows = list(_suggestions(sightings, table)) if len(sightings) else []
    column_type = None if rows else pa.string()
    columns = {name: pa.array([row.get(name, "") for row in rows], column_type) for name in COLUMNS}
    for name in ("example", "evidence"):
        columns[name] = pc.replace_substring_regex(columns[name], r"[\pC\p{Zl}\p{Zp}]", " ")
    return pa.table(columns)


def _paths_by_key(candidates: list[Candidate]) -> dict[int, list[list[str]]]:
    """Gives the names in the path of each sighting of each candidate."""
    texts = [sighting.text for candidate in candidates for sighting in candidate.sightings]
    paths = iter(names_in(pa.array(texts, pa.string())).to_pylist())
    return {candidate.key: list(islice(paths, len(candidate.sightings))) for candidate in candidates}


def _suggestions(sightings: pa.Table, table: KeywordTable) -> Iterator[dict[str, object]]:
    by_row_hash = np.argsort(sightings[ROW_HASH].to_numpy(), stable=True)
    has_phrase = mask_of(flat(sightings["phrase"]).is_valid()).take(by_row_hash)
    if not has_phrase.any():
        return
    candidates = candidates_in(sightings.take(by_row_hash[has_phrase]), table.column("keyword"), table.ignored)
    paths = _paths_by_key(candidates)
    by_key = {
        candidate.key: candidate for candidate in candidates if not _is_collection(candidate, paths[candidate.key])
    }
    categories = pc.unique(table.column("category")).to_pylist()
    guesser = CategoryGuesser(sightings.take(by_row_hash[~has_phrase]), categories)

    shows: dict[int, Guess] = {}
    aliases: dict[int, Guess] = {}
    main_names = {key: _main_name(candidate, by_key) for key, candidate in by_key.items()}
    translations = {key: main for key, main in main_names.items() if main}
    for key, candidate in by_key.items():
        alias = _as_alias(candidate, paths[key])
        if alias:
            aliases[key] = alias
        elif key not in translations and candidate.untagged_users >= MIN_USERS and len(shows) < MOST_SHOWS:
            shows[key] = guesser.guess(candidate, paths[key])
    for key, main in translations.items():
        main = translations.get(main.key, main)
        if key not in aliases and main.key in shows:
            aliases[key] = Guess(
                shows[main.key].category, main.keyword, f"it nearly always stands beside {main.keyword}"
            )
    aliases = {key: alias for key, alias in aliases.items() if not _is_group(by_key[key], paths[key])}
    aliases = dict(islice(aliases.items(), MOST_ALIASES))
    are_words = pc.match_substring_regex(pa.array([by_key[key].keyword for key in aliases], pa.string()), LATIN_WORD)
    aliases |= {key: _in_evidence_only(aliases[key]) for key in compress(aliases, are_words.to_pylist())}
    for key, guess in [*shows.items(), *aliases.items()]:
        candidate = by_key[key]
        yield {
            "keyword": candidate.keyword,
            "users": candidate.users,
            "records": candidate.records,
            "example": candidate.sightings[0].text,
            "guessed_category": guess.category,
            "guessed_title": guess.title,
            "evidence": guess.evidence,
        }


def _is_collection(candidate: Candidate, paths: list[list[str]]) -> bool:
    """Says whether the candidate is a folder of many shows, a site or a release group.

    Such a phrase stands with several rarer things, and with none of them most of the time.
    """
    members = Counter[str | int]()  # By a known show's title, or by a phrase's key.
    for sighting in candidate.sightings:
        rarer = [neighbour for neighbour in sighting.neighbours if neighbour.records < candidate.records]
        if sighting.title:
            members[sighting.title] += 1
        elif rarer:
            members[max(rarer, key=lambda neighbour: neighbour.records).key] += 1
    is_folder = any(sighting.level < len(names) - 1 for sighting, names in zip(candidate.sightings, paths, strict=True))
    # In a file's own name, a few companions that keep coming back are the show's translations.
    fewest = _FEWEST_MEMBERS if is_folder or len(members) == len(paths) else _MOST_TRANSLATIONS + 1
    is_spread = len(members) >= fewest and max(members.values()) < _MOST * members.total()
    return is_spread and members.total() >= _HALF * len(candidate.sightings)


def _is_group(candidate: Candidate, paths: list[list[str]]) -> bool:
    """Says whether an alias mostly fills the brackets that start a name, where a release group signs."""
    keyword = _SEPARATORS.sub("", candidate.keyword).casefold()
    signed = 0
    for sighting, names in zip(candidate.sightings, paths, strict=True):
        signature = _SIGNATURE.match(names[sighting.level]) if sighting.level < len(names) else None
        signed += bool(signature and keyword == _SEPARATORS.sub("", signature[1]).casefold())
    return signed >= _MOST * len(paths)


def _in_evidence_only(alias: Guess) -> Guess:
    """One Latin word, such as Wednesday, tags other files too. So --accept_guesses must not take it unread."""
    category = f" ({alias.category})" if alias.category else ""
    doubt = f"it may be a name of {alias.title}{category}, but one word may tag other files too"
    return Guess(evidence=f"{doubt}; {alias.evidence}")


def _as_alias(candidate: Candidate, paths: list[list[str]]) -> Guess | None:
    """An alias stays with one known show through several episodes, which the title of an episode does not."""
    title, count = commonest(sighting.title for sighting in candidate.sightings)
    alone = sum(not sighting.title and not sighting.neighbours for sighting in candidate.sightings)
    if count < 2 or count + alone < _NEARLY_ALL * len(paths) or are_other_files(paths):
        return None
    of_show = [
        (sighting, names) for sighting, names in zip(candidate.sightings, paths, strict=True) if sighting.title == title
    ]
    episodes = {_episode_in(names[-1]) for _, names in of_show}
    if len(episodes) < 2:
        return None
    evidence = f"{count} of {len(paths)} of its paths are of {title}, in {len(episodes)} episodes"
    return Guess(commonest(sighting.category for sighting, _ in of_show)[0], title, evidence)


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
    """Gives the suggestion that this one translates. That is in the same name, or is a Latin name's Chinese folder."""
    standing = _standing(candidate)
    main_keys = []
    of_known_shows = 0
    for sighting in candidate.sightings:
        better = []
        for neighbour in sighting.neighbours:
            other = by_key.get(neighbour.key)
            if other is None or _standing(other) <= standing:
                continue
            is_only_chinese_one = _standing(other)[0] > standing[0]
            if neighbour.level == sighting.level or is_only_chinese_one:
                better.append(other)
        if better:
            main_keys.append(max(better, key=_standing).key)
        elif sighting.title:
            of_known_shows += 1
    if not main_keys or len(main_keys) + of_known_shows < _MOST * len(candidate.sightings):
        return None
    main_key, _ = Counter(main_keys).most_common(1)[0]
    return by_key[main_key]
