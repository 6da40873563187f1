"""What a run has tagged, by name: its metrics joined to its keyword index."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.tag.counted import most_hit_first
from beam_pipeline.transforms.core.arrays import Array, run_heads, stable_order, unpaired
from beam_pipeline.transforms.core.metrics import largest_first
from beam_pipeline.transforms.core.spreadsheet import ROWS_AT_ONCE
from beam_pipeline.transforms.keywords.cells import equal_to, same_as_previous
from beam_pipeline.transforms.records.times import date_of
from beam_pipeline.transforms.tagging.examples import EXCERPT
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.metrics import TagMetrics

KEYWORD_COLUMNS = ["keyword", "category", "title", "records", "example", "repeats"]
_EXAMPLES_SHOWN = 2


class Hits:
    def __init__(self, metrics: TagMetrics, index: KeywordIndex) -> None:
        self._metrics = metrics
        self._index = index
        self._examples = metrics.examples.best()
        entries, records = metrics.entries.totals()
        self._records_of_entry = np.zeros(len(index), np.int64)
        self._records_of_entry[entries] = records

    @property
    def title_count(self) -> int:
        return len(self._metrics.shows.totals()[0])

    def by_category(self) -> dict[str, int]:
        categories, records = self._metrics.categories.totals()
        names = self._index.category_names.take(categories).to_pylist()
        return largest_first(Counter(dict(zip(names, records.tolist(), strict=True))))

    def by_day(self) -> dict[str, dict[str, int]]:
        """Gives the records of each day and category, both in ascending order."""
        pairs, records = self._metrics.days.totals()
        days, categories = unpaired(pairs)
        names = self._index.category_names.to_pylist()
        by_day: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for day, category, count in zip(days.tolist(), categories.tolist(), records.tolist(), strict=True):
            by_day[day][names[category]] = count
        return {date_of(day): counts for day, counts in by_day.items()}

    @cached_property
    def _keyword_rows(self) -> Array:
        """This has a row of the table for each keyword and category, in the table's order."""
        table = self._index.table
        rows = np.flatnonzero(~equal_to(table.column("rule"), "block"))
        # The table is sorted, so rows that differ only in their title or rule are neighbours.
        pair_numbers = np.cumsum(~same_as_previous(table.column("keyword"), table.column("category")))
        return rows.take(run_heads(pair_numbers.take(rows)))

    def by_keyword(self) -> Iterator[pa.RecordBatch]:
        """Gives KEYWORD_COLUMNS for each keyword and category, the most hit first, a batch at a time.

        Spellings that fold alike share a count. All but the first of them name that one in `repeats`.
        """
        index = self._index
        records = self._records_of_entry.take(index.entry_of_row.take(self._keyword_rows))
        all_rows = self._keyword_rows.take(np.argsort(-records, stable=True))
        first_places = np.full(len(index), len(all_rows))
        np.minimum.at(first_places, index.entry_of_row.take(all_rows), np.arange(len(all_rows)))
        example_entries, example_texts = self._first_examples()
        keywords = index.table.column("keyword")
        for start in range(0, len(all_rows), ROWS_AT_ONCE):
            rows = all_rows[start : start + ROWS_AT_ONCE]
            entries = index.entry_of_row.take(rows)
            first_rows = all_rows.take(first_places.take(entries))
            columns = [
                keywords.take(rows),
                index.table.column("category").take(rows),
                index.names(entries)["title"],
                self._records_of_entry.take(entries),
                example_texts.take(pc.index_in(entries, example_entries)).fill_null(""),
                keywords.take(pa.array(first_rows, mask=first_rows == rows)).fill_null(""),
            ]
            yield pa.record_batch(columns, KEYWORD_COLUMNS)

    def never_hit(self, most: int) -> dict[str, Any]:
        """Counts the keywords that no record has, and lists the first ones by category and then by keyword."""
        index = self._index
        entries = index.entry_of_row.take(self._keyword_rows)
        unhit = np.flatnonzero(self._records_of_entry.take(entries) == 0)
        # The categories are numbered in order, the keywords are in order already, and the sort is stable.
        order = stable_order(index.category_ids.take(entries.take(unhit)))
        rows = self._keyword_rows.take(unhit.take(order[:most]))
        listed = pa.table({name: index.table.column(name).take(rows) for name in ("category", "keyword")})
        return {"count": len(unhit), "keywords": listed.to_pylist()}

    def by_title(self) -> pa.Table:
        """It has `title`, `category`, `records` and the number of the `show`, among other columns."""
        shows, records = self._metrics.shows.totals()
        return pa.table(self._index.names(shows) | {"show": shows, "records": records})

    def _first_examples(self) -> tuple[pa.Array, pa.Array]:
        """Gives the entries that have an example, and the first example of each."""
        firsts = self._examples.take(run_heads(self._examples["entry"].to_numpy()))
        texts = on_one_line(pc.binary_join_element_wise(*(firsts[name] for name in EXCERPT), ""))
        return firsts["entry"], texts

    def top_titles(self, most: int) -> list[dict[str, Any]]:
        top = most_hit_first(self.by_title())[:most]
        return [
            {"title": row["title"], "category": row["category"], "records": row["records"]} | self._details(row["show"])
            for row in top.to_pylist()
        ]

    def _details(self, show: int) -> dict[str, Any]:
        entries = np.flatnonzero((self._index.show_ids == show) & (self._records_of_entry > 0))
        entries = entries.take(np.argsort(-self._records_of_entry.take(entries), stable=True))
        example_entries = self._examples["entry"].to_numpy()
        starts = np.searchsorted(example_entries, entries).tolist()
        ends = np.searchsorted(example_entries, entries, side="right").tolist()
        examples = [self._examples[start:end].to_pylist() for start, end in zip(starts, ends, strict=True)]
        keywords = self._index.keywords_of(entries).to_pylist()
        records = self._records_of_entry.take(entries).tolist()
        return {
            "examples": _shown([example for own in examples for example in own]),
            "keywords": [
                {"keyword": keyword, "records": count, "examples": _shown(own)}
                for keyword, count, own in zip(keywords, records, examples, strict=True)
            ],
        }


def on_one_line(texts: pa.Array) -> pa.Array:
    """Gives the texts as keyword_hits.tsv has them, with a space for each character that does not print."""
    return pc.replace_substring_regex(texts, r"[\pC\p{Zl}\p{Zp}]", " ")


def _shown(examples: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Gives the first few that differ in their text."""
    in_order = sorted(examples, key=lambda example: (example["row_hash"], example["start"]))
    excerpts = ({name: example[name] for name in EXCERPT} for example in in_order)
    by_text = {"".join(excerpt.values()): excerpt for excerpt in excerpts}
    return list(by_text.values())[:_EXAMPLES_SHOWN]
