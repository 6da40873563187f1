"""Knowing a log again after it has been renamed, appended to, packed or unpacked; and knowing a copy of one."""

import hashlib
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import cached_property
from itertools import repeat

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.masking import MASK
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.fingerprints import (
    OPENING_BYTES,
    Fingerprinter,
    InputFingerprint,
    digest_of,
    prefixes_of,
)
from beam_pipeline.transforms.records.read import FileTraits
from beam_pipeline.transforms.records.text import archive_codec, unpacked_pieces
from beam_pipeline.transforms.storage.model import File

TraitsOf = Callable[[File], FileTraits]  # It opens the file, so it is called only where bytes look alike.
_THREADS = 16  # A plan makes many small reads.


class FileContent:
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
        most = most if self.codec else min(most, self.file.size)
        with storage.open_file(self.file.path) as stream:
            for piece in unpacked_pieces(stream, self.file.path, self.codec):
                yield piece[:most]
                most -= len(piece)
                if most <= 0:
                    return

    @property
    def lead(self) -> int:
        """A checksum of the first two lines. A file can be a copy only of one that has the same."""
        return zlib.crc32(b"\n".join(self.opening.split(b"\n", 2)[:2]))

    @cached_property
    def packed(self) -> str:
        return Fingerprinter.of_ends(self.file.path, self.file.size).digest

    def ends(self, size: int = sys.maxsize) -> Fingerprinter:
        """Reads the ends of at most the first `size` bytes of the content."""
        if size <= len(self.opening) or len(self.opening) < OPENING_BYTES:
            return Fingerprinter([self.opening[:size]])
        if self.codec:
            return Fingerprinter(self._pieces(size))
        return Fingerprinter.of_ends(self.file.path, min(size, self.file.size))

    def checksum(self, size: int) -> int:
        """Reads all of the first `size` bytes."""
        pieces = [self.opening[:size]] if size <= len(self.opening) else self._pieces(size)
        return Fingerprinter(pieces).checksum or 0

    def is_longer_than(self, size: int) -> bool:
        return self.ends(size + 1).size > size if self.codec else self.file.size > size

    def has_line_break_at(self, offset: int) -> bool:
        """Says whether a line ends just before or just after that offset."""
        return any(self.ends(size).last_byte in (b"\n", b"\r") for size in (offset, offset + 1))

    def starts_with(self, counted: InputFingerprint) -> bool:
        """The ends rule most files out, and only then is all of it read."""
        ends = self.ends(counted.size)
        if (ends.size, ends.digest) != (counted.size, counted.ends):
            return False
        if counted.checksum in (None, ends.checksum):
            return True
        return ends.checksum is None and self.checksum(counted.size) == counted.checksum


def contents_of(files: Sequence[File]) -> list[FileContent]:
    if not any(storage.is_remote(file.path) for file in files):
        return list(map(FileContent, files))
    with ThreadPoolExecutor(_THREADS) as pool:
        # A thread does not inherit the job's storage settings by itself.
        return list(pool.map(Context.run, [copy_context() for _ in files], repeat(FileContent), files))


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def partition_of(path: str, fields: Iterable[str]) -> tuple[str, ...]:
    return tuple(value or "" for value in folder_values(path, fields).values())


def _by_partition(entries: Iterable[InputFingerprint], fields: Sequence[str]) -> dict[object, list[InputFingerprint]]:
    """Thousands of partitions may hold equal files. Those whose paths do not say their partition are under None."""
    groups: dict[object, list[InputFingerprint]] = defaultdict(list)
    for entry in entries:
        values = partition_of(entry.path, fields)
        groups[values if len(values) == len(fields) and MASK not in "".join(values) else None].append(entry)
    return groups


class KnownFiles:
    """Looks files up among those that have been counted."""

    def __init__(self, counted: Iterable[InputFingerprint], traits_of: TraitsOf) -> None:
        self._traits_of = traits_of
        self._by_partition: dict[object, dict[object, list[InputFingerprint]]] = {}
        self._by_opening: defaultdict[str, list[InputFingerprint]] = defaultdict(list)
        self._unchanged: dict[tuple[str, str], InputFingerprint] = {}
        sizes: defaultdict[str, set[int]] = defaultdict(set)
        for entry in sorted(counted, key=lambda entry: -entry.size):
            self._by_opening[entry.opening].append(entry)
            self._unchanged.setdefault((entry.path, entry.version), entry)
            sizes[entry.prefixes].add(min(entry.size, OPENING_BYTES))
        self._sizes_by_prefixes = {prefixes: sorted(some) for prefixes, some in sizes.items()}

    def unchanged(self, file: File) -> InputFingerprint | None:
        return self._unchanged.get((file.path, file.size_and_version))

    def find(self, content: FileContent) -> tuple[InputFingerprint | None, bool]:
        """Returns the longest counted content that this one starts with, if any, and whether this one has more."""
        file = content.file
        if same := self.unchanged(file):
            return same, False
        for earlier in self._starting_like(content.opening, file):
            if content.codec and earlier.version == file.size_and_version and earlier.packed == content.packed:
                return earlier, False
            if content.starts_with(earlier):
                return earlier, content.is_longer_than(earlier.size)
        # An archive may have been counted by its own bytes, which then stand in `ends`.
        for earlier in self._starting_like(content.stored_opening, file) if content.codec else ():
            if earlier.size <= file.size and Fingerprinter.of_ends(file.path, earlier.size).digest == earlier.ends:
                return earlier._replace(packed=earlier.ends), file.size > earlier.size
        return None, False

    def longer_than(self, content: FileContent) -> InputFingerprint | None:
        """Returns a counted log of another path that seems to start with all of this content."""
        if len(content.opening) < OPENING_BYTES:
            return None
        longest = next(self._in_partition_of(content.file, digest_of(content.opening)), None)
        if not longest or longest.path == content.file.path or content.is_longer_than(longest.size - 1):
            return None
        return longest

    def _starting_like(self, opening: bytes, file: File) -> Iterator[InputFingerprint]:
        """Yields the entries whose openings are a start of this one, the longest first."""
        yield from self._in_partition_of(file, digest_of(opening))
        prefixes = prefixes_of(opening)
        lists = (self._sizes_by_prefixes.get(prefixes[:length], ()) for length in range(0, len(prefixes) + 1, 8))
        digests = []
        running = hashlib.sha256()
        hashed = 0
        for size in sorted(size for sizes in lists for size in sizes if size < len(opening)):
            running.update(opening[hashed:size])
            hashed = size
            digests.append(running.hexdigest()[:32])
        for digest in reversed(digests):
            yield from self._in_partition_of(file, digest)

    def _in_partition_of(self, file: File, opening: str) -> Iterator[InputFingerprint]:
        """Yields the entries with that opening, the longest first, but not those of other partitions."""
        entries = self._by_opening.get(opening)
        if not entries:
            return
        fields = self._traits_of(file).partition_fields if "=" in file.path else ()
        if fields:
            if (opening, fields) not in self._by_partition:
                self._by_partition[opening, fields] = _by_partition(entries, fields)
            groups = self._by_partition[opening, fields]
            own = groups.get(partition_of(file.path, fields), [])
            entries = sorted([*own, *groups.get(None, [])], key=lambda entry: -entry.size)
        yield from (entry for entry in entries if not is_apart(entry, file.path, fields))


def copies_among(contents: Sequence[FileContent], traits_of: TraitsOf) -> dict[str, str]:
    """Maps the path of each file that holds only events of another to the path of that other, in its partition."""
    leads = Counter(content.lead for content in contents)
    groups = defaultdict(list)
    for content in contents:
        if content.opening and leads[content.lead] > 1:
            file = content.file
            fields = traits_of(file).partition_fields if "=" in file.path else ()
            groups[content.lead, *folder_values(file.path, fields).items()].append(content)
    return {path: other for group in groups.values() for path, other in _copies_in(group, traits_of).items()}


def _copies_in(contents: Sequence[FileContent], traits_of: TraitsOf) -> dict[str, str]:
    sharing = Counter(content.opening for content in contents)
    entries = []
    for content in sorted(contents, key=lambda content: content.file.path, reverse=True):
        head, size = content.opening, len(content.opening)
        if size == OPENING_BYTES and sharing[head] > 1:
            ends = content.ends()
            head, size = ends.head, ends.size
        entries.append((head, size, not content.codec, content))
    # In this order a file comes just before those that start with it. Of equals, the first plain one is kept.
    entries.sort(key=lambda entry: entry[:3])
    copies = {}
    for place, (head, size, _, content) in enumerate(entries):
        for later in range(place + 1, len(entries)):
            other_head, *_, other = entries[later]
            if not other_head.startswith(head):
                break
            if size == len(head) or content.ends().digest == other.ends(size).digest:
                if not _may_repeat(content, size, other, traits_of(other.file)):
                    break
                if size == len(head) or content.checksum(size) == other.checksum(size):
                    copies[content.file.path] = other.file.path
                    break
    return copies


def _may_repeat(part: FileContent, size: int, whole: FileContent, traits: FileTraits) -> bool:
    """Equal rows that have no times may well be different events, unless one file is plainly the other's archive."""
    is_all = not whole.is_longer_than(size)
    if not (traits.can_grow or (is_all and (part.codec or whole.codec))):
        return False
    is_archive = bool(part.codec) != bool(whole.codec)
    return traits.has_own_times or (is_archive and (is_all or folder_of(part.file.path) == folder_of(whole.file.path)))


def may_overlap(one: InputFingerprint, other: InputFingerprint) -> bool:
    """Says whether they are the same log, or seem to be that log at two lengths."""
    if is_apart(one, other.path, other.partition_fields.split("/")):
        return False
    if one.ends == other.packed or one.packed == other.ends:
        return True
    if max(one.start, other.start) >= min(one.size, other.size):
        return False
    if one.size == other.size:
        return one.ends == other.ends and len({one.checksum, other.checksum} - {None}) < 2
    if min(one.size, other.size) >= OPENING_BYTES:
        return one.opening == other.opening
    shorter, longer = sorted([one.prefixes, other.prefixes], key=len)
    return bool(shorter) and longer.startswith(shorter) and may_be_one_path(one.path, other.path)


def may_be_one_path(path: str, other: str) -> bool:
    """Compares two paths, from either of which names may have been taken."""
    if MASK not in path + other:
        return path == other
    if MASK in path and MASK in other:
        starts = sorted([path.partition(MASK)[0], other.partition(MASK)[0]], key=len)
        endings = sorted([path.rpartition(MASK)[2], other.rpartition(MASK)[2]], key=len)
        return starts[1].startswith(starts[0]) and endings[1].endswith(endings[0])
    masked, whole = (path, other) if MASK in path else (other, path)
    return bool(re.fullmatch(".+".join(map(re.escape, masked.split(MASK))), whole))


def is_apart(counted: InputFingerprint, path: str, fields: Iterable[str]) -> bool:
    """Says whether a file lies in another partition, by a field that either uses. Equal bytes then both count."""
    in_use = [field for field in (*counted.partition_fields.split("/"), *fields) if field]
    others = folder_values(path, in_use)
    return any(
        field in others and not may_be_one_path(value or "", others[field] or "")
        for field, value in folder_values(counted.path, in_use).items()
    )
