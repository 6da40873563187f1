"""The figures of a result that come from its counts: title_hits.tsv, and what a merge or a window has counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat, mask_of
from beam_pipeline.transforms.core.metrics import largest_first
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.profiles.counts import Counts, CountSumming
from beam_pipeline.transforms.profiles.keyword_sets import FIELDS
from beam_pipeline.transforms.profiles.metrics import CountedMetrics, Trend
from beam_pipeline.transforms.profiles.state import EarlierRun, Manifest
from beam_pipeline.transforms.profiles.window import Period, Window
from beam_pipeline.transforms.records.times import date_of
from beam_pipeline.transforms.tagging.folding import keys_of

_TITLES_LISTED = 30
_MOVERS_LISTED = 10
_KEYWORDS_LISTED = 500


def title_hits(titles: pa.Table, counted: CountedMetrics | None) -> pa.Table:
    """`titles` has `title`, `category` and `records`. Without profiles the users are unknown, and stay empty."""
    users = pa.chunked_array([pa.repeat("", len(titles))])
    if counted:
        shows = counted.shows()
        places = pc.index_in(_show_names(titles), _show_names(shows))
        users = shows["users"].take(places).fill_null(0)
    return most_hit_first(titles.select(["title", "category", "records"]).append_column("users", users))


def counted_titles(counted: CountedMetrics) -> pa.Table:
    """Gives the titles that the profiles count, in the form that `title_hits` takes."""
    shows = counted.shows()
    return most_hit_first(shows.filter(pc.not_equal(shows["title"], "")))


def recounted(run: EarlierRun, window: Window | None, in_full: bool) -> tuple[CountedMetrics, Trend]:
    """Works the metrics out again from a result's state, as `forget` must."""

    def buckets() -> Iterator[Counts]:
        for part in run.parts:
            batches = [counts.to_batch() for counts in part.counts()]
            if batches:
                counts = Counts.from_batch(CountSumming().add_up(batches))
                yield window.applied_to(counts) if window else counts

    period = Period()
    for counts in buckets() if in_full else ():
        period.add(Period.of(counts, None))
    trend = Trend.of(period)
    total = CountedMetrics()
    for counts in buckets():
        total.add(CountedMetrics.of_shows(counts.by_show()))
        if in_full:
            total.add(CountedMetrics.of_keywords_and_days(counts, trend))
    return total, trend


def counted_statistics(
    counted: CountedMetrics, trend: Trend, manifest: Manifest, table: KeywordTable
) -> dict[str, Any]:
    """Gives the field `counted` of statistics.json. A figure that the state cannot tell is None."""
    shows = counted.shows()
    titles = counted_titles(counted)
    totals = {row["category"]: row["records"] for row in shows.filter(pc.equal(shows["title"], "")).to_pylist()}
    days: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (day, category), records in sorted(counted.days.items()):
        days[date_of(day)] |= {category: records} if category else {}
    return {
        "records": totals.pop("", 0),
        "records_tagged": counted.tagged if manifest.has_keywords else None,
        "categories": largest_first(Counter(totals)),
        "days": dict(days) if manifest.has_days else None,
        "title_count": len(titles),
        "top_titles": titles.select(["title", "category", "records", "users"])[:_TITLES_LISTED].to_pylist(),
        "trend": _movers(titles, trend) if manifest.has_days and trend.start < trend.end else None,
        "never_hit": _never_hit(counted, table) if manifest.has_keywords else None,
    }


def _show_names(shows: pa.Table) -> pa.Array:
    return flat(pc.binary_join_element_wise(shows["category"], shows["title"], FIELDS))


def most_hit_first(titles: pa.Table) -> pa.Table:
    return titles.sort_by([("records", "descending"), ("category", "ascending"), ("title", "ascending")])


def _movers(titles: pa.Table, trend: Trend) -> dict[str, Any]:
    changes = titles["after"].to_numpy() - titles["before"].to_numpy()

    def largest(gains: Any) -> Any:
        rows = np.argsort(-gains, stable=True)[:_MOVERS_LISTED]
        return titles.select(["title", "category", "before", "after"]).take(rows[gains.take(rows) > 0]).to_pylist()

    return {
        "before": [date_of(trend.start), date_of(trend.middle - 1)],
        "after": [date_of(trend.middle), date_of(trend.end - 1)],
        "rising": largest(changes),
        "falling": largest(-changes),
    }


def _never_hit(counted: CountedMetrics, table: KeywordTable) -> dict[str, Any]:
    """The state has one spelling of a keyword, which stands for all that fold alike."""
    halves = pc.split_pattern(pa.array(counted.keywords, pa.string()), FIELDS, max_splits=1)
    hit = pc.binary_join_element_wise(keys_of(pc.list_element(halves, 0)), pc.list_element(halves, 1), FIELDS)
    own = pc.binary_join_element_wise(keys_of(table.column("keyword")), table.column("category"), FIELDS)
    is_unused = ~mask_of(pc.is_in(own, hit)) & mask_of(pc.not_equal(table.column("rule"), "block"))
    unused = table.rows.select(["category", "keyword"]).filter(is_unused)
    listed = unused.take(pc.sort_indices(unused["category"])[:_KEYWORDS_LISTED])
    return {"count": len(unused), "keywords": listed.to_pylist()}
