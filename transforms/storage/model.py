"""What local and remote storage have in common: the schemes, a listed file, and the calls that every store offers."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import BinaryIO, NamedTuple, Protocol

WILDCARD = re.compile(r"[*?\[]")
# Hadoop's names for Alibaba's OSS, Tencent's COS and Huawei's OBS, which all speak S3's protocol.
OTHER_CLOUDS = ("oss", "cosn", "obs")
S3_SCHEMES = ("s3", "s3a", *OTHER_CLOUDS)
_EXTRAS = {"gs": "gcp", "hdfs": "hadoop"} | dict.fromkeys(S3_SCHEMES, "aws")


def extra_for(path: str) -> str | None:
    """Names the extra of this package that opens a remote path, if there is one."""
    return _EXTRAS.get(path.partition("://")[0])


class File(NamedTuple):
    path: str
    size: int
    version: str = ""  # It differs once the file has been written to.
    ends: int | None = None  # A checksum of the first and last bytes of a local file that a run plans to read.
    number: int | None = None  # In an incremental run, its number in the ledger.

    @property
    def size_and_version(self) -> str:
        return f"{self.size}:{self.version}"


class GlobMatch(NamedTuple):
    """A file or folder that a glob has found."""

    path: str
    files: list[File] | None = None  # The file, or all below the folder, if the glob has listed them.


Watcher = Callable[[str], None]  # It is shown paths.


class FileSystem(Protocol):
    def open(self, path: str) -> BinaryIO: ...

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        """Returns that many bytes from the offset on, which the file must have. It reads nothing ahead."""

    def create(self, path: str) -> BinaryIO:
        """Replaces a file that is there, and makes the folders that are not."""

    def size(self, path: str) -> int | None:
        """Returns a file's size in bytes, or None if the path is not a file."""

    def status(self, path: str) -> File | None:
        """Returns a file's size and version, or None if the path is not a file."""

    def is_folder(self, path: str) -> bool: ...

    def walk(self, folder: str, hidden: bool = True, watch: Watcher | None = None) -> Iterator[File]:
        """Yields every file below the folder. Without `hidden`, it skips hidden files and folders.

        It shows `watch` the hidden paths that it passes, and perhaps others. A remote store does so for a glob too.
        """

    def glob(self, folder: str, pattern: str, watch: Watcher | None = None) -> Iterator[GlobMatch]:
        """Yields the files and folders whose path below the folder matches."""

    def move(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Each target is replaced in one step. A source that is gone is passed over: another attempt has moved it."""

    def delete(self, paths: Sequence[str]) -> None:
        """Deletes the files, and passes over any that is not there."""

    def delete_folder(self, folder: str) -> None: ...


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def matching_prefix(names: list[str], patterns: list[str]) -> tuple[str, ...] | None:
    """Returns the leading names of a path that the patterns match, one each, or any number for `**`."""
    if not patterns:
        return ()
    is_recursive = patterns[0] == "**" and len(patterns) > 1
    if is_recursive:
        prefix = matching_prefix(names, patterns[1:])
        if prefix:
            return prefix
    if not names or not fnmatchcase(names[0], patterns[0]):
        return None
    rest = matching_prefix(names[1:], patterns if is_recursive else patterns[1:])
    return None if rest is None else (names[0], *rest)
