"""What a probe finds out about a file. It is decided once, and everything that reads the file follows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.records.fields import Sources


class Cut(NamedTuple):
    """The whole records in some bytes, as offsets."""

    starts: Array
    ends: Array
    rest: int  # The bytes from here on end no record yet.
    open_lists: int = 0  # In JSON, how many more lists have been opened between the records than closed.


class Framer(Protocol):
    """Finds where the records of a text start and end."""

    def cut(self, data: bytes, is_final: bool) -> Cut:
        """The data starts with a record. Final data is the last of the file, and ends with a line break."""

    def next_start(self, chunks: Iterator[bytes]) -> int | None:
        """Gives the offset of a byte after the first at which a record surely starts, whatever came before the chunks.

        That is their size if no record starts in them, and None if only reading the file from its top can tell.
        """


class Framing(NamedTuple):
    """How a text file's bytes become records. Its positions are offsets in the unpacked bytes."""

    framer: Framer
    codec: str | None
    encoding: str
    start: int  # The size of the byte-order mark.
    breaks_are_returns: bool  # Whether lines end with a carriage return alone, as on the classic Mac.
    is_stored_as_read: bool  # Whether positions are offsets in the stored file too.
    is_sequential: bool = False  # Whether a record can be read only after all those before it.
    can_grow: bool = True  # Whether the file can be read up to an offset, and later on from there.


@dataclass(frozen=True)
class Layout:
    """Small files that have equal layouts are read as one, so a layout says nothing of a file's name or size."""

    format: str  # A key of `FORMATS` or of `CONTAINERS`.
    sources: Sources
    framing: Framing | None = None  # Only text has one.
    details: Any = None  # Whatever else the format's `read` needs, such as the places of the columns.
    columns: tuple[str, ...] = ()  # The names of the file's columns, for messages.
    can_be_cut: bool = False  # Whether the file can be read in pieces, which may start at any offset.
    can_be_joined: bool = False  # Whether several such files, end to end, give the rows that each gives alone.
    block_offsets: tuple[int, ...] = ()  # If a file has only a few large blocks, it is best cut at these.
    has_keys: bool = False  # Whether each record has a column `key`, which is its id unless another is named.
    notes: tuple[str, ...] = ()
