"""What local and remote storage have in common: a listed file, and the calls that every store offers."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple, Protocol

WILDCARD = re.compile(r"[*?\[]")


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


Watcher = Callable[[File], None]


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

        A remote store lists more than it yields, and shows all of that to `watch`. So it does for a glob.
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
