"""Keyword tables in files: TSV, CSV, JSON Lines and Excel workbooks."""

import io
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import bytes_and_offsets, flat
from beam_pipeline.transforms.core.spreadsheet import guarded, tsv_bytes, unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import changed_where, equal_to
from beam_pipeline.transforms.keywords.documents import DOCUMENTS_AT_ONCE, Document, document_rows
from beam_pipeline.transforms.keywords.layouts import table_keywords
from beam_pipeline.transforms.keywords.sheets import Sheet
from beam_pipeline.transforms.keywords.table import Keyword, KeywordRows, KeywordTable, TableNotes, TableOptions
from beam_pipeline.transforms.keywords.workbooks import workbook_keywords
from beam_pipeline.transforms.records import workbooks
from beam_pipeline.transforms.records.formats import FORMATS, format_of
from beam_pipeline.transforms.records.formats.delimited import Dialect, table_dialect, table_rows
from beam_pipeline.transforms.records.spec import encoding_name
from beam_pipeline.transforms.records.text import Text

_NOT_BLANK = re.compile(r"\S")


class TableEncoding(NamedTuple):
    """What is known of the encoding of a keyword table or a list of words."""

    stated: str | None = None
    of_logs: str = "utf-8"

    @classmethod
    def of(cls, stated: str | None, of_logs: str) -> "TableEncoding":
        return cls(encoding_name(stated) if stated else None, encoding_name(of_logs))


def read_keyword_file(path: str, known: TableEncoding, options: TableOptions) -> Iterator[KeywordRows]:
    data = table_data(path)
    if data.startswith(workbooks.MAGICS):
        sheets = {name: list(rows) for name, rows in workbooks.sheets_of(io.BytesIO(data), path)}
        return workbook_keywords(sheets, path, options)
    text, encoding = decoded_table(data, path, known)
    notes = KeywordRows.of_notes(TableNotes(layouts=notes_on_encoding(path, encoding)))
    if format_of(path, b"") == "jsonl":
        return chain([notes], _json_rows(text, path, options))
    return chain([notes], table_keywords(text_sheets(text, path)[1], f"{path}, line", options))


def table_data(path: str) -> bytes:
    size = storage.file_system(path).size(path)
    if size is None:
        raise PipelineError(f"There is no keyword file at {path}. Give a file, or mongodb://host/database.")
    if size > limits.KEYWORD_FILE_BYTES:
        raise PipelineError(
            f"{path} is larger than the limit of {limits.KEYWORD_FILE_BYTES >> 20} MiB for a keyword file."
        )
    return storage.read_bytes(path)


def text_sheets(text: str, path: str) -> tuple[Dialect, Iterator[Sheet]]:
    table = Text(io.BytesIO(text.encode()), path, None, "utf-8")
    dialect = table_dialect(table, is_csv=format_of(path, b"") == "csv")
    return dialect, (_unguarded(Sheet.of_lists(*block)) for block in table_rows(table, dialect))


def _unguarded(sheet: Sheet) -> Sheet:
    return replace(sheet, cells=changed_where(pc.starts_with(sheet.cells, "'"), sheet.cells, unguarded))


def decoded_table(data: bytes, path: str, known: TableEncoding) -> tuple[str, str]:
    """Gives the text without its byte-order mark, and the encoding that it is in."""
    import chardet

    others = ["gb18030", "big5", "cp949"] if known.of_logs == "utf-8" else [known.of_logs]
    try:
        choices = ["utf-8", "utf-8-sig", "utf-16", *others]
        found = known.stated or chardet.detect(data, include_encodings=choices, no_match_encoding="utf-8")["encoding"]
        encoding = encoding_name(found or "utf-8")
        text = data.decode(encoding)
        if "\0" not in text:
            return text.removeprefix("\ufeff"), encoding
    except ValueError:
        pass
    raise PipelineError(f"{path} is not plain text in a known encoding. Unpack it, or give `keywords_encoding`.")


def notes_on_encoding(path: str, encoding: str) -> tuple[str, ...]:
    return (
        ()
        if encoding == "utf-8"
        else (f"{path} was read as {encoding.upper()}. `keywords_encoding` can name another.",)
    )


def _json_rows(text: str, path: str, options: TableOptions) -> Iterator[KeywordRows]:
    def rows(lines: list[int], documents: list[Document]) -> KeywordRows:
        return document_rows(documents, lambda index: f"{path}, line {lines[index]}", options)

    lines: list[int] = []
    documents: list[Document] = []
    for line, document in _json_objects(text, path):
        if isinstance(document, PipelineError):
            yield rows(lines, documents)  # A fault in an earlier line is named first.
            raise document
        lines.append(line)
        documents.append(document)
        if len(documents) == DOCUMENTS_AT_ONCE:
            yield rows(lines, documents)
            lines, documents = [], []
    yield rows(lines, documents)


def _json_objects(text: str, path: str) -> Iterator[tuple[int, Document | PipelineError]]:
    """Gives JSON objects with their lines, however they are laid out in lines and lists. Anything else ends them."""
    from bson import json_util  # It also reads what mongoexport writes.
    from bson.errors import BSONError

    decode = json.JSONDecoder(object_hook=json_util.object_hook).raw_decode
    text = re.sub("\r\n?", "\n", text)
    line = 1
    position = 0
    while opening := _NOT_BLANK.search(text, position):
        line += text.count("\n", position, opening.start())
        try:
            parsed, position = decode(text, opening.start())
        except (ValueError, TypeError, RecursionError, BSONError):
            parsed = None
        documents = parsed if isinstance(parsed, list) else [parsed]
        for document in documents:
            if not isinstance(document, dict):
                is_in_long_list = opening[0] == "[" and "\n" in text.strip()
                where = f"An element of {path}" if is_in_long_list else f"{path}, line {line}"
                yield line, PipelineError(f'{where} is not a JSON object such as {{"n": "侣行", "c": 2}}.')
                return
            yield line, document
        line += text.count("\n", opening.start(), position)


def table_bytes(table: KeywordTable, path: str = "keywords.tsv") -> bytes:
    """Gives the table in the format that the path's extension names."""
    extension = os.path.splitext(path)[1].lower()
    rows = table.all_rows()
    if extension in FORMATS["jsonl"].extensions:
        return _json_lines(rows)
    if extension == ".csv":
        import pyarrow.csv

        sink = io.BytesIO()
        pyarrow.csv.write_csv(pa.table({field: guarded(flat(rows[field])) for field in Keyword._fields}), sink)
        return "\ufeff".encode() + sink.getvalue()
    if extension.startswith((".xls", ".ods")):
        raise PipelineError(f"{path}: workbooks can be read but not written. Export to .csv, which Excel opens.")
    return tsv_bytes(rows)


def _json_lines(rows: pa.Table) -> bytes:
    """Leaves out the empty fields. No cell holds a control character, so only two characters need an escape."""
    members: list[pa.Array] = []
    for field in Keyword._fields:
        cells = flat(rows[field])
        escaped = pc.replace_substring(pc.replace_substring(cells, "\\", "\\\\"), '"', '\\"')
        comma = ", " if members else ""
        member = pc.binary_join_element_wise(f'{comma}"{field}": "', escaped, '"', "")
        members.append(pc.if_else(equal_to(cells, ""), "", member))
    return bytes_and_offsets(pc.binary_join_element_wise("{", *members, "}\n", ""))[0].tobytes()
