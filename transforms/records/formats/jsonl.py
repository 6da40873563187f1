"""JSON Lines, and JSON whose objects are laid out in other ways."""

from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.text.json_document import DocumentBreaks, is_json_document
from beam_pipeline.transforms.records.text.json_objects import JsonObjects
from beam_pipeline.transforms.records.text.textfile import line_breaks


class JsonLines(TextFormat):
    follows_paths_into_texts = True

    def reading(self) -> Reading:
        objects = JsonObjects(self.spec, self.spec.fields)
        if is_json_document(self.file.sample_bytes()):
            return Reading(objects.parse, DocumentBreaks(self.path), is_sequential=True)
        sample = self.file.sample()
        if len(sample) > 10:  # A few rows without the text are only rejects.
            objects.check(sample, self.spec.text_fields[-1:])
        return Reading(objects.parse)

    def can_grow(self) -> bool:
        return super().can_grow() and not self.file.sample_bytes().lstrip().startswith(b"[")

    def check_fields(self) -> bool:
        breaks = DocumentBreaks(self.path) if is_json_document(self.file.sample_bytes()) else line_breaks
        lines = next(self.file.blocks(breaks=breaks), None)
        if lines is not None:
            JsonObjects(self.spec, self.spec.fields).check(lines, self.spec.fields)
        return bool(lines)
