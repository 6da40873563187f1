"""What `audience`, `export` and `diff` work out from a result's counts, in one process and in constant memory."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of
from beam_pipeline.transforms.core.queries import compacted, decoded, group_by, look_up_by, with_columns
from beam_pipeline.transforms.history.publishing import CHANGES
from beam_pipeline.transforms.profiles.counts import sum_of
from beam_pipeline.transforms.profiles.profile import Tastes, rounded
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.tagging.folding import keys_of

_ROWS_AT_ONCE = 50_000
_CHANGES = """
    SELECT user, label, CASE WHEN sum(side) > 0 THEN 'gained' ELSE 'lost' END
    FROM labels GROUP BY user, label HAVING sum(side) != 0 ORDER BY user, label
"""
_TEXT, _COUNT, _SCORE = pa.string(), pa.int64(), pa.float64()
_SEEN = {"first_seen": TIME_TYPE, "last_seen": TIME_TYPE}
MEMBERS = pa.schema({"user": _TEXT, "score": _SCORE})
FLAT_TABLES = {
    "user_categories": pa.schema(
        {"user": _TEXT, "category": _TEXT, "is_label": pa.bool_(), "records": _COUNT, "titles": _COUNT, "share": _SCORE}
        | _SEEN
        | {"score": _SCORE, "affinity": _SCORE, "days": _COUNT}
    ),
    "user_titles": pa.schema(
        {"user": _TEXT, "title": _TEXT, "category": _TEXT, "records": _COUNT, "days": _COUNT, "score": _SCORE} | _SEEN
    ),
}


def flat_table(result: Result, name: str) -> Iterator[pa.RecordBatch]:
    """Yields the rows of one of FLAT_TABLES."""
    for tastes in result.tastes():
        rows = tastes.categories
        if name == "user_titles":
            rows = with_columns(tastes.titles, score=rounded(tastes.titles["score"].to_numpy()))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            yield decoded(rows.select(FLAT_TABLES[name].names).slice(start, _ROWS_AT_ONCE))


class Audience(NamedTuple):
    """The users who have all of some labels, none of some others, and any of some titles.

    A member's score is that of the labels; or with none, that of the titles; or with neither, that of all titles.
    """

    labels: Sequence[str]
    without: Sequence[str]
    titles: Sequence[str]
    since: int | None  # In milliseconds.

    def members(self, tastes: Tastes) -> pa.RecordBatch:
        """Gives the columns of MEMBERS."""
        categories = tastes.categories
        is_label = mask_of(categories["is_label"])
        is_wanted = _is_among(categories["category"], self.labels)
        sums = {
            "score": categories["score"].to_numpy() * is_wanted,
            "passed": (is_wanted & is_label & self._is_recent(categories)).astype(np.int64),
            "barred": (_is_among(categories["category"], self.without) & is_label).astype(np.int64),
        }
        users = group_by(with_columns(categories, **sums), ["user"], **dict.fromkeys(sums, "sum"))
        is_member = (users["passed"].to_numpy() == len(set(self.labels))) & (users["barred"].to_numpy() == 0)
        scores = users["score"].to_numpy()
        if self.titles or not self.labels:
            of_titles = look_up_by(users, ["user"], self._watchers(tastes.titles))
            is_member &= of_titles["recent"] > 0
            scores = scores if self.labels else of_titles["score"]
        return decoded(with_columns(users, score=rounded(scores)).select(MEMBERS.names).filter(is_member))

    def _watchers(self, titles: pa.RecordBatch) -> pa.RecordBatch:
        """Gives each user's `score` of the wanted titles, and how many of them are `recent`."""
        if self.titles:
            titles = titles.filter(_is_among(titles["title"], self.titles))
        titles = with_columns(titles, recent=self._is_recent(titles).astype(np.int64))
        once_each = group_by(titles, ["user", "title"], score="max", recent="max")  # A title may have two categories.
        return group_by(once_each, ["user"], score="sum", recent="sum")

    def _is_recent(self, rows: pa.RecordBatch) -> Array:
        if self.since is None:
            return np.ones(len(rows), bool)
        return mask_of(pc.greater_equal(rows["last_seen"].cast(pa.int64()), self.since))

    def among(self, result: Result, top: int | None) -> Iterator[pa.RecordBatch]:
        """Yields the members, the highest score first."""
        return sorted_on_disk(map(self.members, result.tastes()), MEMBERS, "score DESC, user", top)


def sorted_on_disk(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, order: str, top: int | None = None
) -> Iterator[pa.RecordBatch]:
    """Yields the rows in the order of an SQL clause. SQLite sorts them in a temporary file."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute(f"CREATE TABLE sorted ({', '.join(schema.names)})")
        for batch in batches:
            database.executemany(f"INSERT INTO sorted VALUES ({', '.join('?' * len(schema))})", _tuples(batch))
        rows = database.execute(f"SELECT * FROM sorted ORDER BY {order} LIMIT ?", [-1 if top is None else top])
        yield from _batches(rows, schema)


def _is_among(column: pa.Array, names: Sequence[str]) -> Array:
    return mask_of(pc.is_in(column, pa.array(names, pa.string())))


def titles_meant(result: Result, name: str) -> list[str]:
    """Gives the titles that a name stands for: itself, or else those that have it in any spelling or as a keyword."""
    table = result.keywords()
    keywords = table.column("keyword")
    titles = pc.if_else(pc.equal(table.column("title"), ""), keywords, table.column("title"))
    if titles.index(name).as_py() >= 0 or any(row["title"] == name for row in result.titles() or ()):
        return [name]
    key = keys_of(pa.array([name]))[0]
    found: list[str] = titles.filter(
        pc.or_(pc.equal(keys_of(keywords), key), pc.equal(keys_of(titles), key))
    ).to_pylist()
    return found


def _batches(rows: sqlite3.Cursor, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    while some := rows.fetchmany(_ROWS_AT_ONCE):
        yield pa.record_batch(list(zip(*some, strict=True)), schema)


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


def changes_between(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> Iterator[pa.RecordBatch]:
    """Yields rows of CHANGES, by user. SQLite sorts in a temporary file, so memory does not grow with them."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE labels (user TEXT, label TEXT, side INTEGER)")
        database.executemany("INSERT INTO labels VALUES (?, ?, -1)", old)
        database.executemany("INSERT INTO labels VALUES (?, ?, 1)", new)
        yield from _batches(database.execute(_CHANGES), CHANGES)
