"""Keyword tables in files: TSV, CSV, JSON Lines and Excel workbooks."""

import io
import json
import os
import re
from collections.abc import Iterator

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.spreadsheet import guarded, tsv_bytes, unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.fields import document_rows
from beam_pipeline.transforms.keywords.layouts import Reading, table_keywords, workbook_keywords
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable, Row
from beam_pipeline.transforms.records import workbooks
from beam_pipeline.transforms.records.formats import FORMATS
from beam_pipeline.transforms.records.formats.base import format_of
from beam_pipeline.transforms.records.text.layout import table_rows
from beam_pipeline.transforms.records.text.textfile import TextFile

_NOT_BLANK = re.compile(r"\S")


def read_keyword_file(path: str, encoding: str = "utf-8", reading: Reading = Reading()) -> Iterator[Row]:  # noqa: B008
    size = storage.file_system(path).size(path)
    if size is None:
        raise PipelineError(f"There is no keyword file at {path}. Give a file, or mongodb://host/database.")
    if size > limits.KEYWORD_FILE_BYTES:
        raise PipelineError(
            f"{path} is larger than the limit of {limits.KEYWORD_FILE_BYTES >> 20} MiB for a keyword file."
        )
    data = storage.read_bytes(path)
    if data.startswith(workbooks.MAGICS):
        sheets = {name: list(rows) for name, rows in workbooks.sheets_of(io.BytesIO(data), path)}
        return workbook_keywords(sheets, path, reading)
    text = decode_table(data, path, encoding)
    kind = format_of(path, b"")
    if kind == "jsonl":
        return _json_rows(text, path, reading)
    rows = table_rows(TextFile(io.BytesIO(text.encode()), path, None, "utf-8"), is_csv=kind == "csv")
    if "'" in text:
        rows = ((number, _unguarded_cells(cells)) for number, cells in rows)
    return table_keywords(rows, f"{path}, line", reading)


def _unguarded_cells(cells: list[str]) -> list[str]:
    return list(map(unguarded, cells)) if "'" in "".join(cells) else cells


def decode_table(data: bytes, path: str, encoding: str) -> str:
    # `encoding` describes the logs too, and a snapshot beside GBK logs is still UTF-8.
    for candidate in ("utf-8", encoding):
        try:
            text = data.decode(candidate)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text.removeprefix("\ufeff")
    raise PipelineError(
        f"{path} is not plain {encoding.upper()} text. Unpack it, save it as UTF-8, or give `encoding`."
    )


def _json_rows(text: str, path: str, reading: Reading) -> Iterator[Row]:
    """Reads JSON objects, or lists of them, however they are laid out in lines."""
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
                raise PipelineError(f'{where} is not a JSON object such as {{"n": "侣行", "c": 2}}.')
            yield from document_rows(f"{path}, line {line}", document, reading.accept_guesses)
        line += text.count("\n", opening.start(), position)


def table_bytes(table: KeywordTable, path: str = "keywords.tsv") -> bytes:
    """Gives the table in the format that the path's extension names."""
    extension = os.path.splitext(path)[1].lower()
    if extension in FORMATS["jsonl"].extensions:
        objects = ({field: value for field, value in keyword._asdict().items() if value} for keyword in table)
        return "".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in objects).encode()
    if extension == ".csv":
        import pyarrow.csv

        sink = io.BytesIO()
        pyarrow.csv.write_csv(pa.table({field: guarded(table.column(field)) for field in Keyword._fields}), sink)
        return "\ufeff".encode() + sink.getvalue()
    if extension.startswith((".xls", ".ods")):
        raise PipelineError(f"{path}: workbooks can be read but not written. Export to .csv, which Excel opens.")
    return tsv_bytes(table.rows)
