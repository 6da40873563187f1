"""Imports into a table in a TSV or CSV file. A line that does not change keeps its bytes."""

import codecs
import csv
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import bytes_and_offsets, flat
from beam_pipeline.transforms.core.spreadsheet import guarded, unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.changes import Changes, Imported, Planner, detached_cells
from beam_pipeline.transforms.keywords.files import TableEncoding, decoded_table, table_data, text_sheets
from beam_pipeline.transforms.keywords.layouts import TableHeader, rows_under, sections, table_layout_of
from beam_pipeline.transforms.keywords.sheets import is_title_name
from beam_pipeline.transforms.keywords.table import Keyword, KeywordRows, KeywordTable, TableOptions
from beam_pipeline.transforms.records import workbooks
from beam_pipeline.transforms.records.formats import format_of
from beam_pipeline.transforms.storage.replacing import replace_file

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_MARK = "\ufeff"


def import_into_file(
    table: KeywordTable,
    path: str,
    known: TableEncoding,
    plan: Planner,
    category_names: Mapping[str, str],
    separator: str,
) -> tuple[Imported, list[str]]:
    """It also gives notes on the file. One that does not exist is made, as a collection is."""
    data = table_data(path) if storage.exists(path) else None
    if (
        format_of(path, b"") == "jsonl"
        or re.search(r"(?i)\.(xls\w?|ods)$", path)
        or (data or b"").startswith(workbooks.MAGICS)
    ):
        raise PipelineError(f"{path}: only a TSV or CSV file can be added to. {_export_advice(path)}")
    encoding = decoded_table(data or b"", path, known)[1]
    if codecs.lookup(encoding).name == "utf-16":  # This codec would write the machine's own byte order.
        encoding = "utf-16-be" if (data or b"").startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    text = (data or b"").decode(encoding)
    if not text.removeprefix(_MARK).strip():
        is_csv = format_of(path, b"") == "csv"
        text = _MARK * is_csv + ("," if is_csv else "\t").join(Keyword._fields) + "\n"

    def planned(file: _TableFile) -> Changes:
        return plan(table.all_rows(), file.rows.with_category_names(category_names))

    before = _TableFile(text, path, separator)
    changes = planned(before).with_stored_categories(category_names)
    notes = [before.layout.note] if before.layout.note else []
    if not changes:
        return changes.counts, notes
    text = before.edited(changes)
    if not before.layout.header.cells and (notes or _TableFile.layout_note(text, path)):
        # New rows may tip a guess at the layout, and a header keeps the reading as it was.
        text = before.with_header(text)
        notes.append(f"{path} now has a header, which keeps it read as before.")
    if planned(_TableFile(text, path, separator)):
        raise PipelineError(f"{path} would not read back with the new rows, so it is unchanged. {_export_advice(path)}")
    replace_file(path, _encoded(text, encoding, path), data)
    return changes.counts, notes


def _export_advice(path: str) -> str:
    return f"Run keywords export {path} NEW.csv, and import into that."


def _encoded(text: str, encoding: str, path: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise PipelineError(
            f"{path} is in {encoding.upper()}, which has no {text[error.start]!r}, so it is unchanged. Use UTF-8."
        ) from None


class _TableFile:
    """Its rows' origins are the numbers of their lines."""

    def __init__(self, text: str, path: str, separator: str) -> None:
        self._mark = _MARK if text.startswith(_MARK) else ""
        self._text = text.removeprefix(_MARK)
        self._separator = separator
        first_break = _LINE_BREAK.search(self._text)
        self._line_break = first_break[0] if first_break else "\n"
        where, options = f"{path}, line", TableOptions(list_separator=separator)
        dialect, sheets = text_sheets(self._text, path)
        self._delimiter, self._has_quotes = dialect.delimiter.decode(), dialect.quoting
        # A TSV file counts as quoted only while all of its lines are.
        self._quotes_all = dialect.quoting and self._delimiter == "\t" and format_of(path, b"") != "csv"
        self.layout, blocks = table_layout_of(sheets, where, options)
        if self.layout.has_category_columns:
            raise PipelineError(
                f"{path} has a column for each category, so rows cannot be added. {_export_advice(path)}"
            )
        self._headers: dict[int, TableHeader] = {}
        parts: list[KeywordRows] = []
        for header, body in sections(blocks, self.layout.header):
            self._headers[header.number] = header
            parts += rows_under(header, body, where, options)
        origins = np.concatenate([part.origins for part in parts])
        self.rows = replace(KeywordRows.joined(parts), origins=origins, place_of=lambda number: f"{where} {number}")

    @staticmethod
    def layout_note(text: str, path: str) -> str:
        return table_layout_of(text_sheets(text.removeprefix(_MARK), path)[1], path, TableOptions())[0].note

    def edited(self, changes: Changes) -> str:
        lines = _LINE.findall(self._text)
        if not _LINE_BREAK.search(lines[-1]):
            lines[-1] += self._line_break
        headers = dict(self._headers)
        starts = list(headers)

        def header_for(number: int, fields: Sequence[str]) -> TableHeader:
            start = starts[bisect_left(starts, number) - 1]
            headers[start] = _widened(headers[start], fields)
            return headers[start]

        for number in sorted({*changes.updates, *changes.detached, *changes.deleted}):
            values = changes.updates.get(number, {})
            header = header_for(number, [field for field, value in values.items() if value])
            cells, end = self._record(lines, number)
            if number in changes.detached:
                own = {field: unguarded(cells[index]) for field, index in header.fields.items() if index < len(cells)}
                values = values | detached_cells(own, changes.detached[number], self._separator)
            is_gone = number in changes.deleted or values.get("keyword") == ""
            self._put(lines, number, end, [] if is_gone else _with_values(cells, values, header))
        needed = [field for field in Keyword._fields if pc.any(pc.not_equal(changes.new[field], "")).as_py()]
        new_lines = self._new_lines(changes.new, header_for(len(lines) + 1, needed))
        for number, header in headers.items():
            if header != self._headers[number]:
                self._put(lines, number, self._record(lines, number)[1], list(map(str, header.cells)))
        return self._mark + "".join(lines) + new_lines

    def with_header(self, text: str) -> str:
        fields = self.layout.header.fields
        names = sorted(fields, key=fields.__getitem__)
        lines = text.removeprefix(_MARK)
        widest = max(int(sheet.widths.max(initial=0)) for sheet in text_sheets(lines, "")[1])
        return self._mark + self._line([*names, *[""] * (widest - len(names))]) + lines

    def _record(self, lines: Sequence[str], number: int) -> tuple[list[str], int]:
        """Gives the cells of the record that starts on this line, and the number of its last line."""
        if not self._has_quotes:
            return lines[number - 1].rstrip("\r\n").split(self._delimiter), number
        rest = (lines[index] for index in range(number - 1, len(lines)))
        reader = csv.reader(rest, delimiter=self._delimiter, skipinitialspace=True)
        return next(reader), number - 1 + reader.line_num

    def _put(self, lines: list[str], number: int, end: int, cells: Sequence[str]) -> None:
        """Puts a row in place of the lines from `number` to `end`, padded so that later lines keep their numbers."""
        lines[number - 1 : end] = [self._line(cells) if cells else "", *[""] * (end - number)]

    def _line(self, cells: Sequence[str]) -> str:
        return self._delimiter.join(self._quoted(pa.array(cells, pa.string())).to_pylist()) + self._line_break

    def _quoted(self, cells: pa.Array) -> pa.Array:
        if not self._has_quotes:
            return cells
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return quoted if self._quotes_all else pc.if_else(pc.match_substring_regex(cells, '[,;\t"\r\n]'), quoted, cells)

    def _new_lines(self, rows: pa.Table, header: TableHeader) -> str:
        if not len(rows):
            return ""
        given = {
            header.fields[field]: guarded(flat(rows[field]))
            for field in Keyword._fields
            if field in header.fields and pc.any(pc.not_equal(rows[field], "")).as_py()
        }
        width = max(len(header.cells), max(given) + 1, 2)
        columns = [self._quoted(given.get(index, pa.repeat("", len(rows)))) for index in range(width)]
        joined = pc.binary_join_element_wise(*columns, self._delimiter)
        return bytes_and_offsets(pc.binary_join_element_wise(joined, self._line_break, ""))[0].tobytes().decode()


def _widened(header: TableHeader, fields: Sequence[str]) -> TableHeader:
    """Gives the header a column for each of these fields that it lacks."""
    cells, columns = list(header.cells), dict(header.fields)
    for field in fields:
        if field not in columns:
            if field == "title" and is_title_name(str(cells[columns["keyword"]])):
                cells[columns["keyword"]] = "keyword"  # Of two columns of titles, neither would be the keywords'.
            columns[field] = len(cells)
            cells.append(field)
    return TableHeader(header.number, cells, columns)


def _with_values(cells: Sequence[str], values: Mapping[str, str], header: TableHeader) -> list[str]:
    result = list(cells)
    for field, value in zip(values, guarded(pa.array(values.values(), pa.string())).to_pylist(), strict=True):
        if field in header.fields and (value or header.fields[field] < len(result)):
            result += [""] * (header.fields[field] + 1 - len(result))
            result[header.fields[field]] = value
    return result
