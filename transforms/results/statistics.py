"""From a run's figures to what its files say of keywords and titles: statistics.json and the two files of hits."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, distinct, mask_of, run_heads, stable_order
from beam_pipeline.transforms.core.queries import with_columns
from beam_pipeline.transforms.core.spreadsheet import ROWS_AT_ONCE
from beam_pipeline.transforms.history.state import ALL_TITLES, Manifest
from beam_pipeline.transforms.keywords.cells import equal_to, same_as_previous
from beam_pipeline.transforms.profiles.counts import FIELDS
from beam_pipeline.transforms.profiles.figures import TREND_COLUMNS, Figures, UserFigures
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.profiles.trend import Trend
from beam_pipeline.transforms.records.times import date_of
from beam_pipeline.transforms.suggestions.ranking import Suggestions
from beam_pipeline.transforms.tagging.examples import EXCERPT, Examples
from beam_pipeline.transforms.tagging.index import KeywordIndex

KEYWORD_COLUMNS = ["keyword", "category", "title", "records", "example", "repeats", "match_start", "match_end"]
_EXAMPLES_SHOWN = 2
_TITLES_LISTED = 30
_MOVERS_LISTED = 10
_KEYWORDS_LISTED = 500
_LISTED_SUGGESTIONS = 100
_LISTED_ALIASES = 30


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
        examples = self._first_examples()
        keywords = index.table.column("keyword")
        for start in range(0, len(all_rows), ROWS_AT_ONCE):
            rows = all_rows[start : start + ROWS_AT_ONCE]
            entries = index.entry_of_row.take(rows)
            first_rows = all_rows.take(first_places.take(entries))
            own_examples = examples.take(pc.index_in(entries, examples["entry"]))
            columns = [
                keywords.take(rows),
                index.table.column("category").take(rows),
                index.names(entries)["title"],
                self._records_of_entry.take(entries),
                own_examples["text"].fill_null(""),
                keywords.take(pa.array(first_rows, mask=first_rows == rows)).fill_null(""),
                *(own_examples[edge].cast(pa.string()).fill_null("") for edge in ("start", "end")),
            ]
            yield pa.record_batch(columns, KEYWORD_COLUMNS)

    def never_hit(self, hit_elsewhere: Sequence[str] = ()) -> dict[str, Any]:
        """Counts the keywords that no record has, and lists the first ones by category and then by keyword."""
        index = self._index
        entries = index.entry_of_row.take(self._keyword_rows)
        is_hit = self._records_of_entry > 0
        if hit_elsewhere:
            is_hit[index.entry_of_row[mask_of(pc.is_in(index.table.column("keyword"), pa.array(hit_elsewhere)))]] = True
        unhit = np.flatnonzero(~is_hit.take(entries))
        # The categories are numbered in order, the keywords are in order already, and the sort is stable.
        order = stable_order(index.category_ids.take(entries.take(unhit)))
        rows = self._keyword_rows.take(unhit.take(order[:_KEYWORDS_LISTED]))
        listed = pa.table({name: index.table.column(name).take(rows) for name in ("category", "keyword")})
        return {"count": len(unhit), "keywords": listed.to_pylist()}

    def _first_examples(self) -> pa.RecordBatch:
        """Gives each `entry` that has an example, the first one's `text`, and the `start` and `end` of its match."""
        firsts = self._examples.take(run_heads(self._examples["entry"].to_numpy()))
        texts = on_one_line(pc.binary_join_element_wise(*(firsts[name] for name in EXCERPT), ""))
        starts = pc.utf8_length(firsts["before"])
        ends = pc.add(starts, pc.utf8_length(firsts["match"]))
        return pa.record_batch({"entry": firsts["entry"], "text": texts, "start": starts, "end": ends})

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
    figures: Figures, users: UserFigures, scope: Scope, manifest: Manifest, index: KeywordIndex
) -> dict[str, Any]:
    """Gives the field `counted` of statistics.json. A figure that the state cannot tell is None."""
    titles = _most_hit_first(_with_user_figures(figures.titles.total(), users))
    since = scope.window.edges(manifest.settings["timezone"])[0] if scope.window else None
    hit_without_user = [
        keyword for keyword, last in manifest.hit_without_user.items() if since is None or (last and last >= since)
    ]
    return {
        "records": figures.total("records"),
        "records_tagged": figures.total("tagged") if manifest.has_keywords else None,
        "categories": figures.by_category(),
        "days": figures.by_day() if manifest.has_days else None,
        "title_count": len(titles),
        "top_titles": titles.select(["title", "category", "records", "users"])[:_TITLES_LISTED].to_pylist(),
        "trend": _movers(titles, scope.trend, manifest.changed_titles) if manifest.has_days and scope.trend else None,
        "never_hit": KeywordHits(figures, index).never_hit(hit_without_user) if manifest.has_keywords else None,
        "has_other_tables": bool(manifest.changed_titles),
    }


def _movers(titles: pa.RecordBatch, trend: Trend, changed_titles: Mapping[str, int]) -> dict[str, Any]:
    """Ranks the titles by the users that they gained or lost, so that one client that retries is no trend.

    A title whose keywords changed in those weeks was not looked for alike in both, and is left out.
    """
    changed = [title for title, last_day in changed_titles.items() if last_day >= trend.before[0]]
    is_unlike = mask_of(pc.is_in(titles["title"], pa.array(changed, pa.string()))) | (ALL_TITLES in changed)
    changes = titles["users_after"].to_numpy() - titles["users_before"].to_numpy()

    def largest(gains: Any) -> Any:
        gains = gains * ~is_unlike
        rows = np.argsort(-gains, stable=True)[:_MOVERS_LISTED]
        return titles.select(["title", "category", *TREND_COLUMNS]).take(rows[gains.take(rows) > 0]).to_pylist()

    before, after = ([date_of(week[0]), date_of(week[-1])] for week in trend.weeks)
    return {
        "before": before,
        "after": after,
        "rising": largest(changes),
        "falling": largest(-changes),
        "ranked_by": "users",
        "incomplete_days": list(map(date_of, trend.incomplete)),
        "titles_left_out": int(np.count_nonzero(changes * is_unlike)),
    }


def suggestion_statistics(suggestions: Suggestions | None) -> dict[str, Any]:
    """Gives the fields of statistics.json that are about the suggestions. It lists the first shows and aliases."""
    rows, examples, are_cut = suggestions or Suggestions()
    table = Suggestions(rows).table()
    is_alias = pc.not_equal(table["guessed_title"], "")
    listed = [table.filter(pc.invert(is_alias))[:_LISTED_SUGGESTIONS], table.filter(is_alias)[:_LISTED_ALIASES]]
    return {
        "suggestions": None if suggestions is None else pa.concat_tables(listed).to_pylist(),
        "suggestion_count": len(table),
        "suggestion_examples": {keyword: [one.text for one in own] for keyword, own in examples.items()},
        "suggestion_marks": {keyword: [one[1:] for one in own] for keyword, own in examples.items()},
        "suggestions_are_cut": are_cut,
    }
