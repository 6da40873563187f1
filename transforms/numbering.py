"""Numbering the distinct strings of many arrays, without joining them and several times as fast as Arrow does."""

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.compiling import as_int64, as_uint64, inlined_step, kernel, pointers, prefetch, word_at
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SLOT_WORDS = 2  # a string's first eight bytes; and its length, above its number plus one
_ROWS_AHEAD = 16


class Numbering:
    """Strings are numbered in order of appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._slots = np.zeros(_SLOT_WORDS << 10, np.int64)
        self._bytes, self._offsets = np.zeros(1 << 12, np.uint8), np.zeros(1 << 10, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def size_in_bytes(self) -> int:
        return int(self._offsets[self._count])

    def strings(self) -> pa.Array:
        buffers = self._offsets[: self._count + 1], self._bytes[: self._offsets[self._count]]
        return pa.StringArray.from_buffers(self._count, *(pa.py_buffer(buffer.copy()) for buffer in buffers))

    def numbers_of(self, strings: pa.Array, adds: bool = True) -> Array:
        """A null gets -1, and so does a new string unless it `adds` them."""
        data, offsets = bytes_and_offsets(strings.drop_null() if strings.null_count else strings)
        data.flags.writeable = False
        numbers, done = np.empty(len(offsets) - 1, np.int32), 0
        while True:
            done, self._count = _number(
                data, offsets, done, numbers, self._slots, self._bytes, self._offsets, self._count, adds
            )
            if done == len(numbers):
                break
            self._grow(int(offsets[done + 1] - offsets[done]))
        if not strings.null_count:
            return numbers
        with_nulls = np.full(len(strings), -1, np.int32)
        with_nulls[strings.is_valid().to_numpy(zero_copy_only=False)] = numbers
        return with_nulls

    def _grow(self, size: int) -> None:
        if self._offsets[self._count] + size > len(self._bytes):
            self._bytes = np.append(self._bytes, np.zeros(len(self._bytes) + size, np.uint8))
        else:
            held, self._count = self.strings(), 0
            self._slots, self._offsets = (
                np.zeros(2 * len(self._slots), np.int64),
                np.zeros(2 * len(self._offsets), np.int32),
            )
            self.numbers_of(held)


@inlined_step
def _word(data: Array, at: int, end: int, size: int) -> int:
    """Up to eight bytes, as a number."""
    if at + 8 <= size:
        word = word_at(data, at)
        return word if end - at >= 8 else word & ((1 << 8 * (end - at)) - 1)
    word = 0
    for index in range(end - at):
        word |= as_int64(data[at + index]) << 8 * index
    return word


@inlined_step
def _hash(data: Array, start: int, end: int, size: int) -> int:
    hashed = as_uint64(_word(data, start, end, size)) * _MULTIPLIER
    for at in range(start + 8, end, 8):
        hashed = (hashed ^ hashed >> as_uint64(32) ^ as_uint64(_word(data, at, end, size))) * _MULTIPLIER
    return whole((hashed ^ hashed >> as_uint64(32)) * _MULTIPLIER >> as_uint64(32))


@kernel
def _number(
    data: Array,
    offsets: Array,
    row: int,
    numbers: Array,
    slots: Array,
    kept: Array,
    bounds: Array,
    count: int,
    adds: bool,
) -> tuple[int, int]:
    """From this row on, until it runs out of room. Gives the row that it reached, and the new count."""
    rows, size, last_slot, room = len(numbers), len(data), len(slots) - _SLOT_WORDS, len(kept)
    most = len(slots) // _SLOT_WORDS // 2
    data, offsets, numbers, slots, kept, bounds = pointers((data, offsets, numbers, slots, kept, bounds))
    for later in range(row, rows):  # until a string has its number, its slot stands in that place
        numbers[later] = _hash(data, as_int64(offsets[later]), as_int64(offsets[later + 1]), size) & last_slot
    while row < rows:
        prefetch(slots, numbers[min(row + _ROWS_AHEAD, rows - 1)])
        start, end = as_int64(offsets[row]), as_int64(offsets[row + 1])
        head, slot, number = _word(data, start, end, size), as_int64(numbers[row]), -1
        while slots[slot + 1] and number < 0:
            if slots[slot] == head and slots[slot + 1] >> 32 == end - start:
                number = (slots[slot + 1] & 0xFFFFFFFF) - 1
                for index in range(8, end - start):
                    if kept[bounds[number] + index] != data[start + index]:
                        number = -1
                        break
            if number < 0:
                slot = (slot + _SLOT_WORDS) & last_slot
        if number < 0 and adds:
            if count == most or bounds[count] + end - start > room:
                break
            for index in range(end - start):
                kept[bounds[count] + index] = data[start + index]
            bounds[count + 1] = bounds[count] + end - start
            number, count = count, count + 1
            slots[slot], slots[slot + 1] = head, (end - start) << 32 | count
        numbers[row] = number
        row += 1
    return row, count
