"""`dump`: Mahout's seqdumper and vectordump, for every file of a result."""

import csv
import heapq
import io
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.cli.parser import Call
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.spreadsheet import unguarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.jsontext import LINE_ENDS, json_lines, naming_bad_column
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.records.model import TOKENIZED
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.vectors import VECTOR, Vector
from beam_pipeline.transforms.sequencefile.writables import TEXT, WRITABLES
from beam_pipeline.transforms.storage.listing import list_files
from beam_pipeline.transforms.storage.parts import parquet_batches, parts_of
from beam_pipeline.transforms.vectors.dictionary import load_dictionary

# What stands for a whole result: the first of these that it has. With the weight tf there are no TF-IDF vectors.
_MAIN_DATASETS = (TFIDF_VECTORS, TF_VECTORS, TOKENIZED, "tagged", "profiles")


class _File(NamedTuple):
    path: str
    table_format: str | None  # It is None for a SequenceFile.
    decode_vectors: bool


def dump(call: Call) -> None:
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
    is_ours = Result.find(name)
    if not is_ours and not storage.exists(f"{name}/dictionary.file-0"):
        return None
    return next((f"{name}/{dataset}" for dataset in _MAIN_DATASETS if parts_of(name, dataset)), "" if is_ours else None)


def _top_terms(files: Iterable[_File], count: int, limit: int | None, as_text: bool) -> Iterator[str]:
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


class TopTerms:
    def __init__(self, count: int) -> None:
        self._count = count
        self._result = ""
        self._terms: list[str] = []

    def of(self, path: str, table_format: str | None) -> Iterator[tuple[Any, list[tuple[str, float]]]]:
        """Yields each document's id with its heaviest terms. Equal weights are in the order of the dictionary."""
        result = path.rsplit("/", 2)[0]  # A part is RESULT/tfidf-vectors/PART.
        for identifier, indices, values in _vectors(path, table_format):
            if result != self._result:
                self._terms = load_dictionary(result).terms.to_pylist()  # Unlike Dictionary.load, it gives no notes.
                self._result = result
            if indices and max(indices) >= len(self._terms):
                raise PipelineError(f"{path} has the term id {max(indices):,}, which the dictionary of {result} lacks.")
            heaviest = heapq.nlargest(self._count, zip(indices, values, strict=True), key=lambda entry: entry[1])
            yield identifier, [(self._terms[index], float(weight)) for index, weight in heaviest]


def _vectors(path: str, table_format: str | None) -> Iterator[tuple[Any, list[int], list[float]]]:
    no_vectors = PipelineError(f"{path} holds no vectors. `top_terms` takes a result of vectorize, or its vectors.")
    if table_format:
        for row in map(json.loads, json_rows(path, table_format)):
            if not all(isinstance(row.get(name), list) for name in ("indices", "values")):
                raise no_vectors
            yield row.get("id"), row["indices"], row["values"]
        return
    with storage.open_file(path) as stream:
        reader = SequenceFileReader(stream, path)
        if reader.header.value_class != VECTOR:
            raise no_vectors
        for key, vector in reader.pairs(decode_vectors=True):
            yield key, vector.indices, vector.values


def table_format(path: str) -> str | None:
    """Gives None for a SequenceFile, whatever its name, and for a file that is none of the three."""
    with storage.open_file(path) as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return "parquet"
    extension = path.rpartition(".")[2]
    return extension if extension in _READERS and not magic.startswith(b"SEQ") else None


def json_rows(path: str, format: str) -> Iterator[str]:
    """Yields each row as the line that JSON Lines has for it. The cells of CSV stay text."""
    with storage.open_file(path) as stream:
        try:
            yield from _READERS[format](stream)
        except PipelineError:
            raise
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            raise _damaged(path, format, error) from error


def count_rows(path: str, format: str) -> int:
    if format != "parquet":
        return sum(1 for _ in json_rows(path, format))
    import pyarrow.parquet as pq

    with storage.open_file(path) as stream:
        try:
            return int(pq.read_metadata(stream).num_rows)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, format, error) from error


def json_line(row: object) -> str:
    return json.dumps(row, ensure_ascii=False, separators=(",", ":")).translate(LINE_ENDS)


def _damaged(path: str, format: str, error: Exception) -> PipelineError:
    return PipelineError(f"{path} is damaged, or is not {format} as a job writes it ({type(error).__name__}).")


def _parquet_rows(stream: BinaryIO) -> Iterator[str]:
    import pyarrow.parquet as pq

    for batch in parquet_batches(stream, pq.read_schema(stream).names):
        with naming_bad_column(batch):
            lines = str(json_lines(batch), "utf-8")
        yield from lines.split("\n")[:-1]


def _jsonl_rows(stream: BinaryIO) -> Iterator[str]:
    for line in stream:
        if text := line.decode("utf-8-sig").strip():
            if not isinstance(json.loads(text), dict):
                raise ValueError("A row is an object.")
            yield text


def _csv_rows(stream: BinaryIO) -> Iterator[str]:
    csv.field_size_limit(1 << 30)
    rows = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", newline=""), strict=True)
    names = list(map(unguarded, next(rows, [])))
    return (json_line(dict(zip(names, map(unguarded, cells), strict=True))) for cells in rows if cells)


_READERS: dict[str, Callable[[BinaryIO], Iterator[str]]] = {
    "parquet": _parquet_rows,
    "jsonl": _jsonl_rows,
    "csv": _csv_rows,
}
