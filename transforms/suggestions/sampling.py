"""A sample of the records, and the phrases in it that no keyword accounts for."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, flat, mask_of, nested
from beam_pipeline.transforms.core.batches import FILE, LEFT_OUT, ROW_HASH, Context
from beam_pipeline.transforms.records.model import TAG_COLUMNS
from beam_pipeline.transforms.suggestions.phrases import phrases_in
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.non_utf8_escapes import LegacyEscapes

_WHOLE_INPUT_BYTES = 32 * limits.MIB
_LEAST_SAMPLE_BYTES = 12 * limits.MIB
_MOST_SAMPLE_BYTES = 64 * limits.MIB
_BYTES_HELD = 10 * limits.MIB  # Names that come again within so much are cut into phrases only once.
_FEWEST_RECORDS_CUT = 2000  # Compiling the patterns costs about as much as cutting this many.
_SAMPLED_COLUMNS = ("text", "matches", "user", ROW_HASH, FILE)
_MOST_BYTES_SHUFFLED = limits.MIB
_LONGEST_NAME_BYTES = 2048
EXAMPLE_CHARACTERS = 200
_KNOWN_TITLE_COVERAGE = 0.75
# An archive can hold far more than its size suggests. Past this many sightings, the sample is halved.
_MOST_SIGHTINGS = 2_000_000


def sampling_step(input_bytes: int) -> int:
    """Take one record in this many: every one of a small input, and 1% of a large one, within bounds."""
    if input_bytes <= _WHOLE_INPUT_BYTES:
        return 1
    fewest, most = (math.ceil(input_bytes / size) for size in (_MOST_SAMPLE_BYTES, _LEAST_SAMPLE_BYTES))
    return min(max(fewest, 100), most)


def _is_sampled(row_hashes: pa.Array, step: int) -> Array:
    is_sampled: Array = row_hashes.to_numpy() <= (2**63 - 1) // step
    return is_sampled


@dataclass
class Sightings:
    """The sample has one record in `step`. Each gives a row for every phrase that no keyword accounts for.

    The columns are `phrase`, its `level` in the path, and the record's row hash, `text` and any `user`. A record that
    is plainly of a known show also has that show's `title` and `category`, and gives one more row, with no phrase.
    """

    step: int = 1
    rows: int = 0
    # A runner copies what it shuffles several times. Each text stands in many rows, so the tables pack well.
    # Even so, a large one waits in a file, and only its path is here.
    packed: list[bytes | str] = field(default_factory=list)
    uncut: list[pa.RecordBatch] = field(default_factory=list)  # Sampled records that wait for more to join them.

    @classmethod
    def of(cls, table: pa.Table, step: int) -> "Sightings":
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        return cls(step, len(table), [bytes(sink.getvalue())])

    def add(self, other: "Sightings") -> None:
        self._add_rows(other)
        self.uncut = self.uncut + other.uncut
        self.cut_if_enough()

    def cut_if_enough(self) -> None:
        if sum(map(len, self.uncut)) >= _FEWEST_RECORDS_CUT:
            self.cut()

    def cut(self) -> None:
        """Cuts the waiting records into phrases. That may raise the step."""
        if self.uncut:
            records = pa.concat_batches(self.uncut)
            self.uncut = []
            sample = records.filter(_is_sampled(records[ROW_HASH], self.step))
            self._add_rows(Sightings.of(_sightings_in(sample), self.step))

    def _add_rows(self, other: "Sightings") -> None:
        step = max(self.step, other.step)
        mine = self.thinned(step)
        other = other.thinned(step)
        total = Sightings(step, mine.rows + other.rows, mine.packed + other.packed)
        while total.rows > _MOST_SIGHTINGS:
            total = total.thinned(2 * total.step)
        self.step = total.step
        self.rows = total.rows
        self.packed = total.packed

    def thinned(self, step: int) -> "Sightings":
        if step == self.step:
            return self
        parts = [Sightings.of(table.filter(_is_sampled(table[ROW_HASH], step)), step) for table in self._tables()]
        return Sightings(step, sum(part.rows for part in parts), [part.packed[0] for part in parts])

    def staged_if_large(self, staging: str) -> "Sightings":
        packed = list(self.packed)
        for index, data in enumerate(packed):
            if isinstance(data, bytes) and len(data) > _MOST_BYTES_SHUFFLED:
                packed[index] = path = f"{staging}/sightings-{uuid.uuid4().hex}"
                storage.write_bytes(path, data)
        return replace(self, packed=packed)

    def _tables(self) -> Iterator[pa.Table]:
        for packed in self.packed:
            yield pa.ipc.open_stream(storage.read_bytes(packed) if isinstance(packed, str) else packed).read_all()

    def table(self) -> pa.Table:
        """Its `text` is a dictionary column, so that sorting and filtering the rows copies no text."""
        self.cut()
        tables = []
        texts = []
        is_new = []
        for table in filter(len, self._tables()):
            text = flat(table["text"])
            is_new.append(np.append(True, mask_of(pc.not_equal(text[1:], text[:-1]))))
            texts.append(text.filter(is_new[-1]))
            tables.append(table.drop_columns("text"))
        if not tables:
            return pa.table({})
        numbers = np.cumsum(np.concatenate(is_new), dtype=np.int32) - 1
        text = pa.DictionaryArray.from_arrays(numbers, pa.concat_arrays(texts), safe=False)
        return pa.concat_tables(tables).combine_chunks().append_column("text", text)


class Sampler:
    """Collects Sightings from tagged batches. Its files go to the job's staging folder."""

    def __init__(self, staging: str, encoding: str = "utf-8") -> None:
        self._staging = staging
        self._escapes = LegacyEscapes(encoding)
        self._sightings = Sightings()
        self._size = 0

    def add(self, batch: pa.RecordBatch) -> None:
        context = Context.of(batch)
        step = sampling_step(context.all_input_bytes + context.kept_input_bytes)
        self._sightings.step = max(self._sightings.step, step)
        rows = np.flatnonzero(_is_sampled(batch[ROW_HASH], self._sightings.step))
        offsets = bytes_and_offsets(batch["text"])[1]
        rows = rows[offsets[rows + 1] - offsets[rows] <= _LONGEST_NAME_BYTES]
        if LEFT_OUT in batch.schema.names:
            rows = rows[mask_of(batch[LEFT_OUT].take(rows).is_null())]
        if not len(rows):
            return
        sample = batch.select([name for name in _SAMPLED_COLUMNS if name in batch.schema.names]).take(rows)
        # Beside a very long text, the matches are dictionary encoded.
        matches = sample["matches"].cast(TAG_COLUMNS["matches"])
        sample = sample.drop_columns("matches").append_column("matches", matches).replace_schema_metadata()
        sample = sample.set_column(
            sample.schema.get_field_index("text"), "text", self._escapes.decoded_all(sample["text"])
        )
        self._sightings.uncut.append(sample)
        self._size += sample.get_total_buffer_size()
        if self._size >= _BYTES_HELD:
            self._sightings.cut()
            self._size = 0

    def finish(self) -> list[Sightings]:
        self._sightings.cut_if_enough()
        return [self._sightings.staged_if_large(self._staging)]


def _sightings_in(sample: pa.RecordBatch) -> pa.Table:
    rows, levels, phrases, follow_episode = phrases_in(sample["text"])
    matches = sample["matches"]
    coverage = _coverage(rows, phrases, matches)
    is_tagged = matches.value_lengths().to_numpy() > 0
    best = np.zeros(len(sample))
    np.maximum.at(best, rows, coverage)
    # Where a keyword is only a part of a longer phrase, the name may be a sequel's or another show's.
    is_known = is_tagged & ((best == 0) | (best >= _KNOWN_TITLE_COVERAGE))
    has_folder = np.bincount(rows[~follow_episode], minlength=len(sample)) > 0
    kept = np.flatnonzero((coverage == 0) & ~(follow_episode & has_folder[rows]))
    known = np.flatnonzero(is_known)
    rows = np.concatenate([rows[kept], known])
    first_matches = matches.values.take(pa.array(matches.offsets.to_numpy()[rows], mask=~is_known[rows]))
    columns = {
        "phrase": pa.concat_arrays([phrases.take(kept), pa.nulls(len(known), pa.string())]),
        "level": np.append(levels[kept], np.zeros(len(known))).astype(np.int16),
        "text": pc.utf8_slice_codeunits(sample["text"].take(rows), 0, EXAMPLE_CHARACTERS),
        **{name: nested(first_matches, [name]) for name in ("title", "category")},
    }
    for name in (ROW_HASH, "user", FILE):
        if name in sample.schema.names:
            columns[name] = sample[name].take(rows)
    return pa.table(columns)


def _coverage(rows: Array, phrases: pa.Array, matches: pa.Array) -> Array:
    """Gives the share of each phrase that its record's keywords make up. An index letter or last number is no part."""
    offsets = matches.offsets.to_numpy() - matches.offsets[0].as_py()
    doubtful = np.flatnonzero(np.diff(offsets)[rows])
    keywords = keys_of(matches.flatten().field("keyword")).to_pylist()
    bounds = offsets.tolist()
    keys = keys_of(phrases.take(doubtful))
    lengths = pc.utf8_length(pc.replace_substring_regex(keys, r"^[a-z](\p{Han})|\d+$", r"\1")).to_pylist()
    shares = []
    for row, key, length in zip(rows[doubtful].tolist(), keys.to_pylist(), lengths, strict=True):
        matched = set(keywords[bounds[row] : bounds[row + 1]])
        covered = sum(len(keyword) for keyword in matched if keyword in key)
        shares.append(covered / max(length, 1))
    coverage = np.zeros(len(rows))
    coverage[doubtful] = shares
    return coverage
