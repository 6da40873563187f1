"""W3C extended logs, as IIS and CloudFront write them. `#Fields:` names the columns of the lines after it."""

import re
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.records.rows import Fields, Lines
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, find_name
from beam_pipeline.transforms.records.text.columns import ColumnLayout
from beam_pipeline.transforms.records.text.grid import Dialect
from beam_pipeline.transforms.records.text.textfile import TextFile

_START = re.compile(rb"(?i)(?:\s*#.*\n)*?\s*#Fields:(.*)\n(?:\s*#.*\n|\s*\n)*(.*)")
_DIRECTIVE = re.compile(rb"(?i)#Fields:(.*)")
_CELL = re.compile(rb'"(?:[^"]|"")*+"(?![^ \t])|[^ \t]+')
_QUOTED = re.compile(rb'"(?:[^"]|"")*+"')


class W3cLog:
    def __init__(self, spec: InputSpec, dialect: Dialect, starts_quoted: bool) -> None:
        self._spec = spec
        self._dialect = dialect
        self._starts_quoted = starts_quoted
        self._layout: ColumnLayout | None = None
        self._times_are_utc = False

    @classmethod
    def of(cls, file: TextFile, spec: InputSpec) -> "W3cLog | None":
        """Returns None for any other text, and for a log of which only whole lines or a pattern's groups are wanted."""
        if spec.pattern:
            return None
        start = _START.match(file.sample_bytes() + b"\n")
        if not start:
            return None
        names, first_row = start.groups()
        if spec.fields == ["text"] and b"text" not in names.lower().split():
            return None
        likely_delimiter = b"\t" if b"\t" in first_row else b" "
        delimiter = spec.delimiter.encode() if spec.delimiter else likely_delimiter
        return cls(spec, Dialect(delimiter, quoting=True, quotes_within_lines=True), delimiter + b'"' in first_row)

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
                names = directives[start].decode().replace(self._dialect.delimiter.decode(), " ").split()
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
        return {field: pa.concat_arrays([empty, *(part[field] for part in parts)]) for field in self._spec.fields}

    def _layout_of(self, names: list[str], path: str) -> ColumnLayout:
        columns: dict[Field, int] = {}
        for field in self._spec.fields:
            index = field - 1 if isinstance(field, int) else find_name(field, names, path)
            if index is None or index >= len(names):
                raise MissingFieldError(path, field, names)
            columns[field] = index
        return ColumnLayout(self._dialect, columns, len(names), len(names), respell=partial(self._respelt, len(names)))

    def _has_time_of_day(self, names: list[str], layout: ColumnLayout) -> bool:
        """The format fixes `time` in UTC. A date alone stays its day, and a server's own fields may be in any zone."""
        columns = [layout.columns[field] for field in self._spec.time_fields if field in layout.columns]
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
