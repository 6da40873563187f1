"""The state/ folder, from which any set of results merges exactly.

Version 2 has Parquet parts with the columns of `Counts.to_batch`, and manifest.json with the fields of `Manifest` and a
checksum of its own. Version 1 counted by user and `show`, with no days, keywords or checksums. It is migrated as it
is read.
"""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import Counts
from beam_pipeline.transforms.profiles.keyword_sets import LONE_SHOW
from beam_pipeline.transforms.records.known_files import InputFingerprint
from beam_pipeline.transforms.records.users import zero_endings

VERSION = 2
MANIFEST = "state/manifest.json"
LOG_COLUMN = "half_line_of"  # In the row of a last line without a line break, it holds the `ends` of the log.
_BYTES_PER_ROW_IN_VERSION_1 = 5


@dataclass(frozen=True)
class Manifest:
    keywords_fingerprint: str
    user_key: str | None  # The hash of a fixed word under `hash_users`, which tells keys apart.
    settings: dict[str, Any]  # Those that change what is counted.
    inputs: list[InputFingerprint]  # All that has been counted.
    parts: int
    # The CRC-32 of each part. While `forget` replaces a part, the old one and the new one are both listed.
    checksums: dict[str, list[int]] = field(default_factory=dict)
    rows: int = 0
    is_merged: bool = False
    has_days: bool = False  # Whether all of it was counted with times, by version 2.
    has_keywords: bool = False  # Whether all of it was counted by version 2.
    format_version: int = VERSION
    # The time of the newest record, in milliseconds, even if it has since been forgotten or corrected away.
    reach: int | None = None
    timezones: list[str] = field(default_factory=list)  # Those of the days of the results that went into it.
    has_plain_users: bool = False  # Whether `101.0` was counted, and hashed, as `101`. Stored only if true.

    @property
    def may_have_decimals(self) -> bool:
        """Older releases stored a Parquet decimal with all its places. From a text, `101.00` is a user of its own."""
        return not self.has_plain_users and any(counted.path.lower().endswith(".parquet") for counted in self.inputs)

    @property
    def zones_of_days(self) -> list[str]:
        own = [self.settings["timezone"]] if "timezone" in self.settings else []
        return [*self.timezones, *own]

    def to_bytes(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if value or name != "has_plain_users"}
        if self.format_version == 1:
            first_fields = {name: fields[name] for name in ("format_version", *list(fields)[:5])}
            return json.dumps(first_fields | {"inputs": [counted[:4] for counted in self.inputs]}).encode()
        return json.dumps({**fields, "checksum": _checksum(fields)}).encode()

    @classmethod
    def read(cls, folder: str) -> "Manifest":
        try:
            fields = json.loads(storage.read_bytes(f"{folder}/{MANIFEST}"))
            version = fields["format_version"]
            if version in range(VERSION + 1, 1000):
                raise PipelineError(f"{folder}/{MANIFEST} has state of version {version}. Upgrade beam-pipeline.")
            if version == 1 or fields.pop("checksum") == _checksum(fields):
                return cls(**fields | {"inputs": [InputFingerprint(*entry) for entry in fields["inputs"]]})
        except PipelineError:
            raise
        except (ValueError, KeyError, TypeError):
            pass
        raise PipelineError(f"{folder}/{MANIFEST} is damaged. Restore it, or tag that input again.")


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())


class StatePart(NamedTuple):
    path: str
    checksums: list[int]  # Version 1 has none.
    replaced: tuple[str, ...] = ()  # The logs whose half lines are left out, since this run reads them whole.
    may_have_decimals: bool = False

    def table(self) -> pa.Table:
        """Reads the part as it is stored, with no migration."""
        import pyarrow.parquet as pq

        data = storage.read_bytes(self.path)
        try:
            if self.checksums and zlib.crc32(data) not in self.checksums:
                raise ValueError("its checksum is wrong")
            source = pa.BufferReader(data)
            names = [name for name in pq.read_schema(source).names if name in ("user", "keywords", "show")]
            table = pq.ParquetFile(source, read_dictionary=names).read(use_threads=False)
            table.validate(full=not self.checksums)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise PipelineError(f"{self.path} is damaged ({error}). Restore it, or tag that input again.") from None
        return table

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.table().to_batches():
            if "show" in batch.schema.names:
                yield _migrated(batch)
            elif self.replaced and LOG_COLUMN in batch.schema.names:
                yield batch.filter(pc.invert(pc.is_in(batch[LOG_COLUMN], pa.array(self.replaced))))
            else:
                yield batch

    def counts(self) -> Iterator[Counts]:
        return map(Counts.from_batch, self.batches())


def _migrated(batch: pa.RecordBatch) -> pa.RecordBatch:
    shows = batch["show"]
    marked = pc.binary_join_element_wise(LONE_SHOW, shows.dictionary, "")
    batch = batch.append_column("keywords", pa.DictionaryArray.from_arrays(shows.indices, marked))
    if "first_seen" in batch.schema.names:
        batch = batch.append_column("day", pa.nulls(len(batch), pa.date32()))
    return batch


class EarlierRun(NamedTuple):
    folder: str
    manifest: Manifest
    parts: list[StatePart]
    rows: int  # For version 1, this is an estimate.

    @classmethod
    def open(cls, folder: str) -> "EarlierRun":
        if not storage.exists(f"{folder}/_SUCCESS"):
            raise PipelineError(f"{folder} is not a finished result, as it has no _SUCCESS.")
        if not storage.exists(f"{folder}/{MANIFEST}"):
            raise PipelineError(f"{folder} has no state/. Only a tag run with `user_field` leaves one.")
        manifest = Manifest.read(folder)
        files = storage.file_system(folder).walk(f"{folder}/state", hidden=False)
        by_name = {file.path[len(folder) + 1 :]: file for file in sorted(files) if file.path.endswith(".parquet")}
        if len(by_name) != manifest.parts or (manifest.checksums and by_name.keys() != manifest.checksums.keys()):
            raise PipelineError(
                f"{folder}/state has {len(by_name)} parts, and should have {manifest.parts} of its own."
            )
        decimals = manifest.may_have_decimals
        parts = [StatePart(file.path, manifest.checksums.get(name, []), (), decimals) for name, file in by_name.items()]
        rows = manifest.rows or sum(file.size for file in by_name.values()) // _BYTES_PER_ROW_IN_VERSION_1
        return cls(folder, manifest, parts, rows)

    def decimal_endings(self) -> set[str]:
        """Gives the endings, such as `.0000000000`, with which an older release stored users that were decimals."""
        users = (counts.users for part in self.parts if part.may_have_decimals for counts in part.counts())
        return {ending for some in users for ending in zero_endings(some)}
