"""TSV. A file may turn out to have another separator."""

from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.text.layout import find_layout
from beam_pipeline.transforms.records.text.textfile import line_breaks


class Tsv(TextFormat):
    def has_quoting(self) -> bool:
        return not self.spec.delimiter and self.file.is_quoted_throughout

    def reading(self) -> Reading:
        if self.file.is_blank:
            return Reading(self.parse_blank_file)
        layout = find_layout(self.file.sample, self.spec, self.spec.fields, self.has_quoting())
        breaks = layout.dialect.breaks if layout.dialect.quoting else line_breaks
        return Reading(layout.parse, breaks, header_position=layout.header_position)
