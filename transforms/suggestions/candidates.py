"""The commonest phrases of a sample, each with a few of the records in which it was seen."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    distinct,
    encode,
    first_few,
    flat,
    mask_of,
    run_heads,
)
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.suggestions.ignoring import are_ignored
from beam_pipeline.transforms.suggestions.phrases import may_be_titles
from beam_pipeline.transforms.suggestions.unwrapping import unwrapped
from beam_pipeline.transforms.tagging.folding import keys_of

MIN_USERS = 3
_MOST_CANDIDATES = 1500
_SIGHTINGS_KEPT = 16
_KEYWORDS_AT_ONCE = 1 << 16


class Neighbour(NamedTuple):
    """Another phrase of the same record."""

    key: int
    level: int
    records: int


class Sighting(NamedTuple):
    text: str
    level: int
    title: str | None  # The title of the known show that the record is of.
    category: str | None
    user: str | None
    neighbours: list[Neighbour]


@dataclass
class Candidate:
    """Phrases that fold alike are one, under their commonest spelling. Without users, each record counts as one."""

    key: int
    keyword: str
    users: int
    records: int
    untagged_users: int
    sightings: list[Sighting] = field(default_factory=list)


def candidates_in(sightings: pa.Table, keywords: pa.Array, ignored: pa.Array) -> tuple[list[Candidate], bool]:
    """Gives the commonest phrases that are neither keywords nor ignored, in order, and whether there are more.

    The sightings must all have a phrase, and be in the order of their row hashes.
    """
    phrase_ids, phrases = encode(sightings["phrase"])
    spelling_of_phrase, spellings = encode(unwrapped(phrases))
    key_of_spelling, keys = encode(keys_of(spellings))
    spelling_ids = spelling_of_phrase[phrase_ids]
    starts_record = np.diff(sightings[ROW_HASH].to_numpy(), prepend=-1) != 0
    record_ids = np.cumsum(starts_record) - 1

    # A title may stand in a folder's name and in the file's, in two wrappings. It counts once for the record.
    _, firsts = np.unique(record_ids << 32 | key_of_spelling[spelling_ids], return_index=True)
    firsts.sort()
    sightings = sightings.take(firsts)
    record_ids = record_ids[firsts]
    spelling_ids = spelling_ids[firsts]
    key_ids = key_of_spelling[spelling_ids]

    users, untagged_users = _users_per_key(sightings, key_ids, record_ids, len(keys))
    records = np.bincount(key_ids, minlength=len(keys))

    common = np.flatnonzero(users[key_of_spelling] >= MIN_USERS)
    is_keyword = are_keywords(keys.take(key_of_spelling[common]), keywords)
    common = common[may_be_titles(spellings.take(common)) & ~is_keyword]
    common = common[~are_ignored(keys.take(key_of_spelling[common]), ignored)]
    owners = key_of_spelling[common]
    uses = np.bincount(spelling_ids, minlength=len(spellings))[common]
    ranking = pa.table(
        {
            "users": -users[owners],
            "records": -records[owners],
            "key": keys.take(owners),
            "uses": -uses,
            "keyword": spellings.take(common),
        }
    )
    order = pc.sort_indices(ranking, [(name, "ascending") for name in ranking.column_names]).to_numpy()
    best_of_each_key = order[run_heads(owners[order])]
    best = common[best_of_each_key[:_MOST_CANDIDATES]]
    candidates = {
        key: Candidate(key, keyword, int(users[key]), int(records[key]), int(untagged_users[key]))
        for key, keyword in zip(key_of_spelling[best].tolist(), spellings.take(best).to_pylist(), strict=True)
    }
    _add_sightings(candidates, sightings, key_ids, record_ids, records)
    return list(candidates.values()), len(best_of_each_key) > _MOST_CANDIDATES


def are_keywords(keys: pa.Array, keywords: pa.Array) -> Array:
    """The keywords may be millions, so they are folded some at a time, and only the keys are put into a set."""
    found = [keys[:0]]
    step = max(_KEYWORDS_AT_ONCE, len(keys))
    for start in range(0, len(keywords) if len(keys) else 0, step):
        known = keys_of(keywords.slice(start, step))
        found.append(known.filter(pc.is_in(known, keys)))
    return mask_of(pc.is_in(keys, pa.concat_arrays(found)))


def _users_per_key(sightings: pa.Table, key_ids: Array, record_ids: Array, key_count: int) -> tuple[Array, Array]:
    """Counts the distinct users of each key: in all records, and in those of no known show."""
    user_ids = encode(sightings["user"])[0] + 1 if "user" in sightings.column_names else record_ids
    pairs = key_ids << 32 | user_ids
    is_untagged = mask_of(flat(sightings["title"]).is_null())
    users = np.bincount(distinct(pairs) >> 32, minlength=key_count)
    untagged_users = np.bincount(distinct(pairs[is_untagged]) >> 32, minlength=key_count)
    return users, untagged_users


def _add_sightings(
    candidates: dict[int, Candidate], sightings: pa.Table, key_ids: Array, record_ids: Array, records: Array
) -> None:
    """Gives each candidate its first few sightings, each with the other phrases of the same record."""
    chosen = np.flatnonzero(np.isin(key_ids, list(candidates)))
    chosen = chosen[first_few(key_ids[chosen], _SIGHTINGS_KEPT)]
    record_starts = np.searchsorted(record_ids, record_ids[chosen], "left").tolist()
    record_ends = np.searchsorted(record_ids, record_ids[chosen], "right").tolist()
    levels = sightings["level"].to_numpy()
    kept = sightings.take(chosen)
    texts = kept["text"].cast(pa.string()).to_pylist()
    titles = kept["title"].to_pylist()
    categories = kept["category"].to_pylist()
    users = kept["user"].to_pylist() if "user" in kept.column_names else [None] * len(kept)
    for index, row in enumerate(chosen.tolist()):
        neighbours = []
        for other in range(record_starts[index], record_ends[index]):
            if other != row:
                key = key_ids.item(other)
                neighbours.append(Neighbour(key, levels.item(other), records.item(key)))
        sighting = Sighting(texts[index], levels.item(row), titles[index], categories[index], users[index], neighbours)
        candidates[key_ids.item(row)].sightings.append(sighting)
