"""The live files of an Iceberg table, as pyiceberg finds them. No catalog is asked."""

import gzip
import io
import re
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.tables.model import LiveFiles, UnreadableTableError

LOG = "metadata"
DATA_FILE = r"\d{5}-\d+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-\d+)*\.(parquet|orc|avro)"
_VERSION = re.compile(r".*/v?(\d+)[^/]*\.metadata\.json(\.gz)?")
_NAME_A_VERSION = "so give as `input` the .metadata.json file that its catalog names"


def is_version(path: str) -> bool:
    """Says whether a path names one of the files that each hold a version of a table."""
    return path.endswith((".metadata.json", ".metadata.json.gz")) and bool(_VERSION.fullmatch(path))


def live_files(source: str) -> LiveFiles:
    """Takes the file of a version, or the table's folder for its newest."""
    try:
        if is_version(source):
            return _files_of(_metadata_in(source), source.rsplit("/", 2)[0])
        return _files_of(_newest_metadata(source), source)
    except (ImportError, PipelineError, UnreadableTableError):
        raise
    except Exception as error:  # A damaged file fails in pydantic, in Avro's reader or in a codec.
        cause = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
        raise UnreadableTableError(f"its metadata cannot be read ({cause})") from error


def _metadata_in(path: str) -> Any:
    from pyiceberg.table.metadata import TableMetadataUtil

    data = storage.read_bytes(path)
    is_packed = path.endswith((".gz", ".gz.metadata.json"))
    return TableMetadataUtil.parse_raw((gzip.decompress(data) if is_packed else data).decode())


def _newest_metadata(table: str) -> Any:
    versions = defaultdict(list)
    for file in storage.file_system(table).walk(f"{table}/{LOG}", hidden=False):
        if version := _VERSION.fullmatch(file.path):
            versions[int(version[1])].append(file.path)
    if not versions or len(versions[max(versions)]) > 1:
        raise UnreadableTableError(f"no one version of it is the newest, {_NAME_A_VERSION}")
    newest = _metadata_in(versions[max(versions)][0])
    # A table that was dropped and made again counts its versions from the start.
    if len(versions) > 1 and any(_metadata_in(one).table_uuid != newest.table_uuid for one in versions[min(versions)]):
        raise UnreadableTableError(f"its folder has the versions of another table too, {_NAME_A_VERSION}")
    return newest


def _files_of(metadata: Any, table: str) -> LiveFiles:
    snapshot = metadata.current_snapshot()
    if not snapshot:
        return {}
    path_of = _address_reader(metadata.location.rstrip("/"), snapshot.manifest_list, table)
    opener = _opener(path_of)
    entries = [
        (manifest.partition_spec_id, entry)
        for manifest in snapshot.manifests(opener)
        for entry in manifest.fetch_manifest_entry(opener, discard_deleted=True)
    ]
    # A delete file applies to the files of its partition that are no newer. One with no partition applies to all.
    last_delete: defaultdict[object, int] = defaultdict(lambda: -1)
    for spec, entry in entries:
        if entry.data_file.content:
            key = _partition_of(spec, entry)
            last_delete[key] = max(last_delete[key], entry.sequence_number)
    reused = _reused_names(metadata)
    schema_of = {one.snapshot_id: one.schema_id for one in metadata.snapshots}
    files = {}
    for spec, entry in entries:
        if not entry.data_file.content:
            obstacle = ""
            if (entry.sequence_number or 0) <= max(last_delete[None], last_delete[_partition_of(spec, entry)]):
                obstacle = "may have rows that a delete file removes"
            elif name := reused.get(schema_of.get(entry.snapshot_id)):
                obstacle = f"may be from when {name} was the name of another column"
            files[path_of(entry.data_file.file_path)] = obstacle
    return files


def _partition_of(spec: int, entry: Any) -> object:
    values = entry.data_file.partition
    return (spec, *(values[index] for index in range(len(values)))) if len(values) else None


def _reused_names(metadata: Any) -> dict[int | None, str]:
    """Gives, for an older schema's id, a name that now means another column. None stands for an unknown schema."""
    now = metadata.schema()
    reused: dict[int | None, str] = {}
    for schema in metadata.schemas:
        for name in set(schema.column_names) & set(now.column_names):
            if schema.find_field(name).field_id != now.find_field(name).field_id:
                reused[schema.schema_id] = reused[None] = name
    return reused


def _address_reader(location: str, manifest_list: str, table: str) -> Callable[[str], str]:
    """The metadata has absolute addresses. Those in the table's first folder mean the folder where it is now."""
    is_laid_out_as_usual = manifest_list.startswith(f"{location}/{LOG}/")

    def path_of(address: str) -> str:
        is_inside = is_laid_out_as_usual and address.startswith(location + "/")
        return table + address[len(location) :] if is_inside else storage.absolute(address)

    return path_of


def _opener(path_of: Callable[[str], str]) -> Any:
    """Gives as much of pyiceberg's `FileIO` as reading takes, so that it reads with the job's own storage settings."""

    def new_input(address: str) -> Any:
        return SimpleNamespace(location=address, open=lambda: io.BytesIO(storage.read_bytes(path_of(address))))

    return SimpleNamespace(new_input=new_input)
