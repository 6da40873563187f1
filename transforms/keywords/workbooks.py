"""Which sheets of a workbook hold keywords."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import cell_text
from beam_pipeline.transforms.keywords.guesses import HEADER_SEARCH_ROWS, NumberedRows
from beam_pipeline.transforms.keywords.layouts import (
    TableHeader,
    checked_header,
    header_of,
    numbered_rows,
    table_keywords,
    unused_columns,
)
from beam_pipeline.transforms.keywords.sheets import (
    KIND_OF_SHOW,
    REMARKS,
    UNMISTAKABLE_NAMES,
    Cells,
    Sheet,
    find_fields,
)
from beam_pipeline.transforms.keywords.table import KeywordRows, TableNotes, TableOptions, listed

_UNNAMED_SHEET = re.compile(r"(?i)(?:sheet|工作表|表|tabelle|feuil) ?\d*")
_ADVICE = "A header with 'keyword' and 'category' on each sheet of keywords settles it."


def workbook_keywords(sheets: Mapping[str, Sequence[Cells]], path: str, options: TableOptions) -> Iterator[KeywordRows]:
    """Reads every sheet that has a header or is named after a category. If there is none, it reads the first."""
    filled = {}
    for name, sheet in sheets.items():
        rows = [(number, cells) for number, cells in enumerate(sheet, 1) if any(map(cell_text, cells))]
        if rows:
            filled[name] = rows
    headed = [name for name, rows in filled.items() if header_of(rows[:100])]
    plain = headed or list(filled)[:1]
    named = {name for name in filled if KIND_OF_SHOW.fullmatch(name.strip()) and name.strip() not in UNMISTAKABLE_NAMES}
    layouts = {name: _list_layout(name, rows) for name, rows in filled.items() if name not in headed}
    lists = {name: layout for name, layout in layouts.items() if layout}
    beside_a_table = any(name not in lists and not REMARKS.fullmatch(name.strip()) for name in filled)
    if beside_a_table or len(filled) == 1:  # There, a list with any other name is taken for notes.
        lists = {name: layout for name, layout in lists.items() if name in named}

    def read(name: str) -> list[KeywordRows]:
        return _sheet_rows(name, filled[name], lists.get(name), f"{path}, sheet {name}, row", options)

    parts = {}
    notes = []
    for name in filled:
        if name in headed or name in lists or name in named:
            try:
                parts[name] = read(name)
            except PipelineError as error:
                if name in plain or (name in lists and not beside_a_table):
                    raise
                notes.append(f"The sheet {name!r} is left out. {error}")  # Only its name spoke for reading it.
    if not any(part.are_complete().any() for own in parts.values() for part in own):
        parts |= {name: read(name) for name in plain if name not in parts}
    if lists or list(parts) != plain:
        notes.append(_note_on_sheets(path, list(filled), list(parts), list(lists)))
    yield KeywordRows.of_notes(TableNotes(layouts=tuple(notes)))
    for own in parts.values():
        yield from own


def _note_on_sheets(path: str, filled: Sequence[str], read: Sequence[str], lists: Sequence[str]) -> str:
    kinds = {
        "Read as lists of keywords, with the sheet's name for their category": lists,
        "Read as tables": [name for name in read if name not in lists],
        "Not read": [name for name in filled if name not in read],
    }
    said = [f"{kind}: {listed(map(repr, names))}." for kind, names in kinds.items() if names]
    return " ".join([f"{path} has sheets with no header.", *said, _ADVICE])


def _sheet_rows(
    name: str, rows: NumberedRows, list_header: TableHeader | None, where: str, options: TableOptions
) -> list[KeywordRows]:
    sheet = Sheet.of(_with_text_aliases(rows, list_header or header_of(rows[:HEADER_SEARCH_ROWS])))
    if not list_header:
        checked_header(rows[:HEADER_SEARCH_ROWS], where, options)  # Its error shows numbers as numbers.
        return list(table_keywords([sheet], where, options))
    body = sheet[sheet.numbers > list_header.number]
    columns = body.columns(list_header.fields) | {"category": pa.repeat(name, len(body))}
    part = numbered_rows(columns, body.numbers, where, options)
    return [replace(part, notes=part.notes + unused_columns(list_header, body, options))]


def _with_text_aliases(rows: NumberedRows, header: TableHeader | None) -> NumberedRows:
    """Empties each cell of aliases that holds a number, a date or a truth value."""
    if not header or "aliases" not in header.fields:
        return rows
    column = header.fields["aliases"]
    return [
        (number, [cell if index != column or isinstance(cell, str) else "" for index, cell in enumerate(cells)])
        for number, cells in rows
    ]


def _list_layout(name: str, rows: NumberedRows) -> TableHeader | None:
    """If the sheet has keywords and no categories, gives its header, which may have no cells."""
    if _UNNAMED_SHEET.fullmatch(name.strip()) or REMARKS.fullmatch(name.strip()):
        return None
    for number, cells in rows[:HEADER_SEARCH_ROWS]:
        fields = find_fields(tuple(map(str, cells)))
        if "keyword" in fields:
            return TableHeader(number, cells, fields)
    columns = {index for _, cells in rows for index, cell in enumerate(cells) if cell_text(cell)}
    if len(columns) != 1:
        return None
    (column,) = columns
    top_number, top_cells = rows[0]
    start = top_number if cell_text(top_cells[column]) == name.strip() else 0
    return TableHeader(start, (), {"keyword": column})
