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
from beam_pipeline.transforms.suggestions.phrases import may_be_titles
from beam_pipeline.transforms.suggestions.unwrapping import unwrapped
from beam_pipeline.transforms.tagging.folding import keys_of

MIN_USERS = 3
_MOST_CANDIDATES, _SIGHTINGS_KEPT = 1500, 16


class Neighbour(NamedTuple):
    """Another phrase of the same record."""

    key: int
    level: int
    records: int


class Sighting(NamedTuple):
    text: str
    level: int
    title: str | None  # of the known show that the record is of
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


def candidates_in(seen: pa.Table, keywords: pa.Array) -> list[Candidate]:
    """`seen` has the sightings that have a phrase, in the order of their row hashes. The commonest comes first."""
    ids, spellings = encode(seen["phrase"])
    spelling_of, spellings = encode(unwrapped(spellings))
    key_of_spelling, keys = encode(keys_of(spellings))
    # A title may stand in a folder's name and in the file's, in two wrappings.
    record_ids = np.cumsum(np.diff(seen[ROW_HASH].to_numpy(), prepend=-1) != 0) - 1
    once = np.sort(np.unique(record_ids << 32 | key_of_spelling[spelling_of[ids]], return_index=True)[1])
    seen, record_ids, spelling_ids = seen.take(once), record_ids[once], spelling_of[ids[once]]
    key_ids = key_of_spelling[spelling_ids]
    user_ids = encode(seen["user"])[0] + 1 if "user" in seen.column_names else record_ids
    pairs, is_untagged = key_ids << 32 | user_ids, mask_of(flat(seen["title"]).is_null())
    users, untagged_users = (
        np.bincount(distinct(some) >> 32, minlength=len(keys)) for some in (pairs, pairs[is_untagged])
    )
    records = np.bincount(key_ids, minlength=len(keys))

    common = np.flatnonzero(users[key_of_spelling] >= MIN_USERS)
    common = common[
        may_be_titles(spellings.take(common))
        & ~mask_of(pc.is_in(keys.take(key_of_spelling[common]), keys_of(keywords)))
    ]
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
    best = common[order[run_heads(owners[order])][:_MOST_CANDIDATES]]
    found = {
        key: Candidate(key, keyword, int(users[key]), int(records[key]), int(untagged_users[key]))
        for key, keyword in zip(key_of_spelling[best].tolist(), spellings.take(best).to_pylist(), strict=True)
    }
    _add_sightings(found, seen, key_ids, record_ids, records)
    return list(found.values())


def _add_sightings(
    found: dict[int, Candidate], seen: pa.Table, key_ids: Array, record_ids: Array, records: Array
) -> None:
    chosen = np.flatnonzero(np.isin(key_ids, list(found)))
    chosen = chosen[first_few(key_ids[chosen], _SIGHTINGS_KEPT)]
    firsts, lasts = (np.searchsorted(record_ids, record_ids[chosen], side).tolist() for side in ("left", "right"))
    levels, some = seen["level"].to_numpy(), seen.take(chosen)
    columns = (
        some[name].to_pylist() if name in some.column_names else [None] * len(some) for name in Sighting._fields[1:-1]
    )
    texts = some["text"].cast(pa.string()).to_pylist()
    for index, first, last, *fields in zip(chosen.tolist(), firsts, lasts, texts, *columns, strict=True):
        others = (other for other in range(first, last) if other != index)
        neighbours = [Neighbour(key := key_ids.item(one), levels.item(one), records.item(key)) for one in others]
        found[key_ids.item(index)].sightings.append(Sighting(*fields, neighbours))  # type: ignore[call-arg]
