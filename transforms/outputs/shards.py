"""The files of the library's writers. Each is written under a hidden name, and gets its own once all are whole."""

import glob
import re
import struct
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import RECORD_FORMATS, Writer
from beam_pipeline.transforms.outputs.jsontext import naming_bad_column
from beam_pipeline.transforms.outputs.pairs import Typed, pairs_of
from beam_pipeline.transforms.outputs.singles import conformed
from beam_pipeline.transforms.records.model import COLUMN_TYPES
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.vectors import VECTOR
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter

USUAL_TEMPLATE = "-SSSSS-of-NNNNN"
_NUMBER_IN_TEMPLATE = re.compile("S+|N+")


class Shard(Protocol):
    """Writes elements to one stream."""

    def append(self, element: Any) -> None: ...

    def close(self, sibling: str | None = None) -> None:
        """Ends the file. If it got no element, it may take its types from the finished file at `sibling`."""


@dataclass(frozen=True)
class ShardedFiles:
    """The files `PREFIX-00000-of-00002.jsonl` and so on. In the template, S is a file's number and N their count."""

    new_shard: Callable[[BinaryIO], Shard]
    prefix: str
    suffix: str = ""
    template: str = USUAL_TEMPLATE
    count: int = 0  # With 0, there is a file for each bundle.
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def _draft_prefix(self) -> str:
        folder, _, name = self.prefix.rpartition("/")
        return f"{folder}/.{name}.{self.run}."

    def start_draft(self) -> tuple[str, Shard]:
        """Gives the hidden path of a new file, and its writer."""
        path = self._draft_prefix + uuid.uuid4().hex
        return path, self.new_shard(storage.create_file(path))

    def publish(self, drafts: Iterable[str], window: str = "") -> list[str]:
        """Gives the drafts their names, deletes the files of an earlier run, and returns the names.

        It can be repeated after a failure. `window` goes into the names, so that a stream's windows stay apart.
        """
        drafts = sorted(drafts)
        prefix = self.prefix + window
        count = max(len(drafts), self.count, 1)
        names = [prefix + _numbered(self.template, number, count) + self.suffix for number in range(count)]
        system = storage.file_system(prefix)
        system.move(drafts, names[: len(drafts)])
        for name in names[len(drafts) :]:
            self.new_shard(storage.create_file(name)).close(names[0] if drafts else None)

        any_numbers = _NUMBER_IN_TEMPLATE.sub(lambda letters: "[0-9]+", re.escape(self.template))
        is_shard = re.compile(re.escape(prefix) + any_numbers + re.escape(self.suffix)).fullmatch
        system.delete(sorted(set(filter(is_shard, _paths_starting_with(prefix))) - set(names)))
        if not window:  # Other windows may still be writing. Without windows, these are from failed attempts.
            system.delete(_paths_starting_with(self._draft_prefix))
        return names


def _numbered(template: str, number: int, count: int) -> str:
    return _NUMBER_IN_TEMPLATE.sub(lambda run: str(number if "S" in run[0] else count).zfill(len(run[0])), template)


def _paths_starting_with(prefix: str) -> Sequence[str]:
    folder, _, name = prefix.rpartition("/")
    return [match.path for match in storage.file_system(prefix).glob(folder or "/", glob.escape(name) + "*")]


class RecordShard:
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

    def close(self, sibling: str | None = None) -> None:
        (self._writer or self._start(pa.schema(COLUMN_TYPES))).finish()
        self._stream.close()


def _class_for(value: Any) -> str:
    return value.java_class if isinstance(value, Typed) else writables.class_for(value)


class SequenceShard:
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

    def close(self, sibling: str | None = None) -> None:
        if sibling and not self._writer:
            with storage.open_file(sibling) as model:
                self._stream.write(Header.read(model).to_bytes())
        else:
            (self._writer or self._start("", "")).finish()
        self._stream.close()
