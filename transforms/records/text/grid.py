"""Cutting a block of delimited lines into columns."""

import copy
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, lists_of, offsets_of
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.records.text.escaping import masked, unescaped
from beam_pipeline.transforms.records.text.marks import marks_by_line, offsets_of_byte
from beam_pipeline.transforms.records.text.quoting import find_quoted
from beam_pipeline.transforms.records.text.textfile import line_breaks


class Dialect(NamedTuple):
    delimiter: bytes
    quoting: bool
    escape: bytes = b""
    encoding: str = "utf-8"  # That of the bytes in which `breaks` looks. A grid's lines are in UTF-8 already.
    quotes_within_lines: bool = False

    def breaks(self, data: bytes, final: bool) -> Array:
        data = masked(data, self.escape, self.delimiter, final, self.encoding)
        ends = line_breaks(data, final)
        if not self.quoting or b'"' not in data:
            return ends
        quoted = find_quoted(data, self.delimiter, final)
        return quoted.outside(ends[ends < quoted.decided])


class Grid:
    """The offsets of the delimiters in a block of lines. `counts` has each line's number of columns."""

    def __init__(self, lines: Spans, dialect: Dialect) -> None:
        self._lines = lines
        self._width = len(dialect.delimiter)
        self._may_have_spaces = dialect.delimiter in (b",", b";", b"|")
        self._dialect = dialect
        self._has_escapes = bool(dialect.escape) and dialect.escape in lines.data
        self._masked = data = masked(lines.data, dialect.escape, dialect.delimiter, True)
        self._quoted = None
        if dialect.quoting and b'"' in data:
            self._quoted = find_quoted(data, dialect.delimiter, True, dialect.quotes_within_lines)
        mark = dialect.delimiter[0]
        if self._width > 1:  # UTF-8 uses neither of these bytes.
            data = data.replace(dialect.delimiter, b"\xff".ljust(self._width, b"\xfe"))
            mark = 0xFF
        marks = offsets_of_byte(data, mark)
        self._marks = np.append(self._quoted.outside(marks) if self._quoted else marks, len(data))
        self._firsts, marks_per_line = marks_by_line(self._marks, lines)
        self.counts: Array = marks_per_line + 1

    def keep(self, mask: Array) -> None:
        self._lines = self._lines.take(mask)
        self._firsts = self._firsts[mask]
        self.counts = self.counts[mask]

    def cells(self, row: int) -> list[str]:
        marks = self._marks[self._firsts[row] : self._firsts[row] + self.counts[row] - 1].tolist()
        starts = [self._lines.starts[row], *(mark + self._width for mark in marks)]
        ends = [*marks, self._lines.ends[row]]
        data = self._lines.data
        return [data[start:end].decode().strip().strip('"') for start, end in zip(starts, ends, strict=True)]

    def rows(self) -> pa.Array:
        """Returns a list of cells for every line, without their quotes. The lines may differ in length."""
        offsets = offsets_of(self.counts)
        order = np.empty(offsets[-1], np.int64)  # Where each cell is, once the columns stand end to end.
        columns = [pa.array([], pa.string())]
        rest = copy.copy(self)
        row_starts = offsets[:-1]
        cells_taken = 0
        for index in range(self.counts.max(initial=0)):
            is_long = rest.counts > index
            row_starts = row_starts[is_long]
            rest.keep(is_long)
            columns.append(rest.column(index))
            order[row_starts + index] = np.arange(cells_taken, cells_taken + len(row_starts))
            cells_taken += len(row_starts)
        return lists_of(self.counts, pa.concat_arrays(columns).take(order))

    def has_content_beyond(self, columns: int) -> Array:
        """Says for each line whether anything but delimiters follows that many columns."""
        last_mark = self._marks.take(self._firsts + columns - 1, mode="clip")
        beyond: Array = (self.counts > columns) & (self._lines.ends - last_mark > (self.counts - columns) * self._width)
        return beyond

    def has_open_quote(self) -> Array:
        """Says for each line whether a field starts with a quote that nothing closes."""
        unclosed = np.zeros(len(self.counts), bool)
        if self._quoted:
            starts = np.sort(np.concatenate([self._lines.starts, self._marks[:-1] + self._width]))
            starts = starts[np.frombuffer(self._lines.data, np.uint8).take(starts, mode="clip") == ord('"')]
            if len(starts) and len(unclosed):
                strays = starts[~np.isin(starts, self._quoted.opens)]
                for row in set((np.searchsorted(self._lines.starts, strays, side="right") - 1).tolist()) - {-1}:
                    unclosed[row] = self._masked.count(b'"', self._lines.starts[row], self._lines.ends[row]) % 2
        return unclosed

    def column(self, index: int) -> pa.Array:
        """Returns one column's values without their quotes. Every line must have that column."""
        starts = self._marks.take(self._firsts + index - 1) + self._width if index else self._lines.starts
        ends = np.minimum(self._marks.take(self._firsts + index), self._lines.ends)
        if index and self._may_have_spaces:
            starts = _past_spaces(np.frombuffer(self._lines.data, np.uint8), starts, ends)
        if not self._quoted or not len(self._quoted.opens):
            return self._unescaped(Spans(self._lines.data, starts, ends).strings(), are_quoted=False)
        nearest = np.searchsorted(self._quoted.opens, starts)
        opens, closes = (quotes.take(nearest, mode="clip") for quotes in self._quoted[:2])
        inside = (opens >= starts) & (opens < ends)
        values = Spans(self._lines.data, np.where(inside, opens + 1, starts), np.where(inside, closes, ends)).strings()
        if not self._has_escapes and b'""' not in self._lines.data:
            return values
        return pc.if_else(inside, self._unescaped(values, are_quoted=True), self._unescaped(values, are_quoted=False))

    def _unescaped(self, values: pa.Array, are_quoted: bool) -> pa.Array:
        if self._has_escapes and self._dialect.escape[0] in bytes_and_offsets(values)[0]:
            return unescaped(values, self._dialect.escape, self._dialect.delimiter, are_quoted)
        return pc.replace_substring(values, '""', '"') if are_quoted else values


def _past_spaces(data: Array, starts: Array, ends: Array) -> Array:
    """Moves the starts past any spaces. People type a space after a comma, and some programs pad their columns."""
    spaced = np.flatnonzero((data.take(starts, mode="clip") == ord(" ")) & (starts < ends))
    if len(spaced):
        others = np.flatnonzero(data != ord(" "))
        starts[spaced] = np.minimum(others.take(np.searchsorted(others, starts[spaced]), mode="clip"), ends[spaced])
    return starts
