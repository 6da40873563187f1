"""The layout of a table that has no header.

Such a table has its keyword first, and then its category. A guess never refuses one, and always says what it did.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from beam_pipeline.transforms.keywords.cells import cell_text
from beam_pipeline.transforms.keywords.sheets import KIND_OF_SHOW, REMARKS, Cells
from beam_pipeline.transforms.keywords.table import listed

HEADER_SEARCH_ROWS = 20
_MOST_CATEGORIES_OF_A_KEYWORD = 9
_KEYWORD_FIRST = "the header 'keyword', 'category'"
_CATEGORY_FIRST = "the header 'category', 'keyword'"

NumberedRows: TypeAlias = Sequence[tuple[int, Cells]]


class LayoutGuess(NamedTuple):
    note: str = ""
    heading: int | None = None  # The index of the row that names a category for each column.
    has_category_first: bool = False


def guess_layout(rows: NumberedRows, where: str) -> LayoutGuess:
    wide_rows = [index for index, (_, cells) in enumerate(rows[:HEADER_SEARCH_ROWS]) if len(_texts_in(cells)) > 1]
    top = wide_rows[0] if wide_rows else 0  # A title may stand above it.
    guess = _category_columns(rows, top, where) if wide_rows else None
    guess = guess or _category_first(rows, top, where)
    if not guess and wide_rows and REMARKS.fullmatch(_first_two(rows[top])[1]):
        return _in_doubt(rows[top], where, "If that column holds remarks, the table needs a column 'category' too.")
    return guess or LayoutGuess()


def _texts_in(cells: Iterable[object]) -> list[str]:
    """Gives the text of each cell that has any."""
    return list(filter(None, map(cell_text, cells)))


def _column(rows: NumberedRows, index: int) -> list[str]:
    return _texts_in(cells[index] for _, cells in rows if index < len(cells))


def _share_of_categories(texts: Sequence[str]) -> float:
    categories = [text for text in texts if KIND_OF_SHOW.fullmatch(text) or re.fullmatch(r"\d{1,2}(\.0)?", text)]
    return len(categories) / max(len(texts), 1)


def _category_columns(rows: NumberedRows, top: int, where: str) -> LayoutGuess | None:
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
    categories = [name for name in heading if not REMARKS.fullmatch(name)]
    has_remarks_after = categories == heading[: len(categories)] and all(map(KIND_OF_SHOW.fullmatch, categories))
    if _share_of_categories(categories if has_remarks_after else heading) > 0.5:
        note = (
            f"{where} {rows[top][0]} was read as naming a category for each column: {listed(map(repr, categories))}. "
            f"If each row is a keyword and its category, {_KEYWORD_FIRST} settles it."
        )
        return LayoutGuess(note, heading=top)
    is_ragged = len(second) > max(len(first), 1)
    second_looks_like_titles = len(second) >= 5 and not any(re.search(r"^[ -~]*$|\d$", text) for text in second)
    if is_ragged or second_looks_like_titles or _share_of_categories(heading[:1]):
        return _in_doubt(rows[top], where, "If it names a category for each column, put one keyword in each row.")
    return None


def _category_first(rows: NumberedRows, top: int, where: str) -> LayoutGuess | None:
    """Categories have the usual names, or else are few, while keywords are many."""
    first = _column(rows, 0)
    second = _column(rows, 1)
    if not second or _share_of_categories(second) >= 0.5:
        return None
    second_is_varied = len(second) >= 4 and len(set(second)) >= 0.9 * len(second)
    repeats = len(first) / max(len(set(first)), 1) if second_is_varied else 0
    is_named = _share_of_categories(first) > 0.5 and len(set(second)) >= len(set(first))
    may_be_rows_of_keywords = is_named and len(set(first)) == len(first) and _column(rows, 2)
    may_be_one_keyword = len(set(first)) == 1 and len(first) <= _MOST_CATEGORIES_OF_A_KEYWORD
    if not may_be_rows_of_keywords and (is_named or (repeats >= 3 and not may_be_one_keyword)):
        category, keyword = _first_two(rows[top])
        note = (
            f"{where} {rows[top][0]} was read as the category {category!r} and then the keyword {keyword!r}, and the "
            f"other rows likewise. If that is right, {_CATEGORY_FIRST} settles it. If not, {_KEYWORD_FIRST} does."
        )
        return LayoutGuess(note, has_category_first=True)
    if is_named or repeats >= 2:
        return _in_doubt(rows[top], where, f"If the category comes first, give it {_CATEGORY_FIRST}.")
    return None


def _first_two(row: tuple[int, Cells]) -> list[str]:
    return [cell_text(cell) for cell in [*row[1], ""][:2]]


def _in_doubt(row: tuple[int, Cells], where: str, otherwise: str) -> LayoutGuess:
    keyword, category = _first_two(row)
    return LayoutGuess(
        f"{where} {row[0]} was read as the keyword {keyword!r} and then the category {category!r}, and the other "
        f"rows likewise. If that is right, {_KEYWORD_FIRST} settles it. {otherwise}"
    )
