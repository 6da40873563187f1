"""Lines that are one text each, or that a regular expression cuts into fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Spans
from beam_pipeline.transforms.kernels.regex import NO_MATCH
from beam_pipeline.transforms.records.fields import MissingFieldError, Sources, Wanted, columns_in
from beam_pipeline.transforms.records.formats.pattern import group_spans
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block, Fields, Lines
from beam_pipeline.transforms.records.spec import InputSpec, compile_pattern
from beam_pipeline.transforms.records.text import LineFramer, OpenFile, Text, text_layout


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    text = file.text(spec.encoding)
    if spec.pattern:
        groups = Groups.of(spec.pattern, wanted)
        names = tuple(groups.pattern.groupindex)
        return text_layout("lines", groups.sources, text.framing(LineFramer()), details=groups, columns=names)
    sources = wanted.resolve(lambda column: column in ("text", 1))
    if missing := wanted.missing(sources):
        advice = "It is read as plain lines: if it has columns, give `input_format`=tsv, csv or jsonl."
        raise MissingFieldError(file.path, missing[0], ["text"], advice)
    return text_layout("lines", sources, text.framing(LineFramer()), details=_WholeLines(sources), columns=("text",))


def blank_layout(text: Text, wanted: Wanted) -> Layout:
    """Gives the layout of a table whose sample has only blank lines, and so shows no columns."""
    sources = wanted.unchecked()
    return text_layout("lines", sources, text.framing(LineFramer()), details=_BlankLines(sources))


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    assert layout.framing
    return file.blocks(layout.framing, layout.details.parse, start, end)


@dataclass(frozen=True)
class _WholeLines:
    sources: Sources

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank()
        return dict.fromkeys(columns_in(self.sources), lines.text.strings())


@dataclass(frozen=True)
class _BlankLines:
    sources: Sources

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank(b",;")
        lines.refuse(np.ones(len(lines), bool), "follows megabytes of empty lines, so that its layout is unknown")
        return dict.fromkeys(columns_in(self.sources), pa.array([], pa.string()))


class Groups(NamedTuple):
    """The groups of a pattern, as the columns of a line."""

    pattern: re.Pattern[str]
    sources: Sources

    @classmethod
    def of(cls, pattern: str, wanted: Wanted) -> "Groups":
        compiled = compile_pattern(pattern)
        sources = wanted.resolve(lambda column: isinstance(column, int) or column in compiled.groupindex)
        if missing := wanted.missing(sources):
            raise MissingFieldError("`pattern`", missing[0], compiled.groupindex, "Name a group as in (?P<text>...).")
        return cls(compiled, sources)

    def parse(self, lines: Lines) -> Fields:
        lines.drop_blank()
        spans = group_spans(self.pattern, lines.text)
        unmatched = spans[:, 0, 0] == NO_MATCH
        if unmatched.any():
            lines.refuse(unmatched, "does not match `pattern`")
            spans = spans[~unmatched]
        fields = {}
        for column in columns_in(self.sources):
            group = self.pattern.groupindex.get(str(column)) or int(column)
            is_absent = spans[:, group, 0] == NO_MATCH
            starts, ends = (np.where(is_absent, lines.text.starts, edges) for edges in spans[:, group].T)
            values = Spans(lines.text.data, starts, ends).strings()
            fields[column] = pc.if_else(is_absent, None, values) if is_absent.any() else values
        return fields
