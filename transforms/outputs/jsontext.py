"""Arrow columns as JSON text, with no Python for each row."""

import contextlib
import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, lists_of, mask_of, offsets_of, read_only
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.text_blocks import BACKSLASH, CONTROL, QUOTE, append_to_rows, specials_in

# JSON does not demand these escapes, but some readers end a line at these characters.
LINE_ENDS = {0x85: r"\u0085", 0x2028: r"\u2028", 0x2029: r"\u2029"}
_NEEDS_PYTHON = r"[\x00-\x1f\x{85}\x{2028}\x{2029}]"
LONG_LIST = 1 << 15  # The text of a list with more items is made in slices.


def to_json(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        text = to_json(values.dictionary).take(values.indices)
    elif pa.types.is_struct(kind):
        text = _objects(kind.names, values.flatten(), "}")
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = lists_of(pc.list_value_length(values).fill_null(0).to_numpy(), to_json(values.flatten()))
        text = _side_by_side(["[", pc.binary_join(items, ","), "]"], len(items))
    elif pa.types.is_timestamp(kind):
        text = pc.binary_join_element_wise('"', iso_times(values), '"', "")
    elif pa.types.is_floating(kind):  # JSON has no NaN and no infinity.
        text = pc.if_else(pc.is_finite(values), values, None).cast(pa.string())
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        text = values.cast(pa.string())
    else:
        text = pc.binary_join_element_wise('"', _escaped(values.cast(pa.string())), '"', "")
    if values.null_count:
        text = pc.if_else(values.is_valid(), text, None)
    return text.fill_null("null")


@contextlib.contextmanager
def naming_bad_column(batch: pa.RecordBatch) -> Iterator[None]:
    """Arrow does not say which column has no text. If it fails, this tries them one by one."""
    try:
        yield
    except pa.ArrowException:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            try:
                to_json(column)
            except pa.ArrowInvalid:
                raise PipelineError(
                    f"The column {name!r} has bytes that are not UTF-8, which JSON Lines and CSV cannot hold. "
                    "Decode them, or keep them in Parquet."
                ) from None
            except pa.ArrowNotImplementedError:
                raise PipelineError(f"The column {name!r} is a {column.type}, which only Parquet can hold.") from None
        raise


def json_lines(batch: pa.RecordBatch) -> memoryview:
    return bytes_and_offsets(_objects(batch.schema.names, batch.columns, "}\n"))[0].data


def json_pieces(value: pa.Array) -> Iterator[bytes]:
    """Yields the JSON of an array's only value, a long list in several pieces."""
    if not is_long_list(value).any():
        yield bytes_and_offsets(to_json(value))[0].tobytes()
        return
    items = value.flatten()
    for start in range(0, len(items), LONG_LIST):
        texts = to_json(items.slice(start, LONG_LIST))
        yield b"," if start else b"["
        yield bytes_and_offsets(pc.binary_join(lists_of(np.array([len(texts)]), texts), ","))[0].tobytes()
    yield b"]"


def is_long_list(column: pa.Array) -> Array:
    if not pa.types.is_list(column.type):
        return np.zeros(len(column), bool)
    is_long: Array = np.diff(column.offsets.to_numpy()) > LONG_LIST
    return is_long


def long_rows_apart(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, bool]]:
    """Cuts a batch so that each row with a long list stands alone, and says which slices are such rows."""
    start = 0
    for row in np.flatnonzero(np.any(list(map(is_long_list, batch.columns)), axis=0)).tolist():
        if row > start:
            yield batch.slice(start, row - start), False
        yield batch.slice(row, 1), True
        start = row + 1
    if start < len(batch):
        yield batch.slice(start), False


def long_json_line(row: pa.RecordBatch) -> Iterator[bytes]:
    for number, name in enumerate(row.schema.names):
        yield _key(name, is_first=not number).encode()
        yield from json_pieces(row.column(number))
    yield b"}\n"


def _key(name: str, is_first: bool) -> str:
    return ("{" if is_first else ",") + json.dumps(name, ensure_ascii=False) + ":"


def iso_times(times: pa.Array) -> pa.Array:
    """Returns the times as ISO text in UTC, with milliseconds only where there are some."""
    texts = pc.replace_substring(times.cast(pa.timestamp("ms"), safe=False).cast(pa.string()), ".000", "")
    return pc.binary_join_element_wise(pc.binary_replace_slice(texts, 10, 11, "T"), "Z", "")


def _objects(names: list[str], columns: list[pa.Array], ending: str) -> pa.Array:
    pieces: list[str | pa.Array] = []
    closing = ""
    for name, column in zip(names, columns, strict=True):
        key = _key(name, is_first=not pieces)
        if pa.types.is_string(column.type) and not column.null_count:  # Its quotes join the keys, which saves a copy.
            pieces += (f'{closing}{key}"', _escaped(column))
            closing = '"'
        else:
            pieces += (closing + key, to_json(column))
            closing = ""
    return _side_by_side([*pieces, closing + ending], len(columns[0]) if columns else 0)


def _side_by_side(pieces: list[str | pa.Array], count: int) -> pa.Array:
    """Joins columns that have no nulls, and constants. Arrow's binary_join_element_wise takes three times as long."""
    parts = [bytes_and_offsets(pa.array([one]) if isinstance(one, str) else one) for one in pieces]
    sizes = np.zeros(count, np.int64)
    for _, offsets in parts:
        sizes += np.diff(offsets)
    edges = offsets_of(sizes)
    joined = np.empty(edges[-1], np.uint8)
    cursors = edges[:-1].copy()
    for data, offsets in parts:
        append_to_rows(read_only(data), read_only(offsets, np.int32), cursors, joined)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(joined)]
    return pa.Array.from_buffers(pa.large_string(), count, buffers).cast(pa.string())


def _escaped(values: pa.Array) -> pa.Array:
    """Gives each string as it stands between JSON's quotes. Python escapes the rare control characters."""
    data = read_only(bytes_and_offsets(values)[0])
    found = specials_in(data)
    escaped = values
    for character, special in (("\\", BACKSLASH), ('"', QUOTE)):
        if found & special:
            escaped = pc.replace_substring(escaped, character, "\\" + character)
    if not found & CONTROL:
        return escaped
    needs_python = mask_of(pc.match_substring_regex(values, _NEEDS_PYTHON))
    texts = [json.dumps(text, ensure_ascii=False)[1:-1] for text in values.filter(needs_python).to_pylist()]
    return pc.replace_with_mask(
        escaped, needs_python, pa.array([text.translate(LINE_ENDS) for text in texts], pa.string())
    )
