"""Made-up users whose tastes are known, so that labels can be judged. Each kind fools a rule that counts rows."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple


class Touch(NamedTuple):
    """One row of a log. A row with no title is a personal file."""

    day: int
    title: str | None
    episode: int = 0


class PlantedUser(NamedTuple):
    name: str
    kind: str
    likes: set[str]  # The labels that a person would give.
    touches: list[Touch]


class Planter:
    """Makes users over some days, from the titles of each category. The same seed gives the same users."""

    def __init__(self, seed: int, shows: Mapping[str, Sequence[str]], days: int) -> None:
        self._chance = random.Random(seed)
        self._shows = shows
        self._days = range(days)

    def users(self, mix: Mapping[str, int]) -> Iterator[PlantedUser]:
        """`mix` says how many there are of each kind."""
        kinds: dict[str, Callable[[str], tuple[bool, list[Touch]]]] = {
            "fan": lambda category: (True, self._watching(category, self._days)),
            "personal": lambda category: (False, []),
            "follower": lambda category: (True, self._watching(category, self._days, shows=1)),
            "photos": lambda category: (True, self._watching(category, self._days) + self._backups()),
            "retries": lambda category: (True, self._watching(category, self._days) + self._retries(category)),
            "casual": lambda category: (False, self._trying(category)),
            "moved": lambda category: (True, self._moving_to(category)),
            "library": lambda category: (False, self._saving(category, self._chance.choice(self._days))),
            "crawler": lambda category: (False, self._crawling()),
        }
        for kind, count in mix.items():
            for number in range(count):
                category = self._chance.choice(sorted(self._shows))
                likes_it, touches = kinds[kind](category)
                yield PlantedUser(f"{kind}{number}", kind, {category} if likes_it else set(), touches + self._chores())

    def _some_of(self, days: range, least: float, most: float) -> list[int]:
        return self._chance.sample(days, max(round(len(days) * self._chance.uniform(least, most)), 1))

    def _watching(self, category: str, days: range, shows: int = 3) -> list[Touch]:
        titles = self._chance.sample(self._shows[category], min(shows, len(self._shows[category])))
        sittings = [(day, self._chance.choice(titles)) for day in self._some_of(days, 0.2, 0.6)]
        return [
            Touch(day, title, day + more + 1) for day, title in sittings for more in range(self._chance.randint(1, 3))
        ]

    def _chores(self) -> list[Touch]:
        return [
            Touch(day, None) for day in self._some_of(self._days, 0.1, 0.5) for _ in range(self._chance.randint(1, 3))
        ]

    def _backups(self) -> list[Touch]:
        return [Touch(day, None) for day in self._days for _ in range(self._chance.randint(10, 40))]

    def _retries(self, category: str) -> list[Touch]:
        """A client asks for one file of another category again and again."""
        title = self._chance.choice(self._shows[self._other_than(category)])
        return [Touch(self._chance.choice(self._days), title, 1)] * self._chance.randint(10, 30) * len(self._days)

    def _trying(self, category: str) -> list[Touch]:
        return [
            Touch(self._chance.choice(self._days), title, 1) for title in self._chance.sample(self._shows[category], 2)
        ]

    def _moving_to(self, category: str) -> list[Touch]:
        """The user watched another category for the first third of the days."""
        turn = len(self._days) // 3
        return self._watching(self._other_than(category), self._days[:turn]) + self._watching(
            category, self._days[turn:]
        )

    def _saving(self, category: str, day: int) -> list[Touch]:
        return [Touch(day, title, episode) for title in self._shows[category] for episode in range(1, 9)]

    def _crawling(self) -> list[Touch]:
        titles = [title for category in sorted(self._shows) for title in self._shows[category]]
        return [Touch(day, title, 1) for day in self._days for title in self._chance.sample(titles, len(titles) // 2)]

    def _other_than(self, category: str) -> str:
        return self._chance.choice(sorted(self._shows.keys() - {category}))
