"""The state/ folder, from which any set of results merges exactly.

It has Parquet parts with the table of counts, each with all the rows of some users, and manifest.json.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.queries import concat
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.ledger import Ledger
from beam_pipeline.transforms.records.fingerprints import InputFingerprint

STATE_VERSION = 3
ALL_TITLES = ""  # Among `changed_titles`, it stands for too many to list.


@dataclass(frozen=True)
class Manifest:
    keywords_fingerprint: str
    user_key: str | None  # The hash of a fixed word under `hash_users`, which tells keys apart.
    settings: dict[str, Any]  # Those that change what is counted.
    inputs: list[InputFingerprint]  # All that has been counted.
    parts: int = 0
    # The CRC-32 of each part. While `forget` replaces a part, the old one and the new one are both listed.
    checksums: dict[str, list[int]] = field(default_factory=dict)
    rows: int = 0
    is_merged: bool = False
    has_days: bool = True  # Whether all of it was counted with times.
    has_keywords: bool = True  # Whether all of its counts name the keywords that matched.
    has_plain_users: bool = True  # Whether `101.0` was counted, and hashed, as `101`.
    # The time of the newest record, in milliseconds, even if it has since been forgotten or corrected away.
    reach: int | None = None
    timezones: list[str] = field(default_factory=list)  # Those of the days of the results that went into it.
    forgotten: dict[str, list[str]] = field(default_factory=dict)  # See `ForgottenUsers`.
    # The counts lack the records that have no user. These are their keywords, each with the time of its last hit.
    hit_without_user: dict[str, int | None] = field(default_factory=dict)
    # Titles that had other keywords when some of the logs were tagged, each with the last day of those logs.
    changed_titles: dict[str, int] = field(default_factory=dict)
    ledger: Ledger | None = None  # Only an incremental result has one.

    @property
    def counting_settings(self) -> dict[str, Any]:
        """Those that a run must share to be merged with it. The time zone matters only if a record had a time."""
        has_times = self.has_days or self.reach is not None
        return {name: value for name, value in self.settings.items() if has_times or name != "timezone"}

    @property
    def zones_of_days(self) -> list[str]:
        own = [self.settings["timezone"]] if "timezone" in self.settings else []
        return [*self.timezones, *own]

    def to_bytes(self) -> bytes:
        fields = {"format_version": STATE_VERSION, **vars(self), "ledger": self.ledger and vars(self.ledger)}
        return json.dumps({**fields, "checksum": checksum_of(fields)}).encode()


def checksum_of(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())


class StatePart(NamedTuple):
    """One file of counts. `upgrade` turns what is stored into today's table."""

    path: str
    checksums: list[int]  # It is empty if none is known.
    upgrade: Callable[[pa.RecordBatch], pa.RecordBatch] | None = None

    def counts(self) -> pa.RecordBatch:
        import pyarrow.parquet as pq

        try:
            data = storage.read_bytes(self.path)
            if self.checksums and zlib.crc32(data) not in self.checksums:
                raise ValueError("its checksum is wrong")
            source = pa.BufferReader(data)
            texts = [field.name for field in pq.read_schema(source) if pa.types.is_string(field.type)]
            table = pq.ParquetFile(source, read_dictionary=texts).read(use_threads=False)
            table.validate(full=not self.checksums)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise PipelineError(f"{self.path} is damaged ({error}). Restore it, or tag that input again.") from None
        stored = concat(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)])
        return self.upgrade(stored) if self.upgrade else stored


class State(NamedTuple):
    """The state of one result, ready to be merged."""

    folder: str
    manifest: Manifest
    parts: list[StatePart]
    notes: tuple[str, ...] = ()  # What whoever merges it should know.
