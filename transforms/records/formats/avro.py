"""Avro input, shared out by block. fastavro decodes the records."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.records.avro.blocks import DAMAGE, Container
from beam_pipeline.transforms.records.avro.schemas import Schema
from beam_pipeline.transforms.records.formats.typed import MOST_BATCH_ROWS, Routes, TypedFormat
from beam_pipeline.transforms.records.text.streams import CHUNK_BYTES

# Only reading from the start would give a record's number, so a position is the block's offset and then the record's
# number in it.
_POSITIONS_PER_BYTE = 10**6


class Avro(TypedFormat):
    name = "Avro"
    damage = (*TypedFormat.damage, *DAMAGE)

    def open(self) -> pa.Schema:
        self._container = Container(self.stream, self.path)
        depth = max(str(field).count(".") for field in self.spec.fields) + 1
        self._schema = Schema(self._container.schema, depth)
        return self._schema.columns

    def batches(self, routes: Routes, start: int, end: int) -> Iterator[tuple[Array, pa.RecordBatch]]:
        paths = [[*route.names, *route.keys] for route in routes.values()]
        positions: list[Array] = []
        records: list[object] = []
        size = 0
        for offset, count, data in self._container.blocks(start, end):
            positions.append(np.arange(count) + offset * _POSITIONS_PER_BYTE)
            records += self._schema.decode(count, data)
            size += len(data)
            if len(records) >= MOST_BATCH_ROWS // 4 or size >= CHUNK_BYTES // 4:  # Python's objects are large.
                yield np.concatenate(positions), self._schema.batch(records, paths)
                positions, records, size = [], [], 0
        if records:
            yield np.concatenate(positions), self._schema.batch(records, paths)
