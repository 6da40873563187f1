"""ReadRecords, the ReadBatches that it shares with the jobs, and ReadFromSequenceFile."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.core.ptransforms import Composite, Spread, SumMetrics, count, each_batch
from beam_pipeline.transforms.core.settings import flags_of
from beam_pipeline.transforms.records import work
from beam_pipeline.transforms.records.metrics import ReadMetrics, RejectLimit
from beam_pipeline.transforms.records.model import Record, Reject, records_in
from beam_pipeline.transforms.records.read import checked_columns, layout_of, read_item
from beam_pipeline.transforms.records.spec import InputSpec, Paths, absolute_paths
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.storage.changes import blaming_changes, changed, check_hadoop_checksums, has_grown, pinned
from beam_pipeline.transforms.storage.listing import list_files, notes_on_hidden_files

_WORKER_OPTIONS = ("direct_num_workers", "parallelism", "max_num_workers", "num_workers")


class ReadRecords(beam.PTransform):
    """Gives a `Record` for each row of files, folders or globs. A record's time is also its Beam timestamp.

    Args:
        paths: One or several, local or remote.
        batched: Give `pyarrow.RecordBatch`es, which cost a fraction of single records. They have no timestamp.
        with_rejects: Give a pair of collections, `(records, rejects)`. Otherwise a reject is only counted and logged.
        max_rejected: Fail past this many rejects, such as 500 or "5%". By default the limit is the commands': more
            than both 1% and 100, or all of a file. "100%" lifts it.
        settings: The command line's flags for the input, such as `text_field`, `user_field` and `encoding`.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        with_rejects: bool = False,
        batched: bool = False,
        max_rejected: float | str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        unknown = settings.keys() - {flag.name for flag in flags_of(InputSpec)}
        if unknown:
            raise TypeError(f"ReadRecords has no argument {min(unknown)!r}.")
        self._spec = InputSpec.of(paths, **settings)
        self._limit = RejectLimit() if max_rejected is None else RejectLimit.parse(str(max_rejected))
        self._batched = batched
        self._with_rejects = with_rejects

    def expand(self, start: beam.pvalue.PBegin) -> Any:
        batches, rejects, _ = _listing(start, self._spec.inputs, self._spec) | ReadBatches(self._spec, self._limit)
        if self._batched:
            records = batches | "Drop row hashes" >> each_batch(_without_row_hashes)
        else:
            records = batches | "Single records" >> beam.FlatMap(_single_records).with_output_types(Record)
        if self._with_rejects:
            return records, rejects
        _ = rejects | beam.Map(_log_reject)
        return records


class Read(NamedTuple):
    batches: beam.PCollection  # They have the column ROW_HASH.
    rejects: beam.PCollection
    totals: beam.PCollection  # One `Totals`, with the `ReadMetrics`. It comes only if the rejects are within the limit.


class ReadBatches(Composite):
    """Reads all the files of a collection of one `Listing`.

    Args:
        context: A collection of one `Context`. It joins each work item as a side input, and each batch carries it.
    """

    def __init__(self, spec: InputSpec, limit: RejectLimit, context: beam.PCollection | None = None) -> None:
        super().__init__()
        self._spec = spec
        self._limit = limit
        self._context = context

    def expand(self, listing: beam.PCollection) -> Read:
        items = listing | _SpreadWork(partial(layout_of, self._spec))
        read_step = beam.FlatMap(_read, self._spec, None if self._context is None else AsSingleton(self._context))
        read = items | "Read" >> read_step.with_outputs("rejects", "metrics", main="batches")
        read.batches.element_type = pa.RecordBatch
        read.rejects.element_type = Reject
        read.metrics.element_type = Any
        totals = read.metrics | beam.CombineGlobally(SumMetrics())
        check = beam.Map(_within_limit, self._limit, self._spec.input_format == "files")
        return Read(read.batches, read.rejects, totals | "Check rejects" >> check)


class ReadFromSequenceFile(beam.PTransform):
    """Gives the `(key, value)` pairs of SequenceFiles and MapFiles, reading large files in parallel.

    Text is `str` (`bytes` if it is not UTF-8), StringTuple a list, NullWritable None, and an unknown class raw `bytes`.
    So is Mahout's VectorWritable, unless `decode_vectors` makes it a `Vector`.
    """

    def __init__(self, paths: Paths, *, decode_vectors: bool = False) -> None:
        super().__init__()
        self._inputs = absolute_paths(paths)
        self._decode_vectors = decode_vectors

    def expand(self, start: beam.pvalue.PBegin) -> "beam.PCollection[tuple[Any, Any]]":
        items = _listing(start, self._inputs, None) | _SpreadWork(None)
        return items | "Read" >> beam.FlatMap(_read_pairs, self._decode_vectors)


class _SpreadWork(beam.PTransform):
    """Turns a listing into work items, each free to go to any worker. The cutting of large files is spread too."""

    def __init__(self, layout_of: Any) -> None:
        super().__init__()
        self._layout_of = layout_of

    def expand(self, listing: beam.PCollection) -> beam.PCollection:
        items = listing | "Pack" >> beam.FlatMap(work.work_items).with_output_types(Any)
        pieces = (
            items | "Spread packs" >> Spread() | "Cut" >> beam.FlatMap(work.cut, self._layout_of).with_output_types(Any)
        )
        return pieces | "Spread items" >> Spread()


def _listing(start: beam.pvalue.PBegin, inputs: Sequence[str], spec: InputSpec | None) -> beam.PCollection:
    options = start.pipeline.options.get_all_options()
    workers = max(int(options.get(name) or 1) for name in _WORKER_OPTIONS)
    return start | beam.Create([list(inputs)], reshuffle=False) | "List" >> beam.Map(_list, spec, workers)


def _list(inputs: list[str], spec: InputSpec | None, workers: int) -> Any:
    files = list(map(pinned, list_files(inputs, notices.tell)))
    for note in notes_on_hidden_files(inputs) if spec and spec.input_format == "files" else ():
        notices.tell(note)
    return work.Listing(files, workers, checked_columns(files, spec) if spec else ())


def _read(item: Any, spec: InputSpec, context: Any) -> Iterator[Any]:
    for output in read_item(item, spec, context):
        if isinstance(output, Reject):
            yield TaggedOutput("rejects", output)
        elif isinstance(output, ReadMetrics):
            count("records_read", output.records_read)
            count("records_rejected", output.rejected.total())
            yield TaggedOutput("metrics", output)
        elif len(output):
            yield output


def _without_row_hashes(batch: Any) -> Any:
    return batch.drop_columns([ROW_HASH])


def _single_records(batch: Any) -> Iterable[Any]:
    if "time" not in batch.schema.names:
        return (record for record in records_in(batch))  # `runtime_type_check` uses up any iterator but a generator.
    # A TimestampedValue would be simpler, but `runtime_type_check` takes it for the record.
    windows = (beam.window.GlobalWindow(),)
    return (
        record if instant is None else WindowedValue(record, Timestamp(micros=1000 * instant), windows)
        for record, instant in zip(records_in(batch), batch["time"].cast(pa.int64()).to_pylist(), strict=True)
    )


def _within_limit(totals: Any, limit: RejectLimit, documents: bool) -> Any:
    totals[ReadMetrics].check(documents)
    limit.check(totals[ReadMetrics], documents)
    return totals


def _log_reject(reject: Reject) -> None:
    logging.getLogger(__name__).warning("Rejected the row at %s:%d: %s", reject.source, reject.position, reject.reason)


def _read_pairs(item: Any, decode_vectors: bool) -> Iterator[tuple[Any, Any]]:
    for file, start, end, *_ in item.pieces:
        if file.size:
            with blaming_changes(file), storage.open_file(file.path) as stream:
                check_hadoop_checksums(file, start, end)
                read = 0
                for pair in SequenceFileReader(stream, file.path).pairs(start, end, decode_vectors):
                    read += 1
                    yield pair
            if has_grown(file):
                raise changed(file)
            count("records_read", read)
