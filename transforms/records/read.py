"""The chain that reads a work item: open, probe, read, resolve the fields, clean, and gather into batches.

docs/design.md builds it up step by step.
"""

import contextlib
import io
import re
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, offsets_of
from beam_pipeline.transforms.core.batches import FILE, LEFT_OUT, ROW_HASH, Context
from beam_pipeline.transforms.core.masking import names_in
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import MissingFieldError, Wanted, folder_names, folder_values
from beam_pipeline.transforms.records.fingerprints import Fingerprinter, InputFingerprint, RangeWatcher
from beam_pipeline.transforms.records.formats import CONTAINERS, FORMATS, format_name, probe
from beam_pipeline.transforms.records.formats.containers import Member, naming_damaged_archive, seekable
from beam_pipeline.transforms.records.json_objects import with_inner_fields
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import COLUMN_TYPES, Reject, text_array
from beam_pipeline.transforms.records.rows import Columns, Fields, Places, Rows, columns_of, placed, salt_of
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import CHUNK_BYTES, OpenFile
from beam_pipeline.transforms.records.token_files import TOKEN_TABLES, holds_tokens, token_batches
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage.changes import blaming_changes, changed, check_hadoop_checksums, has_grown
from beam_pipeline.transforms.storage.model import File

_FILES_TO_CHECK = 20
_BYTES_TO_CHECK = 1 << 16
_SMALL_BYTES = CHUNK_BYTES // 8


class _Cleaned(NamedTuple):
    """The records of one block as the columns of a batch, and its rejects."""

    columns: Columns
    rejects: list[Reject]


def read_item(
    item: WorkItem, spec: InputSpec, context: Context | None = None
) -> Iterator[pa.RecordBatch | Reject | ReadMetrics]:
    """Yields the item's batches and rejects, and last its metrics. Small files share a batch, as each has a cost."""
    metrics = ReadMetrics()
    stamper = _Stamper(item, context or Context())
    text_pieces = []
    for piece in item.pieces:
        if not (spec.takes_tokens and holds_tokens(piece.file, spec)):
            text_pieces.append(piece)
            continue
        for batch in token_batches(piece):
            metrics.accepted[piece.file.path] += len(batch)
            yield stamper.stamp(batch, batch.nbytes)

    blocks: list[Columns] = []
    size = 0
    for columns, rejects in _read_pieces(text_pieces, spec, metrics):
        for reject in rejects:
            metrics.count_reject(reject, spec.private)
            yield reject
        blocks.append(columns)
        size += sum(column.nbytes for column in columns.values())
        if size >= CHUNK_BYTES // 2:
            yield stamper.stamp(_as_batch(blocks, item.columns), size)
            blocks = []
            size = 0
    if blocks:
        yield stamper.stamp(_as_batch(blocks, item.columns), stamper.unreported_bytes)
    yield metrics


def layout_of(spec: InputSpec, file: File) -> Layout:
    """Opens a file only to probe it."""
    if holds_tokens(file, spec):
        return Layout("tokens", (), can_be_cut=not file.path.endswith(TOKEN_TABLES))
    with _naming_the_cause(file, spec), storage.open_file(file.path) as stream:
        return probe(OpenFile(stream, file.path), spec)


def checked_columns(files: Sequence[File], spec: InputSpec, reads_orc: bool = True) -> tuple[str, ...]:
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
            layout, has_rows = _check_first_rows(file, spec, reads_orc)
        except MissingFieldError as error:
            missing.append(error)
            continue
        if layout.has_keys and index == 0:
            names.add("id")
        if has_rows:
            missing = []
            break
    if missing:
        raise missing[0]
    return tuple(name for name in COLUMN_TYPES if name in names)


def _check_first_rows(file: File, spec: InputSpec, reads_orc: bool) -> tuple[Layout, bool]:
    """Raises if the first rows all lack a field. Gives their layout, and whether there are any."""
    with _naming_the_cause(file, spec):
        for end in (_BYTES_TO_CHECK, CHUNK_BYTES):  # A field such as the user may be rare, so it gets a second chance.
            with storage.open_file(file.path) as stream:
                opened = OpenFile(stream, file.path)
                layout = probe(opened, spec)
                if layout.format == "orc" and not reads_orc:
                    return layout, True
                first = next(_blocks(opened, layout, spec, 0, end), None)
            if not first:
                return layout, False
            rows, _, own_layout = first
            if not rows.lacking or layout.format in CONTAINERS:  # In an archive, a later member may have the field.
                return own_layout, True
        raise next(iter(rows.lacking.values()))


@contextlib.contextmanager
def _naming_the_cause(file: File, spec: InputSpec) -> Iterator[None]:
    """Blames a file's change for whatever error it causes, and keeps rows out of a private run's errors."""
    try:
        with blaming_changes(file):
            yield
    except MissingFieldError as error:
        if spec.private:
            error.args = (error.private_message,)
        raise


def _blocks(
    file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int
) -> Iterator[tuple[Rows, Fields, Layout]]:
    """Yields a file's blocks, with all the fields that are its own, and the layout that each was read by."""
    file.notes += layout.notes
    if layout.format in CONTAINERS:
        yield from _blocks_of_members(file, layout, spec)
        return
    has_inner_fields = any(column not in (field, None) for field, column in layout.sources)
    for rows, fields in FORMATS[layout.format].read(file, layout, spec, start, end):
        yield rows, with_inner_fields(rows, fields, layout, spec) if has_inner_fields else fields, layout


def _blocks_of_members(container: OpenFile, layout: Layout, spec: InputSpec) -> Iterator[tuple[Rows, Fields, Layout]]:
    sheets_without_fields: dict[str, MissingFieldError] = {}
    has_rows = False
    with naming_damaged_archive(container):
        for member in CONTAINERS[layout.format](container, spec):
            if member.is_hidden:
                container.notes.append(f"Left out the sheet {member.sheet} of {container.path}, which is hidden.")
                continue
            try:
                for block in _blocks_of_member(member, container.notes):
                    has_rows |= len(block[0]) > 0
                    yield block
            except MissingFieldError as error:
                if member.sheet is None:
                    raise
                sheets_without_fields[member.sheet] = error
    if sheets_without_fields and not has_rows:
        raise next(iter(sheets_without_fields.values()))
    for sheet in sheets_without_fields:
        container.notes.append(f"Left out the sheet {sheet} of {container.path}, which lacks the fields.")


def _blocks_of_member(member: Member, notes: list[str]) -> Iterator[tuple[Rows, Fields, Layout]]:
    file, spec = member.file, member.spec
    if not file.head:
        return
    name = format_name(file, Wanted.of(spec.fields, file.path), spec)
    is_text = name in FORMATS and FORMATS[name].is_text
    with contextlib.nullcontext(file) if is_text else seekable(file) as file:
        layout = probe(file, spec)
        if layout.format in ("zip", "tar"):
            raise PipelineError(f"{file.path} is an archive inside an archive. Unpack the outer one.")
        yield from _blocks(file, layout, spec, 0, sys.maxsize)
        notes += file.notes


def _folder_fields(layout: Layout) -> tuple[str, ...]:
    return tuple(str(field) for field, column in layout.sources if column is None)


def _with_folder_fields(
    rows: Rows, fields: Fields, layout: Layout, spec: InputSpec, paths: Sequence[str], file_of_row: Array
) -> Fields:
    """Adds the fields that the folders above the rows' files give."""
    names = _folder_fields(layout)
    if not names:
        return fields
    values = [folder_values(path, names) for path in paths]
    fields = fields | {name: pa.array([own[name] for own in values], pa.string()).take(file_of_row) for name in names}
    if set(names) & set(spec.time_fields):  # The file's own date is then only a part of the time.
        fields |= {field: fields[field].cast(pa.string()) for field in spec.time_fields}
    return fields


class _Probed(NamedTuple):
    """A piece whose file is open. `data` holds all of a small file."""

    piece: Piece
    file: OpenFile
    layout: Layout
    unpacked: Fingerprinter
    stored: RangeWatcher
    data: bytes = b""


def _probed(piece: Piece, stream: BinaryIO, spec: InputSpec, data: bytes = b"") -> _Probed:
    check_hadoop_checksums(piece.file, piece.start, piece.end)
    unpacked = Fingerprinter()
    stored = RangeWatcher(piece.file.path, piece.start, min(piece.end, piece.file.size))
    watchers = (unpacked.add, None if data else stored.see) if spec.identifies_files else ()
    file = OpenFile(stream, piece.file.path, range(piece.start if piece.is_first else 0, piece.file.size), *watchers)
    return _Probed(piece, file, piece.layout or probe(file, spec), unpacked, stored, data)


def _read_pieces(pieces: list[Piece], spec: InputSpec, metrics: ReadMetrics) -> Iterator[_Cleaned]:
    """Reads the pieces in order. Small files that follow each other and have one layout are read together."""
    alike: list[_Probed] = []
    size = 0
    for piece in pieces:
        if not piece.file.size and spec.input_format != "files":  # An empty document is still a record.
            continue
        small = _load_if_small(piece, spec)
        can_join = small and _can_be_joined(small, spec)
        if alike and not (small and can_join and small.layout == alike[0].layout and size < CHUNK_BYTES - _SMALL_BYTES):
            yield from _read_together(alike, spec, metrics)
            alike, size = [], 0
        if small and can_join:
            alike.append(small)
            size += len(small.data)
        elif small:
            yield from _read_alone(small, spec, metrics)
        else:
            with _naming_the_cause(piece.file, spec), storage.open_file(piece.file.path) as stream:
                large = _probed(piece, stream, spec)
                yield from _read_alone(large, spec, metrics)
                framing = large.layout.framing
                # Of a plain text that is being appended to, the lines that the plan saw have been read.
                if has_grown(piece.file) and not (framing and framing.is_stored_as_read and _ends_a_line(piece)):
                    raise changed(piece.file)
    yield from _read_together(alike, spec, metrics)


def _ends_a_line(piece: Piece) -> bool:
    """Says whether the last line that the plan saw has been written to its end."""
    with storage.open_file(piece.file.path) as stream:
        stream.seek(piece.file.size - 1)
        return piece.end < piece.file.size or bool(re.search(b"[\r\n]", stream.readline(limits.RECORD_BYTES)))


def _load_if_small(piece: Piece, spec: InputSpec) -> _Probed | None:
    """Reads a small file in one request, and probes it. Gives None for any other piece, and for a file that grows."""
    file = piece.file
    if piece != Piece(file) or not 0 < file.size <= _SMALL_BYTES:
        return None
    with _naming_the_cause(file, spec):
        data = storage.file_system(file.path).read_range(file.path, 0, file.size)
        return None if has_grown(file) else _probed(piece, io.BytesIO(data), spec, data)


def _can_be_joined(small: _Probed, spec: InputSpec) -> bool:
    return small.layout.can_be_joined and (small.data.endswith(b"\n") or not spec.escape_char)


def _read_alone(probed: _Probed, spec: InputSpec, metrics: ReadMetrics) -> Iterator[_Cleaned]:
    piece, file, layout, *_ = probed
    accepted = 0
    # The records of one compressed block of a SequenceFile share a position, so they are numbered within it.
    block_position = -1
    rows_in_block = 0
    with _naming_the_cause(piece.file, spec):
        for rows, fields, own_layout in _blocks(file, layout, spec, piece.start, piece.end):
            fields = _with_folder_fields(rows, fields, own_layout, spec, [rows.source], np.zeros(len(rows), np.int8))
            columns, date_orders = columns_of(rows, fields, spec, own_layout.has_keys)
            places = Places(rows.source, salt_of(rows.source, piece.file.size), rows.positions)
            if own_layout.has_keys and len(rows) and rows.positions[0] == rows.positions[-1]:
                if block_position != rows.positions[0]:
                    block_position = rows.positions[0]
                    rows_in_block = 0
                places = places._replace(ordinals=np.arange(rows_in_block, rows_in_block + len(rows)))
                rows_in_block += len(rows)
            metrics.accepted[rows.source] += len(rows)
            metrics.named_users |= _users_named_in([rows.source], rows, columns, spec)
            metrics.date_orders.update((rows.source, order) for order in date_orders)
            accepted += len(rows)
            if piece.file.number is not None:
                columns[FILE] = pa.array(np.full(len(rows), piece.file.number, np.int32))
            yield _Cleaned(placed(columns, places, spec), sorted(rows.rejects))
    metrics.notes.update(file.notes)
    # A file that is only a header is not noted: it would pass for the start of every later log.
    if spec.identifies_files and piece.is_first and (accepted or piece.end < piece.file.size or piece.start):
        metrics.files.append(_fingerprint(probed, spec))
    if spec.identifies_files and not probed.data and not _is_packed(layout):
        with _naming_the_cause(piece.file, spec):
            metrics.checksums.append(probed.stored.finish())


def _read_together(files: list[_Probed], spec: InputSpec, metrics: ReadMetrics) -> Iterator[_Cleaned]:
    """Reads small files of one layout as one text, since a block costs as much as a thousand rows do.

    Each row and reject is then given back its own file and position. If that cannot be done, each file is read alone.
    """
    joined = _parse_joined(files, spec) if len(files) > 1 else None
    if not joined:
        for probed in files:
            yield from _read_alone(probed, spec, metrics)
        return
    rows, columns, origins = joined
    paths = [probed.file.path for probed in files]
    file_of_row = np.searchsorted(origins, rows.positions - _mark_size(files[0]), side="right") - 1
    sources = (
        pa.array([path.encode(errors="replace").decode() for path in paths]).take(file_of_row)
        if spec.always_ids
        else ""
    )
    salts = np.array([salt_of(probed.file.path, len(probed.data)) for probed in files])
    places = Places(sources, salts[file_of_row], rows.positions - origins[file_of_row])
    rejects = []
    for reject in sorted(rows.rejects):
        number = int(np.searchsorted(origins, reject.position - _mark_size(files[0]), side="right")) - 1
        rejects.append(reject._replace(source=paths[number], position=reject.position - int(origins[number])))
    for probed, accepted in zip(files, np.bincount(file_of_row, minlength=len(files)).tolist(), strict=True):
        metrics.accepted[probed.file.path] += accepted
        if spec.identifies_files and accepted:
            metrics.files.append(_fingerprint(probed, spec))
    metrics.notes.update(files[0].layout.notes)
    metrics.named_users |= _users_named_in(paths, rows, columns, spec)
    if files[0].piece.file.number is not None:
        columns[FILE] = pa.array([probed.piece.file.number for probed in files], pa.int32()).take(file_of_row)
    yield _Cleaned(placed(columns, places, spec), rejects)


def _users_named_in(paths: Sequence[str], rows: Rows, columns: Columns, spec: InputSpec) -> set[str]:
    if not spec.hides_users:
        return set()
    names = names_in(paths)
    users = columns["user"].filter(pc.is_in(columns["user"], text_array(list(names)))).unique().to_pylist()
    of_folders = (user for path in paths for user in folder_values(path, [spec.user_field or ""]).values())
    return names.intersection([*users, *of_folders, *(reject.user for reject in rows.rejects)])


def _mark_size(probed: _Probed) -> int:
    return probed.layout.framing.start if probed.layout.framing else 0


def _parse_joined(files: list[_Probed], spec: InputSpec) -> tuple[Rows, Columns, Array] | None:
    """Gives the rows and columns of the joined files, and what to take from a position there to get each file's own."""
    layout = files[0].layout
    mark = files[0].data[: _mark_size(files[0])]  # Only the first file keeps its byte-order mark.
    contents = [probed.data[len(mark) :] + b"\n" * (not probed.data.endswith(b"\n")) for probed in files]
    origins = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)))[:-1]
    paths = [probed.file.path for probed in files]
    try:
        blocks = list(
            _blocks(OpenFile(io.BytesIO(b"".join([mark, *contents])), paths[0]), layout, spec, 0, sys.maxsize)
        )
        # A quote that one file leaves open would reach into the next.
        if len(blocks) != 1 or not np.isin(origins + len(mark), blocks[0][0].all_positions, kind="table").all():
            return None
        rows, fields, _ = blocks[0]
        file_of_row = np.searchsorted(origins, rows.positions - len(mark), side="right") - 1
        fields = _with_folder_fields(rows, fields, layout, spec, paths, file_of_row)
        columns, date_orders = columns_of(rows, fields, spec, has_keys=False)
    except PipelineError:  # Only reading them alone can name the file.
        return None
    return (rows, columns, origins) if len(date_orders) < 2 else None


def _is_packed(layout: Layout) -> bool:
    return bool(layout.framing and layout.framing.codec)


def _fingerprint(probed: _Probed, spec: InputSpec) -> InputFingerprint:
    piece, file, layout, unpacked, _, data = probed
    stored = Fingerprinter([data]) if data else Fingerprinter.of_ends(file.path, piece.file.size)
    if _is_packed(layout):
        counted = unpacked.counted(file.path, piece.start, stored.digest)
    else:
        counted = stored.counted(file.path, piece.start)
    partition_fields = "/".join(traits_of(spec, layout, file.path).partition_fields)
    number = -1 if piece.file.number is None else piece.file.number
    return counted._replace(partition_fields=partition_fields, version=piece.file.size_and_version, number=number)


class FileTraits(NamedTuple):
    """What decides whether two files with equal bytes hold the same events."""

    can_grow: bool  # Whether it can be read from an offset.
    has_own_times: bool  # If the rows have no times of their own, different events can give equal bytes.
    partition_fields: tuple[str, ...]  # Files are apart if one of these folders, such as `dt`, differs.


def traits_of(spec: InputSpec, layout: Layout, path: str) -> FileTraits:
    from_folders = _folder_fields(layout)
    has_own_times = any(field not in from_folders for field in spec.time_fields)
    partition_fields = from_folders if has_own_times else folder_names(path)
    return FileTraits(bool(layout.framing and layout.framing.can_grow), has_own_times, partition_fields)


class _Stamper:
    """Numbers the batches of one work item, and shares its input bytes out among them, for the progress report."""

    def __init__(self, item: WorkItem, context: Context) -> None:
        self._context = context._replace(part=item.number, all_input_bytes=item.all_input_bytes)
        self._sequence = 0
        self.unreported_bytes = item.input_bytes

    def stamp(self, batch: pa.RecordBatch, size: int) -> pa.RecordBatch:
        input_bytes = min(size, self.unreported_bytes)
        context = self._context._replace(sequence=self._sequence, input_bytes=input_bytes)
        self._sequence += 1
        self.unreported_bytes -= input_bytes
        return context.stamp(batch)


def _as_batch(blocks: list[Columns], names: Sequence[str]) -> pa.RecordBatch:
    types = COLUMN_TYPES | {FILE: pa.int32(), LEFT_OUT: pa.int8()}
    names = [*names, *(name for name in (FILE, LEFT_OUT) if any(name in block for block in blocks))]

    def column(name: str) -> pa.Array:
        parts = [block[name] if name in block else pa.nulls(len(block["text"]), types[name]) for block in blocks]
        return pa.concat_arrays(parts) if len(parts) > 1 else parts[0]

    return pa.record_batch({name: column(name) for name in [*names, ROW_HASH]})
