"""What the shows that the table tagged have in common: for each cue, how many shows of each category have it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import encode, encode_pairs, first_appearances, first_few
from beam_pipeline.transforms.suggestions.candidates import MIN_USERS
from beam_pipeline.transforms.suggestions.cues import BARE_NUMBER, Cue, Kind, cues_in, filings_of, is_release
from beam_pipeline.transforms.suggestions.phrases import names_in

_MOST_SHOWS = 1000
_MOST_PATHS = 2000  # They are read on one core, while the job waits.
_PATHS_PER_SHOW = 12
_RECORDS_PER_SHOW = 48  # The distinct paths are taken from so many.
_ENOUGH_SHOWS = 8
_CHANCE = 0.02
_NEARLY_ALL = 0.9
_MOST = 0.75
_FEW = 0.2
_STRAYS = 2


class Verdict(NamedTuple):
    category: str
    evidence: str


class KnownShows:
    def __init__(self, known: pa.Table) -> None:
        """`known` has the records of the sample that are of a known show."""
        examples = _examples(known)
        paths = names_in(examples["text"].combine_chunks()).to_pylist()
        cues = defaultdict[tuple[str, str], set[Cue]](set)
        filings = defaultdict[tuple[str, str], set[int]](set)
        shows = zip(examples["category"].to_pylist(), examples["title"].to_pylist(), strict=True)
        for show, names in zip(shows, paths, strict=True):
            cues[show].update(cues_in(names))
            filings[show].update(filings_of(names))
        # A show is suggested only if it has several records. Like must be compared with like, as fewer have fewer cues.
        sizes = known.group_by(["category", "title"], use_threads=False).aggregate([([], "count_all")])
        common = sizes.filter(pc.greater_equal(sizes["count_all"], MIN_USERS))
        common_shows = set(zip(common["category"].to_pylist(), common["title"].to_pylist(), strict=True))
        self.cue_sets = [own for show, own in cues.items() if show in common_shows]
        self._all = Counter(category for category, _ in cues)
        self._with_cue: defaultdict[Cue, Counter[str]] = defaultdict(Counter)
        for (category, _), of_show in cues.items():
            for cue in of_show:
                self._with_cue[cue][category] += 1
        filed = Counter(way for ways in filings.values() for way in ways)
        self._usual_filings = {way for way, count in filed.items() if count >= _MOST * len(cues)}
        self._verdicts: dict[Cue, Verdict | None] = {}

    def verdicts(self, cues: Iterable[Cue]) -> list[Verdict]:
        """Gives the verdicts of those cues that have one, the best attested first."""
        telling = sorted(filter(self.verdict, cues), key=lambda cue: (-self._with_cue[cue].total(), cue))
        return list(filter(None, map(self.verdict, telling)))

    def verdict(self, cue: Cue) -> Verdict | None:
        """Gives the category that nearly all known shows with this cue have, unless chance would explain that."""
        if cue.kind is Kind.COMMONPLACE or cue not in self._with_cue:
            return None
        if cue not in self._verdicts:
            self._verdicts[cue] = self._judge(cue, self._with_cue[cue])
        return self._verdicts[cue]

    def _judge(self, cue: Cue, shows: Counter[str]) -> Verdict | None:
        category = min(shows, key=lambda name: (-shows[name], name))
        count = shows[category]
        total = shows.total()
        is_unanimous = count >= _NEARLY_ALL * total
        is_significant = count > 1 and self._share(category) ** count < _CHANCE
        if cue.kind is Kind.FOLDER or cue == BARE_NUMBER:
            is_sure = is_unanimous and is_significant
        else:
            # The next show is counted as one against, so two shows prove nothing and three of three are enough.
            is_sure = is_significant and count >= max(_MOST * (total + 1), _NEARLY_ALL * total - _STRAYS)
        # Where one category is nearly the whole table, chance explains everything. A mere word then proves nothing.
        if is_sure or (cue.kind is not Kind.MARK and is_unanimous and count >= _ENOUGH_SHOWS):
            evidence = f"its files {cue.words}, and {count} of the {total} such known shows have this category"
            return Verdict(category, evidence)
        return None

    def speaks_against(self, cue: Cue, category: str) -> bool:
        """Says whether the category is rare among the shows with this cue, and rarer than among all shows."""
        shows = self._with_cue.get(cue)
        if not shows or shows.total() < 2:
            return False
        return shows[category] / shows.total() < min(_FEW, _MOST * self._share(category))

    def would_file(self, paths: list[list[str]]) -> bool:
        """Lessons and home videos are numbered too. So a show must be named as a release, or be filed as shows are."""
        return any(self._usual_filings <= filings_of(names) or is_release(names[-1]) for names in paths)

    def _share(self, category: str) -> float:
        return self._all[category] / self._all.total()


def _examples(known: pa.Table) -> pa.Table:
    """Gives a few distinct paths of each show: the more shows, the fewer."""
    show_ids, shows = encode_pairs(known["title"], known["category"])
    rows = np.sort(first_few(show_ids, _RECORDS_PER_SHOW))
    rows = rows[show_ids[rows] < _MOST_SHOWS]
    texts = known["text"].take(rows).cast(pa.string())
    firsts = first_appearances(encode(texts)[0])
    per_show = min(_PATHS_PER_SHOW, _MOST_PATHS // min(len(shows) + 1, _MOST_SHOWS))
    firsts = firsts[first_few(show_ids[rows[firsts]], per_show)]
    return known.select(["title", "category"]).take(rows[firsts]).append_column("text", texts.take(firsts))
