"""Knowing a log again without reading all of it, after it has been renamed, appended to, packed or unpacked."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from itertools import repeat
from typing import NamedTuple

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.text.streams import archive_codec, unpacked_pieces
from beam_pipeline.transforms.storage import File

OPENING_BYTES = 1 << 12
_END_BYTES = 1 << 17
_PREFIX_BYTES = [1 << power for power in range(5, 12)]
THREADS = 16  # A plan makes many small reads.


class Counted(NamedTuple):
    """Bytes that a run has counted. In version 2 of the state, all but `packed` is about the unpacked content."""

    path: str
    size: int
    opening: str  # A hash of the first bytes, to look it up by.
    ends: str  # A hash of more of them, and of the last.
    start: int = 0  # What is before it was counted by an earlier run.
    packed: str = ""  # For an archive, `ends` of its own bytes, which spares unpacking it again.
    prefixes: str = ""  # Hashes of a few shorter openings.
    period: str = ""  # The run's period, if it left out any records for being outside it.

    @property
    def identity(self) -> tuple[str, int, int, str]:
        return self.ends, self.start, self.size, self.period

    def may_overlap(self, other: "Counted") -> bool:
        """Says whether they are the same log, or seem to be that log at two lengths."""
        if max(self.start, other.start) >= min(self.size, other.size):
            return False
        if self.size == other.size:
            return self.ends == other.ends
        if min(self.size, other.size) >= OPENING_BYTES:
            return self.opening == other.opening
        shorter, longer = sorted([self.prefixes, other.prefixes], key=len)
        return self.path == other.path and bool(shorter) and longer.startswith(shorter)


class Ends:
    """The first and the last bytes of all that it is given."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.size = 0
        self._head = b""
        self._tail = b""
        for piece in pieces:
            self.add(piece)

    @classmethod
    def of_file(cls, path: str, size: int) -> "Ends":
        """Reads the ends of a file's first `size` bytes."""
        ends = cls()
        system = storage.file_system(path)
        ends.add(system.read_range(path, 0, min(size, _END_BYTES)))
        if size > _END_BYTES:
            ends.size = size
            ends._tail = system.read_range(path, size - _END_BYTES, _END_BYTES)
        return ends

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self._head += piece[: _END_BYTES - len(self._head)]
        self._tail = (self._tail + piece[-_END_BYTES:])[-_END_BYTES:]

    @property
    def digest(self) -> str:
        return _digest(self._head + self._tail)

    def counted(self, path: str, start: int = 0, packed: str = "") -> Counted:
        prefixes = "".join(f"{zlib.crc32(self._head[:size]):08x}" for size in _PREFIX_BYTES if size <= self.size)
        return Counted(path, self.size, _digest(self._head[:OPENING_BYTES]), self.digest, start, packed, prefixes)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Content:
    """A file as its reader will see it: out of its archive, if it is in one."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.stored_opening = storage.file_system(file.path).read_range(file.path, 0, min(file.size, OPENING_BYTES))
        try:
            self.codec = archive_codec(file.path, self.stored_opening)
        except PipelineError:
            self.codec = None  # The reader says what is wrong with it.
        self.opening = b"".join(self._pieces(OPENING_BYTES)) if self.codec else self.stored_opening

    def _pieces(self, most: int) -> Iterator[bytes]:
        with storage.open_file(self.file.path) as stream:
            for piece in unpacked_pieces(stream, self.file.path, self.codec):
                yield piece[:most]
                most -= len(piece)
                if most <= 0:
                    return

    def ends(self, size: int = 1 << 62) -> Ends:
        """Reads the ends of at most the first `size` bytes of the content."""
        return Ends(self._pieces(size)) if self.codec else Ends.of_file(self.file.path, min(size, self.file.size))

    def is_longer_than(self, size: int) -> bool:
        return self.ends(size + 1).size > size if self.codec else self.file.size > size


def contents_of(files: Sequence[File]) -> list[Content]:
    with ThreadPoolExecutor(THREADS if any(storage.is_remote(file.path) for file in files) else 1) as pool:
        # A thread does not inherit the job's storage settings by itself.
        return list(pool.map(Context.run, [copy_context() for _ in files], repeat(Content), files))


class KnownFiles:
    def __init__(self, counted: Iterable[Counted]) -> None:
        self._by_opening: defaultdict[str, list[Counted]] = defaultdict(list)
        self._by_packed: dict[str, Counted] = {}
        for entry in sorted(counted, key=lambda entry: -entry.size):
            self._by_opening[entry.opening].append(entry)
            self._by_packed[entry.packed] = entry
        sizes = {min(entry.size, OPENING_BYTES) for entries in self._by_opening.values() for entry in entries}
        self._opening_sizes = sorted(sizes, reverse=True)

    def _starting_like(self, opening: bytes) -> list[Counted]:
        digests = (_digest(opening[:size]) for size in self._opening_sizes if size <= len(opening))
        return [entry for digest in digests for entry in self._by_opening.get(digest, ())]

    def find(self, content: Content) -> tuple[Counted | None, bool]:
        """Returns the longest counted content that this one starts with, if any, and whether this one has more."""
        file = content.file
        alike = self._starting_like(content.opening)
        if content.codec:
            same = self._by_packed.get(Ends.of_file(file.path, file.size).digest) if alike else None
            if same:
                return same, False
            for earlier in self._starting_like(content.stored_opening):  # Version 1 knew an archive by its own bytes.
                if earlier.size <= file.size and Ends.of_file(file.path, earlier.size).digest == earlier.ends:
                    return earlier._replace(packed=earlier.ends), file.size > earlier.size
        for earlier in alike:
            ends = content.ends(earlier.size)
            if ends.size == earlier.size and ends.digest == earlier.ends:
                return earlier, content.is_longer_than(earlier.size)
        return None, False


def packed_copies(contents: Sequence[Content]) -> dict[str, str]:
    """Maps the path of each archive that holds exactly what another file does to the path of that file."""
    by_opening: defaultdict[bytes, list[Content]] = defaultdict(list)
    for content in sorted(contents, key=lambda content: bool(content.codec)):
        by_opening[content.opening].append(content)
    copies = {}
    for opening, alike in by_opening.items():
        has_archive = alike[-1].codec  # The archives were sorted last.
        if not opening or len(alike) < 2 or not has_archive:
            continue
        originals: dict[tuple[int, str], str] = {}
        for content in alike:
            ends = content.ends()
            original = originals.setdefault((ends.size, ends.digest), content.file.path)
            if original != content.file.path and content.codec:
                copies[content.file.path] = original
    return copies
