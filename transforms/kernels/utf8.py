"""Checking that bytes are UTF-8, and reading one character of them."""

from beam_pipeline.transforms.kernels.jit import inlined_step, kernel
from beam_pipeline.transforms.kernels.numbers import Array, as_int64

# Each byte of a sequence carries a mark of its place. The marks are the same in all sequences of one size,
# so the bytes can be added up with their marks on, and one subtraction then drops them all.
_MARKS_OF_TWO, _MARKS_OF_THREE, _MARKS_OF_FOUR = 0x3080, 0xE2080, 0x3C82080


@inlined_step
def utf8_at(data: Array, at: int) -> tuple[int, int]:
    """Gives a code point and its size in bytes. The data must be valid, or this reads past the end of the text."""
    first = as_int64(data[at])
    if first < 0x80:
        return first, 1
    first_two = (first << 6) + as_int64(data[at + 1])
    if 0xE0 <= first < 0xF0:
        first_three = (first_two << 6) + as_int64(data[at + 2])
        return (first_three - _MARKS_OF_THREE) & 0xFFFF, 3
    if first < 0xE0:
        return (first_two - _MARKS_OF_TWO) & 0x7FF, 2
    all_four = (first_two << 12) + (as_int64(data[at + 2]) << 6) + as_int64(data[at + 3])
    return (all_four - _MARKS_OF_FOUR) & 0x1FFFFF, 4


@kernel
def is_valid_utf8(data: Array) -> bool:
    """A byte's fault shows in the three bytes before it. So the loop has no branch, and takes many bytes at a time."""
    size = len(data)
    is_faulty = False
    for at in range(size - 3):
        is_faulty |= _is_fault(data[at], data[at + 1], data[at + 2], data[at + 3])
    for at in range(3):  # At both ends, zeros stand in for the bytes that are not there.
        is_faulty |= _is_fault_at(data, at) | _is_fault_at(data, size + at)
    return not is_faulty


@inlined_step
def _is_fault_at(data: Array, at: int) -> bool:
    return _is_fault(_byte_at(data, at - 3), _byte_at(data, at - 2), _byte_at(data, at - 1), _byte_at(data, at))


@inlined_step
def _byte_at(data: Array, at: int) -> int:
    return as_int64(data[at]) if 0 <= at < len(data) else 0


@inlined_step
def _is_fault(third: int, second: int, last: int, byte: int) -> bool:
    """Takes a byte after the three before it. The ranges are those of table 3-7 of the Unicode Standard."""
    must_go_on = (last >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)
    goes_on = (byte >= 0x80) & (byte < 0xC0)
    is_unused = (byte == 0xC0) | (byte == 0xC1) | (byte > 0xF4)
    is_overlong = ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xF0) & (byte < 0x90))
    is_no_character = ((last == 0xED) & (byte >= 0xA0)) | ((last == 0xF4) & (byte >= 0x90))
    return (must_go_on != goes_on) | is_unused | is_overlong | is_no_character
