"""How the cells of a keyword table are laid out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of, ranges
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import cell_text, cleaned, equal_to
from beam_pipeline.transforms.keywords.fields import KIND_OF_SHOW, UNMISTAKABLE_NAMES, find_fields
from beam_pipeline.transforms.keywords.rows import Keyword, Rows, rows_of
from beam_pipeline.transforms.keywords.sheets import Cells, Sheet

_HEADER_SEARCH_ROWS = 20
_LAYOUT_ROWS = 500
_UNNAMED_SHEET = re.compile(r"(?i)(?:sheet|工作表|表|tabelle|feuil) ?\d*")
_ADVICE = "Give it one keyword in each row, under a header that has 'keyword' and 'category'."


class Reading(NamedTuple):
    accept_guesses: bool = False  # Whether an empty category or title takes the guess beside it.
    needs_categories: bool = True


class Header(NamedTuple):
    number: int  # The number of its row.
    cells: Cells
    fields: dict[str, int]  # The column of each of Keyword's fields.


_NO_HEADER = Header(0, (), {field: index for index, field in enumerate(Keyword._fields)})


def header_of(rows: Iterable[tuple[int, Cells]]) -> Header | None:
    """Gives the first row that names both a keyword column and a category column."""
    for number, cells in rows:
        fields = _fields_named_in(cells)
        if {"keyword", "category"} <= fields.keys():
            return Header(number, cells, fields)
    return None


def table_keywords(blocks: Iterable[Sheet], where: str, reading: Reading) -> Iterator[Rows]:
    """Works out the layout of a table from its first rows, and gives its keywords."""
    filled, ahead = tee(block[block.has_text_from(0)] for block in blocks)
    header, has_category_columns = _layout(ahead, where, reading)
    del ahead  # It would keep every block in memory.
    for block in filled:
        rest = block[block.numbers > header.number]
        if has_category_columns:
            yield _column_rows(rest, header.cells, where)
            continue
        while len(rest):
            body, next_header, rest = _up_to_next_header(rest, header)
            yield from _rows_under(header, body, where, reading)
            header = next_header


def _layout(blocks: Iterable[Sheet], where: str, reading: Reading) -> tuple[Header, bool]:
    """Gives the header, which may have no cells, and whether it names a category for each column."""
    rows = (block.row(index) for block in blocks for index in range(len(block)))
    top_rows = list(islice(rows, _HEADER_SEARCH_ROWS))
    header = _checked_header(top_rows, where, reading)
    if not header.cells and reading.needs_categories:
        top_rows += islice(rows, _LAYOUT_ROWS)
        heading = _heading_of_columns(top_rows, where)
        if heading is not None:
            return Header(*top_rows[heading], {}), True
        if _has_category_first(top_rows, where):
            header = header._replace(fields=header.fields | {"keyword": 1, "category": 0})
    return header, False


def _up_to_next_header(sheet: Sheet, header: Header) -> tuple[Sheet, Header, Sheet]:
    """Gives the rows under this header, the next header that differs from it, and the rows below that one.

    Tables that were joined with cat have a header each.
    """
    is_body = np.ones(len(sheet), bool)
    starts_with_a_name = mask_of(pc.is_in(sheet.column(0), pa.array(header.cells, pa.string())))
    for index in np.flatnonzero(starts_with_a_name).tolist():
        found = header_of([sheet.row(index)])
        if found and found.cells != header.cells:
            return sheet[:index][is_body[:index]], found, sheet[index + 1 :]
        is_body[index] = not found
    return sheet[is_body], header, sheet[:0]


def _rows_under(header: Header, body: Sheet, where: str, reading: Reading) -> Iterator[Rows]:
    too_wide = np.flatnonzero(body.has_text_from(len(header.cells))).tolist() if header.cells else []
    good = body[: too_wide[0]] if too_wide else body
    yield _numbered_rows(good.columns(header.fields), good.numbers, where, reading.accept_guesses)
    if too_wide:
        number = body.numbers[too_wide[0]]
        raise PipelineError(f"{where} {number} has more cells than the header. Quote a cell that holds the separator.")


def _numbered_rows(columns: Mapping[str, pa.Array], numbers: Array, where: str, accept_guesses: bool = False) -> Rows:
    return rows_of(columns, numbers, lambda number: f"{where} {number}", accept_guesses)


def _checked_header(top_rows: Sequence[tuple[int, Cells]], where: str, reading: Reading) -> Header:
    """Finds the header, if there is one. It refuses half a header, and a keyword that stands above the header."""
    header = header_of(top_rows) or _NO_HEADER
    for number, cells in top_rows:
        if not header.cells and not reading.needs_categories:
            fields = _fields_named_in(cells)
            if "keyword" in fields:
                header = Header(number, cells, fields)
        if not header.cells and UNMISTAKABLE_NAMES & {str(cell).strip().lower() for cell in cells}:
            names = ", ".join(map(repr, cells))
            raise PipelineError(f"{where} {number}: a header needs 'keyword' and 'category', and this one has {names}.")
        if number < header.number and reading.needs_categories and _looks_like_keyword(cells, header):
            raise PipelineError(f"{where} {number} looks like a keyword, above the header. Move it down, or delete it.")
    return header


def _looks_like_keyword(cells: Cells, header: Header) -> bool:
    columns = (header.fields["keyword"], header.fields["category"])
    return all(column < len(cells) and str(cells[column]).strip() for column in columns)


def _fields_named_in(cells: Cells) -> dict[str, int]:
    return find_fields(tuple(map(str, cells)))


def _texts_in(cells: Iterable[object]) -> list[str]:
    """Gives the text of each cell that has any."""
    return list(filter(None, map(cell_text, cells)))


def _column(rows: Sequence[tuple[int, Cells]], index: int) -> list[str]:
    return _texts_in(cells[index] for _, cells in rows if index < len(cells))


def _share_of_categories(texts: Sequence[str]) -> float:
    categories = [text for text in texts if KIND_OF_SHOW.fullmatch(text) or re.fullmatch(r"\d{1,2}(\.0)?", text)]
    return len(categories) / max(len(texts), 1)


def _heading_of_columns(rows: Sequence[tuple[int, Cells]], where: str) -> int | None:
    """If the table has a column for each category, gives the index of the row that names them.

    A title may stand above that row.
    """
    wide_rows = [index for index, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS]) if len(_texts_in(cells)) > 1]
    if not wide_rows:
        return None
    top = wide_rows[0]
    below = rows[top + 1 :]
    if not below:
        return None
    heading = _texts_in(rows[top][1])
    first = _column(below, 0)
    second = _column(below, 1)
    has_category_column = max(_share_of_categories(first), _share_of_categories(second)) >= 0.5
    has_repeats = len({*first, *second}) < 0.9 * len(first + second)
    if has_category_column or has_repeats:
        return None
    if _share_of_categories(heading) > 0.5:
        return top
    is_ragged = len(second) > max(len(first), 1)
    second_looks_like_titles = len(second) >= 5 and not any(re.search(r"^[ -~]*$|\d$", text) for text in second)
    if is_ragged or second_looks_like_titles or _share_of_categories(heading[:1]):
        raise PipelineError(f"{where} {rows[top][0]} may name a category for each column, or hold a keyword. {_ADVICE}")
    return None


def _column_rows(sheet: Sheet, heading: Cells, where: str) -> Rows:
    keywords = cleaned(sheet.cells.take(ranges(sheet.starts, sheet.widths)))
    is_filled = ~equal_to(keywords, "")
    columns = ranges(np.zeros(len(sheet), np.int64), sheet.widths)[is_filled]
    categories = pa.array([*heading, ""], pa.string()).take(np.minimum(columns, len(heading)))
    numbers = np.repeat(sheet.numbers, sheet.widths)[is_filled]
    return _numbered_rows({"keyword": keywords.filter(is_filled), "category": categories}, numbers, where)


def _has_category_first(rows: Sequence[tuple[int, Cells]], where: str) -> bool:
    """Categories have the usual names, or else are few, while keywords are many."""
    first = _column(rows, 0)
    second = _column(rows, 1)
    if not second or _share_of_categories(second) >= 0.5:
        return False
    second_is_varied = len(second) >= 4 and len(set(second)) >= 0.9 * len(second)
    repeats = len(first) / max(len(set(first)), 1) if second_is_varied else 0
    is_named = _share_of_categories(first) > 0.5 and len(set(second)) >= len(set(first))
    may_be_rows_of_keywords = is_named and len(set(first)) == len(first) and _column(rows, 2)
    if may_be_rows_of_keywords or (not is_named and 2 <= repeats < 3):
        raise PipelineError(f"{where} {rows[0][0]} may start with its category, or with its keyword. {_ADVICE}")
    return is_named or repeats >= 3


def workbook_keywords(sheets: Mapping[str, Sequence[Cells]], path: str, reading: Reading) -> Iterator[Rows]:
    """Reads every sheet that has a header or is named after a category. If there is none, it reads the first."""
    filled = {}
    for name, sheet in sheets.items():
        rows = [(number, cells) for number, cells in enumerate(sheet, 1) if any(map(cell_text, cells))]
        if rows:
            filled[name] = rows
    headed = {name for name, rows in filled.items() if header_of(rows[:100])}
    named = {name for name in filled if KIND_OF_SHOW.fullmatch(name.strip())}
    layouts = {name: _list_layout(name, rows) for name, rows in filled.items() if name not in headed}
    lists = {name: layout for name, layout in layouts.items() if layout}
    if len(lists) < len(filled) or len(filled) == 1:  # Beside a table, a list with any other name is taken for notes.
        lists = {name: layout for name, layout in lists.items() if name in named}
    chosen = [name for name in filled if name in headed or name in lists or name in named]
    for name in chosen or list(filled)[:1]:
        where = f"{path}, sheet {name}, row"
        if name in lists:
            start, columns = lists[name]
            body = Sheet.of(filled[name][start:])
            yield _numbered_rows(body.columns(columns) | {"category": pa.repeat(name, len(body))}, body.numbers, where)
        else:
            _checked_header(filled[name][:_HEADER_SEARCH_ROWS], where, reading)  # Its error shows numbers as numbers.
            yield from table_keywords([Sheet.of(filled[name])], where, reading)


def _list_layout(name: str, rows: Sequence[tuple[int, Cells]]) -> tuple[int, dict[str, int]] | None:
    """If the sheet has keywords and no categories, gives the index of its first row of keywords, and its columns."""
    if _UNNAMED_SHEET.fullmatch(name.strip()):
        return None
    for index, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        fields = _fields_named_in(cells)
        if "keyword" in fields:
            return index + 1, fields
    columns = {index for _, cells in rows for index, cell in enumerate(cells) if cell_text(cell)}
    if len(columns) != 1:
        return None
    (column,) = columns
    _, top_cells = rows[0]
    start = 1 if cell_text(top_cells[column]) == name.strip() else 0
    return start, {"keyword": column}
