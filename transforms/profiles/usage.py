"""From tagged records to counts: who had which keywords, and when."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import (
    Array,
    bytes_and_offsets,
    distinct_pairs,
    encode,
    filled,
    first_appearances,
    flat,
    lists_of,
    mask_of,
    nested,
    offsets_of,
)
from beam_pipeline.transforms.core.batches import ENTRIES, FILE, LEFT_OUT, Context
from beam_pipeline.transforms.core.queries import concat
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.profiles.counts import FIELDS, FILE_COLUMN, added_up, joined_sets
from beam_pipeline.transforms.records.model import TIME_TYPE, column_of, fields_of, plain_user, text_array
from beam_pipeline.transforms.records.rows import plain_users, trimmed_times
from beam_pipeline.transforms.records.times import DAY_FIRST, MONTH_FIRST, TimeParser
from beam_pipeline.transforms.tagging.tagger import TaggedRecord


def usage_of(element: Any) -> tuple[Any, Any, Any]:
    """Gives the user, the time and the matches of a TaggedRecord, or of a row of the user's own."""
    if type(element) is TaggedRecord:
        return plain_user(element.user), element.time, element.matches or ()
    fields = fields_of(element) if isinstance(element, dict) or hasattr(element, "_asdict") else vars(element)
    return plain_user(column_of(fields, "user")), fields.get("time"), column_of(fields, "matches")


def usage_batch(usages: Sequence[tuple[Any, ...]]) -> pa.RecordBatch:
    """Makes a batch that `UsageCounter` takes, from what `usage_of` gave for single records."""
    users, times, matches = zip(*usages, strict=True)
    all_matches = [match for of_record in matches for match in of_record]
    shows = [text_array([match.category for match in all_matches]), text_array([match.title for match in all_matches])]
    lists = lists_of(np.fromiter(map(len, matches), np.int64), pa.StructArray.from_arrays(shows, ["category", "title"]))
    if all(time is None or isinstance(time, datetime) for time in times):
        column = pa.array(times, TIME_TYPE, from_pandas=True)
    else:
        column = pa.array([None if time is None else str(time) for time in times], pa.string())
    columns = {"user": pa.array(users, pa.string()), "matches": lists, "time": column}
    return Context(gathered=True).stamp(pa.record_batch(columns))


class UsageCounter:
    """Counts tagged batches, whoever made them. It holds a few small columns of each, and adds them all up at once.

    Args:
        time_parser: Its time zone decides the days.
    """

    def __init__(self, time_parser: TimeParser) -> None:
        self.nbytes = 0
        self._time_parser = time_parser
        self._rows: list[pa.Table] = []
        self._keywords = [pa.array([], pa.string()).dictionary_encode()]  # The keyword of each match.

    def add(self, batch: pa.RecordBatch) -> None:
        matches = column_of(batch, "matches")
        columns = {"matches": filled(matches.value_lengths(), 0)}
        if "user" in batch.schema.names:
            columns["user"] = plain_users(batch["user"])
            if LEFT_OUT in batch.schema.names:  # With no user, a record counts in the totals and in no profile.
                columns["user"] = pc.if_else(batch[LEFT_OUT].is_null(), columns["user"], None)
        if "time" in batch.schema.names and batch["time"].null_count < len(batch):
            columns["time"] = with_instants(batch, self._time_parser)[0]["time"]
        if FILE in batch.schema.names:
            columns[FILE_COLUMN] = batch[FILE]
        self._rows.append(pa.table(columns))
        self.nbytes += self._rows[-1].nbytes
        if columns["matches"].to_numpy().any():
            entries = batch[ENTRIES].flatten() if ENTRIES in batch.schema.names else None
            self._keywords.append(_keywords_of(matches.flatten(), entries))
            self.nbytes += self._keywords[-1].nbytes

    def finish(self) -> list[pa.RecordBatch]:
        """Gives one table of counts. The records that have no user are in it too."""
        rows = pa.concat_tables(self._rows, promote_options="default")
        self._rows.clear()
        match_counts = flat(rows["matches"]).to_numpy()
        tagged = np.flatnonzero(match_counts)
        keywords = concat([pa.record_batch({"keyword": some}) for some in self._keywords])["keyword"]
        tagged_sets = _sets_of(keywords, match_counts.take(tagged))
        sets = pa.concat_arrays([pa.array([""]), tagged_sets.dictionary])
        users = _encoded_users(rows["user"] if "user" in rows.column_names else pa.nulls(len(rows), pa.string()))
        rows = rows.select([name for name in ("time", FILE_COLUMN) if name in rows.column_names])
        set_ids = np.zeros(len(users), np.int32)
        set_ids[tagged] = tagged_sets.indices.to_numpy() + 1
        if rows.num_columns:
            records = np.ones(len(users), np.int64)
        else:
            users, set_ids, records = _with_untagged_added_up(users, set_ids)
        columns = {"user": users, "keywords": pa.DictionaryArray.from_arrays(set_ids, sets, safe=False)}
        columns["records"] = records
        if "time" in rows.column_names:
            times = flat(rows["time"])
            days = self._time_parser.days(filled(times, 0)).astype(np.int32)
            columns["day"] = pa.array(days, pa.date32(), mask=mask_of(times.is_null()) if times.null_count else None)
            columns["first_seen"] = columns["last_seen"] = times
        if FILE_COLUMN in rows.column_names:
            columns[FILE_COLUMN] = flat(rows[FILE_COLUMN])
        return [added_up(pa.record_batch(columns))]


def _encoded_users(users: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """An empty text is no user."""
    encoded = flat(users).dictionary_encode()
    empty = encoded.dictionary.index("").as_py()
    return encoded if empty < 0 else pc.if_else(pc.equal(encoded.indices, empty), None, encoded)


def _with_untagged_added_up(users: pa.DictionaryArray, set_ids: Array) -> tuple[pa.DictionaryArray, Array, Array]:
    """Gives the users, sets and numbers of records of fewer rows: one for all the untagged records of a user.

    Most records are untagged. If no day or file tells them apart, they can be counted with no sort.
    """
    no_user = len(users.dictionary)
    user_ids = filled(users.indices, no_user).to_numpy()
    tagged = np.flatnonzero(set_ids)
    untagged_counts = np.bincount(user_ids[set_ids == 0])
    with_untagged = np.flatnonzero(untagged_counts).astype(np.int32)
    user_ids = np.append(with_untagged, user_ids.take(tagged))
    return (
        pa.DictionaryArray.from_arrays(pa.array(user_ids, mask=user_ids == no_user), users.dictionary, safe=False),
        np.append(np.zeros(len(with_untagged), np.int32), set_ids.take(tagged)),
        np.append(untagged_counts.take(with_untagged), np.ones(len(tagged), np.int64)),
    )


def _keywords_of(matches: pa.Array, entries: pa.Array | None) -> pa.DictionaryArray:
    """Gives each match's keyword as the counts spell it. The index's numbers for them, if known, make that quicker."""
    ids, _ = encode(_names_of(matches) if entries is None else entries)
    return pa.DictionaryArray.from_arrays(ids.astype(np.int32), _names_of(matches.take(first_appearances(ids))))


def _sets_of(keywords: pa.DictionaryArray, lengths: Array) -> pa.DictionaryArray:
    """Gives the set of keywords of each of some records. `lengths` says how many of the keywords belong to each."""
    # A list of numbers, read as bytes, is a string that can be dictionary encoded in its turn.
    # So only the few distinct lists need to be written out as text.
    buffers = [None, pa.py_buffer(offsets_of(4 * lengths, np.int32)), pa.py_buffer(keywords.indices.to_numpy())]
    list_ids, lists = encode(pa.Array.from_buffers(pa.binary(), len(lengths), buffers))
    data, offsets = bytes_and_offsets(lists)
    owners = np.repeat(np.arange(len(lists)), np.diff(offsets) // 4)
    owners, members = distinct_pairs(owners, data.view(np.int32), nearly_sorted=True)
    return joined_sets(owners, keywords.dictionary.take(members), len(lists)).dictionary_encode().take(list_ids)


def _names_of(matches: pa.Array) -> pa.Array:
    keywords = nested(matches, ["keyword"]).cast(pa.string()) if "keyword" in matches.type.names else ""
    fields = (nested(matches, [name]).cast(pa.string()) for name in ("category", "title"))
    return pc.binary_join_element_wise(keywords, *fields, FIELDS, null_handling="replace")


def with_instants(batch: pa.RecordBatch, time_parser: TimeParser) -> tuple[pa.RecordBatch, list[str]]:
    """Gives the batch with instants for times, and the orders of day and month that its dates showed."""
    index = batch.schema.get_field_index("time")
    if index < 0 or batch["time"].type == TIME_TYPE:
        return batch, []
    instants, orders = _read_own_times(batch["time"], time_parser)
    check_date_orders(orders)
    return batch.set_column(index, "time", instants), orders


def check_date_orders(orders: Collection[str]) -> None:
    if DAY_FIRST in orders and MONTH_FIRST in orders:
        raise PipelineError(
            "The dates in the column 'time' contradict each other: some have the day first, and some the month. "
            "Mend them, or make the column a datetime."
        )


def _read_own_times(times: pa.Array, time_parser: TimeParser) -> tuple[pa.Array, list[str]]:
    """Reads the column `time` of a user's own rows. Text and numbers in it are read as they would be in a file."""
    if pa.types.is_timestamp(times.type):
        return times.cast(TIME_TYPE, safe=False), []
    texts = trimmed_times(times.cast(pa.string()))
    is_missing = pc.is_in(texts, pa.array(["nan", "NaT"]))  # This is how pandas leaves a gap.
    read = time_parser.parse(pc.if_else(is_missing, None, texts), "The column 'time'")
    if read.unreadable.any():
        value = texts[int(read.unreadable.argmax())].as_py()
        raise PipelineError(f"The column 'time' holds {value!r}, which is no time. Make it a datetime, or rename it.")
    return read.instants, list(read.orders)
