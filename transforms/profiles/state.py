"""The state/ folder, which lets a later run add to these profiles exactly.

Version 1: Parquet parts with the columns of Counts.to_batch, and manifest.json with the fields of Manifest.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from transforms import storage
from transforms.errors import PipelineError
from transforms.profiles.counts import Counts
from transforms.storage import File

VERSION = 1
MANIFEST = "state/manifest.json"
_FINGERPRINT_BYTES = 1 << 17


def fingerprint(file: File) -> str:
    """Of the size, the start and the end: enough to know a log again without reading it."""
    digest = hashlib.sha256(str(file.size).encode())
    with storage.open_file(file.path) as stream:
        digest.update(stream.read(min(file.size, _FINGERPRINT_BYTES)))
        if file.size > _FINGERPRINT_BYTES:
            start = stream.seek(max(file.size - _FINGERPRINT_BYTES, _FINGERPRINT_BYTES))
            digest.update(stream.read(file.size - start))
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Manifest:
    keywords_fingerprint: str
    user_key: str | None  # the hash of a fixed word under --hash_users, which tells keys apart
    settings: dict[str, object]  # those that change what is counted
    inputs: list[tuple[str, int, str]]  # path, size and fingerprint of every file counted so far
    parts: int

    def to_bytes(self) -> bytes:
        return json.dumps({"format_version": VERSION, **vars(self)}).encode()


@dataclass(frozen=True)
class EarlierRun:
    folder: str
    manifest: Manifest
    parts: list[File]

    @classmethod
    def open(cls, folder: str) -> "EarlierRun":
        if not storage.exists(f"{folder}/_SUCCESS"):
            raise PipelineError(f"--merge_with: {folder} is not a finished result, as it has no _SUCCESS.")
        if not storage.exists(f"{folder}/{MANIFEST}"):
            raise PipelineError(f"--merge_with: {folder} has no state/. Only a tag run with --user_field leaves one.")
        try:
            fields = json.loads(storage.read_bytes(f"{folder}/{MANIFEST}"))
            version = fields.pop("format_version")
            manifest = Manifest(**fields) if version == VERSION else None
        except (ValueError, KeyError, TypeError):
            raise PipelineError(f"--merge_with: {folder}/{MANIFEST} is damaged.") from None
        if not manifest:
            raise PipelineError(f"--merge_with: {folder} has state of version {version}. Upgrade beam-pipeline.")
        files = storage.file_system(folder).walk(f"{folder}/state", hidden=False)
        parts = sorted(file for file in files if file.path.endswith(".parquet"))
        if len(parts) != manifest.parts:
            raise PipelineError(
                f"--merge_with: {folder}/state has {len(parts)} parts, and should have {manifest.parts}."
            )
        return cls(folder, manifest, parts)

    def new_files(self, files: Sequence[File]) -> tuple[list[File], list[str]]:
        """The files that it has not counted, under any name, and a note on the others."""
        counted = {(size, mark) for _, size, mark in self.manifest.inputs}
        sizes = {size for size, _ in counted}
        by_path = {path: (size, mark) for path, size, mark in self.manifest.inputs}
        new, old = [], []
        for file in files:
            size, mark = by_path.get(file.path, (0, ""))
            if file.size in sizes and (file.size, fingerprint(file)) in counted:
                old.append(file.path)
            elif 0 < size < file.size and fingerprint(File(file.path, size)) == mark:
                raise PipelineError(
                    f"{file.path} has grown since {self.folder} counted it, and its first rows would count twice. "
                    "Merge with a result from before it, or give only the new rows."
                )
            else:
                new.append(file)
        notes = [
            f"Left out {len(old):,} input file(s) already counted in {self.folder}. The first: {p}." for p in old[:1]
        ]
        return new, notes

    def differences(self, keywords_fingerprint: str, settings: dict[str, object]) -> list[str]:
        differing = ["--" + name for name, value in settings.items() if self.manifest.settings.get(name) != value]
        if keywords_fingerprint != self.manifest.keywords_fingerprint:
            differing.insert(0, "keyword snapshot")
        return [
            f"{self.folder} was made with a different {what}; its records keep their old tags." for what in differing
        ]


def read_state(path: str) -> Iterator[Counts]:
    import pyarrow.parquet as pq

    try:
        with storage.open_file(path) as stream:
            yield from map(Counts.from_batch, pq.ParquetFile(stream).iter_batches(500_000, use_threads=False))
    except pa.ArrowException as error:
        raise PipelineError(f"--merge_with: {path} is damaged. {error}") from None
