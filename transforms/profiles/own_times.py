"""The column `time` of a user's own rows. Text and numbers in it are read as they would be in a file."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.model import TIME_TYPE
from beam_pipeline.transforms.records.rows import trimmed_times
from beam_pipeline.transforms.records.times import DAY_FIRST, MONTH_FIRST, TimeParser


def with_instants(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, list[str]]:
    """Gives the batch with instants for times, and the orders of day and month that its dates showed."""
    index = batch.schema.get_field_index("time")
    if index < 0 or batch["time"].type == TIME_TYPE:
        return batch, []
    instants, orders = _read(batch["time"])
    check_date_orders(orders)
    return batch.set_column(index, "time", instants), orders


def check_date_orders(orders: Collection[str]) -> None:
    if DAY_FIRST in orders and MONTH_FIRST in orders:
        raise PipelineError(
            "The dates in the column 'time' contradict each other: some have the day first, and some the month. "
            "Mend them, or make the column a datetime."
        )


def _read(times: pa.Array) -> tuple[pa.Array, list[str]]:
    if pa.types.is_timestamp(times.type):
        return times.cast(TIME_TYPE, safe=False), []
    texts = trimmed_times(times.cast(pa.string()))
    is_missing = pc.is_in(texts, pa.array(["nan", "NaT"]))  # This is how pandas leaves a gap.
    read = TimeParser().parse(pc.if_else(is_missing, None, texts), "The column 'time'")
    if read.unreadable.any():
        value = texts[int(read.unreadable.argmax())].as_py()
        raise PipelineError(f"The column 'time' holds {value!r}, which is no time. Make it a datetime, or rename it.")
    return read.instants, list(read.orders)
