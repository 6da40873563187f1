"""What a profile needs of a tagged record: who had which shows, and when."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, lists_of, mask_of
from beam_pipeline.transforms.core.batches import Origin
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.numbering import Numbering
from beam_pipeline.transforms.profiles.counts import Counts, first_and_last
from beam_pipeline.transforms.profiles.keyword_sets import SetNumbers
from beam_pipeline.transforms.profiles.tally import NO_DAY, Rows, Tally
from beam_pipeline.transforms.records.columns import trimmed_times
from beam_pipeline.transforms.records.model import ROW_HASH, TIME_TYPE, column_of, fields_of, text_array
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.tagging.tagger import TaggedRecord


def usage_of(element: Any) -> tuple[Any, Any, Any]:
    """The user, the time and the matches of a TaggedRecord, or of a row of the user's own."""
    if type(element) is TaggedRecord:
        return element.user, element.time, element.matches or ()
    fields = fields_of(element) if isinstance(element, dict) or hasattr(element, "_asdict") else vars(element)
    user = column_of(fields, "user")
    return None if user is None else str(user), fields.get("time"), column_of(fields, "matches")


def usage_batch(usages: Sequence[tuple[Any, ...]]) -> pa.RecordBatch:
    users, times, matches = zip(*usages, strict=True)
    found = [match for some in matches for match in some]
    shows = [text_array([match.category for match in found]), text_array([match.title for match in found])]
    lists = lists_of(np.fromiter(map(len, matches), np.int64), pa.StructArray.from_arrays(shows, ["category", "title"]))
    if all(time is None or isinstance(time, datetime) for time in times):
        instants = pa.array(times, TIME_TYPE, from_pandas=True)
    else:
        instants = _instants(pa.array([None if time is None else str(time) for time in times], pa.string()))
    columns = {"user": pa.array(users, pa.string()), "matches": lists, "time": instants}
    return Origin(gathered=True).stamp(pa.record_batch(columns))


def _instants(times: pa.Array) -> pa.Array:
    """Text and numbers in a user's own column are read as they would be in a file."""
    if pa.types.is_timestamp(times.type):
        return times.cast(TIME_TYPE, safe=False)
    texts = trimmed_times(times.cast(pa.string()))
    is_missing = pc.is_in(texts, pa.array(["nan", "NaT"]))  # as pandas leaves a gap
    read = TimeParser().parse(pc.if_else(is_missing, None, texts), "The column 'time'")
    if read.unreadable.any():
        value = texts[int(read.unreadable.argmax())].as_py()
        raise PipelineError(f"The column 'time' holds {value!r}, which is no time. Make it a datetime, or rename it.")
    return read.instants


class UsageCounter:
    """Counts tagged batches, whoever made them. Its length is the number of sums that it holds."""

    def __init__(self, time_parser: TimeParser | None) -> None:
        """Without a parser, which knows the time zone, all days count as one."""
        self._time_parser = time_parser
        self._users, self._sets, self._tally = Numbering(), SetNumbers(), Tally()

    def __len__(self) -> int:
        return len(self._tally)

    def add(self, batch: pa.RecordBatch) -> None:
        users = column_of(batch, "user").cast(pa.string())
        column_of(batch, "matches")
        if ROW_HASH not in batch.schema.names and pc.min(pc.binary_length(users)).as_py() == 0:
            users = pc.if_else(pc.equal(users, ""), None, users)
        columns = [self._users.numbers_of(users), self._sets.of(batch), np.ones(len(batch), np.int64)]
        if "time" in batch.schema.names and (times := _instants(batch["time"])).null_count < len(times):
            columns += [self._days_of(times), *first_and_last(times, times)]
        self._tally.add(Rows.of(*columns))

    def _days_of(self, times: pa.Array) -> Array:
        if not self._time_parser:
            return np.zeros(len(times), np.int32)
        return np.where(mask_of(times.is_valid()), self._time_parser.days(times.fill_null(0)), NO_DAY)

    def counts(self) -> Counts:
        return Counts(self._users.strings(), self._sets.sets(), self._tally.rows())
