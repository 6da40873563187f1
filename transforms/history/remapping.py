"""Giving earlier counts the titles and categories of a later keyword table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import encode, first_appearances, mask_of, offsets_of, ranges
from beam_pipeline.transforms.history.state import State
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.profiles.counts import FIELDS, joined_sets, members_of, with_sets
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.index import KeywordIndex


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


def notes_on_gained_keywords(table: KeywordTable, runs: Sequence[State]) -> Iterator[str]:
    """The state holds only the keywords that matched, so one that is new to the table finds nothing there."""
    folders_by_table = defaultdict(list)
    for run in runs:
        if run.manifest.keywords_fingerprint != table.fingerprint:
            folders_by_table[run.manifest.keywords_fingerprint].append(run.folder)
    if not folders_by_table:
        return
    keywords = _tagging_keywords(table)
    keys = keys_of(keywords)
    is_gained = np.zeros(len(keys), bool)
    lacking = []
    for folders in folders_by_table.values():
        earlier = KeywordSource.of(f"{folders[0]}/keywords.tsv").snapshot()
        is_missing = ~mask_of(pc.is_in(keys, keys_of(_tagging_keywords(earlier))))
        if is_missing.any():
            is_gained |= is_missing
            lacking += folders
    if lacking:
        more = f" (and {len(lacking) - 1} more)" if len(lacking) > 1 else ""
        yield (
            f"The table has gained {len(pc.unique(keys.filter(is_gained))):,} keyword(s) since {lacking[0]}{more} "
            f"was made, such as {keywords.filter(is_gained)[0]}. Their records in the logs that were tagged "
            "without them stay untagged. Tag those logs again with this table, which `incremental` does by itself."
        )


def _tagging_keywords(table: KeywordTable) -> pa.Array:
    return table.column("keyword").filter(pc.not_equal(table.column("rule"), "block"))
