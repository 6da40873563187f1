"""Reading many small text files as one, since working out a file's layout costs more than reading a few rows.

This is only a short cut. A file that gives any reject or any doubt is handed back, to be read on its own.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, offsets_of
from beam_pipeline.transforms.core.batches import HALF_LINE
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.columns import Columns, Places, columns_of, placed, salt_of
from beam_pipeline.transforms.records.formats.base import TextFormat, open_format
from beam_pipeline.transforms.records.known_files import Ends
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.partitions import folder_values, may_name
from beam_pipeline.transforms.records.spec import Field, InputSpec, first_step, loose
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES
from beam_pipeline.transforms.records.work import Piece
from beam_pipeline.transforms.storage.changes import blaming_changes, hadoop_checksums_of, has_grown

_SMALL_BYTES = CHUNK_BYTES // 8
_NAMES_BYTES = 1 << 16
# No W3C log or JSON array starts so, and no magic other than `magic.TEXT_LIKE_PREFIXES`.
_PLAIN_START = re.compile(rb"(?:\xef\xbb\xbf)?[\w\"/.{\xe0-\xee][^\0\r\n]*\r*\n")
_PLAIN_NAME = re.compile(r"(?i)(?!.*\.(?:snappy|deflate|lz4|gz|bz2|xz|zst|zip|parquet|orc|avro|xlsx)$)")


class _Kind(NamedTuple):
    """What files must have in common to be joined."""

    extension: str
    header: bytes | None
    has_quotes: bool
    partition_fields: tuple[str, ...]


class _Loaded(NamedTuple):
    piece: Piece
    data: bytes = b""
    kind: _Kind | None = None  # A file without a kind is read on its own.


def read_joining(pieces: Iterable[Piece], spec: InputSpec, metrics: ReadMetrics) -> Iterator[Columns | Piece]:
    """Yields, in the order of the pieces, the columns of those that it has read, and the other pieces themselves."""
    for kind, alike in groupby((_loaded(piece, spec) for piece in pieces), lambda loaded: loaded.kind):
        group: list[_Loaded] = []
        size = 0
        for loaded in alike:
            group.append(loaded)
            size += len(loaded.data)
            if kind is None or size > CHUNK_BYTES - _SMALL_BYTES:
                yield from _read_together(group, spec, metrics)
                group = []
                size = 0
        yield from _read_together(group, spec, metrics)


def _loaded(piece: Piece, spec: InputSpec) -> _Loaded:
    """Returns the piece with its bytes and its kind if it is a whole, small, plain text file, and else without."""
    file = piece.file
    if piece != Piece(file) or not 0 < file.size <= _SMALL_BYTES or spec.input_format == "files":
        return _Loaded(piece)
    if not _PLAIN_NAME.match(file.path) or hadoop_checksums_of(file.path):
        return _Loaded(piece)
    with blaming_changes(file):
        data = storage.file_system(file.path).read_range(file.path, 0, file.size)
    first_line = None if data.startswith(magic.TEXT_LIKE_PREFIXES) else _PLAIN_START.match(data)
    if not first_line or has_grown(file):
        return _Loaded(piece)
    may_end_escaped = spec.escape_char and not data.endswith(b"\n")
    if spec.identifies_files and (may_end_escaped or _may_end_inside_quotes(data)):
        return _Loaded(piece)
    partition_fields = tuple(folder_values(file.path, spec.fields))
    if partition_fields:
        spec = spec.without(partition_fields)
        if not spec.fields or any(_may_have_column(data, field, spec) for field in partition_fields):
            return _Loaded(piece)
    return _Loaded(piece, data, _kind_of(file.path, first_line[0], spec, partition_fields))


def _may_have_column(data: bytes, field: str, spec: InputSpec) -> bool:
    return field == "text" or field in (spec.pattern or "") or may_name(data[:_NAMES_BYTES], field)


def _may_end_inside_quotes(data: bytes) -> bool:
    """Says whether an unfinished last line may belong to a record that began on an earlier one."""
    return not data.endswith(b"\n") and data.count(b'"', 0, data.rfind(b"\n")) % 2 == 1


def _kind_of(path: str, first_line: bytes, spec: InputSpec, partition_fields: tuple[str, ...]) -> _Kind:
    name = re.sub(r"\.[\d-]+$", "", os.path.basename(path).lower())
    is_json = first_line.lstrip(b"\xef\xbb\xbf").startswith(b"{")
    needs_header = spec.header or any(_may_be_named(field, first_line, spec) for field in spec.fields)
    is_plain_lines = (
        spec.fields == ["text"]
        and not name.endswith((".tsv", ".tab", ".csv"))
        and not spec.delimiter
        and spec.input_format in ("auto", "lines")
    )
    may_have_header = needs_header and not (is_json or spec.pattern or is_plain_lines)
    return _Kind(
        extension=os.path.splitext(name)[1],
        header=first_line if may_have_header else None,
        has_quotes=not is_json and b'"' in first_line,
        partition_fields=partition_fields,
    )


def _may_be_named(field: Field, first_line: bytes, spec: InputSpec) -> bool:
    """`3.name` is a path into a numbered column, unless a header has that very name."""
    if isinstance(field, str) and isinstance(first_step(field), int):
        return loose(field) in loose(first_line.decode(spec.encoding, "replace"))
    return isinstance(field, str)


def _read_together(files: list[_Loaded], spec: InputSpec, metrics: ReadMetrics) -> Iterator[Columns | Piece]:
    """Parses the files as one. Yields the columns of each run of clean files, and the pieces of those with rejects."""
    contents = [file.data if file.data.endswith(b"\n") else file.data + b"\n" for file in files]
    starts = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)))
    paths = [file.piece.file.path for file in files]
    partition_fields = files[0].kind.partition_fields if files and files[0].kind else ()
    parsed = _parsed(b"".join(contents), starts, paths, spec, partition_fields) if len(files) > 1 else None
    if not parsed:
        yield from (file.piece for file in files)
        return
    columns, positions, reject_positions = parsed
    columns = placed(columns, _places_in_own_files(files, starts, positions, spec), spec)
    first_rows = np.searchsorted(positions, starts).tolist()
    files_with_rejects = set((np.searchsorted(starts, reject_positions, side="right") - 1).tolist())
    logs: list[str | None] = [None] * len(positions)  # The log's hash, at each row that may be half a line.
    for has_rejects, run in groupby(range(len(files)), files_with_rejects.__contains__):
        numbers = list(run)
        if has_rejects:
            yield from (files[number].piece for number in numbers)
            continue
        for number in numbers:
            row_count = first_rows[number + 1] - first_rows[number]
            metrics.accepted[paths[number]] += row_count
            if spec.identifies_files and row_count > 0:
                data = files[number].data
                counted = Ends([data]).counted(paths[number]).in_partition(partition_fields)
                metrics.files.append(counted)
                if not data.endswith(b"\n"):
                    last_row = first_rows[number + 1] - 1
                    row_start = int(positions[last_row] - starts[number])
                    line_start = data.rfind(b"\n") + 1
                    is_row = row_start >= line_start  # The line may be blank, or a header.
                    metrics.half_lines[paths[number]] = row_start if is_row else line_start
                    logs[last_row] = counted.log if is_row else None
        rows = slice(first_rows[numbers[0]], first_rows[numbers[-1] + 1])
        marks = {HALF_LINE: pa.array(logs[rows], pa.string())} if any(logs[rows]) else {}
        yield {name: column[rows] for name, column in columns.items()} | marks


def _places_in_own_files(files: list[_Loaded], starts: Array, positions: Array, spec: InputSpec) -> Places:
    """Turns the rows' positions in the joined bytes into their places in the files that they came from."""
    originals = [loaded.piece.file for loaded in files]
    file_of_row = np.searchsorted(starts, positions, side="right") - 1
    sources = ""
    if spec.always_ids:
        sources = pa.array([file.path.encode(errors="replace").decode() for file in originals]).take(file_of_row)
    salts = np.array([salt_of(file.path, file.size) for file in originals])
    return Places(sources, salts[file_of_row], positions - starts[file_of_row])


def _parsed(
    data: bytes, starts: Array, paths: list[str], spec: InputSpec, partition_fields: tuple[str, ...]
) -> tuple[Columns, Array, list[int]] | None:
    """Returns the columns and the positions of the rows and of the rejects, or None if the files cannot be joined."""
    try:
        source = open_format(io.BytesIO(data), paths[0], spec.without(partition_fields))
        block = source.read_joined(starts) if isinstance(source, TextFormat) else None
        if not block or source.notes:
            return None
        rows, fields = block
        for field in partition_fields:
            values = pa.array([folder_values(path, [field])[field] for path in paths], pa.string())
            fields[field] = values.take(np.searchsorted(starts, rows.positions, side="right") - 1)
        columns, date_orders = columns_of(rows, fields, spec, has_keys=False)
    except PipelineError:
        return None
    if len(date_orders) > 1:
        return None
    return columns, rows.positions, [reject.position for reject in rows.rejects]
