"""`dump`: Mahout's seqdumper."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.parser import Call
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.outputs.jsontext import LINE_ENDS
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.vectors import Vector
from beam_pipeline.transforms.sequencefile.writables import WRITABLES
from beam_pipeline.transforms.storage.listing import list_files


def dump(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    if (flags.limit or 0) < 0:
        raise FlagError("--limit cannot be negative.")
    files = [file.path for file in list_files(map(storage.absolute, flags.files)) if file.size]
    lines: Iterable[str]
    if flags.format == "text":
        lines = (line for path in files for line in _as_seqdumper(path, flags.limit, flags.count, flags.decode_vectors))
    else:
        pairs = islice((pair for path in files for pair in _json_pairs(path, flags.decode_vectors)), flags.limit)
        lines = [str(sum(1 for _ in pairs))] if flags.count else (_json_line(*pair) for pair in pairs)
    sys.stdout.buffer.writelines(f"{line}\n".encode(errors="replace") for line in lines)


def _json_line(key: Any, value: Any) -> str:
    return json.dumps({"key": key, "value": value}, ensure_ascii=False, separators=(",", ":")).translate(LINE_ENDS)


def _json_pairs(path: str, decode_vectors: bool) -> Iterator[tuple[Any, Any]]:
    with storage.open_file(path) as stream:
        reader = SequenceFileReader(stream, path)
        for key, value in reader.pairs(decode_vectors=decode_vectors):
            yield _plain(key, reader.header.key_class), _plain(value, reader.header.value_class)


def _plain(value: Any, java_class: str) -> Any:
    if isinstance(value, Vector):
        return value._asdict() | {"values": _plain(value.values, java_class)}
    if isinstance(value, bytes):
        return {"hex" if java_class in WRITABLES else "raw": value.hex()}
    if isinstance(value, list):
        return [_plain(token, java_class) for token in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if java_class.endswith(".FloatWritable"):  # Java prints the fewest digits that give the same 32 bits.
        return float(str(np.float32(value)))
    return value


def _as_seqdumper(path: str, limit: int | None, only_count: bool, decode_vectors: bool) -> Iterator[str]:
    with storage.open_file(path) as stream:
        reader = SequenceFileReader(stream, path)
        yield f"Input Path: {path}"
        yield f"Key class: class {reader.header.key_class} Value Class: class {reader.header.value_class}"
        if limit is not None:
            yield f"Max Items to dump: {limit}"
        count = 0
        for key, value in islice(reader.pairs(decode_vectors=decode_vectors), limit):
            count += 1
            if not only_count:
                yield f"Key: {_as_java(key)}: Value: {_as_java(value)}"
        yield f"Count: {count}"


def _as_java(value: Any) -> str:
    if isinstance(value, Vector):
        entries = ",".join(f"{index}:{weight}" for index, weight in zip(value.indices, value.values, strict=True))
        return ("" if value.name is None else f"{value.name}:") + f"{{{entries}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_java, value))}]"
    if isinstance(value, bytes):
        return value.hex(" ")
    if value is None:
        return "(null)"
    return str(value).lower() if isinstance(value, bool) else str(value)
