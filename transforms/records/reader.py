"""From work items to batches."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import ROW_HASH, Origin
from beam_pipeline.transforms.records.columns import Columns, Places, columns_of, placed, salt_of
from beam_pipeline.transforms.records.formats.base import Format, open_format
from beam_pipeline.transforms.records.known_files import Ends
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, Reject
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
    if holds_tokens(file, spec):
        return [] if file.path.endswith(TOKEN_TABLES) else wanted
    with _opened(file, spec) as source:
        return wanted if source.can_be_cut() else []


def can_grow(spec: InputSpec, file: File) -> bool:
    with _opened(file, spec) as source:
        return source.can_grow()


def checked_columns(files: Sequence[File], spec: InputSpec) -> tuple[str, ...]:
    """The columns that the records will have. It fails if none of the first files has all the fields."""
    names = {"text", *spec.optional_fields, *["id"] * spec.always_ids, *["time"] * bool(spec.time_fields)}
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
        names.update(["id"] * (source.has_keys and index == 0))
        if has_fields:
            missing = []
            break
    if missing:
        raise missing[0]
    return tuple(name for name in COLUMN_TYPES if name in names)


def read_item(item: WorkItem, spec: InputSpec) -> Iterator[pa.RecordBatch | Reject | ReadMetrics]:
    """The item's batches and rejects, and last its metrics. Small files share a batch, as each has a fixed cost."""
    metrics = ReadMetrics()
    held: list[Columns] = []
    size = sequence = 0
    unreported = sum(piece.input_bytes for piece in item.pieces)
    texts = []
    for piece in item.pieces:
        if not holds_tokens(piece.file, spec):
            texts.append(piece)
            continue
        for batch in token_batches(piece):
            metrics.accepted[piece.file.path] += len(batch)
            done = min(batch.nbytes, unreported)
            yield Origin(item.number, sequence, done, item.all_input_bytes).stamp(batch)
            sequence, unreported = sequence + 1, unreported - done
    for found in read_joining(texts, spec, metrics):
        for columns, rejects in _read_piece(found, spec, metrics) if isinstance(found, Piece) else [(found, [])]:
            for reject in rejects:
                metrics.count_reject(reject, spec.private)
                yield reject
            held.append(columns)
            if (size := size + sum(column.nbytes for column in columns.values())) >= CHUNK_BYTES // 2:
                done = min(size, unreported)
                yield Origin(item.number, sequence, done, item.all_input_bytes).stamp(_joined(held, item.columns))
                held, size, sequence, unreported = [], 0, sequence + 1, unreported - done
    if held:
        yield Origin(item.number, sequence, unreported, item.all_input_bytes).stamp(_joined(held, item.columns))
    yield metrics


def _joined(held: list[Columns], names: Sequence[str]) -> pa.RecordBatch:
    def column(name: str) -> pa.Array:
        parts = [some[name] if name in some else pa.nulls(len(some["text"]), COLUMN_TYPES[name]) for some in held]
        return pa.concat_arrays(parts) if len(parts) > 1 else parts[0]

    return pa.record_batch({name: column(name) for name in [*names, ROW_HASH]})


def _read_piece(piece: Piece, spec: InputSpec, metrics: ReadMetrics) -> Iterator[tuple[Columns, list[Reject]]]:
    file, accepted, block, in_block = piece.file, 0, -1, 0
    if not file.size and spec.input_format != "files":  # an empty document is still a record
        return
    with _opened(file, spec) as source:
        check_hadoop_checksums(file, piece.start, piece.end)
        source.planned = range(piece.start if piece.is_first else 0, file.size)
        for rows, fields in source.read(piece.start, piece.end):
            columns, orders = columns_of(rows, fields, spec, source.has_keys)
            places = Places(rows.source, salt_of(rows.source, file.size), rows.positions)
            if source.has_keys and len(rows) and rows.positions[0] == rows.positions[-1]:
                in_block = in_block if block == rows.positions[0] else 0
                places = places._replace(ordinals=np.arange(in_block, in_block + len(rows)))
                block, in_block = rows.positions[0], in_block + len(rows)
            metrics.accepted[rows.source] += len(rows)
            metrics.date_orders.update((rows.source, order) for order in orders)
            accepted += len(rows)
            yield placed(columns, places, spec), sorted(rows.rejects)
        metrics.notes.update(source.notes)
        # A file that is only a header is not noted: it would pass for the start of every later log.
        if spec.identifies_files and piece.is_first and (accepted or piece.end < file.size or piece.start):
            stored = Ends.of_file(file.path, file.size)
            packed = stored.digest if source.unpacked else ""
            metrics.files.append((source.unpacked or stored).counted(file.path, piece.start, packed))
        if has_grown(file) and not source.has_read_as_planned():
            raise changed(file)
