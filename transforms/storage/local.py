"""The local file system."""

import contextlib
import glob
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage import File, Match, Watcher, is_hidden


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
            entries = [entry for entry in listing if hidden or not is_hidden(entry.name)]
        for entry in entries:
            if not entry.is_dir():
                file = self.status(entry.path)
                if file:
                    yield file
                elif not hidden and os.path.lexists(entry.path):  # Otherwise it has just been moved.
                    raise PipelineError(
                        f"{entry.path} is a pipe, a device or a broken link. Move it out of the folder."
                    )
            elif not entry.is_symlink() or not _leads_back(entry.path, folder):
                yield from self.walk(entry.path, hidden)

    def glob(self, folder: str, pattern: str, watch: Watcher | None = None) -> Iterator[Match]:
        return (Match(os.path.join(folder, path)) for path in glob.iglob(pattern, root_dir=folder, recursive=True))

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
