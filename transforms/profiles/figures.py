"""The figures of the summary and the report, as queries over counts. Each is a small table that adds up."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat, run_heads
from beam_pipeline.transforms.core.metrics import largest_first
from beam_pipeline.transforms.core.queries import group_by, join, with_columns
from beam_pipeline.transforms.profiles.counts import NO_COUNTS, SUMS, Members, of_known_users
from beam_pipeline.transforms.profiles.profile import Tastes
from beam_pipeline.transforms.profiles.trend import Trend
from beam_pipeline.transforms.records.model import TIME_TYPE

_TABLES_HELD = 16
TREND_COLUMNS = ("before", "after", "users_before", "users_after")  # The first two count records.
_TEXT, _NUMBER = pa.string(), pa.int64()


class SummedTable:
    """A table whose rows add up by their keys. What is added waits until there is enough to be worth a grouping."""

    def __init__(self, keys: dict[str, pa.DataType], *sums: str) -> None:
        self._keys = list(keys)
        self._schema = pa.schema(keys | {name: TIME_TYPE if name.endswith("_seen") else _NUMBER for name in sums})
        self._tables = [self._schema.empty_table()]

    def add_rows(self, rows: pa.RecordBatch) -> None:
        """A column that the rows lack is null."""
        names = rows.schema.names
        self._hold(
            pa.table({name: rows[name] if name in names else pa.nulls(len(rows)) for name in self._schema.names})
        )

    def add(self, other: "SummedTable") -> None:
        for table in other._tables:
            self._hold(table)

    def __getstate__(self) -> dict[str, Any]:
        self.total()  # Only the sum travels.
        return vars(self)

    def _hold(self, table: pa.Table) -> None:
        if len(table):
            self._tables.append(table.cast(self._schema))
        if len(self._tables) > _TABLES_HELD:
            self.total()

    def total(self) -> pa.RecordBatch:
        """Gives a row for each key, in order."""
        if len(self._tables) > 1:
            sums = [(name, SUMS.get(name, "sum")) for name in self._schema.names if name not in self._keys]
            grouped = pa.concat_tables(self._tables).group_by(self._keys, use_threads=False).aggregate(sums)
            grouped = grouped.sort_by([(key, "ascending") for key in self._keys])
            self._tables = [pa.table([grouped[name] for name in [*self._keys, *map("_".join, sums)]], self._schema)]
        return pa.record_batch(list(map(flat, self._tables[0].columns)), self._schema)


class _Tables:
    """Metrics whose attributes are all `SummedTable`s."""

    def add(self, other: Self) -> None:
        for name, table in vars(self).items():
            table.add(getattr(other, name))


class UserDays(_Tables):
    """The records of each day that have a user. The `Scope` is made from these."""

    def __init__(self, counts: pa.RecordBatch = NO_COUNTS) -> None:
        self.days = SummedTable({"day": pa.date32()}, *SUMS)
        self.days.add_rows(group_by(of_known_users(counts), ["day"], **SUMS))


class Figures(_Tables):
    """How many records some counts have of each keyword, title and category. The counts may be any share of a run's."""

    def __init__(self, counts: pa.RecordBatch = NO_COUNTS) -> None:
        self.keywords = SummedTable(dict.fromkeys(["category", "title", "keyword"], _TEXT), "records")
        self.titles = SummedTable(dict.fromkeys(["category", "title"], _TEXT), "records")
        self.categories = SummedTable({"day": pa.date32(), "category": _TEXT}, "records")
        self.days = SummedTable({"day": pa.date32()}, "tagged", *SUMS)
        self.without_user = SummedTable({"keyword": _TEXT}, "records", "last_seen")
        if not len(counts):
            return
        members = Members.of(counts)
        if counts["user"].null_count:
            anonymous = group_by(counts.filter(counts["user"].is_null()), ["keywords"], **SUMS)
            self.without_user.add_rows(join(anonymous, "keywords", members.keywords))
        by_day = group_by(counts, ["keywords", "day"], **SUMS)
        by_set = group_by(by_day, ["keywords"], records="sum")
        self.keywords.add_rows(join(by_set, "keywords", members.keywords))
        self.titles.add_rows(join(by_set, "keywords", members.titles))
        self.categories.add_rows(
            group_by(join(by_day, "keywords", members.categories), ["day", "category"], records="sum")
        )
        is_tagged = np.isin(by_day["keywords"].indices, members.categories["keywords"])
        by_day = with_columns(by_day, tagged=by_day["records"].to_numpy() * is_tagged)
        self.days.add_rows(group_by(by_day, ["day"], tagged="sum", **SUMS))

    def total(self, column: str) -> int:
        """Gives the number of all `records`, or of the `tagged` ones."""
        return pc.sum(self.days.total()[column]).as_py() or 0

    def by_category(self) -> dict[str, int]:
        """Gives the records of each category, the largest first."""
        records: Counter[str] = Counter()
        for row in self.categories.total().to_pylist():
            records[row["category"]] += row["records"]
        return largest_first(records)

    def by_day(self) -> dict[str, dict[str, int]]:
        """Gives each day that has records, with the records of each category. Both are in ascending order."""
        days: dict[str, dict[str, int]] = {str(day): {} for day in self.days.total()["day"].drop_null().to_pylist()}
        for row in self.categories.total().drop_null().to_pylist():
            days[str(row["day"])][row["category"]] = row["records"]
        return days


class InputFigures(Figures):
    """The figures of all the records that a run has read."""


class CountedFigures(Figures):
    """The figures of the records that the profiles count, if a merge or a window makes those differ from the input."""


class UserFigures(_Tables):
    """How many users have each category and title. A user is in one bucket, so these add up over the buckets."""

    def __init__(self) -> None:
        self.categories = SummedTable({"category": _TEXT}, "users", "labels", "profiles")
        self.titles = SummedTable(dict.fromkeys(["category", "title"], _TEXT), "users", *TREND_COLUMNS)

    @classmethod
    def of(cls, tastes: Tastes, counts: pa.RecordBatch, trend: Trend | None) -> "UserFigures":
        """`counts` are those that the tastes were made of."""
        figures = cls()
        is_first = np.zeros(len(tastes.categories), np.int64)  # A profile is counted with its user's first category.
        is_first[run_heads(tastes.categories["user"].indices.to_numpy())] = 1
        categories = with_columns(
            tastes.categories, labels=tastes.categories["is_label"].cast(_NUMBER), profiles=is_first
        )
        figures.categories.add_rows(group_by(categories, ["category"], count="users", labels="sum", profiles="sum"))
        figures.titles.add_rows(group_by(tastes.titles, ["category", "title"], count="users"))
        if not trend or "day" not in counts.schema.names:
            return figures
        titles = Members.of(counts).titles
        for name, days in (("before", trend.before), ("after", trend.after)):
            is_compared = pc.is_in(counts["day"].view(pa.int32()), pa.array(days, pa.int32()))
            touched = join(counts.filter(is_compared), "keywords", titles)
            by_user = group_by(touched, ["category", "title", "user"], records="sum")
            rows = group_by(by_user, ["category", "title"], count=f"users_{name}", records="sum")
            figures.titles.add_rows(rows.rename_columns({"records": name}))
        return figures

    @property
    def profiles(self) -> int:
        return pc.sum(self.categories.total()["profiles"]).as_py() or 0

    def by_category(self, column: str) -> dict[str, int]:
        """Gives the `users` who have any record of each category, or those who have it among their `labels`."""
        return largest_first(+Counter({row["category"]: row[column] for row in self.categories.total().to_pylist()}))
