"""Operations on runs, lists and spans that NumPy and Arrow lack."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]
_MOST_BYTES = 2**31 - 1


def offsets_of(lengths: Array, kind: type = np.int64) -> Array:
    """Gives where each of the runs starts, and where the last one ends."""
    offsets: Array = np.zeros(len(lengths) + 1, kind)
    np.cumsum(lengths, dtype=kind, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """Gives every index of every range, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return indices


def run_heads(values: Array) -> Array:
    """Gives the index of the first value in each run of equal ones."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return np.flatnonzero(changed)


def distinct(values: Array, nearly_sorted: bool = False) -> Array:
    """Gives what np.unique does. That function hashes integers, which is several times slower than this sort."""
    ordered = np.sort(values, stable=nearly_sorted)  # NumPy's stable sort makes use of the order that it finds.
    return ordered.take(run_heads(ordered))


def paired(high: Array, low: Array) -> Array:
    """Gives one number for each pair, which sorts by the first and then by the second. The second is below 2**32."""
    pairs: Array = (high.astype(np.int64) << 32) | low
    return pairs


def unpaired(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def distinct_pairs(high: Array, low: Array, nearly_sorted: bool = False) -> tuple[Array, Array]:
    """Gives each pair once, in order."""
    return unpaired(distinct(paired(high, low), nearly_sorted))


def stable_order(keys: Array) -> Array:
    """Gives a stable argsort of numbers that are not negative.

    NumPy sorts numbers several times as fast as it finds their order. So each key takes its index along, if both fit.
    """
    index_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + index_bits > 63:
        return np.argsort(keys, stable=True)
    packed: Array = keys.astype(np.int64)
    packed <<= index_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed


def order_within_groups(groups: Array, keys: Array) -> Array:
    """Gives a stable argsort by group and then by key. None of them is negative."""
    return stable_order(groups.astype(np.int64) * (int(keys.max(initial=0)) + 1) + keys)


def first_few(groups: Array, most: int) -> Array:
    """Gives the indices of the first values of each group."""
    order = stable_order(groups)
    heads = run_heads(groups[order])
    return order[ranges(heads, np.minimum(np.diff(heads, append=len(order)), most))]


def bytes_and_offsets(strings: pa.Array) -> tuple[Array, Array]:
    """Gives the bytes of a string or binary array, and the offsets of its values, without a copy of the bytes.

    The bytes are always read-only and the offsets always writable, so one compiled form of a kernel serves every array.
    """
    if not len(strings):
        return np.frombuffer(b"", np.uint8), np.zeros(1, np.int32)
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1, 4 * strings.offset)
    all_bytes = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
    return all_bytes[offsets[0] : offsets[-1]], offsets - offsets[0]


def string_hashes(strings: pa.Array) -> Array:
    """Gives 64 bits for each string, which are the same in every process. Only the high ones are well mixed."""
    from beam_pipeline.transforms.kernels.hashing import hash_strings  # Numba is slow to import.

    hashes = np.empty(len(strings), np.uint64)
    hash_strings(*bytes_and_offsets(strings), hashes)
    return hashes


def scrambled(numbers: Array) -> Array:
    """Gives a random-looking uint64 for each uint64. Samples depend on this formula, so it must not change."""
    mixed = numbers.copy()
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # Arrow would copy a lone chunk too.


def filled(column: pa.Array, value: Any) -> pa.Array:
    """Does what fill_null does, but costs nothing where there is no null."""
    return column.fill_null(value) if column.null_count else column


def encode(column: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Dictionary encodes a column: gives each value's number, and the distinct values in order of appearance.

    A null gets -1.
    """
    encoded = flat(column).dictionary_encode()
    return filled(encoded.indices, -1).to_numpy().astype(np.int64), encoded.dictionary


def first_appearances(numbers: Array) -> Array:
    """Gives where each of encode()'s numbers first stands."""
    return run_heads(np.maximum.accumulate(numbers))


def encode_pairs(left: pa.Array, right: pa.Array) -> tuple[Array, Array]:
    """Numbers the distinct pairs of values in order of appearance, and says where each first stands."""
    numbers = encode(pa.array(paired(encode(left)[0], encode(right)[0])))[0]
    return numbers, first_appearances(numbers)


def value_counts(values: pa.Array) -> Counter[Any]:
    return Counter({row["values"]: row["counts"] for row in values.value_counts().to_pylist()})


def lists_of(lengths: Array, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets_of(lengths, np.int32), values)


def mask_of(booleans: pa.Array) -> Array:
    mask: Array = filled(booleans, False).to_numpy(zero_copy_only=False)
    return mask


def nested(column: pa.Array, names: Sequence[str]) -> pa.Array:
    """Gives the field that the names lead to, through structs. A null on the way gives null."""
    for name in names:
        column = column.flatten()[column.type.get_field_index(name)]
    return column


def read_only(values: Array, kind: type | None = None) -> Array:
    """Gives a read-only, contiguous form of the array, with no copy if it can.

    To Numba a read-only array is another type than a writable one, and a kernel is compiled again for each new type.
    So an input that may be either goes through here.
    """
    view: Array = np.require(values, kind, ["C", "A"]).view()
    view.flags.writeable = False
    return view


class Spans(NamedTuple):
    """Ordered, disjoint pieces of a buffer, such as the lines of a block of text. They are copied only when needed."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Spans":
        """A line break follows each piece, as in a text file."""
        offsets = offsets_of(np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1)
        return cls(b"\n".join([*pieces, b""]), offsets[:-1], offsets[1:] - 1)

    def take(self, indices: Array | slice) -> "Spans":
        return Spans(self.data, self.starts[indices], self.ends[indices])

    def piece(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]]

    def pieces(self) -> Iterator[bytes]:
        data = self.data
        return (data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def binary(self) -> pa.Array:
        return joined_pieces(*self, pa.binary())

    def strings(self) -> pa.Array:
        """The pieces must be known to be UTF-8."""
        return joined_pieces(*self, pa.string())


def joined_pieces(data: bytes | memoryview, starts: Array, ends: Array, kind: pa.DataType) -> pa.Array:
    """Copies the bytes between each start and end into one Arrow array of that kind."""
    from beam_pipeline.transforms.kernels.text_blocks import join_spans  # Numba is slow to import.

    offsets = offsets_of(ends - starts)
    if offsets[-1] > _MOST_BYTES:
        raise pa.ArrowCapacityError("The texts of one batch are larger than 2 GB.")
    joined = np.empty(offsets[-1], np.uint8)
    join_spans(read_only(np.frombuffer(data, np.uint8)), read_only(starts, np.int64), offsets, joined)
    return pa.Array.from_buffers(kind, len(starts), [None, *map(pa.py_buffer, (offsets.astype(np.int32), joined))])
