"""WriteRecords and WriteToSequenceFile."""

import os
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filebasedsink import FileBasedSink
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.ptransforms import GatherFn
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import RECORD_FORMATS, Writer
from beam_pipeline.transforms.outputs.jsontext import naming_bad_column
from beam_pipeline.transforms.outputs.pairs import Typed, pairs_of
from beam_pipeline.transforms.outputs.singles import as_batch_if_table, as_row, batch_of_rows, conformed
from beam_pipeline.transforms.records.model import COLUMN_TYPES
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.vectors import VECTOR
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter


class WriteRecords(beam.PTransform):
    """Writes what any transform here gives, rows of your own or batches, and gives the names of the files.

    Args:
        prefix: The files are `PREFIX-00000-of-00002.jsonl` and so on.
        format: `jsonl`, `parquet` or `csv`, each as the commands write it.
    """

    def __init__(self, prefix: str | os.PathLike[str], format: str = "jsonl") -> None:
        super().__init__()
        if format not in RECORD_FORMATS:
            raise PipelineError(f"`format` is {', '.join(RECORD_FORMATS)}, not {format!r}.")
        self._sink = _Sink(partial(_RecordShard, format), prefix, file_name_suffix=f".{format}")

    def expand(self, records: beam.PCollection) -> "beam.PCollection[str]":
        return _written(_GatherRowsFn(as_row, batch_of_rows).applied_to(records, pa.RecordBatch), self._sink)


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
        shard = partial(_SequenceShard, classes, Compression.parse(compression), dict(metadata or {}))
        self._sink = _SequenceSink(
            shard, file_path_prefix, num_shards=num_shards, shard_name_template=shard_name_template
        )

    def expand(self, pairs: beam.PCollection) -> "beam.PCollection[str]":
        return _written(pairs, self._sink)


def _written(elements: beam.PCollection, sink: FileBasedSink) -> "beam.PCollection[str]":
    names = elements | beam.io.Write(sink)
    # Beam's last step gives timestamped names, which fail its own hint under `runtime_type_check`.
    names.producer.transform.with_output_types(Any)
    return names


class _Sink(FileBasedSink):
    def __init__(self, new_shard: Callable[[BinaryIO], Any], prefix: str | os.PathLike[str], **naming: Any) -> None:
        super().__init__(storage.absolute(prefix), None, compression_type=CompressionTypes.UNCOMPRESSED, **naming)
        self.new_shard = new_shard

    def open(self, temp_path: str) -> Any:
        return self.new_shard(super().open(temp_path))

    def write_record(self, shard: Any, element: Any) -> None:
        shard.append(element)


class _RecordShard:
    """The writer waits for the first batch, which has the schema."""

    def __init__(self, format: str, stream: BinaryIO) -> None:
        self._format = format
        self._stream = stream
        self._writer: Writer | None = None

    def _start(self, schema: pa.Schema) -> Writer:
        # A column that has been all None so far is taken for text.
        self._schema = pa.schema(
            [field.with_type(pa.string()) if field.type == pa.null() else field for field in schema]
        )
        self._writer = RECORD_FORMATS[self._format](self._stream, self._schema)
        return self._writer

    def append(self, batch: pa.RecordBatch) -> None:
        writer = self._writer or self._start(batch.schema)
        if len(batch):
            with naming_bad_column(batch):
                writer.write(batch if self._format == "jsonl" else conformed(batch, self._schema))

    def close(self) -> None:
        (self._writer or self._start(pa.schema(COLUMN_TYPES))).finish()
        self._stream.close()


class _SequenceSink(_Sink):
    def finalize_write(self, folder: str, paths: Iterable[str], unused: Any) -> Any:
        """A shard that got no pair has no types to go by, so it takes the classes of one that did."""
        paths = sorted(paths)
        headers = {path: _header_of(path) for path in paths if FileSystems.exists(path)}
        model = next((header for header, is_empty in headers.values() if not is_empty), None)
        for path, (header, is_empty) in headers.items():
            if model and is_empty and (header.key_class, header.value_class) != (model.key_class, model.value_class):
                FileSystems.delete([path])
                with FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as stream:
                    stream.write(model.to_bytes())
        return super().finalize_write(folder, paths, unused)


def _header_of(path: str) -> tuple[Header, bool]:
    """Returns a file's header, and whether the file has nothing else."""
    with FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as stream:
        return Header.read(stream), not stream.read(1)


def _class_for(value: Any) -> str:
    return value.java_class if isinstance(value, Typed) else writables.class_for(value)


class _SequenceShard:
    """The header waits for the first pair, whose types may decide the classes."""

    def __init__(self, classes: list[str | None], compression: Compression, metadata: dict[str, str], stream: BinaryIO):
        self._stream = stream
        self._stated = classes
        self._format = compression, metadata
        self._writer: SequenceFileWriter | None = None

    def _start(self, *example: Any) -> SequenceFileWriter:
        self._classes = [stated or _class_for(value) for stated, value in zip(self._stated, example, strict=True)]
        self._encode_key, self._encode_value = (writables.writable(java).encode for java in self._classes)
        self._writer = SequenceFileWriter(self._stream, self._classes[0], self._classes[1], *self._format)
        return self._writer

    def append(self, element: Any) -> None:
        for key, value in pairs_of(element):
            self._append_pair(key, value)

    def _append_pair(self, key: Any, value: Any) -> None:
        writer = self._writer or self._start(key, value)
        if isinstance(value, Typed):
            if value.java_class == VECTOR != self._classes[1]:
                raise PipelineError(f"A vector is written as {VECTOR}, and this file's values are {self._classes[1]}.")
            value = value.value
        try:
            serialized = self._encode_key(key), self._encode_value(value)
        except (TypeError, AttributeError, OverflowError, struct.error) as error:
            kinds = f"({type(key).__name__}, {type(value).__name__})"
            raise PipelineError(
                f"A pair of {kinds} cannot be written as <{', '.join(self._classes)}>: {error}."
            ) from None
        writer.append(*serialized)

    def close(self) -> None:
        (self._writer or self._start("", "")).finish()
        self._stream.close()
