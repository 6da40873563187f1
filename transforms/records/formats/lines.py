"""Lines that are one text each, or that a regular expression cuts into fields."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.kernels.regex import NO_MATCH
from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.rows import Fields, Lines
from beam_pipeline.transforms.records.spec import Field, MissingFieldError, compile_pattern


class PlainLines(TextFormat):
    def reading(self) -> Reading:
        if self.spec.pattern:
            return Reading(Pattern(self.spec.pattern, self.spec.fields).parse)
        if self.file.is_blank:
            return Reading(self.parse_blank_file)
        unknown = [field for field in self.spec.fields if field not in ("text", 1)]
        if unknown:
            advice = "It is read as plain lines: if it has columns, give `input_format`=tsv, csv or jsonl."
            raise MissingFieldError(self.path, unknown[0], ["text"], advice)
        return Reading(self._whole_lines)

    def _whole_lines(self, lines: Lines) -> Fields:
        lines.drop_blank()
        return dict.fromkeys(self.spec.fields, lines.text.strings())


class Pattern:
    def __init__(self, pattern: str, fields: Sequence[Field]) -> None:
        self._pattern = compile_pattern(pattern)
        for field in fields:
            if isinstance(field, str) and field not in self._pattern.groupindex:
                raise MissingFieldError(
                    "`pattern`", field, self._pattern.groupindex, "Name a group as in (?P<text>...)."
                )
        self._groups = {field: self._pattern.groupindex.get(str(field)) or int(field) for field in fields}

    def parse(self, lines: Lines) -> Fields:
        from beam_pipeline.transforms.records.text.pattern import group_spans

        lines.drop_blank()
        spans = group_spans(self._pattern, lines.text)
        unmatched = spans[:, 0, 0] == NO_MATCH
        if unmatched.any():
            lines.refuse(unmatched, "does not match `pattern`")
            spans = spans[~unmatched]
        fields = {}
        for field, group in self._groups.items():
            is_absent = spans[:, group, 0] == NO_MATCH
            starts, ends = (np.where(is_absent, lines.text.starts, edges) for edges in spans[:, group].T)
            values = Spans(lines.text.data, starts, ends).strings()
            fields[field] = pc.if_else(is_absent, None, values) if is_absent.any() else values
        return fields
