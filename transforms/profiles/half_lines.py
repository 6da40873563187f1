"""The counts of a last line that has no line break, which may be only half written.

They stay in rows of their own, since a first or last time cannot be taken out of a sum again. In a batch of counts,
such a row names its log in the column LOG_COLUMN. A batch with no such row lacks that column.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, flat
from beam_pipeline.transforms.core.batches import HALF_LINE
from beam_pipeline.transforms.exchange.pieces import rows_by_bucket
from beam_pipeline.transforms.profiles.counts import Counts, CountSumming, end_to_end
from beam_pipeline.transforms.profiles.state import LOG_COLUMN
from beam_pipeline.transforms.profiles.usage import UsageCounter
from beam_pipeline.transforms.records.known_files import DIGEST_LENGTH
from beam_pipeline.transforms.records.times import TimeParser


def whole_lines(tagged: pa.RecordBatch) -> pa.RecordBatch:
    return tagged.filter(tagged[HALF_LINE].is_null()) if HALF_LINE in tagged.schema.names else tagged


def half_line_counts(tagged: pa.RecordBatch, time_parser: TimeParser) -> Iterator[pa.RecordBatch]:
    if HALF_LINE not in tagged.schema.names:
        return
    halves = tagged.filter(pc.and_(tagged[HALF_LINE].is_valid(), tagged["user"].is_valid()))
    if not len(halves):
        return
    # With the log's hash before the user, the counter keeps the logs apart.
    keys = pc.binary_join_element_wise(halves[HALF_LINE], halves["user"].cast(pa.string()), "")
    counter = UsageCounter(time_parser)
    counter.add(halves.set_column(halves.schema.names.index("user"), "user", keys))
    counts = counter.counts()
    row_keys = counts.users.take(counts.rows.users)
    user_ids, users = encode(pc.utf8_slice_codeunits(row_keys, DIGEST_LENGTH))
    batch = Counts(users, counts.sets, counts.rows._replace(users=user_ids)).to_batch()
    batch = batch.append_column(LOG_COLUMN, pc.utf8_slice_codeunits(row_keys, 0, DIGEST_LENGTH))
    yield batch.replace_schema_metadata(tagged.schema.metadata)


def with_logs_of(source: pa.RecordBatch, counts: Counts) -> pa.RecordBatch:
    """Gives the batch of counts that have the rows of `source`, with its half lines still marked."""
    batch = counts.to_batch()
    return batch.append_column(LOG_COLUMN, source[LOG_COLUMN]) if LOG_COLUMN in source.schema.names else batch


class SummingWholeLines(CountSumming):
    """Adds counts up, but for those of half lines, which follow the sums."""

    def split(
        self, partial: pa.RecordBatch, buckets_of: Callable[[pa.Array], Array]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        if LOG_COLUMN not in partial.schema.names:
            yield from super().split(partial, buckets_of)
            return
        counts = Counts.from_batch(partial)
        for bucket, rows in rows_by_bucket(buckets_of(counts.users).take(counts.rows.users)):
            yield bucket, counts.take(rows).to_batch().append_column(LOG_COLUMN, partial[LOG_COLUMN].take(rows))

    def add_up(self, partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
        halves: list[Counts] = []
        logs: list[pa.Array] = []

        def without_halves(partial: pa.RecordBatch) -> pa.RecordBatch:
            if LOG_COLUMN not in partial.schema.names:
                return partial
            counts = Counts.from_batch(partial)
            is_half = partial[LOG_COLUMN].is_valid().to_numpy(zero_copy_only=False)
            if is_half.any():
                halves.append(counts.take(np.flatnonzero(is_half)))
                logs.append(flat(partial[LOG_COLUMN].drop_null()).cast(pa.string()))
            return counts.take(np.flatnonzero(~is_half)).to_batch()

        sums = super().add_up(map(without_halves, partials))
        if not halves:
            return sums
        batch = end_to_end([Counts.from_batch(sums), *halves]).to_batch()
        return batch.append_column(LOG_COLUMN, pa.concat_arrays([pa.nulls(len(sums), pa.string()), *logs]))
