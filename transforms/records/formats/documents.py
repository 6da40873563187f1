"""Each file is one document, as for Mahout's seqdirectory."""

import codecs
import contextlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.spans import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format
from beam_pipeline.transforms.records.rows import Fields, Lines, Rows
from beam_pipeline.transforms.records.spec import MissingFieldError
from beam_pipeline.transforms.records.text.streams import archive_codec, is_wide, read_chunks
from beam_pipeline.transforms.storage.listing import root_of


class Documents(Format):
    has_keys = True

    def can_be_cut(self) -> bool:
        return False

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        unknown = [field for field in self.spec.fields if field not in ("text", "value", "key")]
        if unknown:
            raise MissingFieldError(self.path, unknown[0], ["key", "text"])
        encoding = "utf-8" if is_wide(self.spec.encoding) else self.spec.encoding
        lines = Lines(self.path, Spans.of([self._content()]), np.zeros(1, int), encoding)
        roots = (root_of(name).rstrip("/") for name in self.spec.inputs)
        root = next((root for root in roots if self.path.startswith(root + "/")), self.path.rpartition("/")[0])
        key = self.path[len(root) :].encode(errors="replace").decode()
        text = lines.text.strings()
        yield lines, {"key": pa.array([key] * len(lines), pa.string()), "text": text, "value": text}

    def _content(self) -> bytes:
        codec = None
        content = bytearray()
        with contextlib.suppress(PipelineError):  # One stray file among documents is a reject, and ends no job.
            codec = archive_codec(self.path, self.head)
        for chunk in read_chunks(self.stream, self.path, codec, self.spec.encoding):
            content += chunk
            if len(content) > limits.RECORD_BYTES:
                raise PipelineError(f"{self.path} {limits.RECORD_TOO_LARGE}. Split it, or read it as lines.")
        return bytes(content).removeprefix(codecs.BOM_UTF8)
