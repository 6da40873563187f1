"""Giving earlier counts the titles and categories of a later keyword table."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import encode, offsets_of, ranges
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS, joined_sets, members_of
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.index import KeywordIndex


class Remapper:
    def __init__(self, lexicon: KeywordIndex) -> None:
        self._lexicon, self._keys = lexicon, keys_of(lexicon.keywords)

    def remapped(self, sets: pa.Array) -> pa.Array:
        """A keyword is known by its folded form.

        One that has left the table, or now only blocks, stays with no category. It then counts for nothing, and a later
        table can bring it back.
        """
        owners, (spellings, _, _) = members_of(sets)
        ids, spellings = encode(spellings)
        keys, by_key = keys_of(spellings), defaultdict(list)
        for entry in pc.indices_nonzero(pc.is_in(self._keys, keys)).to_pylist():
            by_key[self._keys[entry].as_py()].append(self._lexicon.names_of(entry))
        successors = []
        for spelling, key in zip(spellings.to_pylist(), keys.to_pylist(), strict=True):
            # As in matching, each category has one keyword: the same spelling if it is there, or else the first.
            best_last = [*by_key[key][::-1], *(names for names in by_key[key] if names[0] == spelling)]
            by_category = {category: FIELDS.join([keyword, category, title]) for keyword, title, category in best_last}
            counting = [name for category, name in by_category.items() if category]
            successors.append(counting or [FIELDS.join([spelling, "", ""])])
        counts = np.array(list(map(len, successors)), np.int64)
        names = pa.array([name for some in successors for name in some], pa.string())
        return joined_sets(
            np.repeat(owners, counts[ids]), names.take(ranges(offsets_of(counts)[ids], counts[ids])), len(sets)
        )
