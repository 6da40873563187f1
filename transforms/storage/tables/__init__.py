"""Tables whose folders also hold rows that no longer count. Each lists its live files, and we read those."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.model import File, is_hidden
from beam_pipeline.transforms.storage.tables import delta, hudi, iceberg, spark
from beam_pipeline.transforms.storage.tables.model import LiveFiles, UnreadableTableError


class _Kind(NamedTuple):
    name: str
    log: str  # The folder, in the table's own, that says which files are live.
    live_files: Callable[[str], LiveFiles]
    spark_format: str


_ICEBERG = _Kind("an Iceberg table", iceberg.LOG, iceberg.live_files, "iceberg")
# A table may keep a second log for other readers, such as Iceberg's. So the first of these that it has counts.
_KINDS = (
    _Kind("a Delta Lake table", delta.LOG, delta.live_files, "delta"),
    _Kind("a Hudi table", hudi.LOG, hudi.live_files, "hudi"),
    _ICEBERG,
    _Kind("the output of a Spark stream", spark.LOG, spark.live_files, "FORMAT"),
)
_KIND_OF_LOG = {kind.log: kind for kind in _KINDS}
_IN_A_LOG = re.compile(r"/(?:(_delta_log|\.hoodie|_spark_metadata)(?:/|$)|(metadata)/[^/]*\.metadata\.json(?:\.gz)?$)")
# Hive pads the numbers to seven digits, which tells these folders from one such as base_20261001.
_HIVE_TRANSACTION = re.compile(r"/(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?|(base|delta)_[\d_]+v\d{7,})/")
_NAMED_BY_A_TABLE = re.compile(f"/({iceberg.DATA_FILE}|{hudi.DATA_FILE})$")
_REWRITTEN_AS = (".parquet", ".orc", ".avro")


class Selection(NamedTuple):
    """One of a user's inputs."""

    name: str
    root: str  # Its leading part that is a plain path.
    covers: Callable[[str], bool]  # It says whether the input names a path, or a folder above it.


@dataclass(frozen=True)
class _Table:
    folder: str
    kind: _Kind
    source: str  # The folder, or the file of an Iceberg table's version that the user has named.

    def live_files(self) -> LiveFiles:
        try:
            return self.kind.live_files(self.source)
        except ImportError:
            raise self.refusal("reading one needs the tables extra: install beam-pipeline[tables]") from None
        except UnreadableTableError as error:
            raise self.refusal(str(error)) from error

    def refusal(self, cause: str) -> PipelineError:
        export = f'spark.read.format("{self.kind.spark_format}").load(TABLE).write.parquet(FOLDER)'
        return PipelineError(f"{self.folder} is {self.kind.name}, and {cause}. To export it in Spark, run {export}")


class Tables:
    """Finds the tables that files lie in. On remote storage it asks only about the folders above what was listed."""

    def __init__(self) -> None:
        self._found: dict[str, _Table] = {}
        self._asked: set[str] = set()
        self._live: dict[_Table, LiveFiles] = {}

    def notice(self, path: str) -> None:
        """Takes any path that a listing has passed, hidden or not."""
        if in_log := _IN_A_LOG.search(path):
            self._add(path[: in_log.start()], _KIND_OF_LOG[in_log[1] or in_log[2]])

    def rows_among(self, selection: Selection, listed: Sequence[File], tell: Callable[[str], None]) -> list[File]:
        """Takes the files that an input has listed. In place of those of a table, it gives the table's live files."""
        if iceberg.is_version(selection.name):
            table = _Table(selection.name.rsplit("/", 2)[0], _ICEBERG, selection.name)
            return self._rows_of(table, selection._replace(covers=lambda path: True), [], tell)
        self._look_around(selection, listed)
        plain: list[File] = []
        by_table: dict[_Table, list[File]] = {one: [] for one in self._found.values() if selection.covers(one.folder)}
        by_table |= {one: [] for one in filter(None, [self._table_of(selection.root)])}
        for file in listed:
            owner = self._table_of(file.path)
            (by_table.setdefault(owner, []) if owner else plain).append(file)
        live = [file for table, files in by_table.items() for file in self._rows_of(table, selection, files, tell)]
        live_paths = {file.path for file in live}
        plain = [file for file in plain if file.path not in live_paths]
        _refuse_tables_without_a_log(selection, plain)
        return sorted([*plain, *live])

    def first_replaced(self, counted: Iterable[str], others: Iterable[str], roots: Iterable[str]) -> str | None:
        """Gives a counted path that is no longer live, in a table of the other files or of their `roots`."""
        # A table writes rows again only in these formats, and asking about every log would take many requests.
        rewritable = [path for path in others if path.endswith(_REWRITTEN_AS)]
        for folder in {path.rpartition("/")[0] for path in rewritable} | set(roots if rewritable else ()):
            self._ask_upwards(folder)
        counted = sorted(counted)
        for table in self._found.values():
            live = self._live_files(table)
            folders = {path.rpartition("/")[0] for path in live}
            for path in counted:
                if path not in live and (self._table_of(path) == table or path.rpartition("/")[0] in folders):
                    return path
        return None

    def _add(self, folder: str, kind: _Kind) -> None:
        is_first = folder not in self._found or _KINDS.index(kind) < _KINDS.index(self._found[folder].kind)
        if is_first:
            self._found[folder] = _Table(folder, kind, folder)

    def _look_around(self, selection: Selection, listed: Sequence[File]) -> None:
        for file in listed:
            self.notice(file.path)
        is_one_file = bool(listed) and listed[0].path == selection.root
        folders = {selection.root.rpartition("/")[0] if is_one_file else selection.root}
        if selection.root != selection.name and not storage.is_remote(selection.root):
            folders |= {file.path.rpartition("/")[0] for file in listed}  # A local glob passes no hidden paths.
        for folder in folders:
            self._ask_upwards(folder)

    def _ask_upwards(self, lowest: str) -> None:
        for folder in _upwards(lowest):
            if folder in self._asked:
                break
            self._asked.add(folder)
            is_remote_partition = "=" in folder.rpartition("/")[2] and storage.is_remote(folder)
            # A user may be allowed to list only the input, and each client says no in its own way.
            with contextlib.suppress(Exception):
                for kind in () if is_remote_partition else _KINDS:
                    if _has_log(folder, kind):
                        self._add(folder, kind)
                        break

    def _table_of(self, path: str) -> _Table | None:
        """Gives the nearest table above a path. A user who names a table's hidden folder wants what is in it."""
        if not self._found:
            return None
        table = next((self._found[folder] for folder in _upwards(path) if folder in self._found), None)
        names = path[len(table.folder) :].split("/") if table else []
        return None if any(is_hidden(name) and "=" not in name for name in names) else table

    def _live_files(self, table: _Table) -> LiveFiles:
        if table not in self._live:
            self._live[table] = table.live_files()
        return self._live[table]

    def _rows_of(
        self, table: _Table, selection: Selection, listed: Sequence[File], tell: Callable[[str], None]
    ) -> list[File]:
        live = self._live_files(table)
        if not selection.covers(table.folder):
            if any(not path.startswith(table.folder + "/") for path in live):
                raise table.refusal("some of its files lie elsewhere, so only the whole of it can be named")
            live = {path: obstacle for path, obstacle in live.items() if selection.covers(path)}
        for path, obstacle in sorted(live.items()):
            if obstacle:
                raise table.refusal(f"{path} {obstacle}")
        found = {file.path: file for file in listed}
        files = []
        for path in live:
            file = found.pop(path, None) or storage.file_system(path).status(path)
            if not file:
                raise PipelineError(f"{table.folder} is {table.kind.name}, and its file {path} is missing.")
            files.append(file)
        others = [path for path in found if not path.startswith(f"{table.folder}/{iceberg.LOG}/")]
        if others and not files and selection.root == selection.name and not selection.covers(table.folder):
            raise PipelineError(f"{table.folder} is {table.kind.name}, and {others[0]} is no part of it now.")
        if others:
            tell(f"{table.folder} is {table.kind.name}. Left out {len(others):,} file(s) that are no part of it now.")
        return files


def _has_log(folder: str, kind: _Kind) -> bool:
    system = storage.file_system(folder)
    if kind is _ICEBERG:  # Any folder may be called metadata.
        return any(system.glob(f"{folder}/{kind.log}", "*.metadata.json*"))
    return system.is_folder(f"{folder}/{kind.log}")


def _upwards(path: str) -> Iterator[str]:
    """Yields the path and the folders above it, up to the bucket or the first folder."""
    while path and not path.endswith("/"):
        yield path
        path = path.rpartition("/")[0]


def _refuse_tables_without_a_log(selection: Selection, files: Sequence[File]) -> None:
    for file in files:
        if transaction := _HIVE_TRANSACTION.search(file.path):
            raise PipelineError(
                f"{file.path[: transaction.start()]} belongs to a transactional Hive table, and only the metastore "
                "knows which of its rows count. Export it with INSERT OVERWRITE DIRECTORY '...' STORED AS ORC "
                "SELECT ..., and read that."
            )
        was_not_named = selection.root == selection.name != file.path
        if was_not_named and file.path.endswith(_REWRITTEN_AS) and _NAMED_BY_A_TABLE.search(file.path):
            raise PipelineError(
                f"{file.path} is named like a file of an Iceberg or Hudi table, which may have replaced its rows. Name "
                "the table's own folder, which has metadata/ or .hoodie/. If they are plain files, give a glob."
            )
