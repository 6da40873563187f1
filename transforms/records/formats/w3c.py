"""W3C extended logs, as IIS and CloudFront write them. `#Fields:` names the columns of the lines after it."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.records.fields import Field, MissingFieldError, Wanted, columns_in, find_name
from beam_pipeline.transforms.records.formats.delimited import ColumnLayout, Dialect
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block, Fields, Lines
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import LineFramer, OpenFile, text_layout

START = re.compile(rb"(?i)(?:\s*#.*\n)*?\s*#Fields:(.*)\n(?:\s*#.*\n|\s*\n)*(.*)")
_DIRECTIVE = re.compile(rb"(?i)#Fields:(.*)")
_CELL = re.compile(rb'"(?:[^"]|"")*+"(?![^ \t])|[^ \t]+')
_QUOTED = re.compile(rb'"(?:[^"]|"")*+"')


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout | None:
    """Gives None if only whole lines are wanted."""
    text = file.text(spec.encoding)
    start = START.match(text.sample + b"\n")
    assert start
    directive, first_row = start.groups()
    delimiter = spec.delimiter.encode() if spec.delimiter else b"\t" if b"\t" in first_row else b" "
    names = _names_in(directive.decode(text.encoding, "replace"), delimiter)
    sources = wanted.resolve(lambda column: _index_of(column, names, file.path) is not None)
    if not columns_in(sources) and set(wanted.required) <= {"text"}:
        return None
    if missing := wanted.missing(sources):
        raise MissingFieldError(file.path, missing[0], names)
    details = Dialect(delimiter, quoting=True, quotes_within_lines=True), delimiter + b'"' in first_row
    framing = text.framing(LineFramer(), is_sequential=True)
    return text_layout("w3c", sources, framing, details=details, columns=tuple(names))


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    assert layout.framing
    log = _Log(columns_in(layout.sources), spec.time_fields, *layout.details)
    return file.blocks(layout.framing, log.parse, start, end)


def _names_in(directive: str, delimiter: bytes) -> list[str]:
    return directive.replace(delimiter.decode(), " ").split()


def _index_of(column: Field, names: list[str], path: str) -> int | None:
    index = column - 1 if isinstance(column, int) else find_name(column, names, path)
    return index if index is not None and index < len(names) else None


class _Log:
    """One reading of a log. It remembers the last `#Fields:` from one block to the next."""

    def __init__(
        self, columns: list[Field], time_fields: Sequence[Field], dialect: Dialect, starts_quoted: bool
    ) -> None:
        self._columns = columns
        self._time_fields = time_fields
        self._dialect = dialect
        self._starts_quoted = starts_quoted
        self._layout: ColumnLayout | None = None
        self._times_are_utc = False

    def parse(self, lines: Lines) -> Fields:
        """Returns the fields of the lines. The columns may change wherever the server was set up anew."""
        lines.drop_blank()
        is_comment = np.frombuffer(lines.text.data or b" ", np.uint8).take(lines.text.starts) == ord("#")
        directives = {}
        for row in np.flatnonzero(is_comment).tolist():
            directive = _DIRECTIVE.match(lines.text.piece(row))
            if directive:
                directives[row] = directive[1]
        parts = []
        is_kept = np.zeros(len(lines), bool)
        for start, end in pairwise(sorted({0, *directives, len(lines)})):
            if start in directives:
                names = _names_in(directives[start].decode(), self._dialect.delimiter)
                self._layout = self._layout_of(names, lines.source)
                self._times_are_utc = self._has_time_of_day(names, self._layout)
            section = lines.subset(start + np.flatnonzero(~is_comment[start:end]))
            if self._layout and len(section):
                parts.append(self._layout.parse(section))
                is_kept[np.searchsorted(lines.indices, section.indices)] = True
        lines.drop(~is_kept)
        lines.times_are_utc = self._times_are_utc
        lines.dash_is_null = True
        empty = pa.array([], pa.string())
        return {field: pa.concat_arrays([empty, *(part[field] for part in parts)]) for field in self._columns}

    def _layout_of(self, names: list[str], path: str) -> ColumnLayout:
        columns: dict[Field, int] = {}
        for field in self._columns:
            index = _index_of(field, names, path)
            if index is None:
                raise MissingFieldError(path, field, names)
            columns[field] = index
        return ColumnLayout(self._dialect, columns, len(names), len(names), respell=partial(self._respelt, len(names)))

    def _has_time_of_day(self, names: list[str], layout: ColumnLayout) -> bool:
        """The format fixes `time` in UTC. A date alone stays its day, and a server's own fields may be in any zone."""
        columns = [layout.columns[field] for field in self._time_fields if field in layout.columns]
        return any(names[column].lower() == "time" for column in columns)

    def _respelt(self, count: int, line: bytes) -> bytes:
        """Rewrites a line that has several spaces between fields, or whose quotes are only a visitor's characters."""
        delimiter = self._dialect.delimiter
        cells = _CELL.findall(line) if delimiter == b" " else []
        if self._starts_quoted and any(cell.startswith(b'"') and cell.count(b'"') % 2 for cell in cells):
            return line
        if len(cells) == count:
            return delimiter.join(cell if _QUOTED.fullmatch(cell) else _quoted(cell) for cell in cells)
        cells = line.split(delimiter)
        if not self._starts_quoted and len(cells) >= count and not any(cells[count:]):
            return delimiter.join(map(_quoted, cells[:count]))
        return line


def _quoted(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"' if b'"' in cell else cell
