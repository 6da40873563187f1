"""WriteRecords and WriteToSequenceFile."""

import os
import random
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.windowed_value import WindowedValue

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.ptransforms import GatherFn
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import RECORD_FORMATS
from beam_pipeline.transforms.outputs.shards import USUAL_TEMPLATE, RecordShard, SequenceShard, Shard, ShardedFiles
from beam_pipeline.transforms.outputs.singles import as_batch_if_table, as_row, batch_of_rows
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.writer import Compression


class WriteRecords(beam.PTransform):
    """Writes what any transform here gives, rows of your own or batches, and gives the names of the files.

    They replace all that an earlier run wrote under the prefix. On a stream, each window gets files of its own, whose
    names have its start and its end.

    Args:
        prefix: The files are `PREFIX-00000-of-00002.jsonl` and so on.
        format: `jsonl`, `parquet` or `csv`, each as the commands write it.
    """

    def __init__(self, prefix: str | os.PathLike[str], format: str = "jsonl") -> None:
        super().__init__()
        if format not in RECORD_FORMATS:
            raise PipelineError(f"`format` is {', '.join(RECORD_FORMATS)}, not {format!r}.")
        self._files = ShardedFiles(partial(RecordShard, format), storage.absolute(prefix), f".{format}")

    def expand(self, records: beam.PCollection) -> "beam.PCollection[str]":
        return _GatherRowsFn(as_row, batch_of_rows).applied_to(records, pa.RecordBatch) | _WriteShards(self._files)


class _GatherRowsFn(GatherFn):
    def process(self, element: Any, side_input: Any, place: Any = beam.DoFn.WindowedValueParam) -> Any:
        return super().process(as_batch_if_table(element), side_input, place)


class WriteToSequenceFile(beam.PTransform):
    """Writes `(key, value)` pairs to `PREFIX-00000-of-00002` and so on, and gives the names of the files.

    It also takes records of only an id and a text, tokens, vectors and a `Dictionary`, in Mahout's classes.
    A class is `Text`, `Long`, `StringTuple` and the like, or a full Java name, whose values are then raw bytes.
    Left out, the classes follow the Python types: str, bytes, int (Long), float (Double), bool, None and list.
    `compression` is `none`, a codec (in blocks) or `record:CODEC`.
    """

    def __init__(
        self,
        file_path_prefix: str | os.PathLike[str],
        key_class: str | None = None,
        value_class: str | None = None,
        *,
        compression: str = "none",
        metadata: Mapping[str, str] | None = None,
        num_shards: int = 0,
        shard_name_template: str | None = None,
    ) -> None:
        super().__init__()
        classes = [name and writables.java_class_of(name) for name in (key_class, value_class)]
        shard = partial(SequenceShard, classes, Compression.parse(compression), dict(metadata or {}))
        template = USUAL_TEMPLATE if shard_name_template is None else shard_name_template
        count = num_shards if "S" in template else 1  # Files with no number would replace each other.
        self._files = ShardedFiles(shard, storage.absolute(file_path_prefix), "", template, count)

    def expand(self, pairs: beam.PCollection) -> "beam.PCollection[str]":
        return pairs | _WriteShards(self._files)


class _WriteShards(beam.PTransform):
    """Writes the elements to files, and gives their names.

    Beam's own sinks give the writing step a side input. That starts a stage, whose input Flink holds in memory.
    """

    def __init__(self, files: ShardedFiles) -> None:
        super().__init__()
        self._files = files

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        files = self._files
        is_stream = not elements.is_bounded
        if not is_stream and not elements.windowing.is_default():
            one_window = beam.WindowInto(beam.window.GlobalWindows())
            elements |= "All windows" >> one_window.with_output_types(elements.element_type)
        if files.count:
            dealt = elements | "Deal out" >> beam.ParDo(_DealOutFn(files.count)).with_output_types(tuple[int, Any])
            drafts = dealt | beam.GroupByKey() | "Write" >> beam.Map(_write_draft, files)
        else:
            drafts = elements | "Write" >> beam.ParDo(_WriteDraftsFn(files)).with_output_types(str)
        if is_stream:
            keyed = drafts | "Key" >> beam.Map(lambda path: (0, path)).with_output_types(tuple[int, str])
            return keyed | "Gather" >> beam.GroupByKey() | "Publish" >> beam.FlatMap(_publish_window, files)
        return drafts | "Gather" >> beam.combiners.ToList() | "Publish" >> beam.FlatMap(_publish, files)


class _DealOutFn(beam.DoFn):
    def __init__(self, count: int) -> None:
        self._count = count

    def start_bundle(self) -> None:
        self._turn = random.randrange(self._count)

    def process(self, element: Any) -> Any:
        self._turn += 1
        yield self._turn % self._count, element


class _WriteDraftsFn(beam.DoFn):
    """Writes a file for each bundle and window, and gives its path."""

    def __init__(self, files: ShardedFiles) -> None:
        self._files = files

    def start_bundle(self) -> None:
        self._open: dict[Any, tuple[str, Shard]] = {}

    def process(self, element: Any, window: Any = beam.DoFn.WindowParam) -> None:
        if window not in self._open:
            self._open[window] = self._files.start_draft()
        self._open[window][1].append(element)

    def finish_bundle(self) -> Any:
        for window, (path, shard) in self._open.items():
            shard.close()
            yield WindowedValue(path, window.max_timestamp(), [window])


def _write_draft(group: Any, files: ShardedFiles) -> str:
    _, elements = group
    path, shard = files.start_draft()
    for element in elements:
        shard.append(element)
    shard.close()
    return path


def _publish(drafts: Any, files: ShardedFiles) -> Iterable[str]:
    return files.publish(drafts)


def _publish_window(
    group: Any, files: ShardedFiles, window: Any = beam.DoFn.WindowParam, pane: Any = beam.DoFn.PaneInfoParam
) -> Iterable[str]:
    edges = [] if isinstance(window, beam.window.GlobalWindow) else [window.start, window.end]
    parts = [edge.to_utc_datetime().isoformat().replace("-", "").replace(":", "") + "Z" for edge in edges]
    if pane.index > 0 or not edges:
        parts.append(f"pane{max(pane.index, 0)}")
    return files.publish(group[1], "-" + "-".join(parts))
