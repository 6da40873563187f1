"""What the reader notes of each file's bytes as they pass, so that a later run can know the file again."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from zlib_ng import zlib_ng  # Its CRC-32 is that of zlib, and several times as fast.

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits

OPENING_BYTES = 1 << 12
END_BYTES = 1 << 17
_PREFIX_BYTES = [1 << power for power in range(5, 12)]
_POLYNOMIAL = 0xEDB88320  # That of CRC-32, with the highest power in the lowest bit.
_ONE = 1 << 31


class InputFingerprint(NamedTuple):
    """Bytes that a run has counted. All but `packed` and `version` is about the unpacked content."""

    path: str
    size: int
    opening: str  # A hash of the first bytes, to look it up by.
    ends: str  # A hash of more of them, and of the last.
    start: int = 0  # What is before it was counted by an earlier run.
    packed: str = ""  # For an archive, `ends` of its own bytes, which spares unpacking it again.
    prefixes: str = ""  # Hashes of a few shorter openings, of eight characters each.
    period: str = ""  # The run's period, if it left out any records for being outside it.
    partition_fields: str = ""  # The folders of its path that tell it from an equal file, joined by slashes.
    checksum: int | None = None  # The CRC-32 of all the content, if that is known.
    version: str = ""  # The stored file's size, and its time or version.
    reading: str = ""  # A hash of the flags that it was read with, if they are known.
    path_check: str = ""  # A short hash of its path, which still tells paths apart once names are taken out of them.
    number: int = -1  # In an incremental result, its number in the ledger.


class Fingerprinter:
    """The first and the last bytes of all that it is given, and the checksum of all."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.size = 0
        self.head = b""
        self.checksum: int | None = 0
        self._tail = b""
        for piece in pieces:
            self.add(piece)

    @classmethod
    def of_ends(cls, path: str, size: int) -> "Fingerprinter":
        """Reads only the ends of a file's first `size` bytes. Of a large file, the checksum then stays unknown."""
        system = storage.file_system(path)
        ends = cls([system.read_range(path, 0, min(size, END_BYTES))])
        if size > END_BYTES:
            ends.size = size
            ends.checksum = None
            ends._tail = system.read_range(path, size - END_BYTES, END_BYTES)
        return ends

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self.head += piece[: END_BYTES - len(self.head)]
        self.checksum = zlib_ng.crc32(piece, self.checksum or 0)
        self._tail = (self._tail + piece[-END_BYTES:])[-END_BYTES:]

    @property
    def last_byte(self) -> bytes:
        return self._tail[-1:]

    @property
    def digest(self) -> str:
        return digest_of(self.head + self._tail)

    def counted(self, path: str, start: int = 0, packed: str = "") -> InputFingerprint:
        opening = digest_of(self.head[:OPENING_BYTES])
        prefixes = prefixes_of(self.head)
        return InputFingerprint(path, self.size, opening, self.digest, start, packed, prefixes, checksum=self.checksum)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def prefixes_of(head: bytes) -> str:
    return "".join(f"{zlib_ng.crc32(head[:size]):08x}" for size in _PREFIX_BYTES if size <= len(head))


class RangeChecksum(NamedTuple):
    """The CRC-32 of some bytes of a file. Workers read a file in pieces, whose checksums are then joined."""

    path: str
    start: int
    size: int
    checksum: int

    def after(self, checksum: int) -> int:
        """Gives the checksum of some bytes followed by these. A CRC is a remainder, so it is shifted and added."""
        shift = _ONE >> 8  # Each byte multiplies by x to the power of 8.
        for bit in reversed(f"{self.size:b}"):
            if bit == "1":
                checksum = _product(checksum, shift)
            shift = _product(shift, shift)
        return checksum ^ self.checksum


def _product(left: int, right: int) -> int:
    """Multiplies two polynomials, modulo that of CRC-32."""
    product = 0
    for power in range(32):
        if left & (_ONE >> power):
            product ^= right
        right = (right >> 1) ^ (_POLYNOMIAL if right & 1 else 0)
    return product


class RangeWatcher:
    """Works out a `RangeChecksum` from the bytes that a reader shows it, and itself reads only those that are left."""

    def __init__(self, path: str, start: int, end: int) -> None:
        self._path = path
        self._start = self._next = start
        self._end = end
        self._checksum = 0

    def see(self, offset: int, data: bytes) -> None:
        if offset <= self._next < min(offset + len(data), self._end):
            new = memoryview(data)[self._next - offset : self._end - offset]
            self._checksum = zlib_ng.crc32(new, self._checksum)
            self._next += len(new)

    def finish(self) -> RangeChecksum:
        system = storage.file_system(self._path)
        for offset in range(self._next, self._end, 8 * limits.MIB):
            self.see(offset, system.read_range(self._path, offset, min(8 * limits.MIB, self._end - offset)))
        return RangeChecksum(self._path, self._start, self._end - self._start, self._checksum)
