"""Mahout's `seqdumper` and `vectordump`, over the readers of `dump`."""

import argparse
import csv
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from beam_pipeline.cli.dump import DumpedFile, as_seqdumper, files_to_dump, heaviest, vectors_in, write_lines
from beam_pipeline.cli.java_text import SeqDumper, as_entries, as_java
from beam_pipeline.cli.parser import Call
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.spreadsheet import guarded
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.vectors import Vector
from beam_pipeline.transforms.storage.listing import list_files, real_paths
from beam_pipeline.transforms.storage.replacing import replacing


def seqdumper(call: Call) -> None:
    flags = call.flags
    files = _checked_files(flags, numbers=["limit", "substring"])
    limit = None if flags.count else flags.limit
    layout = SeqDumper(limit, flags.count, flags.substring, flags.facets, flags.quiet)
    _write(flags.output, (line for file in files for line in as_seqdumper(file, layout)))


def vectordump(call: Call) -> None:
    flags = call.flags
    files = _checked_files(flags, numbers=["limit", "vector_size"])
    if (flags.csv or flags.size_only) and any(file.table_format for file in files):
        raise PipelineError("`csv` and `size_only` need the sizes of the vectors, which only SequenceFiles hold.")
    terms = _terms_in(flags.dictionary, flags.dictionary_type) if flags.dictionary else None
    heading = []
    if flags.csv and terms is not None:
        heading.append("#" + _csv_row([terms.get(index, "") for index in range(max(terms, default=-1) + 1)]))
    if flags.quiet and flags.limit is not None:
        heading.append(f"#Max Items to dump: {flags.limit}")
    vectors = islice(_chosen_vectors(files, flags.filter), flags.limit)
    lines = (_line_of(*one, flags, terms) for one in vectors)
    _write(flags.output, chain(heading, (line for line in lines if line is not None)))


def _checked_files(flags: argparse.Namespace, numbers: list[str]) -> list[DumpedFile]:
    for name in numbers:
        if (getattr(flags, name) or 0) < 0:
            raise FlagError(f"--{name} cannot be negative.")
    files = list(files_to_dump([storage.absolute(flags.input)], decode_vectors=True))
    if flags.output and next(real_paths([storage.absolute(flags.output)])) in real_paths(file.path for file in files):
        raise FlagError(f"--output {flags.output} is one of the inputs. Choose another file.")
    return files


def _write(output: str | None, lines: Iterable[str]) -> None:
    with replacing(storage.absolute(output)) if output else nullcontext(sys.stdout.buffer) as stream:
        write_lines(stream, lines)


def _chosen_vectors(files: Iterable[DumpedFile], names: list[str] | None) -> Iterator[tuple[int, Any, Vector]]:
    """Yields each vector's number in its file, its key and the vector."""
    for file in files:
        for number, (key, vector) in enumerate(vectors_in(file.path, file.table_format)):
            if not names or vector.name is None or vector.name in names:
                yield number, key, vector


def _line_of(
    number: int, key: Any, vector: Vector, flags: argparse.Namespace, terms: Mapping[int, str] | None
) -> str | None:
    if flags.size_only:
        text = f"{number if vector.name is None else vector.name}:{vector.size}"
    elif flags.name_only:
        if vector.name is None:
            return None
        text = vector.name
    elif flags.csv:
        values = dict(zip(vector.indices, vector.values, strict=True))
        comment = f"#{_csv_row([vector.name])}\n" if flags.names_as_comments and vector.name is not None else ""
        text = comment + ",".join(as_java(values.get(index, 0.0)) for index in range(vector.size)) + "\n"
    else:
        count = len(vector.indices) if flags.vector_size is None else flags.vector_size
        first = list(zip(vector.indices, vector.values, strict=True))[:count]
        entries = heaviest(vector.indices, vector.values, count) if flags.sort_vectors else first
        if terms is not None and (unknown := [index for index, _ in entries if index not in terms]):
            raise PipelineError(f"The vector {as_java(key)} has the term id {unknown[0]:,}, which `dictionary` lacks.")
        text = as_entries((index if terms is None else terms[index], weight) for index, weight in entries)
    return f"{as_java(key)}\t{text}" if flags.print_key else text


def _csv_row(cells: list[str]) -> str:
    row = io.StringIO()
    csv.writer(row).writerow(guarded(pa.array(cells, pa.string())).to_pylist())
    return row.getvalue().removesuffix("\r\n")


def _terms_in(pattern: str, kind: str) -> dict[int, str]:
    terms: dict[int, str] = {}
    for file in list_files([storage.absolute(pattern)]):
        with storage.open_file(file.path) as stream:
            try:
                pairs = SequenceFileReader(stream, file.path).pairs() if kind == "sequencefile" else _text_terms(stream)
                terms |= {int(index): term for term, index in pairs}
            except (ValueError, TypeError):
                raise PipelineError(
                    f"{file.path} is not a dictionary of the type {kind}. For dictionary.file-0, give -dt sequencefile."
                ) from None
    return terms


def _text_terms(stream: BinaryIO) -> Iterator[tuple[str, str]]:
    """The first line is the number of terms. Each other has a term, its document frequency and its id."""
    int(stream.readline())
    for cells in (line.decode().split("\t") for line in stream if not line.startswith(b"#")):
        if len(cells) >= 3:
            yield cells[0], cells[2]
