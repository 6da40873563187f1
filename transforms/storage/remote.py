"""S3, GCS and HDFS through fsspec, whose clients threads may share. The settings are Beam's pipeline options.

Every path is literal. fsspec's `rm`, `cp` and `mv` take brackets for a pattern, so we use its calls for one file.
"""

import contextlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

from beam_pipeline.transforms.storage.model import WILDCARD, File, GlobMatch, Watcher, is_hidden

_BUFFER_BYTES = 8 << 20
# A run over terabytes has a hundred thousand parts, and each move is a copy.
_THREADS = 32


class ObjectStore:
    """A store in which a folder is only a prefix, and a move is a copy and a delete."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def _key(self, path: str) -> str:
        return path.partition("://")[2]

    def open(self, path: str, buffer_bytes: int = _BUFFER_BYTES) -> BinaryIO:
        file = self._client.open(self._key(path), "rb", cache_type="none")
        return io.BufferedReader(_CheckedReader(file, path), buffer_bytes)

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        return _checked(self._fetch(path, offset, size), size, path) if size else b""

    def _fetch(self, path: str, offset: int, size: int) -> bytes:
        """This is one request. Opening the file would first ask for its size."""
        data: bytes = self._client.cat_file(self._key(path), start=offset, end=offset + size)
        return data

    def create(self, path: str) -> BinaryIO:
        stream: BinaryIO = self._client.open(self._key(path), "wb", block_size=2 * _BUFFER_BYTES)
        return stream

    def size(self, path: str) -> int | None:
        file = self.status(path)
        return file.size if file else None

    def status(self, path: str) -> File | None:
        try:
            status = self._client.info(self._key(path))
        except FileNotFoundError:
            return None
        return _file(path, status) if status["type"] == "file" else None

    def is_folder(self, path: str) -> bool:
        return any(self._files(path))

    def _files(self, folder: str, start: str = "") -> Iterator[File]:
        """It need not list the files whose path below the folder has another start."""
        prefix = self._key(folder).rstrip("/") + "/"
        with contextlib.suppress(FileNotFoundError):
            for key, status in self._client.find(prefix, prefix=start, detail=True).items():
                if key.startswith(prefix) and not key.endswith("/") and status["type"] == "file":
                    yield _file(f"{folder}/{key.removeprefix(prefix)}", status)

    def walk(self, folder: str, hidden: bool = True, watch: Watcher | None = None) -> Iterator[File]:
        for file in self._files(folder):
            if watch:
                watch(file)
            if hidden or not any(map(is_hidden, file.path[len(folder) + 1 :].split("/"))):
                yield file

    def glob(self, folder: str, pattern: str, watch: Watcher | None = None) -> Iterator[GlobMatch]:
        patterns = pattern.split("/")
        matches = defaultdict(list)
        for file in self._files(folder, start=WILDCARD.split(patterns[0])[0]):
            if watch:
                watch(file)
            if names := _matching_prefix(file.path[len(folder) + 1 :].split("/"), patterns):
                matches["/".join([folder, *names])].append(file)
        return (GlobMatch(path, files) for path, files in matches.items())

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        _for_each_file(self._move_file, sources, targets)

    def _move_file(self, source: str, target: str) -> None:
        self._client.cp_file(self._key(source), self._key(target))
        self._delete_file(source)

    def delete(self, paths: Sequence[str]) -> None:
        _for_each_file(self._delete_file, paths)

    def _delete_file(self, path: str) -> None:
        self._client.rm_file(self._key(path))

    def delete_folder(self, folder: str) -> None:
        self.delete([file.path for file in self.walk(folder)])


class Hdfs(ObjectStore):
    """WebHDFS, which has real folders and renames."""

    def __init__(self, client: Any, urls_name_a_host: bool) -> None:
        super().__init__(client)
        self._urls_name_a_host = urls_name_a_host

    def _key(self, path: str) -> str:
        key = super()._key(path)
        return "/" + (key.partition("/")[2] if self._urls_name_a_host else key)

    def is_folder(self, path: str) -> bool:
        return self.size(path) is None and bool(self._client.exists(self._key(path)))

    def _fetch(self, path: str, offset: int, size: int) -> bytes:
        data: bytes = self._client._call("OPEN", path=self._key(path), offset=offset, length=size).content
        return data

    def _files(self, folder: str, start: str = "") -> Iterator[File]:
        """Lists folder by folder, since fsspec's `find` would pass over a folder that it may not read."""
        try:
            listing = self._client.ls(self._key(folder), detail=True)
        except FileNotFoundError:
            return
        for status in listing:
            if not status["pathSuffix"].startswith(start):
                continue
            path = f"{folder}/{status['pathSuffix']}"
            if status["type"] == "directory":
                yield from self._files(path)
            elif status["pathSuffix"]:  # A file lists itself, with no name.
                yield _file(path, status)

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for folder in {target.rpartition("/")[0] for target in targets}:
            self._client.mkdir(self._key(folder))
        super().move(sources, targets)

    def _move_file(self, source: str, target: str) -> None:
        # Deleting the target first could delete what a second attempt has just moved there.
        keys = {"path": self._key(source), "destination": self._key(target)}
        answer = self._client._call("RENAME", "put", renameoptions="OVERWRITE", **keys)
        if answer.content and not answer.json()["boolean"] and self.size(source) is not None:
            self._delete_file(target)  # An HttpFS gateway ignores that option.
            self._client.mv(*keys.values())

    def delete_folder(self, folder: str) -> None:
        self._client.rm(self._key(folder), recursive=True)


class _CheckedReader(io.RawIOBase):
    """An answer of the wrong length must not pass for data, or for the end of the file."""

    def __init__(self, file: Any, path: str) -> None:
        self._file = file
        self._path = path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readall(self) -> bytes:
        return self._read(self._file.size)

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read(self, most: int) -> bytes:
        expected = max(min(most, self._file.size - self._file.tell()), 0)
        return _checked(self._file.read(expected), expected, self._path)


def _checked(data: bytes, expected: int, path: str) -> bytes:
    if len(data) != expected:
        raise OSError(f"{path} gave {len(data):,} bytes where {expected:,} were due. It may have changed.")
    return data


def _file(path: str, status: dict[str, Any]) -> File:
    version = next((status[name] for name in ("generation", "ETag", "modificationTime") if status.get(name)), "")
    return File(path, int(status["size"]), str(version).strip('"'))


def _for_each_file(action: Callable[..., None], *paths: Sequence[str]) -> None:
    def act(*arguments: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            action(*arguments)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(act, *paths))


def _matching_prefix(names: list[str], patterns: list[str]) -> tuple[str, ...] | None:
    """Returns the leading names of a path that the patterns match, one each, or any number for `**`."""
    if not patterns:
        return ()
    is_recursive = patterns[0] == "**" and len(patterns) > 1
    if is_recursive:
        prefix = _matching_prefix(names, patterns[1:])
        if prefix:
            return prefix
    if not names or not fnmatchcase(names[0], patterns[0]):
        return None
    rest = _matching_prefix(names[1:], patterns if is_recursive else patterns[1:])
    return None if rest is None else (names[0], *rest)
