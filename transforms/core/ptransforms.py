"""The Beam that every subject's transforms are made of."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.utils.windowed_value import WindowedValue

from beam_pipeline.transforms.core.batches import batch_from_bytes, batch_to_bytes
from beam_pipeline.transforms.core.metrics import Accumulator, Totals

# Single records are gathered until they have about this many characters.
_GATHERED_SIZE = 500_000
_SIZE_OF_EMPTY_RECORD = 30


def count(name: str, amount: int = 1) -> None:
    """Beam's counters are for dashboards: a retry inflates them. The exact totals are in summary.json."""
    beam.metrics.Metrics.counter("beam_pipeline", name).inc(amount)


class BatchCoder(beam.coders.Coder):
    """Encodes batches for runners that carry them from one step to the next outside Python, as Flink does."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return batch_to_bytes(batch)

    def decode(self, data: bytes) -> pa.RecordBatch:
        return batch_from_bytes(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return int(batch.get_total_buffer_size())


beam.coders.registry.register_coder(pa.RecordBatch, BatchCoder)


class LargeObjectCoder(beam.coders.Coder):
    """Pickles an object that knows its own `nbytes`.

    Beam measures the first elements of every step, even between fused steps. With no estimate, it would encode them.
    """

    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, data: bytes) -> Any:
        return pickle.loads(data)

    def estimate_size(self, value: Any) -> int:
        return int(value.nbytes)


def type_in_kind(elements: beam.PCollection, single_type: Any) -> Any:
    """Gives the type hint of an answer to these elements: batches for batches, and otherwise the single type."""
    return pa.RecordBatch if elements.element_type is pa.RecordBatch else single_type


def each_batch(function: Callable[..., Any], *arguments: Any) -> beam.PTransform:
    """Makes a step that gives a batch for each element. Its type hint is what gives the batches their compact coder."""
    return beam.Map(function, *arguments).with_output_types(pa.RecordBatch)


class Composite(beam.PTransform):
    """A transform that takes or gives several collections. Beam would warn of their container as a type hint."""

    def default_type_hints(self) -> Any:
        return IOTypeHints.empty()


class Derived:
    """Remembers what a step has made of each collection, so that several transforms can share one such step."""

    def __init__(self) -> None:
        # The pipeline keeps both collections alive. So an entry goes with it, before its key can be used again.
        self._by_source: WeakValueDictionary[int, beam.PCollection] = WeakValueDictionary()

    def once(self, source: beam.PCollection, make: Callable[[], beam.PCollection]) -> beam.PCollection:
        derived = self._by_source.get(id(source))
        if derived is None:
            derived = self._by_source[id(source)] = make()
        return derived


class _Gathered(NamedTuple):
    """The single elements that share a side input. Each window may have one of its own."""

    held: list[Any]
    places: list[WindowedValue]
    side_input: Any


class BatchingFn(beam.DoFn):
    """Works on batches. Single elements are gathered first, and their answers keep their timestamps and windows."""

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterable[Any]:
        yield batch

    def prepare(self, element: Any) -> tuple[Any, int]:
        """Gives what to hold of a single element, and about how many characters that is."""
        raise NotImplementedError

    def on_singles(self, held: list[Any], places: list[WindowedValue], side_input: Any) -> Iterable[WindowedValue]:
        """Answers the elements that were held. `places` has the timestamp and the window of each."""
        raise NotImplementedError

    def applied_to(self, elements: beam.PCollection, output_type: Any, side_input: Any = None) -> beam.PCollection:
        if not isinstance(elements.windowing.windowfn, GlobalWindows):
            # Beam repeats what we give once for each window of the element in hand, even if it answers another.
            elements |= "One window each" >> beam.Map(_in_one_window).with_output_types(elements.element_type)
        return elements | beam.ParDo(self, side_input).with_output_types(output_type)

    def start_bundle(self) -> None:
        self._groups: dict[int, _Gathered] = {}
        self._size = 0

    def process(self, element: Any, side_input: Any, place: Any = beam.DoFn.WindowedValueParam) -> Any:
        if isinstance(element, pa.RecordBatch):
            return self.on_batch(element, side_input)
        group = self._groups.get(id(side_input))
        if group is None:
            group = self._groups[id(side_input)] = _Gathered([], [], side_input)
        held, places, _ = group
        prepared, size = self.prepare(element)
        held.append(prepared)
        # Neighbours mostly share a place. Keeping one for them all spares the garbage collector much of its work.
        places.append(places[-1] if places and _is_same_place(places[-1], place) else place)
        self._size += size + _SIZE_OF_EMPTY_RECORD
        return self.finish_bundle() if self._size >= _GATHERED_SIZE else None

    def finish_bundle(self) -> Any:
        groups = self._groups
        self._groups = {}
        self._size = 0
        # It must be a generator: under `runtime_type_check`, Beam uses up any other iterator.
        return (answer for group in groups.values() for answer in self.on_singles(*group))


def _is_same_place(first: WindowedValue, second: WindowedValue) -> bool:
    return bool(
        first.timestamp_micros == second.timestamp_micros
        and first.windows is second.windows
        and first.pane_info is second.pane_info
    )


def _in_one_window(element: Any, window: Any = beam.DoFn.WindowParam) -> Any:
    return element


class GatherFn(BatchingFn):
    """Lets batches through, and makes a batch of the single elements of each window."""

    def __init__(self, prepare: Callable[[Any], tuple[Any, int]], to_batch: Callable[[list[Any]], Any]) -> None:
        self.prepare = prepare  # type: ignore[method-assign, assignment]
        self._to_batch = to_batch

    def on_singles(self, held: list[Any], places: list[WindowedValue], side_input: Any) -> Iterator[WindowedValue]:
        if isinstance(places[0].windows[0], beam.window.GlobalWindow):
            yield places[-1].with_value(self._to_batch(held))
            return
        by_window: dict[Any, list[Any]] = defaultdict(list)
        last_place: dict[Any, WindowedValue] = {}
        for element, place in zip(held, places, strict=True):
            by_window[place.windows[0]].append(element)
            last_place[place.windows[0]] = place
        for window, elements in by_window.items():
            yield last_place[window].with_value(self._to_batch(elements))


class FoldBundle(beam.PTransform):
    """Gives the elements of each bundle to an accumulator of its own, and gives on the metrics that it ends with."""

    def __init__(self, new_accumulator: Callable[[], Accumulator]) -> None:
        super().__init__()
        self._fn = _FoldBundleFn(new_accumulator)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | beam.ParDo(self._fn)


class _FoldBundleFn(beam.DoFn):
    def __init__(self, new_accumulator: Callable[[], Accumulator]) -> None:
        self._new_accumulator = new_accumulator

    def start_bundle(self) -> None:
        self._accumulator = self._new_accumulator()

    def process(self, element: Any) -> Any:
        self._accumulator.add(element)

    def finish_bundle(self) -> Any:
        metrics = [GlobalWindows.windowed_value(some) for some in self._accumulator.finish()]
        del self._accumulator  # Beam keeps a DoFn for later bundles, and it should hold no memory meanwhile.
        return metrics


class SumBundle(FoldBundle):
    """Adds large metrics up before they leave their worker. A runner would otherwise hold those of every work item."""

    def __init__(self) -> None:
        super().__init__(Totals)


class SumMetrics(beam.CombineFn):
    """Adds metrics of any kinds up into one `Totals`."""

    def create_accumulator(self) -> Any:
        return Totals()

    def add_input(self, totals: Any, metrics: Any) -> Any:
        totals.add(metrics)
        return totals

    def merge_accumulators(self, partial_totals: Iterable[Any]) -> Any:
        return self.add_inputs(Totals(), partial_totals)

    def extract_output(self, totals: Any) -> Any:
        return totals


class Spread(beam.PTransform):
    """Frees each work item to go to any worker. Each has a `number` of its own.

    It groups by key where Reshuffle would do: Reshuffle's random keys collide, and some runners drop it.
    """

    def expand(self, items: beam.PCollection) -> beam.PCollection:
        numbered = items | "Number" >> beam.Map(lambda item: (item.number, item)).with_output_types(tuple[int, Any])
        return numbered | beam.GroupByKey() | "Unwrap" >> beam.FlatMap(lambda group: group[1])
