"""The rows of a keyword table as its source has them: cleaned and checked, but in their own order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, flat, mask_of, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.layout import RULES
from beam_pipeline.transforms.keywords.cells import cell_text, changed, cleaned, equal_to
from beam_pipeline.transforms.keywords.lists import aliases_in, categories_listed, first_like_a_list, keywords_listed
from beam_pipeline.transforms.keywords.notes import Notes

IGNORE = "ignore"  # The matcher never sees this rule, so it is not among RULES.
_ALL_RULES = (*RULES, IGNORE)


class Keyword(NamedTuple):
    """A text to find and its category. Keywords with one `title` are aliases; `rule` is a match mode, or block."""

    keyword: str
    category: str
    title: str = ""
    rule: str = ""


SCHEMA = pa.schema([(field, pa.string()) for field in Keyword._fields])


class Reading(NamedTuple):
    accept_guesses: bool = False  # Whether an empty category or title takes the guess beside it.
    needs_categories: bool = True
    list_separator: str = ""

    def uses(self, field: str) -> bool:
        return self.accept_guesses or not field.startswith("guessed_")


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
    is_listed: Array  # Whether the keyword is an alias, or shares its cell with others.
    notes: Notes = Notes()  # noqa: RUF009 (it is frozen)

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        kept = list(parts)
        starts = offsets_of(np.array([len(part) for part in kept], np.int64))

        def place_of(row: int) -> str:
            index = int(starts.searchsorted(row, side="right")) - 1
            return kept[index].place(row - starts[index])

        table = pa.concat_tables([SCHEMA.empty_table(), *(part.table for part in kept)])
        is_listed = np.concatenate([np.empty(0, bool), *(part.is_listed for part in kept)])
        notes = sum((part.notes for part in kept), Notes())
        return cls(table.combine_chunks(), np.arange(len(table)), place_of, is_listed, notes)

    @classmethod
    def of_notes(cls, notes: Notes) -> "Rows":
        """Gives a part that has no rows, and only says something about its table."""
        return replace(cls.joined([]), notes=notes)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Row]:
        return map(Row, map(self.place_of, self.origins.tolist()), keywords_in(self.table))

    def place(self, row: int) -> str:
        return self.place_of(int(self.origins[row]))

    def column(self, name: str) -> pa.Array:
        return flat(self.table[name])

    def take(self, rows: Array) -> "Rows":
        return Rows(self.table.take(rows), self.origins[rows], self.place_of, self.is_listed[rows], self.notes)

    def are_complete(self) -> Array:
        rules = self.column("rule")
        needs_no_more = ~equal_to(self.column("category"), "") | equal_to(rules, "block") | equal_to(rules, IGNORE)
        complete: Array = ~equal_to(self.column("keyword"), "") & needs_no_more
        return complete

    def with_category_names(self, names: Mapping[str, str]) -> "Rows":
        return replace(self, table=with_categories(self.table, names))


def with_categories(table: pa.Table, names: Mapping[str, str]) -> pa.Table:
    if not names:
        return table
    categories = changed(flat(table["category"]), lambda category: names.get(category, category))
    return table.set_column(SCHEMA.get_field_index("category"), "category", categories)


def keywords_in(table: pa.Table) -> Iterator[Keyword]:
    return map(Keyword, *(column.to_pylist() for column in table.columns))


def rows_of(columns: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str], reading: Reading) -> Rows:
    """Gives a row for each keyword, alias and category of each record, from the cells of the source's fields.

    A null stands for a value that is neither text nor a number.
    """
    cells = _chosen_cells(columns, len(origins), reading)
    notes = Notes() if reading.list_separator else _notes_on_lists(cells, origins, place_of)
    records = np.arange(len(origins))
    if reading.list_separator:
        records, keywords = keywords_listed(cells["keyword"], reading.list_separator)
        cells = _taken(cells, records) | {"keyword": keywords}
    is_listed = np.bincount(records)[records] > 1
    if "aliases" in columns:
        heads, aliases, alias_notes = _alias_cells(columns["aliases"], cells, records)
        notes += alias_notes
        records = np.concatenate([records, records[heads]])
        order = np.argsort(records, stable=True)
        cells = _taken({field: pa.concat_arrays([cells[field], aliases[field]]) for field in cells}, order)
        records = records[order]
        is_listed = np.concatenate([is_listed, np.ones(len(heads), bool)])[order]
    counts, categories = categories_listed(cells.pop("category"), reading.list_separator)
    if counts.max(initial=1) > 1:
        repeated = np.repeat(np.arange(len(records)), counts)
        cells, records, is_listed = _taken(cells, repeated), records[repeated], is_listed[repeated]
    rows = checked_rows(cells | {"category": categories}, origins[records], place_of)
    return replace(rows, is_listed=is_listed, notes=notes)


def _taken(cells: Mapping[str, pa.Array], rows: Array) -> dict[str, pa.Array]:
    return {field: column.take(rows) for field, column in cells.items()}


def _chosen_cells(columns: Mapping[str, pa.Array], count: int, reading: Reading) -> dict[str, pa.Array]:
    blank = pa.repeat("", count)
    cells = {field: columns.get(field, blank) for field in Keyword._fields}
    if reading.accept_guesses:
        is_ignored = equal_to(_rules(cells["rule"]), IGNORE)
        for field in ("category", "title"):
            is_empty = equal_to(cleaned(cells[field]), "") & ~is_ignored
            cells[field] = pc.if_else(is_empty, columns.get(f"guessed_{field}", blank), cells[field])
    return cells


def _notes_on_lists(cells: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str]) -> Notes:
    for field in ("keyword", "category"):
        row = first_like_a_list(cells[field], field)
        if row is not None:
            return Notes(first_list=f"{place_of(int(origins[row]))}: the {field} {cells[field][row].as_py()[:40]!r}")
    return Notes()


def _alias_cells(
    column: pa.Array, cells: Mapping[str, pa.Array], records: Array
) -> tuple[Array, dict[str, pa.Array], Notes]:
    """Gives the row that each alias belongs to, and the aliases' own cells. That row is its record's first."""
    owners, aliases = aliases_in(column)
    heads = records.searchsorted(owners)
    own = _taken(cells, heads)
    keywords = cleaned(own["keyword"])
    titles = pc.if_else(equal_to(cleaned(own["title"]), ""), keywords, own["title"])
    is_overlong = mask_of(pc.greater(pc.utf8_length(aliases), limits.KEYWORD_CHARACTERS))
    is_new = mask_of(pc.not_equal(aliases, keywords)) & ~equal_to(keywords, "")
    kept = np.flatnonzero(is_new & ~is_overlong)
    notes = Notes(aliases=len(kept), overlong_aliases=int(is_overlong.sum()))
    return heads[kept], _taken(own | {"keyword": aliases, "title": titles}, kept), notes


def checked_rows(cells: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str]) -> Rows:
    """Cleans the cells of Keyword's fields, whose categories are clean already. It raises at the first bad row."""
    keywords = cleaned(cells["keyword"])
    rules = _rules(cells["rule"])
    table = pa.table([keywords, cells["category"], cleaned(cells["title"]), rules], schema=SCHEMA)
    rows = Rows(table, origins, place_of, np.zeros(len(table), bool))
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
