"""Dotted paths that go on into a text that holds a JSON object, for any format.

The format is first asked for the whole dotted name, so a column of that name wins. Each time it lacks one, it is asked
for that name without its last step. The steps that were taken off are then looked up in the column's JSON.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, filled
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format, TextFormat
from beam_pipeline.transforms.records.rows import ENCODING_ADVICE, Fields, Lines, Rows, to_utf8
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, first_step
from beam_pipeline.transforms.records.text.json_objects import JsonObjects
from beam_pipeline.transforms.records.text.marks import as_lines

Result = TypeVar("Result")
Block = tuple[Rows, Fields]
_NO_TEXT = ["", r"\N", "-", "NULL", "null"]
_readers: dict[type[Format], type[Format]] = {}


def with_inner_json(reader: type[Format]) -> type[Format]:
    if reader not in _readers:
        front = _InnerJsonOfText if issubclass(reader, TextFormat) else _InnerJson
        _readers[reader] = type(reader.__name__, (front, reader), {})
    return _readers[reader]


class _InnerJson(Format):
    """Stands in front of a reader, whose `spec` then names the columns that hold the fields."""

    def __init__(self, stream: BinaryIO, path: str, spec: InputSpec) -> None:
        super().__init__(stream, path, spec)
        self._asked = spec
        self._holders = {field: field for field in spec.fields}
        self._lacking: dict[Field, MissingFieldError] = {}  # What the reader said of each whole name.

    def can_be_cut(self) -> bool:
        return self._with_holders(super().can_be_cut)

    def check_fields(self) -> bool:
        self.is_checking = True
        return any(True for _ in self.read(0, 1 << 16))

    def read(self, start: int, end: int) -> Iterator[Block]:
        read_holders = super().read

        def begun() -> Iterator[Block]:
            blocks = read_holders(start, end)
            return chain(list(islice(blocks, 1)), blocks)

        for rows, fields in self._with_holders(begun):
            yield rows, self._inner_fields(rows, fields)

    def _with_holders(self, attempt: Callable[[], Result]) -> Result:
        """Repeats the attempt with ever shorter names, until the reader has them all."""
        shortened: list[Field] = []
        while True:
            try:
                return attempt()
            except MissingFieldError as error:
                shortened = [field for field, holder in self._holders.items() if holder == error.field]
                self._lacking = dict.fromkeys(shortened, error) | self._lacking
                if not shortened:
                    raise
                if "." not in str(error.field):
                    raise (error if isinstance(error.field, int) else self._lacking[shortened[0]]) from None
            except PipelineError as error:
                if shortened and str(error).endswith("not text."):  # The shorter name is that of a struct.
                    raise self._lacking[shortened[0]] from None
                # Numbered fields need no header, so it does not matter that the first line cannot be decoded.
                shortened = [field for field, holder in self._holders.items() if _is_numbered_path(holder)]
                if not shortened or ENCODING_ADVICE not in str(error):
                    raise
            self._shorten(shortened)
            self._rewind()

    def _shorten(self, fields: list[Field]) -> None:
        for field in fields:
            name = str(self._holders[field]).rpartition(".")[0]
            self._holders[field] = name if "." in name else first_step(name)
        asked, holders = self._asked, self._holders
        self.spec = replace(
            asked,
            text_fields=tuple(holders.get(field, field) for field in asked.text_fields),
            user_field=asked.user_field and holders.get(asked.user_field, asked.user_field),
            id_field=asked.id_field and holders.get(asked.id_field, asked.id_field),
            time_fields=tuple(holders.get(field, field) for field in asked.time_fields),
        )

    def _rewind(self) -> None:
        self.stream.seek(0)

    def _inner_fields(self, rows: Rows, fields: Fields) -> Fields:
        """Adds the fields that stand inside others. Each text is parsed once, for all the fields that it holds."""
        held: dict[Field, list[Field]] = defaultdict(list)
        for field, holder in self._holders.items():
            if holder != field:
                held[holder].append(field)
        for holder, inner in held.items():
            objects = JsonObjects(self._asked, inner, holder)
            if self.is_checking and len(rows) and not objects.check(_lines_of(fields[holder], rows), inner):
                self._refuse_plain_column(fields[holder], inner[0])
            lines = _lines_of(fields[holder], rows)
            values = objects.parse(lines)
            if lines.rejects:
                refused = np.ones(len(rows), bool)
                refused[lines.indices] = False
                rows.refuse(refused, [reject.reason for reject in sorted(lines.rejects)])
                fields = {field: column.filter(~refused) for field, column in fields.items()}
            fields = fields | values
        return fields

    def _refuse_plain_column(self, column: pa.Array, field: Field) -> None:
        """Raises for a column that has texts, but no JSON. One that is empty so far says nothing."""
        if field in self._lacking and pc.any(pc.not_equal(_texts(column), "{}")).as_py():
            advice = f"The field {self._holders[field]!r} holds no JSON object in its first rows."
            raise MissingFieldError(self.path, field, self._lacking[field].present, advice)


class _InnerJsonOfText(_InnerJson, TextFormat):
    def read_joined(self, starts: Array) -> Block | None:
        block = self._with_holders(functools.partial(super().read_joined, starts))
        return block and (block[0], self._inner_fields(*block))

    def _rewind(self) -> None:
        """A text file keeps its start in memory, so only the layout is worked out again."""
        vars(self).pop("_reading", None)


def values_inside(texts: pa.Array, field: Field, holder: Field, spec: InputSpec) -> pa.Array:
    """Returns a field's value from the JSON in each of its holder's texts, or null where that has none."""
    decoded = to_utf8(Spans.of(texts.cast(pa.binary()).fill_null(b"").to_pylist()), spec.encoding).text.strings()
    lines = Lines("", as_lines(_texts(decoded)), np.arange(len(texts)), "utf-8")
    lines.drop_blank()
    values = JsonObjects(spec, [field], holder).parse(lines)[field]
    places = np.full(len(texts), -1)
    places[lines.indices] = np.arange(len(lines))
    return values.take(pa.array(places, mask=places < 0))


def _is_numbered_path(field: Field) -> bool:
    return isinstance(field, str) and isinstance(first_step(field), int)


def _texts(column: pa.Array) -> pa.Array:
    """Returns the texts, with an empty object for each that is missing."""
    texts = pc.ascii_trim_whitespace(filled(column.cast(pa.string()), ""))
    return pc.if_else(pc.is_in(texts, pa.array(_NO_TEXT)), "{}", texts)


def _lines_of(column: pa.Array, rows: Rows) -> Lines:
    lines = Lines(rows.source, as_lines(_texts(column)), np.arange(len(column)), "utf-8")
    lines.refuse(lines.blank(), "holds a control character in place of JSON")
    return lines
