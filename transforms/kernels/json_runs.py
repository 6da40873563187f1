"""Finding JSON objects that follow each other with no line break between them."""

from beam_pipeline.transforms.kernels.jit import kernel, step
from beam_pipeline.transforms.kernels.numbers import Array

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _LINE_FEED = b'"\\,: \n'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_LEAST_TRAIL_BYTE = 0x40


@step
def is_seam(data: Array, at: int, is_indented: bool) -> bool:
    """Says whether a record surely ends with this byte, whatever came before it.

    In JSON Lines a line feed does. So does the first brace of `}{"a`: inside an object the two braces could only be in
    a string, which the quote would end, and no `a` can follow a string.
    """
    if data[at] != _CLOSE_OBJECT:
        return bool(data[at] == _LINE_FEED and not is_indented)
    for wanted in (_OPEN_OBJECT, _QUOTE):
        at += 1
        while at < len(data) and data[at] <= _SPACE and (is_indented or data[at] != _LINE_FEED):
            at += 1
        if at + 1 >= len(data) or data[at] != wanted:
            return False
    after = data[at + 1]
    return bool(after > _SPACE and after not in (_COMMA, _COLON, _CLOSE_LIST, _CLOSE_OBJECT))


@kernel
def find_seam(data: Array, is_indented: bool) -> int:
    """Gives the offset after the first seam, or 0."""
    for at in range(len(data)):
        if is_seam(data, at, is_indented):
            return at + 1
    return 0


@kernel
def find_objects(data: Array, is_indented: bool, is_lead_byte: Array, spans: Array) -> int:
    """Writes the start and the end of each finished record, as far as `spans` has room, and gives their number.

    The second byte of a character in GBK or Big5 may look like a backslash. `is_lead_byte` tells the first.
    """
    count = depth = 0
    start = -1
    in_string = is_escaped = is_trail = False
    for at in range(len(data)):
        byte = data[at]
        if start < 0:
            if byte <= _SPACE or byte == _COMMA:
                continue
            start = at
        is_closed = False
        if is_trail and byte >= _LEAST_TRAIL_BYTE:
            is_trail = False
        elif in_string:
            in_string = is_escaped or byte != _QUOTE
            is_escaped = byte == _BACKSLASH and not is_escaped
            is_trail = is_lead_byte[byte]
        elif byte == _QUOTE:
            in_string = True
        elif byte == _OPEN_OBJECT:
            depth += 1
        elif byte == _CLOSE_OBJECT:
            depth -= 1
            is_closed = depth <= 0
        # A seam ends a damaged record too, so that the next ones are not lost with it.
        if is_closed or (byte in (_CLOSE_OBJECT, _LINE_FEED) and is_seam(data, at, is_indented)):
            if count < len(spans):
                spans[count, 0] = start
                spans[count, 1] = at + 1
            count += 1
            start = -1
            depth = 0
            in_string = is_escaped = is_trail = False
    return count
