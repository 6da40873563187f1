"""Zip and tar archives. Each member is read as a file of its own, called ARCHIVE!MEMBER."""

import contextlib
import io
import lzma
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, cast

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats.base import Format, TextFormat, open_format, with_partitions
from beam_pipeline.transforms.records.rows import Fields, Rows
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES, archive_codec, unpacked_pieces
from beam_pipeline.transforms.records.workbooks import is_explorer_file
from beam_pipeline.transforms.records.zip_members import open_member
from beam_pipeline.transforms.storage import is_hidden

_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_ENCRYPTED = 1  # This is a bit of a zip member's flags.
DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    UnicodeError,
    RuntimeError,
)


def _is_skipped(name: str) -> bool:
    return is_explorer_file(name) or any(is_hidden(part) for part in name.split("/") if part not in (".", ".."))


class Archive(Format):
    holds_files = True

    def members(self) -> Iterator[tuple[str, IO[bytes]]]:
        raise NotImplementedError

    def can_be_cut(self) -> bool:
        return False

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        try:
            for name, stream in self.members():
                if not _is_skipped(name):
                    yield from self._read_member(f"{self.path}!{name}", stream)
        except DAMAGE as error:
            raise PipelineError(
                f"{self.path} cannot be read: it is cut short or corrupt ({type(error).__name__})."
            ) from error

    def _read_member(self, path: str, stream: IO[bytes]) -> Iterator[tuple[Rows, Fields]]:
        buffered = io.BufferedReader(_ForwardStream(iter(lambda: stream.read(CHUNK_BYTES), b"")), 1 << 16)
        member = open_format(cast(BinaryIO, buffered), path, self.spec)
        with contextlib.ExitStack() as stack:
            if member.head and not isinstance(member, TextFormat):  # Its reader must be able to seek.
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(buffered, copy)
                copy.seek(0)
                member = open_format(cast(BinaryIO, copy), path, self.spec)
            if isinstance(member, Archive) and not member.is_workbook():
                raise PipelineError(f"{path} is an archive inside an archive. Unpack the outer one.")
            self.has_keys = member.has_keys
            if member.head:
                yield from member.read(0, sys.maxsize)
            self.notes += member.notes

    def is_workbook(self) -> bool:
        return False

    def check_size(self, unpacked: int) -> None:
        position = self.stream.tell()
        size = self.stream.seek(0, io.SEEK_END)
        self.stream.seek(position)
        if unpacked > max(limits.ARCHIVE_BYTES, limits.ARCHIVE_GROWTH * size):
            raise PipelineError(
                f"{self.path} unpacks to more than the limit of {limits.ARCHIVE_BYTES >> 30} GiB and "
                f"{limits.ARCHIVE_GROWTH} times its own size. If you trust it, unpack it yourself."
            )


class Zip(Archive):
    def is_workbook(self) -> bool:
        try:
            return bool(_WORKBOOK_MEMBERS.intersection(zipfile.ZipFile(self.stream).namelist()))
        except DAMAGE:
            return False

    def read(self, start: int, end: int) -> Iterator[tuple[Rows, Fields]]:
        if not self.is_workbook():
            yield from super().read(start, end)
            return
        from beam_pipeline.transforms.records.formats.workbook import Workbook

        self.stream.seek(0)
        book = with_partitions(self.stream, self.path, self.spec, Workbook)
        yield from book.read(start, end)
        self.notes += book.notes

    def members(self) -> Iterator[tuple[str, IO[bytes]]]:
        with zipfile.ZipFile(self.stream) as archive:
            self.check_size(sum(member.file_size for member in archive.infolist()))
            # Even a member that is not read is opened: that compares its two headers, which have no checksum.
            for member in archive.infolist():
                if member.flag_bits & _ENCRYPTED:
                    raise PipelineError(f"{self.path} cannot be read: it is encrypted.")
                with open_member(archive, member, self.path) as stream:
                    yield member.filename, stream


class _CheckedHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        """Raises for a corrupt or missing header, which tarfile would take for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from error


class Tar(Archive):
    def members(self) -> Iterator[tuple[str, IO[bytes]]]:
        unpacked = io.BufferedReader(
            _ForwardStream(unpacked_pieces(self.stream, self.path, archive_codec(self.path, self.head)))
        )
        links: list[str] = []
        with tarfile.open(fileobj=unpacked, mode="r|", tarinfo=_CheckedHeader) as archive:
            for member in archive:
                self.check_size(member.offset_data + member.size)
                stream = archive.extractfile(member) if member.isfile() else None
                if stream:
                    yield member.name, stream
                elif (member.islnk() or member.issym()) and not _is_skipped(member.name):
                    links.append(self._checked_link(member))
            if links:
                self.notes.append(
                    f"Left out {len(links):,} link(s) in {self.path}, such as {links[0]}. "
                    "Each file that the archive holds counts once."
                )
            # Reading to the end also has the compression's checksum verified.
            while rest := archive.fileobj.read(CHUNK_BYTES):
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("data follows its end")

    def _checked_link(self, link: tarfile.TarInfo) -> str:
        """A tar holds a file's bytes once, under the first of its names, and is read only forwards."""
        if link.islnk() and _is_skipped(link.linkname):
            raise PipelineError(
                f"{self.path}!{link.name} is a hard link to {link.linkname}, which is skipped for its name. "
                "Unpack the archive, or make it again with tar --hard-dereference."
            )
        return link.name


class _ForwardStream(io.RawIOBase):
    """A stream that reads from pieces of bytes, and cannot seek."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._unread = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        self._position += size
        return size
