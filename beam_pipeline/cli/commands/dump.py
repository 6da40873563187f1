"""`dump`: Mahout's seqdumper, for every file of a result."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.parser import Call
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.outputs.folder import has_our_summary
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.outputs.reading import parts_of
from beam_pipeline.transforms.outputs.tables import count_rows, json_line, json_rows, table_format
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.vectors import Vector
from beam_pipeline.transforms.sequencefile.writables import TEXT, WRITABLES
from beam_pipeline.transforms.storage.listing import list_files

# What stands for a whole result: the first of these that it has. With the weight tf there are no TF-IDF vectors.
_MAIN_DATASETS = (TFIDF_VECTORS, TF_VECTORS, TOKENIZED, "tagged", "profiles")


class _File(NamedTuple):
    path: str
    table_format: str | None  # It is None for a SequenceFile.
    decode_vectors: bool


def dump(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    if (flags.limit or 0) < 0:
        raise FlagError("--limit cannot be negative.")
    if flags.top_terms is not None and flags.top_terms < 1:
        raise FlagError("--top_terms must be at least 1.")
    files = _files(list(map(storage.absolute, flags.files)), flags.decode_vectors)
    lines: Iterable[str]
    if flags.top_terms and not flags.count:
        lines = _top_terms(files, flags.top_terms, flags.limit, flags.format == "text")
    elif flags.format == "text":
        lines = (line for file in files for line in _as_seqdumper(file, flags.limit, flags.count))
    elif flags.count:
        lines = [str(_count(files, flags.limit))]
    else:
        lines = islice(chain.from_iterable(map(_json_lines, files)), flags.limit)
    sys.stdout.buffer.writelines(f"{line}\n".encode(errors="replace") for line in lines)


def _files(names: list[str], decode_vectors: bool) -> Iterator[_File]:
    main_folders = {name: _main_folder(name) for name in names}
    # A result's vectors are there to be read, so they need no flag.
    decoded = tuple(f"{folder}/" for folder in main_folders.values() if folder)
    listed = list_files(folder or name for name, folder in main_folders.items() if folder != "")
    for path in (file.path for file in listed if file.size):
        yield _File(path, table_format(path), decode_vectors or path.startswith(decoded))


def _main_folder(name: str) -> str | None:
    """Gives the folder that stands for a result. It is "" for a result with no parts, and None for any other path."""
    if not storage.file_system(name).is_folder(name):
        return None
    is_ours = has_our_summary(name)
    if not is_ours and not storage.exists(f"{name}/dictionary.file-0"):
        return None
    return next((f"{name}/{dataset}" for dataset in _MAIN_DATASETS if parts_of(name, dataset)), "" if is_ours else None)


def _top_terms(files: Iterable[_File], count: int, limit: int | None, as_text: bool) -> Iterator[str]:
    from beam_pipeline.cli.commands.top_terms import TopTerms  # Only this needs the dictionary's imports.

    top_terms = TopTerms(count)
    documents = (document for file in files for document in top_terms.of(file.path, file.table_format))
    if as_text:
        pairs = ((key, _as_entries(terms)) for key, terms in documents)
        return _seqdumper_records(pairs, limit, only_count=False)
    return (
        json_line({"id": _plain(key, TEXT), "terms": [{"term": term, "weight": weight} for term, weight in terms]})
        for key, terms in islice(documents, limit)
    )


def _count(files: Iterable[_File], limit: int | None) -> int:
    if limit is not None:
        return sum(1 for _ in islice(chain.from_iterable(map(_json_lines, files)), limit))
    return sum(
        count_rows(file.path, file.table_format) if file.table_format else sum(1 for _ in _json_pairs(file.path, False))
        for file in files
    )


def _json_lines(file: _File) -> Iterator[str]:
    if file.table_format:
        return json_rows(file.path, file.table_format)
    return (json_line({"key": key, "value": value}) for key, value in _json_pairs(file.path, file.decode_vectors))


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


def _as_seqdumper(file: _File, limit: int | None, only_count: bool) -> Iterator[str]:
    if file.table_format:
        yield f"Input Path: {file.path}"
        rows = map(json.loads, json_rows(file.path, file.table_format))
        yield from _seqdumper_records(map(_pair_of_row, rows), limit, only_count)
        return
    with storage.open_file(file.path) as stream:
        reader = SequenceFileReader(stream, file.path)
        yield f"Input Path: {file.path}"
        yield f"Key class: class {reader.header.key_class} Value Class: class {reader.header.value_class}"
        yield from _seqdumper_records(reader.pairs(decode_vectors=file.decode_vectors), limit, only_count)


def _seqdumper_records(pairs: Iterable[tuple[Any, Any]], limit: int | None, only_count: bool) -> Iterator[str]:
    if limit is not None:
        yield f"Max Items to dump: {limit}"
    count = 0
    for key, value in islice(pairs, limit):
        count += 1
        if not only_count:
            yield f"Key: {_as_java(key)}: Value: {_as_java(value)}"
    yield f"Count: {count}"


def _pair_of_row(row: dict[str, Any]) -> tuple[Any, Any]:
    """Tokens and vectors look as they do in a SequenceFile. Any other row is its first column and the rest."""
    key = row.pop(next(iter(row))) if row else None
    if list(row) == ["tokens"]:
        return key, row["tokens"]
    if list(row) == ["indices", "values"] and isinstance(row["indices"], list):
        return key, Vector(0, row["indices"], list(map(float, row["values"])))  # This layout shows no size.
    return key, json_line(row)


def _as_entries(entries: Iterable[tuple[Any, float]]) -> str:
    return "{" + ",".join(f"{name}:{weight}" for name, weight in entries) + "}"


def _as_java(value: Any) -> str:
    if isinstance(value, Vector):
        entries = _as_entries(zip(value.indices, value.values, strict=True))
        return entries if value.name is None else f"{value.name}:{entries}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_java, value))}]"
    if isinstance(value, bytes):
        return value.hex(" ")
    if value is None:
        return "(null)"
    return str(value).lower() if isinstance(value, bool) else str(value)
