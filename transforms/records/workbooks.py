"""The cells of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, BinaryIO

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic

MAGICS = (magic.ZIP_MEMBER, magic.OFFICE_DOCUMENT)
_COLUMNS = re.compile(rb' r="([A-Z]{1,3})\d')
_ROWS = re.compile(rb'row r="(\d{1,9})"')
_EMPTY_CELL = re.compile(rb"<(?:\w+:)?c [^<>]*+(?:(?<=/)>|>\s*+</(?:\w+:)?c>)")
_EMPTY_ROW = re.compile(rb"<(?:\w+:)?row [^<>]*+(?:(?<=/)>|>\s*+</(?:\w+:)?row>)")
_EXPLORER_FILE = re.compile(r"(?i)(?:^|[/\\])(?:(?:eh)?thumbs(?:_vista)?\.db|desktop\.ini)$")
# The methods of the zip specification that Python may lack. Any other number is damage.
_METHODS = {1: "Shrink", 6: "Implode", 9: "Deflate64", 10: "PKWARE's Implode", 16: "CMPSC", 18: "TERSE", 19: "LZ77"}
_METHODS |= dict.fromkeys(range(2, 6), "Reduce") | dict.fromkeys((20, 93), "Zstandard")
_METHODS |= {94: "MP3", 95: "XZ", 96: "JPEG", 97: "WavPack", 98: "PPMd"}
_METHODS |= dict.fromkeys(range(2, 6), "Reduce") | dict.fromkeys((20, 93), "Zstandard")
_METHODS |= {94: "MP3", 95: "XZ", 96: "JPEG", 97: "WavPack", 98: "PPMd"}


def is_explorer_file(path: str) -> bool:
    """Windows leaves these in folders. Thumbs.db starts with the same bytes as an .xls workbook."""
    return bool(_EXPLORER_FILE.search(path))


def sheets_of(
    stream: BinaryIO, path: str, on_hidden: Callable[[str], None] | None = None
) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Yields each sheet's name and rows, from A1 on. A merged cell's value stands in all the rows that it covers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = io.BytesIO(stream.read(limits.WORKBOOK_BYTES + 1))
    try:
        _check(data, path)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        for sheet in book.sheets_metadata:
            if on_hidden and sheet.visible != SheetVisibleEnum.Visible:
                on_hidden(sheet.name)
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
    """Checks the sizes before any memory is spent on them. Reading every member also verifies its checksum."""
    archive = zipfile.ZipFile(data) if data.getbuffer()[:4] == magic.ZIP_MEMBER else None
    members = archive.infolist() if archive else []
    if max(len(data.getbuffer()), sum(member.file_size for member in members)) > limits.WORKBOOK_BYTES:
        raise PipelineError(
            f"{path} unpacks past the limit of {limits.WORKBOOK_BYTES >> 20} MiB for a workbook. Save it as CSV."
        )
    if not archive:
        return
    for member in members:
        with open_member(archive, member, path) as xml:
            cells = _cells_spanned(_whole_rows(xml))
            if cells > limits.SHEET_CELLS:  # A cell that has only a format takes no memory, but is slower to tell.
                xml.seek(0)
                cells = _cells_spanned(_EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", rows)) for rows in _whole_rows(xml))
        if cells > limits.SHEET_CELLS:
            raise PipelineError(
                f"{path} has a sheet that spans more than the limit of {limits.SHEET_CELLS:,} cells. Save it as CSV."
            )


def _whole_rows(xml: IO[bytes]) -> Iterator[bytes]:
    """Yields the XML in chunks that end where a row does."""
    pending = b""
    while chunk := xml.read(8 * limits.MIB):
        rows, row_end, pending = (pending + chunk).rpartition(b"row>")
        yield rows + row_end
    yield pending


def _cells_spanned(chunks: Iterable[bytes]) -> int:
    """Returns the number of cells from A1 to the last row and column that a sheet's XML names."""
    last_row = 0
    columns = {b""}
    for chunk in chunks:
        last_row = max([last_row, *map(int, _ROWS.findall(chunk))])
        columns.update(_COLUMNS.findall(chunk))
    return last_row * max(map(_column_number, columns))


def _column_number(letters: bytes) -> int:
    """Returns 1 for A, 26 for Z, 27 for AA, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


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


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: str) -> IO[bytes]:
    try:
        return archive.open(member)
    except NotImplementedError:
        if member.compress_type not in _METHODS:
            raise
        raise PipelineError(
            f"{path} is compressed with {_METHODS[member.compress_type]}, which Python's zip library cannot read. "
            "Unpack it with 7-Zip, or pack it again with Deflate."
        ) from None
