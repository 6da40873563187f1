r"""An escape character in delimited text, as Spark and MySQL write it.

It takes the special meaning from a quote, the separator, a line break or itself. Before anything else it is an ordinary
character, since Spark leaves C:\dir unescaped outside quotes, and \N is MySQL's null.
"""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

_MASK = b"\xfd"  # UTF-8 never has this byte, so no separator has.


def masked(data: bytes, escape: bytes, delimiter: bytes, final: bool, encoding: str = "utf-8") -> bytes:
    """Returns data of the same length, with nothing special where it was escaped. It must start with a line."""
    if not escape or escape not in data:
        return data
    characters = _characters_that_may_hide(escape, encoding)
    if characters:
        data = characters.sub(2 * _MASK, data)
    # The file's last line break ends a record whatever stands before it, or that record would be lost.
    data, end = (data[:-1], data[-1:]) if final and data.endswith(b"\n") else (data, b"")
    for special in (escape, b'"', delimiter, b"\r\n", b"\n"):
        data = data.replace(escape + special, _MASK * (1 + len(special)))
    return data + end


@cache
def _characters_that_may_hide(escape: bytes, encoding: str) -> re.Pattern[bytes] | None:
    """In GBK, Big5 and Shift JIS, the second byte of a character may be that of a backslash."""
    high = [bytes([byte]) for byte in range(0x80, 0x100)]
    leads = [byte for byte in high if not byte.decode(encoding, "ignore")]
    if not any((lead + escape).decode(encoding, "ignore") not in ("", escape.decode()) for lead in leads):
        return None
    return re.compile(rb"[%b][\x40-\xff]" % b"".join(leads))


def unescaped(values: pa.Array, escape: bytes, delimiter: bytes, are_quoted: bool) -> pa.Array:
    """Takes the escapes out. Between quotes, a doubled quote stands for one as well."""
    mark, separator = ("".join(rf"\x{{{ord(one):x}}}" for one in text.decode()) for text in (escape, delimiter))
    pattern = rf'{mark}({mark}|{separator}|["\r\n])'
    if are_quoted:
        return pc.replace_substring_regex(values, pattern + '|"(")', r"\1\2")
    return pc.replace_substring_regex(values, pattern, r"\1")
