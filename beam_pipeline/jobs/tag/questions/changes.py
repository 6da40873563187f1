"""The labels that users gained and lost between two results."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa

from beam_pipeline.transforms.core.spreadsheet import guarded

_ROWS_AT_ONCE = 50_000
_CHANGES = """
    SELECT user, label, CASE WHEN sum(side) > 0 THEN 'gained' ELSE 'lost' END
    FROM labels GROUP BY user, label HAVING sum(side) != 0 ORDER BY user, label
"""

Change = tuple[str, str, str]  # A user, a label, and "gained" or "lost".


def changes_between(old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]) -> Iterator[list[Change]]:
    """Yields the changes in batches, by user. SQLite sorts in a temporary file, so memory does not grow with them."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE labels (user TEXT, label TEXT, side INTEGER)")
        database.executemany("INSERT INTO labels VALUES (?, ?, -1)", old)
        database.executemany("INSERT INTO labels VALUES (?, ?, 1)", new)
        rows = database.execute(_CHANGES)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            yield batch


def tsv_lines(changes: list[Change]) -> bytes:
    """A user's name may hold a tab or a line break, so such cells are quoted as in CSV."""
    columns = [guarded(pa.array(cells, pa.string())).to_pylist() for cells in zip(*changes, strict=True)]
    rows = zip(*columns, strict=True)
    return "".join(f"{_quoted(user)}\t{_quoted(label)}\t{change}\n" for user, label, change in rows).encode()


def _quoted(cell: str) -> str:
    return cell if cell.isprintable() and '"' not in cell else '"' + cell.replace('"', '""') + '"'
