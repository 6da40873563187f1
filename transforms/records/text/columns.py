"""Reading TSV, CSV and the like, once their layout is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.rows import Fields, Lines
from beam_pipeline.transforms.records.spec import Field
from beam_pipeline.transforms.records.text.grid import Dialect, Grid


@dataclass(frozen=True)
class ColumnLayout:
    dialect: Dialect
    columns: dict[Field, int]
    fewest: int
    most: int
    header: bytes = b""
    header_position: int = -1
    respell: Callable[[bytes], bytes] | None = None  # Gives a line that does not fit a second chance.

    def parse(self, lines: Lines) -> Fields:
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

    def _cut(self, text: Spans) -> tuple[Grid, Array, Array]:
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
