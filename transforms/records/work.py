"""Sharing input out in even work items: large files are cut, and small ones packed together."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.text import ARCHIVE_EXTENSIONS
from beam_pipeline.transforms.storage.model import File

ITEM_BYTES = 128 * limits.MIB
_SMALLEST_ITEM_BYTES = 1 << 16
_ARCHIVE_GROWTH = 4
_OPENING_COST_BYTES = 1 << 14


class Piece(NamedTuple):
    """The records of a file that start between two offsets."""

    file: File
    start: int = 0
    end: int = sys.maxsize
    is_first: bool = True  # It is true for the first piece of its file in this run.
    layout: Layout | None = None  # A file that has been cut was probed then.


def _input_bytes(piece: Piece) -> int:
    return unpacked_size(piece.file._replace(size=max(min(piece.end, piece.file.size) - piece.start, 0)))


class Listing(NamedTuple):
    """All the input of a run."""

    files: list[File]
    workers: int
    columns: tuple[str, ...] = ()  # The columns that its records will have.
    starts: Mapping[str, int] = {}  # Where to go on, in files whose first bytes an earlier run has counted.
    notes: tuple[str, ...] = ()  # What the user should know of these files.

    @property
    def input_bytes(self) -> int:
        return sum(map(unpacked_size, self.files))


class WorkItem(NamedTuple):
    """What one worker reads in one go. With more than one `share` it is one file, still to be cut into that many."""

    number: int
    pieces: list[Piece]
    shares: int = 1
    columns: tuple[str, ...] = ()
    input_bytes: int = 0
    all_input_bytes: int = 0


def unpacked_size(file: File) -> int:
    """Estimates a file's size once it is decompressed. The estimate only sizes the work."""
    return file.size * (
        _ARCHIVE_GROWTH if file.path.lower().endswith((*ARCHIVE_EXTENSIONS, ".parquet", ".orc", ".avro")) else 1
    )


def work_items(listing: Listing) -> Iterator[WorkItem]:
    pieces = [Piece(file, listing.starts.get(file.path, 0)) for file in listing.files]
    number = 0
    all_bytes = sum(map(_input_bytes, pieces))
    for pack, shares in _packs(pieces, listing.workers):
        yield WorkItem(number, pack, shares, listing.columns, sum(map(_input_bytes, pack)), all_bytes)
        number += shares


def _packs(files: Sequence[Piece], workers: int) -> Iterator[tuple[list[Piece], int]]:
    """Yields groups of small files, and large files alone, each with the number of work items that it will make."""
    weights = [_input_bytes(file) + _OPENING_COST_BYTES for file in files]
    # The count is a multiple of the workers, since a local runner deals items out in turn.
    # Uneven files need finer items.
    count = workers * math.ceil(sum(weights) / workers / ITEM_BYTES)
    if len(files) > 1 and workers > 1:
        count = max(count, 4 * workers)
    target = max(math.ceil(sum(weights) / max(count, 1)), _SMALLEST_ITEM_BYTES)
    pack: list[Piece] = []
    pack_weight = 0
    for weight, file in zip(weights, files, strict=True):
        if weight > target:
            yield [file], math.ceil(weight / target)
            continue
        pack.append(file)
        pack_weight += weight
        if pack_weight + weight / 2 > target:
            yield pack, 1
            pack = []
            pack_weight = 0
    if pack:
        yield pack, 1


def cut(item: WorkItem, layout_of: Callable[[File], Layout] | None) -> Iterator[WorkItem]:
    """Yields the item's shares as items of their own. Without `layout_of`, a file may be cut at any offset."""
    if item.shares == 1:
        yield item
        return
    file, first, *_ = item.pieces[0]
    layout = layout_of(file) if layout_of else None
    cuts = [first + (file.size - first) * share // item.shares for share in range(1, item.shares)]
    if layout and not layout.can_be_cut:
        cuts = []
    elif layout and layout.block_offsets:  # Even cuts could leave every second piece empty, and a worker idle.
        cuts = [int(blocks[0]) for blocks in np.array_split(layout.block_offsets, item.shares)[1:] if len(blocks)]
    for number, (start, end) in enumerate(pairwise([first, *cuts, sys.maxsize]), item.number):
        piece = Piece(file, start, end, number == item.number, layout)
        yield item._replace(number=number, pieces=[piece], shares=1, input_bytes=_input_bytes(piece))
