"""What a format must offer, and how a file's format is chosen."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.formats import CONTAINERS, FORMATS
from beam_pipeline.transforms.records.known_files import Ends
from beam_pipeline.transforms.records.partitions import folder_values
from beam_pipeline.transforms.records.rows import Fields, Lines, Rows
from beam_pipeline.transforms.records.spec import InputSpec, first_step
from beam_pipeline.transforms.records.text.streams import ARCHIVE_EXTENSIONS, archive_codec, is_wide
from beam_pipeline.transforms.records.text.textfile import Breaks, RawBlock, TextFile, line_breaks
from beam_pipeline.transforms.records.text.w3c import W3cLog

Parser = Callable[[Lines], Fields]
Opener = Callable[[BinaryIO, str, InputSpec], "Format"]
_HEAD_BYTES = 512
_BINARY_NAME = re.compile(r"(?i)\.(gz|gzip|bz2|xz|zstd?|zip|xlsx|parquet|seq)$")


class Format:
    """One open input file."""

    has_keys = False  # If true, each record has a field `key`, which is its id unless another is named.
    follows_paths_into_texts = False  # If false, `inner_json` does that for the format.
    holds_files = False  # If true, each member takes the values of its own partition folders.
    is_checking = False  # If true, a field that the first rows lack is an error.
    unpacked: Ends | None = None  # The fingerprint of a compressed file's content, once it has been read.

    def __init__(self, stream: BinaryIO, path: str, spec: InputSpec) -> None:
        self.stream = stream
        self.path = path
        self.spec = spec
        self.head = _head(stream)
        self.planned = range(sys.maxsize)  # The bytes that the run is to read. A record starts at the first.
        self.notes: list[str] = []

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        """Yields the rows between these offsets in blocks, with their fields. Pieces that adjoin give each row once."""
        raise NotImplementedError

    def can_be_cut(self) -> bool:
        """Says whether the file can be read in pieces, which may then start at any offset."""
        return True

    def cuts(self, wanted: list[int]) -> list[int]:
        """Returns the wanted offsets, or at most as many others that share the file out more evenly."""
        return wanted

    def can_grow(self) -> bool:
        """Says whether the file can be read up to an offset, and later on from there."""
        return False

    def half_line(self) -> int | None:
        """Gives the start of a last record that more bytes could still change, once the reading has reached it."""
        return None

    def has_read_as_planned(self) -> bool:
        """Says whether what was read is still right, although the file has grown meanwhile."""
        return False

    def partition_fields(self) -> tuple[str, ...]:
        """Gives the fields that the folders above the file supply."""
        return tuple(folder_values(self.path, self.spec.fields)) if self.holds_files else ()

    def check_fields(self) -> bool:
        """Raises if a field is missing from the start of the file. Returns False if it has no rows to tell by."""
        self.is_checking = True
        return any(True for _ in self.read(0, 1 << 16))


class Reading(NamedTuple):
    """How to cut one text file's lines into fields, and how to find the line breaks that end its records."""

    parse: Parser
    breaks: Breaks = line_breaks
    is_sequential: bool = False  # If true, a record can be read only after all those before it.
    header_position: int = -1


class TextFormat(Format):
    """A format whose records are lines of text, perhaps in an archive."""

    def __init__(self, stream: BinaryIO, path: str, spec: InputSpec) -> None:
        super().__init__(stream, path, spec)
        self._codec = archive_codec(path, self.head)
        self._is_stored_as_read = not self._codec and not is_wide(spec.encoding)

    def reading(self) -> Reading:
        """Looks at the start of `self.file`, and returns how its lines are to be parsed."""
        raise NotImplementedError

    @cached_property
    def file(self) -> TextFile:
        self.unpacked = Ends() if self._codec else None
        watch = self.unpacked.add if self.unpacked else None
        return TextFile(self.stream, self.path, self._codec, self.spec.encoding, watch)

    @cached_property
    def _reading(self) -> Reading:
        log = W3cLog.of(self.file, self.spec)
        if log is not None:
            return Reading(log.parse, is_sequential=True)
        return self.reading()

    @property
    def header_position(self) -> int:
        return self._reading.header_position

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        parse, breaks, is_sequential, _ = self._reading
        end = min(end, self.planned.stop) if self._is_stored_as_read else sys.maxsize
        if breaks is not line_breaks and self.can_be_cut():
            start = self._record_boundary(start, breaks)
            end = self._record_boundary(end, breaks)
        for lines in map(self.lines_of, self.file.raw_blocks(0 if is_sequential else start, end, breaks)):
            fields = parse(lines)
            if is_sequential and start:
                is_new = lines.positions >= start
                fields = {field: values.filter(is_new) for field, values in fields.items()}
                lines.drop(~is_new)
                lines.rejects = [reject for reject in lines.rejects if reject.position >= start]
            yield lines, fields

    def lines_of(self, block: RawBlock) -> Lines:
        return self.file.lines(*block)

    def _record_boundary(self, offset: int, breaks: Breaks) -> int:
        """Moves a cut inside the planned bytes forward to the start of a record. Their two ends stay as they are."""
        return self.file.record_start(offset, breaks) if offset in self.planned[1:] else offset

    def read_joined(self, starts: Array) -> tuple[Rows, Fields] | None:
        """Reads small files that stand end to end and begin at `starts`, as one block.

        Returns None if a file's records or header could depend on another's.
        """
        parse, breaks, is_sequential, header_position = self._reading
        if is_sequential or not self._is_stored_as_read or header_position > len(codecs.BOM_UTF8):
            return None
        blocks = list(self.file.raw_blocks(0, sys.maxsize, breaks))
        if len(blocks) != 1:
            return None
        data, record_ends, position = blocks[0]
        each_file_ends_a_record = np.isin(starts[1:] - 1, record_ends + position).all()
        if not each_file_ends_a_record:
            return None
        lines = self.file.lines(data, record_ends, position)
        return lines, parse(lines)

    def can_be_cut(self) -> bool:
        return self._is_stored_as_read and not self._reading.is_sequential

    def can_grow(self) -> bool:
        return not is_wide(self.spec.encoding)

    def half_line(self) -> int | None:
        return self.file.half_line if self.can_grow() else None

    def has_read_as_planned(self) -> bool:
        """A last line that was half written at the time of the plan has been read to its end, if it has one."""
        return self._is_stored_as_read and self.file.half_line is None

    def parse_blank_file(self, lines: Lines) -> Fields:
        lines.drop_blank(b",;")
        lines.refuse(np.ones(len(lines), bool), "follows megabytes of empty lines, so that its layout is unknown")
        return dict.fromkeys(self.spec.fields, pa.array([], pa.string()))


def open_format(stream: BinaryIO, path: str, spec: InputSpec) -> Format:
    """Chooses the reader for a file from the settings, its first bytes and its name, and opens it."""
    head = _head(stream)
    if spec.input_format != "files":
        for container in CONTAINERS:
            if container.matches(path, head):
                reader = _following_paths(container.load_reader(), spec)
                return reader(stream, path, spec) if reader.holds_files else with_partitions(stream, path, spec, reader)
    return with_partitions(stream, path, spec, _open_plain_file)


def with_partitions(stream: BinaryIO, path: str, spec: InputSpec, opener: Opener) -> Format:
    """Opens a file so that the folders above it, such as `dt=2026-10-01`, are fields too."""
    if not folder_values(path, spec.fields):
        return opener(stream, path, spec)
    from beam_pipeline.transforms.records.formats.partitioned import Partitioned

    return Partitioned(stream, path, spec, opener)


def _open_plain_file(stream: BinaryIO, path: str, spec: InputSpec) -> Format:
    head = _head(stream)
    reader = FORMATS[_format_name(path, head, spec)].load_reader()
    if issubclass(reader, TextFormat):
        _refuse_typed_file(path, head, spec.input_format)
        _refuse_corrupt_binary(path, head, spec.encoding)
        if spec.pattern:
            reader = FORMATS["lines"].load_reader()
    source = _following_paths(reader, spec)(stream, path, spec)
    return _as_json_if_so(source) if isinstance(source, TextFormat) else source


def _as_json_if_so(source: TextFormat) -> TextFormat:
    """Where the fields have names, a file of JSON objects is read as such under any file name."""
    spec = source.spec
    by_name = format_of(source.path, source.head)
    if spec.input_format != "auto" or by_name == "jsonl" or spec.pattern or spec.delimiter or spec.has_numbered_field:
        return source
    if not by_name and all(first_step(field) == "text" for field in spec.fields):  # Whole lines are wanted.
        return source
    from beam_pipeline.transforms.records.formats.jsonl import JsonLines

    json_lines = JsonLines(source.stream, source.path, spec)
    return json_lines if json_lines.takes_over(source, may_be_a_table=bool(by_name)) else source


def _following_paths(reader: type[Format], spec: InputSpec) -> type[Format]:
    """Returns a reader whose dotted fields go on into texts that hold JSON."""
    if reader.follows_paths_into_texts or not any("." in str(field) for field in spec.fields):
        return reader
    from beam_pipeline.transforms.records.formats.inner_json import with_inner_json

    return with_inner_json(reader)


def _format_name(path: str, head: bytes, spec: InputSpec) -> str:
    if spec.input_format != "auto":
        return spec.input_format
    fallback = "tsv" if spec.has_numbered_field or spec.delimiter else "lines"
    return format_of(path, head) or fallback


def _refuse_typed_file(path: str, head: bytes, input_format: str) -> None:
    for name, start in (("an ORC", magic.ORC), ("an Avro", magic.AVRO)):
        if start.match(head):
            raise PipelineError(f"{path} is {name} file, not {input_format}. Leave `input_format` out.")


def _refuse_corrupt_binary(path: str, head: bytes, encoding: str) -> None:
    """Raises if a binary file lacks the magic that its name promises. Text passes: a browser may have unpacked it."""
    is_binary = _BINARY_NAME.search(path) and magic.BINARY_BYTE.search(head) and not is_wide(encoding)
    if is_binary and not archive_codec(path, head):
        raise PipelineError(f"{path} does not start as its extension says that it should. It may be corrupt.")


def format_of(path: str, head: bytes) -> str | None:
    """Returns the format that a file's first bytes show, or else its extension, or else None."""
    stem, extension = os.path.splitext(path.lower())
    if extension == ".seq" and head in (b"S", b"SE"):  # It is cut short inside its magic.
        return "sequencefile"
    if extension in ARCHIVE_EXTENSIONS:
        stem, extension = os.path.splitext(stem)
    if extension[1:].replace("-", "").isdigit():  # Logs are rotated to access.csv.1 or access.csv.2026-10-01.
        extension = os.path.splitext(stem)[1]
    by_magic = (name for name, entry in FORMATS.items() if entry.magic and entry.magic.match(head))
    by_extension = (name for name, entry in FORMATS.items() if extension in entry.extensions)
    return next(by_magic, None) or next(by_extension, None)


def _head(stream: BinaryIO) -> bytes:
    if isinstance(stream, io.BufferedReader):  # A member of an archive cannot seek back.
        return stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head
