r"""Escapes such as %C0%C5 or \xC0\xC5, whose bytes are in the input's own encoding and not in UTF-8.

The kernels read escapes as UTF-8. These others are decoded before the search, and the spans are then moved back to
where they stand in the record's own text.
"""

import codecs
import functools
import re
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of

_MARK = r"(?:%(?:25){0,2}|\\x)"
_HIGH_BYTE = rf"{_MARK}[89a-fA-F][0-9a-fA-F]"
# The second byte of a character may be a digit or a letter, which many programs leave unescaped.
_RUN = re.compile(rf"(?:{_HIGH_BYTE}(?:{_MARK}[3-9a-fA-F][0-9a-fA-F]|[0-9@-\[\]-~])?)+")
_BYTE = re.compile(rf"{_MARK}([0-9a-fA-F]{{2}})|(.)")
_FIRST_OF_THREE_BYTES = "\u0800"


class LegacyEscapes:
    """`encoding` is a name that `encoding_name` gave. With a form of Unicode, nothing is ever changed."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self.can_occur = not encoding.startswith("utf")

    def decoded(self, text: str) -> str:
        return _RUN.sub(lambda run: _read_run(run[0], self._encoding)[0], text) if self.can_occur else text

    def decoded_all(self, texts: pa.Array) -> pa.Array:
        if not self.can_occur:
            return texts
        is_escaped = mask_of(pc.match_substring_regex(texts, _HIGH_BYTE))
        decoded = map(self.decoded, texts.filter(is_escaped).to_pylist())
        return pc.replace_with_mask(texts, is_escaped, pa.array(decoded, pa.string()))

    def places_in(self, text: str) -> Array:
        """Gives, for each offset of the decoded text, the offset of this text that it stands for."""
        places = [0]
        for run in _RUN.finditer(text):
            start = run.start()
            places += range(places[-1] + 1, start + 1)
            places += [start + end for end in _read_run(run[0], self._encoding)[1]]
        places += range(places[-1] + 1, len(text) + 1)
        return np.array(places, np.int32)


@functools.lru_cache(1 << 12)
def _read_run(run: str, encoding: str) -> tuple[str, tuple[int, ...]]:
    """Gives the run's text, and where in the run each of its characters ends. What cannot be decoded stays as it is."""
    spelt = list(_BYTE.finditer(run))
    data = bytes(int(byte[1], 16) if byte[1] else ord(byte[2]) for byte in spelt)
    text = ""
    if not _is_utf8(data):
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(data)  # A log may cut the last character short.
        except UnicodeDecodeError as error:
            text = data[: error.start].decode(encoding)
    sizes = accumulate(len(character.encode(encoding, "replace")) for character in text)
    ends = [spelt[min(size, len(spelt)) - 1].end() for size in sizes]
    done = ends[-1] if ends else 0
    return text + run[done:], (*ends, *range(done + 1, len(run) + 1))


def _is_utf8(data: bytes) -> bool:
    """Chinese in UTF-8 whose last character was cut short counts too."""
    try:
        text, size = codecs.utf_8_decode(data)
    except UnicodeDecodeError:
        return False
    return size == len(data) or max(text, default="") >= _FIRST_OF_THREE_BYTES
