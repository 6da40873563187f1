"""Finding the users who have a profile in MongoDB and none in this run. The two sides meet in the exchange."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, flat
from beam_pipeline.transforms.exchange.pieces import rows_by_bucket


def users_batch(users: pa.Array, are_kept: bool) -> pa.RecordBatch:
    """A user is kept if this run has made a profile for them."""
    return pa.record_batch({"user": users, "is_kept": pa.repeat(are_kept, len(users))})


def gone_users(users: pa.RecordBatch) -> list[str]:
    gone: list[str] = users["user"].filter(pc.invert(users["is_kept"])).to_pylist()
    return gone


class UserSumming:
    """Tells the exchange how to cut those batches up. In their sum, a user is kept if any row says so."""

    def split(
        self, partial: pa.RecordBatch, buckets_of: Callable[[pa.Array], Array]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        for bucket, rows in rows_by_bucket(buckets_of(partial["user"])):
            yield bucket, partial.take(rows)

    def add_up(self, partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
        table = pa.Table.from_batches(partials).group_by("user", use_threads=False).aggregate([("is_kept", "any")])
        return pa.record_batch({"user": flat(table["user"]), "is_kept": flat(table["is_kept_any"])})
