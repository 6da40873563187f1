"""Making sure that a file is still the one that the run planned to read. Logs are rotated every night."""

import contextlib
import os
import zlib
from collections.abc import Iterator

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.model import File

_END_BYTES = 1 << 12
_HADOOP_MAGIC = b"crc\0"
_CHUNKS_PER_READ = 1 << 12


def pinned(file: File) -> File:
    """Adds a checksum of its ends to a local file. It may be appended to, and only its content can then show that its
    first part is unchanged.
    """
    if storage.is_remote(file.path):
        return file
    try:
        with open(file.path, "rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            ends = _ends(stream.fileno(), status.st_size)
            return file._replace(size=status.st_size, version=str(status.st_mtime_ns), ends=ends)
    except FileNotFoundError:
        raise changed(file) from None


def _ends(descriptor: int, size: int) -> int:
    head = os.pread(descriptor, min(size, _END_BYTES), 0)
    tail = os.pread(descriptor, _END_BYTES, size - _END_BYTES) if size > _END_BYTES else b""
    return zlib.crc32(tail, zlib.crc32(head))


def has_grown(file: File) -> bool:
    """Returns True if the file was appended to, and False if it is as planned. It raises for any other change."""
    if file.ends is None:
        now = storage.file_system(file.path).status(file.path)
        if now and (now.size, now.version) == (file.size, file.version):
            return False
        raise changed(file)
    with contextlib.suppress(FileNotFoundError), open(file.path, "rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        is_untouched = (status.st_size, str(status.st_mtime_ns)) == (file.size, file.version)
        if (is_untouched or status.st_size > file.size) and _ends(stream.fileno(), file.size) == file.ends:
            return not is_untouched
    raise changed(file)


def changed(file: File) -> PipelineError:
    return PipelineError(
        f"{file.path} changed while the job ran. Run again, on files that are no longer being rotated or rewritten."
    )


@contextlib.contextmanager
def blaming_changes(file: File) -> Iterator[None]:
    """A file that changes under its reader may fail in any way, and the change is what the user must hear of."""
    try:
        yield
    except Exception:
        has_grown(file)
        raise


def hadoop_checksums_of(path: str) -> str | None:
    """Returns the path of the file `.NAME.crc` that Hadoop writes beside a local file, if there is one."""
    folder, _, name = path.rpartition("/")
    beside = f"{folder}/.{name}.crc"
    return beside if not storage.is_remote(path) and os.path.exists(beside) else None


def check_hadoop_checksums(file: File, start: int, end: int) -> None:
    path = hadoop_checksums_of(file.path)
    if not path:
        return
    with open(path, "rb") as sums, open(file.path, "rb") as stream:
        magic = sums.read(4)
        size = int.from_bytes(sums.read(4))
        if magic != _HADOOP_MAGIC or not 0 < size <= 1 << 16:
            return
        first = start // size
        last = (min(end, file.size) + size - 1) // size
        sums.seek(8 + 4 * first)
        stream.seek(size * first)
        for done in range(first, last, _CHUNKS_PER_READ):
            data = memoryview(stream.read(size * min(_CHUNKS_PER_READ, last - done)))
            computed = b"".join(zlib.crc32(data[at : at + size]).to_bytes(4) for at in range(0, len(data), size))
            if computed != sums.read(len(computed)):
                raise PipelineError(
                    f"{file.path} does not fit Hadoop's checksums in {path}. "
                    "It is damaged; or, if you edited it, delete those."
                )
