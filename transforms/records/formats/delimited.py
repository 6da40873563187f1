"""TSV, CSV and the like: finding the separator, the header and the columns, and cutting lines into cells.

A quote that does not enclose a whole field is an ordinary character. An escape character, as Spark and MySQL write it,
takes the special meaning from a quote, the separator, a line break or itself. Before anything else it is an ordinary
character too, since Spark leaves backslashes unescaped outside quotes, and MySQL's null has one.
"""

import codecs
import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, Spans, bytes_and_offsets, lists_of, offsets_of, read_only
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.text_blocks import count_marks
from beam_pipeline.transforms.records.fields import (
    Field,
    MissingFieldError,
    Sources,
    Wanted,
    columns_in,
    find_name,
    first_step,
)
from beam_pipeline.transforms.records.layout import Cut, Framer, Layout
from beam_pipeline.transforms.records.rows import ENCODING_ADVICE, Block, Fields, Lines
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import (
    CHUNK_BYTES,
    SAMPLE_BYTES,
    LineFramer,
    OpenFile,
    Text,
    cut_at,
    is_wide,
    offsets_of_byte,
    text_layout,
)

FirstLines = Callable[[Framer], Lines]  # It gives a file's first lines, as that framer cuts them.
_DELIMITERS = {False: (b"\t", b"\x01"), True: (b"\t", b",", b";", b"|")}
_HEADER_SEARCH_LINES = 20
_QUOTE = ord('"')
_MASK = b"\xfd"  # UTF-8 never has this byte, so no separator has.
_QUOTED_CELL = re.compile(rb'(?<![^\t])"[^\t]*"(?![^\t\r])')
# Spark puts a backslash before a quote inside a cell, where others double it. This is the body of such a cell.
_SPARKS_BODY = re.compile(rb'(?:[^"\\\n]++|\\.)*+')
# In TSV a quote is a character, unless a program had to quote the whole cell. Excel does that for
# a comma, a quote, a tab or a line break, and ends its rows with CRLF. Elsewhere only a doubled quote shows it.
_EXCELS_CELL = re.compile(rb'"(?<![^\t\n]")[^",;\t\r\n]*+(?:[,;\t\n]|"")(?:[^"\r]++|"")*+"(?=[\t\r\n]|\Z)')
_OPEN_EXCEL_CELL = re.compile(rb'"(?<![^\t\n]")(?:[^"\r]++|"")*+"?\Z')
_CELL_WITH_QUOTE = re.compile(rb'"(?<![^\t\n]")(?:[^"\t\n]*+"")++[^"\t\n]*+"(?=[\t\r\n]|\Z)')
_EXCELS_CELL_BYTES = 4 * 32_767


def probe_tsv(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    text = file.text(spec.encoding)
    return _probe("tsv", text, wanted, spec, quoting=not spec.delimiter and _is_quoted_throughout(text.sample))


def probe_csv(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    return _probe("csv", file.text(spec.encoding), wanted, spec, quoting=True)


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    assert layout.framing
    return file.blocks(layout.framing, layout.details.parse, start, end)


def _probe(format: str, text: Text, wanted: Wanted, spec: InputSpec, quoting: bool) -> Layout:
    columns, sources, names = find_table(text.sample_lines, replace(spec, encoding=text.encoding), wanted, quoting)
    framing = text.framing(columns.dialect)
    layout = text_layout(format, sources, framing, details=columns, columns=names)
    has_title = columns.header_position > framing.start
    return replace(layout, can_be_joined=False) if has_title else layout


def _is_quoted_throughout(sample: bytes) -> bool:
    """TSV has no quoting, yet R and some exports quote every text. Two such cells on every line are no accident."""
    return b'"' in sample and all(len(_QUOTED_CELL.findall(line)) > 1 for line in sample.split(b"\n") if line.strip())


class Dialect(NamedTuple):
    """How a table is written. It is also the table's `Framer`, since a quoted or escaped line break ends no record."""

    delimiter: bytes
    quoting: bool
    escape: bytes = b""
    encoding: str = "utf-8"  # That of the bytes in which `cut` looks. A grid's lines are in UTF-8 already.
    quotes_within_lines: bool = False
    quoted_cell: re.Pattern[bytes] | None = None  # Without `quoting`, only the cells that this matches are quoted.

    def quoted_in(self, data: bytes, is_final: bool) -> "Quoted | None":
        if b'"' not in data:
            return None
        if self.quoting:
            return find_quoted(data, self.delimiter, is_final, self.quotes_within_lines)
        return _plainly_quoted(data, self.quoted_cell, is_final) if self.quoted_cell else None

    @property
    def may_quote_breaks(self) -> bool:
        return self.quoting or self.quoted_cell == _EXCELS_CELL

    def cut(self, data: bytes, is_final: bool) -> Cut:
        return cut_at(self._breaks(data, is_final))

    def _breaks(self, data: bytes, is_final: bool) -> Array:
        data = masked(data, self.escape, self.delimiter, is_final, self.encoding)
        ends = offsets_of_byte(data, ord("\n"))
        quoted = self.quoted_in(data, is_final) if self.may_quote_breaks else None
        return quoted.outside(ends[ends < quoted.decided]) if quoted else ends

    def next_start(self, chunks: Iterator[bytes]) -> int | None:
        """The next line break either ends a record or stands inside quotes. Both are followed until they agree."""
        if not self.may_quote_breaks and not self.escape:
            return LineFramer().next_start(chunks)
        data = bytearray()
        line_start = 0
        window_size = SAMPLE_BYTES
        for chunk in chunks:
            data += chunk
            line_start = line_start or data.find(b"\n", len(data) - len(chunk)) + 1
            if not line_start and len(data) > limits.RECORD_BYTES:
                return None
            while line_start and len(data) - line_start >= window_size:
                window = bytes(data[line_start : line_start + window_size])
                if sure_end := self._first_sure_end(window, is_final=False):
                    return line_start + sure_end
                if window_size > 2 * limits.RECORD_BYTES:
                    return None
                # Only a quote, or the limit on a record's size, can show that the line break was not inside one.
                if b'"' in window or window_size > limits.RECORD_BYTES:
                    window_size *= 4
                else:
                    window_size = limits.RECORD_BYTES + CHUNK_BYTES
        sure_end = self._first_sure_end(bytes(data[line_start:]) + b"\n", is_final=True) if line_start else 0
        return line_start + sure_end if sure_end else len(data)

    def _first_sure_end(self, data: bytes, is_final: bool) -> int:
        """Gives the offset after a line break that ends a record whether or not the data starts inside quotes, or 0."""
        if not self.quoting and not self.escape and b"\r\n" in data:  # Inside Excel's cells a line break has no return.
            return data.index(b"\r\n") + 2
        sure = np.intersect1d(self._breaks(data, is_final), self._breaks(b'"' + data, is_final) - 1)
        return int(sure[0]) + 1 if len(sure) else 0


@dataclass(frozen=True)
class ColumnLayout:
    """The places of some columns in a table whose rows have from `fewest` to `most` cells."""

    dialect: Dialect
    columns: dict[Field, int]
    fewest: int
    most: int
    header: bytes = b""
    header_position: int = -1
    respell: Callable[[bytes], bytes] | None = None  # Gives a line that does not fit a second chance.

    def parse(self, lines: Lines) -> Fields:
        """Gives the columns' values. It drops blank lines and headers, and refuses the lines that do not fit."""
        lines.drop_blank(self.dialect.delimiter + (b'"' if self.dialect.quoting else b""))
        if self.header:
            self._drop_titles(lines)
            self._drop_headers(lines)
        grid, unclosed, wrong = self._cut(lines.text)
        if self.respell and wrong.any():
            pieces = list(lines.text.pieces())
            for row in np.flatnonzero(wrong).tolist():
                pieces[row] = self.respell(pieces[row])
            grid, unclosed, wrong = self._cut(Spans.of(pieces))
        if wrong.any():
            rows = zip(
                unclosed[wrong].tolist(), grid.counts[wrong].tolist(), lines.text.take(wrong).pieces(), strict=True
            )
            reasons = [self._why_wrong(is_open, count) + self._advice(line) for is_open, count, line in rows]
            lines.refuse(wrong, reasons)
            grid.keep(~wrong)
        return {field: grid.column(index) for field, index in self.columns.items()}

    def _cut(self, text: Spans) -> tuple["Grid", Array, Array]:
        """Returns the grid, which lines have an open quote, and which do not fit for any reason."""
        grid = Grid(text, self.dialect)
        unclosed = grid.has_open_quote()
        return grid, unclosed, unclosed | (grid.counts < self.fewest) | grid.has_content_beyond(self.most)

    def _advice(self, line: bytes) -> str:
        looks_escaped = b'\\"' in line or b"\\" + self.dialect.delimiter in line or line.endswith(b"\\")
        takes_escapes = not self.dialect.escape and not self.respell
        return " (if its backslashes are escapes, give `escape_char`)" if looks_escaped and takes_escapes else ""

    def _why_wrong(self, has_open_quote: bool, count: int) -> str:
        if has_open_quote:
            return "a quote is never closed"
        noun = "columns" if count > 1 else "column"
        return f"has {count} {noun}, not {self.fewest}"

    def _drop_titles(self, lines: Lines) -> None:
        """Drops the lines above the header, and rejects those of them that look like rows."""
        above = lines.positions < self.header_position
        if above.any():
            grid = Grid(lines.text.take(above), self.dialect)
            is_row = np.zeros(len(lines), bool)
            is_row[above] = [self._is_row(grid.cells(row)) for row in range(len(grid.counts))]
            lines.refuse(is_row, "stands above the header")
            lines.drop(lines.positions < self.header_position)

    def _is_row(self, cells: list[str]) -> bool:
        padded = cells + [""] * self.most
        return all(padded[index] for index in self._row_columns)

    def _drop_headers(self, lines: Lines) -> None:
        """Drops the header, also where it stands again because files were joined with cat."""
        is_header = lines.text.ends - lines.text.starts == len(self.header)
        candidates = list(lines.text.take(is_header).pieces())
        names = sorted(self.header.split(self.dialect.delimiter))
        if any(line != self.header and sorted(line.split(self.dialect.delimiter)) == names for line in candidates):
            raise PipelineError(
                f"{lines.source} has a second header, in another order. Give its parts as separate files."
            )
        is_header[is_header] = [line == self.header for line in candidates]
        lines.drop(is_header)

    @property
    def _row_columns(self) -> set[int]:
        """A line above the header that has text in all of these is a row, and not a title."""
        return {*self.columns.values(), max(self.fewest - 1, 1)}


class Table(NamedTuple):
    """What the first lines of a table show."""

    columns: ColumnLayout
    sources: Sources
    names: tuple[str, ...]  # Those of the header, or else the columns' numbers.


class _Candidate:
    """The first lines of a file, as they look under one delimiter."""

    def __init__(self, sample: FirstLines, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines = sample(dialect)
        self.lines.drop_blank(dialect.delimiter)
        self.grid = Grid(self.lines.text, dialect)

    def usual_count(self, least: int) -> int:
        """Returns the commonest number of columns among the lines that have enough, or 0 if none has."""
        counts = Counter(self.grid.counts[self.grid.counts >= least].tolist())
        return max(counts, key=counts.__getitem__, default=0)

    def agreement(self, least: int) -> float:
        """Returns the share of the lines that have the usual number of columns."""
        return np.count_nonzero(self.grid.counts == self.usual_count(least)) / max(len(self.lines), 1)

    def first_full_row(self, least: int) -> int:
        """Returns the first row that is not a title. A title has text only in its first cell, even if it is padded."""
        rows = np.flatnonzero(self.grid.counts >= least).tolist()[:_HEADER_SEARCH_LINES]
        full = (row for row in rows if self.usual_count(least) == 1 or any(self.grid.cells(row)[1:]))
        return int(next(full, rows[0]))

    def resolved(self, row: int, wanted: Wanted) -> Sources:
        """Gives the sources that the fields would have if this row were the header."""
        names = self.grid.cells(row)
        return wanted.resolve(lambda column: _index_of(column, names, self.lines.source) is not None)

    def with_header(self, row: int, sources: Sources) -> Table:
        names = self.grid.cells(row)
        indices = {column: _index_of(column, names, self.lines.source) or 0 for column in columns_in(sources)}
        named = max([index for index, name in enumerate(names) if name] + list(indices.values())) + 1
        header = self.lines.text.piece(row)
        columns = ColumnLayout(
            self.dialect, indices, named, max(named, len(names)), header, int(self.lines.positions[row])
        )
        return Table(columns, sources, tuple(names))


def find_table(sample: FirstLines, spec: InputSpec, wanted: Wanted, quoting: bool) -> Table:
    """Finds the dialect, the header and the columns that give the fields. Not all of the sample may be blank."""
    if any(isinstance(first_step(field), str) for field in wanted.required):
        return _by_header(_candidates(sample, spec, quoting, True), wanted, spec.private)

    # The fields are numbered. But a header may still have a folder's field, or a column that is called `2.name`.
    numbers = [int(first_step(field)) for field in wanted.required] or [1]
    may_be_named = wanted.optional or any(isinstance(field, str) for field in wanted.required)
    candidates = _candidates(sample, spec, quoting, set(numbers) != {1} or bool(may_be_named))
    for candidate, row in _possible_headers(candidates) if may_be_named else ():
        is_first = candidate.lines.positions[row] <= len(codecs.BOM_UTF8)
        if is_first or spec.header or not wanted.optional:
            sources = candidate.resolved(row, wanted)
            has_name = any(isinstance(source.column, str) for source in sources)
            if not wanted.required:  # Nothing else could tell a header from a row.
                has_name = has_name or find_name("text", candidate.grid.cells(row), candidate.lines.source) is not None
            if has_name and not wanted.missing(sources):
                return candidate.with_header(row, sources)
    if may_be_named and set(numbers) == {1}:
        candidates = _candidates(sample, spec, quoting, False)
    return _by_counts(candidates, wanted, max(numbers), spec.header)


def _candidates(sample: FirstLines, spec: InputSpec, quoting: bool, needs_columns: bool) -> list[_Candidate]:
    """Gives the sample under each dialect that it may have, the usual one first."""
    usual = b"," if quoting else b"\t"
    choices = [spec.delimiter.encode()] if spec.delimiter else list(dict.fromkeys([usual, *_DELIMITERS[quoting]]))
    escape = (spec.escape_char or "").encode()
    encoding = "utf-8" if is_wide(spec.encoding) else spec.encoding
    candidates: list[_Candidate] = []
    for delimiter in choices:
        if not candidates or delimiter in candidates[0].lines.text.data:
            candidates.append(_Candidate(sample, Dialect(delimiter, quoting, escape, encoding)))
    if not quoting and not spec.delimiter:
        quoted_cell = _EXCELS_CELL if candidates[0].lines.has_crlf else _CELL_WITH_QUOTE
        candidates[0].dialect = dialect = candidates[0].dialect._replace(quoted_cell=quoted_cell)
        if b'"' in candidates[0].lines.text.data:  # Only then can the lines or their cells be cut in another way.
            candidates[0] = _Candidate(sample, dialect)
    has_no_tab = not quoting and not spec.delimiter and max(candidate.usual_count(1) for candidate in candidates) == 1
    if has_no_tab and needs_columns:  # A spreadsheet may have saved it with another separator.
        candidates += [_Candidate(sample, Dialect(delimiter, True, escape, encoding)) for delimiter in (b",", b";")]
    return candidates


def _possible_headers(candidates: list[_Candidate]) -> Iterator[tuple[_Candidate, int]]:
    for row in range(_HEADER_SEARCH_LINES):
        yield from ((candidate, row) for candidate in candidates if row < len(candidate.lines))


def _by_header(candidates: list[_Candidate], wanted: Wanted, private: bool) -> Table:
    """Takes the first line that names all the fields, or else the first that names the columns that hold them."""
    holding: Table | None = None
    closest: MissingFieldError | None = None  # The line that names the most fields makes the best message.
    fewest_missing = len(wanted.required)
    first_lines = candidates[0].lines
    for candidate, row in _possible_headers(candidates):
        sources = candidate.resolved(row, wanted)
        missing = wanted.missing(sources)
        if not missing:
            if all(source.column in (source.field, None) for source in sources):
                return candidate.with_header(row, sources)
            holding = holding or candidate.with_header(row, sources)
        elif any(isinstance(source.column, str) for source in sources) and len(missing) < fewest_missing:
            closest = MissingFieldError(first_lines.source, missing[0], candidate.grid.cells(row))
            fewest_missing = len(missing)
    if holding:
        return holding
    if any(reject.position <= first_lines.positions.min(initial=reject.position) for reject in first_lines.rejects):
        raise PipelineError(
            f"The first line of {first_lines.source} does not decode, so its header is unknown. {ENCODING_ADVICE}"
        )
    raise closest or _no_header_error(candidates, wanted.required, private)


def _no_header_error(candidates: list[_Candidate], fields: Sequence[Field], private: bool) -> MissingFieldError:
    widest = max(candidates, key=lambda candidate: candidate.agreement(2))
    names = widest.grid.cells(widest.first_full_row(1)) if len(widest.lines) else []
    field = next(field for field in fields if isinstance(first_step(field), str))
    advice = "If it has no header, give column numbers, such as `text_field`=2."
    if "\0" in "".join(names):
        advice = "If it is UTF-16, give `encoding`=utf-16."
    if private:
        names = [str(number + 1) for number in range(len(names))]
        advice = f"Its first line is not shown, since it may be a user's row. {advice}"
    return MissingFieldError(candidates[0].lines.source, field, names, advice)


def _index_of(field: Field, names: list[str], path: str) -> int | None:
    if isinstance(field, int):
        return field - 1 if field <= len(names) else None
    return find_name(field, names, path)


def _likeliest(candidates: list[_Candidate], needed: int) -> _Candidate:
    """Picks the delimiter that gives most lines one number of columns. A few ragged lines must not tip the choice."""
    agreements = {candidate.dialect.delimiter: candidate.agreement(max(needed, 2)) for candidate in candidates}
    # A file may well have one column, with any of these characters in its text.
    enough = max(0.9 * max(agreements.values()), 0.5 if needed > 1 else 0.9)
    rivals = {
        candidate.dialect.delimiter: candidate
        for candidate in candidates
        if agreements[candidate.dialect.delimiter] >= enough
    }
    is_named_tsv = re.search(r"(?i)\.(tsv|tab)\b[^/]*$", candidates[0].lines.source)
    if b"\x01" in rivals and not is_named_tsv:  # A text may well hold a tab, and hardly ever Hive's separator.
        return rivals[b"\x01"]
    if b"\t" in rivals and b"\x01" not in rivals:
        return rivals[b"\t"]
    if len(candidates) > 1 and (len(rivals) > 1 or needed == 1):
        rivals.pop(b"|", None)
    if len(rivals) > 1:
        first, second, *_ = map(bytes.decode, rivals)
        raise PipelineError(
            f"{candidates[0].lines.source}: both {first!r} and {second!r} could be its separator. Give `delimiter`."
        )
    return next(iter(rivals.values()), candidates[0])


def _by_counts(candidates: list[_Candidate], wanted: Wanted, needed: int, has_header: bool) -> Table:
    """Finds the table for fields that are all numbered, of which `needed` is the highest."""
    sources = wanted.resolve(lambda column: isinstance(column, int))
    indices = {column: int(column) - 1 for column in columns_in(sources)}
    candidate = _likeliest(candidates, needed)
    count = candidate.usual_count(needed)
    if count and has_header:
        return candidate.with_header(candidate.first_full_row(needed), sources)
    if count:
        return Table(ColumnLayout(candidate.dialect, indices, count, count), sources, _numbers_up_to(count))
    # So few lines are no reason to blame the flags, and they become rejects.
    if len(candidate.lines) < 3 or candidate.lines.rejects:
        return Table(ColumnLayout(candidates[0].dialect, indices, needed, needed), sources, ())
    numbers = _numbers_up_to(max(other.usual_count(1) for other in candidates))
    raise MissingFieldError(candidate.lines.source, needed, numbers, "Check the column number, and `delimiter`.")


def _numbers_up_to(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def table_dialect(text: Text, is_csv: bool) -> Dialect:
    """Gives the dialect of a table whose columns are not known beforehand, such as one of keywords."""
    quoting = is_csv or _is_quoted_throughout(text.sample)
    tsv = Dialect(b"\t", quoting, quoted_cell=_EXCELS_CELL if b"\r\n" in text.sample else None)
    dialects = [tsv, Dialect(b",", True), Dialect(b";", True)]
    return max(dialects, key=lambda choice: np.count_nonzero(_Candidate(text.sample_lines, choice).grid.counts > 1))


def table_rows(text: Text, dialect: Dialect) -> Iterator[tuple[Array, pa.Array]]:
    """Yields the line numbers and the lists of cells of a table's rows, in blocks. Rows may differ in length."""
    number = 1
    for lines in text.blocks(text.framing(dialect)):
        grid = Grid(lines.text, dialect)
        rows = grid.rows()
        numbers = number + np.arange(len(rows) + 1)
        if dialect.may_quote_breaks and b'"' in lines.text.data:
            numbers += offsets_of(pc.count_substring(rows.values, "\n").to_numpy())[rows.offsets.to_numpy()]
        unclosed = np.flatnonzero(grid.has_open_quote())
        end = int(unclosed[0]) if len(unclosed) else len(rows)
        yield numbers[:end], rows[:end]
        number = numbers[end]
        if len(unclosed):
            raise PipelineError(f"{text.path}, line {number}: a quote is never closed.")


class Grid:
    """The offsets of the delimiters in a block of lines. `counts` has each line's number of columns."""

    def __init__(self, lines: Spans, dialect: Dialect) -> None:
        self._lines = lines
        self._width = len(dialect.delimiter)
        self._may_have_spaces = dialect.delimiter in (b",", b";", b"|")
        self._dialect = dialect
        self._has_escapes = bool(dialect.escape) and dialect.escape in lines.data
        self._masked = data = masked(lines.data, dialect.escape, dialect.delimiter, True)
        self._quoted = dialect.quoted_in(data, is_final=True)
        if self._quoted and not dialect.quoting:  # Lines that were decoded have lost the returns that part them.
            self._quoted = self._quoted.within(lines)
        mark = dialect.delimiter[0]
        if self._width > 1:  # UTF-8 uses neither of these bytes.
            data = data.replace(dialect.delimiter, b"\xff".ljust(self._width, b"\xfe"))
            mark = 0xFF
        marks = offsets_of_byte(data, mark)
        self._marks = np.append(self._quoted.outside(marks) if self._quoted else marks, len(data))
        self._firsts, marks_per_line = _marks_by_line(self._marks, lines)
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
        if self._quoted and self._dialect.quoting:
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
        plain = values
        if self._has_escapes or b'""' in self._lines.data:
            plain = pc.if_else(
                inside, self._unescaped(values, are_quoted=True), self._unescaped(values, are_quoted=False)
            )
        if not self._quoted.sparks_opens:
            return plain
        is_sparks = inside & np.isin(opens, self._quoted.sparks_opens)
        return pc.if_else(is_sparks, pc.replace_substring_regex(values, r'\\(["\\])', r"\1"), plain)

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


def _marks_by_line(marks: Array, lines: Spans) -> tuple[Array, Array]:
    """Gives the index of each line's first mark, and its number of marks. One pass is quicker than binary searches."""
    firsts, counts = np.empty((2, len(lines.starts)), np.int64)
    starts, ends = read_only(lines.starts, np.int64), read_only(lines.ends, np.int64)
    count_marks(read_only(marks, np.int64), starts, ends, firsts, counts)
    return firsts, counts


class Quoted(NamedTuple):
    """The offsets of the outer quotes. Past `decided`, a field is open, and only more data can tell where it ends."""

    opens: Array
    closes: Array
    decided: int
    sparks_opens: Sequence[int] = ()  # Those of `opens` whose cells have backslashes for escapes.

    def within(self, lines: Spans) -> "Quoted":
        """Keeps the cells that do not reach from one line into another."""
        is_whole = np.searchsorted(lines.ends, self.opens) == np.searchsorted(lines.ends, self.closes)
        return self._replace(opens=self.opens[is_whole], closes=self.closes[is_whole])

    def outside(self, offsets: Array) -> Array:
        if not len(self.opens):
            return offsets
        unquoted: Array = offsets[np.searchsorted(self.opens, offsets) == np.searchsorted(self.closes, offsets)]
        return unquoted


def find_quoted(data: bytes, delimiter: bytes, final: bool, within_lines: bool = False) -> Quoted:
    """Returns where the quoted fields are. `data` must start at the start of a record."""
    bytes_ = np.frombuffer(data, np.uint8)
    # What follows the last line break may lack the character that says what its last quote is.
    size = len(data) if final else data.rfind(b"\n") + 1
    quotes = np.flatnonzero(bytes_[:size] == _QUOTE)
    opens, closes = quotes[0::2], quotes[1::2]
    if len(opens) == len(closes):
        doubled = np.flatnonzero(closes[:-1] + 1 == opens[1:])
        opens, closes = np.delete(opens, doubled + 1), np.delete(closes, doubled)
        before = bytes_.take(opens - 1)
        after = bytes_.take(closes + 1, mode="clip")
        starts_field = (before == delimiter[-1]) | (before == ord("\n")) | (opens == 0)
        ends_field = (after == delimiter[0]) | (after == ord("\n")) | (after == ord("\r"))
        quoted = Quoted(opens, closes, size)
        if starts_field.all() and ends_field.all() and not (within_lines and _spans_lines(quoted, data)):
            return quoted
    return _one_by_one(data, size, delimiter, final, within_lines)


def _plainly_quoted(data: bytes, cell: re.Pattern[bytes], is_final: bool) -> Quoted | None:
    quotes = offsets_of_byte(data, ord('"'))
    if cell == _CELL_WITH_QUOTE and not (np.diff(quotes) == 1).any():
        return None
    before = np.frombuffer(data, np.uint8).take(quotes - 1)
    if not ((before == ord("\t")) | (before == ord("\n")) | (quotes == 0)).any():
        return None
    last_row = max(data.rfind(b"\r"), len(data) - _EXCELS_CELL_BYTES, 0)
    still_open = None if is_final else _OPEN_EXCEL_CELL.search(data, last_row)
    decided = still_open.start() if still_open else len(data)
    spans = np.array([found.span() for found in cell.finditer(data, 0, decided)], np.int64).reshape(-1, 2)
    return Quoted(spans[:, 0], spans[:, 1] - 1, decided)


def _spans_lines(quoted: Quoted, data: bytes) -> bool:
    breaks = offsets_of_byte(data, ord("\n"))
    return len(quoted.outside(breaks)) < len(breaks)


def _one_by_one(data: bytes, size: int, delimiter: bytes, final: bool, within_lines: bool) -> Quoted:
    """Follows the quotes field by field, for data in which they do not simply pair up."""
    first, last = re.escape(delimiter[:1]), re.escape(delimiter[-1:])
    spaces = b"" if b" " in delimiter else b" *+"
    opening = re.compile(rb'(?:^|(?<=[\n%b])|(?<=\n\xef\xbb\xbf))%b"' % (last, spaces))
    body = re.compile(rb'(?:[^"\n]++|"")*+' if within_lines else rb'(?:[^"]++|"")*+')
    ending = re.compile(rb'"%b[\r\n%b]' % (spaces, first))
    opens = []
    closes = []
    sparks_opens = []
    at = 0
    while open_quote := opening.search(data, at, size):
        at = open_quote.end()
        close = (body.match(data, at, size) or open_quote).end()
        is_closed = ending.match(data, close, size)
        if not is_closed:
            sparks_close = (_SPARKS_BODY.match(data, at, size) or open_quote).end()
            if b'\\"' in data[at:sparks_close] and ending.match(data, sparks_close, size):
                close, is_closed = sparks_close, open_quote
                sparks_opens.append(at - 1)
        if is_closed:
            opens.append(at - 1)
            closes.append(close)
            at = close + 1
        elif close == size and not final and size - at <= limits.RECORD_BYTES:
            size = at - 1
    return Quoted(np.array(opens, np.int64), np.array(closes, np.int64), size, sparks_opens)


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
