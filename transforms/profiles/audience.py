"""The users who have some labels, strongest first."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple


class Audience(NamedTuple):
    labels: Sequence[str]
    without: Sequence[str]
    since: int | None  # In milliseconds.

    def strength(self, profile: dict[str, Any]) -> tuple[int, float] | None:
        """Gives the records of the wanted labels and their share, or None for a user outside the audience.

        With no label asked for, every category counts.
        """
        labels = set(profile["labels"])
        if not labels.issuperset(self.labels) or labels.intersection(self.without):
            return None
        wanted = [entry for entry in profile["categories"] if entry["category"] in self.labels or not self.labels]
        if self.since is not None:
            recent = (_milliseconds(entry["last_seen"]) >= self.since for entry in wanted)
            if not (all(recent) if self.labels else any(recent)):
                return None
        return sum(entry["records"] for entry in wanted), sum(entry["share"] for entry in wanted)

    def among(self, profiles: Iterable[dict[str, Any]], top: int | None) -> Iterator[str]:
        """SQLite sorts them in a temporary file, so memory does not grow with their number."""
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE members (user TEXT, records INTEGER, share REAL)")
            database.executemany("INSERT INTO members VALUES (?, ?, ?)", self._members(profiles))
            query = "SELECT user FROM members ORDER BY records DESC, share DESC, user LIMIT ?"
            yield from (user for (user,) in database.execute(query, [-1 if top is None else top]))

    def _members(self, profiles: Iterable[dict[str, Any]]) -> Iterator[tuple[str, int, float]]:
        for profile in profiles:
            strength = self.strength(profile)
            if strength:
                yield profile["user"], *strength


def _milliseconds(time: datetime | str | None) -> float:
    if time is None:
        return float("-inf")
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    return round(time.timestamp() * 1000)
