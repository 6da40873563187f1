"""GROUP BY, JOIN and ORDER BY over one Arrow batch, whose texts are dictionary encoded.

Arrow has such operations too, but it hashes every key anew, and gives its groups in no order. Here the keys of a row
become one number, and those numbers are sorted. So the results come in order, and a query costs little if its input is
in that order already. A dictionary encoded key is ordered as its dictionary is, and a null comes first.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    distinct,
    filled,
    flat,
    offsets_of,
    ranges,
    run_heads,
    stable_order,
)

_LARGEST = np.iinfo(np.int64).max
_REDUCERS = {"sum": (np.add, 0), "min": (np.minimum, _LARGEST), "max": (np.maximum, -_LARGEST)}


def group_by(table: pa.RecordBatch, keys: Sequence[str], count: str | None = None, **functions: str) -> pa.RecordBatch:
    """Gives a row for each group, in the order of the keys.

    `group_by(rows, ["user"], count="days", records="sum")` has `user`, the number of its rows as `days`, and the sum of
    its `records`. A function is sum, min or max, and skips nulls. Keys and columns that the table lacks are left out.
    """
    keys = [key for key in keys if key in table.schema.names]
    numbers = _key_numbers([table[key] for key in keys], len(table))
    order = _order_of(numbers)
    heads = run_heads(numbers if order is None else numbers.take(order))
    first_rows = heads if order is None else order.take(heads)
    columns = {key: table[key].take(first_rows) for key in keys}
    if count:
        columns[count] = pa.array(np.diff(heads, append=len(table)))
    for name, function in functions.items():
        if name in table.schema.names:
            columns[name] = _reduced(table[name], function, order, heads)
    return pa.record_batch(columns)


def order_by(table: pa.RecordBatch, keys: Sequence[str], descending: str) -> pa.RecordBatch:
    """Sorts by the keys, and then by one column of whole numbers from high to low. Ties keep their order."""
    order = _order_of(_key_numbers([*(table[key] for key in keys), pc.negate(table[descending])], len(table)))
    return table if order is None else table.take(order)


def join(left: pa.RecordBatch, key: str, right: pa.RecordBatch) -> pa.RecordBatch:
    """Puts each row beside every row of `right` that has its key. It drops the key, and the rows that meet none.

    On the left the key is dictionary encoded. On the right it is a place in that dictionary, in ascending order.
    """
    places = left[key].indices.to_numpy()
    matches_of_place = np.bincount(right[key].to_numpy(), minlength=len(left[key].dictionary))
    matches = matches_of_place.take(places)
    left_rows = np.repeat(np.arange(len(left)), matches)
    right_rows = ranges(offsets_of(matches_of_place).take(places), matches)
    sides = left.drop_columns(key).take(left_rows), right.drop_columns(key).take(right_rows)
    return pa.record_batch({name: side[name] for side in sides for name in side.schema.names})


def look_up_by(left: pa.RecordBatch, keys: Sequence[str], groups: pa.RecordBatch) -> dict[str, Array]:
    """Gives each row the values that its keys have in a result of `group_by`, or else 0. They share dictionaries."""
    values = {name: groups[name].to_numpy() for name in groups.schema.names if name not in keys}
    if not len(groups):
        return {name: np.zeros(len(left), column.dtype) for name, column in values.items()}
    both = [pa.concat_arrays([_codes(left[key]), _codes(groups[key])]) for key in keys if key in left.schema.names]
    wanted, known = np.split(_key_numbers(both, len(left) + len(groups)), [len(left)])
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    is_found = known.take(places) == wanted
    return {name: column.take(places) * is_found for name, column in values.items()}


def concat(tables: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Puts tables end to end, with one dictionary for each column. A column that a table lacks is null there."""
    whole = pa.concat_tables([pa.table(table) for table in tables], promote_options="default").unify_dictionaries()
    return pa.record_batch({name: _one_chunk(whole[name]) for name in whole.column_names})


def _one_chunk(column: pa.ChunkedArray) -> pa.Array:
    if not pa.types.is_dictionary(column.type) or column.num_chunks < 2:
        return flat(column)
    indices = pa.concat_arrays([chunk.indices for chunk in column.chunks])
    return pa.DictionaryArray.from_arrays(indices, column.chunk(0).dictionary, safe=False)


def with_columns(table: pa.RecordBatch, **columns: pa.Array | Array) -> pa.RecordBatch:
    """Adds the columns, or puts them in place of those of the same names."""
    return pa.record_batch(
        dict(zip(table.schema.names, table.columns, strict=True)) | columns, metadata=table.schema.metadata
    )


def in_sorted_dictionary(column: pa.Array) -> pa.DictionaryArray:
    """Dictionary encodes texts so that the queries order them as texts."""
    encoded = column.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return pa.DictionaryArray.from_arrays(
        pa.array(ranks).take(encoded.indices), encoded.dictionary.take(order), safe=False
    )


def compacted(table: pa.RecordBatch) -> pa.RecordBatch:
    """Takes the values that no row uses out of the table's dictionaries."""
    encoded = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    return with_columns(table, **{name: _without_unused(table[name]) for name in encoded})


def _without_unused(column: pa.DictionaryArray) -> pa.DictionaryArray:
    places = column.indices.drop_null().to_numpy()
    if 16 * len(places) < len(column.dictionary):  # With thousands of buckets, a pass over all values costs the most.
        used = distinct(places)
        indices = pc.index_in(column.indices, pa.array(used))
    else:
        is_used = np.zeros(len(column.dictionary), bool)
        is_used[places] = True
        used = np.flatnonzero(is_used)
        indices = pa.array(np.cumsum(is_used, dtype=np.int32) - 1).take(column.indices)
    return pa.DictionaryArray.from_arrays(indices, column.dictionary.take(used), safe=False)


def decoded(table: pa.RecordBatch) -> pa.RecordBatch:
    """Gives the table with plain texts in place of its dictionaries."""
    encoded = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    return with_columns(table, **{name: table[name].dictionary_decode() for name in encoded})


def _codes(key: pa.Array) -> pa.Array:
    """Gives a whole number for each value of a key."""
    if pa.types.is_dictionary(key.type):
        return key.indices
    return key.view(pa.int32()) if pa.types.is_date32(key.type) else key


def _key_numbers(keys: Sequence[pa.Array], rows: int) -> Array:
    """Gives one number for each row, which is not negative, and which sorts as the row's keys do."""
    numbers: Array = np.zeros(rows, np.int64)
    size = 1
    for codes in map(_codes, keys):
        least, most = (end or 0 for end in pc.min_max(codes).as_py().values())
        least -= bool(codes.null_count)
        if size * (most - least + 1) > _LARGEST:
            known, numbers = np.unique(numbers, return_inverse=True)
            size = len(known)
        size *= most - least + 1
        numbers *= most - least + 1
        numbers += filled(codes, least).to_numpy()
        numbers -= least
    return numbers


def _order_of(numbers: Array) -> Array | None:
    """Gives None if they are in order already."""
    return None if (numbers[1:] >= numbers[:-1]).all() else stable_order(numbers)


def _reduced(column: pa.Array, function: str, order: Array | None, heads: Array) -> pa.Array:
    reducer, neutral = _REDUCERS[function]
    values = filled(column.view(pa.int64()) if pa.types.is_timestamp(column.type) else column, neutral).to_numpy()
    results = reducer.reduceat(values if order is None else values.take(order), heads)
    return pa.array(results, column.type, mask=results == neutral if column.null_count and neutral else None)
