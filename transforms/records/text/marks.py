"""Finding the line breaks and the separators of a block of text, at the speed of memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.kernels.numbers import read_only
from beam_pipeline.transforms.kernels.text_blocks import count_marks, find_byte, trim_lines

_USUAL_SPACING = 12


def offsets_of_byte(data: bytes, byte: int) -> Array:
    all_bytes = read_only(np.frombuffer(data, np.uint8))
    offsets = np.empty(len(data) // _USUAL_SPACING + 64, np.int64)
    count = find_byte(all_bytes, byte, offsets)
    if count > len(offsets):
        offsets = np.empty(count, np.int64)
        find_byte(all_bytes, byte, offsets)
    return offsets[:count]


def bare_lines(data: bytes, breaks: Array, is_utf8: bool) -> Spans:
    """Gives the lines that end at these breaks, without the marks that editors put around a line's text."""
    starts, ends = np.empty(len(breaks), np.int64), np.empty(len(breaks), np.int64)
    trim_lines(read_only(np.frombuffer(data, np.uint8)), read_only(breaks, np.int64), is_utf8, starts, ends)
    return Spans(data, starts, ends)


def as_lines(values: pa.Array) -> Spans:
    """Gives strings or bytes, none of them null, with a line break after each."""
    data, offsets = bytes_and_offsets(pc.binary_join_element_wise(values.cast(pa.binary()), b"", b"\n"))
    return Spans(data.tobytes(), offsets[:-1].astype(np.int64), offsets[1:].astype(np.int64) - 1)


def marks_by_line(marks: Array, lines: Spans) -> tuple[Array, Array]:
    """Gives the index of each line's first mark, and its number of marks. One pass is quicker than binary searches."""
    firsts, counts = np.empty((2, len(lines.starts)), np.int64)
    starts, ends = read_only(lines.starts, np.int64), read_only(lines.ends, np.int64)
    count_marks(read_only(marks, np.int64), starts, ends, firsts, counts)
    return firsts, counts
