"""From work items to batches."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import HALF_LINE, ROW_HASH, Origin
from beam_pipeline.transforms.records.columns import Columns, Places, columns_of, placed, salt_of
from beam_pipeline.transforms.records.formats.base import Format, open_format
from beam_pipeline.transforms.records.known_files import Ends
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, Reject
from beam_pipeline.transforms.records.partitions import folder_values
from beam_pipeline.transforms.records.small_files import read_joining
from beam_pipeline.transforms.records.spec import InputSpec, MissingFieldError
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES
from beam_pipeline.transforms.records.token_files import TOKEN_TABLES, holds_tokens, token_batches
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage import File
from beam_pipeline.transforms.storage.changes import blaming_changes, changed, check_hadoop_checksums, has_grown

_FILES_TO_CHECK = 20


@contextlib.contextmanager
def _opened(file: File, spec: InputSpec) -> Iterator[Format]:
    try:
        with blaming_changes(file), storage.open_file(file.path) as stream:
            yield open_format(stream, file.path, spec)
    except MissingFieldError as error:
        if spec.private:
            error.args = (error.private_message,)
        raise


def find_cuts(spec: InputSpec, file: File, wanted: list[int]) -> list[int]:
    """Returns the offsets to cut at if the file can be read in pieces, and otherwise none."""
    if holds_tokens(file, spec):
        return [] if file.path.endswith(TOKEN_TABLES) else wanted
    with _opened(file, spec) as source:
        return source.cuts(wanted) if source.can_be_cut() else []


def can_grow(spec: InputSpec, file: File) -> bool:
    with _opened(file, spec) as source:
        return source.can_grow()


def partition_fields(spec: InputSpec, file: File) -> tuple[str, ...]:
    """Returns the fields that the file takes from the folders above it."""
    if not folder_values(file.path, spec.fields):
        return ()
    with _opened(file, spec) as source:
        return source.partition_fields()


def checked_columns(files: Sequence[File], spec: InputSpec) -> tuple[str, ...]:
    """Returns the columns that the records will have. It fails if none of the first files has all the fields."""
    names = {"text", *spec.optional_fields}
    if spec.always_ids:
        names.add("id")
    if spec.time_fields:
        names.add("time")
    missing: list[MissingFieldError] = []
    for index, file in enumerate([file for file in files if file.size][:_FILES_TO_CHECK]):
        if holds_tokens(file, spec):
            continue
        try:
            with _opened(file, spec) as source:
                has_fields = source.check_fields()
        except MissingFieldError as error:
            missing.append(error)
            continue
        if source.has_keys and index == 0:
            names.add("id")
        if has_fields:
            missing = []
            break
    if missing:
        raise missing[0]
    return tuple(name for name in COLUMN_TYPES if name in names)


class _Stamper:
    """Numbers the batches of one work item, and shares its input bytes out among them, for the progress report."""

    def __init__(self, item: WorkItem) -> None:
        self._item = item
        self._sequence = 0
        self.unreported_bytes = sum(piece.input_bytes for piece in item.pieces)

    def stamp(self, batch: pa.RecordBatch, size: int) -> pa.RecordBatch:
        input_bytes = min(size, self.unreported_bytes)
        origin = Origin(self._item.number, self._sequence, input_bytes, self._item.all_input_bytes)
        self._sequence += 1
        self.unreported_bytes -= input_bytes
        return origin.stamp(batch)


def read_item(item: WorkItem, spec: InputSpec) -> Iterator[pa.RecordBatch | Reject | ReadMetrics]:
    """Yields the item's batches and rejects, and last its metrics. Small files share a batch, as each has a cost."""
    metrics = ReadMetrics()
    stamper = _Stamper(item)
    text_pieces = []
    for piece in item.pieces:
        if not holds_tokens(piece.file, spec):
            text_pieces.append(piece)
            continue
        for batch in token_batches(piece):
            metrics.accepted[piece.file.path] += len(batch)
            yield stamper.stamp(batch, batch.nbytes)

    blocks: list[Columns] = []
    size = 0
    for columns, rejects in _read_blocks(text_pieces, spec, metrics):
        for reject in rejects:
            metrics.count_reject(reject, spec.private)
            yield reject
        blocks.append(columns)
        size += sum(column.nbytes for column in columns.values())
        if size >= CHUNK_BYTES // 2:
            yield stamper.stamp(_joined(blocks, item.columns), size)
            blocks = []
            size = 0
    if blocks:
        yield stamper.stamp(_joined(blocks, item.columns), stamper.unreported_bytes)
    yield metrics


def _read_blocks(pieces: list[Piece], spec: InputSpec, metrics: ReadMetrics) -> Iterator[tuple[Columns, list[Reject]]]:
    """Yields the columns and the rejects of each block. Small files are read together where that is safe."""
    for columns_or_piece in read_joining(pieces, spec, metrics):
        if isinstance(columns_or_piece, Piece):
            yield from _read_piece(columns_or_piece, spec, metrics)
        else:
            yield columns_or_piece, []


def _joined(blocks: list[Columns], names: Sequence[str]) -> pa.RecordBatch:
    types = COLUMN_TYPES | {HALF_LINE: pa.string()}
    if any(HALF_LINE in block for block in blocks):
        names = [*names, HALF_LINE]

    def column(name: str) -> pa.Array:
        parts = [block[name] if name in block else pa.nulls(len(block["text"]), types[name]) for block in blocks]
        return pa.concat_arrays(parts) if len(parts) > 1 else parts[0]

    return pa.record_batch({name: column(name) for name in [*names, ROW_HASH]})


def _read_piece(piece: Piece, spec: InputSpec, metrics: ReadMetrics) -> Iterator[tuple[Columns, list[Reject]]]:
    file = piece.file
    accepted = 0
    # The records of one compressed block of a SequenceFile share a position, so they are numbered within it.
    block_position = -1
    rows_in_block = 0
    if not file.size and spec.input_format != "files":  # An empty document is still a record.
        return
    with _opened(file, spec) as source:
        check_hadoop_checksums(file, piece.start, piece.end)
        source.planned = range(piece.start if piece.is_first else 0, file.size)
        for rows, fields in source.read(piece.start, piece.end):
            columns, date_orders = columns_of(rows, fields, spec, source.has_keys)
            places = Places(rows.source, salt_of(rows.source, file.size), rows.positions)
            if source.has_keys and len(rows) and rows.positions[0] == rows.positions[-1]:
                if block_position != rows.positions[0]:
                    block_position = rows.positions[0]
                    rows_in_block = 0
                places = places._replace(ordinals=np.arange(rows_in_block, rows_in_block + len(rows)))
                rows_in_block += len(rows)
            metrics.accepted[rows.source] += len(rows)
            metrics.date_orders.update((rows.source, order) for order in date_orders)
            accepted += len(rows)
            half_line = source.half_line() if spec.identifies_files else None
            if half_line is not None:
                metrics.half_lines[file.path] = half_line
                ends = source.unpacked or Ends.of_file(file.path, file.size)
                log = ends.counted(file.path).in_partition(source.partition_fields()).log
                columns[HALF_LINE] = pa.array([log] * len(rows), pa.string())
            yield placed(columns, places, spec), sorted(rows.rejects)
        metrics.notes.update(source.notes)
        # A file that is only a header is not noted: it would pass for the start of every later log.
        if spec.identifies_files and piece.is_first and (accepted or piece.end < file.size or piece.start):
            stored = Ends.of_file(file.path, file.size)
            packed = stored.digest if source.unpacked else ""
            counted = (source.unpacked or stored).counted(file.path, piece.start, packed)
            metrics.files.append(counted.in_partition(source.partition_fields()))
        if has_grown(file) and not source.has_read_as_planned():
            raise changed(file)
