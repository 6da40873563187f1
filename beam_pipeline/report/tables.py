"""The rows that the page searches, reviews and offers as CSV. They are the heads of a result's TSV files."""

import io
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from beam_pipeline.report.text import readable
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.spreadsheet import unguarded

KEYWORD_HITS = "keyword_hits.tsv"
TITLE_HITS = "title_hits.tsv"
SUGGESTIONS = "suggestions.tsv"
MOST_ROWS = 20_000
MOST_DAYS = 366
_MOST_DAY_COLUMNS = 50
_NUMBERS = ("records", "users")

Row = dict[str, Any]


class Table(NamedTuple):
    rows: list[Row]
    total: int  # The rows that there are, on the page or not.
    file: str | None  # It has them all.

    def cells(self, *columns: str) -> list[list[Any]]:
        """Gives a header, and then the rows."""
        return [list(columns), *([row.get(column, "") for column in columns] for row in self.rows)]


def tables_in(folder: str) -> dict[str, bytes]:
    """Reads those of the TSV files that the result has."""
    paths = {name: f"{folder}/{name}" for name in (KEYWORD_HITS, TITLE_HITS, SUGGESTIONS)}
    return {name: storage.read_bytes(path) for name, path in paths.items() if storage.exists(path)}


def keywords_of(files: Mapping[str, bytes], statistics: Row) -> Table:
    """The first release has no file of keywords. Its top titles stand in, with the keywords that never hit."""
    if KEYWORD_HITS in files:
        return _head(files, KEYWORD_HITS, "keyword", statistics["encoding"])
    rows = [
        show | {"keyword": show["title"], "example": readable("".join(example.values()))}
        for show in statistics["top_titles"]
        for example in show["examples"][:1] or [{}]
    ]
    rows += [row | {"title": row["keyword"], "records": 0} for row in statistics["never_hit"]["keywords"]]
    return Table(rows, len(rows), None)


def titles_of(files: Mapping[str, bytes], statistics: Row) -> Table:
    if TITLE_HITS in files:
        return _head(files, TITLE_HITS, "title")
    return Table(statistics["top_titles"], max(statistics["title_count"], len(statistics["top_titles"])), None)


def suggestions_of(files: Mapping[str, bytes], statistics: Row) -> Table:
    """Each row has every column that today's file has, and a list of `examples`."""
    listed = statistics["suggestions"] or []
    table = Table(listed, max(statistics["suggestion_count"], len(listed)), None)
    if SUGGESTIONS in files:
        table = _head(files, SUGGESTIONS, "keyword")
    blank = dict.fromkeys(["example", "guessed_category", "guessed_title", "evidence", *_NUMBERS], "")
    rows = [blank | row for row in table.rows]
    for row in rows:
        more = map(readable, statistics["suggestion_examples"].get(row["keyword"], []))
        row["examples"] = list(filter(None, dict.fromkeys([*more] or [row["example"]])))
    return table._replace(rows=rows)


def day_cells(days: dict[str, dict[str, int]]) -> list[list[Any]]:
    """Gives a row for each of the last days, with a column for each of the largest categories."""
    listed = sorted(days)[-MOST_DAYS:]
    totals = Counter[str]()
    for day in listed:
        totals.update(days[day])
    largest = [category for category, _ in totals.most_common(_MOST_DAY_COLUMNS)]
    rows = [[day, sum(days[day].values()), *(days[day].get(category, 0) for category in largest)] for day in listed]
    return [["day", "all tags", *largest], *rows]


def _head(files: Mapping[str, bytes], name: str, key: str, encoding: str = "utf-8") -> Table:
    """People edit suggestions.tsv, so a row may be short, and one without its `key` is left out."""
    lines = io.BytesIO(files[name])
    columns = _cells(lines.readline())
    rows: list[Row] = [dict(zip(columns, _cells(line), strict=False)) for line in islice(lines, MOST_ROWS)]
    rest = files[name].count(b"\n", lines.tell())
    rows = [row for row in rows if row.get(key)]
    for row in rows:
        for column in _NUMBERS:
            if row.get(column, "").isdecimal():
                row[column] = int(row[column])
        if row.get("example"):
            row["example"] = readable(row["example"], encoding)
    return Table(rows, len(rows) + rest, name)


def _cells(line: bytes) -> list[str]:
    cells = line.decode(errors="replace").lstrip("\ufeff").rstrip("\r\n").split("\t")
    return list(map(unguarded, cells)) if b"'" in line else cells
