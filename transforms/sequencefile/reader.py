"""Reading a SequenceFile, whole or one split of it."""

import io
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, Spans, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.hadoop import find_records
from beam_pipeline.transforms.sequencefile import writables
from beam_pipeline.transforms.sequencefile.codecs import decompress, decompress_stream
from beam_pipeline.transforms.sequencefile.header import SYNC_ESCAPE, Header, read_exactly, read_length
from beam_pipeline.transforms.sequencefile.varint import WRONG_SIZE, DamageError, decode_lengths, lengths_at
from beam_pipeline.transforms.sequencefile.vectors import VECTOR, decode_vector

_READ_BYTES = 2 * limits.MIB
_BLOCK_RECORDS = 1 << 24
_SLICE_BYTES = 4 * limits.MIB
_SLICE_RECORDS = 1 << 17
_LENGTHS = struct.Struct(">ii").unpack_from
_MISFIT = "a block's lengths do not fit its records"
_NO_MARK = "a sync mark is corrupt"


class Chunk(NamedTuple):
    """Serialized keys and values. A position is the offset of the record, or of its block."""

    keys: Spans
    values: Spans
    positions: Array


class SequenceFileReader:
    def __init__(self, stream: BinaryIO, path: str) -> None:
        self._stream = stream
        self._path = path
        self._offset = 0
        with self.naming_damage():
            self.header = Header.read(stream)
        self._header_end = stream.tell()

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            raise PipelineError(f"{self._path} cannot be read at offset {self._offset}: {error}.") from None

    def chunks(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Chunk]:
        """Yields the runs of records that start in [start, end). A run starts at a sync mark, or after the header."""
        first = self._header_end if start <= self._header_end else self._find_mark(start, end)
        if first is None or first >= end:
            return
        self._stream.seek(first)
        self._offset = first
        with self.naming_damage():
            yield from self._blocks(end) if self.header.blocks else self._records(end)

    def pairs(self, start: int = 0, end: int = sys.maxsize, decode_vectors: bool = False) -> Iterator[tuple[Any, Any]]:
        key_of, value_of = (
            decode_vector if decode_vectors and java == VECTOR else writables.writable(java).decode
            for java in (self.header.key_class, self.header.value_class)
        )
        for keys, values, positions in self.chunks(start, end):
            resume = self._offset
            with self.naming_damage():
                for key, value, position in zip(keys.pieces(), values.pieces(), positions.tolist(), strict=True):
                    self._offset = position
                    yield key_of(key), value_of(value)
            self._offset = resume

    def contents(self, serialized: Spans, java_class: str, positions: Array) -> Spans:
        """Returns the bytes inside Text or BytesWritable values."""
        data = np.frombuffer(serialized.data or b"\xff", np.uint8)
        starts = serialized.starts
        if java_class == writables.TEXT:
            lengths, sizes = lengths_at(data, starts)
            starts = starts + sizes
        else:
            lengths = data.take(starts[:, None] + np.arange(4), mode="clip").view(">u4").ravel()
            starts = starts + 4
        wrong = np.flatnonzero((starts + lengths != serialized.ends) | (lengths < 0))
        if len(wrong):
            self._offset = positions[wrong[0]]
            with self.naming_damage():
                raise DamageError(WRONG_SIZE)
        return Spans(serialized.data, starts, serialized.ends)

    def _find_mark(self, start: int, end: int) -> int | None:
        mark = self.header.mark
        window = b""
        self._stream.seek(start)
        while start < end and (more := self._stream.read(1 << 18)):
            window += more
            mark_at = window.find(mark)
            if mark_at >= 0:
                return start + mark_at
            dropped = max(0, len(window) - len(mark) + 1)
            start += dropped
            window = window[dropped:]
        return None

    def _blocks(self, end: int) -> Iterator[Chunk]:
        stream = self._stream
        mark = self.header.mark
        while (offset := stream.tell()) < end and (first := stream.read(1)):
            self._offset = offset
            if first + read_exactly(stream, len(mark) - 1, "a sync mark") != mark:
                raise DamageError(_NO_MARK)
            if self._peek() in (b"", SYNC_ESCAPE[:1]):  # Appending to a file leaves a mark with no block.
                continue
            count = read_length(stream, _BLOCK_RECORDS, "a block")
            keys = self._block_column(count)
            values = self._block_column(count)
            for low, high in _slices(keys.lengths + values.lengths):
                yield Chunk(keys.take(low, high), values.take(low, high), np.full(high - low, offset))
        # The next split starts at the next whole mark, and would never see a broken one.
        self._offset = offset
        following = stream.read(len(mark))
        if following and following != mark:
            raise DamageError(_NO_MARK if len(following) == len(mark) else "the file is cut short inside a sync mark")

    def _peek(self) -> bytes:
        following = self._stream.read(1)
        self._stream.seek(self._stream.tell() - len(following))
        return following

    def _block_column(self, count: int) -> "_BlockColumn":
        def packed() -> bytes:
            return read_exactly(self._stream, read_length(self._stream, limits.BLOCK_BYTES, "a block"), "a block")

        codec = self.header.codec or ""
        lengths = decode_lengths(decompress(codec, packed(), max(5 * count, limits.MIB)))
        if lengths.max(initial=0) > limits.RECORD_BYTES:
            raise DamageError(f"a record {limits.RECORD_TOO_LARGE}")
        if lengths.sum(dtype=np.int64) > limits.BLOCK_BYTES:
            raise DamageError(f"it decompresses to more than the limit of {limits.BLOCK_BYTES // limits.MIB} MiB")
        if len(lengths) != count:
            raise DamageError(_MISFIT)
        return _BlockColumn(lengths, decompress_stream(codec, io.BytesIO(packed()).read))

    def _records(self, end: int) -> Iterator[Chunk]:
        """Yields the records of a file without blocks. Each has 8 bytes of lengths, and then its key and value."""
        mark = self.header.mark
        base = self._offset  # The offset of `data` in the file.
        data = b""
        wanted = _READ_BYTES
        while more := self._stream.read(max(wanted, _READ_BYTES)):
            data += more
            records = np.empty((len(data) // 8, 3), np.int64)
            arrays = np.frombuffer(data, np.uint8), np.frombuffer(mark, np.uint8)
            count, at = map(int, find_records(*arrays, limits.RECORD_BYTES, end - base, records))
            wanted = 0
            finished = data.startswith(mark, at)  # This mark starts the next split.
            if at + 8 <= len(data) and not finished:
                length, key_length = _LENGTHS(data, at)
                if 0 <= key_length <= length <= limits.RECORD_BYTES:
                    wanted = at + 8 + length - len(data)
                elif length != -1 or at + len(mark) <= len(data):
                    self._offset = base + at
                    raise DamageError(_NO_MARK if length == -1 else _absurd(length, key_length))
            if count:
                yield from self._record_chunks(data, base, *records[:count].T.copy())
            if finished:
                return
            base += at
            data = data[at:]
        if data:
            self._offset = base
            raise DamageError("the file is cut short inside a record")

    def _record_chunks(
        self, data: bytes, base: int, starts: Array, key_lengths: Array, lengths: Array
    ) -> Iterator[Chunk]:
        keys = Spans(data, starts + 8, starts + 8 + key_lengths)
        values = Spans(data, keys.ends, starts + 8 + lengths)
        positions = starts + base
        if not self.header.codec:
            yield Chunk(keys, values, positions)
            return
        plain: list[bytes] = []
        first = size = 0
        for count, packed in enumerate(values.pieces(), 1):
            self._offset = positions[count - 1]
            plain.append(decompress(self.header.codec, packed, limits.RECORD_BYTES))
            size += len(plain[-1])
            if size >= _READ_BYTES or count == len(starts):
                yield Chunk(keys.take(np.arange(first, count)), Spans.of(plain), positions[first:count])
                plain = []
                first = count
                size = 0


class _BlockColumn:
    """The keys or the values of a block. They are decompressed a slice at a time, since a block may be very large."""

    def __init__(self, lengths: Array, pieces: Iterator[bytes]) -> None:
        self.lengths = lengths
        self._pieces = pieces
        self._unread = b""

    def take(self, start: int, end: int) -> Spans:
        """Returns the items from `start` to `end`. The slices must be taken in order."""
        offsets = offsets_of(self.lengths[start:end])
        is_last = end == len(self.lengths)
        pieces = [self._unread]
        size = len(self._unread)
        # The last slice reads on to the end of the stream, where its checksum is.
        wanted = offsets[-1] + 1 if is_last else offsets[-1]
        while size < wanted and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
            size += len(piece)
        if size < offsets[-1] or (is_last and size > offsets[-1]):
            raise DamageError(_MISFIT)
        data = memoryview(b"".join(pieces) if size > len(self._unread) else self._unread)
        self._unread = data[offsets[-1] :]  # type: ignore[assignment]
        return Spans(bytes(data[: offsets[-1]]), offsets[:-1], offsets[1:])


def _slices(sizes: Array) -> Iterator[tuple[int, int]]:
    """Yields the bounds of slices of a block that are small enough for one chunk. An empty block gives one."""
    start = 0
    while start < len(sizes) or not start:
        fitting = int(np.searchsorted(np.cumsum(sizes[start : start + _SLICE_RECORDS]), _SLICE_BYTES))
        end = min(start + max(fitting, 1), len(sizes))
        yield start, end
        start = max(end, 1)


def _absurd(length: int, key_length: int) -> str:
    if length > limits.RECORD_BYTES:
        return f"a record's length, {length:,} bytes, is corrupt or {limits.RECORD_TOO_LARGE}"
    return f"a record's length ({length:,}, with a key of {key_length:,}) is corrupt"
