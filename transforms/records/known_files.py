"""Knowing a log again without reading all of it, after it has been renamed, appended to, packed or unpacked."""

import hashlib
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from itertools import repeat
from typing import NamedTuple

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.text import archive_codec, unpacked_pieces
from beam_pipeline.transforms.storage.model import File

OPENING_BYTES = 1 << 12
_END_BYTES = 1 << 17
_PREFIX_BYTES = [1 << power for power in range(5, 12)]
DIGEST_LENGTH = 32
NO_HALF_LINE = -1
FORGOTTEN = "…"  # `forget` puts it in place of a name.
PartitionFields = Callable[[File], tuple[str, ...]]  # It gives the fields that a file takes from its folders.
THREADS = 16  # A plan makes many small reads.


class InputFingerprint(NamedTuple):
    """Bytes that a run has counted. In version 2 of the state, all but `packed` is about the unpacked content."""

    path: str
    size: int
    opening: str  # A hash of the first bytes, to look it up by.
    ends: str  # A hash of more of them, and of the last.
    start: int = 0  # What is before it was counted by an earlier run.
    packed: str = ""  # For an archive, `ends` of its own bytes, which spares unpacking it again.
    prefixes: str = ""  # Hashes of a few shorter openings.
    period: str = ""  # The run's period, if it left out any records for being outside it.
    half_line: int | None = None  # Where a last line without a line break starts. Older state does not say.
    partition_fields: str = ""  # The fields that folders of its path gave, joined by slashes.
    partitioned_ends: str = ""  # A hash of `ends` and of those fields' values.

    def in_partition(self, fields: Sequence[str]) -> "InputFingerprint":
        if not fields:
            return self
        values = repr([self.ends, *folder_values(self.path, fields).values()])
        return self._replace(partition_fields="/".join(fields), partitioned_ends=_digest(values.encode()))

    @property
    def log(self) -> str:
        """The name under which the state keeps its half line."""
        return self.partitioned_ends or self.ends

    def is_apart_from(self, path: str, fields: Iterable[str]) -> bool:
        """Says whether a file lies in another partition, by a field that either uses. Equal bytes then both count."""
        in_use = [field for field in (*self.partition_fields.split("/"), *fields) if field]
        return are_apart(self.path, path, in_use, may_be_one_path)

    def identity(self, partition_fields: Sequence[str]) -> tuple[object, ...]:
        return self.ends, self.start, self.size, self.period, *folder_values(self.path, partition_fields).items()

    def may_overlap(self, other: "InputFingerprint") -> bool:
        """Says whether they are the same log, or seem to be that log at two lengths."""
        if max(self.start, other.start) >= min(self.size, other.size):
            return False
        if self.size == other.size:
            return self.ends == other.ends
        if min(self.size, other.size) >= OPENING_BYTES:
            return self.opening == other.opening
        shorter, longer = sorted([self.prefixes, other.prefixes], key=len)
        return bool(shorter) and longer.startswith(shorter) and may_be_one_path(self.path, other.path)


class Fingerprinter:
    """The first and the last bytes of all that it is given."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.size = 0
        self.head = b""
        self._tail = b""
        for piece in pieces:
            self.add(piece)

    @classmethod
    def of_file(cls, path: str, size: int) -> "Fingerprinter":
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
        self.head += piece[: _END_BYTES - len(self.head)]
        self._tail = (self._tail + piece[-_END_BYTES:])[-_END_BYTES:]

    @property
    def last_byte(self) -> bytes:
        return self._tail[-1:]

    @property
    def digest(self) -> str:
        return _digest(self.head + self._tail)

    def counted(self, path: str, start: int = 0, packed: str = "") -> InputFingerprint:
        prefixes = "".join(f"{zlib.crc32(self.head[:size]):08x}" for size in _PREFIX_BYTES if size <= self.size)
        return InputFingerprint(
            path, self.size, _digest(self.head[:OPENING_BYTES]), self.digest, start, packed, prefixes
        )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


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

    def ends(self, size: int = 1 << 62) -> Fingerprinter:
        """Reads the ends of at most the first `size` bytes of the content."""
        return (
            Fingerprinter(self._pieces(size))
            if self.codec
            else Fingerprinter.of_file(self.file.path, min(size, self.file.size))
        )

    def has_line_break_before(self, offset: int) -> bool:
        return self.ends(offset).last_byte in (b"\n", b"\r")

    def next_line_start(self, offset: int) -> int:
        """Gives the offset after the first line break from `offset` on, or else the content's size."""
        position = 0
        for piece in self._pieces(sys.maxsize):
            if line_break := re.compile(b"[\r\n]").search(piece, max(offset - position, 0)):
                return position + line_break.end()
            position += len(piece)
        return position

    def is_longer_than(self, size: int) -> bool:
        return self.ends(size + 1).size > size if self.codec else self.file.size > size


def contents_of(files: Sequence[File]) -> list[Content]:
    with ThreadPoolExecutor(THREADS if any(storage.is_remote(file.path) for file in files) else 1) as pool:
        # A thread does not inherit the job's storage settings by itself.
        return list(pool.map(Context.run, [copy_context() for _ in files], repeat(Content), files))


def _partition_of(path: str, fields: Sequence[str]) -> tuple[str, ...]:
    return tuple(value or "" for value in folder_values(path, fields).values())


def _by_partition(entries: Iterable[InputFingerprint], fields: Sequence[str]) -> dict[object, list[InputFingerprint]]:
    """Thousands of partitions may hold equal files. Those whose paths do not say their partition are under None."""
    groups: dict[object, list[InputFingerprint]] = defaultdict(list)
    for entry in entries:
        values = _partition_of(entry.path, fields)
        groups[values if len(values) == len(fields) and FORGOTTEN not in "".join(values) else None].append(entry)
    return groups


class KnownFiles:
    def __init__(self, counted: Iterable[InputFingerprint], partition_fields: PartitionFields) -> None:
        self._partition_fields = partition_fields
        self._by_partition: dict[object, dict[object, list[InputFingerprint]]] = {}
        self._by_opening: defaultdict[str, list[InputFingerprint]] = defaultdict(list)
        for entry in sorted(counted, key=lambda entry: -entry.size):
            self._by_opening[entry.opening].append(entry)
        sizes = {min(entry.size, OPENING_BYTES) for entries in self._by_opening.values() for entry in entries}
        self._opening_sizes = sorted(sizes, reverse=True)

    def _starting_like(self, opening: bytes, file: File) -> list[InputFingerprint]:
        digests = (_digest(opening[:size]) for size in self._opening_sizes if size <= len(opening))
        return [entry for digest in digests for entry in self._in_partition_of(file, digest)]

    def _in_partition_of(self, file: File, opening: str) -> Iterator[InputFingerprint]:
        """Yields the entries with that opening, the longest first, but not those of other partitions."""
        entries = self._by_opening.get(opening)
        if not entries:
            return
        fields = self._partition_fields(file)
        if fields:
            if (opening, fields) not in self._by_partition:
                self._by_partition[opening, fields] = _by_partition(entries, fields)
            groups = self._by_partition[opening, fields]
            own = groups.get(_partition_of(file.path, fields), [])
            entries = sorted([*own, *groups.get(None, [])], key=lambda entry: -entry.size)
        yield from (entry for entry in entries if not entry.is_apart_from(file.path, fields))

    def longer_than(self, content: Content) -> InputFingerprint | None:
        """Returns a counted log of another path that seems to start with all of this content."""
        if len(content.opening) < OPENING_BYTES:
            return None
        longest = next(self._in_partition_of(content.file, _digest(content.opening)), None)
        if not longest or longest.path == content.file.path or content.is_longer_than(longest.size - 1):
            return None
        return longest

    def find(self, content: Content) -> tuple[InputFingerprint | None, bool]:
        """Returns the longest counted content that this one starts with, if any, and whether this one has more."""
        file = content.file
        alike = self._starting_like(content.opening, file)
        if content.codec:
            packed = Fingerprinter.of_file(file.path, file.size).digest if alike else None
            same = next((entry for entry in alike if entry.packed == packed), None)
            if same:
                return same, False
            # Version 1 knew an archive by its own bytes.
            for earlier in self._starting_like(content.stored_opening, file):
                if earlier.size <= file.size and Fingerprinter.of_file(file.path, earlier.size).digest == earlier.ends:
                    return earlier._replace(packed=earlier.ends), file.size > earlier.size
        for earlier in alike:
            ends = content.ends(earlier.size)
            if ends.size == earlier.size and ends.digest == earlier.ends:
                return earlier, content.is_longer_than(earlier.size)
        return None, False


def repeated(
    contents: Sequence[Content], may_repeat: Callable[[Content, Content], bool], partition_fields: PartitionFields
) -> dict[str, str]:
    """Maps the path of each file that is all or the start of another to the path of that other, in its partition.

    `may_repeat` has the last word on each such pair.
    """
    if not any("=" in content.file.path for content in contents):
        return _repeated(contents, may_repeat)
    # A file is opened to learn its partition only if its bytes are like another's.
    alike = {path for pair in _repeated(contents, lambda part, whole: True).items() for path in pair}
    partitions = defaultdict(list)
    for content in contents:
        file = content.file
        if file.path in alike:
            partitions[tuple(folder_values(file.path, partition_fields(file)).items())].append(content)
    return {path: other for group in partitions.values() for path, other in _repeated(group, may_repeat).items()}


def _repeated(contents: Sequence[Content], may_repeat: Callable[[Content, Content], bool]) -> dict[str, str]:
    sharing = Counter(content.opening for content in contents)
    entries = []
    for number, content in enumerate(contents):
        head, size = content.opening, len(content.opening)
        if size == OPENING_BYTES and sharing[head] > 1:
            ends = content.ends()
            head, size = ends.head, ends.size
        if size:
            entries.append((head, size, not content.codec, -number, content))
    # In this order a file comes just before those that start with it. Of equals, the first plain one is kept.
    entries.sort(key=lambda entry: entry[:4])
    copies = {}
    for place, (head, size, _, _, content) in enumerate(entries):
        for later in range(place + 1, len(entries)):
            other_head, *_, other = entries[later]
            if not other_head.startswith(head):
                break
            if size == len(head) or content.ends().digest == other.ends(size).digest:
                if may_repeat(content, other):
                    copies[content.file.path] = other.file.path
                break
    return copies


def may_be_one_path(path: str, other: str) -> bool:
    """Compares two paths, from either of which `forget` may have taken names."""
    if FORGOTTEN not in path + other:
        return path == other
    if FORGOTTEN in path and FORGOTTEN in other:
        starts = sorted([path.partition(FORGOTTEN)[0], other.partition(FORGOTTEN)[0]], key=len)
        endings = sorted([path.rpartition(FORGOTTEN)[2], other.rpartition(FORGOTTEN)[2]], key=len)
        return starts[1].startswith(starts[0]) and endings[1].endswith(endings[0])
    masked, whole = (path, other) if FORGOTTEN in path else (other, path)
    return bool(re.fullmatch(".+".join(map(re.escape, masked.split(FORGOTTEN))), whole))


def are_apart(path: str, other: str, fields: Iterable[str], is_same: Callable[[str, str], bool]) -> bool:
    """Says whether folders above both files give one of the fields, and give it different values."""
    others = folder_values(other, fields)
    return any(
        field in others and not is_same(value or "", others[field] or "")
        for field, value in folder_values(path, fields).items()
    )
