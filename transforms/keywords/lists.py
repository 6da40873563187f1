"""Cells that hold several keywords, categories or aliases."""

import contextlib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, mask_of, offsets_of, ranges
from beam_pipeline.transforms.keywords.cells import category_text, cell_text, changed_where, cleaned, equal_to

NOT_CELLS = (list, dict, bytes)

_LINE_BREAKS = r"\n\r\x0b\x{85}\x{2028}\x{2029}"
# A slash between Latin letters is a part of the title, as in Fate/Zero.
_ALIAS_CUTS = (
    (rf"[、;；|{_LINE_BREAKS}]", "\n"),
    (r"([\p{Han}\p{Z}])/", "\\1\n"),
    (r"/([\p{Han}\p{Z}])", "\n\\1"),
)
# Many titles have one comma or semicolon, and few categories do.
_LOOKS_LIKE_A_LIST = {
    "keyword": r"\S\s*[、；|\n]\s*\S|[;,，].+[;,，]",
    "category": r"^[^\[]*[^\s\[]\s*[、;；|,，\n]\s*\S|\p{Han}/\p{Han}",
}


def aliases_in(cells: pa.Array) -> tuple[Array, pa.Array]:
    """Gives the index of each alias's cell, and the aliases. The elements of a JSON list stay whole."""
    filled = np.flatnonzero(~equal_to(cells.fill_null(""), ""))
    cells = cells.take(filled)
    lines = cells
    for pattern, replacement in _ALIAS_CUTS:
        lines = pc.replace_substring_regex(lines, pattern, replacement)
    may_be_json = pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))
    elements = changed_where(may_be_json, cells, _elements_as_lines)
    owners, aliases = _lines_in(pc.if_else(pc.equal(elements, cells), lines, elements))
    return filled[owners], aliases


def _elements_as_lines(cell: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        return "\n".join(cell_text(value) for value in json.loads(cell) if isinstance(value, str))
    return cell


def keywords_listed(cells: pa.Array, separator: str) -> tuple[Array, pa.Array]:
    """Gives the index of each keyword's cell, and the keywords. A cell with none still gives a row, to be reported."""
    lines = pc.replace_substring_regex(pc.replace_substring(cells, separator, "\n"), f"[{_LINE_BREAKS}]", "\n")
    owners, keywords = _lines_in(lines)
    bare = np.flatnonzero(np.bincount(owners, minlength=len(cells)) == 0)
    blanks = pa.array(np.full(len(bare), ""), pa.string(), mask=mask_of(cells.take(bare).is_null()))
    owners = np.concatenate([owners, bare])
    order = np.argsort(owners, stable=True)
    return owners[order], pa.concat_arrays([keywords, blanks]).take(order)


def _lines_in(cells: pa.Array) -> tuple[Array, pa.Array]:
    lists = pc.split_pattern(cells, "\n")
    lines = cleaned(lists.flatten())
    is_filled = ~equal_to(lines, "")
    return pc.list_parent_indices(lists).to_numpy()[is_filled], lines.filter(is_filled)


def categories_listed(cells: pa.Array, separator: str) -> tuple[Array, pa.Array]:
    """Gives the number of categories in each cell, and all of them end to end."""
    numbers, texts = encode(cells)
    lists = [_categories_in(text, separator) for text in texts.to_pylist()]
    lists.append([None])  # A null has the number -1, and so gets the last.
    lengths = np.array([len(categories) for categories in lists])
    names = pa.array([name for categories in lists for name in categories], pa.string())
    counts = lengths[numbers]
    return counts, names.take(ranges(offsets_of(lengths)[:-1][numbers], counts))


def _categories_in(cell: str, separator: str) -> Sequence[str | None]:
    """The cell may hold the text of a list, as mongoexport writes it in CSV."""
    if cell.lstrip().startswith("["):
        with contextlib.suppress(ValueError):
            values = json.loads(cell) or [""]
            return [None if isinstance(value, NOT_CELLS) else category_text(value) for value in values]
    pieces = cell.replace(separator, "\n").splitlines() if separator else [cell]
    return list(filter(None, map(category_text, pieces))) or [""]


def first_like_a_list(cells: pa.Array, field: str) -> int | None:
    suspects = pc.unique(cells) if field == "category" else cells
    found = suspects.filter(pc.match_substring_regex(suspects, _LOOKS_LIKE_A_LIST[field]))
    return int(pc.index(cells, found[0]).as_py()) if len(found) else None
