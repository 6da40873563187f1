"""`dump`: every file of a result, in any format, as JSON Lines or as text."""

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

from beam_pipeline.cli.java_text import SeqDumper, as_entries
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


class DumpedFile(NamedTuple):
    path: str
    table_format: str | None  # It is None for a SequenceFile.
    decode_vectors: bool


def dump(call: Call) -> None:
    flags = call.flags
    if (flags.limit or 0) < 0:
        raise FlagError("--limit cannot be negative.")
    if flags.top_terms is not None and flags.top_terms < 1:
        raise FlagError("--top_terms must be at least 1.")
    files = files_to_dump(list(map(storage.absolute, flags.files)), flags.decode_vectors)
    lines: Iterable[str]
    if flags.top_terms and not flags.count:
        lines = _top_terms(files, flags.top_terms, flags.limit, flags.format == "text")
    elif flags.format == "text":
        lines = (line for file in files for line in as_seqdumper(file, SeqDumper(flags.limit, flags.count)))
    elif flags.count:
        lines = [str(_count(files, flags.limit))]
    else:
        lines = islice(chain.from_iterable(map(_json_lines, files)), flags.limit)
    write_lines(sys.stdout.buffer, lines)


def write_lines(stream: BinaryIO, lines: Iterable[str]) -> None:
    stream.writelines(f"{line}\n".encode(errors="replace") for line in lines)


def files_to_dump(names: list[str], decode_vectors: bool) -> Iterator[DumpedFile]:
    main_folders = {name: _main_folder(name) for name in names}
    # A result's vectors are there to be read, so they need no flag.
    decoded = tuple(f"{folder}/" for folder in main_folders.values() if folder)
    listed = list_files(folder or name for name, folder in main_folders.items() if folder != "")
    for path in (file.path for file in listed if file.size):
        yield DumpedFile(path, table_format(path), decode_vectors or path.startswith(decoded))


def _main_folder(name: str) -> str | None:
    """Gives the folder that stands for a result. It is "" for a result with no parts, and None for any other path."""
    if not storage.file_system(name).is_folder(name):
        return None
    is_ours = Result.find(name)
    if not is_ours and not storage.exists(f"{name}/dictionary.file-0"):
        return None
    return next((f"{name}/{dataset}" for dataset in _MAIN_DATASETS if parts_of(name, dataset)), "" if is_ours else None)


def _top_terms(files: Iterable[DumpedFile], count: int, limit: int | None, as_text: bool) -> Iterator[str]:
    top_terms = TopTerms(count)
    documents = (document for file in files for document in top_terms.of(file.path, file.table_format))
    if as_text:
        pairs = ((key, as_entries(terms)) for key, terms in documents)
        return SeqDumper(limit).lines(pairs)
    return (
        json_line({"id": _plain(key, TEXT), "terms": [{"term": term, "weight": weight} for term, weight in terms]})
        for key, terms in islice(documents, limit)
    )


def _count(files: Iterable[DumpedFile], limit: int | None) -> int:
    if limit is not None:
        return sum(1 for _ in islice(chain.from_iterable(map(_json_lines, files)), limit))
    return sum(
        count_rows(file.path, file.table_format) if file.table_format else sum(1 for _ in _json_pairs(file.path, False))
        for file in files
    )


def _json_lines(file: DumpedFile) -> Iterator[str]:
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


def as_seqdumper(file: DumpedFile, layout: SeqDumper) -> Iterator[str]:
    heading = [f"Input Path: {file.path}"]
    if file.table_format:
        yield from layout.lines(map(_pair_of_row, map(json.loads, json_rows(file.path, file.table_format))), heading)
        return
    with storage.open_file(file.path) as stream:
        reader = SequenceFileReader(stream, file.path)
        heading.append(f"Key class: class {reader.header.key_class} Value Class: class {reader.header.value_class}")
        pairs = reader.pairs(decode_vectors=file.decode_vectors)
        if reader.header.value_class.endswith(".FloatWritable"):
            pairs = ((key, np.float32(value)) for key, value in pairs)
        yield from layout.lines(pairs, heading)


def _pair_of_row(row: dict[str, Any]) -> tuple[Any, Any]:
    """Tokens and vectors look as they do in a SequenceFile. Any other row is its first column and the rest."""
    key = row.pop(next(iter(row))) if row else None
    if list(row) == ["tokens"]:
        return key, row["tokens"]
    if list(row) == ["indices", "values"] and isinstance(row["indices"], list):
        return key, Vector(0, row["indices"], list(map(float, row["values"])))  # This layout shows no size.
    return key, json_line(row)


class TopTerms:
    def __init__(self, count: int) -> None:
        self._count = count
        self._result = ""
        self._terms: list[str] = []

    def of(self, path: str, table_format: str | None) -> Iterator[tuple[Any, list[tuple[str, float]]]]:
        """Yields each document's id with its heaviest terms. Equal weights are in the order of the dictionary."""
        result = path.rsplit("/", 2)[0]  # A part is RESULT/tfidf-vectors/PART.
        for identifier, (_, indices, values, _) in vectors_in(path, table_format):
            if result != self._result:
                self._terms = load_dictionary(result).terms.to_pylist()  # Unlike Dictionary.load, it gives no notes.
                self._result = result
            if indices and max(indices) >= len(self._terms):
                raise PipelineError(f"{path} has the term id {max(indices):,}, which the dictionary of {result} lacks.")
            yield identifier, [(self._terms[index], weight) for index, weight in heaviest(indices, values, self._count)]


def heaviest(indices: list[int], values: list[float], count: int) -> list[tuple[int, float]]:
    return heapq.nlargest(count, zip(indices, values, strict=True), key=lambda entry: entry[1])


def vectors_in(path: str, table_format: str | None) -> Iterator[tuple[Any, Vector]]:
    """Yields each key and its vector. A table does not hold the size of its vectors, which is then given as 0."""
    no_vectors = PipelineError(f"{path} holds no vectors. Give a result of vectorize, or its vectors.")
    if table_format:
        for row in map(json.loads, json_rows(path, table_format)):
            if not all(isinstance(row.get(name), list) for name in ("indices", "values")):
                raise no_vectors
            yield row.get("id"), Vector(0, row["indices"], list(map(float, row["values"])))
        return
    with storage.open_file(path) as stream:
        reader = SequenceFileReader(stream, path)
        if reader.header.value_class != VECTOR:
            raise no_vectors
        yield from reader.pairs(decode_vectors=True)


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
