"""The rows of MongoDB's documents and of JSON objects."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.keywords.cells import NOT_CELLS, cell_text
from beam_pipeline.transforms.keywords.sheets import find_fields
from beam_pipeline.transforms.keywords.table import KeywordRows, TableNotes, TableOptions, rows_of

DOCUMENTS_AT_ONCE = 20_000

Document = Mapping[str, Any]


@lru_cache(maxsize=64)
def field_names(shape: tuple[str, ...]) -> dict[str, str]:
    """Gives the name that a document with these keys has for each of Keyword's fields."""
    return {field: shape[index] for field, index in find_fields(shape).items()}


def document_rows(documents: Sequence[Document], place_of: Callable[[int], str], options: TableOptions) -> KeywordRows:
    """The origin of a row is the index of its document."""
    shapes: dict[tuple[str, ...], int] = {}
    shape_numbers = [shapes.setdefault(tuple(document), len(shapes)) for document in documents]
    names_by_shape = list(map(field_names, shapes))
    columns = {}
    for field in {field for names in names_by_shape for field in names}:
        keys: list[Any] = [names.get(field) for names in names_by_shape]
        values = [document.get(keys[shape]) for document, shape in zip(documents, shape_numbers, strict=True)]
        as_cell = _category_cell if field.endswith("category") else _alias_cell if field == "aliases" else _cell
        columns[field] = pa.array(list(map(as_cell, values)), pa.string())
    rows = rows_of(columns, np.arange(len(documents)), place_of, options)
    return replace(rows, notes=rows.notes + unused_fields(key for shape in shapes for key in _unused(shape, options)))


def _unused(shape: tuple[str, ...], options: TableOptions) -> list[str]:
    used = {"_id", *(name for field, name in field_names(shape).items() if options.uses(field))}
    return [name for name in shape if name not in used]


def unused_fields(names: Iterable[str]) -> TableNotes:
    return TableNotes(unused_columns=tuple(map(repr, names)))


def _alias_cell(value: object) -> str | bytes | None:
    if isinstance(value, list):
        return json.dumps([one for one in value if isinstance(one, str)])
    return _cell(value) if isinstance(value, str) else ""


def _cell(value: object) -> str | bytes | None:
    if isinstance(value, str):
        return value.encode(errors="replace")  # JSON can spell half of a surrogate pair, which Arrow refuses.
    return None if isinstance(value, NOT_CELLS) else cell_text(value)


def _category_cell(value: object) -> str | bytes | None:
    """A list becomes its text, as in a table that mongoexport wrote."""
    if isinstance(value, list):
        return json.dumps([{} if isinstance(one, NOT_CELLS) else cell_text(one) for one in value])
    return _cell(value)
