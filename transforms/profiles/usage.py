"""What a profile needs of a tagged record: who had which shows, and when."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, encode, filled, lists_of, mask_of
from beam_pipeline.transforms.core.batches import ENTRIES, Origin
from beam_pipeline.transforms.kernels.counting import NO_FIRST, NO_LAST
from beam_pipeline.transforms.profiles.counts import Counts, as_instants, in_one_dictionary
from beam_pipeline.transforms.profiles.keyword_sets import encode_keywords, encode_sets
from beam_pipeline.transforms.profiles.own_times import with_instants
from beam_pipeline.transforms.profiles.rows import NO_DAY, CountRows
from beam_pipeline.transforms.records.model import TIME_TYPE, column_of, fields_of, plain_user, text_array
from beam_pipeline.transforms.records.rows import plain_users
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.tagging.tagger import TaggedRecord


def usage_of(element: Any) -> tuple[Any, Any, Any]:
    """Gives the user, the time and the matches of a TaggedRecord, or of a row of the user's own."""
    if type(element) is TaggedRecord:
        return plain_user(element.user), element.time, element.matches or ()
    fields = fields_of(element) if isinstance(element, dict) or hasattr(element, "_asdict") else vars(element)
    return plain_user(column_of(fields, "user")), fields.get("time"), column_of(fields, "matches")


def usage_batch(usages: Sequence[tuple[Any, ...]]) -> pa.RecordBatch:
    users, times, matches = zip(*usages, strict=True)
    all_matches = [match for of_record in matches for match in of_record]
    shows = [text_array([match.category for match in all_matches]), text_array([match.title for match in all_matches])]
    lists = lists_of(np.fromiter(map(len, matches), np.int64), pa.StructArray.from_arrays(shows, ["category", "title"]))
    if all(time is None or isinstance(time, datetime) for time in times):
        column = pa.array(times, TIME_TYPE, from_pandas=True)
    else:
        column = pa.array([None if time is None else str(time) for time in times], pa.string())
    columns = {"user": pa.array(users, pa.string()), "matches": lists, "time": column}
    return Origin(gathered=True).stamp(pa.record_batch(columns))


class UsageCounter:
    """Counts tagged batches, whoever made them. It holds a few small columns of each, and adds them all up at once."""

    def __init__(self, time_parser: TimeParser | None) -> None:
        """Without a parser, which knows the time zone, all days count as one."""
        self.nbytes = 0
        self._time_parser = time_parser
        self._users: list[pa.Array] = []
        self._match_counts: list[Array] = []
        self._keywords = [(np.zeros(0, np.int32), pa.array([], pa.string()))]
        self._times: list[pa.Array] = []

    def add(self, batch: pa.RecordBatch) -> None:
        users = plain_users(column_of(batch, "user"))
        matches = column_of(batch, "matches")
        match_counts = filled(matches.value_lengths(), 0).to_numpy()
        times = with_instants(batch)[0]["time"] if "time" in batch.schema.names else pa.nulls(0, TIME_TYPE)
        self._users.append(users)
        self._match_counts.append(match_counts)
        self._times.append(times)
        self.nbytes += users.nbytes + match_counts.nbytes + times.nbytes
        if match_counts.any():
            entries = batch[ENTRIES].flatten() if ENTRIES in batch.schema.names else None
            keyword_ids, keywords = encode_keywords(matches.flatten(), entries)
            self._keywords.append((keyword_ids, keywords))
            self.nbytes += keyword_ids.nbytes + keywords.nbytes

    def counts(self) -> Counts:
        user_ids, users = encode(pa.chunked_array(self._users))
        match_counts = np.concatenate(self._match_counts)
        tagged = np.flatnonzero(match_counts)
        tagged_ids, sets = encode_sets(*in_one_dictionary(self._keywords), match_counts.take(tagged))
        times = self._time_columns()
        if times:
            set_ids = np.zeros(len(user_ids), np.int32)
            set_ids[tagged] = tagged_ids + 1
            records = np.ones(len(user_ids), np.int64)
        else:
            # Most records are untagged. With no day to tell them apart, they need only a count for each user.
            untagged = np.bincount(user_ids[(match_counts == 0) & (user_ids >= 0)])
            with_untagged = np.flatnonzero(untagged)
            user_ids = np.append(with_untagged, user_ids.take(tagged))
            set_ids = np.append(np.zeros(len(with_untagged), np.int32), tagged_ids + 1)
            records = np.append(untagged.take(with_untagged), np.ones(len(tagged), np.int64))
        rows = CountRows.of(user_ids, set_ids, records, *times)
        has_user = (user_ids >= 0) & (user_ids != users.index("").as_py())
        if not has_user.all():
            rows = rows.take(np.flatnonzero(has_user))
        empty_set_first = pa.concat_arrays([pa.array([""]), sets])
        return Counts(users, empty_set_first, rows.added_up())

    def partial_sums(self) -> pa.RecordBatch:
        return self.counts().to_batch()

    def _time_columns(self) -> list[Array]:
        if all(times.null_count == len(times) for times in self._times):
            return []
        times = pa.concat_arrays(
            [
                batch_times or pa.nulls(len(users), TIME_TYPE)
                for batch_times, users in zip(self._times, self._users, strict=True)
            ]
        )
        return [self._days_of(times), as_instants(times, NO_FIRST), as_instants(times, NO_LAST)]

    def _days_of(self, times: pa.Array) -> Array:
        if not self._time_parser:
            return np.zeros(len(times), np.int32)
        return np.where(mask_of(times.is_valid()), self._time_parser.days(times.fill_null(0)), NO_DAY)
