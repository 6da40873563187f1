"""What an incremental run reads, keeps and drops, so that its result is that of one plain run over the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.queries import compacted
from beam_pipeline.transforms.exchange.shares import buckets_of, buckets_that_overlap
from beam_pipeline.transforms.history.known_files import KnownFiles, TraitsOf, contents_of, copies_among, folder_of
from beam_pipeline.transforms.history.ledger import COPY, COUNTED, EXPIRED, Ledger, LedgerFile
from beam_pipeline.transforms.history.state import StatePart
from beam_pipeline.transforms.profiles.counts import FILE_COLUMN
from beam_pipeline.transforms.records.fingerprints import InputFingerprint
from beam_pipeline.transforms.storage.model import File


class Policy(NamedTuple):
    """What this run reads and tags with, and which files it may leave as they are. Days count from 1970."""

    reading: str
    matching: str
    table: str
    remaps: bool  # Whether a file that was tagged with another table stays.
    window_start: int | None  # A file that ends before this day stays, whatever it was tagged with.
    last_expired_day: int | None  # A file that ends on this day or earlier stays even if it has gone.
    finds_copies: bool

    def may_keep(self, entry: LedgerFile) -> bool:
        if entry.reading != self.reading:
            return False
        if entry.matching == self.matching and (self.remaps or entry.table == self.table):
            return True
        return self.window_start is not None and entry.last_day is not None and entry.last_day < self.window_start

    def may_expire(self, entry: LedgerFile) -> bool:
        limit = self.last_expired_day
        return limit is not None and entry.last_day is not None and entry.last_day <= limit


@dataclass
class Survey:
    """How the input differs from the ledger."""

    to_read: list[File] = field(default_factory=list)  # Each has its number.
    new: list[LedgerFile] = field(default_factory=list)  # Their entries, still without totals.
    kept: list[LedgerFile] = field(default_factory=list)
    replaced: list[LedgerFile] = field(default_factory=list)  # The old entries of the files that are read again.
    gone: list[LedgerFile] = field(default_factory=list)  # Their counts are dropped.
    copies: dict[str, str] = field(default_factory=dict)  # From the path of each copy to that of the file that counts.

    @property
    def dropped(self) -> set[int]:
        return {entry.number for entry in (*self.replaced, *self.gone)}


def survey(
    ledger: Ledger, counted: Sequence[InputFingerprint], files: Sequence[File], policy: Policy, traits_of: TraitsOf
) -> Survey:
    """`counted` has the fingerprints of the ledger's files."""
    found = Survey()
    listed = {ledger.key_of(file.path): file for file in files}
    entries = {entry.key: entry for entry in ledger.files}
    same = {key for key, file in listed.items() if key in entries and entries[key].version == file.size_and_version}
    leads = {key: entries[key].lead for key in same}
    if policy.finds_copies:
        contents = contents_of([file for key, file in listed.items() if key not in same])
        leads |= {ledger.key_of(content.file.path): content.lead for content in contents}
        # Only a file that starts as a new one or a known copy does can be a copy, or have one.
        doubtful = {content.lead for content in contents} | {one.lead for one in ledger.files if one.status == COPY}
        contents += contents_of([listed[key] for key in same if leads[key] in doubtful])
        found.copies = copies_among(contents, traits_of)

    for key, file in listed.items():
        old = entries.pop(key, None)
        status = COPY if file.path in found.copies else COUNTED
        if (
            old
            and key in same
            and (old.status == COPY) == (status == COPY)
            and (status == COPY or policy.may_keep(old))
        ):
            found.kept.append(old._replace(status=status))
            continue
        number = ledger.next_file + len(found.new)
        found.new.append(LedgerFile(number, key, file.size_and_version, status, leads.get(key, 0), *policy[:3]))
        if status == COUNTED:
            found.to_read.append(file._replace(number=number))
        if old:
            (found.replaced if status == COUNTED else found.gone).append(old)
    _settle_departed(found, list(entries.values()), counted, policy, traits_of)
    return found


def _settle_departed(
    found: Survey, departed: list[LedgerFile], counted: Sequence[InputFingerprint], policy: Policy, traits_of: TraitsOf
) -> None:
    """Drops the files that are no longer in the input, but keeps those that have expired.

    An old file has not expired if its rows are still there: under another name, or compacted in its partition.
    """
    may_stay = {entry.number for entry in departed if entry.status == EXPIRED or policy.may_expire(entry)}
    overwritten = {entry.key: entry for entry in found.replaced if policy.may_expire(entry)}
    if (may_stay or overwritten) and found.to_read:
        changed = {entry.number for entry in (*departed, *found.replaced)}
        known = KnownFiles([one for one in counted if one.number in changed], traits_of)
        new_entries = {entry.number: entry for entry in found.new}
        still_there = set()
        rotated_over = []
        for content in contents_of(found.to_read):
            earlier, _ = known.find(content)
            if earlier:
                still_there.add(earlier.number)
                rotated_over.append(overwritten.get(new_entries[content.file.number or 0].key))
        # Rotation ends a log by moving the next oldest to its path.
        for entry in filter(None, rotated_over):
            if entry.number not in still_there:
                found.replaced.remove(entry)
                found.kept.append(entry._replace(status=EXPIRED, key=f"{entry.key}-{entry.number}"))
        rewritten = {folder_of(file.path) for file in found.to_read if "=" in folder_of(file.path)}
        rewritten &= {folder_of(file.path) for file in found.to_read if not known.unchanged(file)}
        just_gone = {entry.number for entry in departed if entry.status != EXPIRED}
        still_there |= {one.number for one in counted if one.number in just_gone and folder_of(one.path) in rewritten}
        may_stay -= still_there
    for entry in departed:
        if entry.number in may_stay:
            found.kept.append(entry._replace(status=EXPIRED))
        else:
            found.gone.append(entry)


class BucketFile(NamedTuple):
    """A stored table that has only users of one bucket."""

    bucket: int
    buckets: int  # How many there were when it was written.
    part: StatePart


@dataclass(frozen=True)
class Update:
    """What the workers of an incremental run must know of the old result."""

    counts: list[BucketFile]
    published: list[BucketFile]
    dropped: list[int]  # The numbers of the files whose counts go.
    remaps: bool  # Whether the counts that stay must follow this run's table,
    drops_keywords: bool  # and whether they lose the keywords that it lacks.
    publishes: bool  # Whether this run writes to MongoDB,
    resends: bool  # and whether all profiles must go there.

    def kept_counts(self, bucket: int, buckets: int) -> Iterator[pa.RecordBatch]:
        for counts in rows_of_bucket(self.counts, bucket, buckets):
            is_dropped = np.isin(counts[FILE_COLUMN].to_numpy(), self.dropped) if len(counts) else np.zeros(0, bool)
            yield compacted(counts.filter(~is_dropped)) if is_dropped.any() else counts


def rows_of_bucket(files: Sequence[BucketFile], bucket: int, buckets: int) -> Iterator[pa.RecordBatch]:
    """Yields a bucket's rows. Its worker reads them itself, so that old counts are never shuffled."""
    for file in files:
        if file.bucket in buckets_that_overlap(bucket, buckets, file.buckets):
            rows = file.part.counts()
            yield (
                rows if file.buckets == buckets else compacted(rows.filter(buckets_of(rows["user"], buckets) == bucket))
            )
