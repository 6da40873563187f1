"""SumWithinBundles and SumByBucket."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput

from beam_pipeline.transforms.core.batches import labelled
from beam_pipeline.transforms.core.ptransforms import Composite, each_batch, labels_from
from beam_pipeline.transforms.exchange.pieces import Exchange, Summing, add_up_bucket, send, send_to_relays

# Holding more would find more repeats, and so send less, but it takes more memory.
_BYTES_HELD = 24 << 20
_NUMBERED_PIECE = beam.typehints.Tuple[int, Any]


class Counter(Protocol):
    """Takes batches, and gives their partial sums as one batch."""

    @property
    def nbytes(self) -> int:
        """This is the memory that it holds."""

    def add(self, batch: pa.RecordBatch) -> None: ...

    def partial_sums(self) -> pa.RecordBatch: ...


class SumWithinBundles(beam.PTransform):
    """Turns batches into a few batches of partial sums for each bundle and window. These keep the batches' labels."""

    def __init__(self, new_counter: Callable[[], Counter]) -> None:
        super().__init__()
        self._fn = _CountFn(new_counter)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.ParDo(self._fn).with_output_types(pa.RecordBatch)


class _Counting(NamedTuple):
    counter: Counter
    place: Any  # The timestamp and the window of its first batch.
    metadata: Any


class _CountFn(beam.DoFn):
    def __init__(self, new_counter: Callable[[], Counter]) -> None:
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
            place.with_value(counter.partial_sums().replace_schema_metadata(metadata))
            for counter, place, metadata in held
        ]


class SumByBucket(Composite):
    """Turns one or more named collections of partial sums into one batch for each bucket of keys.

    Args:
        summing: It cuts the partial sums up, and adds the pieces up.
        labels: A collection of one tuple of labels. It is a side input of the adding, and each result carries them.
    """

    def __init__(self, summing: Summing, labels: beam.PCollection | None = None) -> None:
        super().__init__()
        self._summing = summing
        self._labels = labels

    def expand(self, partials: dict[str, beam.PCollection]) -> beam.PCollection:
        # The sending comes before the Flatten, so that runners fuse it with each branch.
        direct = []
        relayed = []
        for name, some in partials.items():
            sent = some | f"Send {name}" >> beam.FlatMap(_send, self._summing).with_outputs("relayed", main="direct")
            sent.direct.element_type = sent.relayed.element_type = _NUMBERED_PIECE
            direct.append(sent.direct)
            relayed.append(sent.relayed)
        if all(some.windowing.is_default() for some in partials.values()):  # A trigger would fire twice in two hops.
            relays = relayed | "To relays" >> beam.Flatten() | "Meet at relays" >> beam.GroupByKey()
            direct.append(relays | "Relay" >> beam.FlatMap(_relay, self._summing).with_output_types(_NUMBERED_PIECE))
        pieces = direct[0] if len(direct) == 1 else direct | beam.Flatten()
        return pieces | beam.GroupByKey() | "Add up" >> each_batch(_add_up, self._summing, labels_from(self._labels))


def _send(partial: Any, summing: Any) -> Any:
    if Exchange.of(partial).is_relayed:
        return [TaggedOutput("relayed", piece) for piece in send_to_relays(partial, summing)]
    return send(partial, summing)


def _relay(group: Any, summing: Any) -> Any:
    relay, pieces = group
    return send(add_up_bucket(relay, pieces, summing), summing)


def _add_up(group: Any, summing: Any, labels: Any) -> Any:
    bucket, pieces = group
    return labelled(add_up_bucket(bucket, pieces, summing), labels)
