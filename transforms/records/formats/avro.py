"""Avro input, shared out by block. This module finds the blocks, and fastavro decodes their records."""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, BinaryIO, NamedTuple, cast

import cramjam
import fastavro
import numpy as np
import pyarrow as pa
import zstandard
from fastavro import _read_py
from fastavro.schema import SchemaParseException

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.fields import Wanted
from beam_pipeline.transforms.records.formats.typed import (
    ARROW_DAMAGE,
    MOST_BATCH_ROWS,
    Routes,
    TypedRows,
    columns_at,
    naming_damage,
    typed_blocks,
    typed_layout,
)
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import CHUNK_BYTES, OpenFile

Node = Any  # This is a part of a schema, as JSON gives it.

_PRIMITIVES = {
    "null": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("fixed", "uuid"): pa.uuid(),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_MOST_DIGITS = 76  # Arrow's decimals hold no more.
_DAMAGE = (
    *ARROW_DAMAGE,
    EOFError,
    RecursionError,
    LookupError,
    ValueError,
    TypeError,
    SchemaParseException,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    cramjam.DecompressionError,
)
_MARKER_BYTES = 16
_SEARCH_BYTES = 1 << 16
_TOO_LARGE = f"A block is larger than the limit of {limits.BLOCK_BYTES // limits.MIB} MiB."
# Only reading from the start would give a record's number, so a position is the block's offset and then the record's
# number in it.
_POSITIONS_PER_BYTE = 10**6
# A value takes a byte or two in a block, and a hundred as a Python object. So the reads of a large block are counted.
_UNCOUNTED_BYTES = limits.MIB
_MOST_READS = 6_000_000
_TOO_MANY = "A block has too many values. Write the file with a smaller sync interval."


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    with naming_damage(file, "Avro", spec, _DAMAGE):
        schema = _schema_of(_Container(file.stream, file.path), spec)
        return typed_layout("avro", schema.columns, file.path, wanted)


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    with naming_damage(file, "Avro", spec, _DAMAGE):
        yield from typed_blocks(file, layout, spec, _batches(file, layout.details, spec, start, end))


def _schema_of(container: "_Container", spec: InputSpec) -> "_Schema":
    return _Schema(container.schema, depth=max(str(field).count(".") for field in spec.fields) + 1)


def _batches(file: OpenFile, routes: Routes, spec: InputSpec, start: int, end: int) -> Iterator[TypedRows]:
    container = _Container(file.stream, file.path)
    schema = _schema_of(container, spec)
    paths = [[*route.names, *route.keys] for route in routes.values()]
    positions: list[Array] = []
    records: list[object] = []
    size = 0

    def gathered() -> TypedRows:
        batch = schema.batch(records, paths)
        return np.concatenate(positions), batch, columns_at(routes, batch, spec)

    for offset, count, data in container.blocks(start, end):
        records += schema.decode(count, data)
        positions.append(np.arange(count) + offset * _POSITIONS_PER_BYTE)
        size += len(data)
        if len(records) >= MOST_BATCH_ROWS // 4 or size >= CHUNK_BYTES // 4:  # Python's objects are large.
            yield gathered()
            positions, records, size = [], [], 0
    if records:
        yield gathered()


class _AvroBlock(NamedTuple):
    offset: int
    records: int
    data: bytes


def _streamed(decompressor: Any, data: bytes) -> bytes:
    unpacked: bytes = decompressor.decompress(data, limits.BLOCK_BYTES)
    if not decompressor.eof:
        raise ValueError(_TOO_LARGE if len(unpacked) == limits.BLOCK_BYTES else "A block ends too soon.")
    return unpacked


def _snappy(data: bytes) -> bytes:
    packed, checksum = data[:-4], data[-4:]
    if cramjam.snappy.decompress_raw_len(packed) > limits.BLOCK_BYTES:
        raise ValueError(_TOO_LARGE)
    unpacked = bytes(cramjam.snappy.decompress_raw(packed))
    if zlib.crc32(unpacked) != int.from_bytes(checksum):
        raise ValueError("A block does not match its checksum.")
    return unpacked


def _zstandard(data: bytes) -> bytes:
    unpacked = bytearray()
    with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as reader:
        while piece := reader.read(1 << 17):
            unpacked += piece
            if len(unpacked) > limits.BLOCK_BYTES:
                raise ValueError(_TOO_LARGE)
    return bytes(unpacked)


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: _streamed(zlib.decompressobj(-zlib.MAX_WBITS), data),
    "snappy": _snappy,
    "bzip2": lambda data: _streamed(bz2.BZ2Decompressor(), data),
    "xz": lambda data: _streamed(lzma.LZMADecompressor(), data),
    "zstandard": _zstandard,
}


class _Container:
    """An open file. Its header and each of its blocks end with the same random marker."""

    def __init__(self, stream: BinaryIO, path: str) -> None:
        self._stream = stream
        self._size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if not magic.AVRO.match(stream.read(4)):
            raise ValueError("It does not start as Avro does.")
        metadata = self._metadata()
        self._marker = self._take(_MARKER_BYTES)
        self._first_block = stream.tell()
        self.schema = json.loads(metadata[b"avro.schema"])
        codec = metadata.get(b"avro.codec", b"null").decode()
        if codec not in _CODECS:
            raise PipelineError(f"{path} has the codec {codec[:40]!r}. Avro is read with: {', '.join(_CODECS)}.")
        self._decompress = _CODECS[codec]

    def blocks(self, start: int, end: int) -> Iterator[_AvroBlock]:
        """Yields the blocks that start between these offsets. The first counts as starting at 0, with the header."""
        offset = self._block_from(max(start, self._first_block + 1), end) if start else self._first_block
        self._stream.seek(offset)
        while offset < self._size and (offset < end or offset == self._first_block):
            count = self._number()
            packed = self._take(self._number())
            if count < 0 or self._take(_MARKER_BYTES) != self._marker:
                raise ValueError(f"The block at byte {offset} does not end with the file's marker.")
            yield _AvroBlock(offset, count, self._decompress(packed))
            offset = self._stream.tell()

    def _block_from(self, start: int, end: int) -> int:
        """Returns the offset of the first block from `start` on, or the file's size if none is found before `end`."""
        for offset in range(start - _MARKER_BYTES, min(end, self._size), _SEARCH_BYTES):
            self._stream.seek(offset)
            found = self._stream.read(_SEARCH_BYTES + _MARKER_BYTES).find(self._marker)
            if found >= 0:
                return offset + found + _MARKER_BYTES
        return self._size

    def _metadata(self) -> dict[bytes, bytes]:
        metadata = {}
        while count := self._number():
            if count < 0:  # The entries' size in bytes follows then.
                self._number()
            for _ in range(abs(count)):
                key = self._take(self._number())
                metadata[key] = self._take(self._number())
        return metadata

    def _number(self) -> int:
        return cast(int, fastavro.schemaless_reader(self._stream, "long", None))

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= self._size - self._stream.tell():
            raise EOFError("It ends inside a block, or inside its header.")
        if size > limits.BLOCK_BYTES:
            raise ValueError(_TOO_LARGE)
        return self._stream.read(size)


class _CountedReads(io.BytesIO):
    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > _MOST_READS:
            raise ValueError(_TOO_MANY)
        return super().read(size)


class _Schema:
    """A writer's schema. A record may contain itself, so its types are followed only `depth` levels down."""

    def __init__(self, written: Node, depth: int) -> None:
        self._named: dict[str, Any] = {}
        parsed = fastavro.parse_schema(_without_defaults(written), self._named)
        self._refuse_empty_items([parsed, *self._named.values()])
        # The compiled reader would overflow the stack on records that are nested deeply enough, and crash.
        self._reader: Any = (_read_py if _contains_itself(parsed) else fastavro).schemaless_reader
        kind = self._type(parsed, depth)
        self._is_bare = not pa.types.is_struct(kind)  # Its records are single values, such as lines of text.
        self.columns = pa.schema([("value", self._type(parsed, depth - 1))] if self._is_bare else kind)
        # fastavro would parse a bare array's schema again at each call.
        records = {"name": "records", "type": {"type": "array", "items": _raw(_without_defaults(written))}}
        self._block = fastavro.parse_schema({"type": "record", "name": "_Block", "fields": [records]})

    def decode(self, count: int, data: bytes) -> list[Any]:
        """Returns a block's records. They are framed as one array, so that one call decodes them all."""
        if count > len(data):
            raise ValueError("A block is too short for the number of records that it states.")
        if count > _POSITIONS_PER_BYTE:
            raise ValueError(_TOO_MANY)
        stream = _CountedReads() if len(data) > _UNCOUNTED_BYTES else io.BytesIO()
        fastavro.schemaless_writer(stream, "long", count)
        stream.write(data + b"\0" if count else data)
        stream.seek(0)
        block = self._reader(stream, self._block, None, handle_unicode_errors="replace")
        records: list[Any] = block["records"]
        if len(records) != count or stream.read(1):
            raise ValueError("A block does not have the number of records that it states.")
        return [{"value": record} for record in records] if self._is_bare else records

    def batch(self, records: list[Any], paths: Sequence[Sequence[str]]) -> pa.RecordBatch:
        """Returns the columns in which the paths start, with only the fields that lie on them."""
        return pa.RecordBatch.from_struct_array(_column(records, pa.struct(self.columns), paths))

    def _refuse_empty_items(self, node: Node) -> None:
        """A few bytes can state an array of any length, if its items take no room."""
        if isinstance(node, dict) and node.get("type") == "array" and self._takes_no_bytes(node["items"]):
            raise ValueError("It has an array of nulls or of empty records. Export it without that column.")
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            self._refuse_empty_items(child)

    def _takes_no_bytes(self, node: Node) -> bool:
        if isinstance(node, str):
            return node == "null" or (node in self._named and self._takes_no_bytes(self._named[node]))
        if isinstance(node, list):
            return False
        if node["type"] in ("record", "error"):
            return all(self._takes_no_bytes(field["type"]) for field in node["fields"])
        return node.get("size") == 0 or self._takes_no_bytes(node["type"])

    def _type(self, node: Node, depth: int) -> pa.DataType:
        if isinstance(node, list):
            return _merged([self._type(branch, depth) for branch in node if branch != "null"])
        if isinstance(node, str):
            return _PRIMITIVES[node] if node in _PRIMITIVES else self._type(self._named[node], depth)
        kind = node["type"]
        if kind in ("record", "error"):
            fields = node["fields"] if depth > 0 else []
            return pa.struct([(field["name"], self._type(field["type"], depth - 1)) for field in fields])
        if kind == "map":
            return pa.map_(pa.string(), self._type(node["values"], depth - 1))
        if kind == "array":
            return pa.list_(self._type(node["items"], 0))
        logical = node.get("logicalType")
        if logical == "decimal" and kind in ("bytes", "fixed"):
            return pa.decimal256(_MOST_DIGITS, node.get("scale", 0))
        return _LOGICAL.get((kind, logical), self._type(kind, depth))


def _contains_itself(node: Node, enclosing: tuple[str, ...] = ()) -> bool:
    if isinstance(node, str):
        return node in enclosing
    if isinstance(node, list):
        return any(_contains_itself(child, enclosing) for child in node)
    if "fields" in node:
        return _contains_itself(node["fields"], (*enclosing, node["name"]))
    return _contains_itself([node[key] for key in ("type", "items", "values") if key in node], enclosing)


def _merged(branches: list[pa.DataType]) -> pa.DataType:
    """Returns the type of a union. Records pool their fields, and any other mixture is text."""
    if len(set(branches)) == 1:
        return branches[0]
    if not branches or not all(map(pa.types.is_struct, branches)):
        return pa.string()
    fields: dict[str, list[pa.DataType]] = {}
    for branch in branches:
        for field in branch:
            fields.setdefault(field.name, []).append(field.type)
    return pa.struct([(name, _merged(kinds)) for name, kinds in fields.items()])


def _without_defaults(node: Node) -> Node:
    """Drops the defaults. Reading needs none, and Java's writers long let through some that fastavro refuses."""
    if isinstance(node, list):
        return [_without_defaults(child) for child in node]
    if isinstance(node, dict):
        return {key: _without_defaults(child) for key, child in node.items() if key != "default"}
    return node


def _raw(node: Node, is_mixed: bool = False) -> Node:
    """Returns a schema of the same bytes, whose values are quick to decode and cannot fail to.

    Strings stay bytes, and logical types stay numbers. Only in a mixed union, where nothing else would tell a time
    from a number, does fastavro convert them.
    """
    if isinstance(node, list):
        is_mixed = is_mixed or (len(node) - node.count("null") > 1 and not all(map(_may_be_record, node)))
        return [_raw(branch, is_mixed) for branch in node]
    if not isinstance(node, dict):
        return "bytes" if node == "string" else node
    raw = {key: child for key, child in node.items() if key != "logicalType" or is_mixed}
    for key in raw.keys() & {"type", "fields", "items", "values"}:
        raw[key] = [_raw(field, is_mixed) for field in raw[key]] if key == "fields" else _raw(raw[key], is_mixed)
    return raw["type"] if raw.keys() == {"type"} else raw


def _may_be_record(node: Node) -> bool:
    return node["type"] == "record" if isinstance(node, dict) else node == "null" or node not in _PRIMITIVES


def _column(values: list[Any], kind: pa.DataType, paths: Sequence[Sequence[str]]) -> pa.Array:
    if pa.types.is_struct(kind):
        names = list(dict.fromkeys(path[0] for path in paths))
        children = [
            _column(
                [None if value is None else value.get(name) for value in values],
                kind.field(name).type,
                [path[1:] for path in paths if path[0] == name],
            )
            for name in names
        ]
        return pa.StructArray.from_arrays(children, names)
    if pa.types.is_map(kind):
        maps = [value or {} for value in values]
        offsets = [0, *accumulate(map(len, maps))]
        keys = pa.array(chain.from_iterable(maps), pa.string())
        items = [item for entries in maps for item in entries.values()]
        return pa.MapArray.from_arrays(offsets, keys, _column(items, kind.item_type, [path[1:] for path in paths]))
    return _leaves(values, kind)


def _leaves(values: list[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_string(kind):
        try:
            return pa.array(values, pa.binary()).view(kind)
        except pa.ArrowTypeError:
            return pa.array(map(_spelt, values), pa.binary()).view(kind)
    if pa.types.is_decimal(kind):
        width = kind.byte_width
        numbers = [
            None if raw is None else int.from_bytes(raw, signed=True).to_bytes(width, "little", signed=True)
            for raw in values
        ]
        return pa.array(numbers, pa.binary(width)).view(kind)
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, pa.array(values, kind.storage_type))
    return pa.array(values, kind)


def _spelt(value: object) -> bytes | None:
    """Returns a value of a mixed union as text."""
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=_spelt_in_json).encode()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


def _spelt_in_json(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
