"""A few examples of each keyword: the words round its matches in the records that have the lowest row hashes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, first_few, joined_pieces
from beam_pipeline.transforms.core.batches import FILE, ROW_HASH

EXAMPLES_KEPT = 3
EXCERPT = ("before", "match", "after")
_MARGIN = 60  # In characters.
_LONGEST_MATCH = 300  # In characters.
_PLACE = {"entry": pa.int32(), "row_hash": pa.int64(), "start": pa.int32()}
EXAMPLE_SCHEMA = pa.schema(_PLACE | dict.fromkeys(EXCERPT, pa.string()) | {FILE: pa.int32()})
_FEWEST_HELD = 1 << 10
_MATCHES_AT_ONCE = 1 << 18


class Examples:
    """The best examples of each entry. New ones wait until there are enough to be worth a sort."""

    def __init__(self) -> None:
        self._best = pa.RecordBatch.from_pylist([], EXAMPLE_SCHEMA)
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_rows = 0

    def offer(self, examples: pa.RecordBatch) -> None:
        self._waiting.append(examples)
        self._waiting_rows += len(examples)
        if self._waiting_rows > max(len(self._best) // 2, _FEWEST_HELD):
            self.best()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, other: "Examples") -> None:
        self.offer(other.best())

    def best(self) -> pa.RecordBatch:
        """Gives the examples by entry, each entry's best one first."""
        if self._waiting:
            offered = pa.concat_batches([self._best, *self._waiting])
            entries, row_hashes, starts = (offered[name].to_numpy() for name in ("entry", "row_hash", "start"))
            self._best = offered.take(_best_of(entries, row_hashes, starts))
            self._waiting = []
            self._waiting_rows = 0
        return self._best


class ExampleChooser:
    """Chooses examples among the matches of a job's batches. It copies only the few words of those that it chooses."""

    def __init__(self, entry_count: int, examples: Examples) -> None:
        self._examples = examples
        # A match whose merit is below its entry's bar cannot be among the best, and costs no more.
        self._bars = np.zeros(entry_count, np.uint16)

    def add(self, batch: pa.RecordBatch, rows: Array, entries: Array) -> None:
        """`rows` and `entries` have a value for each match of the batch."""
        matches = batch["matches"].flatten()
        row_hashes = batch[ROW_HASH].to_numpy()
        starts = matches.field("start").to_numpy()

        def best_among(some: Array) -> Array:
            return some.take(_best_of(entries.take(some), row_hashes.take(rows.take(some)), starts.take(some)))

        passed = np.flatnonzero(_merits(row_hashes).take(rows) >= self._bars.take(entries))
        if not len(passed):
            return
        shares = np.array_split(passed, len(passed) // _MATCHES_AT_ONCE + 1)
        chosen = best_among(np.concatenate(list(map(best_among, shares))))
        chosen_rows = rows.take(chosen)
        ends = matches.field("end").to_numpy()
        excerpts = _excerpts(batch["text"], chosen_rows, starts.take(chosen), ends.take(chosen))
        columns = [entries.take(chosen), row_hashes.take(chosen_rows), starts.take(chosen), *excerpts]
        columns.append(
            batch[FILE].take(chosen_rows) if FILE in batch.schema.names else pa.nulls(len(chosen), pa.int32())
        )
        offered = pa.record_batch(columns, EXAMPLE_SCHEMA)
        self._examples.offer(offered)
        self._raise_bars(offered if self._examples.has_waiting else self._examples.best())

    def _raise_bars(self, examples: pa.RecordBatch) -> None:
        """The examples are by entry, the best first. An entry that has all of its own gets the last one's merit."""
        entries = examples["entry"].to_numpy()
        others = EXAMPLES_KEPT - 1
        last = np.flatnonzero(entries[others:] == entries[:-others]) + others
        np.maximum.at(self._bars, entries.take(last), _merits(examples["row_hash"].to_numpy().take(last)))


def _merits(row_hashes: Array) -> Array:
    """Gives the top 16 of each hash's 63 bits, inverted, so that the lowest hash has the highest merit."""
    return ~(row_hashes >> 47).astype(np.uint16)


def _best_of(entries: Array, row_hashes: Array, starts: Array) -> Array:
    order = np.lexsort((starts, row_hashes))
    return order.take(first_few(entries.take(order), EXAMPLES_KEPT))


def _excerpts(texts: pa.Array, rows: Array, starts: Array, ends: Array) -> list[pa.Array]:
    """Gives the text before each match, the match, and the text after it. Each whole text is copied only once."""
    distinct_rows, text_ids = np.unique(rows, return_inverse=True)
    data, byte_offsets = bytes_and_offsets(texts.take(distinct_rows))
    is_first_byte = (data & 0xC0) != 0x80
    byte_of_character = np.flatnonzero(np.append(is_first_byte, True))
    character_offsets = np.searchsorted(byte_of_character, byte_offsets)
    text_starts = character_offsets.take(text_ids)
    lengths = np.diff(character_offsets).take(text_ids)

    def between(first: Array, last: Array) -> pa.Array:
        first_bytes = byte_of_character.take(text_starts + first)
        last_bytes = byte_of_character.take(text_starts + last)
        return joined_pieces(data.data, first_bytes, last_bytes, pa.string())

    def ellipsis_where(is_cut: Array) -> pa.Array:
        return pc.if_else(is_cut, "…", "")

    before = between(np.maximum(starts - _MARGIN, 0), starts)
    after = between(ends, np.minimum(ends + _MARGIN, lengths))
    return [
        pc.binary_join_element_wise(ellipsis_where(starts > _MARGIN), before, ""),
        between(starts, np.minimum(ends, starts + _LONGEST_MATCH)),
        pc.binary_join_element_wise(after, ellipsis_where(lengths > ends + _MARGIN), ""),
    ]
