"""What Parquet, ORC and Avro share: finding fields in a schema, and turning typed columns into text."""

import contextlib
import json
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, Spans, nested
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.fields import Field, MissingFieldError, Wanted, columns_in, find_name
from beam_pipeline.transforms.records.json_objects import values_inside
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.model import INEXACT_DOUBLES
from beam_pipeline.transforms.records.rows import Block, Fields, Rows, to_utf8, undecodable_reason
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import CHUNK_BYTES, OpenFile

MOST_BATCH_ROWS = 16_384
_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
ARROW_DAMAGE = (pa.ArrowException, OSError, UnicodeError, OverflowError)


class Route(NamedTuple):
    """The way to a field."""

    names: list[str]  # These are the column's name, and then those inside any structs.
    keys: list[str]  # These go on from there, if that is a map.


Routes = dict[Field, Route]
# The positions of some rows, the columns in which the routes start, and the values at the end of each route.
TypedRows = tuple[Array, pa.RecordBatch, Fields]


def typed_layout(format: str, schema: pa.Schema, path: str, wanted: Wanted, **more: Any) -> Layout:
    """Finds the fields in a file's schema. The layout's details are their `Routes`."""

    def has_column(column: Field) -> bool:
        route, kind = _walk(column, schema, path)
        if route and _is_nested(kind) and column in wanted.fields:
            raise PipelineError(f"{path}: the field {column!r} is {kind}, not text.")
        return bool(route) and not _is_nested(kind)

    sources = wanted.resolve(has_column)
    if missing := wanted.missing(sources):
        raise _missing_field(missing[0], schema, path)
    # Even if folders give every field, some column must be read, so that there are rows.
    routes = {column: _walk(column, schema, path)[0] for column in columns_in(sources) or [1]}
    return Layout(format, sources, details=routes, columns=tuple(schema.names), can_be_cut=True, **more)


def typed_blocks(file: OpenFile, layout: Layout, spec: InputSpec, batches: Iterable[TypedRows]) -> Iterator[Block]:
    """Turns a format's batches into blocks of text."""
    routes: Routes = layout.details
    unseen = {column for column, route in routes.items() if route.keys}
    has_rows = False
    for positions, batch, columns in batches:
        rows = Rows(file.path, positions, partial(_as_json, batch))
        unseen = {column for column in unseen if columns[column].null_count == len(batch)}
        has_rows = True
        for column in unseen:
            if error := _missing_key(column, routes[column], batch, file.path):
                rows.lacking[column] = error
        yield rows, _as_fields({column: columns[column] for column in columns_in(layout.sources)}, rows, spec)
    if has_rows:  # A schema does not list a map's keys, so only the rows can show that one is missing.
        file.notes += [f"Some input has no value for {column!r}, which is a key of a map." for column in unseen]


def columns_at(routes: Routes, batch: pa.RecordBatch, spec: InputSpec) -> Fields:
    """Gives the values that the routes lead to. Where a map lacks the key `a.b`, its key `a` may hold JSON with `b`."""
    columns = {}
    for field, route in routes.items():
        column = follow(route, batch)
        key = route.keys[-1] if route.keys and column.type in _TEXTS else ""
        while "." in key:
            key = key.rpartition(".")[0]
            texts = follow(route._replace(keys=[*route.keys[:-1], key]), batch)
            if texts.null_count < len(texts):
                holder = str(field).removesuffix(route.keys[-1]) + key
                column = pc.coalesce(column, values_inside(texts, field, holder, spec).cast(column.type))
        columns[field] = column
    return columns


@contextlib.contextmanager
def naming_damage(
    file: OpenFile, name: str, spec: InputSpec, damage: tuple[type[Exception], ...] = ARROW_DAMAGE
) -> Iterator[None]:
    """Turns the errors of a format's library into one that names the file."""
    try:
        yield
    except PipelineError:
        raise
    except damage as error:
        if file.head.startswith(tuple(magic.CODECS)) or magic.BZIP2.match(file.head):
            raise PipelineError(f"{file.path} is compressed as a whole. Unpack it to read it as {name}.") from None
        cause = "" if spec.private else " ".join(str(error).split())
        raise PipelineError(f"{file.path} cannot be read as {name}; it may be cut short or corrupt. {cause}") from None


def _as_fields(columns: Fields, rows: Rows, spec: InputSpec) -> Fields:
    """Turns typed columns into text, and refuses the rows whose bytes do not decode."""
    fields = {}
    undecodable = np.zeros(len(rows), bool)
    for field, column in columns.items():
        # Nothing makes a writer check its strings.
        if pa.types.is_fixed_size_binary(column.type) or not _is_valid(column):
            column = column.cast(pa.binary())
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):  # Impala stores strings so.
            text, bad = to_utf8(Spans.of(column.fill_null(b"").to_pylist()), spec.encoding)
            column = text.strings()
            undecodable |= bad
        elif field == spec.user_field and pa.types.is_floating(column.type):
            column = _float_users(column)
        elif not _keeps_its_type(field, column.type, spec):
            column = _as_text(column)
            if (pc.max(pc.binary_length(column)).as_py() or 0) > limits.RECORD_BYTES:
                raise PipelineError(
                    f"{rows.source}: a row from number {rows.positions[0]} on {limits.RECORD_TOO_LARGE}."
                )
        fields[field] = column
    if not undecodable.any():
        return fields
    rows.refuse(undecodable, undecodable_reason(spec.encoding))
    return {field: column.filter(~undecodable) for field, column in fields.items()}


def batch_rows(rows: int, size: int) -> int:
    """Returns how many rows make a batch, where so many rows have that size in bytes."""
    return int(np.clip(CHUNK_BYTES * rows // max(size, 1), 1, MOST_BATCH_ROWS))


def _keeps_its_type(field: Field, kind: pa.DataType, spec: InputSpec) -> bool:
    """Says whether the field is a time or a decimal user, which are better understood by their type than as text."""
    if pa.types.is_decimal(kind):
        return field == spec.user_field and field not in (*spec.text_fields, *spec.time_fields)
    return (field,) == spec.time_fields and (pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _walk(field: Field, schema: pa.Schema, path: str) -> tuple[Route | None, Any]:
    """Gives the route to a field and its type. If there is none, it gives None and the names where the way ends."""
    if isinstance(field, int):
        steps = schema.names[field - 1 : field] or [str(field)]
    elif field in schema.names:
        steps = [field]
    else:
        steps = field.split(".")
        if steps[0].isdecimal() and steps[0] not in schema.names and 0 < int(steps[0]) <= len(schema):
            steps[0] = schema.names[int(steps[0]) - 1]
    route = Route([], [])
    kind = pa.struct(schema)
    while steps:
        step = steps.pop(0)
        if pa.types.is_map(kind):
            kind = kind.item_type
            if not pa.types.is_nested(kind):  # Nothing lies below, so the dots that are left belong to the key.
                step, steps = ".".join([step, *steps]), []
            route.keys.append(step)
            continue
        names = [child.name for child in kind] if pa.types.is_struct(kind) else []
        index = find_name(step, names, path)
        if index is None:
            return None, [".".join([*route.names, *route.keys, name]) for name in names]
        (route.keys or route.names).append(names[index])
        kind = kind[index].type
    return route, kind


def _is_nested(kind: pa.DataType) -> bool:
    return any(map(pa.types.is_nested, [branch.type for branch in kind] if pa.types.is_union(kind) else [kind]))


def _missing_field(field: Field, schema: pa.Schema, path: str) -> MissingFieldError:
    _, names = _walk(field, schema, path)
    is_hives = names[:1] == ["_col0"]
    advice = "Hive kept the names in its metastore, so give the column's number: _col0 is 1." if is_hives else ""
    return MissingFieldError(path, field, names, advice)


def _missing_key(field: Field, route: Route, batch: pa.RecordBatch, path: str) -> MissingFieldError | None:
    """Gives an error if the batch's maps have keys, but not the route's, nor one with which that starts."""
    present = [".".join([*route.names, key]) for key in _keys_in(follow(route._replace(keys=[]), batch))]
    wanted = ".".join([*route.names, *route.keys, ""])
    if present and not any(wanted.startswith(f"{name}.") for name in present):
        return MissingFieldError(path, field, present, "These are the map's keys in the first rows.")
    return None


def _keys_in(maps: pa.Array) -> list[str]:
    entries = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field]))).flatten()
    keys = entries.flatten()[0].unique().to_pylist()
    return sorted(key.decode(errors="replace") if isinstance(key, bytes) else str(key) for key in keys)


def follow(route: Route, batch: pa.RecordBatch) -> pa.Array:
    column = nested(batch[route.names[0]], route.names[1:])
    for key in route.keys:
        column = _value_of(key, column) if pa.types.is_map(column.type) else nested(column, [key])
    if isinstance(column, pa.ExtensionArray) and column.type.storage_type in _TEXTS:  # Parquet's JSON is one.
        return column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _value_of(key: str, maps: pa.Array) -> pa.Array:
    """Returns each map's value for a key, or null. Of a repeated key the last counts, as Parquet's format says."""
    kind = maps.type.key_type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
        maps = maps.cast(pa.map_(kind, maps.type.item_type))
    try:
        typed_key = pa.scalar(key).cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.nulls(len(maps), maps.type.item_type)
    return pc.map_lookup(maps, typed_key, "last")


def _as_json(batch: pa.RecordBatch, row: int) -> bytes:
    """Returns a row as JSON, which stands for its original bytes in a reject."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return json.dumps({name: _plain(column[row]) for name, column in columns}, default=str).encode()


def _plain(value: pa.Scalar) -> object:
    """Returns a value for Python, even if it holds a text that is not UTF-8 or a time beyond the year 9999."""
    try:
        return value.as_py()
    except UnicodeError:
        if not pa.types.is_nested(value.type):
            return value.as_buffer().to_pybytes()
    except (OverflowError, ValueError):
        if not pa.types.is_nested(value.type):
            return value.value
    if pa.types.is_struct(value.type):
        return {name: _plain(child) for name, child in value.items()}
    return [_plain(child) for child in value.values]


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _float_users(users: pa.Array) -> pa.Array:
    """Spells a user who has lost digits as Excel would, which makes the row a reject."""
    least_inexact = INEXACT_DOUBLES if pa.types.is_float64(users.type) else 1 << 24
    is_inexact = pc.greater_equal(pc.abs(users), float(least_inexact)).fill_null(False)
    rounded = pa.array([f"{user:.5E}" for user in users.filter(is_inexact).to_pylist()], pa.string())
    return pc.replace_with_mask(_as_text(users), is_inexact, rounded)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_union(column.type):  # ORC's unions come as sparse ones.
        branches = [_as_text(column.field(index)) for index in range(column.type.num_fields)]
        return pc.choose(column.type_codes, *branches)
    if column.type == pa.uuid():
        return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in column.storage.to_pylist()], pa.string())
    if pa.types.is_floating(column.type):  # pandas stores whole numbers so, once one is missing.
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(integers, pc.if_else(pc.is_nan(column), None, column).cast(pa.string()))
    return column.cast(pa.string())
