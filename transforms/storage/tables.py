"""Delta Lake, Hudi, Iceberg and Hive's transactional tables, whose folders also hold rows that no longer count."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage import delta
from beam_pipeline.transforms.storage.model import File, is_hidden

_DELTA, _HUDI, _ICEBERG, _HIVE = "Delta Lake", "Hudi", "Iceberg", "transactional Hive"
_DATA_EXTENSIONS = (".parquet", ".orc", ".avro")
_ICEBERG_METADATA = r"metadata/[^/]*\.metadata\.json(?:\.gz)?$"
_MARKS = {
    _DELTA: re.compile(rf"/{delta.LOG}/"),
    _HUDI: re.compile(r"/\.hoodie/"),
    _ICEBERG: re.compile(f"/{_ICEBERG_METADATA}"),
    _HIVE: re.compile(r"(?:/[^/=]+=[^/]*)*/(?:base|(?:delete_)?delta)_\d+[\d_v]*/(?:bucket_\d+|\d{6}_\d)[\d_]*$"),
}
_DELETION_VECTOR = re.compile(r"/deletion_vector[_-][^/]*\.bin$")


class TableFinder:
    """Finds the tables that files lie in. On remote storage it asks only about the folders above what was listed."""

    def __init__(self) -> None:
        self._kinds: defaultdict[str, set[str]] = defaultdict(set)
        self._asked: set[str] = set()

    def notice(self, file: File) -> None:
        """Takes any file that a listing has passed, hidden or not."""
        path = file.path
        if "/_delta" in path or "/.hoodie/" in path or "/metadata/" in path or "delta_" in path or "/base_" in path:
            for kind, mark in _MARKS.items():
                if found := mark.search(path):
                    self._kinds[path[: found.start()]].add(kind)

    def look_around(self, root: str, files: Sequence[File]) -> None:
        """Looks for tables above the files, which were found by listing `root`."""
        for file in files:
            self.notice(file)
        folders = {file.path.rpartition("/")[0] for file in files if file.path.endswith(_DATA_EXTENSIONS)}
        if folders and storage.is_remote(root):
            folders = {root.rpartition("/")[0] if files[0].path == root else root}
        for lowest in folders:
            for folder in _upwards(lowest):
                if folder in self._asked:
                    break
                self._asked.add(folder)
                self._ask_about(folder)

    def _ask_about(self, folder: str) -> None:
        parent, _, name = folder.rpartition("/")
        if "=" in name and storage.is_remote(folder):  # It is a partition.
            return
        system = storage.file_system(folder)
        try:
            if system.is_folder(f"{folder}/{delta.LOG}"):
                self._kinds[folder].add(_DELTA)
            elif system.is_folder(f"{folder}/.hoodie"):
                self._kinds[folder].add(_HUDI)
            elif name == "data" and any(system.glob(f"{parent}/metadata", "*.metadata.json*")):
                self._kinds[parent].add(_ICEBERG)
        except Exception:  # A user may be allowed to list only the input, and each client says no in its own way.
            return

    def rows_only(self, files: list[File], warn: Callable[[str], None]) -> list[File]:
        """Leaves out the tables' own records. It raises if a Delta table has taken back rows of these files."""
        if not self._kinds:
            return files
        by_table = defaultdict(list)
        for file in files:
            table = next((folder for folder in _upwards(file.path) if folder in self._kinds), None)
            # A user who names a table's hidden folder wants what is in it.
            if table and not any(map(is_hidden, file.path[len(table) + 1 :].split("/"))):
                by_table[table].append(file.path)
        left_out: set[str] = set()
        for table, paths in sorted(by_table.items()):
            kinds = self._kinds[table]
            if _ICEBERG in kinds and not all(path.startswith(f"{table}/metadata/") for path in paths):
                left_out.update(path for path in paths if path.startswith(f"{table}/metadata/"))
            if _DELTA in kinds:
                left_out.update(_not_in_delta_table(table, [path for path in paths if path not in left_out], warn))
            else:
                warn(
                    f"{table} is a table in the {min(kinds)} format, whose record of changes is not read. Rows that "
                    "were updated, deleted or compacted may count still, or twice. Unless it was only ever appended "
                    "to, export it as plain Parquet and read that."
                )
        return [file for file in files if file.path not in left_out]


def _upwards(path: str) -> Iterator[str]:
    """Yields the path and the folders above it, up to the bucket or the first folder."""
    while path and not path.endswith("/"):
        yield path
        path = path.rpartition("/")[0]


def _not_in_delta_table(table: str, paths: list[str], warn: Callable[[str], None]) -> list[str]:
    snapshot = delta.Snapshot(table)
    data = {path: path[len(table) + 1 :] for path in paths if path.endswith(".parquet")}
    stale = [name for name in data.values() if snapshot.has_lost_rows(name)]
    if stale:
        raise PipelineError(
            f"{table} is a Delta Lake table whose log removes files or rows that would still be counted, such as those "
            f"of {stale[0]}. Export it, and read the export. In Spark: "
            'spark.read.format("delta").load(TABLE).write.parquet(FOLDER)'
        )
    strays = [path for path, name in data.items() if snapshot.is_whole and not snapshot.is_live(name)]
    if strays and len(strays) == len(data):
        raise PipelineError(f"{strays[0]} is no part of the Delta Lake table {table}, by its log. Export the table.")
    if strays:
        warn(f"Left out {len(strays):,} file(s) that the Delta Lake log of {table} lacks. The first: {strays[0]}.")
    if snapshot.removed:
        warn(
            f"The Delta Lake table {table} has removed files, though none of this input. If it rewrote rows that an "
            "earlier result counted, a merge with that result counts them twice."
        )
    return [*strays, *filter(_DELETION_VECTOR.search, paths)]
