"""The text of cells: of one, and of a whole column."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, mask_of

_LINE_BREAKS_AND_TABS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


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
