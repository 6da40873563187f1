"""Cutting a block of a text file into lines and fields, and joining pieces of it into an Arrow array."""

import codecs

from beam_pipeline.transforms.kernels.intrinsics import LANES, copy_bytes, equal_bits, pointers, trailing_zeros
from beam_pipeline.transforms.kernels.jit import kernel
from beam_pipeline.transforms.kernels.numbers import Array

_BYTE_ORDER_MARK = tuple(codecs.BOM_UTF8)
_RETURN = ord("\r")
QUOTE, BACKSLASH, CONTROL = 1, 2, 4


@kernel
def find_byte(data: Array, byte: int, offsets: Array) -> int:
    """Gives how often the byte occurs. Its offsets are all in `offsets` only if that has room for so many."""
    count = 0
    last_place = len(offsets) - 1
    tail = len(data) - len(data) % LANES
    for at in range(0, tail, LANES):
        bits = equal_bits(pointers(data), at, byte)
        while bits:
            offsets[min(count, last_place)] = at + trailing_zeros(bits)
            count += 1
            bits &= bits - 1  # This clears the lowest bit.
    for at in range(tail, len(data)):
        if data[at] == byte:
            offsets[min(count, last_place)] = at
            count += 1
    return count


@kernel
def count_marks(marks: Array, starts: Array, ends: Array, firsts: Array, counts: Array) -> None:
    """Writes the index of each line's first mark, and its number of marks. Lines and marks are both in order."""
    mark = 0
    for line in range(len(firsts)):
        while mark < len(marks) and marks[mark] < starts[line]:
            mark += 1
        firsts[line] = mark
        while mark < len(marks) and marks[mark] < ends[line]:
            mark += 1
        counts[line] = mark - firsts[line]


@kernel
def trim_lines(data: Array, is_utf8: bool, starts: Array, ends: Array) -> None:
    """Moves each line's start past a byte-order mark, and its end before any carriage returns."""
    for line in range(len(starts)):
        start = starts[line]
        end = ends[line]
        for _ in range(2):  # A line may end in CRLF, or in the CRCRLF that Python's csv module leaves on Windows.
            if end > start and data[end - 1] == _RETURN:
                end -= 1
        # Files that were joined with cat each bring their own mark.
        if is_utf8 and end - start >= 3 and (data[start], data[start + 1], data[start + 2]) == _BYTE_ORDER_MARK:
            start += 3
        starts[line] = start
        ends[line] = end


@kernel
def join_spans(data: Array, starts: Array, offsets: Array, joined: Array) -> None:
    """Copies the piece at each of `starts` to its place in `joined`. The offsets there give the pieces' sizes."""
    for index in range(len(starts)):
        start = starts[index]
        size = offsets[index + 1] - offsets[index]
        is_inside = size == 0 or 0 <= start <= len(data) - size
        if size < 0 or not is_inside or offsets[index + 1] > len(joined):
            raise IndexError("A span is outside its buffer.")
        copy_bytes(pointers(data), start, pointers(joined), offsets[index], size)


@kernel
def find_blank_lines(data: Array, starts: Array, ends: Array, is_filler: Array, blank: Array) -> None:
    """Writes for each line whether all its bytes are fillers."""
    for line in range(len(blank)):
        at = starts[line]
        while at < ends[line] and is_filler[data[at]]:
            at += 1
        blank[line] = at >= ends[line]


@kernel
def specials_in(data: Array) -> int:
    """Gives a bit for each kind of character in these bytes that JSON escapes. CONTROL covers Unicode's line ends."""
    has_quote = has_backslash = has_control = False
    for at in range(len(data)):
        has_quote |= data[at] == ord('"')
        has_backslash |= data[at] == ord("\\")
        has_control |= data[at] < ord(" ")
    for at in range(len(data) - 1):  # In UTF-8, those line ends are C2 85, E2 80 A8 and E2 80 A9.
        has_control |= (data[at] == 0xC2) & (data[at + 1] == 0x85)
    for at in range(len(data) - 2):
        has_control |= (data[at] == 0xE2) & (data[at + 1] == 0x80) & ((data[at + 2] == 0xA8) | (data[at + 2] == 0xA9))
    return QUOTE * has_quote + BACKSLASH * has_backslash + CONTROL * has_control


@kernel
def append_to_rows(data: Array, offsets: Array, cursors: Array, rows: Array) -> None:
    """Copies a piece of `data` to each cursor in `rows`, and moves the cursor on. One piece alone goes to them all."""
    stride = 1 if len(offsets) > 2 else 0
    for row in range(len(cursors)):
        start = offsets[row * stride]
        size = offsets[row * stride + 1] - start
        copy_bytes(pointers(data), start, pointers(rows), cursors[row], size)
        cursors[row] += size
