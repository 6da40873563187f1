"""What the transforms give, single or in batches, as the pairs of a SequenceFile."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.formats import VECTOR_SIZE
from beam_pipeline.transforms.outputs.singles import ENTRY_COLUMNS, DocumentVector, as_batch_if_table, is_vector_row
from beam_pipeline.transforms.records.model import COLUMN_TYPES, Record
from beam_pipeline.transforms.sequencefile.vectors import VECTOR, Vector, encode_vectors
from beam_pipeline.transforms.sequencefile.writables import java_class_of

_DICTIONARY_COLUMNS = {"term", "id", "count", "df"}
_MEND = "Make each a (key, value) pair with beam.Map, or use WriteRecords."


@dataclass(frozen=True)
class Typed:
    """A value whose Writable does not follow from its Python type."""

    java_class: str
    value: Any


def pairs_of(element: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(element, tuple | list) and len(element) == 2:
        key, value = element
        return [(key, _typed_vector(value) if isinstance(value, Vector) else value)]
    element = as_batch_if_table(element)
    if isinstance(element, pa.RecordBatch):
        return _pairs_of_batch(element)
    if isinstance(element, DocumentVector):
        return [(element[0], _typed_vector(Vector(element.size, element[1], element[2])))]
    if is_vector_row(element):
        raise _size_missing()
    if isinstance(element, str):
        return [(None, element)]
    if isinstance(element, Record) and element.user is None and element.time is None:
        return [(element.id, element.text)]
    if isinstance(element, Mapping) or hasattr(element, "_asdict"):
        row = element if isinstance(element, Mapping) else element._asdict()
        if len(row) == 2 and not isinstance(element, Mapping):  # A beam.Row is no tuple.
            return pairs_of(tuple(row.values()))
        raise _no_pair(row)
    raise PipelineError(f"A SequenceFile holds pairs, and cannot hold this {type(element).__name__}. {_MEND}")


def _pairs_of_batch(batch: pa.RecordBatch) -> Iterable[tuple[Any, Any]]:
    names = set(batch.schema.names)
    values: Iterable[Any]
    if names == _DICTIONARY_COLUMNS:
        int_class = java_class_of("Int")  # This makes it Mahout's dictionary.file-0.
        return zip(batch["term"].to_pylist(), (Typed(int_class, id) for id in batch["id"].to_pylist()), strict=True)
    if names == {"id", *ENTRY_COLUMNS}:
        size = (batch.schema.metadata or {}).get(VECTOR_SIZE)
        if size is None:
            raise _size_missing()
        values = _typed_vectors(batch, int(size), named=False)
    elif names == {"id", "tokens"}:
        values = batch["tokens"].to_pylist()
    elif "text" in names and names <= COLUMN_TYPES.keys() and _lacks_values(batch, names - {"id", "text"}):
        values = batch["text"].to_pylist()
    else:
        raise _no_pair(batch.schema.names)
    return zip(batch["id"].to_pylist() if "id" in names else [None] * len(batch), values, strict=True)


def _lacks_values(batch: pa.RecordBatch, names: set[str]) -> bool:
    return all(batch[name].null_count == len(batch) for name in names)


def _typed_vector(vector: Vector) -> Typed:
    if len(vector.indices) != len(vector.values) or not all(0 <= index < vector.size for index in vector.indices):
        raise PipelineError(f"A Vector needs a value for each index, and indices below its size of {vector.size:,}.")
    row = {"id": [vector.name], "indices": [vector.indices], "values": [vector.values]}
    batch = pa.record_batch(row, pa.schema({"id": pa.string(), **ENTRY_COLUMNS}))
    return next(_typed_vectors(batch, vector.size, named=vector.name is not None))


def _typed_vectors(batch: pa.RecordBatch, size: int, named: bool) -> Iterator[Typed]:
    return (Typed(VECTOR, data) for data in encode_vectors(batch, size, named, sequential=False))


def _no_pair(columns: Iterable[str]) -> PipelineError:
    return PipelineError(f"A SequenceFile holds pairs, and cannot hold rows of {', '.join(map(str, columns))}. {_MEND}")


def _size_missing() -> PipelineError:
    return PipelineError(
        "A vector in a SequenceFile needs its size, which these have lost since Vectorize. "
        "Give pairs of (id, Vector(len(dictionary), indices, values))."
    )
