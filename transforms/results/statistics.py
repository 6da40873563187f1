"""From a run's figures to what its files say of keywords and titles: statistics.json and the two files of hits."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, distinct, first_few, flat, run_heads, stable_order
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.core.queries import with_columns
from beam_pipeline.transforms.core.spreadsheet import ROWS_AT_ONCE
from beam_pipeline.transforms.history.state import Manifest
from beam_pipeline.transforms.keywords.cells import equal_to, same_as_previous
from beam_pipeline.transforms.profiles.counts import FIELDS
from beam_pipeline.transforms.profiles.figures import TREND_COLUMNS, Figures, UserFigures
from beam_pipeline.transforms.profiles.scope import Trend
from beam_pipeline.transforms.tagging.examples import EXCERPT, Examples
from beam_pipeline.transforms.tagging.index import KeywordIndex

KEYWORD_COLUMNS = ["keyword", "category", "title", "records", "example", "repeats"]
_EXAMPLES_SHOWN = 2
_TITLES_LISTED = 30
_MOVERS_LISTED = 10
_KEYWORDS_LISTED = 500
_LISTED_SUGGESTIONS = 100
_LISTED_ALIASES = 30
_EXAMPLES_OF_A_SUGGESTION = 3
_SIGHTINGS_TRIED = 12  # For each suggestion. Many users have the same name, and it is shown once.


class KeywordHits:
    """Some figures beside the keyword table, which also has the keywords that no record had."""

    def __init__(self, figures: Figures, index: KeywordIndex, examples: Examples | None = None) -> None:
        self._figures = figures
        self._index = index
        self._examples = (examples or Examples()).best()
        hits = figures.keywords.total()
        entries = index.entries_named(hits["keyword"], hits["category"])
        self._hits = with_columns(hits, entry=entries).filter(entries >= 0)
        self._records_of_entry = np.zeros(len(index), np.int64)
        np.add.at(self._records_of_entry, self._hits["entry"].to_numpy(), self._hits["records"].to_numpy())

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

    def never_hit(self) -> dict[str, Any]:
        """Counts the keywords that no record has, and lists the first ones by category and then by keyword."""
        index = self._index
        entries = index.entry_of_row.take(self._keyword_rows)
        unhit = np.flatnonzero(self._records_of_entry.take(entries) == 0)
        # The categories are numbered in order, the keywords are in order already, and the sort is stable.
        order = stable_order(index.category_ids.take(entries.take(unhit)))
        rows = self._keyword_rows.take(unhit.take(order[:_KEYWORDS_LISTED]))
        listed = pa.table({name: index.table.column(name).take(rows) for name in ("category", "keyword")})
        return {"count": len(unhit), "keywords": listed.to_pylist()}

    def _first_examples(self) -> tuple[pa.Array, pa.Array]:
        """Gives the entries that have an example, and the first example of each."""
        firsts = self._examples.take(run_heads(self._examples["entry"].to_numpy()))
        texts = on_one_line(pc.binary_join_element_wise(*(firsts[name] for name in EXCERPT), ""))
        return firsts["entry"], texts

    def top_titles(self) -> list[dict[str, Any]]:
        """Gives the titles that have the most records, each with its keywords and examples."""
        top = _most_hit_first(self._figures.titles.total()).select(["title", "category", "records"])[:_TITLES_LISTED]
        return [row | self._details(row["title"], row["category"]) for row in top.to_pylist()]

    def _details(self, title: str, category: str) -> dict[str, Any]:
        is_of_show = pc.and_(pc.equal(self._hits["title"], title), pc.equal(self._hits["category"], category))
        entries = distinct(self._hits["entry"].filter(is_of_show).to_numpy())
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


def _most_hit_first(titles: pa.RecordBatch) -> pa.RecordBatch:
    return titles.sort_by([("records", "descending"), ("category", "ascending"), ("title", "ascending")])


def title_hits(titles: pa.RecordBatch, users: UserFigures | None) -> pa.Table:
    """Gives the table of title_hits.tsv. `titles` has its first three columns. The users may be unknown."""
    titles = _with_user_figures(titles, users) if users else with_columns(titles, users=pa.repeat("", len(titles)))
    return pa.table(_most_hit_first(titles).select(["title", "category", "records", "users"]))


def _with_user_figures(titles: pa.RecordBatch, users: UserFigures) -> pa.RecordBatch:
    known = users.titles.total()
    places = pc.index_in(
        *(pc.binary_join_element_wise(one["category"], one["title"], FIELDS) for one in (titles, known))
    )
    return with_columns(titles, **{name: known[name].take(places).fill_null(0) for name in ("users", *TREND_COLUMNS)})


def counted_statistics(
    figures: Figures, users: UserFigures, trend: Trend | None, manifest: Manifest, index: KeywordIndex
) -> dict[str, Any]:
    """Gives the field `counted` of statistics.json. A figure that the state cannot tell is None."""
    titles = _most_hit_first(_with_user_figures(figures.titles.total(), users))
    return {
        "records": figures.total("records"),
        "records_tagged": figures.total("tagged") if manifest.has_keywords else None,
        "categories": figures.by_category(),
        "days": figures.by_day() if manifest.has_days else None,
        "title_count": len(titles),
        "top_titles": titles.select(["title", "category", "records", "users"])[:_TITLES_LISTED].to_pylist(),
        "trend": _movers(titles, trend) if manifest.has_days and trend else None,
        "never_hit": KeywordHits(figures, index).never_hit() if manifest.has_keywords else None,
    }


def _movers(titles: pa.RecordBatch, trend: Trend) -> dict[str, Any]:
    """Ranks the titles by the users that they gained or lost, so that one client that retries is no trend."""
    changes = titles["users_after"].to_numpy() - titles["users_before"].to_numpy()

    def largest(gains: Any) -> Any:
        rows = np.argsort(-gains, stable=True)[:_MOVERS_LISTED]
        return titles.select(["title", "category", *TREND_COLUMNS]).take(rows[gains.take(rows) > 0]).to_pylist()

    return {
        "before": trend.before.dates,
        "after": trend.after.dates,
        "rising": largest(changes),
        "falling": largest(-changes),
        "ranked_by": "users",
    }


def suggestion_examples(suggestions: pa.Table, sightings: pa.Table) -> dict[str, list[str]]:
    """Gives a few different names for each suggestion, those with the lowest row hashes."""
    if not len(suggestions):
        return {}
    examples = {row["keyword"]: [row["example"]] for row in suggestions.select(["keyword", "example"]).to_pylist()}
    seen = sightings.select(["phrase", "text", ROW_HASH])
    places = pc.index_in(flat(seen["phrase"]).cast(pa.string()), flat(suggestions["keyword"])).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    rows = rows.take(np.lexsort((seen[ROW_HASH].to_numpy().take(rows), places.take(rows))))
    tried = seen.take(rows.take(first_few(places.take(rows), _SIGHTINGS_TRIED)))
    texts = on_one_line(flat(tried["text"]).cast(pa.string()))
    for phrase, text in zip(tried["phrase"].to_pylist(), texts.to_pylist(), strict=True):
        examples[phrase].append(text)
    return {phrase: list(dict.fromkeys(own))[:_EXAMPLES_OF_A_SUGGESTION] for phrase, own in examples.items()}


def listed_suggestions(suggestions: pa.Table) -> list[dict[str, Any]]:
    """Gives the first shows and the first aliases among the suggestions."""
    is_alias = pc.not_equal(suggestions["guessed_title"], "")
    shows = suggestions.filter(pc.invert(is_alias))[:_LISTED_SUGGESTIONS]
    aliases = suggestions.filter(is_alias)[:_LISTED_ALIASES]
    return [*shows.to_pylist(), *aliases.to_pylist()]
