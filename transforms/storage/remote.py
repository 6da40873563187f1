"""What all remote stores share, and the object stores, S3 and GCS. Threads may share a store."""

import contextlib
import errno
import io
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from beam_pipeline.transforms.storage.model import WILDCARD, File, GlobMatch, Watcher, is_hidden, matching_prefix

BUFFER_BYTES = 8 << 20
# A run over terabytes has a hundred thousand parts, and each move is a request or two.
_THREADS = 32


class RemoteStore(ABC):
    """Makes a whole `FileSystem` out of a few requests for one file or folder. Every path is literal."""

    @abstractmethod
    def status(self, path: str) -> File | None: ...

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def create(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def delete_folder(self, folder: str) -> None: ...

    @abstractmethod
    def _fetch(self, path: str, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def _files(self, folder: str, start: str = "") -> Iterator[File]:
        """Yields the files below a folder. It may leave out those whose path below the folder has another start."""

    @abstractmethod
    def _move_file(self, source: str, target: str) -> None: ...

    @abstractmethod
    def _delete_file(self, path: str) -> None: ...

    def open(self, path: str, buffer_bytes: int = BUFFER_BYTES) -> BinaryIO:
        file = self.status(path)
        if not file:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return io.BufferedReader(_RangeReader(self, file), buffer_bytes)

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        data = self._fetch(path, offset, size) if size else b""
        if len(data) != size:  # Such an answer must not pass for data, or for the end of the file.
            raise OSError(f"{path} gave {len(data):,} bytes where {size:,} were due. It may have changed.")
        return data

    def size(self, path: str) -> int | None:
        file = self.status(path)
        return file.size if file else None

    def walk(self, folder: str, hidden: bool = True, watch: Watcher | None = None) -> Iterator[File]:
        for file in self._files(folder):
            if watch:
                watch(file.path)
            if hidden or not any(map(is_hidden, file.path[len(folder) + 1 :].split("/"))):
                yield file

    def glob(self, folder: str, pattern: str, watch: Watcher | None = None) -> Iterator[GlobMatch]:
        patterns = pattern.split("/")
        matches = defaultdict(list)
        for file in self._files(folder, start=WILDCARD.split(patterns[0])[0]):
            if watch:
                watch(file.path)
            if names := matching_prefix(file.path[len(folder) + 1 :].split("/"), patterns):
                matches["/".join([folder, *names])].append(file)
        return (GlobMatch(path, files) for path, files in matches.items())

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        _for_each_file(self._move_file, sources, targets)

    def delete(self, paths: Sequence[str]) -> None:
        _for_each_file(self._delete_file, paths)


class ObjectStore(RemoteStore):
    """A store in which a folder is only a prefix, and a move is a copy and a delete.

    The client is one of fsspec's. Its `rm`, `cp` and `mv` take brackets for a pattern, so we use the calls for
    one file.
    """

    def __init__(self, client: Any) -> None:
        self.client = client

    def status(self, path: str) -> File | None:
        try:
            status = self.client.info(_key(path))
        except FileNotFoundError:
            return None
        return _file(path, status) if status["type"] == "file" else None

    def is_folder(self, path: str) -> bool:
        return any(self._files(path))

    def create(self, path: str) -> BinaryIO:
        stream: BinaryIO = self.client.open(_key(path), "wb", block_size=2 * BUFFER_BYTES)
        return stream

    def delete_folder(self, folder: str) -> None:
        self.delete([file.path for file in self.walk(folder)])

    def _fetch(self, path: str, offset: int, size: int) -> bytes:
        data: bytes = self.client.cat_file(_key(path), start=offset, end=offset + size)
        return data

    def _files(self, folder: str, start: str = "") -> Iterator[File]:
        prefix = _key(folder).rstrip("/") + "/"
        with contextlib.suppress(FileNotFoundError):
            for key, status in self.client.find(prefix, prefix=start, detail=True).items():
                if key.startswith(prefix) and not key.endswith("/") and status["type"] == "file":
                    yield _file(f"{folder}/{key.removeprefix(prefix)}", status)

    def _move_file(self, source: str, target: str) -> None:
        self.client.cp_file(_key(source), _key(target))
        self._delete_file(source)

    def _delete_file(self, path: str) -> None:
        self.client.rm_file(_key(path))


class _RangeReader(io.RawIOBase):
    """A remote file as a stream, which asks for just the bytes that are read."""

    def __init__(self, store: RemoteStore, file: File) -> None:
        self._store = store
        self._file = file
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._file.size}[whence]
        return self._offset

    def readall(self) -> bytes:
        return self._read(self._file.size)

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read(self, most: int) -> bytes:
        size = max(min(most, self._file.size - self._offset), 0)
        data = self._store.read_range(self._file.path, self._offset, size)
        self._offset += size
        return data


def _key(path: str) -> str:
    return path.partition("://")[2]


def _file(path: str, status: dict[str, Any]) -> File:
    version = status.get("generation") or status.get("ETag") or ""
    return File(path, int(status["size"]), str(version).strip('"'))


def _for_each_file(action: Callable[..., None], *paths: Sequence[str]) -> None:
    def act(*arguments: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            action(*arguments)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(act, *paths))
