"""From a sample to suggestions: new shows first, the commonest of them first, and then other names of shows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat, mask_of
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.storage.parts import Row
from beam_pipeline.transforms.suggestions.candidates import MIN_USERS, Candidate, are_keywords, candidates_in
from beam_pipeline.transforms.suggestions.cues import NAMES_REMEMBERED
from beam_pipeline.transforms.suggestions.guessing import (
    CategoryGuesser,
    Guess,
    are_other_files,
    commonest,
)
from beam_pipeline.transforms.suggestions.ignoring import are_ignored
from beam_pipeline.transforms.suggestions.phrases import names_in
from beam_pipeline.transforms.suggestions.trial import Example, examples_that_match
from beam_pipeline.transforms.tagging.folding import keys_of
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
    "shared_cue",
)

_CHINESE = re.compile(r"[\u3400-\u9fff]")
_CHINESE_WORD = r"^\PL*\p{Han}{1,2}\PL*$"
_KANA = re.compile(r"[\u3040-\u30ff]")
_NOT_AN_EPISODE = re.compile(r"(?i)\d{3,4}[pi]|\d+x\d+|[248]k|[xh]\.?26[45]|\d+bit|\d\.\d(?!\d)|\.\w+$")
_SIGNATURE = re.compile(r"\s*[\[【]([^\]】]+)")
_SEPARATORS = re.compile(r"[\W_]+")
_NEARLY_ALL = 0.8
_MOST = 0.6
_HALF = 0.5
_FEWEST_MEMBERS = 3
_MOST_TRANSLATIONS = 6


class Suggestions(NamedTuple):
    rows: Sequence[Mapping[str, object]] = ()  # Those of suggestions.tsv.
    examples: Mapping[str, list[Example]] = {}  # By keyword.
    are_cut: bool = False  # Whether there are more than are listed.

    def table(self) -> pa.Table:
        column_type = None if self.rows else pa.string()
        columns = {name: pa.array([row.get(name, "") for row in self.rows], column_type) for name in COLUMNS}
        for name in ("example", "evidence", "shared_cue"):
            columns[name] = pc.replace_substring_regex(columns[name], r"[\pC\p{Zl}\p{Zp}]", " ")
        return pa.table(columns)


def rank(sightings: pa.Table, table: KeywordTable, match: str) -> Suggestions:
    """Takes the table of a sample's `Sightings`, and the mode in which the job matches."""
    if not len(sightings) or sightings["phrase"].null_count == len(sightings):
        return Suggestions()
    by_row_hash = np.argsort(sightings[ROW_HASH].to_numpy(), stable=True)
    has_phrase = mask_of(flat(sightings["phrase"]).is_valid()).take(by_row_hash)
    candidates, has_more = candidates_in(
        sightings.take(by_row_hash[has_phrase]), table.column("keyword"), table.ignored
    )
    if not candidates:
        return Suggestions()
    paths = _paths_by_key(candidates)
    candidates = [candidate for candidate in candidates if not _is_collection(candidate, paths[candidate.key])]
    examples = examples_that_match(candidates, match)
    by_key = {candidate.key: candidate for candidate in candidates if candidate.key in examples}

    translations = {key: main for key, candidate in by_key.items() if (main := _main_name(candidate, by_key))}
    aliases = {key: alias for key, candidate in by_key.items() if (alias := _as_alias(candidate, paths[key]))}
    others = (key for key in by_key if key not in aliases and key not in translations)
    all_shows = [key for key in others if by_key[key].untagged_users >= MIN_USERS]
    new_shows = {key: paths[key] for key in all_shows[:MOST_SHOWS]}
    categories = pc.unique(table.column("category")).to_pylist()
    guesser = CategoryGuesser(sightings.take(by_row_hash[~has_phrase]), categories, new_shows)
    shows = {key: guesser.guess(by_key[key]) for key in new_shows}
    shared_cues = guesser.shared_cues([key for key, guess in shows.items() if not guess.category])
    for key, main in translations.items():
        main = translations.get(main.key, main)
        if key not in aliases and main.key in shows:
            evidence = f"it nearly always stands beside {main.keyword}"
            aliases[key] = Guess(shows[main.key].category, main.keyword, evidence)
    aliases = _safe_aliases(
        {key: one for key, one in aliases.items() if not _is_group(by_key[key], paths[key])}, by_key
    )

    guesses = shows | dict(islice(aliases.items(), MOST_ALIASES))
    rows = [
        {
            "keyword": by_key[key].keyword,
            "users": by_key[key].users,
            "records": by_key[key].records,
            "example": examples[key][0].text,
            "guessed_category": guess.category,
            "guessed_title": guess.title,
            "evidence": guess.evidence,
            "shared_cue": shared_cues.get(key, ""),
        }
        for key, guess in guesses.items()
    ]
    are_cut = has_more or len(guesses) < len(all_shows) + len(aliases)
    return Suggestions(rows, {by_key[key].keyword: examples[key] for key in guesses}, are_cut)


def carried_over(earlier: Iterable[Sequence[Row]], table: KeywordTable) -> Suggestions:
    """Joins the suggestions of earlier results, but for those that the table has now. The last guess counts.

    Their users cannot be told apart, so each suggestion has as many as in the result where it had most.
    """
    by_keyword: dict[str, Row] = {}
    for row in chain.from_iterable(earlier):
        if isinstance(row.get("users"), int) and isinstance(row.get("records"), int):  # People edit these files.
            old = by_keyword.get(row["keyword"], {"users": 0, "records": 0})
            counts = {"users": max(old["users"], row["users"]), "records": old["records"] + row["records"]}
            by_keyword[row["keyword"]] = row | counts
    keys = keys_of(pa.array(list(by_keyword), pa.string()))
    is_new = ~are_keywords(keys, table.column("keyword")) & ~are_ignored(keys, table.ignored)
    rows = sorted(
        compress(by_keyword.values(), is_new), key=lambda row: (bool(row.get("guessed_title")), -row["users"])
    )
    return Suggestions(rows[: MOST_SHOWS + MOST_ALIASES], {}, len(rows) > MOST_SHOWS + MOST_ALIASES)


def _safe_aliases(aliases: dict[int, Guess], by_key: dict[int, Candidate]) -> dict[int, Guess]:
    """Drops the aliases that are a piece of their show's title, and takes the guess off those that are one word."""
    keywords = pa.array([by_key[key].keyword for key in aliases], pa.string())
    title_keys = keys_of(pa.array([alias.title for alias in aliases.values()], pa.string())).to_pylist()
    are_words = pc.match_substring_regex(keywords, f"{LATIN_WORD}|{_CHINESE_WORD}").to_pylist()
    facts = zip(aliases.items(), keys_of(keywords).to_pylist(), title_keys, are_words, strict=True)
    return {
        key: _in_evidence_only(alias) if is_word else alias
        for (key, alias), own_key, title_key, is_word in facts
        if own_key not in title_key
    }


def _paths_by_key(candidates: list[Candidate]) -> dict[int, list[list[str]]]:
    """Gives the names in the path of each sighting of each candidate."""
    texts = [sighting.text for candidate in candidates for sighting in candidate.sightings]
    paths = iter(names_in(pa.array(texts, pa.string())).to_pylist())
    return {candidate.key: list(islice(paths, len(candidate.sightings))) for candidate in candidates}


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
    """One word, such as Wednesday or 命运, tags other files too. So --accept_guesses must not take it unread."""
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
