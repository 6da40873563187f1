"""JSON Lines, and JSON whose objects are laid out in other ways."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.rows import Fields, Lines, Rows
from beam_pipeline.transforms.records.text.json_document import DocumentBreaks, is_json_document
from beam_pipeline.transforms.records.text.json_objects import JsonObjects
from beam_pipeline.transforms.records.text.json_runs import JsonRun
from beam_pipeline.transforms.records.text.textfile import RawBlock, line_breaks

# A line that goes on after a tab is a row of a table, whose first cell holds JSON.
_OBJECT_LINE = re.compile(rb'(?m)^[ \t]*\{(?!.*\}\t+[^\s{,\]}])\s*["}]')
_OTHER_LINE = re.compile(rb"(?m)^[ \t]*[^\s{]")
_W3C_FIELDS = re.compile(rb"(?im)^\s*#Fields:")


class JsonLines(TextFormat):
    follows_paths_into_texts = True

    def takes_over(self, other: TextFormat, may_be_a_table: bool) -> bool:
        """Says whether a file that was opened as other text is JSON. If so, this reader goes on in its place.

        A table may have a title in JSON above its header, so under a table's name no other kind of line is allowed.
        """
        sample = other.file.sample_bytes()
        has_objects = _OBJECT_LINE.search(sample) and not (_OTHER_LINE if may_be_a_table else _W3C_FIELDS).search(
            sample
        )
        if not (has_objects or (is_json_document(sample) and not may_be_a_table)):
            return False
        self.file, self.unpacked = other.file, other.unpacked
        return True

    @cached_property
    def _run(self) -> JsonRun | None:
        return JsonRun.of(self.file)

    def reading(self) -> Reading:
        objects = JsonObjects(self.spec, self.spec.fields)
        if self._run:
            return Reading(objects.parse)
        if is_json_document(self.file.sample_bytes()):
            return Reading(objects.parse, DocumentBreaks(self.path), is_sequential=True)
        sample = self.file.sample()
        if len(sample) > 10:  # A few rows without the text are only rejects.
            objects.check(sample, self.spec.text_fields[-1:])
        return Reading(objects.parse)

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        run = self._run
        if not run:
            yield from super().read(start, end)
            return
        end = min(end, self.planned.stop) if self._is_stored_as_read else sys.maxsize
        if self.can_be_cut():
            start, end = (run.record_start(cut) if cut in self.planned[1:] else cut for cut in (start, end))
            end = min(end, self.planned.stop)
        for lines in run.blocks(start, end):
            yield lines, self._reading.parse(lines)

    def lines_of(self, block: RawBlock) -> Lines:
        return super().lines_of(block) if self._reading.is_sequential else JsonRun(self.file).in_lines(block)

    def read_joined(self, starts: Array) -> tuple[Rows, Fields] | None:
        return None if self._run else super().read_joined(starts)

    def can_grow(self) -> bool:
        return super().can_grow() and not self.file.sample_bytes().lstrip().startswith(b"[")

    def check_fields(self) -> bool:
        breaks = DocumentBreaks(self.path) if is_json_document(self.file.sample_bytes()) else line_breaks
        lines = next(self._run.blocks(0, sys.maxsize) if self._run else self.file.blocks(breaks=breaks), None)
        if lines is not None:
            JsonObjects(self.spec, self.spec.fields).check(lines, self.spec.fields)
        return bool(lines)
