"""All the keywords that one record matched, as one text. Counts are kept by these, so they can be remapped exactly.

A keyword is its spelling, its category and its title, joined by FIELDS. A set is its keywords in order, joined by
KEYWORDS. The empty set stands for the untagged records. A keyword that `remap` found gone has no category or title.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    bytes_and_offsets,
    distinct,
    filled,
    lists_of,
    mask_of,
    nested,
    offsets_of,
)
from beam_pipeline.transforms.numbering import Numbering
from beam_pipeline.transforms.records.model import ENTRIES

FIELDS, KEYWORDS = "\x1f", "\x1e"
# Version 1 of the state counted each show, each category and all records apart. Such a count is this mark and a show.
LONE_SHOW = "\x1d"
_LOW_HALF = 0xFFFFFFFF


class SetNumbers:
    """Numbers the sets of many batches, so that only the few distinct ones need to be spelt out. The empty set is 0."""

    def __init__(self) -> None:
        self._keywords, self._lists = Numbering(), Numbering()
        self._lists.numbers_of(pa.array([""]))
        self._number_of_entry = np.zeros(0, np.int32)

    def of(self, batch: pa.RecordBatch) -> Array:
        """The number of each record's set."""
        lengths, numbers = filled(batch["matches"].value_lengths(), 0).to_numpy(), np.zeros(len(batch), np.int32)
        tagged = np.flatnonzero(lengths > 0)
        # A list of numbers, read as bytes, is a string that can be numbered in its turn.
        buffers = map(pa.py_buffer, (offsets_of(4 * lengths.take(tagged), np.int32), self._keywords_in(batch)))
        numbers[tagged] = self._lists.numbers_of(pa.Array.from_buffers(pa.binary(), len(tagged), [None, *buffers]))
        return numbers

    def _keywords_in(self, batch: pa.RecordBatch) -> Array:
        if ENTRIES not in batch.schema.names:
            return self._keywords.numbers_of(_names_of(batch["matches"].flatten()))
        entries = batch[ENTRIES].flatten().to_numpy()
        if (lacking := int(entries.max(initial=0)) + 1 - len(self._number_of_entry)) > 0:
            self._number_of_entry = np.append(self._number_of_entry, np.full(2 * lacking, -1, np.int32))
        if len(unmet := np.flatnonzero(self._number_of_entry.take(entries) < 0)):
            names = _names_of(batch["matches"].flatten().take(unmet))
            self._number_of_entry[entries[unmet]] = self._keywords.numbers_of(names)
        numbers: Array = self._number_of_entry.take(entries)
        return numbers

    def sets(self) -> pa.Array:
        data, offsets = bytes_and_offsets(self._lists.strings())
        owners = np.repeat(np.arange(len(self._lists)), np.diff(offsets) // 4)
        return joined_sets(owners, self._keywords.strings().take(data.copy().view(np.int32)), len(self._lists))


def _names_of(matches: pa.Array) -> pa.Array:
    keywords = nested(matches, ["keyword"]) if "keyword" in matches.type.names else ""
    fields = (nested(matches, [name]).cast(pa.string()) for name in ("category", "title"))
    return pc.binary_join_element_wise(keywords, *fields, FIELDS, null_handling="replace")


def joined_sets(owners: Array, keywords: pa.Array, count: int) -> pa.Array:
    """That many sets, from keywords in any order and the set that each belongs to."""
    names = pc.unique(keywords).sort()
    pairs = distinct(owners.astype(np.int64) << 32 | pc.index_in(keywords, names).to_numpy())
    return pc.binary_join(lists_of(np.bincount(pairs >> 32, minlength=count), names.take(pairs & _LOW_HALF)), KEYWORDS)


def members_of(sets: pa.Array) -> tuple[Array, list[pa.Array]]:
    """The set of each keyword, and the keywords' spellings, categories and titles."""
    filled = np.flatnonzero(mask_of(pc.not_equal(sets, "")) & ~mask_of(pc.starts_with(sets, LONE_SHOW)))
    lists = pc.split_pattern(sets.take(filled), KEYWORDS)
    fields = pc.split_pattern(lists.flatten(), FIELDS, max_splits=2)
    return filled[lists.value_parent_indices().to_numpy()], [pc.list_element(fields, index) for index in range(3)]


def shows_of(sets: pa.Array) -> tuple[Array, Array, pa.Array]:
    """What a record of each set adds to: pairs of a set and a show, in order, and the shows, sorted.

    A show is a category and a title, joined. With no title it stands for the whole category, and with no category
    either for all records.
    """
    owners, (_, categories, titles) = members_of(sets)
    is_lone = mask_of(pc.starts_with(sets, LONE_SHOW))
    kinds = [
        (owners, pc.binary_join_element_wise(categories, titles, FIELDS)),
        (owners, pc.binary_join_element_wise(categories, "", FIELDS)),
        (np.flatnonzero(~is_lone), pa.repeat(FIELDS, int((~is_lone).sum()))),
        (np.flatnonzero(is_lone), pc.utf8_slice_codeunits(sets.filter(is_lone), 1)),
    ]
    every = pa.concat_arrays([some for _, some in kinds])
    shows = pc.unique(every).sort()
    pairs = distinct(np.concatenate([some for some, _ in kinds]) << 32 | pc.index_in(every, shows).to_numpy())
    return pairs >> 32, pairs & _LOW_HALF, shows
