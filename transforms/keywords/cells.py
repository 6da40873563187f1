"""The text of cells, and the lists that some cells hold: of keywords, of categories or of aliases."""

import contextlib
import json
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, mask_of, offsets_of, ranges

_LINE_BREAKS_AND_TABS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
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


def cell_text(value: object) -> str:
    """Gives a cell or a field as text. Shells and spreadsheets store 2 as 2.0."""
    if not isinstance(value, str):
        if value is None or value != value:  # pandas writes NaN for an empty cell
            return ""
        value = str(value)
        whole = _WHOLE_NUMBER.fullmatch(value) if "." in value else None
        if whole:
            return whole[1]
    if not value.isprintable():
        value = _LINE_BREAKS_AND_TABS.sub(" ", value.replace("\ufeff", "")).encode(errors="replace").decode()
    return value.strip()


def category_text(value: object) -> str:
    text = cell_text(value)
    whole = _WHOLE_NUMBER.fullmatch(text) if "." in text else None
    return whole[1] if whole else text


def cleaned(cells: pa.Array) -> pa.Array:
    """Gives the `cell_text` of each cell. A printable one can only have spaces to lose."""
    return pc.ascii_trim(changed_where(pc.invert(pc.utf8_is_printable(cells)), cells, cell_text), " ")


def changed_where(wanted: pa.Array, cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    if not wanted.true_count:
        return cells
    return pc.replace_with_mask(cells, wanted, changed(cells.filter(wanted), change))


def changed(cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Calls the function once for each distinct text. A null stays one."""
    numbers, texts = encode(cells)
    results = pa.array(map(change, texts.to_pylist()), pa.string())
    return results.take(pa.array(numbers, mask=numbers < 0))


def equal_to(cells: pa.Array, text: str) -> Array:
    return mask_of(pc.equal(cells, text))


def same_as_previous(*columns: pa.Array) -> Array:
    """Says for each row whether the one before it has the same values."""
    is_same = np.arange(len(columns[0])) > 0
    for column in columns:
        is_same[1:] &= mask_of(pc.equal(column[1:], column[:-1]))
    return is_same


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
