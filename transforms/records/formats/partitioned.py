"""Partition folders as fields, for any format. The format is asked only for the fields that are the file's own."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO

import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format, Opener, TextFormat
from beam_pipeline.transforms.records.partitions import Values, folder_values, may_name
from beam_pipeline.transforms.records.rows import ENCODING_ADVICE, Fields, Rows
from beam_pipeline.transforms.records.spec import Field, InputSpec, MissingFieldError, first_step


class Partitioned(Format):
    """A file below a folder that names one of the fields. Its stream must be able to seek."""

    def __init__(self, stream: BinaryIO, path: str, spec: InputSpec, opener: Opener) -> None:
        super().__init__(stream, path, spec)
        self._opener = opener
        self._offered = folder_values(path, spec.fields)

    @cached_property
    def values(self) -> Values:
        """The folders' values that are in use. A column of the same name in the file wins."""
        return {field: value for field, value in self._offered.items() if not self._has_column(field)}

    def partition_fields(self) -> tuple[str, ...]:
        return tuple(self.values)

    def _open(self, spec: InputSpec) -> Format:
        self.stream.seek(0)
        return self._opener(self.stream, self.path, spec)

    def _only(self, *fields: Field) -> InputSpec:
        return replace(self.spec.without(self.spec.fields), text_fields=fields)

    def _has_column(self, field: str) -> bool:
        spec = self.spec.without(self._offered.keys() - {field})
        try:
            return self._finds(field, spec)
        except MissingFieldError as error:
            # Some JSON files lack another field, such as the user, and are read all the same.
            return error.field != field and self._has_alone(field)

    def _has_alone(self, field: Field) -> bool:
        try:
            return self._finds(field, self._only(field))
        except MissingFieldError:
            return False

    def _finds(self, field: Field, spec: InputSpec) -> bool:
        source = self._open(spec)
        if not isinstance(source, TextFormat) or spec.pattern or field in (1, "text"):
            return source.check_fields()
        if not may_name(source.file.sample_bytes(), str(field)):
            return False
        try:
            if not source.check_fields():
                return False
        except PipelineError as error:
            if ENCODING_ADVICE in str(error):  # The first line is then a reject, and no header.
                return False
            raise
        # In a file that needs no header, a cell of a later row that happens to hold the name does not make one.
        has_header = spec.header or any(isinstance(first_step(other), str) for other in spec.fields if other != field)
        return has_header or source.header_position <= len(codecs.BOM_UTF8)

    @cached_property
    def _source(self) -> Format:
        spec = self.spec.without(self.values)
        if not spec.fields:  # The rows must still be told apart, so it reads any field that they have.
            spec = self._only(*[field for field in ("text", 1) if self._has_alone(field)][:1])
        source = self._open(spec)
        self.has_keys = source.has_keys
        return source

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        source = self._source
        source.planned = self.planned
        for rows, fields in source.read(start, end):
            self.has_keys, self.unpacked = source.has_keys, source.unpacked
            if source.spec.time_fields != self.spec.time_fields:  # The file's date is only a part of the time.
                fields |= {field: fields[field].cast(pa.string()) for field in source.spec.time_fields}
            if not source.spec.time_fields:  # A W3C log's rule is for its own times.
                rows.times_are_utc = False
            constants = {field: pa.scalar(value, pa.string()) for field, value in self.values.items()}
            yield rows, fields | {field: pa.repeat(value, len(rows)) for field, value in constants.items()}
        self.notes, self.unpacked = source.notes, source.unpacked

    def can_be_cut(self) -> bool:
        return self._source.can_be_cut()

    def cuts(self, wanted: list[int]) -> list[int]:
        return self._source.cuts(wanted)

    def can_grow(self) -> bool:
        return self._source.can_grow()

    def half_line(self) -> int | None:
        return self._source.half_line()

    def has_read_as_planned(self) -> bool:
        return self._source.has_read_as_planned()

    def check_fields(self) -> bool:
        return self._source.check_fields()
