"""Where the records end in JSON that is not laid out a record to a line: one array, or objects that are indented."""

import re

import numpy as np

from beam_pipeline.transforms.compiling import kernel
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError

_START = re.compile(rb'\s*(?:\[\s*(?:\{|\]\s*$|$)|\{\s*\n\s*["}]|\{[^\n]*[,{\[]\s*\n\s*")')
_QUOTE, _BACKSLASH, _COMMA, _LINE_FEED, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,\n[]{}'


def is_json_document(start: bytes) -> bool:
    return bool(_START.match(start))


class DocumentBreaks:
    """The `breaks` of one reading of one file. The outer array's brackets and commas count as line breaks."""

    def __init__(self, path: str) -> None:
        self._path, self._open_lists = path, 0

    def __call__(self, data: bytes, final: bool) -> Array:
        bytes_, ends = np.frombuffer(data, np.uint8), np.empty(len(data), np.int64)
        ends = ends[: _find_ends(bytes_, ends)].copy()
        self._open_lists += int((bytes_[ends] == _OPEN_LIST).sum() - (bytes_[ends] == _CLOSE_LIST).sum())
        if final and (self._open_lists or len(data) - 1 not in ends[-1:]):
            raise PipelineError(f"{self._path} is cut short or corrupt: its JSON is not closed.")
        return ends


@kernel
def _find_ends(data: Array, ends: Array) -> int:
    count = depth = 0
    in_string = is_escaped = False
    for at in range(len(data)):
        byte = data[at]
        if in_string:
            in_string, is_escaped = is_escaped or byte != _QUOTE, byte == _BACKSLASH and not is_escaped
        elif byte == _QUOTE:
            in_string = True
        elif depth == 0 and byte in (_COMMA, _LINE_FEED, _OPEN_LIST, _CLOSE_LIST):
            ends[count] = at
            count += 1
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            depth -= 1
    return count
