"""The cells of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COLUMNS, _ROWS = re.compile(rb' r="([A-Z]{1,3})\d'), re.compile(rb'row r="(\d{1,9})"')


def sheets_of(stream: BinaryIO, path: str) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Each sheet's name and rows, from A1 on. A merged cell's value stands in all the rows that it covers."""
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(stream.read(limits.WORKBOOK_BYTES + 1))
    try:
        _check(data, path)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        for name in book.sheet_names:
            yield name, _rows(book.get_sheet_by_name(name))
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        UnicodeError,
        RuntimeError,
        OSError,
        ValueError,
    ) as error:
        if isinstance(error, PipelineError):
            raise
        raise PipelineError(f"{path} cannot be read as a workbook: {error}.") from None


def _check(data: io.BytesIO, path: str) -> None:
    """The sizes, before any memory is spent on them; and the checksums, which reading every member verifies."""
    archive = zipfile.ZipFile(data) if data.getbuffer()[:4] == MAGICS[0] else None
    members = archive.infolist() if archive else []
    if max(len(data.getbuffer()), sum(member.file_size for member in members)) > limits.WORKBOOK_BYTES:
        raise PipelineError(
            f"{path} unpacks past the limit of {limits.WORKBOOK_BYTES >> 20} MiB for a workbook. Save it as CSV."
        )
    for member in members if archive else ():
        rows, columns = 0, {b""}
        with archive.open(member) as xml:  # type: ignore[union-attr]
            while chunk := xml.read(8 * limits.MIB):
                rows = max([rows, *map(int, _ROWS.findall(chunk))])
                columns.update(_COLUMNS.findall(chunk))
        width = max(sum((letter - 64) * 26**place for place, letter in enumerate(column[::-1])) for column in columns)
        if rows * width > limits.SHEET_CELLS:
            raise PipelineError(
                f"{path} has a sheet that spans more than the limit of {limits.SHEET_CELLS:,} cells. Save it as CSV."
            )


def _rows(sheet: Any) -> Iterator[list[Any]]:
    if sheet.start is None:
        return
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        merged.setdefault(top, []).append((left, bottom))
    filling: dict[int, tuple[Any, int]] = {}
    for number, cells in enumerate(sheet.iter_rows()):
        cells = [""] * (sheet.end[1] + 1 - len(cells)) + cells
        filling |= {left: (cells[left], bottom) for left, bottom in merged.get(number, ()) if left < len(cells)}
        for column, (value, bottom) in filling.items():
            if number <= bottom:
                cells[column] = value
        yield cells
