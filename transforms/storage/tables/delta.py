"""The live files of a Delta Lake table, by its last checkpoint and the commits after that."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.storage.tables.model import LiveFiles, UnreadableTableError, spelt_like

LOG = "_delta_log"
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[^.]+))?\.(?:parquet|json)")
_ABSOLUTE = re.compile(r"/|[a-zA-Z][a-zA-Z0-9+.-]*:/")
_ACTION_COLUMNS = ["add.path", "add.deletionVector.storageType", "sidecar.path", "metaData.schemaString", "protocol"]
# These either leave the files readable as they are, or are checked here. Each may end with -preview.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
}


def live_files(table: str) -> LiveFiles:
    log = f"{table}/{LOG}"
    names = [file.path[len(log) + 1 :] for file in storage.file_system(table).walk(log)]
    version, checkpoint = _last_checkpoint(names)
    commits = sorted(name for name in names if _COMMIT.fullmatch(name) and int(name[:20]) > version)
    last_version = int(commits[-1][:20]) if commits else version
    if last_version < 0 or last_version - version != len(commits):
        raise UnreadableTableError("some of its log is missing")
    snapshot = _Snapshot(table)
    for step in [checkpoint, *([commit] for commit in commits)]:
        try:
            snapshot.apply(action for name in step for action in _actions(log, name))
        except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
            raise UnreadableTableError(f"{log}/{step[0]} cannot be read ({type(error).__name__})") from error
    if unknown := {feature.removesuffix("-preview") for feature in snapshot.features} - _KNOWN_FEATURES:
        raise UnreadableTableError(f"it needs a reader that knows {min(unknown)}")
    if renamed := next(_renamed_columns(snapshot.schema), None):
        raise UnreadableTableError(f"its files have the column {renamed} under another name")
    return snapshot.files


class _Snapshot:
    def __init__(self, table: str) -> None:
        self._table = table
        self.files: LiveFiles = {}
        self.features: list[str] = []
        self.schema: Any = None

    def apply(self, actions: Iterable[dict[str, Any]]) -> None:
        """The actions of a version have no order. A file that is both removed and added has a new deletion vector."""
        added = {}
        for action in actions:
            if add := action.get("add"):
                added[self._path(add["path"])] = "has a deletion vector" if add.get("deletionVector") else ""
            if remove := action.get("remove"):
                self._remove(self._path(remove["path"]))
            if protocol := action.get("protocol"):
                self.features = protocol.get("readerFeatures") or []
            if metadata := action.get("metaData"):
                self.schema = json.loads(metadata["schemaString"])
        self.files |= added

    def _path(self, uri: str) -> str:
        path = unquote(uri)
        return spelt_like(self._table, path) if _ABSOLUTE.match(uri) else f"{self._table}/{path.removeprefix('./')}"

    def _remove(self, path: str) -> None:
        if path not in self.files and not path.startswith(self._table + "/"):
            # The address is from before the table was copied, so only its end is right.
            endings = (self._table + path[slash.start() :] for slash in re.finditer("/", path))
            path = next((one for one in endings if one in self.files), path)
        self.files.pop(path, None)


def _renamed_columns(schema: Any) -> Iterator[str]:
    for field in schema.get("fields", []) if isinstance(schema, dict) else []:
        if field.get("metadata", {}).get("delta.columnMapping.physicalName", field["name"]) != field["name"]:
            yield field["name"]
        yield from _renamed_columns(field["type"])


def _actions(log: str, name: str) -> Iterator[dict[str, Any]]:
    for action in _rows_of(f"{log}/{name}"):
        if sidecar := action.get("sidecar"):
            yield from _rows_of(f"{log}/_sidecars/{unquote(sidecar['path']).rpartition('/')[2]}")
        else:
            yield action


def _last_checkpoint(names: Sequence[str]) -> tuple[int, list[str]]:
    """Returns the version and the files of the newest checkpoint that has all its parts, or -1 and none."""
    parts = defaultdict(list)
    for name in names:
        if match := _CHECKPOINT.fullmatch(name):
            parts[int(match[1]), int(match[2] or 1), "" if match[2] else name].append(name)
    whole = [(version, files) for (version, count, _), files in parts.items() if len(files) == count]
    return max(whole, default=(-1, []))


def _rows_of(path: str) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with storage.open_file(path) as stream:
        if path.endswith(".json"):
            yield from (json.loads(line) for line in stream if line.strip())
        else:
            for batch in pq.ParquetFile(stream).iter_batches(columns=_ACTION_COLUMNS, use_threads=False):
                yield from batch.to_pylist()
