"""The rows of a keyword table as its source has them: cleaned and checked, but in their own order."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, encode, flat, mask_of, offsets_of, ranges
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.layout import RULES
from beam_pipeline.transforms.keywords.cells import category_text, cell_text, changed, cleaned, equal_to

NOT_CELLS = (list, dict, bytes)
IGNORE = "ignore"  # The matcher never sees this rule, so it is not among RULES.
_ALL_RULES = (*RULES, IGNORE)


class Keyword(NamedTuple):
    """A text to find and its category. Keywords with one `title` are aliases; `rule` is a match mode, or block."""

    keyword: str
    category: str
    title: str = ""
    rule: str = ""


SCHEMA = pa.schema([(field, pa.string()) for field in Keyword._fields])


class Row(NamedTuple):
    """A keyword as its source has it, and the place where a user can find it there."""

    place: str
    keyword: Keyword


@dataclass(frozen=True)
class Rows:
    """Many rows as columns. A row's place is worded only when somebody asks for it."""

    table: pa.Table
    origins: Array  # The number of each row's line or document.
    place_of: Callable[[int], str]  # It words an origin.

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        kept = list(parts)
        starts = offsets_of(np.array([len(part) for part in kept], np.int64))

        def place_of(row: int) -> str:
            index = int(starts.searchsorted(row, side="right")) - 1
            return kept[index].place(row - starts[index])

        table = pa.concat_tables([SCHEMA.empty_table(), *(part.table for part in kept)])
        return cls(table.combine_chunks(), np.arange(len(table)), place_of)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Row]:
        return map(Row, map(self.place_of, self.origins.tolist()), keywords_in(self.table))

    def place(self, row: int) -> str:
        return self.place_of(int(self.origins[row]))

    def column(self, name: str) -> pa.Array:
        return flat(self.table[name])

    def take(self, rows: Array) -> "Rows":
        return Rows(self.table.take(rows), self.origins[rows], self.place_of)

    def are_complete(self) -> Array:
        rules = self.column("rule")
        needs_no_more = ~equal_to(self.column("category"), "") | equal_to(rules, "block") | equal_to(rules, IGNORE)
        complete: Array = ~equal_to(self.column("keyword"), "") & needs_no_more
        return complete

    def with_category_names(self, names: Mapping[str, str]) -> "Rows":
        if not names:
            return self
        categories = changed(self.column("category"), lambda category: names.get(category, category))
        return replace(self, table=self.table.set_column(SCHEMA.get_field_index("category"), "category", categories))


def keywords_in(table: pa.Table) -> Iterator[Keyword]:
    return map(Keyword, *(column.to_pylist() for column in table.columns))


def rows_of(
    columns: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str], accept_guesses: bool = False
) -> Rows:
    """Gives a row for each category of each record, from the cells of those fields that the source has.

    A null stands for a value that is neither text nor a number.
    """
    blank = pa.repeat("", len(origins))
    cells = {field: columns.get(field, blank) for field in Keyword._fields}
    if accept_guesses:
        is_ignored = equal_to(_rules(cells["rule"]), IGNORE)
        for field in ("category", "title"):
            is_empty = equal_to(cleaned(cells[field]), "") & ~is_ignored
            cells[field] = pc.if_else(is_empty, columns.get(f"guessed_{field}", blank), cells[field])
    counts, cells["category"] = _listed_categories(cells["category"])
    if counts.max(initial=1) > 1:
        records = np.repeat(np.arange(len(origins)), counts)
        cells |= {field: column.take(records) for field, column in cells.items() if field != "category"}
        origins = origins[records]
    return checked_rows(cells, origins, place_of)


def checked_rows(cells: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str]) -> Rows:
    """Cleans the cells of Keyword's fields, whose categories are clean already. It raises at the first bad row."""
    keywords = cleaned(cells["keyword"])
    rules = _rules(cells["rule"])
    table = pa.table([keywords, cells["category"], cleaned(cells["title"]), rules], schema=SCHEMA)
    rows = Rows(table, origins, place_of)
    is_bad = ~mask_of(pc.is_in(rules, pa.array(_ALL_RULES)))
    is_bad |= mask_of(pc.greater(pc.utf8_length(keywords), limits.KEYWORD_CHARACTERS))
    for column in table.columns:
        is_bad |= mask_of(flat(column.is_null()))
    if is_bad.any():
        ((place, keyword),) = rows.take(np.flatnonzero(is_bad)[:1])
        raise PipelineError(f"{place}: {_fault_of(keyword)}")
    return rows


def _rules(cells: pa.Array) -> pa.Array:
    return changed(cells, lambda rule: cell_text(rule).lower())


def _fault_of(row: Keyword) -> str:
    if None in row:
        return "a keyword, category, title or rule must be text or a number."
    if row.rule not in _ALL_RULES:
        return f"the rule {row.rule!r} is unknown. Use names, prose, titles, block or ignore, or none."
    return (
        f"the keyword {row.keyword[:20]!r}... has {len(row.keyword):,} characters, "
        f"and the limit is {limits.KEYWORD_CHARACTERS}."
    )


def _listed_categories(cells: pa.Array) -> tuple[Array, pa.Array]:
    """Gives the number of categories in each cell, and all of them end to end."""
    numbers, texts = encode(cells)
    lists = [*map(_categories_in, texts.to_pylist()), [None]]  # A null has the number -1, and so gets the last.
    lengths = np.array([len(categories) for categories in lists])
    names = pa.array([name for categories in lists for name in categories], pa.string())
    counts = lengths[numbers]
    return counts, names.take(ranges(offsets_of(lengths)[:-1][numbers], counts))


def _categories_in(cell: str) -> Sequence[str | None]:
    """The cell may hold the text of a list, as mongoexport writes it in CSV."""
    values: list[object] = [cell]
    if cell.lstrip().startswith("["):
        with contextlib.suppress(ValueError):
            values = json.loads(cell) or [""]
    return [None if isinstance(value, NOT_CELLS) else category_text(value) for value in values]
