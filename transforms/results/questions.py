"""What `audience` and `diff` work out from a result's counts. They run in one process, in constant memory."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of
from beam_pipeline.transforms.core.queries import compacted, decoded, group_by, with_columns
from beam_pipeline.transforms.core.spreadsheet import guarded
from beam_pipeline.transforms.profiles.counts import sum_of
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.results.result import Result

_ROWS_AT_ONCE = 50_000
_CHANGES = """
    SELECT user, label, CASE WHEN sum(side) > 0 THEN 'gained' ELSE 'lost' END
    FROM labels GROUP BY user, label HAVING sum(side) != 0 ORDER BY user, label
"""
LabelChange = tuple[str, str, str]  # A user, a label, and "gained" or "lost".


class Audience(NamedTuple):
    """The users who have all of some labels, and none of some others."""

    labels: Sequence[str]
    without: Sequence[str]
    since: int | None  # In milliseconds.

    def members(self, tastes: Tastes) -> pa.RecordBatch:
        """Gives each member's `user`, and their `records` and `share` of the labels, or of all categories with none."""
        categories = tastes.categories

        def is_among(names: Sequence[str]) -> Array:
            return mask_of(pc.is_in(categories["category"], pa.array(names, pa.string())))

        is_label = mask_of(categories["is_label"])
        is_wanted = is_among(self.labels) | (not self.labels)
        is_recent = np.ones(len(categories), bool)
        if self.since is not None:
            is_recent = mask_of(pc.greater_equal(categories["last_seen"].cast(pa.int64()), self.since))
        sums = {
            "records": categories["records"].to_numpy() * is_wanted,
            "share": categories["share"].to_numpy() * is_wanted,
            "passed": (is_wanted & is_recent & (is_label | (not self.labels))).astype(np.int64),
            "barred": (is_among(self.without) & is_label).astype(np.int64),
        }
        users = group_by(with_columns(categories, **sums), ["user"], **dict.fromkeys(sums, "sum"))
        is_member = (users["passed"].to_numpy() >= max(len(set(self.labels)), 1)) & (users["barred"].to_numpy() == 0)
        return decoded(users.filter(is_member).select(["user", "records", "share"]))

    def among(self, result: Result, top: int | None) -> Iterator[str]:
        """Yields the members, the strongest first. SQLite sorts them in a temporary file."""
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE members (user TEXT, records INTEGER, share REAL)")
            for tastes in result.tastes():
                database.executemany("INSERT INTO members VALUES (?, ?, ?)", _tuples(self.members(tastes)))
            query = "SELECT user FROM members ORDER BY records DESC, share DESC, user LIMIT ?"
            yield from (user for (user,) in database.execute(query, [-1 if top is None else top]))


def _tuples(table: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def labels_of(result: Result) -> Iterator[tuple[str, str]]:
    """Yields each user with each of their labels."""
    for tastes in result.tastes():
        yield from _tuples(
            decoded(tastes.categories.filter(tastes.categories["is_label"]).select(["user", "category"]))
        )


def counts_of(result: Result, user: str) -> pa.RecordBatch:
    """Gives all of one user's counts, inside the window or not."""
    parts = (part.counts() for part in result.state.parts)
    return sum_of(compacted(counts.filter(pc.is_in(counts["user"], pa.array([user])))) for counts in parts)


def changes_between(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> Iterator[list[LabelChange]]:
    """Yields the changes in batches, by user. SQLite sorts in a temporary file, so memory does not grow with them."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE labels (user TEXT, label TEXT, side INTEGER)")
        database.executemany("INSERT INTO labels VALUES (?, ?, -1)", old)
        database.executemany("INSERT INTO labels VALUES (?, ?, 1)", new)
        rows = database.execute(_CHANGES)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            yield batch


def tsv_lines(changes: list[LabelChange]) -> bytes:
    """A user's name may hold a tab or a line break, so such cells are quoted as in CSV."""
    columns = [guarded(pa.array(cells, pa.string())).to_pylist() for cells in zip(*changes, strict=True)]
    rows = zip(*columns, strict=True)
    return "".join(f"{_quoted(user)}\t{_quoted(label)}\t{change}\n" for user, label, change in rows).encode()


def _quoted(cell: str) -> str:
    return cell if cell.isprintable() and '"' not in cell else '"' + cell.replace('"', '""') + '"'
