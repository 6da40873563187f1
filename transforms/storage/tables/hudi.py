"""The live files of a Hudi table, as the hudi package finds them.

That package has storage clients and settings of its own. So it is shown a local copy of the table's timeline, with an
empty file for each of the table's other files.
"""

import re
import tempfile
from pathlib import Path

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.storage.tables.model import LiveFiles, UnreadableTableError

LOG = ".hoodie"
DATA_FILE = r"(?P<group>[0-9a-f-]{36}[-\d]*)_\d+-\d+-\d+_\d{14,17}\.(parquet|orc)"
_TIMELINE_FILE = re.compile(r"\.hoodie/(timeline/)?[^./][^/]*")
_LOG_FILE = re.compile(r"(?P<partition>.*/)?\.(?P<group>[^/_]+)_\d+\.log\.\d+[^/.]*")
_HAS_LOG_FILES = "has changes in log files that are not compacted yet"


def live_files(table: str) -> LiveFiles:
    from hudi import HudiTable

    names = [file.path[len(table) + 1 :] for file in storage.file_system(table).walk(table)]
    with tempfile.TemporaryDirectory() as copy:
        for name in names:
            if _TIMELINE_FILE.fullmatch(name):
                storage.write_bytes(f"{copy}/{name}", storage.read_bytes(f"{table}/{name}"))
            elif not name.startswith(LOG + "/"):
                storage.write_bytes(f"{copy}/{name}", b"")
        try:
            slices = HudiTable(Path(copy).as_uri(), {"hoodie.metadata.enable": "false"}).get_file_slices()
        except Exception as error:  # The package has no exported class for its errors.
            cause = str(error).replace(copy, table).partition("\n")[0]
            raise UnreadableTableError(f"its timeline cannot be read ({cause})") from error
    files = {f"{table}/{one.base_file_relative_path()}": _HAS_LOG_FILES if one.log_file_names else "" for one in slices}
    # A group of files may begin with a log file, as Flink's do. Its base file is still to come.
    with_base_file = {name.rpartition("/")[2].partition("_")[0] for name in names}
    for log in filter(None, map(_LOG_FILE.fullmatch, names)):
        if log["group"] not in with_base_file and not log[0].startswith(LOG + "/"):
            files[f"{table}/{log['partition'] or ''}{log['group']}.parquet"] = _HAS_LOG_FILES
    return files
