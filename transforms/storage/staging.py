"""Large read-only objects, such as the keyword index, that the workers of a job map from one file.

Only the file's address travels in the graph. The processes of a machine share the file's pages, and read only those
that they use. So a worker is ready at once, however large the object is.
"""

import contextlib
import fcntl
import hashlib
import mmap
import os
import pickle
import shutil
import struct
import tempfile
import uuid
from pathlib import Path
from typing import Any, BinaryIO

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Staged
from beam_pipeline.transforms.errors import PipelineError

_ALIGNMENT = 64
_SIZE = struct.Struct("<Q")


def stage(value: Any, folder: str) -> Staged:
    """Writes an object to a file: its arrays, then a pickle of all the rest, and last that pickle's size."""
    arrays: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    path = f"{folder}/object-{uuid.uuid4().hex}"
    places = []
    offset = 0
    with storage.create_file(path) as stream:
        for array in arrays:
            data = array.raw()
            padding = -len(data) % _ALIGNMENT
            stream.write(data)
            stream.write(bytes(padding))
            places.append((offset, offset + len(data)))
            offset += len(data) + padding
        footer = pickle.dumps((outline, places))
        stream.write(footer + _SIZE.pack(len(footer)))
    return Staged(path, hashlib.sha256(footer).hexdigest())


def open_staged(staged: Staged) -> Any:
    """Gives the object. Its arrays are read-only views of the file."""
    with _local_copy(staged.path) if storage.is_remote(staged.path) else open(staged.path, "rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    (size,) = _SIZE.unpack(content[-_SIZE.size :])
    footer = content[-_SIZE.size - size : -_SIZE.size]
    if hashlib.sha256(footer).hexdigest() != staged.checksum:
        raise PipelineError(f"{staged.path} was changed or cut short while the job ran. Run the job again.")
    outline, places = pickle.loads(footer)
    return pickle.loads(outline, buffers=[content[start:end] for start, end in places])


class LastStaged:
    """Keeps the object that it opened last, since every batch of a run leads to the same one."""

    def __init__(self) -> None:
        self._address: Staged | None = None
        self._opened: Any = None

    def open(self, address: Staged | None) -> Any:
        if address and address != self._address:
            self._opened = open_staged(address)
            self._address = address
        return self._opened


def private_folder() -> Path:
    """Gives a temporary folder that this user's processes on this machine share."""
    folder = Path(tempfile.gettempdir(), f"beam-pipeline-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PipelineError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own for the workers.")
    return folder


def _local_copy(path: str) -> BinaryIO:
    """Opens this machine's copy of a remote file. The first process downloads it, and the others wait. Each holds a
    shared lock on the copy for as long as it has it mapped. The next download deletes the copies that are free.
    """
    folder = private_folder()
    copy = folder / path.rpartition("/")[2]
    with (folder / "lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not copy.exists():
            _delete_unused_copies(folder)
            with storage.open_file(path) as source, (folder / "draft").open("wb") as draft:
                shutil.copyfileobj(source, draft, 8 << 20)
            (folder / "draft").replace(copy)
        file = copy.open("rb")
        fcntl.flock(file, fcntl.LOCK_SH)
    return file


def _delete_unused_copies(folder: Path) -> None:
    for copy in folder.glob("object-*"):
        with copy.open("rb") as file, contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            copy.unlink()
