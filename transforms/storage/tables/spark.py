"""The live files of a Spark stream's file sink. An attempt that failed leaves files that its log lacks."""

import json
import re
from urllib.parse import unquote

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.storage.tables.model import LiveFiles, UnreadableTableError, spelt_like

LOG = "_spark_metadata"
_BATCH = re.compile(r"(\d+)(\.compact)?")
_PARTITIONS_AND_NAME = re.compile(r"(/[^/=]+=[^/]*)*/[^/]*$")


def live_files(folder: str) -> LiveFiles:
    log = f"{folder}/{LOG}"
    names = (file.path[len(log) + 1 :] for file in storage.file_system(folder).walk(log, hidden=False))
    batches = {int(batch[1]): batch[0] for batch in map(_BATCH.fullmatch, sorted(names)) if batch}
    # A compact file repeats all the batches before it.
    first = max((number for number, name in batches.items() if name.endswith(".compact")), default=0)
    files: LiveFiles = {}
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise UnreadableTableError(f"batch {number} is missing from its log")
        path = f"{log}/{batches[number]}"
        try:
            version, *lines = storage.read_bytes(path).splitlines()
            if version != b"v1":
                raise ValueError(version)
            for entry in map(json.loads, lines):
                if entry["action"] == "add":
                    files[_path_of(folder, entry["path"])] = ""
                else:
                    files.pop(_path_of(folder, entry["path"]), None)
        except (ValueError, KeyError, TypeError) as error:
            raise UnreadableTableError(f"{path} cannot be read ({type(error).__name__})") from error
    return files


def _path_of(folder: str, uri: str) -> str:
    """The log has absolute addresses. The sink writes only into its own folder, which may have been copied since."""
    path = spelt_like(folder, unquote(uri))
    ending = _PARTITIONS_AND_NAME.search(path)
    return folder + ending[0] if ending and not path.startswith(folder + "/") else path
