"""Reading TSV, CSV and the like, once their layout is known."""

from dataclasses import dataclass

import numpy as np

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

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank(self.dialect.delimiter + (b'"' if self.dialect.quoting else b""))
        if self.header:
            self._drop_titles(lines)
            self._drop_headers(lines)
        grid = Grid(lines.text, self.dialect)
        unclosed = grid.has_open_quote()
        wrong = unclosed | (grid.counts < self.fewest) | grid.has_content_beyond(self.most)
        if wrong.any():
            reasons = [
                self._why_wrong(is_open, count)
                for is_open, count in zip(unclosed[wrong].tolist(), grid.counts[wrong].tolist(), strict=True)
            ]
            lines.refuse(wrong, reasons)
            grid.keep(~wrong)
        return {field: grid.column(index) for field, index in self.columns.items()}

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
