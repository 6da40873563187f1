"""The rows that the page searches, reviews and offers as CSV. They are the heads of a result's TSV files."""

import io
from collections import Counter
from collections.abc import Mapping
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.outputs.folder import KEYWORD_HITS, SUGGESTIONS, TITLE_HITS
from beam_pipeline.transforms.results.report.text import readable
from beam_pipeline.transforms.storage.parts import Row

MOST_ROWS = 20_000
MOST_DAYS = 366
_MOST_DAY_COLUMNS = 50
_NUMBERS = ("records", "users")


class Head(NamedTuple):
    rows: list[Row]
    total: int  # The rows that there are, on the page or not.
    file: str | None  # It has them all.

    def cells(self, *columns: str) -> list[list[Any]]:
        """Gives a header, and then the rows."""
        return [list(columns), *([row.get(column, "") for column in columns] for row in self.rows)]


class Listings(NamedTuple):
    keywords: Head
    titles: Head
    suggestions: Head


def listings_of(files: Mapping[str, bytes], statistics: Row, stand_ins: Listings | None = None) -> Listings:
    """Takes the heads of the TSV files among a result's files. Where there is no such file, its stand-in serves."""
    absent = stand_ins or Listings(*[Head([], 0, None)] * 3)
    return Listings(
        _head(files, KEYWORD_HITS, "keyword", statistics["encoding"]) if KEYWORD_HITS in files else absent.keywords,
        _head(files, TITLE_HITS, "title") if TITLE_HITS in files else absent.titles,
        _head(files, SUGGESTIONS, "keyword") if SUGGESTIONS in files else absent.suggestions,
    )


def with_examples(suggestions: Head, statistics: Row) -> Head:
    """Gives each row a list of `examples`, and an empty cell for each column that it lacks.

    The rows that share a cue come together, where the first of them stood.
    """
    blank = dict.fromkeys(["example", "guessed_category", "guessed_title", "evidence", "shared_cue", *_NUMBERS], "")
    groups: dict[object, list[Row]] = {}
    for place, row in enumerate(blank | row for row in suggestions.rows):
        texts = statistics["suggestion_examples"].get(row["keyword"]) or filter(None, [row["example"]])
        marks = chain(statistics["suggestion_marks"].get(row["keyword"], []), repeat((0, 0)))
        row["examples"] = [_in_pieces(text, *mark) for text, mark in zip(texts, marks, strict=False)]
        groups.setdefault(row["shared_cue"] or place, []).append(row)
    return suggestions._replace(rows=list(chain.from_iterable(groups.values())))


def _in_pieces(text: str, start: int, end: int, encoding: str = "utf-8") -> dict[str, str]:
    pieces = {"before": text[:start], "match": text[start:end], "after": text[end:]}
    return {name: readable(piece, encoding) for name, piece in pieces.items()}


def day_cells(days: dict[str, dict[str, int]]) -> list[list[Any]]:
    """Gives a row for each of the last days, with a column for each of the largest categories."""
    listed = sorted(days)[-MOST_DAYS:]
    totals = Counter[str]()
    for day in listed:
        totals.update(days[day])
    largest = [category for category, _ in totals.most_common(_MOST_DAY_COLUMNS)]
    rows = [[day, sum(days[day].values()), *(days[day].get(category, 0) for category in largest)] for day in listed]
    return [["day", "all tags", *largest], *rows]


def _head(files: Mapping[str, bytes], name: str, key: str, encoding: str = "utf-8") -> Head:
    """People edit suggestions.tsv, so a row may be short, and one without its `key` is left out."""
    lines = io.BytesIO(files[name])
    columns = tsv_cells(lines.readline())
    rows: list[Row] = [dict(zip(columns, tsv_cells(line), strict=False)) for line in islice(lines, MOST_ROWS)]
    rest = files[name].count(b"\n", lines.tell())
    rows = [row for row in rows if row.get(key)]
    for row in rows:
        for column in _NUMBERS:
            if row.get(column, "").isdecimal():
                row[column] = int(row[column])
        if row.get("example"):
            span = (int(row.get(edge) or 0) for edge in ("match_start", "match_end"))
            row |= _in_pieces(row["example"], next(span), next(span), encoding)
            row["example"] = row["before"] + row["match"] + row["after"]
    return Head(rows, len(rows) + rest, name)


def tsv_cells(line: bytes) -> list[str]:
    cells = line.decode(errors="replace").lstrip("\ufeff").rstrip("\r\n").split("\t")
    return list(map(unguarded, cells)) if b"'" in line else cells
