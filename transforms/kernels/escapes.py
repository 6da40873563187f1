r"""Reading one character from an escape: %HH, %25HH, \xHH, %uXXXX, \uXXXX or an HTML entity.

Each step gives a code point and the number of bytes that it took. NOTHING says that no such escape is there.
"""

import html.entities
import string

import numpy as np

from beam_pipeline.transforms.kernels.jit import inlined_step, step
from beam_pipeline.transforms.kernels.numbers import Array, as_int64

NOTHING = (0, 0)
_PERCENT, _BACKSLASH, _AMPERSAND, _HASH, _SEMICOLON, _QUOTE, _U, _X = b'%\\&#;"ux'
_LOWER_CASE = 0x20
_MOST_PERCENT_ROUNDS = 3
_LONGEST_ENTITY_NAME = 10  # Such a name fits a number, at six bits a letter.

_HEX = np.array([int(chr(byte), 16) if chr(byte) in string.hexdigits else -0x100 for byte in range(256)])
_NAME_DIGITS = np.array([(string.ascii_letters + string.digits).find(chr(byte)) + 1 for byte in range(256)])


def _entity_number(name: str) -> int:
    """Reads a name as a number in base 64, as `_entity_at` does."""
    number = 0
    for byte in name.encode():
        number = number * 64 + int(_NAME_DIGITS[byte])
    return number


_ENTITIES = sorted(
    (_entity_number(name[:-1]), ord(text[0]))
    for name, text in html.entities.html5.items()
    if name.endswith(";") and len(name) <= _LONGEST_ENTITY_NAME + 1
)
_ENTITY_NAMES, _ENTITY_POINTS = (np.array(column) for column in zip(*_ENTITIES, strict=True))


@inlined_step
def unescaped_at(data: Array, at: int, end: int) -> tuple[int, int]:
    if data[at] == _AMPERSAND:
        return _entity_at(data, at, end)
    # Each further round of escaping puts 25 after the percent sign. The most rounds that give a character count.
    lead = 1
    while data[at] == _PERCENT and lead < 2 * _MOST_PERCENT_ROUNDS - 1 and _byte_at(data, at + lead, end) == 0x25:
        lead += 2
    while lead > 0:
        if at + lead < end and data[at + lead] == _U:
            point, size = _utf16_at(data, at, end, lead + 1)
        else:
            point, size = _bytes_at(data, at, end, lead)
        if size:
            return point, size
        lead -= 2
    return NOTHING


@inlined_step
def _byte_at(data: Array, at: int, end: int) -> int:
    """Gives the value of two hexadecimal digits. It is negative if they are not that."""
    return as_int64(_HEX[data[at]] << 4 | _HEX[data[at + 1]]) if at + 2 <= end else -1


@inlined_step
def _bytes_at(data: Array, at: int, end: int, lead: int) -> tuple[int, int]:
    """Reads one character of UTF-8, each of whose bytes is escaped alike."""
    mark = data[at]
    if mark == _BACKSLASH:
        if at + 1 == end or data[at + 1] != _X:
            return NOTHING
        lead = 2
    first, size = _byte_at(data, at + lead, end), lead + 2
    if 0 <= first < 0x80:
        # Servers write no other ASCII with a backslash, and \x64 may well be a folder.
        return (first, size) if mark == _PERCENT or first <= _QUOTE or first == _BACKSLASH else NOTHING
    count = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    point = first & (0x7F >> count)
    if not 0xC2 <= first <= 0xF4:
        return NOTHING
    for index in range(1, count):
        byte = _byte_at(data, at + index * size + lead, end)
        if byte >> 6 != 2 or data[at + index * size] != mark:
            return NOTHING
        point = point << 6 | (byte & 0x3F)
    is_shortest = point >= (0x80 if count == 2 else 0x800 if count == 3 else 0x10000)
    return (point, count * size) if is_shortest and point <= 0x10FFFF else NOTHING


@step
def _utf16_at(data: Array, at: int, end: int, lead: int) -> tuple[int, int]:
    size = lead + 4
    unit = _byte_at(data, at + lead, end) << 8 | _byte_at(data, at + lead + 2, end)
    low = _byte_at(data, at + size + lead, end) << 8 | _byte_at(data, at + size + lead + 2, end)
    is_surrogate_pair = 0xD800 <= unit < 0xDC00 <= low < 0xE000
    if is_surrogate_pair and data[at + size] == data[at]:
        return 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF)), 2 * size
    return (unit, size) if unit >= 0 else NOTHING


@step
def _entity_at(data: Array, at: int, end: int) -> tuple[int, int]:
    is_number = at + 2 < end and data[at + 1] == _HASH
    if not is_number:
        base, first = 64, at + 1
    elif data[at + 2] | _LOWER_CASE == _X:
        base, first = 16, at + 3
    else:
        base, first = 10, at + 2
    value, last = 0, first
    while last < min(end, first + _LONGEST_ENTITY_NAME):
        digit = _HEX[data[last]] if is_number else _NAME_DIGITS[data[last]]
        if not (0 if is_number else 1) <= digit < base:
            break
        value = value * base + digit
        last += 1
    if last == first or last >= end or data[last] != _SEMICOLON:
        return NOTHING
    if is_number:
        return (value, last + 1 - at) if value <= 0x10FFFF else NOTHING
    low, high = 0, len(_ENTITY_NAMES) - 1
    while low < high:
        middle = (low + high) // 2
        if _ENTITY_NAMES[middle] < value:
            low = middle + 1
        else:
            high = middle
    return (_ENTITY_POINTS[low], last + 1 - at) if _ENTITY_NAMES[low] == value else NOTHING
