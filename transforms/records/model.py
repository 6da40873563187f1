"""Records, as batches and one by one, and rejects."""

import base64
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import repeat
from typing import Any, NamedTuple

import pyarrow as pa

from beam_pipeline.transforms.core.arrays import filled, flat
from beam_pipeline.transforms.errors import PipelineError

TIME_TYPE = pa.timestamp("ms", "UTC")
COLUMN_TYPES = {"id": pa.string(), "user": pa.string(), "time": TIME_TYPE, "text": pa.string()}
_TEXTS = pa.list_(pa.string())
_MATCH = dict.fromkeys(["keyword", "title", "category"], pa.string()) | dict.fromkeys(["start", "end"], pa.int32())
TAG_COLUMNS = {"tags": _TEXTS, "matches": pa.list_(pa.struct(_MATCH))}
_CATEGORY = {"category": pa.string(), "records": pa.int64(), "titles": pa.int64(), "share": pa.float64()}
_CATEGORY |= {"top_titles": _TEXTS, "first_seen": TIME_TYPE, "last_seen": TIME_TYPE}
_CATEGORY |= {"score": pa.float64(), "affinity": pa.float64(), "days": pa.int64()}
PROFILE_COLUMNS = {"user": pa.string(), "records": pa.int64(), "labels": _TEXTS}
PROFILE_COLUMNS |= {"categories": pa.list_(pa.struct(_CATEGORY)), "active_days": pa.int64()}
TOKENIZED = "tokenized-documents"  # The folder to which `tokenize` writes, and from which `vectorize` reads.
WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]*")  # No number is printed with a leading zero, so 007.0 is a name.
INEXACT_DOUBLES = 1 << 53  # From here on, several whole numbers are one double.
_LARGEST = 1 << 63


class Record(NamedTuple):
    """One row of input. Only `text` is required."""

    text: str
    user: str | None = None
    id: str | None = None
    time: datetime | None = None


def record_fields(element: Any) -> tuple[str, str | None, Any, datetime | None]:
    """Returns a Record's fields, from a text, an `(id, text)` pair, or a mapping or object with Record's fields."""
    text: Any
    if type(element) is Record:
        text, user, identifier, time = element
    elif isinstance(element, Mapping) and "text" in element:
        text, user, identifier, time = map(element.get, Record._fields)
    elif hasattr(element, "text"):
        text, user, identifier, time = (getattr(element, field, None) for field in Record._fields)
    elif _is_pair(element):
        identifier, text = element
        user = time = None
    else:
        text = element
        user = identifier = time = None
    if isinstance(text, bytes):
        text = text.decode(errors="replace")  # Hadoop's Text.toString() does the same.
    if not (text is None or isinstance(text, str)):
        raise PipelineError(
            f"Expected a Record, a text or an (id, text) pair, and got a {type(text).__name__} as text. "
            "For rows of your own, give TagRecords a `text_field`."
        )
    if not (time is None or isinstance(time, datetime)):
        raise PipelineError(f"A record's time must be a datetime, not {time!r}.")
    return text or "", plain_user(user), identifier, time


def plain_user(user: object) -> str | None:
    """Gives the text of one user of any type. `101.0` is `101`, and NaN is how pandas says that there is none."""
    if type(user) is not str and isinstance(user, float | Decimal):
        if user != user:
            return None
        if isinstance(user, float) and abs(user) >= INEXACT_DOUBLES:
            raise PipelineError(f"The user {user!r} is a float, which has lost its last digits. Keep users as text.")
        if -_LARGEST < user < _LARGEST and user == int(user):
            return str(int(user))
    if user is None:
        return None
    text = str(user)
    return text[:-2] if text.endswith(".0") and WHOLE_NUMBER.fullmatch(text[:-2]) else text


def _is_pair(element: Any) -> bool:
    # A beam.Row that has been through a coder is a named tuple, and its two fields may be any two.
    if type(element).__name__.startswith("BeamSchema") and not element._fields[0].lower().endswith(("id", "key")):
        return False
    return isinstance(element, tuple | list) and len(element) == 2


def fields_of(element: Any) -> Mapping[str, Any]:
    """Returns the columns of a dict, a named tuple or a beam.Row."""
    if isinstance(element, Mapping):
        return element
    if not hasattr(element, "_asdict"):
        raise PipelineError(f"Expected a dict, a named tuple or a beam.Row, and got a {type(element).__name__}.")
    return element._asdict()  # type: ignore[no-any-return]


def column_of(columns: Any, name: str) -> Any:
    """Returns the named column of a batch, or the named field of one row."""
    names = columns.schema.names if isinstance(columns, pa.RecordBatch) else columns
    if name not in names:
        raise PipelineError(f"The records have no column {name!r}. Their columns are: {', '.join(map(str, names))}.")
    return columns[name]


class Reject(NamedTuple):
    """A row that could not be read. `position` is a byte offset, or a row number in Parquet."""

    source: str
    position: int
    reason: str
    data: bytes
    user: str | None = None  # It is known only if the row could be cut into its fields.

    def to_json(self, private: bool) -> dict[str, object]:
        source = self.source.encode(errors="backslashreplace").decode()  # A path need not be UTF-8.
        where: dict[str, object] = {"source": source, "position": self.position, "reason": self.reason}
        user = {} if self.user is None else {"user": self.user}
        if private:
            return where | user
        preview = self.data[:200].decode(errors="replace")
        return where | {"preview": preview, "bytes_base64": base64.b64encode(self.data).decode()} | user


def records_in(batch: pa.RecordBatch) -> Iterator[Record]:
    names = batch.schema.names
    return map(Record, *(batch[name].to_pylist() if name in names else repeat(None) for name in Record._fields))


def text_array(texts: Any) -> pa.Array:
    """Gives valid Arrow strings, from a list, a pandas column or another Arrow array. None and NaN are empty texts."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return filled(_checked_strings(flat(texts)), "")
    try:
        return text_array(pa.array(texts, pa.string(), from_pandas=True))  # Arrow may hold a pandas column already.
    except UnicodeEncodeError:
        # os.listdir gives lone surrogates for bytes it cannot decode. One `?` each keeps the spans right.
        return text_array([text.encode(errors="replace") if isinstance(text, str) else text for text in texts])
    except pa.ArrowTypeError as error:
        raise PipelineError(f"Expected texts: {error}.") from None
    except pa.ArrowInvalid:
        raise _not_utf8(pa.array(texts, pa.binary(), from_pandas=True)) from None


def _checked_strings(column: pa.Array) -> pa.Array:
    """Arrow does not check the strings that it is given, and the kernels would read past the end of a broken one."""
    try:
        strings = column.cast(pa.string())
        strings.validate(full=True)
    except pa.ArrowInvalid:
        raise _not_utf8(column.cast(pa.binary())) from None
    return strings


def _not_utf8(values: pa.Array) -> PipelineError:
    try:
        values.validate(full=True)
    except pa.ArrowInvalid as error:
        return PipelineError(f"The texts are not a valid Arrow array: {error}.")
    for row, value in enumerate(values.to_pylist()):
        try:
            (value or b"").decode()
        except UnicodeDecodeError:
            return PipelineError(f"The text in row {row} (counting from 0) is not valid UTF-8. Decode it first.")
    return PipelineError("The texts cannot be read as strings.")
