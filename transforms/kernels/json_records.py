"""Finding where the records of a JSON text start and end."""

from beam_pipeline.transforms.kernels.jit import kernel, step
from beam_pipeline.transforms.kernels.numbers import Array

# The ways in which records are laid out.
IN_LINES = 0  # A line has one object, or several that are run together. No object has a line break.
RUN_TOGETHER = 1  # Indented objects follow each other.
DOCUMENT = 2  # One list holds the objects, or indented objects have lines or commas between them.

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _LINE_FEED = b'"\\,: \n'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_LEAST_TRAIL_BYTE = 0x40


@step
def past_spaces(data: Array, at: int, style: int) -> int:
    """Gives the offset of the first byte from `at` on that is not white space. In lines, a line feed is none."""
    while at < len(data) and data[at] <= _SPACE and (style != IN_LINES or data[at] != _LINE_FEED):
        at += 1
    return at


@step
def start_after_seam(data: Array, at: int, style: int) -> int:
    """If a record surely ends with this byte, whatever came before it, gives the start of the next. Else it gives 0.

    In lines, a line feed is such a seam. So is the first brace of `}{"a`: inside an object the two braces could only be
    in a string, which the quote would end, and no `a` can follow a string.
    """
    if data[at] != _CLOSE_OBJECT:
        return at + 1 if data[at] == _LINE_FEED and style == IN_LINES else 0
    brace = past_spaces(data, at + 1, style)
    quote = past_spaces(data, brace + 1, style)
    if quote + 1 >= len(data) or data[brace] != _OPEN_OBJECT or data[quote] != _QUOTE:
        return 0
    after = data[quote + 1]
    return brace if after > _SPACE and after not in (_COMMA, _COLON, _CLOSE_LIST, _CLOSE_OBJECT) else 0


@step
def start_after_object(data: Array, at: int, style: int) -> int:
    """Gives the start of the record after an object that closes at this byte, or 0 if the object's record goes on."""
    following = past_spaces(data, at + 1, style)
    has_comma = False
    while following < len(data) and data[following] == _COMMA:
        following = past_spaces(data, following + 1, style)
        has_comma = True
    if style == RUN_TOGETHER:
        return following
    is_last = following < len(data) and data[following] == _LINE_FEED
    is_followed = following < len(data) and data[following] == _OPEN_OBJECT
    return following if is_followed or (is_last and has_comma) else 0


@kernel
def find_seam(data: Array, style: int) -> int:
    """Gives the start of the record after the first seam, or 0."""
    for at in range(len(data)):
        start = start_after_seam(data, at, style)
        if start:
            return start
    return 0


@kernel
def find_records(data: Array, style: int, is_lead_byte: Array, starts: Array, ends: Array) -> int:
    """Writes the start and the end of each finished record, as far as `ends` has room, and gives their number.

    `starts` has one more place, for the start of the unfinished rest.
    The second byte of a character in GBK or Big5 may look like a backslash. `is_lead_byte` tells the first.
    """
    count = depth = 0
    in_string = is_escaped = is_trail = False
    at = starts[0] = past_spaces(data, 0, style) if style == RUN_TOGETHER else 0
    while at < len(data):
        byte = data[at]
        following = 0
        if is_trail and byte >= _LEAST_TRAIL_BYTE:
            is_trail = False
        elif in_string:
            in_string = is_escaped or byte != _QUOTE
            is_escaped = byte == _BACKSLASH and not is_escaped
            is_trail = is_lead_byte[byte]
        elif byte == _QUOTE:
            in_string = True
        elif style == DOCUMENT and depth == 0 and byte in (_COMMA, _LINE_FEED, _OPEN_LIST, _CLOSE_LIST):
            following = at + 1
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            depth -= 1
            if style != DOCUMENT and byte == _CLOSE_OBJECT and depth <= 0:
                following = start_after_object(data, at, style)
        # A seam ends a damaged record too, so that the next ones are not lost with it.
        if not following and style != DOCUMENT and byte in (_CLOSE_OBJECT, _LINE_FEED):
            following = start_after_seam(data, at, style)
        if not following:
            at += 1
            continue
        if count < len(ends):
            ends[count] = at + (byte == _CLOSE_OBJECT)
            starts[count + 1] = following
        count += 1
        at = following
        depth = 0
        in_string = is_escaped = is_trail = False
    return count
