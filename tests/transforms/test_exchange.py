"""Partial sums that go by the staging folder."""

from collections import Counter

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.exchange import shares
from beam_pipeline.transforms.exchange.ptransforms import SumByBucket
from beam_pipeline.transforms.profiles.mongo import KEPT_BY_USER, gone_users, users_batch
from beam_pipeline.transforms.storage import LocalFileSystem
from tests.support.graphs import new_pipeline


@pytest.mark.parametrize("items", [4, 5, 16])
def test_the_requests_grow_with_the_items_and_not_with_their_square(items, tmp_path, monkeypatch):
    monkeypatch.setattr(shares, "FAN_OUT", 4)
    requests = Counter()
    for name in ("read_range", "create"):
        method = getattr(LocalFileSystem, name)
        monkeypatch.setattr(
            LocalFileSystem, name, lambda *a, name=name, method=method: (requests.update([name]), method(*a))[1]
        )
    # Every item has users of every bucket, which is the worst case. Item 0 keeps all but the last hundred.
    users = pa.array(map(str, range(1000)))
    context = Context(buckets=items, spill_folder=str(tmp_path))
    sent = [users_batch(users if item else users[:900], not item) for item in range(items)]
    sent = [context._replace(part=item).stamp(batch) for item, batch in enumerate(sent)]
    with new_pipeline() as p:
        buckets = {"users": p | beam.Create(sent, reshuffle=False)} | SumByBucket(KEPT_BY_USER)
        assert_that(buckets | beam.FlatMap(lambda bucket: gone_users(bucket.table)), equal_to(users[900:].to_pylist()))
    assert 0 < requests["read_range"] <= 2 * shares.FAN_OUT * items
    assert requests["create"] <= 2 * items + shares.FAN_OUT
