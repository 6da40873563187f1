"""Single records, tagged records, profiles and rows of a user's own, as the batches that the writers take."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import COLUMN_TYPES, PROFILE_COLUMNS, TAG_COLUMNS, Record, fields_of

# The columns of our own kinds of element. Their types must not depend on the values at hand.
_OUR_COLUMNS = (COLUMN_TYPES, COLUMN_TYPES | TAG_COLUMNS, PROFILE_COLUMNS)


def as_row(element: Any) -> tuple[Mapping[str, Any], int]:
    """Returns the element's fields, and about how many characters they have."""
    row = fields_of(Record(element) if isinstance(element, str) else element)
    return row, sum(len(value) for value in row.values() if isinstance(value, str))


def batch_of_rows(rows: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    names = dict.fromkeys(name for row in rows for name in row)
    kinds = next((columns for columns in _OUR_COLUMNS if columns.keys() == names.keys()), None)
    if not kinds:
        # These are a user's own rows. Arrow infers their types, except those of any tags that we added.
        is_tagged = TAG_COLUMNS.keys() <= names.keys()
        kinds = names | (TAG_COLUMNS if is_tagged else {})
    return pa.record_batch({name: _column(name, [row.get(name) for row in rows], kind) for name, kind in kinds.items()})


def _column(name: str, values: list[Any], kind: pa.DataType | None) -> pa.Array:
    if kind == pa.string():  # An id may be any key of a SequenceFile.
        values = [value if isinstance(value, str | None) else str(value) for value in values]
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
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
