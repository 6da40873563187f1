"""The table of input formats, and the probe that chooses one for a file.

A format is a module with two functions. `probe` looks at the start of a file, and gives its `Layout`. `read` yields the
rows between two offsets in blocks, with the values of the layout's columns. Pieces that adjoin give each row once.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records import magic
from beam_pipeline.transforms.records.fields import MissingFieldError, Wanted, first_step
from beam_pipeline.transforms.records.formats import (
    avro,
    containers,
    delimited,
    documents,
    jsonl,
    lines,
    orc,
    parquet,
    sequencefile,
    w3c,
)
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import (
    ARCHIVE_EXTENSIONS,
    OpenFile,
    Text,
    archive_codec,
    is_wide,
    refuse_utf8_under,
)

_BINARY_NAME = re.compile(r"(?i)\.(gz|gzip|bz2|xz|zstd?|zip|xlsx|parquet|seq)$")
_TAR_NAME = re.compile(r"(?i)\.(tar(\.\w+)?|t[gx]z|tbz2?)$")  # Compression hides a tar's magic.


class Format(NamedTuple):
    """A format's two functions, and the extensions or first bytes by which `auto` chooses it."""

    probe: Callable[[OpenFile, Wanted, InputSpec], Layout | None]
    read: Callable[[OpenFile, Layout, InputSpec, int, int], Iterator[Block]]
    extensions: tuple[str, ...] = ()
    magic: re.Pattern[bytes] | None = None
    is_text: bool = False  # Text is read only forwards, and may be compressed.


FORMATS = {
    "sequencefile": Format(sequencefile.probe, sequencefile.read, magic=magic.SEQUENCE_FILE),
    "tsv": Format(delimited.probe_tsv, delimited.read, (".tsv", ".tab"), is_text=True),
    "csv": Format(delimited.probe_csv, delimited.read, (".csv",), is_text=True),
    "jsonl": Format(jsonl.probe, jsonl.read, (".jsonl", ".ndjson", ".json"), is_text=True),
    "parquet": Format(parquet.probe, parquet.read, magic=magic.PARQUET),
    "orc": Format(orc.probe, orc.read, (".orc",), magic.ORC),
    "avro": Format(avro.probe, avro.read, (".avro",), magic.AVRO),
    "lines": Format(lines.probe, lines.read, is_text=True),
    "files": Format(documents.probe, documents.read),
    "w3c": Format(w3c.probe, w3c.read, is_text=True),  # It is no choice of `input_format`, as its first line shows it.
}
# These are known whatever `input_format` says, which then applies to their members.
CONTAINERS = {"zip": containers.zip_members, "tar": containers.tar_members, "workbook": containers.workbook_members}


def probe(file: OpenFile, spec: InputSpec) -> Layout:
    """Decides how a file is read, from the settings, its name and its first bytes. It raises if a field is missing."""
    wanted = Wanted.of(spec.fields, file.path)
    name = format_name(file, wanted, spec)
    if name in CONTAINERS:
        is_workbook = name == "zip" and containers.is_workbook(file)
        return Layout("workbook" if is_workbook else name, wanted.unchecked())
    layout = _probe_text(file, name, wanted, spec) if FORMATS[name].is_text else FORMATS[name].probe(file, wanted, spec)
    assert layout
    return layout


def format_name(file: OpenFile, wanted: Wanted, spec: InputSpec) -> str:
    """Gives the container or the format that the settings, the name and the magic point to."""
    if spec.input_format == "files":
        return "files"
    if magic.ZIP.match(file.head):
        return "zip"
    if file.head.startswith(magic.OFFICE_DOCUMENT):
        return "workbook"
    if magic.TAR.match(file.head) or _TAR_NAME.search(file.path):
        return "tar"
    if spec.input_format != "auto":
        return spec.input_format
    return format_of(file.path, file.head) or ("tsv" if _has_numbers(wanted) or spec.delimiter else "lines")


def _has_numbers(wanted: Wanted) -> bool:
    return any(isinstance(first_step(field), int) for field in wanted.required)


def _probe_text(file: OpenFile, name: str, wanted: Wanted, spec: InputSpec) -> Layout | None:
    """A W3C log, and JSON whose fields have names, are known by their first lines under any file name."""
    _refuse_binary(file, spec)
    text = file.text(spec.encoding)
    refuse_utf8_under(text.encoding, text.sample, file.path)
    if spec.pattern:
        return lines.probe(file, wanted, spec)
    if w3c.START.match(text.sample + b"\n") and (layout := w3c.probe(file, wanted, spec)):
        return layout
    if name != "jsonl" and _is_json_under_another_name(text, name, wanted, spec):
        return jsonl.probe(file, wanted, spec)
    if name != "jsonl" and text.is_blank:
        return lines.blank_layout(text, wanted)
    if name == "lines" and spec.input_format == "auto" and any(first_step(one) != "text" for one in wanted.required):
        # Spark's parts have no extension, but their header has the fields.
        with contextlib.suppress(MissingFieldError):
            return delimited.probe_tsv(file, wanted, spec)
    return FORMATS[name].probe(file, wanted, spec)


def _is_json_under_another_name(text: Text, name: str, wanted: Wanted, spec: InputSpec) -> bool:
    if spec.input_format != "auto" or spec.delimiter or _has_numbers(wanted):
        return False
    if name != "lines":
        return b"{" in text.sample and jsonl.looks_like_json(text.sample, may_be_a_table=True)
    # If only `text` is asked for, whole lines are wanted. But a key that is also a folder's field shows otherwise.
    if all(first_step(field) == "text" for field in wanted.required):
        return bool(wanted.optional) and jsonl.has_any_key(text, wanted.optional)
    return jsonl.looks_like_json(text.sample, may_be_a_table=False)


def _refuse_binary(file: OpenFile, spec: InputSpec) -> None:
    """Raises for a file that is to be read as text, and is plainly something else."""
    for kind, start in (("an ORC", magic.ORC), ("an Avro", magic.AVRO)):
        if start.match(file.head):
            raise PipelineError(f"{file.path} is {kind} file, not {spec.input_format}. Leave `input_format` out.")
    # Text passes under a binary's name, since a browser may have unpacked it.
    is_binary = _BINARY_NAME.search(file.path) and magic.BINARY_BYTE.search(file.head) and not is_wide(spec.encoding)
    if is_binary and not archive_codec(file.path, file.head):
        raise PipelineError(f"{file.path} does not start as its extension says that it should. It may be corrupt.")


def format_of(path: str, head: bytes) -> str | None:
    """Returns the format that a file's first bytes show, or else its extension, or else None."""
    stem, extension = os.path.splitext(path.lower())
    if extension == ".seq" and head in (b"S", b"SE"):  # It is cut short inside its magic.
        return "sequencefile"
    if extension in ARCHIVE_EXTENSIONS:
        stem, extension = os.path.splitext(stem)
    if extension[1:].replace("-", "").isdigit():  # Logs are rotated to access.csv.1 or access.csv.2026-10-01.
        extension = os.path.splitext(stem)[1]
    by_magic = (name for name, entry in FORMATS.items() if entry.magic and entry.magic.match(head))
    by_extension = (name for name, entry in FORMATS.items() if extension in entry.extensions)
    return next(by_magic, None) or next(by_extension, None)
