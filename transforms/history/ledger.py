"""The ledger of an incremental result: which files it holds, and all that it takes to drop one again.

Each file has a number. The counts, the examples and the sample have that number in a column, and the ledger says which
rows of each part of tagged/ and rejects/ came from it.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import filled, mask_of
from beam_pipeline.transforms.core.batches import FILE, LEFT_OUT
from beam_pipeline.transforms.core.queries import group_by
from beam_pipeline.transforms.profiles.counts import FILE_COLUMN, SUMS, of_known_users
from beam_pipeline.transforms.profiles.figures import SummedTable, UserDays
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.storage.parts import rows_in
from beam_pipeline.transforms.tagging.metrics import TagMetrics

Runs = list[tuple[int, int]]  # The rows of a part: each file's number in turn, and how many rows it has there.
COUNTED, COPY, EXPIRED = "counted", "copy", "expired"
_REASONS = range(1, 5)  # The values of the column LEFT_OUT.
_TOTALS = ("records", "tagged", "without_user", "without_time", *(f"left_out_{reason}" for reason in _REASONS))


class FileDay(NamedTuple):
    """The records of one file on one day, counted from 1970. The times are those of the records that have a user."""

    day: int
    records: int
    first_seen: int | None
    last_seen: int | None


class LedgerFile(NamedTuple):
    number: int
    key: str  # A salted hash of its path, since a path may name a user.
    version: str  # Its size, and its time or version.
    status: str  # COUNTED; a COPY of another file, which counts in its place; or gone, and EXPIRED.
    lead: int  # See `FileContent.lead`.
    # These three are hashes of what it was read and tagged with.
    reading: str
    matching: str
    table: str
    totals: Mapping[str, int] = {}  # Those of _TOTALS that are not zero.
    rejects: Mapping[str, int] = {}  # By reason.
    days: Sequence[FileDay] = ()

    @property
    def size(self) -> int:
        return int(self.version.partition(":")[0])

    @property
    def last_day(self) -> int | None:
        return max((one.day for one in self.days), default=None)


@dataclass(frozen=True)
class Ledger:
    salt: str
    basis: str = ""  # A hash of the settings that all the counts and parts must share.
    view: str = ""  # A hash of the table and of the settings that make the result out of the counts.
    files: list[LedgerFile] = field(default_factory=list)
    # While `forget` replaces a part, its old and its new runs are both listed. The number of its rows decides.
    parts: dict[str, list[Runs]] = field(default_factory=dict)
    next_file: int = 0
    next_part: int = 0  # A part never takes the name of one that the last manifest lists.
    buckets: int = 0
    state_parts: dict[str, int] = field(default_factory=dict)  # The bucket of users that each part of state/ holds.
    published_parts: dict[str, int] = field(default_factory=dict)  # Likewise for the tables of `publishing.py`.
    published_to: str = ""  # A hash of the collection in MongoDB that those tables describe.
    labels: dict[str, int] = field(default_factory=dict)  # How many users have each.
    examples: str = ""  # The names of the files that hold the examples, and the sample for the suggestions.
    sample: str = ""
    sample_step: int = 1

    def key_of(self, path: str) -> str:
        return hashlib.blake2b((self.salt + path).encode(errors="surrogatepass"), digest_size=12).hexdigest()


def runs_of(path: str, listed: list[Runs]) -> Runs:
    """Gives those of a part's listed runs that fit it."""
    if len(listed) == 1:
        return listed[0]
    rows = sum(1 for _ in rows_in(path, ["text"]))
    return next(runs for runs in reversed(listed) if sum(count for _, count in runs) == rows)


def files_of_rows(runs: Runs) -> Iterator[int]:
    for number, count in runs:
        yield from repeat(number, count)


class FileTallies:
    """The totals and the days of each file that a run reads."""

    def __init__(self) -> None:
        self._totals = SummedTable({FILE_COLUMN: pa.int32()}, *_TOTALS)
        self._days = SummedTable({FILE_COLUMN: pa.int32(), "day": pa.date32()}, *SUMS)

    @classmethod
    def of_batch(cls, tagged: pa.RecordBatch) -> "FileTallies":
        names = tagged.schema.names
        marks = {"records": np.ones(len(tagged), bool), "tagged": tagged["matches"].value_lengths().to_numpy() > 0}
        marks |= {f"without_{name}": mask_of(tagged[name].is_null()) for name in ("user", "time") if name in names}
        if LEFT_OUT in names:
            reasons = filled(tagged[LEFT_OUT], 0).to_numpy()
            marks |= {f"left_out_{reason}": reasons == reason for reason in _REASONS}
        rows = pa.record_batch(
            {FILE_COLUMN: tagged[FILE]} | {name: one.astype(np.int64) for name, one in marks.items()}
        )
        tallies = cls()
        tallies._totals.add_rows(group_by(rows, [FILE_COLUMN], **dict.fromkeys(marks, "sum")))
        return tallies

    @classmethod
    def of_counts(cls, counts: pa.RecordBatch) -> "FileTallies":
        tallies = cls()
        if "day" in counts.schema.names:
            keys = [FILE_COLUMN, "day"]
            tallies._days.add_rows(group_by(counts, keys, records="sum"))
            tallies._days.add_rows(group_by(of_known_users(counts), keys, first_seen="min", last_seen="max"))
        return tallies

    def add(self, other: "FileTallies") -> None:
        self._totals.add(other._totals)
        self._days.add(other._days)

    def completed(self, files: Iterable[LedgerFile], rejects: dict[int, Counter[str]]) -> Iterator[LedgerFile]:
        """Gives the entries of the files that were read, with what was found in them."""
        totals = {row.pop(FILE_COLUMN): row for row in self._totals.total().to_pylist()}
        days = defaultdict(list)
        table = self._days.total()
        columns = (table[FILE_COLUMN], table["day"].view(pa.int32()), *(table[name].cast(pa.int64()) for name in SUMS))
        for number, *values in zip(*(column.to_pylist() for column in columns), strict=True):
            if values[0] is not None:
                days[number].append(FileDay(*values))
        for file in files:
            own = {name: count for name, count in totals.get(file.number, {}).items() if count}
            yield file._replace(totals=own, rejects=dict(rejects.get(file.number, {})), days=days[file.number])


def total_of(files: Iterable[LedgerFile], name: str) -> int:
    return sum(file.totals.get(name, 0) for file in files)


def days_of(files: Iterable[LedgerFile]) -> set[int]:
    return {one.day for file in files for one in file.days}


def metrics_of(files: list[LedgerFile]) -> tuple[ReadMetrics, TagMetrics]:
    """Gives what reading these files again would add to a run's metrics."""
    read = ReadMetrics(accepted=Counter({"": total_of(files, "records")}))
    for file in files:
        for reason, count in file.rejects.items():
            read.rejected[""] += count
            read.reasons_by_source["", reason] += count
    left_out = Counter({reason: total_of(files, f"left_out_{reason}") for reason in _REASONS})
    return read, TagMetrics(total_of(files, "without_user"), total_of(files, "without_time"), left_out)


def user_days_of(files: Iterable[LedgerFile]) -> UserDays:
    rows = [one for file in files for one in file.days if one.last_seen is not None]
    kinds = (pa.date32(), pa.int64(), TIME_TYPE, TIME_TYPE)
    columns = [pa.array([row[index] for row in rows], kind) for index, kind in enumerate(kinds)]
    days = UserDays()
    days.days.add_rows(group_by(pa.record_batch(columns, FileDay._fields), ["day"], **SUMS))
    return days
