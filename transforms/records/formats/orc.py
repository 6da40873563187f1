"""ORC input, shared out by stripe."""

import functools
import io
import os
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow import orc

from beam_pipeline.transforms.core.notices import risking_a_crash
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import Wanted
from beam_pipeline.transforms.records.formats.java_zones import zone_folder
from beam_pipeline.transforms.records.formats.typed import (
    Route,
    Routes,
    TypedRows,
    batch_rows,
    columns_at,
    naming_damage,
    typed_blocks,
    typed_layout,
)
from beam_pipeline.transforms.records.layout import Layout
from beam_pipeline.transforms.records.rows import Block
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import OpenFile

# Arrow does not tell how many rows the stripes before have, so a position is the stripe's number and then the row's.
_POSITIONS_PER_STRIPE = 10**9
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]


def probe(file: OpenFile, wanted: Wanted, spec: InputSpec) -> Layout:
    with naming_damage(file, "ORC", spec):
        size = file.stream.seek(0, io.SEEK_END)
        table = _open(file)
        if table.schema.names == _ACID_COLUMNS:
            raise PipelineError(
                f"{file.path} belongs to a transactional (ACID) Hive table, whose files also hold rows that were "
                "since changed or deleted. Export it with INSERT OVERWRITE DIRECTORY '...' STORED AS ORC SELECT ..., "
                "and read that."
            )
        # Stripes are of about one size, so each is given an even share of the file.
        offsets = tuple(stripe * size // table.nstripes for stripe in range(table.nstripes))
        return typed_layout("orc", table.schema, file.path, wanted, block_offsets=offsets)


def read(file: OpenFile, layout: Layout, spec: InputSpec, start: int, end: int) -> Iterator[Block]:
    stripes = [stripe for stripe, offset in enumerate(layout.block_offsets) if start <= offset < end]
    with naming_damage(file, "ORC", spec):
        yield from typed_blocks(file, layout, spec, _batches(file, layout.details, spec, stripes))


def _open(file: OpenFile) -> orc.ORCFile:
    os.environ["TZDIR"] = zone_folder()  # The library looks up the writer's zone there.
    return orc.ORCFile(file.stream)


def _batches(file: OpenFile, routes: Routes, spec: InputSpec, stripes: list[int]) -> Iterator[TypedRows]:
    table = _open(file)
    names = list(dict.fromkeys(".".join(route.names) for route in routes.values()))
    local_times = [field for field, route in routes.items() if _is_sparks_local_time(route, table.schema)]
    rows = 0
    for index in stripes:
        stripe = _stripe(table, index, names, file.path)
        size = batch_rows(len(stripe), stripe.nbytes)
        for first in range(0, len(stripe), size):
            batch = stripe.slice(first, size)
            if len(batch) < len(stripe):  # A slice would keep the whole stripe alive while the next is read.
                batch = pa.concat_batches([batch])
            columns = columns_at(routes, batch, spec)
            columns |= {field: columns[field].cast(pa.timestamp("us")) for field in local_times}
            yield np.arange(first, first + len(batch)) + index * _POSITIONS_PER_STRIPE, batch, columns
        rows += len(stripe)
        del stripe
    if len(stripes) == table.nstripes and rows != table.nrows:
        raise OSError("Its stripes do not add up to the number of rows that it states.")


def _is_sparks_local_time(route: Route, schema: pa.Schema) -> bool:
    """Spark stores its `timestamp_ntz` as a number, and says so in the column's metadata."""
    stored = functools.reduce(
        lambda parent, name: parent.type.field(name), route.names, pa.field("", pa.struct(schema))
    )
    return not route.keys and (stored.metadata or {}).get(b"spark.sql.catalyst.type") == b"timestamp_ntz"


def _stripe(table: orc.ORCFile, index: int, names: list[str], path: str) -> pa.RecordBatch:
    try:
        with risking_a_crash(path):
            return table.read_stripe(index, names)
    except pa.ArrowCapacityError:
        raise PipelineError(
            f"{path} has a stripe with more than 2 GiB in one column. Write it with a smaller orc.stripe.size."
        ) from None
    except pa.ArrowInvalid as error:
        if not re.search("timestamp .* out of range", str(error)):
            raise
        raise PipelineError(
            f"{path} has a timestamp outside the years 1678 to 2261, which cannot be read from ORC. "
            "Export that column as a string, or the table as Parquet."
        ) from None
