"""Giving earlier counts the titles and categories of a later keyword table."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import encode, first_appearances, flat, mask_of, offsets_of, ranges
from beam_pipeline.transforms.history.state import ALL_TITLES, Manifest
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import KEYWORDS
from beam_pipeline.transforms.profiles.counts import FIELDS, joined_sets, members_of, with_sets
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.index import KeywordIndex

_MOST_CHANGED_TITLES = 10_000


class Remapper:
    """With `drops`, a keyword that the table lacks counts for nothing. Otherwise it keeps its old names."""

    def __init__(self, index: KeywordIndex, drops: bool) -> None:
        self._drops = drops
        self._index = index
        self._keys = keys_of(index.keywords_of(np.arange(len(index))))

    def remapped(self, counts: pa.RecordBatch) -> pa.RecordBatch:
        return with_sets(counts, self._remapped_sets(counts["keywords"].dictionary))

    def _remapped_sets(self, sets: pa.Array) -> pa.Array:
        """Gives each set with its keywords' new names. A keyword is known by its folded form.

        One that is dropped stays with no category, so that a later table can bring it back.
        """
        members = members_of(sets)
        owners = members["keywords"].to_numpy()
        fields = (members[name] for name in ("keyword", "category", "title"))
        old_ids, old_names = encode(pc.binary_join_element_wise(*fields, FIELDS))
        keys = keys_of(members["keyword"].take(first_appearances(old_ids)))
        names_by_key = defaultdict(list)
        for entry in pc.indices_nonzero(pc.is_in(self._keys, keys)).to_pylist():
            names_by_key[self._keys[entry].as_py()].append(self._index.names_of(entry))
        successors = [
            self._successors(old_name, names_by_key[key] if key else [])
            for old_name, key in zip(old_names.to_pylist(), keys.to_pylist(), strict=True)
        ]
        counts = np.array([len(new_names) for new_names in successors], np.int64)
        names = pa.array([name for new_names in successors for name in new_names], pa.string())
        new_members = names.take(ranges(offsets_of(counts)[old_ids], counts[old_ids]))
        return joined_sets(np.repeat(owners, counts[old_ids]), new_members, len(sets))

    def _successors(self, old_name: str, candidates: list[tuple[str, str, str]]) -> list[str]:
        """As in matching, each category has one keyword: the same spelling if it is there, or else the first."""
        spelling = old_name.partition(FIELDS)[0]
        by_category: dict[str, str] = {}
        for keyword, title, category in candidates:
            if category and (keyword == spelling or category not in by_category):
                by_category[category] = FIELDS.join([keyword, category, title])
        return list(by_category.values()) or [FIELDS.join([spelling, "", ""]) if self._drops else old_name]


class TableChanges:
    """How a table differs from those that earlier logs were tagged with.

    The state holds only the keywords that matched, so one that is new to the table finds nothing there.
    """

    def __init__(self, table: KeywordTable) -> None:
        self.titles: dict[str, int] = {}  # See `Manifest.changed_titles`.
        self._table = table
        self._gained: dict[str, None] = {}
        self._lacking: list[str] = []
        self._differences: dict[str, tuple[pa.Table, pa.Table]] = {}  # By an earlier table's fingerprint.

    def add(self, folder: str, manifest: Manifest, last_day: int | None) -> None:
        """Takes an earlier result, and the last day of the logs that stay as it tagged them."""
        for title, day in manifest.changed_titles.items():
            self._note(title, day)
        fingerprint = manifest.keywords_fingerprint
        if fingerprint == self._table.fingerprint:
            return
        if fingerprint not in self._differences:
            self._differences[fingerprint] = _difference(
                self._table, KeywordSource.of(f"{folder}/{KEYWORDS}").snapshot()
            )
        gained, lost = self._differences[fingerprint]
        if len(gained):
            self._gained |= dict.fromkeys(gained["keyword"].to_pylist())
            self._lacking.append(folder)
        changed = pa.concat_tables([gained, lost])
        titles = pc.if_else(pc.equal(changed["title"], ""), changed["keyword"], changed["title"]).unique()
        if last_day is not None:
            for title in titles.to_pylist() if len(titles) <= _MOST_CHANGED_TITLES else [ALL_TITLES]:
                self._note(title, last_day)

    def _note(self, title: str, day: int) -> None:
        self.titles[title] = max(day, self.titles.get(title, day))

    def notes(self) -> Iterator[str]:
        if self._lacking:
            count = len(pc.unique(keys_of(pa.array(list(self._gained), pa.string()))))
            more = f" (and {len(self._lacking) - 1} more)" if len(self._lacking) > 1 else ""
            yield (
                f"The table has gained {count:,} keyword(s) since {self._lacking[0]}{more} was made, such as "
                f"{next(iter(self._gained))}. Their records in the logs that were tagged without them stay untagged. "
                "Tag those logs again with this table, which `incremental` does by itself."
            )


def _difference(table: KeywordTable, earlier: KeywordTable) -> tuple[pa.Table, pa.Table]:
    """Gives the keywords that tag, with their titles: those that only the table has, and those that it has lost."""
    now, then = (
        pa.table({name: one.column(name) for name in ("keyword", "title")}).filter(
            pc.not_equal(one.column("rule"), "block")
        )
        for one in (table, earlier)
    )
    keys_now, keys_then = (keys_of(flat(rows["keyword"])) for rows in (now, then))
    return now.filter(~mask_of(pc.is_in(keys_now, keys_then))), then.filter(~mask_of(pc.is_in(keys_then, keys_now)))
