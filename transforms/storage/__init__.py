"""Opening a path, local or remote, and the local file system. Local paths need no Beam."""

import contextlib
import glob
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.model import S3_SCHEMES, File, FileSystem, GlobMatch, Watcher, is_hidden

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_HDFS_ADDRESS = re.compile(r"(?is)hdfs:(?://([^/]*)|(?=/))(.*)")


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def absolute(path: str | os.PathLike[str]) -> str:
    """Returns a path that means the same to a worker as to the user. It does not end with a slash.

    Addresses are read as Hadoop reads them. So `hdfs:/logs` is `hdfs:///logs`, on the default cluster, and the word
    after two slashes names a cluster.
    """
    path = re.sub("^file:(//localhost(?=/)|//|(?=/))", "", os.fspath(path))
    if on_hdfs := _HDFS_ADDRESS.fullmatch(path):
        cluster, inner = on_hdfs.groups("")
        return f"hdfs://{cluster}" + posixpath.normpath("/" + inner.lstrip("/")).rstrip("/")
    return path.rstrip("/") if is_remote(path) else os.path.abspath(os.path.expanduser(path))


def without_alias(path: str) -> str:
    """Returns what all the addresses of one remote file have in common. It leaves out the name of an HDFS cluster."""
    scheme, _, rest = path.partition("://")
    if scheme == "hdfs":
        return "hdfs:///" + rest.partition("/")[2]
    return f"s3://{rest}" if scheme in S3_SCHEMES else path


def file_system(path: str) -> FileSystem:
    if is_remote(path):
        from beam_pipeline.transforms.storage.connecting import remote_file_system

        return remote_file_system(path)
    return LocalFileSystem()


def open_file(path: str) -> BinaryIO:
    return file_system(path).open(path)


def create_file(path: str) -> BinaryIO:
    return file_system(path).create(path)


def exists(path: str) -> bool:
    return file_system(path).size(path) is not None


def read_bytes(path: str) -> bytes:
    with open_file(path) as stream:
        return stream.read()


def write_bytes(path: str, data: bytes) -> None:
    with create_file(path) as stream:
        stream.write(data)


class LocalFileSystem:
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        with open(path, "rb") as stream:
            stream.seek(offset)
            return stream.read(size)

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "wb")

    def size(self, path: str) -> int | None:
        return os.path.getsize(path) if os.path.isfile(path) else None

    def status(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return File(path, status.st_size, str(status.st_mtime_ns)) if stat.S_ISREG(status.st_mode) else None

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def walk(self, folder: str, hidden: bool = True, watch: Watcher | None = None) -> Iterator[File]:
        # os.walk would pass over a folder that it cannot read.
        with os.scandir(folder) if os.path.isdir(folder) else contextlib.nullcontext(()) as listing:
            entries = list(listing)
        for entry in entries:
            if not hidden and is_hidden(entry.name):
                if watch:
                    watch(entry.path)
            elif not entry.is_dir():
                file = self.status(entry.path)
                if file:
                    yield file
                elif not hidden and os.path.lexists(entry.path):  # Otherwise it has just been moved.
                    raise PipelineError(
                        f"{entry.path} is a pipe, a device or a broken link. Move it out of the folder."
                    )
            elif not entry.is_symlink() or not _leads_back(entry.path, folder):
                yield from self.walk(entry.path, hidden, watch)

    def glob(self, folder: str, pattern: str, watch: Watcher | None = None) -> Iterator[GlobMatch]:
        return (GlobMatch(os.path.join(folder, path)) for path in glob.iglob(pattern, root_dir=folder, recursive=True))

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.replace(source, target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # A second attempt may be deleting it too, or still writing to it.


def _leads_back(link: str, folder: str) -> bool:
    return (os.path.realpath(folder) + os.sep).startswith(os.path.realpath(link) + os.sep)
