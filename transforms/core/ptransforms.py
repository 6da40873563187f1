"""The Beam that every subject's transforms are made of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from beam_pipeline.transforms.core.batches import batch_from_bytes, batch_to_bytes
from beam_pipeline.transforms.core.metrics import Collector, Totals

# Single records are gathered until they have about this many characters.
_GATHERED_SIZE = 500_000


def count(name: str, amount: int = 1) -> None:
    """Beam's counters are for dashboards: a retry inflates them. The exact totals are in summary.json."""
    beam.metrics.Metrics.counter("beam_pipeline", name).inc(amount)


class BatchCoder(beam.coders.Coder):
    """For runners that carry batches from one step to the next outside Python, as Flink does."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return batch_to_bytes(batch)

    def decode(self, data: bytes) -> pa.RecordBatch:
        return batch_from_bytes(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return int(batch.get_total_buffer_size())


beam.coders.registry.register_coder(pa.RecordBatch, BatchCoder)


def type_in_kind(elements: beam.PCollection, single_type: Any) -> Any:
    """The type hint of an answer to these elements."""
    return pa.RecordBatch if elements.element_type is pa.RecordBatch else single_type


class BatchingFn(beam.DoFn):
    """Works on batches. Single elements are gathered first, and their answers keep their timestamps and windows."""

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterable[Any]:
        yield batch

    def prepare(self, element: Any) -> tuple[Any, int]:
        """What to hold of a single element, and about how many characters that is."""
        raise NotImplementedError

    def on_singles(self, held: list[Any], places: list[WindowedValue], side_input: Any) -> Iterable[WindowedValue]:
        """`places` has the timestamp and the window of each element that was held."""
        raise NotImplementedError

    def applied_to(self, elements: beam.PCollection, output_type: Any, side_input: Any = None) -> beam.PCollection:
        if not isinstance(elements.windowing.windowfn, GlobalWindows):
            # Beam repeats what we give once for each window of the element in hand, even if it answers another.
            elements |= "One window each" >> beam.Map(_in_one_window).with_output_types(elements.element_type)
        return elements | beam.ParDo(self, side_input).with_output_types(output_type)

    def start_bundle(self) -> None:
        self._groups: dict[int, tuple[list[Any], list[WindowedValue], Any]] = {}
        self._size = 0

    def process(self, element: Any, side_input: Any, place: Any = beam.DoFn.WindowedValueParam) -> Any:
        if isinstance(element, pa.RecordBatch):
            return self.on_batch(element, side_input)
        # Each window may have a side input of its own.
        held, places, _ = self._groups.get(id(side_input)) or self._groups.setdefault(
            id(side_input), ([], [], side_input)
        )
        prepared, size = self.prepare(element)
        held.append(prepared)
        # Neighbours mostly share a place. Keeping one for them all spares the garbage collector much of its work.
        last = places[-1] if places else None
        is_shared = (
            last is not None and last.timestamp_micros == place.timestamp_micros and last.windows is place.windows
        )
        places.append(last if is_shared and last.pane_info is place.pane_info else place)  # type: ignore[union-attr]
        self._size += size + 30
        return self.finish_bundle() if self._size >= _GATHERED_SIZE else None

    def finish_bundle(self) -> Any:
        groups, self._groups, self._size = self._groups, {}, 0
        # It must be a generator: under `runtime_type_check`, Beam uses up any other iterator.
        return (answer for group in groups.values() for answer in self.on_singles(*group))


def _in_one_window(element: Any, window: Any = beam.DoFn.WindowParam) -> Any:
    return element


class GatherFn(BatchingFn):
    """Lets batches through, and makes a batch of the single elements of each window."""

    def __init__(self, prepare: Callable[[Any], tuple[Any, int]], to_batch: Callable[[list[Any]], Any]) -> None:
        self.prepare, self._to_batch = prepare, to_batch  # type: ignore[method-assign, assignment]

    def on_singles(self, held: list[Any], places: list[WindowedValue], side_input: Any) -> Iterator[WindowedValue]:
        by_window: dict[Any, list[Any]] = defaultdict(list)
        last_place: dict[Any, WindowedValue] = {}
        if isinstance(places[0].windows[0], beam.window.GlobalWindow):
            by_window[None], last_place[None] = held, places[-1]
        else:
            for element, place in zip(held, places, strict=True):
                by_window[place.windows[0]].append(element)
                last_place[place.windows[0]] = place
        for window, elements in by_window.items():
            yield last_place[window].with_value(self._to_batch(elements))


class Collect(beam.PTransform):
    """Gives the elements of each bundle to a collector of its own, and gives on the collector's metrics."""

    def __init__(self, new_collector: Callable[[], Collector]) -> None:
        super().__init__()
        self._fn = _CollectFn(new_collector)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | beam.ParDo(self._fn)


class _CollectFn(beam.DoFn):
    def __init__(self, new_collector: Callable[[], Collector]) -> None:
        self._new_collector = new_collector

    def start_bundle(self) -> None:
        self._collector = self._new_collector()

    def process(self, element: Any) -> Any:
        self._collector.add(element)

    def finish_bundle(self) -> Any:
        return list(map(GlobalWindows.windowed_value, self._collector.finish()))


class SumMetrics(beam.CombineFn):
    def create_accumulator(self) -> Any:
        return Totals()

    def add_input(self, totals: Any, metrics: Any) -> Any:
        totals.add(metrics)
        return totals

    def merge_accumulators(self, partial_totals: Iterable[Any]) -> Any:
        return self.add_inputs(Totals(), partial_totals)

    def extract_output(self, totals: Any) -> Any:
        return totals


def spread(items: beam.PCollection, what: str) -> beam.PCollection:
    """Frees each item to go to any worker. Each has a `number` of its own."""
    numbered = items | f"Number {what}" >> beam.Map(lambda item: (item.number, item)).with_output_types(tuple[int, Any])
    return numbered | f"Spread {what}" >> beam.GroupByKey() | f"Unwrap {what}" >> beam.FlatMap(lambda group: group[1])
