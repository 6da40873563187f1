"""Writables as Python values. A class that is not known here is its raw bytes."""

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, Spans, bytes_and_offsets, lists_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.sequencefile.varint import (
    WRONG_SIZE,
    DamageError,
    decode_varint,
    encode_varint,
    with_lengths,
    without_lengths,
)

_IO = "org.apache.hadoop.io."
TEXT = _IO + "Text"
BYTES = _IO + "BytesWritable"
NULL = _IO + "NullWritable"
STRING_TUPLE = "org.apache.mahout.common.StringTuple"
TYPED_BYTES = "org.apache.hadoop.typedbytes.TypedBytesWritable"


class Writable(NamedTuple):
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], bytes]


def _whole(value: Any, end: int, data: bytes) -> Any:
    """Returns a decoded value, provided that it took up the whole of the data."""
    if end != len(data):
        raise DamageError(WRONG_SIZE)
    return value


def _text_at(data: bytes, at: int) -> tuple[str | bytes, int]:
    size, start = decode_varint(data, at)
    if not 0 <= size <= len(data) - start:
        raise DamageError(WRONG_SIZE)
    raw = data[start : start + size]
    try:
        return raw.decode(), start + size
    except UnicodeDecodeError:  # Hadoop never checks a Text, and GBK turns up.
        return raw, start + size


def encode_text(text: str | bytes) -> bytes:
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    return encode_varint(len(raw)) + raw


def encode_texts(strings: pa.Array) -> pa.Array:
    """Returns a binary array of Texts, with no Python for each string."""
    return _binary(*with_lengths(*bytes_and_offsets(strings)))


def encode_numbers(numbers: Array, kind: str) -> pa.Array:
    """Returns a binary array of the Writables of the kind `Int`, `Long` or `Double`, with no Python for each number."""
    packed = numbers.astype({"Int": ">i4", "Long": ">i8", "Double": ">f8"}[kind])
    return _binary(packed.view(np.uint8), np.arange(len(packed) + 1) * packed.itemsize)


def _binary(data: Array, offsets: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _decode_tuple(data: bytes) -> list[str | bytes]:
    tokens = []
    at = 4
    for _ in range(int.from_bytes(data[:4])):
        token, at = _text_at(data, at)
        tokens.append(token)
    _whole(tokens, at, data)
    return tokens


def _encode_tuple(tokens: Iterable[str]) -> bytes:
    if isinstance(tokens, str):
        raise TypeError("a StringTuple is a list of strings")
    texts = list(map(encode_text, tokens))
    return len(texts).to_bytes(4) + b"".join(texts)


def encode_tuples(token_lists: pa.Array) -> list[bytes]:
    """Returns the StringTuples for a list<string> array, with no Python for each token."""
    data, offsets = with_lengths(*bytes_and_offsets(token_lists.flatten()))
    bounds = token_lists.offsets.to_numpy() - token_lists.offsets[0].as_py()
    return [
        int(last - first).to_bytes(4) + data[offsets[first] : offsets[last]].tobytes()
        for first, last in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    ]


def decode_tuples(tuples: Spans) -> pa.Array:
    """Returns a list<binary> array of these StringTuples, with no Python for each token."""
    data = np.frombuffer(tuples.data or b"\0", np.uint8)
    counts = data.take(tuples.starts[:, None] + np.arange(4), mode="clip").view(">u4").ravel().astype(np.int64)
    return lists_of(counts, without_lengths(tuples._replace(starts=tuples.starts + 4), counts))


def _encode_null(value: None) -> bytes:
    if value is not None:
        raise TypeError("a NullWritable is None")
    return b""


def _fixed(layout: str) -> Writable:
    packing = struct.Struct(layout)
    return Writable(lambda data: packing.unpack(_whole(data, packing.size, data))[0], packing.pack)


def _varint(bits: int) -> Writable:
    def encode(value: int) -> bytes:
        value.to_bytes(bits // 8, signed=True)  # This raises if the value does not fit.
        return encode_varint(value)

    return Writable(lambda data: _whole(*decode_varint(data), data), encode)


WRITABLES = {
    TEXT: Writable(lambda data: _whole(*_text_at(data, 0), data), encode_text),
    BYTES: Writable(
        lambda data: _whole(data[4:], 4 + int.from_bytes(data[:4]), data), lambda raw: len(raw).to_bytes(4) + raw
    ),
    NULL: Writable(lambda data: _whole(None, 0, data), _encode_null),
    STRING_TUPLE: Writable(_decode_tuple, _encode_tuple),
    _IO + "IntWritable": _fixed(">i"),
    _IO + "LongWritable": _fixed(">q"),
    _IO + "FloatWritable": _fixed(">f"),
    _IO + "DoubleWritable": _fixed(">d"),
    _IO + "BooleanWritable": _fixed(">?"),
    _IO + "VIntWritable": _varint(32),
    _IO + "VLongWritable": _varint(64),
}
_RAW = Writable(bytes, lambda raw: bytes(memoryview(raw)))
_SHORT_NAMES = {java.rpartition(".")[2]: java for java in WRITABLES}


def writable(java_class: str) -> Writable:
    return WRITABLES.get(java_class, _RAW)


_TYPED_NUMBERS = {1: ">b", 2: ">?", 3: ">i", 4: ">q", 5: ">f", 6: ">d"}
_TYPED_STRINGS = (0, 7)


def is_readable(java_class: str) -> bool:
    return java_class in WRITABLES or java_class == TYPED_BYTES


def typed_value(data: bytes) -> Any:
    """Decodes Hadoop Streaming's TypedBytesWritable: a length, a type code, and a string or a number."""
    payload = WRITABLES[BYTES].decode(data)
    code, content = payload[:1], payload[1:]
    if code and code[0] in _TYPED_STRINGS:
        return memoryview(WRITABLES[BYTES].decode(content))
    if code and code[0] in _TYPED_NUMBERS:
        return _fixed(_TYPED_NUMBERS[code[0]]).decode(content)
    raise DamageError("a TypedBytesWritable holds a list, a map or an object, which is not text")


def java_class_of(name: str) -> str:
    """Returns the full Java name for `Text`, `Int`, `IntWritable` and the like. A full name stays as it is."""
    java = name if "." in name else _SHORT_NAMES.get(name) or _SHORT_NAMES.get(name + "Writable")
    if not java:
        raise PipelineError(f"The Writable {name!r} is unknown. Give a full class name, or {', '.join(_SHORT_NAMES)}.")
    return java


def whole_numbers(serialized: Spans, java_class: str) -> pa.Array | None:
    """Returns the digits of IntWritables or LongWritables all at once, or None for other classes."""
    size = {_IO + "IntWritable": 4, _IO + "LongWritable": 8}.get(java_class)
    if not size or (serialized.ends - serialized.starts != size).any():
        return None
    numbers = bytes_and_offsets(serialized.binary())[0].view(f">i{size}").astype(np.int64)
    return pa.array(numbers).cast(pa.string()).cast(pa.binary())


def class_for(value: Any) -> str:
    by_type = {str: "Text", bytes: "Bytes", bool: "Boolean", int: "Long", float: "Double", type(None): "Null"}
    if isinstance(value, list | tuple):
        return STRING_TUPLE
    if type(value) not in by_type:
        raise PipelineError(f"No Writable stands for a {type(value).__name__}. Give the class, and its raw bytes.")
    return java_class_of(by_type[type(value)])
