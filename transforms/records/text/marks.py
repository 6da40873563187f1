"""Finding the line breaks and the separators of a block of text, at the speed of memory."""

import codecs
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from beam_pipeline.transforms.compiling import kernel, plain_integers, pointers
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans

_LANES = 64
_USUAL_SPACING = 12
_RETURN, _BYTE_ORDER_MARK = ord("\r"), tuple(codecs.BOM_UTF8)


def offsets_of_byte(data: bytes, byte: int) -> Array:
    bytes_ = np.frombuffer(data, np.uint8)
    offsets = np.empty(len(data) // _USUAL_SPACING + _LANES, np.int64)
    while (count := _find(bytes_, byte, offsets)) > len(offsets):
        offsets = np.empty(count, np.int64)
    return offsets[:count]


def counts_before(marks: Array, places: Array) -> Array:
    """How many of the marks are before each place. Both are in order."""
    counts = np.empty(len(places), np.int64)
    _count(marks, plain_integers(places), counts)
    return counts


def bare_lines(data: bytes, breaks: Array, is_utf8: bool) -> Spans:
    """The lines that end at these breaks, without the marks that editors put around a line's text."""
    starts, ends = np.empty(len(breaks), np.int64), np.empty(len(breaks), np.int64)
    _trim(np.frombuffer(data, np.uint8), plain_integers(breaks), is_utf8, starts, ends)
    return Spans(data, starts, ends)


def _compare(context: Any, data: Any, at: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(8), _LANES)
        some = builder.load(builder.bitcast(builder.gep(arguments[0], [arguments[1]]), lanes.as_pointer()), align=1)
        first = builder.insert_element(lanes(None), builder.trunc(arguments[2], ir.IntType(8)), ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))
        return builder.bitcast(builder.icmp_unsigned("==", some, wanted), ir.IntType(_LANES))

    return numba.int64(data, numba.int64, numba.int64), generate


def _count_zeros(context: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.cttz(arguments[0], ir.IntType(1)(1))


_equal_bits = intrinsic(_compare)  # a bit for each of the next 64 bytes that equals the given one
_trailing_zeros = intrinsic(_count_zeros)


@kernel
def _find(data: Array, byte: int, offsets: Array) -> int:
    """Gives their number, and writes as many as there is room for."""
    count, tail = 0, len(data) - len(data) % _LANES
    for at in range(0, tail, _LANES):
        bits = _equal_bits(pointers(data), at, byte)
        while bits:
            offsets[min(count, len(offsets) - 1)] = at + _trailing_zeros(bits)
            count, bits = count + 1, bits & (bits - 1)
    for at in range(tail, len(data)):
        if data[at] == byte:
            offsets[min(count, len(offsets) - 1)] = at
            count += 1
    return count


@kernel
def _count(marks: Array, places: Array, counts: Array) -> None:
    count = 0
    for index in range(len(places)):
        while count < len(marks) and marks[count] < places[index]:
            count += 1
        counts[index] = count


@kernel
def _trim(data: Array, breaks: Array, is_utf8: bool, starts: Array, ends: Array) -> None:
    for line in range(len(breaks)):
        start, end = breaks[line - 1] + 1 if line else 0, breaks[line]
        for _ in range(2):  # CRLF, and the CRCRLF that Python's csv module leaves on Windows
            end -= end > start and data[end - 1] == _RETURN
        # Files that were joined with cat each bring their own mark.
        is_marked = is_utf8 and end - start >= 3 and (data[start], data[start + 1], data[start + 2]) == _BYTE_ORDER_MARK
        starts[line], ends[line] = start + 3 * is_marked, end
