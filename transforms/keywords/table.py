"""Keywords, and the canonical snapshot of a table of them."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, flat
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import category_text, cell_text, equal_to, same_as_previous
from beam_pipeline.transforms.keywords.notes import Notes
from beam_pipeline.transforms.keywords.rows import IGNORE, SCHEMA, Keyword, Rows, checked_rows, keywords_in

__all__ = ["Keyword", "KeywordTable"]


@dataclass(frozen=True)
class KeywordTable:
    """Distinct, sorted keywords: the same table whatever the source and its order."""

    rows: pa.Table
    notes: tuple[str, ...] = ()
    edition: int = 0  # Of the tables that a trigger gives for one window, the latest has the highest.
    ignored_rows: pa.Table = field(default_factory=SCHEMA.empty_table)  # Those with the rule ignore. `rows` has none.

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
    def from_rows(cls, parts: Iterable[Rows], category_names: Mapping[str, str] | None = None) -> "KeywordTable":
        tables = [SCHEMA.empty_table()]
        said = Notes()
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
