"""The lengths that Hadoop puts before its Texts, and the bytes of Mahout's vectors.

A length below 128 is one byte. A larger one is the byte `0x90 - n`, and then its n bytes, the highest first.
"""

from beam_pipeline.transforms.kernels.intrinsics import pointers
from beam_pipeline.transforms.kernels.jit import inlined_step, kernel
from beam_pipeline.transforms.kernels.numbers import Array, as_int64

# The flags of a VectorWritable.
DENSE, SEQUENTIAL, NAMED, FLOAT32 = 1, 2, 4, 8


@inlined_step
def _length_at(data: Array, at: int, end: int) -> tuple[int, int]:
    """Gives a length, and the offset after it. One that is cut short, or that cannot be a length, is given as -1."""
    if at >= end:
        return -1, at
    if data[at] < 0x80:
        return as_int64(data[at]), at + 1
    size = 0x91 - as_int64(data[at])
    if not 2 <= size <= 5 or at + size > end:
        return -1, at
    value = 0
    for index in range(at + 1, at + size):
        value = value << 8 | data[index]
    return value, at + size


@kernel
def read_lengths(data: Array, lengths: Array) -> int:
    """Decodes lengths that stand end to end. Gives their number, or -1 if the data is damaged."""
    at = count = 0
    while at < len(data):
        value, at = _length_at(data, at, len(data))
        if value < 0:
            return -1
        lengths[count] = min(value, (1 << 31) - 1)
        count += 1
    return count


@inlined_step
def _uint32_at(data: Array, at: int) -> int:
    value = 0
    for index in range(at, at + 4):
        value = value << 8 | as_int64(data[index])
    return value


@kernel
def find_records(data: Array, mark: Array, longest: int, marks_end: int, records: Array) -> tuple[int, int]:
    """Fills rows of `records` with the start, key length and length of each record. Gives their number, and the
    offset of the first thing that is neither a whole, sound record nor a sync mark that starts before `marks_end`.
    """
    at = count = 0
    while at + 8 <= len(data):
        length = _uint32_at(data, at)
        key_length = _uint32_at(data, at + 4)
        if key_length <= length <= longest and at + 8 + length <= len(data):
            records[count, 0] = at
            records[count, 1] = key_length
            records[count, 2] = length
            count += 1
            at += 8 + length
            continue
        if at >= marks_end or at + len(mark) > len(data):
            break
        for index in range(len(mark)):
            if data[at + index] != mark[index]:
                return count, at
        at += len(mark)
    return count, at


@kernel
def put_lengths(data: Array, offsets: Array, texts: Array, new_offsets: Array) -> None:
    """Copies each piece to `texts`, after its length."""
    count = len(offsets) - 1
    data, offsets, texts, new_offsets = pointers((data, offsets, texts, new_offsets))
    at = 0
    for piece in range(count):
        start = as_int64(offsets[piece])
        length = as_int64(offsets[piece + 1]) - start
        size = 0 if length < 0x80 else 1 + (length >= 1 << 8) + (length >= 1 << 16) + (length >= 1 << 24)
        texts[at] = 0x90 - size if size else length
        for index in range(size):
            texts[at + size - index] = (length >> (8 * index)) & 0xFF
        at += 1 + size
        for index in range(length):
            texts[at + index] = data[start + index]
        at += length
        new_offsets[piece + 1] = at


@kernel
def take_lengths(data: Array, starts: Array, sizes: Array, counts: Array, pieces: Array, offsets: Array) -> bool:
    """Copies the Texts of each run to `pieces`, without their lengths. Says whether each run held just its count."""
    data, pieces, offsets = pointers((data, pieces, offsets))
    piece = done = 0
    for run in range(len(starts)):
        at = starts[run]
        end = at + sizes[run]
        for _ in range(counts[run]):
            length, at = _length_at(data, at, end)
            if not 0 <= length <= end - at:
                return False
            for index in range(length):
                pieces[done + index] = data[at + index]
            at += length
            done += length
            piece += 1
            offsets[piece] = done
        if at != end:
            return False
    return True


@kernel
def put_vectors(flags: int, size: int, bounds: Array, indices: Array, values: Array, data: Array, edges: Array) -> None:
    """Writes sparse vectors to `data`, and where each ends to `edges`. `values` holds the bits of their doubles."""
    rows = len(bounds) - 1
    bounds, indices, values, data, edges = pointers((bounds, indices, values, data, edges))
    at = 0
    for row in range(rows):
        data[at] = flags
        at = _put_leb128(data, at + 1, size)
        at = _put_leb128(data, at, bounds[row + 1] - bounds[row])
        previous = 0
        for entry in range(bounds[row], bounds[row + 1]):
            at = _put_leb128(data, at, as_int64(indices[entry]) - previous)
            if flags & SEQUENTIAL:  # Each index is then stored as its distance from the one before.
                previous = as_int64(indices[entry])
            for byte in range(8):
                data[at + byte] = (values[entry] >> (56 - 8 * byte)) & 0xFF
            at += 8
        edges[row + 1] = at


@inlined_step
def _put_leb128(data: Array, at: int, number: int) -> int:
    while number >= 0x80:
        data[at] = (number & 0x7F) | 0x80
        at += 1
        number >>= 7
    data[at] = number
    return at + 1
