"""SumWithinBundles and SumByBucket."""

from collections.abc import Callable
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.core.metrics import Accumulator
from beam_pipeline.transforms.core.ptransforms import Composite, LargeObjectCoder
from beam_pipeline.transforms.exchange.shares import Combiner, add_up_bucket, is_relayed, pack, send, send_to_relays

# Holding more would find more repeats, and so send less, but it takes more memory.
_BYTES_HELD = 24 << 20
_NUMBERED_SHARE = beam.typehints.Tuple[int, Any]


class SumWithinBundles(beam.PTransform):
    """Turns batches into a few batches of partial sums for each bundle and window. These keep their context.

    The accumulator has an attribute `nbytes`, which is the memory that it holds.
    """

    def __init__(self, new_counter: Callable[[], Accumulator]) -> None:
        super().__init__()
        self._fn = _CountFn(new_counter)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.ParDo(self._fn).with_output_types(pa.RecordBatch)


class _Counting(NamedTuple):
    counter: Any
    place: Any  # The timestamp and the window of its first batch.
    metadata: Any


class _CountFn(beam.DoFn):
    def __init__(self, new_counter: Callable[[], Accumulator]) -> None:
        self._new_counter = new_counter

    def start_bundle(self) -> None:
        self._by_window: dict[Any, _Counting] = {}
        self._nbytes = 0

    def process(self, batch: Any, place: Any = beam.DoFn.WindowedValueParam) -> Any:
        windows = tuple(place.windows)
        if windows not in self._by_window:
            self._by_window[windows] = _Counting(self._new_counter(), place.with_value(None), batch.schema.metadata)
        counter = self._by_window[windows].counter
        before = counter.nbytes
        counter.add(batch)
        self._nbytes += counter.nbytes - before
        return self.finish_bundle() if self._nbytes >= _BYTES_HELD else None

    def finish_bundle(self) -> Any:
        held = self._by_window.values()
        self.start_bundle()
        return [
            place.with_value(partial.replace_schema_metadata(metadata))
            for counter, place, metadata in held
            for partial in counter.finish()
        ]


class Bucket(NamedTuple):
    """A table that has all the rows of one bucket of keys, with what the later steps must know of the run."""

    table: pa.RecordBatch
    scope: Any = None

    @property
    def nbytes(self) -> int:
        return int(self.table.get_total_buffer_size())


class _BucketBatchCoder(LargeObjectCoder):
    """It has a name of its own, so that a test can see whether a bucket leaves its stage."""


beam.coders.registry.register_coder(Bucket, _BucketBatchCoder)


class SumByBucket(Composite):
    """Turns one or more named collections of partial sums into a `Bucket` for each bucket of keys.

    Args:
        scope: A collection of one value, which every bucket gets. It is a side input of the adding.
        empty: A collection of one table with no rows, which carries the run's context. If it is given, even a bucket
            that gets no sums comes out.
    """

    def __init__(
        self, combiner: Combiner, scope: beam.PCollection | None = None, empty: beam.PCollection | None = None
    ) -> None:
        super().__init__()
        self._combiner = combiner
        self._scope = scope
        self._empty = empty

    def expand(self, partials: dict[str, beam.PCollection]) -> beam.PCollection:
        # The sending comes before the Flatten, so that runners fuse it with each branch.
        direct = []
        relayed = []
        for name, some in partials.items():
            sent = some | f"Send {name}" >> beam.FlatMap(_send, self._combiner.key).with_outputs(
                "relayed", main="direct"
            )
            sent.direct.element_type = sent.relayed.element_type = _NUMBERED_SHARE
            direct.append(sent.direct)
            relayed.append(sent.relayed)
        if all(some.windowing.is_default() for some in partials.values()):  # A trigger would fire twice in two hops.
            relays = relayed | "To relays" >> beam.Flatten() | "Meet at relays" >> beam.GroupByKey()
            direct.append(relays | "Relay" >> beam.FlatMap(_relay, self._combiner).with_output_types(_NUMBERED_SHARE))
        if self._empty is not None:
            direct.append(self._empty | "Call all buckets" >> beam.FlatMap(_to_all).with_output_types(_NUMBERED_SHARE))
        shares = direct[0] if len(direct) == 1 else direct | beam.Flatten()
        scope = None if self._scope is None else AsSingleton(self._scope)
        return (
            shares | beam.GroupByKey() | "Add up" >> beam.Map(_add_up, self._combiner, scope).with_output_types(Bucket)
        )


def _send(partial: Any, key: str) -> Any:
    if is_relayed(Context.of(partial)):
        return [TaggedOutput("relayed", share) for share in send_to_relays(partial, key)]
    return send(partial, key)


def _to_all(empty: Any) -> Any:
    return pack(((bucket, empty) for bucket in range(Context.of(empty).buckets)), None)


def _relay(group: Any, combiner: Any) -> Any:
    relay, shares = group
    return send(add_up_bucket(relay, shares, combiner), combiner.key)


def _add_up(group: Any, combiner: Any, scope: Any) -> Any:
    bucket, shares = group
    return Bucket(add_up_bucket(bucket, shares, combiner), scope)
