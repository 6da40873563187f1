r"""Reading one character from an escape: %HH, %25HH, \xHH, %uXXXX, \uXXXX or an HTML entity.

Each step gives a code point and the number of bytes that it took. NOTHING says that no such escape is there.
"""

import html.entities
import string

import numpy as np

from beam_pipeline.transforms.compiling import as_int64, inlined_step, step
from beam_pipeline.transforms.core.arrays import Array

NOTHING = (0, 0)
_PERCENT, _BACKSLASH, _AMPERSAND, _HASH, _SEMICOLON, _QUOTE, _U, _X = b'%\\&#;"ux'
_LOWER_CASE = 0x20
_MOST_PERCENT_ROUNDS = 3
_LONGEST_ENTITY_NAME = 10  # it fits a number, at six bits a letter

_HEX = np.array([int(chr(byte), 16) if chr(byte) in string.hexdigits else -0x100 for byte in range(256)])
_NAME_DIGITS = np.array([(string.ascii_letters + string.digits).find(chr(byte)) + 1 for byte in range(256)])
_ENTITIES = sorted(
    (sum(int(_NAME_DIGITS[byte]) << 6 * place for place, byte in enumerate(name[-2::-1].encode())), ord(text[0]))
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
    """Of two hexadecimal digits. It is negative if they are not that."""
    return as_int64(_HEX[data[at]] << 4 | _HEX[data[at + 1]]) if at + 2 <= end else -1


@inlined_step
def _bytes_at(data: Array, at: int, end: int, lead: int) -> tuple[int, int]:
    """One character of UTF-8, each of whose bytes is escaped alike."""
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
        point = point << 6 | byte & 0x3F
    is_shortest = point >= (0x80 if count == 2 else 0x800 if count == 3 else 0x10000)
    return (point, count * size) if is_shortest and point <= 0x10FFFF else NOTHING


@step
def _utf16_at(data: Array, at: int, end: int, lead: int) -> tuple[int, int]:
    size = lead + 4
    unit = _byte_at(data, at + lead, end) << 8 | _byte_at(data, at + lead + 2, end)
    low = _byte_at(data, at + size + lead, end) << 8 | _byte_at(data, at + size + lead + 2, end)
    if unit >> 10 == 0xD800 >> 10 and low >> 10 == 0xDC00 >> 10 and data[at + size] == data[at]:
        return 0x10000 + ((unit & 0x3FF) << 10 | low & 0x3FF), 2 * size
    return (unit, size) if unit >= 0 else NOTHING


@step
def _entity_at(data: Array, at: int, end: int) -> tuple[int, int]:
    is_number = at + 2 < end and data[at + 1] == _HASH
    base = 64 if not is_number else 16 if data[at + 2] | _LOWER_CASE == _X else 10
    first = at + (1 if base == 64 else 2 if base == 10 else 3)
    value, last = 0, first
    while last < min(end, first + _LONGEST_ENTITY_NAME):
        digit = _HEX[data[last]] if is_number else _NAME_DIGITS[data[last]]
        if not (0 if is_number else 1) <= digit < base:
            break
        value, last = value * base + digit, last + 1
    if last == first or last >= end or data[last] != _SEMICOLON:
        return NOTHING
    if is_number:
        return (value, last + 1 - at) if value <= 0x10FFFF else NOTHING
    low, high = 0, len(_ENTITY_NAMES) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _ENTITY_NAMES[middle] < value else (low, middle)
    return (_ENTITY_POINTS[low], last + 1 - at) if _ENTITY_NAMES[low] == value else NOTHING
