"""Values as Java prints them, and the layout of Mahout's seqdumper."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.transforms.sequencefile.vectors import Vector


class SeqDumper(NamedTuple):
    """What seqdumper prints of each file."""

    limit: int | None = None
    only_count: bool = False
    value_length: int | None = None
    with_facets: bool = False
    is_quiet: bool = False

    def lines(self, pairs: Iterable[tuple[Any, Any]], heading: Iterable[str] = ()) -> Iterator[str]:
        if not self.is_quiet:
            yield from heading
            if self.limit is not None:
                yield f"Max Items to dump: {self.limit}"
        count = 0
        facets: Counter[str] = Counter()
        for key, value in islice(pairs, self.limit):
            count += 1
            if self.with_facets:
                facets[as_java(key)] += 1
            if not self.only_count:
                yield f"Key: {as_java(key)}: Value: {as_java(value)[: self.value_length]}"
        if self.only_count or not self.is_quiet:
            yield f"Count: {count}"
        if self.with_facets:
            yield from ["-----Facets---", "Key\t\tCount", *(f"{key}\t\t{facets[key]}" for key in sorted(facets))]


def as_entries(entries: Iterable[tuple[Any, float]]) -> str:
    return "{" + ",".join(f"{name}:{as_java(weight)}" for name, weight in entries) + "}"


def as_java(value: Any) -> str:
    if isinstance(value, Vector):
        entries = as_entries(zip(value.indices, value.values, strict=True))
        return entries if value.name is None else f"{value.name}:{entries}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_java, value))}]"
    if isinstance(value, bytes):
        return value.hex(" ")
    if isinstance(value, float | np.float32):
        return _as_java_number(value)
    if value is None:
        return "(null)"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_java_number(value: Any) -> str:
    if not math.isfinite(value):
        return str(value).replace("inf", "Infinity").replace("nan", "NaN")
    if not value or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="0", exp_digits=1).replace("e+", "E").replace("e", "E")
