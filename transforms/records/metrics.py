"""How many records were read and rejected, and how many rejects are too many."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from beam_pipeline.transforms.core.metrics import largest_first
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fingerprints import InputFingerprint, RangeChecksum
from beam_pipeline.transforms.records.model import Reject
from beam_pipeline.transforms.records.rows import ENCODING_ADVICE, UndecodableReason
from beam_pipeline.transforms.records.times import DAY_FIRST, MONTH_FIRST

_EXAMPLE_BYTES = 200


@dataclass
class ReadMetrics:
    """What a reader has seen. `accepted`, `rejected` and `undecodable` count records by input file."""

    accepted: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    reasons_by_source: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[str, Reject] = field(default_factory=dict)  # The first reject for each reason.
    files: list[InputFingerprint] = field(default_factory=list)
    undecodable: Counter[str] = field(default_factory=Counter)
    date_orders: set[tuple[str, str]] = field(default_factory=set)  # Pairs of a file and DAY_FIRST or MONTH_FIRST.
    notes: set[str] = field(default_factory=set)
    named_users: set[str] = field(default_factory=set)  # Under `hash_users`, those that stand in a path.
    checksums: list[RangeChecksum] = field(default_factory=list)  # Of the pieces of the larger `files`.

    def count_reject(self, reject: Reject, private: bool) -> None:
        self.rejected[reject.source] += 1
        self.reasons_by_source[reject.source, reject.reason] += 1
        if isinstance(reject.reason, UndecodableReason):
            self.undecodable[reject.source] += 1
        self._keep_if_first(reject._replace(data=b"" if private else reject.data[:_EXAMPLE_BYTES], user=None))

    def _keep_if_first(self, example: Reject) -> None:
        self.examples[example.reason] = min(example, self.examples.get(example.reason, example))

    def add(self, other: "ReadMetrics") -> None:
        self.accepted.update(other.accepted)
        self.rejected.update(other.rejected)
        self.reasons_by_source.update(other.reasons_by_source)
        self.files += other.files
        self.checksums += other.checksums
        self.undecodable.update(other.undecodable)
        self.date_orders |= other.date_orders
        self.notes |= other.notes
        self.named_users |= other.named_users
        for example in other.examples.values():
            self._keep_if_first(example)

    @property
    def reasons(self) -> Counter[str]:
        reasons: Counter[str] = Counter()
        for (_, reason), count in self.reasons_by_source.items():
            reasons[reason] += count
        return reasons

    def fingerprints(self, starts: Mapping[str, int]) -> list[InputFingerprint]:
        """Gives `files` with their checksums. `starts` has that of the first bytes of each file that was resumed."""
        whole = dict(starts)
        for piece in sorted(self.checksums):
            whole[piece.path] = piece.after(whole.get(piece.path, 0)) if piece.start else piece.checksum
        files = sorted(self.files, key=lambda file: file.path)
        return [file._replace(checksum=whole[file.path]) if file.checksum is None else file for file in files]

    @property
    def records_read(self) -> int:
        return self.accepted.total() + self.rejected.total()

    def check(self, documents: bool) -> None:
        """Raises for what ends a run whatever its limit on rejects. One of many `documents` is only one record."""
        for path in sorted(self.undecodable):
            if (
                self.undecodable[path] == self.rejected[path]
                and not self.accepted[path]
                and not (documents and self.accepted.total())
            ):
                raise PipelineError(f"No record of {path} decodes. {ENCODING_ADVICE}")
        for path in sorted(path for path, order in self.date_orders if order == DAY_FIRST):
            if (path, MONTH_FIRST) in self.date_orders:
                raise PipelineError(
                    f"The times of {path} contradict each other: some have the day first, and some the month. "
                    "Mend the file, or give `time_format`, which makes the others rejects."
                )

    def all_notes(self) -> list[str]:
        notes = sorted(self.notes)
        encoding_note = self._encoding_note().strip()
        if encoding_note:
            notes.append(encoding_note)
        return notes

    def _encoding_note(self) -> str:
        count = self.undecodable.total()
        return (
            f" {count:,} record(s) do not decode, the first in {min(self.undecodable)}. {ENCODING_ADVICE}"
            if count
            else ""
        )

    def describe_rejects(self) -> str:
        reason, count = next(iter(largest_first(self.reasons).items()))
        source, position, _, data, _ = self.examples[reason]
        shown = f": {data.decode(errors='replace')[:100]!r}" if data else ""
        return (
            f"The commonest reason ({count:,}): {reason}. For example, {source} at position {position}{shown}."
            f"{self._encoding_note()}"
        )


@dataclass(frozen=True)
class RejectLimit:
    """A job fails when its rejects pass both `count` and `share`."""

    count: int = 100
    share: float = 0.01
    whole_files: bool = True  # If true, it also fails when all of one file's records are rejected.

    @classmethod
    def parse(cls, setting: str) -> "RejectLimit":
        if setting.isdecimal():
            return cls(int(setting), 0, False)
        number = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?)\s*(%?)", setting)
        if number:
            share = float(number[1]) / (100 if number[2] else 1)
            if share <= 1:
                return cls(0, share, False)
        raise PipelineError(f"`max_rejected` is a number of records or a share, such as 500 or 5%, not {setting!r}.")

    def check(self, metrics: ReadMetrics, documents: bool) -> None:
        """Raises if there are too many rejects. Among `documents`, a rejected file is only one rejected record."""
        rejected = metrics.rejected.total()
        read = metrics.records_read
        lost = [path for path in sorted(metrics.rejected) if not metrics.accepted[path]]
        if rejected > self.count and rejected > self.share * read:
            problem = f"{rejected:,} of {read:,} records were rejected, more than `max_rejected` allows."
        elif self.whole_files and lost and (not documents or rejected == read):
            problem = f"All {metrics.rejected[lost[0]]:,} record(s) of {lost[0]} were rejected."
        else:
            return
        raise PipelineError(
            f"{problem} {metrics.describe_rejects()} Mend the input or the settings, or raise `max_rejected`."
        )
