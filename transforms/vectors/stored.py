"""Reading the columns of a dictionary from a result's files, whole columns at a time."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, Spans, bytes_and_offsets, flat, mask_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.parts import TF_VECTORS
from beam_pipeline.transforms.outputs.reading import parquet_batches, parts_of
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.varint import WRONG_SIZE, DamageError
from beam_pipeline.transforms.sequencefile.writables import java_class_of

KEY_OF_DOCUMENT_COUNT = -1
TABLES = ("dictionary.parquet", "dictionary.jsonl")
_TABLE_COLUMNS = pa.schema({"term": pa.string(), "id": pa.int64(), "count": pa.int64(), "df": pa.int64()})
_NUMBER_LAYOUTS = {"Int": ">i4", "Long": ">i8", "Double": ">f8"}
_CHUNK = re.compile(r".*\.file-\d+")
_JSON_BLOCK_BYTES = 1 << 26  # A line must fit, and with the analyzer `keyword` a term is a whole document.


class Columns(NamedTuple):
    """They are in the order of the ids. A count or a score that the files do not hold is 0."""

    terms: pa.Array
    counts: Array
    document_frequencies: Array
    scores: Array
    documents: int | None  # A table does not hold N.


def damaged(folder: str, fault: str) -> PipelineError:
    return PipelineError(f"The dictionary {folder} is damaged: {fault}. Restore it, or run vectorize again.")


@contextlib.contextmanager
def naming_damage(folder: str, name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise damaged(folder, f"{name} is missing") from None
    except PermissionError:
        raise
    except (ValueError, KeyError, TypeError, OSError, DamageError, pa.ArrowException) as error:
        detail = f"it lacks {error}" if type(error) is KeyError else str(error).partition("\n")[0].rstrip(".")
        raise damaged(folder, f"{name} cannot be read ({detail})") from error


def has_dictionary(folder: str) -> bool:
    return any(storage.exists(f"{folder}/{name}") for name in (*TABLES, "dictionary.file-0"))


def read_columns(folder: str) -> Columns:
    for name in TABLES:
        if storage.exists(f"{folder}/{name}"):
            return _from_table(folder, name)
    return _from_sequence_files(folder)


def read_table(folder: str, name: str, schema: pa.Schema) -> pa.Table:
    with naming_damage(folder, name), storage.open_file(f"{folder}/{name}") as stream:
        if name.endswith(".parquet"):
            batches = [batch.cast(schema) for batch in parquet_batches(stream, schema.names)]
            table = pa.Table.from_batches(batches, schema)
        elif data := stream.read():
            from pyarrow import json

            reading = json.ReadOptions(use_threads=False, block_size=_JSON_BLOCK_BYTES)
            parsing = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
            table = json.read_json(pa.BufferReader(data), reading, parsing)
        else:
            table = schema.empty_table()
        if any(column.null_count for column in table.columns):
            raise ValueError(f"a row lacks one of {', '.join(schema.names)}")
    return table


def count_tf_vectors(folder: str) -> int:
    """Gives the N of a result in Parquet or JSON Lines. Each document that has a term has a TF vector."""
    parts = parts_of(folder, TF_VECTORS)
    if not parts:
        raise damaged(folder, f"{TF_VECTORS}/ is missing, and only that tells the number of documents")
    total = 0
    for path in parts:
        with naming_damage(folder, path[len(folder) + 1 :]), storage.open_file(path) as stream:
            if path.endswith(".parquet"):
                total += sum(map(len, parquet_batches(stream, ["id"])))
            else:
                while block := stream.read(_JSON_BLOCK_BYTES):
                    total += block.count(b"\n")
    return total


def is_phrase(terms: pa.Array) -> Array:
    return mask_of(pc.match_substring(terms, " "))


def _from_table(folder: str, name: str) -> Columns:
    table = read_table(folder, name, _TABLE_COLUMNS)
    table = table.take(_order_of(table["id"].to_numpy(), folder))
    terms = flat(table["term"])
    counts = table["count"].to_numpy()
    return Columns(terms, counts, table["df"].to_numpy(), np.where(is_phrase(terms), 0.0, counts), None)


def _from_sequence_files(folder: str) -> Columns:
    terms, ids = _pairs(folder, _chunks_of(folder, "dictionary"), "Text", "Int")
    terms = terms.take(_order_of(ids.to_numpy(), folder))
    frequencies, documents = _document_frequencies(folder, len(terms))
    if ngram_parts := parts_of(folder, "wordcount/ngrams"):
        scores = _by_term(terms, *_pairs(folder, ngram_parts, "Text", "Double"))
        counts = np.where(is_phrase(terms), 0, scores).astype(np.int64)
    else:
        parts = [path for path in parts_of(folder, "wordcount") if path.split("/")[-2] == "wordcount"]
        counts = _by_term(terms, *_pairs(folder, parts, "Text", "Long"))
        scores = counts.astype(np.float64)
    return Columns(terms, counts, frequencies, scores, documents)


def _document_frequencies(folder: str, terms: int) -> tuple[Array, int]:
    parts = parts_of(folder, "df-count")
    if not parts:
        raise damaged(folder, "df-count/ is missing")
    ids, values = (column.to_numpy() for column in _pairs(folder, parts, "Int", "Long"))
    is_term = ids != KEY_OF_DOCUMENT_COUNT
    if np.count_nonzero(~is_term) != 1:
        raise damaged(folder, "df-count/ does not hold the number of documents once, under the key -1")
    if ids.max() >= terms or ids.min() < KEY_OF_DOCUMENT_COUNT:
        raise damaged(folder, f"df-count/ has ids beyond the {terms:,} term(s) of the dictionary's files")
    frequencies = np.zeros(terms, np.int64)
    frequencies[ids[is_term]] = values[is_term]
    counted = np.count_nonzero(frequencies)
    # Mahout skips documents that repeat an id, so a term may have no df. Its copy of them then lacks that term too.
    if counted < terms and counted != len(_pairs(folder, _chunks_of(folder, "frequency"), "Int", "Long")[0]):
        raise damaged(folder, f"df-count/ lacks {terms - counted:,} of the {terms:,} term(s)")
    return frequencies, int(values[~is_term][0])


def _chunks_of(folder: str, name: str) -> list[str]:
    matches = storage.file_system(folder).glob(folder, f"{name}.file-*")
    return sorted(match.path for match in matches if _CHUNK.fullmatch(match.path))


def _order_of(ids: Array, folder: str) -> Array:
    order = np.argsort(ids, kind="stable")
    if not np.array_equal(ids.take(order), np.arange(len(ids))):
        raise damaged(folder, "some of its ids are missing or repeated")
    return order


def _by_term(terms: pa.Array, keys: pa.Array, values: pa.Array) -> Array:
    in_order: Array = (values if keys.equals(terms) else values.take(pc.index_in(terms, keys)).fill_null(0)).to_numpy()
    return in_order


def _pairs(folder: str, paths: Sequence[str], key_kind: str, value_kind: str) -> tuple[pa.Array, pa.Array]:
    """Gives the keys and the values of SequenceFiles. A kind is the short name of a Writable."""
    keys, values = ([_empty_column(kind)] for kind in (key_kind, value_kind))
    for path in paths:
        with naming_damage(folder, path[len(folder) + 1 :]), storage.open_file(path) as stream:
            reader = SequenceFileReader(stream, "it")
            if (reader.header.key_class, reader.header.value_class) != tuple(
                map(java_class_of, (key_kind, value_kind))
            ):
                raise ValueError(f"its records are not {key_kind} and {value_kind}")
            for chunk in reader.chunks():
                keys.append(_column(reader, chunk.keys, key_kind, chunk.positions))
                values.append(_column(reader, chunk.values, value_kind, chunk.positions))
    return pa.concat_arrays(keys), pa.concat_arrays(values)


def _empty_column(kind: str) -> pa.Array:
    return pa.array([], {"Text": pa.string(), "Double": pa.float64()}.get(kind, pa.int64()))


def _column(reader: SequenceFileReader, serialized: Spans, kind: str, positions: Array) -> pa.Array:
    if kind == "Text":
        return reader.contents(serialized, java_class_of(kind), positions).binary().cast(pa.string())
    layout = np.dtype(_NUMBER_LAYOUTS[kind])
    if (serialized.ends - serialized.starts != layout.itemsize).any():
        raise DamageError(WRONG_SIZE)
    numbers = bytes_and_offsets(serialized.binary())[0].view(layout)
    return pa.array(numbers.astype(np.float64 if kind == "Double" else np.int64))
