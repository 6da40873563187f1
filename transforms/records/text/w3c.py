"""W3C extended logs, as IIS and CloudFront write them. `#Fields:` names the columns of the lines after it."""

import re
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


class W3cLog:
    def __init__(self, spec: InputSpec, dialect: Dialect) -> None:
        self._spec = spec
        self._dialect = dialect
        self._layout: ColumnLayout | None = None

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
        return cls(spec, Dialect(delimiter, quoting=delimiter + b'"' in first_row))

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
            section = lines.subset(start + np.flatnonzero(~is_comment[start:end]))
            if self._layout and len(section):
                parts.append(self._layout.parse(section))
                is_kept[np.searchsorted(lines.indices, section.indices)] = True
        lines.drop(~is_kept)
        empty = pa.array([], pa.string())
        return {field: pa.concat_arrays([empty, *(part[field] for part in parts)]) for field in self._spec.fields}

    def _layout_of(self, names: list[str], path: str) -> ColumnLayout:
        columns: dict[Field, int] = {}
        for field in self._spec.fields:
            index = field - 1 if isinstance(field, int) else find_name(field, names, path)
            if index is None or index >= len(names):
                raise MissingFieldError(path, field, names)
            columns[field] = index
        return ColumnLayout(self._dialect, columns, len(names), len(names))
