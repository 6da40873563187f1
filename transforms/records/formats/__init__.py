"""The table of input formats.

To add a format, write a subclass of `base.Format` (or of `base.TextFormat`) in a module here. Then give it a function
below that imports it, and an entry in `FORMATS`. The imports wait until a file needs them, because the command line
reads this table for its help, which must not load the readers and their compiled code.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from beam_pipeline.transforms.records import magic

if TYPE_CHECKING:
    from beam_pipeline.transforms.records.formats.base import Format


class FormatEntry(NamedTuple):
    """One value of `input_format`, and the extensions or first bytes by which `auto` chooses it."""

    load_reader: Callable[[], type[Format]]
    extensions: tuple[str, ...] = ()
    magic: re.Pattern[bytes] | None = None


class Container(NamedTuple):
    """A file that holds other files. It is known whatever `input_format` says, which then applies to those."""

    load_reader: Callable[[], type[Format]]
    magic: re.Pattern[bytes]
    names: re.Pattern[str] | None = None  # Compression hides the magic, and then only the name tells.

    def matches(self, path: str, head: bytes) -> bool:
        return bool(self.magic.match(head) or (self.names and self.names.search(path)))


def _sequence_file() -> type[Format]:
    from beam_pipeline.transforms.records.formats.sequencefile import SequenceFile

    return SequenceFile


def _tsv() -> type[Format]:
    from beam_pipeline.transforms.records.formats.tsv import Tsv

    return Tsv


def _csv() -> type[Format]:
    from beam_pipeline.transforms.records.formats.csv import Csv

    return Csv


def _json_lines() -> type[Format]:
    from beam_pipeline.transforms.records.formats.jsonl import JsonLines

    return JsonLines


def _parquet() -> type[Format]:
    from beam_pipeline.transforms.records.formats.parquet import Parquet

    return Parquet


def _orc() -> type[Format]:
    from beam_pipeline.transforms.records.formats.orc import Orc

    return Orc


def _avro() -> type[Format]:
    from beam_pipeline.transforms.records.formats.avro import Avro

    return Avro


def _plain_lines() -> type[Format]:
    from beam_pipeline.transforms.records.formats.lines import PlainLines

    return PlainLines


def _documents() -> type[Format]:
    from beam_pipeline.transforms.records.formats.documents import Documents

    return Documents


def _zip() -> type[Format]:
    from beam_pipeline.transforms.records.formats.archives import Zip

    return Zip


def _workbook() -> type[Format]:
    from beam_pipeline.transforms.records.formats.workbook import Workbook

    return Workbook


def _tar() -> type[Format]:
    from beam_pipeline.transforms.records.formats.archives import Tar

    return Tar


FORMATS = {
    "sequencefile": FormatEntry(_sequence_file, magic=magic.SEQUENCE_FILE),
    "tsv": FormatEntry(_tsv, (".tsv", ".tab")),
    "csv": FormatEntry(_csv, (".csv",)),
    "jsonl": FormatEntry(_json_lines, (".jsonl", ".ndjson", ".json")),
    "parquet": FormatEntry(_parquet, magic=magic.PARQUET),
    "orc": FormatEntry(_orc, (".orc",), magic.ORC),
    "avro": FormatEntry(_avro, (".avro",), magic.AVRO),
    "lines": FormatEntry(_plain_lines),
    "files": FormatEntry(_documents),
}

CONTAINERS = (
    Container(_zip, magic.ZIP),
    Container(_workbook, re.compile(magic.OFFICE_DOCUMENT)),
    Container(_tar, magic.TAR, re.compile(r"(?i)\.(tar(\.\w+)?|t[gx]z|tbz2?)$")),
)
