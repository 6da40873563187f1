"""How the cells of a keyword table are laid out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of, ranges
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import cell_text, cleaned, equal_to
from beam_pipeline.transforms.keywords.guesses import HEADER_SEARCH_ROWS, guess_layout
from beam_pipeline.transforms.keywords.sheets import REMARKS, UNMISTAKABLE_NAMES, Cells, Sheet, find_fields
from beam_pipeline.transforms.keywords.table import Keyword, KeywordRows, TableNotes, TableOptions, rows_of

_WIDEST_NAMED = 100
_LAYOUT_ROWS = 500


class TableHeader(NamedTuple):
    number: int  # The number of its row.
    cells: Cells
    fields: dict[str, int]  # The column of each of Keyword's fields.


class TableLayout(NamedTuple):
    header: TableHeader  # It may have no cells.
    note: str = ""  # How the table is read, where that is not plain.
    has_category_columns: bool = False


_NO_HEADER = TableHeader(0, (), {field: index for index, field in enumerate(Keyword._fields)})


def header_of(rows: Iterable[tuple[int, Cells]]) -> TableHeader | None:
    """Gives the first row that names both a keyword column and a category column."""
    for number, cells in rows:
        fields = _fields_named_in(cells)
        if {"keyword", "category"} <= fields.keys():
            return TableHeader(number, cells, fields)
    return None


def table_keywords(blocks: Iterable[Sheet], where: str, options: TableOptions) -> Iterator[KeywordRows]:
    """Works out the layout of a table from its first rows, and gives its keywords."""
    layout, filled = table_layout_of(blocks, where, options)
    yield KeywordRows.of_notes(TableNotes(layouts=(layout.note,) if layout.note else ()))
    try:
        if layout.has_category_columns:
            for block in filled:
                yield _column_rows(block[block.numbers > layout.header.number], layout.header.cells, where, options)
        else:
            for header, body in sections(filled, layout.header):
                yield from rows_under(header, body, where, options)
    except PipelineError as error:
        raise PipelineError(f"{error} {layout.note}".strip()) from None


def table_layout_of(blocks: Iterable[Sheet], where: str, options: TableOptions) -> tuple[TableLayout, Iterator[Sheet]]:
    """Gives the layout that the first rows show, and all the blocks again without their blank rows."""
    filled, ahead = tee(block[block.has_text_from(0)] for block in blocks)
    rows = (block.row(index) for block in ahead for index in range(len(block)))
    top_rows = list(islice(rows, HEADER_SEARCH_ROWS))
    header = checked_header(top_rows, where, options)
    if header.cells or not options.needs_categories:
        return TableLayout(header), filled
    top_rows += islice(rows, _LAYOUT_ROWS)
    guess = guess_layout(top_rows, where)
    if guess.heading is not None:
        return TableLayout(TableHeader(*top_rows[guess.heading], {}), guess.note, has_category_columns=True), filled
    if guess.has_category_first:
        header = header._replace(fields=header.fields | {"keyword": 1, "category": 0})
    return TableLayout(header, guess.note), filled


def sections(blocks: Iterable[Sheet], header: TableHeader) -> Iterator[tuple[TableHeader, Sheet]]:
    """Gives the rows below the first header in parts, each with the header that it stands under."""
    for block in blocks:
        rest = block[block.numbers > header.number]
        while len(rest):
            body, next_header, rest = _up_to_next_header(rest, header)
            yield header, body
            header = next_header
    yield header, Sheet.of([])  # The last header may have no rows yet.


def _up_to_next_header(sheet: Sheet, header: TableHeader) -> tuple[Sheet, TableHeader, Sheet]:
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


def rows_under(header: TableHeader, body: Sheet, where: str, options: TableOptions) -> Iterator[KeywordRows]:
    too_wide = np.flatnonzero(body.has_text_from(len(header.cells))).tolist() if header.cells else []
    good = body[: too_wide[0]] if too_wide else body
    rows = numbered_rows(good.columns(header.fields), good.numbers, where, options)
    yield replace(rows, notes=rows.notes + unused_columns(header, good, options))
    if too_wide:
        number = body.numbers[too_wide[0]]
        raise PipelineError(f"{where} {number} has more cells than the header. Quote a cell that holds the separator.")


def unused_columns(header: TableHeader, body: Sheet, options: TableOptions) -> TableNotes:
    """A column with no name goes by its number, if it has any text."""
    used = {index for field, index in header.fields.items() if options.uses(field)}
    names = []
    for index in range(max(len(header.cells), min(body.widths.max(initial=0), _WIDEST_NAMED))):
        name = cell_text(header.cells[index]) if index < len(header.cells) else ""
        if index not in used and (name or not equal_to(cleaned(body.column(index)), "").all()):
            names.append(repr(name) if name else f"column {index + 1}")
    return TableNotes(unused_columns=tuple(names))


def numbered_rows(columns: Mapping[str, pa.Array], numbers: Array, where: str, options: TableOptions) -> KeywordRows:
    return rows_of(columns, numbers, lambda number: f"{where} {number}", options)


def checked_header(top_rows: Sequence[tuple[int, Cells]], where: str, options: TableOptions) -> TableHeader:
    """Finds the header, if there is one. It refuses half a header, and a keyword that stands above the header."""
    header = header_of(top_rows) or _NO_HEADER
    for number, cells in top_rows:
        if not header.cells and not options.needs_categories:
            fields = _fields_named_in(cells)
            if "keyword" in fields:
                header = TableHeader(number, cells, fields)
        has_a_name = UNMISTAKABLE_NAMES & {str(cell).strip().lower() for cell in cells}
        if not header.cells and (has_a_name or (number == top_rows[0][0] and _names_titles_and_remarks(cells))):
            names = ", ".join(map(repr, cells))
            raise PipelineError(f"{where} {number}: a header needs 'keyword' and 'category', and this one has {names}.")
        if number < header.number and options.needs_categories and _looks_like_keyword(cells, header):
            raise PipelineError(f"{where} {number} looks like a keyword, above the header. Move it down, or delete it.")
    return header


def _looks_like_keyword(cells: Cells, header: TableHeader) -> bool:
    columns = (header.fields["keyword"], header.fields["category"])
    return all(column < len(cells) and str(cells[column]).strip() for column in columns)


def _fields_named_in(cells: Cells) -> dict[str, int]:
    return find_fields(tuple(map(str, cells)))


def _names_titles_and_remarks(cells: Cells) -> bool:
    """Read as a row, such a header would make each remark a category."""
    return len(cells) > 1 and "keyword" in _fields_named_in(cells[:1]) and bool(REMARKS.fullmatch(cell_text(cells[1])))


def _column_rows(sheet: Sheet, heading: Cells, where: str, options: TableOptions) -> KeywordRows:
    remarks = {index: cell_text(name) for index, name in enumerate(heading) if REMARKS.fullmatch(cell_text(name))}
    keywords = sheet.cells.take(ranges(sheet.starts, sheet.widths))
    columns = ranges(np.zeros(len(sheet), np.int64), sheet.widths)
    is_keyword = ~equal_to(cleaned(keywords), "") & ~np.isin(columns, list(remarks))
    categories = pa.array([*heading, ""], pa.string()).take(np.minimum(columns[is_keyword], len(heading)))
    numbers = np.repeat(sheet.numbers, sheet.widths)[is_keyword]
    rows = numbered_rows({"keyword": keywords.filter(is_keyword), "category": categories}, numbers, where, options)
    return replace(rows, notes=rows.notes + TableNotes(unused_columns=tuple(map(repr, remarks.values()))))
