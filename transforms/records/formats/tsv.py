"""TSV. A file may turn out to have another separator."""

import re

from beam_pipeline.transforms.records.formats.base import Reading, TextFormat
from beam_pipeline.transforms.records.text.layout import find_layout
from beam_pipeline.transforms.records.text.textfile import line_breaks

# In ordinary CSV, a quote after a backslash ends the field or is doubled. In GBK, that byte may end a character.
_ESCAPED_QUOTE = re.compile(rb'(?<![\x80-\xff])\\"[^",;|\t\r\n ]')
# Excel and pandas quote a cell that holds a quote, and double that. Elsewhere a quote in TSV is a character.
_QUOTED_CELL = re.compile(rb'(?m)(?<![^\t\n])"(?:[^"\t\n]*+"")++[^"\t\n]*+"(?![^\t\r\n])')


class Tsv(TextFormat):
    def has_quoting(self) -> bool:
        return not self.spec.delimiter and self.file.is_quoted_throughout

    def reading(self) -> Reading:
        if self.file.is_blank:
            return Reading(self.parse_blank_file)
        layout = find_layout(self.file.sample, self.spec, self.spec.fields, self.has_quoting())
        breaks = layout.dialect.breaks if layout.dialect.quoting or layout.dialect.escape else line_breaks
        if layout.dialect.quoting and not layout.dialect.escape and _ESCAPED_QUOTE.search(self.file.sample_bytes()):
            self.notes.append('Some input has \\" inside a field. If Spark or MySQL wrote it, give `escape_char`.')
        if not layout.dialect.quoting and b'""' in (sample := self.file.sample_bytes()) and _QUOTED_CELL.search(sample):
            self.notes.append(
                "Some TSV input has quoted cells, as Excel and pandas write them, and the quotes were kept. "
                "To take them off, give `input_format`=csv."
            )
        return Reading(layout.parse, breaks, header_position=layout.header_position)
