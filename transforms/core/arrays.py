"""Operations on runs and lists that NumPy and Arrow lack."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]


def offsets_of(lengths: Array, kind: type = np.int64) -> Array:
    """Where each of the runs starts, and where the last one ends."""
    offsets: Array = np.zeros(len(lengths) + 1, kind)
    np.cumsum(lengths, dtype=kind, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """Every index of every range, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return indices


def run_heads(values: Array) -> Array:
    """The index of the first value in each run of equal ones."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return np.flatnonzero(changed)


def distinct(values: Array, nearly_sorted: bool = False) -> Array:
    """Like np.unique, which hashes integers and is several times slower than this sort."""
    ordered = np.sort(values, stable=nearly_sorted)  # NumPy's stable sort makes use of the order that it finds
    return ordered.take(run_heads(ordered))


def stable_order(keys: Array) -> Array:
    """A stable argsort of numbers that are not negative. It goes by 16 bits, which NumPy sorts in linear time."""
    order = np.argsort(keys.astype(np.uint16), stable=True)
    for shift in range(16, int(keys.max(initial=0)).bit_length(), 16):
        order = order.take(np.argsort((keys.take(order) >> shift).astype(np.uint16), stable=True))
    return order


def order_within_groups(groups: Array, keys: Array) -> Array:
    """A stable argsort by key inside each group. The groups are in order already, and no key is negative."""
    return np.argsort(groups.astype(np.int64) * (int(keys.max(initial=0)) + 1) + keys, stable=True)


def first_few(groups: Array, most: int) -> Array:
    """The indices of the first values of each group."""
    order = stable_order(groups)
    heads = run_heads(groups[order])
    return order[ranges(heads, np.minimum(np.diff(heads, append=len(order)), most))]


def bytes_and_offsets(strings: pa.Array) -> tuple[Array, Array]:
    """The bytes of a string or binary array, and the offsets of its values in them, without a copy of the bytes."""
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int32)
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1, 4 * strings.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def filled(column: pa.Array, value: Any) -> pa.Array:
    """Like fill_null, which takes its time even where there is no null."""
    return column.fill_null(value) if column.null_count else column


def encode(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Number the distinct values in order of appearance. Nulls get -1."""
    encoded = flat(column).dictionary_encode()
    return filled(encoded.indices, -1).to_numpy().astype(np.int64), encoded.dictionary


def first_appearances(numbers: Array) -> Array:
    """Where each of encode()'s numbers first stands."""
    return run_heads(np.maximum.accumulate(numbers))


def encode_pairs(left: pa.Array, right: pa.Array) -> tuple[Array, Array]:
    """Number the distinct pairs of values in order of appearance, and say where each first stands."""
    numbers = encode(pa.array(encode(left)[0] << 32 | encode(right)[0]))[0]
    return numbers, first_appearances(numbers)


def value_counts(values: pa.Array) -> Counter[Any]:
    return Counter({row["values"]: row["counts"] for row in values.value_counts().to_pylist()})


def lists_of(lengths: Array, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets_of(lengths, np.int32), values)


def mask_of(booleans: pa.Array) -> Array:
    mask: Array = filled(booleans, False).to_numpy(zero_copy_only=False)
    return mask


def nested(column: pa.Array, names: Sequence[str]) -> pa.Array:
    """The field that the names lead to, through structs. A null on the way gives null."""
    for name in names:
        column = column.flatten()[column.type.get_field_index(name)]
    return column
