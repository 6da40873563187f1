"""The totals of a run. They travel through the graph as data, so that a retry cannot inflate them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Protocol, Self, TypeVar


class Metrics(Protocol):
    """Made with no arguments, it is zero. Adding must give the same total in any order and any grouping."""

    def add(self, other: Self) -> None: ...


SomeMetrics = TypeVar("SomeMetrics", bound=Metrics)


class Totals:
    """The sum of each kind of metrics."""

    def __init__(self) -> None:
        self._by_kind: dict[type, Any] = {}

    def __getitem__(self, kind: type[SomeMetrics]) -> SomeMetrics:
        total: SomeMetrics = self._by_kind.setdefault(kind, kind())
        return total

    def add(self, metrics: "Metrics | Totals") -> None:
        parts = metrics._by_kind.values() if isinstance(metrics, Totals) else [metrics]
        for part in parts:
            self[type(part)].add(part)

    def finish(self) -> list[Self]:
        """With this, totals serve as an `Accumulator`."""
        return [self]


class Accumulator(Protocol):
    """Takes the elements of one bundle in turn, and then gives what it has made of them: metrics, or partial sums."""

    def add(self, element: Any) -> None: ...

    def finish(self) -> Iterable[Any]: ...


def largest_first(counts: Counter[Any]) -> dict[Any, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
