"""The single elements that the transforms give, and rows of a user's own, as the batches that the writers take."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import COLUMN_TYPES, PROFILE_COLUMNS, TAG_COLUMNS, Record, fields_of
from beam_pipeline.transforms.sequencefile.vectors import Vector

ENTRY_COLUMNS = {"indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
_VECTOR_TYPE = pa.struct({"size": pa.int32(), **ENTRY_COLUMNS, "name": pa.string()})
# The columns of our own kinds of element. Their types must not depend on the values at hand.
_OUR_COLUMNS = (COLUMN_TYPES, COLUMN_TYPES | TAG_COLUMNS, PROFILE_COLUMNS)


class DocumentVector(tuple[Any, list[int], list[float]]):
    """An `(id, indices, values)` that also knows the size of its dictionary, which a VectorWritable needs."""

    size: int

    @classmethod
    def of(cls, fields: tuple[Any, ...], size: int) -> "DocumentVector":
        vector = cls(fields)
        vector.size = size
        return vector


class _TypedRow(dict[str, Any]):
    """The row of a plain tuple. `kinds` has the types that an empty list or a None would not show."""

    def __init__(self, kinds: Mapping[str, pa.DataType], /, **fields: Any) -> None:
        super().__init__(fields)
        self.kinds = kinds


def as_batch_if_table(element: Any) -> Any:
    """Gives the table of a `Dictionary`, and any other element as it is."""
    return element.to_arrow() if hasattr(element, "to_arrow") else element


def is_vector_row(element: Any) -> bool:
    if not _is_plain_tuple(element) or len(element) != 3:
        return False
    _, indices, values = element
    return _is_list_of(indices, int) and _is_list_of(values, float) and len(indices) == len(values)


def _is_plain_tuple(element: Any) -> bool:
    return isinstance(element, tuple) and not hasattr(element, "_asdict")


def _is_list_of(items: Any, kind: type) -> bool:
    return isinstance(items, list) and (not items or isinstance(items[0], kind))


def _fields_of(element: Any) -> Mapping[str, Any]:
    if not _is_plain_tuple(element):
        return fields_of(Record(element) if isinstance(element, str) else element)
    if is_vector_row(element):
        return _TypedRow(ENTRY_COLUMNS, id=element[0], indices=element[1], values=element[2])
    if len(element) != 2:
        raise PipelineError(f"A tuple of {len(element)} has no names for its columns. Give a dict or a named tuple.")
    key, value = element
    if _is_list_of(value, str):
        return _TypedRow({"tokens": pa.list_(pa.string())}, id=key, tokens=value)
    if isinstance(value, Vector):
        return _TypedRow({"value": _VECTOR_TYPE}, key=key, value=value)
    return {"key": key, "value": value}


def as_row(element: Any) -> tuple[Mapping[str, Any], int]:
    """Returns the element's fields, and about how many characters they have."""
    row = _fields_of(element)
    return row, sum(len(value) for value in row.values() if isinstance(value, str | bytes | list))


def batch_of_rows(rows: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    names = dict.fromkeys(name for row in rows for name in row)
    kinds = next((columns for columns in _OUR_COLUMNS if columns.keys() == names.keys()), None)
    if not kinds:
        # These are a user's own rows. Arrow infers their types, except those of any tags that we added.
        is_tagged = TAG_COLUMNS.keys() <= names.keys()
        kinds = names | (TAG_COLUMNS if is_tagged else getattr(rows[0], "kinds", {}))
    return pa.record_batch({name: _column(name, [row.get(name) for row in rows], kind) for name, kind in kinds.items()})


def _column(name: str, values: list[Any], kind: pa.DataType | None) -> pa.Array:
    if kind == pa.string():  # An id may be any key of a SequenceFile.
        values = [value if isinstance(value, str | None) else str(value) for value in values]
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, UnicodeError, OverflowError, TypeError) as error:
        raise PipelineError(f"The column {name!r} cannot be written: {error}") from None


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Casts a batch to its file's schema. A column that the batch lacks is null."""
    unknown = set(batch.schema.names) - set(schema.names)
    if unknown:
        raise PipelineError(f"Only some records have the column {min(unknown)!r}. Give it to all, or write jsonl.")
    try:
        return pa.record_batch(
            [batch[name] if name in batch.schema.names else pa.nulls(len(batch)) for name in schema.names], schema.names
        ).cast(schema)
    except pa.ArrowException as error:
        raise PipelineError(f"The records' columns differ in type: {error}") from None
