"""Reading many small text files as one, since working out a file's layout costs more than reading a few rows.

This is only a short cut. A file that gives any reject or any doubt is handed back, to be read on its own.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.columns import Columns, Places, columns_of, placed, salt_of
from beam_pipeline.transforms.records.formats.base import TextFormat, open_format
from beam_pipeline.transforms.records.known_files import Ends
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES
from beam_pipeline.transforms.records.work import Piece
from beam_pipeline.transforms.storage.changes import blaming_changes, hadoop_checksums_of, has_grown

_SMALL_BYTES = CHUNK_BYTES // 8
# No magic of an archive or of a binary format starts so, and neither does a W3C log or a JSON array.
_PLAIN_START = re.compile(rb"(?!SEQ|PAR1|PK|BZh|ORC|Obj|RCF|Rar|7z)(?:\xef\xbb\xbf)?[\w\"/.{\xe0-\xee][^\0\r\n]*\r*\n")
_PLAIN_NAME = re.compile(r"(?i)(?!.*\.(?:snappy|deflate|lz4)$)")


class _Loaded(NamedTuple):
    piece: Piece
    data: bytes = b""
    kind: Any = None  # files of one kind can be joined


def read_joining(pieces: Iterable[Piece], spec: InputSpec, metrics: ReadMetrics) -> Iterator[Columns | Piece]:
    """In the order of the pieces: the columns of those that it has read, and the others themselves."""
    for kind, alike in groupby((_loaded(piece, spec) for piece in pieces), lambda loaded: loaded.kind):
        held: list[_Loaded] = []
        size = 0
        for loaded in alike:
            held.append(loaded)
            if kind is None or (size := size + len(loaded.data)) > CHUNK_BYTES - _SMALL_BYTES:
                yield from _read_together(held, spec, metrics)
                held, size = [], 0
        yield from _read_together(held, spec, metrics)


def _loaded(piece: Piece, spec: InputSpec) -> _Loaded:
    file = piece.file
    if piece != Piece(file) or not 0 < file.size <= _SMALL_BYTES or spec.input_format == "files":
        return _Loaded(piece)
    with blaming_changes(file):
        data = storage.file_system(file.path).read_range(file.path, 0, file.size)
    first_line = _PLAIN_START.match(data)
    if has_grown(file) or not first_line or not _PLAIN_NAME.match(file.path) or hadoop_checksums_of(file.path):
        return _Loaded(piece)
    name = re.sub(r"\.[\d-]+$", "", os.path.basename(file.path).lower())
    is_json = first_line[0].lstrip(b"\xef\xbb\xbf").startswith(b"{")
    may_have_header = (
        not is_json and not spec.pattern and (spec.header or any(isinstance(one, str) for one in spec.fields))
    )
    is_lines = (
        spec.fields == ["text"]
        and not name.endswith((".tsv", ".tab", ".csv"))
        and not spec.delimiter
        and spec.input_format in ("auto", "lines")
    )
    header = first_line[0] if may_have_header and not is_lines else None
    return _Loaded(piece, data, (os.path.splitext(name)[1], header, not is_json and b'"' in first_line[0]))


def _read_together(files: list[_Loaded], spec: InputSpec, metrics: ReadMetrics) -> Iterator[Columns | Piece]:
    parts = [one.data if one.data.endswith(b"\n") else one.data + b"\n" for one in files]
    starts = offsets_of(np.fromiter(map(len, parts), np.int64, len(parts)))
    if len(files) < 2 or not (found := _parsed(b"".join(parts), starts, files[0].piece.file.path, spec)):
        yield from (one.piece for one in files)
        return
    columns, positions, rejected = found
    owners = np.searchsorted(starts, positions, side="right") - 1
    paths = [one.piece.file.path for one in files]
    sources = (
        pa.array([path.encode(errors="replace").decode() for path in paths]).take(owners) if spec.always_ids else ""
    )
    salts = np.array([salt_of(*one.piece.file[:2]) for one in files])
    columns = placed(columns, Places(sources, salts[owners], positions - starts[owners]), spec)
    bounds = np.searchsorted(positions, starts).tolist()
    doubtful = set((np.searchsorted(starts, rejected, side="right") - 1).tolist())
    for is_doubtful, run in groupby(range(len(files)), doubtful.__contains__):
        numbers = list(run)
        if is_doubtful:
            yield from (files[number].piece for number in numbers)
            continue
        for number in numbers:
            metrics.accepted[paths[number]] += bounds[number + 1] - bounds[number]
            if spec.identifies_files and bounds[number + 1] > bounds[number]:
                metrics.files.append(Ends([files[number].data]).counted(paths[number]))
        yield {name: column[bounds[numbers[0]] : bounds[numbers[-1] + 1]] for name, column in columns.items()}


def _parsed(data: bytes, starts: Any, path: str, spec: InputSpec) -> tuple[Columns, Any, list[int]] | None:
    """The columns, the position of each row and that of each reject. None if the files cannot be read as one."""
    try:
        source = open_format(io.BytesIO(data), path, spec)
        if not isinstance(source, TextFormat) or not (read := source.read_joined(starts)):
            return None
        rows, fields = read
        columns, orders = columns_of(rows, fields, spec, has_keys=False)
    except PipelineError:
        return None
    return None if len(orders) > 1 else (columns, rows.positions, [reject.position for reject in rows.rejects])
