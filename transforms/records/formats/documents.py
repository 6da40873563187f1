"""Each file is one document, as for Mahout's seqdirectory."""

import codecs
import contextlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Spans
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import MissingFieldError, Wanted
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block, Lines
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import OpenFile, archive_codec, is_wide, read_chunks, refuse_utf8_under
from beam_pipeline.transforms.storage.listing import root_of


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    sources = wanted.resolve(lambda column: column in ("text", "value", "key"))
    if missing := wanted.missing(sources):
        raise MissingFieldError(file.path, missing[0], ["key", "text"])
    return Layout("files", sources, columns=("key", "text"), has_keys=True)


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    encoding, content = _content(file, spec.encoding)
    refuse_utf8_under(encoding, content, file.path)
    lines = Lines(file.path, Spans.of([content]), np.zeros(1, int), encoding)
    roots = (root_of(name).rstrip("/") for name in spec.inputs)
    root = next((root for root in roots if file.path.startswith(root + "/")), file.path.rpartition("/")[0])
    key = file.path[len(root) :].encode(errors="replace").decode()
    text = lines.text.strings()
    yield lines, {"key": pa.array([key] * len(lines), pa.string()), "text": text, "value": text}


def _content(file: OpenFile, encoding: str) -> tuple[str, bytes]:
    """Gives the encoding that the bytes are in, and the bytes."""
    codec = None
    content = bytearray()
    with contextlib.suppress(PipelineError):  # One stray file among documents is a reject, and ends no job.
        codec = archive_codec(file.path, file.head)
    encoding, chunks = read_chunks(file.stream, file.path, codec, encoding, file.head)
    for chunk in chunks:
        content += chunk
        if len(content) > limits.RECORD_BYTES:
            raise PipelineError(f"{file.path} {limits.RECORD_TOO_LARGE}. Split it, or read it as lines.")
    return "utf-8" if is_wide(encoding) else encoding, bytes(content).removeprefix(codecs.BOM_UTF8)
