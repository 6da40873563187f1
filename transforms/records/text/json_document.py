"""Where the records end in JSON that is not laid out a record to a line: one array, or objects that are indented."""

import re

import numpy as np

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.text_blocks import CLOSE_LIST, OPEN_LIST, find_json_breaks

_START = re.compile(rb'\s*(?:\[\s*(?:\{|\]\s*$|$)|\{\s*\n\s*["}]|\{[^\n]*[,{\[]\s*\n\s*")')


def is_json_document(start: bytes) -> bool:
    return bool(_START.match(start))


class DocumentBreaks:
    """The `breaks` of one reading of one file. The outer array's brackets and commas count as line breaks."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._open_lists = 0

    def __call__(self, data: bytes, final: bool) -> Array:
        bytes_ = np.frombuffer(data, np.uint8)
        ends = np.empty(len(data), np.int64)
        ends = ends[: find_json_breaks(bytes_, ends)].copy()
        self._open_lists += int((bytes_[ends] == OPEN_LIST).sum() - (bytes_[ends] == CLOSE_LIST).sum())
        if final and (self._open_lists or len(data) - 1 not in ends[-1:]):
            raise PipelineError(f"{self._path} is cut short or corrupt: its JSON is not closed.")
        return ends
