"""Files that hold other files: zip and tar archives, and workbooks. Each member is called CONTAINER!MEMBER."""

import contextlib
import csv
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any, BinaryIO, NamedTuple, cast

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import CHUNK_BYTES, OpenFile, archive_codec, unpacked_pieces
from beam_pipeline.transforms.records.workbooks import is_explorer_file, open_member, sheets_of
from beam_pipeline.transforms.storage.model import is_hidden

_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_ENCRYPTED = 1  # This is a bit of a zip member's flags.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    UnicodeError,
    RuntimeError,
)


class Member(NamedTuple):
    """A file inside another. It must be read before the next member is asked for."""

    file: OpenFile
    spec: InputSpec
    sheet: str | None = None  # The name of a workbook's sheet. A sheet that lacks the fields is left out.
    is_hidden: bool = False


def is_workbook(file: OpenFile) -> bool:
    """Says whether a zip archive is a workbook."""
    try:
        return bool(_WORKBOOK_MEMBERS.intersection(zipfile.ZipFile(file.stream).namelist()))
    except _DAMAGE:
        return False
    finally:
        file.stream.seek(0)


@contextlib.contextmanager
def naming_damaged_archive(file: OpenFile) -> Iterator[None]:
    """An archive's damage may show while any of its members is read."""
    try:
        yield
    except _DAMAGE as error:
        raise PipelineError(
            f"{file.path} cannot be read: it is cut short or corrupt ({type(error).__name__})."
        ) from error


@contextlib.contextmanager
def seekable(member: OpenFile) -> Iterator[OpenFile]:
    """Gives a copy of a member in a temporary file, for the formats that cannot be read only forwards."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(member.stream, copy)
        copy.seek(0)
        yield OpenFile(cast(BinaryIO, copy), member.path)


def zip_members(file: OpenFile, spec: InputSpec) -> Iterator[Member]:
    with zipfile.ZipFile(file.stream) as archive:
        _check_size(file, sum(member.file_size for member in archive.infolist()))
        # Even a member that is not read is opened: that compares its two headers, which have no checksum.
        for member in archive.infolist():
            if member.flag_bits & _ENCRYPTED:
                raise PipelineError(f"{file.path} cannot be read: it is encrypted.")
            with open_member(archive, member, file.path) as stream:
                if not _is_skipped(member.filename):
                    yield Member(_opened(stream, f"{file.path}!{member.filename}"), spec)


def tar_members(file: OpenFile, spec: InputSpec) -> Iterator[Member]:
    pieces = unpacked_pieces(file.stream, file.path, archive_codec(file.path, file.head))
    links: list[str] = []
    with tarfile.open(fileobj=io.BufferedReader(_ForwardStream(pieces)), mode="r|", tarinfo=_CheckedHeader) as archive:
        for member in archive:
            _check_size(file, member.offset_data + member.size)
            if _is_skipped(member.name):
                continue
            stream = archive.extractfile(member) if member.isfile() else None
            if stream:
                yield Member(_opened(stream, f"{file.path}!{member.name}"), spec)
            elif member.islnk() or member.issym():
                links.append(_checked_link(file, member))
        if links:
            file.notes.append(
                f"Left out {len(links):,} link(s) in {file.path}, such as {links[0]}. "
                "Each file that the archive holds counts once."
            )
        # Reading to the end also has the compression's checksum verified.
        while rest := archive.fileobj.read(CHUNK_BYTES):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data follows its end")


def workbook_members(file: OpenFile, spec: InputSpec) -> Iterator[Member]:
    """Turns each sheet into CSV, so that titles, headers and rejects are handled as there."""
    if is_explorer_file(file.path):
        return
    as_csv = replace(spec, input_format="csv", encoding="utf-8", delimiter=",", pattern=None, escape_char=None)
    hidden: list[str] = []
    for name, rows in sheets_of(file.stream, file.path, hidden.append):
        with tempfile.TemporaryFile() as saved:
            text = io.TextIOWrapper(saved, "utf-8", newline="")
            writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(map(_cell_text, cells) for cells in rows)
            text.detach().seek(0)
            yield Member(OpenFile(cast(BinaryIO, saved), f"{file.path}!{name}"), as_csv, name, name in hidden)


def _cell_text(cell: object) -> str:
    """A spreadsheet stores the user 1007 as 1007.0. Dates and times come out in ISO's form."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _is_skipped(name: str) -> bool:
    return is_explorer_file(name) or any(is_hidden(part) for part in name.split("/") if part not in (".", ".."))


def _opened(stream: IO[bytes], path: str) -> OpenFile:
    buffered = io.BufferedReader(_ForwardStream(iter(lambda: stream.read(CHUNK_BYTES), b"")), 1 << 16)
    return OpenFile(cast(BinaryIO, buffered), path)


def _check_size(file: OpenFile, unpacked: int) -> None:
    position = file.stream.tell()
    size = file.stream.seek(0, io.SEEK_END)
    file.stream.seek(position)
    if unpacked > max(limits.ARCHIVE_BYTES, limits.ARCHIVE_GROWTH * size):
        raise PipelineError(
            f"{file.path} unpacks to more than the limit of {limits.ARCHIVE_BYTES >> 30} GiB and "
            f"{limits.ARCHIVE_GROWTH} times its own size. If you trust it, unpack it yourself."
        )


def _checked_link(file: OpenFile, link: tarfile.TarInfo) -> str:
    """A tar holds a file's bytes once, under the first of its names, and is read only forwards."""
    if link.islnk() and _is_skipped(link.linkname):
        raise PipelineError(
            f"{file.path}!{link.name} is a hard link to {link.linkname}, which is skipped for its name. "
            "Unpack the archive, or make it again with tar --hard-dereference."
        )
    return link.name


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
