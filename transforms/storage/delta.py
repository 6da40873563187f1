"""Which files of a Delta Lake table hold its rows, by its log."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError

LOG = "_delta_log"
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[^.]+))?\.(?:parquet|json)")
_ACTION_COLUMNS = ["add.path", "add.deletionVector.storageType", "remove.path", "sidecar.path"]


class Snapshot:
    """The newest version of a table: its last checkpoint, and the commits after that. Paths are below the table."""

    def __init__(self, table: str) -> None:
        self._log = f"{table}/{LOG}"
        self._has_deleted_rows: dict[str, bool] = {}  # It has an entry for each live file.
        self.removed: set[str] = set()
        names = [file.path[len(self._log) + 1 :] for file in storage.file_system(table).walk(self._log)]
        version, checkpoint = _last_checkpoint(names)
        commits = sorted(name for name in names if _COMMIT.fullmatch(name) and int(name[:20]) > version)
        last_version = int(commits[-1][:20]) if commits else version
        # A log that was copied in part does not name every live file.
        self.is_whole = last_version >= 0 and last_version - version == len(commits)
        for step in [checkpoint, *([commit] for commit in commits)]:
            self._apply(step)

    def is_live(self, path: str) -> bool:
        return any(key in self._has_deleted_rows for key in _keys_of(path))

    def has_lost_rows(self, path: str) -> bool:
        """Says whether the log has removed the file, or some of its rows with a deletion vector."""
        return any(key in self.removed or self._has_deleted_rows.get(key) for key in _keys_of(path))

    def _apply(self, names: Sequence[str]) -> None:
        """The actions of a version have no order. A file that is both removed and added has a new deletion vector."""
        added = {}
        for name in names:
            try:
                for action in self._actions(name):
                    if add := action.get("add"):
                        added[_key(add["path"])] = bool(add.get("deletionVector"))
                    if remove := action.get("remove"):
                        self.removed.add(_key(remove["path"]))
                        self._has_deleted_rows.pop(_key(remove["path"]), None)
            except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
                raise PipelineError(
                    f"{self._log}/{name} cannot be read ({type(error).__name__}), so it is unknown which files of "
                    "this Delta Lake table count. Restore the log, or export the table as plain Parquet."
                ) from error
        self._has_deleted_rows |= added
        self.removed -= added.keys()

    def _actions(self, name: str) -> Iterator[dict[str, Any]]:
        for action in _rows_of(f"{self._log}/{name}"):
            if sidecar := action.get("sidecar"):
                yield from _rows_of(f"{self._log}/_sidecars/{unquote(sidecar['path']).rpartition('/')[2]}")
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


def _key(uri: str) -> str:
    """An absolute address is known by its last name, which is unique, since the table may have been copied."""
    is_absolute = re.match(r"/|[a-zA-Z][a-zA-Z0-9+.-]*:/", uri)
    return unquote(uri.rpartition("/")[2] if is_absolute else uri.removeprefix("./"))


def _keys_of(path: str) -> tuple[str, str]:
    return path, path.rpartition("/")[2]
