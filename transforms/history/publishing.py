"""What an incremental run changes for its users, and the checks that hold it back.

For each bucket the ledger folder has a table of what was published: each user's `labels`, and a `digest` of the profile
that MongoDB has, or 0 if it has none. Before a run writes to MongoDB, it adds a *pending* table of the users that it is
about to touch. If it is killed, the next run finds them there, and sends them again.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    filled,
    lists_of,
    mask_of,
    offsets_of,
    scrambled,
    string_hashes,
)
from beam_pipeline.transforms.core.queries import concat, decoded, group_by, with_columns
from beam_pipeline.transforms.errors import HeldBackError
from beam_pipeline.transforms.history.ledger import LedgerFile, days_of, total_of
from beam_pipeline.transforms.outputs.parts import LEDGER
from beam_pipeline.transforms.profiles.scope import Window
from beam_pipeline.transforms.records.times import date_of

PUBLISHED = pa.schema({"user": pa.string(), "labels": pa.list_(pa.string()), "digest": pa.int64()})
CHANGES = pa.schema(dict.fromkeys(["user", "label", "change"], pa.string()))  # A change is "gained" or "lost".
PENDING_NAME = re.compile(rf"{LEDGER}/pending-(\d+)-of-(\d+)-\w+\.parquet")
_UNKNOWN = -1  # The digest of a document that may hold anything. A real one is positive.
_FEWEST_USERS_JUDGED = 20
_FEWEST_ROWS_JUDGED = 1000


class BucketChanges(NamedTuple):
    published: pa.RecordBatch  # The bucket's next table of what was published.
    labels: pa.RecordBatch  # It has the columns of CHANGES.
    to_send: pa.RecordBatch  # The profiles that MongoDB lacks.
    to_remove: pa.Array  # The users that it should no longer have.


def changes_of(
    profiles: pa.RecordBatch, tables: Iterable[pa.RecordBatch], publishes: bool, resends: bool
) -> BucketChanges:
    """Compares all the profiles of a bucket with its published and pending tables."""
    old = concat([pa.RecordBatch.from_pylist([], PUBLISHED), *(decoded(table).cast(PUBLISHED) for table in tables)])
    # Of a user's rows, a pending one has the lowest digest.
    stored = decoded(group_by(with_columns(old, user=old["user"].dictionary_encode()), ["user"], digest="min"))
    old_digests = filled(stored["digest"].take(pc.index_in(profiles["user"], stored["user"])), 0).to_numpy()
    gone = stored.filter(~mask_of(pc.is_in(stored["user"], profiles["user"])) & (stored["digest"].to_numpy() != 0))
    labels = _label_changes(old, profiles)
    if not publishes:  # MongoDB stays as it is, so a later run must still know what it has.
        kept = pa.record_batch([profiles["user"], profiles["labels"], old_digests], PUBLISHED)
        return BucketChanges(concat([kept, _without_labels(gone)]), labels, profiles[:0], gone["user"][:0])
    digests = (_hashes_of(profiles.to_struct_array()) >> np.uint64(1)).astype(np.int64) | 1
    published = pa.record_batch([profiles["user"], profiles["labels"], digests], PUBLISHED)
    return BucketChanges(published, labels, profiles.filter((digests != old_digests) | resends), gone["user"])


def pending_table(users: pa.Array) -> pa.RecordBatch:
    return _without_labels(pa.record_batch({"user": users, "digest": np.full(len(users), _UNKNOWN)}))


def _without_labels(users: pa.RecordBatch) -> pa.RecordBatch:
    no_labels = lists_of(np.zeros(len(users), np.int64), pa.array([], pa.string()))
    return pa.record_batch([users["user"], no_labels, users["digest"]], PUBLISHED)


def _label_changes(old: pa.RecordBatch, new: pa.RecordBatch) -> pa.RecordBatch:
    def pairs(table: pa.RecordBatch, side: int) -> pa.RecordBatch:
        owners = table["labels"].value_parent_indices()
        users, labels = table["user"].take(owners).dictionary_encode(), table["labels"].flatten().dictionary_encode()
        return pa.record_batch({"user": users, "label": labels, "side": np.full(len(owners), side)})

    sums = group_by(concat([pairs(old, -1), pairs(new, 1)]), ["user", "label"], side="sum")
    changed = decoded(sums.filter(sums["side"].to_numpy() != 0))
    words = pc.if_else(pc.greater(changed["side"], 0), "gained", "lost")
    return pa.record_batch([changed["user"], changed["label"], words], CHANGES)


def _hashes_of(values: pa.Array) -> Array:
    """Gives 64 bits for each value of a column, however it is nested."""
    hashes: Array
    if pa.types.is_struct(values.type):
        hashes = np.zeros(len(values), np.uint64)
        for column in values.flatten():
            hashes = scrambled(hashes + np.uint64(1)) ^ _hashes_of(column)
    elif pa.types.is_list(values.type):
        offsets = offsets_of(values.value_lengths().to_numpy())
        places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        elements = scrambled(_hashes_of(values.flatten()) + places.astype(np.uint64))
        hashes = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(elements)]).take(offsets))
    elif pa.types.is_string(values.type):
        hashes = string_hashes(values)
    else:
        hashes = filled(values.view(pa.int64()), 0).to_numpy().view(np.uint64)
    return scrambled(hashes)


class Delivery(NamedTuple):
    """The work of writing one bucket's changes to MongoDB. Its two files wait in the staging folder."""

    number: int
    profiles: str
    gone_users: str


@dataclass
class ChangeMetrics:
    lost: Counter[str] = field(default_factory=Counter)  # How many users lose each label.
    label_files: list[str] = field(default_factory=list)  # Staged tables of CHANGES.
    deliveries: list[Delivery] = field(default_factory=list)

    def add(self, other: "ChangeMetrics") -> None:
        self.lost.update(other.lost)
        self.label_files += other.label_files
        self.deliveries += other.deliveries


def hold_back_for(reasons: Sequence[str]) -> None:
    if reasons:
        raise HeldBackError(
            f"The run is held back, and has changed neither the result nor MongoDB. {' '.join(reasons)} "
            "If that is right, `force` goes ahead."
        )


def lost_labels(before: dict[str, int], lost: Counter[str]) -> Iterator[str]:
    for label, users in before.items():
        if users >= _FEWEST_USERS_JUDGED and 2 * lost[label] > users:
            yield f"It would take the label {label} from {lost[label]:,} of its {users:,} users."


def emptied_days(before: Sequence[LedgerFile], after: Sequence[LedgerFile], window: Window | None) -> Iterator[str]:
    emptied = [day for day in days_of(before) - days_of(after) if not window or window.start <= day < window.end]
    if emptied:
        yield f"It would empty {len(emptied):,} day(s) that had records: {days_in_words(emptied)}."


def low_tag_rate(
    before: Sequence[LedgerFile], read: Sequence[LedgerFile], replaced: Sequence[LedgerFile]
) -> Iterator[str]:
    """Judges all the rows that were read, and then those that the files have gained, as a growing log hides them."""
    usual = total_of(before, "tagged") / max(total_of(before, "records"), 1)
    rows, tagged = total_of(read, "records"), total_of(read, "tagged")
    gained = rows - total_of(replaced, "records"), max(tagged - total_of(replaced, "tagged"), 0)
    for new_rows, new_tagged in ((rows, tagged), gained):
        if new_rows >= _FEWEST_ROWS_JUDGED and new_tagged < usual / 4 * new_rows:
            yield f"Only {new_tagged / new_rows:.1%} of {new_rows:,} new rows are tagged, where {usual:.1%} is usual."
            return


def days_in_words(days: Iterable[int], most_stretches: int = 10) -> str:
    stretches: list[list[int]] = []
    for day in sorted(days):
        if stretches and stretches[-1][-1] == day - 1:
            stretches[-1][1:] = [day]
        else:
            stretches.append([day])
    words = ", ".join(" to ".join(map(date_of, ends)) for ends in stretches[-most_stretches:])
    return words + " and earlier ones" * (len(stretches) > most_stretches)
