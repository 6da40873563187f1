"""Fields from texts that each hold a JSON object. Arrow parses a block whose rows are all regular, Python any other."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import flat, nested
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.records.model import text_array
from beam_pipeline.transforms.records.rows import AS_USER, Fields, Lines
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError
from beam_pipeline.transforms.records.text.json_scalars import Use, scalar, use_of
from beam_pipeline.transforms.records.text.json_values import (
    BROKEN_JSON,
    MISSING,
    NOT_JSON,
    is_found,
    loads,
    look_up,
    object_in,
    paths_in,
    too_deep,
)
from beam_pipeline.transforms.records.text.marks import as_lines

Path = tuple[str, ...]


class JsonObjects:
    """A parser that takes fields from lines that each hold a JSON object.

    If the lines are the values of a column, `holder` is that column, and each field's name starts with it.
    """

    def __init__(self, spec: InputSpec, fields: Sequence[Field], holder: Field | None = None) -> None:
        self._holder = holder
        steps_outside = 0 if holder is None else str(holder).count(".") + 1
        self._paths = {field: str(field).split(".", steps_outside)[-1] for field in fields}
        self._uses = {field: use_of(field, spec) for field in fields}
        if spec.user_field in self._uses and self._uses[spec.user_field] in (Use.ID, Use.TEXT):
            self._paths[AS_USER], self._uses[AS_USER] = self._paths[spec.user_field], Use.USER
        text_fields = spec.text_fields if holder is None else spec.text_fields[-1:]
        self._required = [field for field in fields if field in text_fields][-1:]

    def check(self, lines: Lines, fields: Sequence[Field]) -> bool:
        """Raises if there is a field that none of the lines has. Returns False if they have no object to tell by."""
        lines.drop_blank()
        lines.drop(too_deep(lines.text))
        if not any(self._objects(lines)):
            return False
        for field in fields:
            if not any(is_found(look_up(row, self._paths[field], {})) for row in self._objects(lines)):
                prefix = "" if self._holder is None else f"{self._holder}."
                rows = islice(self._objects(lines), 100)
                names = dict.fromkeys(name for row in rows for name in paths_in(row, prefix))
                raise MissingFieldError(lines.source, field, names)
        return True

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank()
        lines.refuse(too_deep(lines.text), f"nested deeper than the limit of {limits.JSON_DEPTH} levels")
        paths = {field: tuple(path.split(".")) for field, path in self._paths.items()}
        return _with_arrow(lines.text, paths) or self._with_python(lines)

    def _objects(self, lines: Lines) -> Iterator[dict[str, Any]]:
        return (row for row in map(self._load, lines.text.pieces()) if isinstance(row, dict))

    def _load(self, line: bytes) -> Any:
        row = loads(line)
        return object_in(row, {}) if isinstance(row, str) and self._holder is not None else row

    def _with_python(self, lines: Lines) -> Fields:
        outcomes = [self._read(line) for line in lines.text.pieces()]
        reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
        lines.refuse(np.array([isinstance(outcome, str) for outcome in outcomes], bool), reasons)
        rows = [outcome for outcome in outcomes if isinstance(outcome, list)]
        return {field: text_array([row[index] for row in rows]) for index, field in enumerate(self._paths)}

    def _read(self, line: bytes) -> list[str] | str:
        """Returns the row's values, or the reason to reject it."""
        row = self._load(line)
        if not isinstance(row, dict):
            reason = "not valid JSON" if row is MISSING else "not a JSON object"
            return reason if self._holder is None else f"the field {self._holder} is {reason}"
        values = []
        parsed: dict[str, Any] = {}
        for field, path in self._paths.items():
            value = look_up(row, path, parsed)
            values.append(value if type(value) is str else self._text_of(value, field))
            if values[-1] is None:
                return _why_refused(value, field)
        return values  # type: ignore[return-value]

    def _text_of(self, value: Any, field: Field) -> str | None:
        """Returns None if the value makes its row a reject."""
        value = scalar(value, self._uses[field])
        if isinstance(value, dict | list) or value is BROKEN_JSON or (not is_found(value) and field in self._required):
            return None
        if isinstance(value, bool):
            return json.dumps(value)
        return value if isinstance(value, str) else ""


def _why_refused(value: Any, field: Field) -> str:
    if value is MISSING:
        return f"has no field {field}"
    if value is NOT_JSON:
        return f"has no field {field}: the text that should hold it is not a JSON object"
    if value is BROKEN_JSON:
        return f"the text that should hold the field {field} is not valid JSON"
    return f"the field {field} is a list or an object, not text"


def _with_arrow(text: Spans, paths: dict[Field, Path]) -> Fields | None:
    """Returns the fields of a regular block, or None if any of its lines needs Python's closer look."""
    data = np.frombuffer(text.data, np.uint8)
    if len(text.starts) != text.data.count(b"\n"):
        return None
    if not len(text.starts) or (data[text.starts] != ord("{")).any() or (data[text.ends - 1] != ord("}")).any():
        return None
    try:
        example = json.loads(text.piece(0))
        outer = {field: _up_to_a_text(path, example) for field, path in paths.items()}
        options = pa.json.ParseOptions(
            explicit_schema=pa.schema(_types(list(outer.values()), example)), unexpected_field_behavior="ignore"
        )
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(text.data) + 1)
        table = pa.json.read_json(pa.BufferReader(text.data), reading, options)
        table.validate(full=True)
    except (ValueError, KeyError, TypeError):
        return None
    columns = {path: nested(flat(table[path[0]]), list(path[1:])) for path in outer.values()}
    if len(table) != len(text.starts) or any(c.null_count or pa.types.is_struct(c.type) for c in columns.values()):
        return None
    fields = {field: columns[path].cast(pa.string()) for field, path in outer.items()}
    for path, column in columns.items():
        inside = {field: paths[field][len(path) :] for field in paths if outer[field] == path != paths[field]}
        if inside:
            held = as_lines(pc.ascii_trim_whitespace(column))
            inner_fields = None if too_deep(held).any() else _with_arrow(held, inside)
            if inner_fields is None:
                return None
            fields |= inner_fields
    return fields


def _up_to_a_text(path: Path, example: Any) -> Path:
    """Returns the steps of the path up to the first text in an example row. Any other steps lead on inside that."""
    for count, step in enumerate(path):
        if isinstance(example, str):
            return path[:count]
        if path[count + 1 :] and ".".join(path[count:]) in example:
            raise KeyError(step)  # The whole dotted name wins, and Python finds that.
        example = example[step]
    return path


def _types(paths: list[Path], example: dict[str, Any]) -> list[tuple[str, pa.DataType]]:
    """Returns the Arrow types of the fields at these paths, as an example row shows them."""
    types = []
    for name in dict.fromkeys(path[0] for path in paths):
        below = [path[1:] for path in paths if path[0] == name and path[1:]]
        if below:
            types.append((name, pa.struct(_types(below, example[name]))))
        else:
            types.append((name, pa.int64() if isinstance(example[name], int) else pa.string()))
    return types
