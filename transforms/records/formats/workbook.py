"""Logs in a workbook. Each sheet is turned into CSV, so that titles, headers and rejects are handled as there."""

import csv
import io
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, cast

from beam_pipeline.transforms.records.formats.base import Format
from beam_pipeline.transforms.records.formats.csv import Csv
from beam_pipeline.transforms.records.rows import Fields, Rows
from beam_pipeline.transforms.records.spec import MissingFieldError
from beam_pipeline.transforms.records.workbooks import is_explorer_file, sheets_of


class Workbook(Format):
    def can_be_cut(self) -> bool:
        return False

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        if is_explorer_file(self.path):
            return
        spec = replace(self.spec, encoding="utf-8", delimiter=",", pattern=None, escape_char=None)
        failures: dict[str, MissingFieldError] = {}
        hidden: list[str] = []
        with_rows: set[str] = set()
        for name, rows in sheets_of(self.stream, self.path, hidden.append):
            with tempfile.TemporaryFile() as saved:
                text = io.TextIOWrapper(saved, "utf-8", newline="")
                csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(
                    map(_cell_text, cells) for cells in rows
                )
                text.detach().seek(0)
                try:
                    for block, fields in Csv(cast(BinaryIO, saved), f"{self.path}!{name}", spec).read(0, sys.maxsize):
                        if len(block):
                            with_rows.add(name)
                        yield block, fields
                except MissingFieldError as error:
                    failures[name] = error
        if failures and not with_rows:
            raise next(iter(failures.values()))
        self.notes += [f"Left out the sheet {name} of {self.path}, which lacks the fields." for name in failures]
        self.notes += [
            f"The sheet {name} of {self.path} is hidden, and its rows count too. To leave them out, delete it."
            for name in hidden
            if name in with_rows
        ]


def _cell_text(cell: object) -> str:
    """A spreadsheet stores the user 1007 as 1007.0. Dates and times come out in ISO's form."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
