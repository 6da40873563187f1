"""What an import changes in a stored table, whether that is a file or a collection.

A record is a line or a document. It goes by its origin, and may give several rows.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, filled, flat, mask_of
from beam_pipeline.transforms.keywords.cells import aliases_in, cell_text, equal_to, keywords_listed, same_as_previous
from beam_pipeline.transforms.keywords.table import SCHEMA, Keyword, KeywordRows, keywords_in, with_categories


class Imported(NamedTuple):
    added: int
    updated: int
    unchanged: int


@dataclass
class Changes:
    new: pa.Table = field(default_factory=SCHEMA.empty_table)
    # The new values of a record's fields. An empty one clears its field.
    updates: defaultdict[int, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    # The keywords that leave a record's aliases or its list of keywords.
    detached: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    deleted: set[int] = field(default_factory=set)
    counts: Imported = Imported(0, 0, 0)  # noqa: RUF009 (it is a tuple)

    def __bool__(self) -> bool:
        return bool(len(self.new) or self.updates or self.detached or self.deleted)

    def with_stored_categories(self, category_names: Mapping[str, str]) -> "Changes":
        """A name in `category_names` is stored as its number."""
        numbers = {name: number for number, name in category_names.items()}
        self.new = with_categories(self.new, numbers)
        for values in self.updates.values():
            if "category" in values:
                values["category"] = numbers.get(values["category"], values["category"])
        return self


Planner: TypeAlias = Callable[[pa.Table, KeywordRows], Changes]


def additions(table: pa.Table, stored: KeywordRows) -> Changes:
    """Adds what is missing, and sets the titles and rules that the sorted table gives. Nothing is deleted."""
    wanted = _one_row_for_each_pair(table)
    matches = filled(pc.index_in(_joined(stored.table, 2), _joined(wanted, 2)), -1).to_numpy()
    is_new = np.ones(len(wanted), bool)
    is_new[matches[matches >= 0]] = False
    results = {}
    differences = {}
    for name in ("title", "rule"):
        values = flat(wanted[name]).take(pa.array(matches, mask=matches < 0)).fill_null("")
        differences[name] = ~equal_to(values, "") & mask_of(pc.not_equal(values, stored.column(name)))
        results[name] = pc.if_else(differences[name], values, stored.column(name))
    differs = differences["title"] | differences["rule"]

    changes = Changes()
    for name, is_different in differences.items():
        rows = np.flatnonzero(is_different & ~stored.is_listed)
        for origin, value in zip(stored.origins[rows].tolist(), results[name].take(rows).to_pylist(), strict=True):
            changes.updates[origin][name] = value
    # A keyword in a list shares its record's title and rule, so to differ it needs rows of its own.
    leaving = _rows_of_same_record_and_keyword(stored, differs & stored.is_listed)
    _detach(changes, stored.take(leaving))
    moved = pa.table([stored.column("keyword"), stored.column("category"), *results.values()], schema=SCHEMA)
    changes.new = pa.concat_tables([moved.take(leaving), wanted.filter(is_new)])
    added, updated = int(is_new.sum()), len(np.unique(matches[differs]))
    changes.counts = Imported(added, updated, len(wanted) - added - updated)
    return changes


def doubled_by(changes: Changes, stored: KeywordRows) -> list[str]:
    """Gives the keywords that get a new row, and keep an old one of another category or none."""
    added = changes.new.filter(pc.invert(pc.is_in(_joined(changes.new, 2), _joined(stored.table, 2))))["keyword"]
    doubled: list[str] = pc.unique(added.filter(pc.is_in(added, stored.column("keyword")))).to_pylist()
    return doubled


def replacements(table: pa.Table, stored: KeywordRows) -> Changes:
    """Gives each keyword of the table exactly its categories, title and rule. Other fields of a record stay."""
    keywords = flat(table["keyword"])
    stored = _rows_of_keywords(stored, keywords)
    wanted_lines, stored_lines = _joined(table, 4), _joined(stored.table, 4)
    lacking = keywords.filter(pc.invert(pc.is_in(wanted_lines, stored_lines)))
    surplus = stored.column("keyword").filter(pc.invert(pc.is_in(stored_lines, wanted_lines)))
    stored = _rows_of_keywords(stored, pa.concat_arrays([lacking, surplus]))
    is_updated = pc.is_in(keywords, stored.column("keyword"))
    added = table.filter(pc.and_not(pc.is_in(keywords, lacking), is_updated))

    changes = Changes()
    _detach(changes, stored.take(np.flatnonzero(stored.is_listed)))
    records: defaultdict[str, dict[int, None]] = defaultdict(dict)
    own = stored.take(np.flatnonzero(~stored.is_listed))
    for keyword, origin in zip(own.column("keyword").to_pylist(), own.origins.tolist(), strict=True):
        records[keyword][origin] = None
    wanted = defaultdict(list)
    for row in keywords_in(table.filter(is_updated)):
        wanted[row.keyword].append(row)
    further = []
    for keyword, rows in wanted.items():
        for one, origin in zip_longest(rows, records[keyword]):
            if origin is None:
                further.append(one._asdict())
            elif one is None:
                changes.deleted.add(origin)
            else:
                changes.updates[origin] = {"category": one.category, "title": one.title, "rule": one.rule}
    changes.new = pa.concat_tables([pa.Table.from_pylist(further, SCHEMA), added])
    added_count = len(pc.unique(added["keyword"]))
    changes.counts = Imported(added_count, len(wanted), len(pc.unique(keywords)) - added_count - len(wanted))
    return changes


def removals(keywords: pa.Array, stored: KeywordRows) -> tuple[Changes, int]:
    """It also gives the number of the keywords that are there."""
    stored = _rows_of_keywords(stored, keywords)
    changes = Changes(deleted=set(stored.origins[~stored.is_listed].tolist()))
    _detach(changes, stored.take(np.flatnonzero(stored.is_listed)))
    return changes, len(pc.unique(stored.column("keyword")))


def detached_cells(cells: Mapping[str, Any], leaving: Collection[str], separator: str) -> dict[str, Any]:
    """Gives the cells of a record that change when these keywords leave it. With no keyword left, it is to go."""
    values: dict[str, Any] = {}
    aliases = cells.get("aliases")
    if isinstance(aliases, list):
        values["aliases"] = [alias for alias in aliases if cell_text(alias) not in leaving]
    elif isinstance(aliases, str):
        listed = aliases_in(pa.array([aliases]))[1].to_pylist()
        if any(alias in leaving for alias in listed):
            values["aliases"] = "、".join(alias for alias in listed if alias not in leaving)
    if separator and isinstance(cells.get("keyword"), str):
        listed = keywords_listed(pa.array([cells["keyword"]]), separator)[1].to_pylist()
        if any(keyword in leaving for keyword in listed):
            values["keyword"] = separator.join(keyword for keyword in listed if keyword not in leaving)
    return values


def _rows_of_keywords(stored: KeywordRows, keywords: pa.Array) -> KeywordRows:
    return stored.take(np.flatnonzero(mask_of(pc.is_in(stored.column("keyword"), keywords))))


def _rows_of_same_record_and_keyword(stored: KeywordRows, is_chosen: Array) -> Array:
    rows = np.flatnonzero(np.isin(stored.origins, stored.origins[is_chosen]))
    origins = pa.array(stored.origins[rows]).cast(pa.string())
    keys = pc.binary_join_element_wise(origins, stored.column("keyword").take(rows), "\t")
    chosen: Array = rows[mask_of(pc.is_in(keys, keys.filter(is_chosen[rows])))]
    return chosen


def _detach(changes: Changes, rows: KeywordRows) -> None:
    for origin, keyword in zip(rows.origins.tolist(), rows.column("keyword").to_pylist(), strict=True):
        changes.detached[origin].add(keyword)


def _one_row_for_each_pair(table: pa.Table) -> pa.Table:
    """Each keyword and category gets the last title and the last rule that its rows give."""
    heads = np.flatnonzero(~same_as_previous(flat(table["keyword"]), flat(table["category"])))
    columns = {}
    for name in Keyword._fields:
        filled_rows = np.where(equal_to(flat(table[name]), ""), 0, np.arange(len(table)))
        columns[name] = flat(table[name]).take(np.maximum(np.maximum.reduceat(filled_rows, heads), heads))
    return pa.table(columns)


def _joined(table: pa.Table, columns: int) -> pa.Array:
    return flat(pc.binary_join_element_wise(*table.columns[:columns], "\t"))
