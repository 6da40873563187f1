"""Reading one character of UTF-8."""

from beam_pipeline.transforms.kernels.jit import inlined_step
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
