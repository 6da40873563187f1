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
    distinct_pairs,
    encode,
    first_appearances,
    lists_of,
    mask_of,
    nested,
    offsets_of,
)

FIELDS = "\x1f"
KEYWORDS = "\x1e"
# Version 1 of the state counted each show, each category and all records apart. Such a count is this mark and a show.
LONE_SHOW = "\x1d"


def encode_keywords(matches: pa.Array, entries: pa.Array | None) -> tuple[Array, pa.Array]:
    """Dictionary encodes the keyword of each match. The index's numbers for them, if it has any, make that quicker."""
    keyword_ids, _ = encode(_names_of(matches) if entries is None else entries)
    return keyword_ids.astype(np.int32), _names_of(matches.take(first_appearances(keyword_ids)))


def encode_sets(keyword_ids: Array, keywords: pa.Array, lengths: Array) -> tuple[Array, pa.Array]:
    """Dictionary encodes the set of keywords of each of some records. `lengths` says how many matches each has."""
    # A list of numbers, read as bytes, is a string that can be dictionary encoded in its turn.
    # So only the few distinct lists need to be written out as text.
    byte_offsets = offsets_of(4 * lengths, np.int32)
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(keyword_ids.astype(np.int32))]
    list_ids, lists = encode(pa.Array.from_buffers(pa.binary(), len(lengths), buffers))
    data, offsets = bytes_and_offsets(lists)
    owners = np.repeat(np.arange(len(lists)), np.diff(offsets) // 4)
    owners, members = distinct_pairs(owners, data.view(np.int32), nearly_sorted=True)
    set_ids, sets = encode(joined_sets(owners, keywords.take(members), len(lists)))
    return set_ids.take(list_ids), sets


def _names_of(matches: pa.Array) -> pa.Array:
    keywords = nested(matches, ["keyword"]).cast(pa.string()) if "keyword" in matches.type.names else ""
    fields = (nested(matches, [name]).cast(pa.string()) for name in ("category", "title"))
    return pc.binary_join_element_wise(keywords, *fields, FIELDS, null_handling="replace")


def joined_sets(owners: Array, keywords: pa.Array, count: int) -> pa.Array:
    """Makes that many sets, from keywords in any order and the set that each belongs to."""
    names = pc.unique(keywords).sort()
    set_ids, name_ids = distinct_pairs(owners, pc.index_in(keywords, names).to_numpy())
    return pc.binary_join(lists_of(np.bincount(set_ids, minlength=count), names.take(name_ids)), KEYWORDS)


def members_of(sets: pa.Array) -> tuple[Array, list[pa.Array]]:
    """Gives the set that each keyword is in, and the keywords' spellings, categories and titles."""
    has_keywords = mask_of(pc.not_equal(sets, "")) & ~mask_of(pc.starts_with(sets, LONE_SHOW))
    set_ids = np.flatnonzero(has_keywords)
    lists = pc.split_pattern(sets.take(set_ids), KEYWORDS)
    fields = pc.split_pattern(lists.flatten(), FIELDS, max_splits=2)
    return set_ids[lists.value_parent_indices().to_numpy()], [pc.list_element(fields, index) for index in range(3)]


def shows_of(sets: pa.Array) -> tuple[Array, Array, pa.Array]:
    """Says what a record of each set adds to. It gives pairs of a set and a show, in order, and the sorted shows.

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
    show_of_pair = pa.concat_arrays([shows for _, shows in kinds])
    set_of_pair = np.concatenate([set_ids for set_ids, _ in kinds])
    shows = pc.unique(show_of_pair).sort()
    set_ids, show_ids = distinct_pairs(set_of_pair, pc.index_in(show_of_pair, shows).to_numpy())
    return set_ids, show_ids, shows
