"""The keyword table: its rows as their source has them, and its canonical snapshot.

Every source, be it a text file, a workbook or MongoDB, gives `rows_of` one column of cells for each field, and gets
`KeywordRows`. `KeywordTable.from_rows` sorts them and drops the repeats.
"""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, flat, mask_of, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.layout import RULES
from beam_pipeline.transforms.keywords.cells import (
    aliases_in,
    categories_listed,
    category_text,
    cell_text,
    changed,
    cleaned,
    equal_to,
    first_like_a_list,
    keywords_listed,
    same_as_previous,
)

_COLUMNS_NAMED = 20
IGNORE = "ignore"  # The matcher never sees this rule, so it is not among RULES.
_ALL_RULES = (*RULES, IGNORE)


@dataclass(frozen=True)
class TableNotes:
    """A table is read in parts, whose notes add up. So each thing is said once."""

    layouts: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    aliases: int = 0
    overlong_aliases: int = 0
    first_list: str = ""  # The place and the text of the first cell that looks like a list.

    def __add__(self, other: "TableNotes") -> "TableNotes":
        return TableNotes(
            _distinct(self.layouts + other.layouts),
            _distinct(self.unused_columns + other.unused_columns),
            self.aliases + other.aliases,
            self.overlong_aliases + other.overlong_aliases,
            self.first_list or other.first_list,
        )

    def sentences(self) -> list[str]:
        said = list(self.layouts)
        if self.unused_columns:
            said.append(f"These columns of the keyword table are ignored: {listed(self.unused_columns)}.")
        if self.aliases:
            said.append(f"Took {self.aliases:,} alias(es) from the keyword table's column of aliases.")
        if self.overlong_aliases:
            said.append(f"Left out {self.overlong_aliases:,} alias(es) that are too long for a keyword.")
        if self.first_list:
            said.append(f"{self.first_list} looks like a list, and was kept whole. `list_separator` cuts such cells.")
        return said


def listed(names: Iterable[str]) -> str:
    given = list(names)
    more = f" and {len(given) - _COLUMNS_NAMED:,} more" if len(given) > _COLUMNS_NAMED else ""
    return ", ".join(given[:_COLUMNS_NAMED]) + more


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))


class Keyword(NamedTuple):
    """A text to find and its category. Keywords with one `title` are aliases; `rule` is a match mode, or block."""

    keyword: str
    category: str
    title: str = ""
    rule: str = ""


SCHEMA = pa.schema([(field, pa.string()) for field in Keyword._fields])


class TableOptions(NamedTuple):
    accept_guesses: bool = False  # Whether an empty category or title takes the guess beside it.
    needs_categories: bool = True
    list_separator: str = ""

    def uses(self, field: str) -> bool:
        return self.accept_guesses or not field.startswith("guessed_")


class PlacedKeyword(NamedTuple):
    """A keyword as its source has it, and the place where a user can find it there."""

    place: str
    keyword: Keyword


@dataclass(frozen=True)
class KeywordRows:
    """Many rows as columns. A row's place is worded only when somebody asks for it."""

    table: pa.Table
    origins: Array  # The number of each row's line or document.
    place_of: Callable[[int], str]  # It words an origin.
    is_listed: Array  # Whether the keyword is an alias, or shares its cell with others.
    notes: TableNotes = TableNotes()

    @classmethod
    def joined(cls, parts: Iterable["KeywordRows"]) -> "KeywordRows":
        kept = list(parts)
        starts = offsets_of(np.array([len(part) for part in kept], np.int64))

        def place_of(row: int) -> str:
            index = int(starts.searchsorted(row, side="right")) - 1
            return kept[index].place(row - starts[index])

        table = pa.concat_tables([SCHEMA.empty_table(), *(part.table for part in kept)])
        is_listed = np.concatenate([np.empty(0, bool), *(part.is_listed for part in kept)])
        notes = sum((part.notes for part in kept), TableNotes())
        return cls(table.combine_chunks(), np.arange(len(table)), place_of, is_listed, notes)

    @classmethod
    def of_notes(cls, notes: TableNotes) -> "KeywordRows":
        """Gives a part that has no rows, and only says something about its table."""
        return replace(cls.joined([]), notes=notes)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[PlacedKeyword]:
        return map(PlacedKeyword, map(self.place_of, self.origins.tolist()), keywords_in(self.table))

    def place(self, row: int) -> str:
        return self.place_of(int(self.origins[row]))

    def column(self, name: str) -> pa.Array:
        return flat(self.table[name])

    def take(self, rows: Array) -> "KeywordRows":
        return KeywordRows(self.table.take(rows), self.origins[rows], self.place_of, self.is_listed[rows], self.notes)

    def are_complete(self) -> Array:
        rules = self.column("rule")
        needs_no_more = ~equal_to(self.column("category"), "") | equal_to(rules, "block") | equal_to(rules, IGNORE)
        complete: Array = ~equal_to(self.column("keyword"), "") & needs_no_more
        return complete

    def with_category_names(self, names: Mapping[str, str]) -> "KeywordRows":
        return replace(self, table=with_categories(self.table, names))


def with_categories(table: pa.Table, names: Mapping[str, str]) -> pa.Table:
    if not names:
        return table
    categories = changed(flat(table["category"]), lambda category: names.get(category, category))
    return table.set_column(SCHEMA.get_field_index("category"), "category", categories)


def keywords_in(table: pa.Table) -> Iterator[Keyword]:
    return map(Keyword, *(column.to_pylist() for column in table.columns))


def rows_of(
    columns: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str], options: TableOptions
) -> KeywordRows:
    """Gives a row for each keyword, alias and category of each record, from the cells of the source's fields.

    A null stands for a value that is neither text nor a number.
    """
    cells = _chosen_cells(columns, len(origins), options)
    notes = TableNotes() if options.list_separator else _notes_on_lists(cells, origins, place_of)
    records = np.arange(len(origins))
    if options.list_separator:
        records, keywords = keywords_listed(cells["keyword"], options.list_separator)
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
    counts, categories = categories_listed(cells.pop("category"), options.list_separator)
    if counts.max(initial=1) > 1:
        repeated = np.repeat(np.arange(len(records)), counts)
        cells, records, is_listed = _taken(cells, repeated), records[repeated], is_listed[repeated]
    rows = checked_rows(cells | {"category": categories}, origins[records], place_of)
    return replace(rows, is_listed=is_listed, notes=notes)


def _taken(cells: Mapping[str, pa.Array], rows: Array) -> dict[str, pa.Array]:
    return {field: column.take(rows) for field, column in cells.items()}


def _chosen_cells(columns: Mapping[str, pa.Array], count: int, options: TableOptions) -> dict[str, pa.Array]:
    blank = pa.repeat("", count)
    cells = {field: columns.get(field, blank) for field in Keyword._fields}
    if options.accept_guesses:
        is_ignored = equal_to(_rules(cells["rule"]), IGNORE)
        for field in ("category", "title"):
            is_empty = equal_to(cleaned(cells[field]), "") & ~is_ignored
            cells[field] = pc.if_else(is_empty, columns.get(f"guessed_{field}", blank), cells[field])
    return cells


def _notes_on_lists(cells: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str]) -> TableNotes:
    for field in ("keyword", "category"):
        row = first_like_a_list(cells[field], field)
        if row is not None:
            return TableNotes(
                first_list=f"{place_of(int(origins[row]))}: the {field} {cells[field][row].as_py()[:40]!r}"
            )
    return TableNotes()


def _alias_cells(
    column: pa.Array, cells: Mapping[str, pa.Array], records: Array
) -> tuple[Array, dict[str, pa.Array], TableNotes]:
    """Gives the row that each alias belongs to, and the aliases' own cells. That row is its record's first."""
    owners, aliases = aliases_in(column)
    heads = records.searchsorted(owners)
    own = _taken(cells, heads)
    keywords = cleaned(own["keyword"])
    titles = pc.if_else(equal_to(cleaned(own["title"]), ""), keywords, own["title"])
    is_overlong = mask_of(pc.greater(pc.utf8_length(aliases), limits.KEYWORD_CHARACTERS))
    is_new = mask_of(pc.not_equal(aliases, keywords)) & ~equal_to(keywords, "")
    kept = np.flatnonzero(is_new & ~is_overlong)
    notes = TableNotes(aliases=len(kept), overlong_aliases=int(is_overlong.sum()))
    return heads[kept], _taken(own | {"keyword": aliases, "title": titles}, kept), notes


def checked_rows(cells: Mapping[str, pa.Array], origins: Array, place_of: Callable[[int], str]) -> KeywordRows:
    """Cleans the cells of Keyword's fields, whose categories are clean already. It raises at the first bad row."""
    keywords = cleaned(cells["keyword"])
    rules = _rules(cells["rule"])
    table = pa.table([keywords, cells["category"], cleaned(cells["title"]), rules], schema=SCHEMA)
    rows = KeywordRows(table, origins, place_of, np.zeros(len(table), bool))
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


@dataclass(frozen=True)
class KeywordTable:
    """Distinct, sorted keywords: the same table whatever the source and its order."""

    rows: pa.Table
    notes: tuple[str, ...] = ()
    edition: int = 0  # Of the tables that a trigger gives for one window, the latest has the highest.
    ignored_rows: pa.Table = dataclasses.field(
        default_factory=SCHEMA.empty_table
    )  # Those with the rule ignore. `rows` has none.

    @classmethod
    def of(cls, keywords: Iterable[Keyword]) -> "KeywordTable":
        given = list(keywords)
        for keyword in given:
            if not isinstance(keyword, tuple | list) or not 2 <= len(keyword) <= len(Keyword._fields):
                raise PipelineError(f"Expected a Keyword(keyword, category), and got {keyword!r}.")
        cells = {}
        for index, name in enumerate(Keyword._fields):
            text_of = category_text if name == "category" else cell_text
            cells[name] = pa.array([text_of(row[index]) if index < len(row) else "" for row in given], pa.string())
        return cls.from_rows([checked_rows(cells, np.arange(len(given)), lambda _: "A keyword")])

    @classmethod
    def from_rows(cls, parts: Iterable[KeywordRows], category_names: Mapping[str, str] | None = None) -> "KeywordTable":
        tables = [SCHEMA.empty_table()]
        said = TableNotes()
        skipped = 0
        first_place = ""
        for rows in parts:
            said += rows.notes
            is_complete = rows.are_complete()
            incomplete = np.flatnonzero(~is_complete)
            if len(incomplete) and not skipped:
                first_place = rows.place(incomplete[0])
            skipped += len(incomplete)
            named = rows.with_category_names(category_names or {}).table
            tables.append(named.filter(is_complete) if len(incomplete) else named)
        notes = said.sentences()
        if skipped:
            notes.append(
                f"Left out {skipped:,} keyword row(s) with no keyword or no category. The first: {first_place}."
            )
        table = pa.concat_tables(tables).combine_chunks()
        tables.clear()
        table = _sorted_and_distinct(table)
        is_ignored = equal_to(flat(table["rule"]), IGNORE)
        if not is_ignored.any():
            return cls(table, tuple(notes))
        return cls(table.filter(~is_ignored), tuple(notes), ignored_rows=table.filter(is_ignored))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Keyword]:
        return keywords_in(self.rows)

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes)

    @property
    def ignored(self) -> pa.Array:
        """The distinct phrases that are never suggested, sorted."""
        return pc.unique(flat(self.ignored_rows["keyword"]))

    def all_rows(self) -> pa.Table:
        """Gives the keywords and the ignored phrases in one order, as a file or a database stores them."""
        if not len(self.ignored_rows):
            return self.rows
        return _sorted_and_distinct(pa.concat_tables([self.rows, self.ignored_rows]).combine_chunks())

    def log_notes(self) -> None:
        for note in self.notes:
            logging.getLogger(__name__).warning(note)

    def snapshot(self) -> "KeywordTable":
        """A table can stand in for a source of one."""
        return self

    def column(self, name: str) -> pa.Array:
        return flat(self.rows[name])

    @cached_property
    def fingerprint(self) -> str:
        lines = pc.binary_join_element_wise(*map(self.column, Keyword._fields), "\n", "\t")
        return hashlib.sha256(bytes_and_offsets(lines)[0].data).hexdigest()


def _sorted_and_distinct(table: pa.Table) -> pa.Table:
    keys = table.add_column(0, "prefix", pa.array(_prefixes(flat(table["keyword"]))))
    table = table.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
    is_repeat = same_as_previous(*(flat(table[name]) for name in Keyword._fields))
    return table.filter(~is_repeat) if is_repeat.any() else table


def _prefixes(texts: pa.Array) -> Array:
    """Gives each text's first eight bytes as a number. Numbers sort as the texts do, in half the time."""
    data, offsets = bytes_and_offsets(texts)
    lengths = np.diff(offsets)
    prefixes = np.zeros((len(texts), 8), np.uint8)
    for index in range(8):
        prefixes[:, index] = data.take(offsets[:-1] + index, mode="clip") * (lengths > index)
    return prefixes.view(">u8").ravel().astype(np.uint64)
