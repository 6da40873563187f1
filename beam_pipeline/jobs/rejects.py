"""The rejects/ folder."""

import pyarrow as pa

from beam_pipeline.jobs.settings import Job
from beam_pipeline.jobs.wording import with_flags
from beam_pipeline.transforms.outputs.parts import PartWriter, StagedParts
from beam_pipeline.transforms.records.model import Reject

_BYTES_HELD = 1 << 20


class RejectWriter:
    def __init__(self, job: Job) -> None:
        self._private = job.input.private
        self._writer = PartWriter(job.claim.staging, job.dataset("rejects"))
        self._held: list[Reject] = []
        self._size = 0
        self._first: Reject | None = None

    def add(self, reject: Reject) -> None:
        self._first = self._first or reject
        self._held.append(reject._replace(reason=with_flags(reject.reason)))
        self._size += len(reject.data) + 100
        if self._size >= _BYTES_HELD:
            self._write_held()

    def finish(self) -> list[StagedParts]:
        self._write_held()
        return self._writer.finish()

    def _write_held(self) -> None:
        if self._first and self._held:
            batch = pa.RecordBatch.from_pylist([reject.to_json(self._private) for reject in self._held])
            self._writer.write(batch, (self._first.source, self._first.position))
        self._held = []
        self._size = 0
