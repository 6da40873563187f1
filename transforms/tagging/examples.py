"""A few examples of each keyword: the words round its matches in the records that have the lowest row hashes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, first_few, run_heads
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.core.spans import joined_pieces

EXAMPLES_KEPT = 3
EXCERPT = ("before", "match", "after")
_MARGIN = 60  # In characters.
_LONGEST_MATCH = 300  # In characters.
_SCHEMA = pa.schema(
    {"entry": pa.int32(), "row_hash": pa.int64(), "start": pa.int32()} | dict.fromkeys(EXCERPT, pa.string())
)
_FEWEST_HELD = 1 << 14


class Examples:
    """The best examples of each entry. As in `KeyCounts`, new ones wait until their number has doubled."""

    def __init__(self) -> None:
        self._best = pa.RecordBatch.from_pylist([], _SCHEMA)
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_rows = 0

    def offer(self, examples: pa.RecordBatch) -> None:
        self._waiting.append(examples)
        self._waiting_rows += len(examples)
        if self._waiting_rows > max(len(self._best), _FEWEST_HELD):
            self.best()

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
        # An entry's row here has the lowest row hashes so far. Most matches cannot beat the last, and cost no more.
        self._lowest = np.full((entry_count, EXAMPLES_KEPT), np.iinfo(np.int64).max)

    def add(self, batch: pa.RecordBatch, rows: Array, entries: Array) -> None:
        """`rows` and `entries` have a value for each match of the batch."""
        matches = batch["matches"].flatten()
        row_hashes = batch[ROW_HASH].to_numpy().take(rows)
        chosen = np.flatnonzero(row_hashes <= self._lowest[entries, -1])
        starts = matches.field("start").to_numpy()
        chosen = chosen.take(_best_of(entries.take(chosen), row_hashes.take(chosen), starts.take(chosen)))
        if not len(chosen):
            return
        self._note(entries.take(chosen), row_hashes.take(chosen))
        ends = matches.field("end").to_numpy()
        excerpts = _excerpts(batch["text"], rows.take(chosen), starts.take(chosen), ends.take(chosen))
        columns = [entries.take(chosen), row_hashes.take(chosen), starts.take(chosen), *excerpts]
        self._examples.offer(pa.record_batch(columns, _SCHEMA))

    def _note(self, entries: Array, row_hashes: Array) -> None:
        heads = run_heads(entries)
        counts = np.diff(heads, append=len(entries))
        new = np.full((len(heads), EXAMPLES_KEPT), np.iinfo(np.int64).max)
        new[np.arange(EXAMPLES_KEPT) < counts[:, None]] = row_hashes
        both = np.hstack([self._lowest[entries.take(heads)], new])
        self._lowest[entries.take(heads)] = np.sort(both)[:, :EXAMPLES_KEPT]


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
