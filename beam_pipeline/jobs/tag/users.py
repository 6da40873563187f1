"""The steps of `tag` that come straight after the reader: they hash users, and keep forgotten ones out."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.settings import TagJob
from beam_pipeline.transforms.core.batches import FORGOTTEN, LEFT_OUT
from beam_pipeline.transforms.core.queries import with_columns
from beam_pipeline.transforms.history.forgotten import ForgottenUsers
from beam_pipeline.transforms.profiles.privacy import UserHasher
from beam_pipeline.transforms.records.fields import folder_values


class _UsersFn(beam.DoFn):
    def __init__(self, job: TagJob) -> None:
        self._job = job

    def setup(self) -> None:
        self._hasher = UserHasher(self._job.hash_users) if self._job.hash_users else None

    def start_bundle(self) -> None:
        self._staged: ForgottenUsers | None = None

    @property
    def _forgotten(self) -> ForgottenUsers:
        if self._staged is None:
            self._staged = ForgottenUsers.staged_in(self._job.claim.staging)
        return self._staged


class ScreenRecordsFn(_UsersFn):
    """Hashes the users of batches if that was asked for, and leaves out the records of those who were forgotten."""

    def process(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        spellings = [batch["user"]]
        if self._hasher:
            spellings.append(self._hasher.hash_all(batch["user"]))
            batch = with_columns(batch, user=spellings[-1])
            if self._job.input.id_field == self._job.input.user_field:
                batch = with_columns(batch, id=spellings[-1])
        if self._forgotten:
            is_forgotten = np.logical_or.reduce(list(map(self._forgotten.among, spellings)))
            others = batch[LEFT_OUT] if LEFT_OUT in batch.schema.names else pa.nulls(len(batch), pa.int8())
            batch = with_columns(batch, **{LEFT_OUT: pc.if_else(is_forgotten, pa.scalar(FORGOTTEN, pa.int8()), others)})
        yield batch


class ScreenRejectsFn(_UsersFn):
    """Does the same for rejects. A reject whose row could not be cut may still have a folder that names its user."""

    def process(self, reject: Any) -> Iterator[Any]:
        from_folder = folder_values(reject.source, [self._job.input.user_field or ""])
        reject = reject._replace(user=next(iter(from_folder.values()), None) if reject.user is None else reject.user)
        forms = [reject]
        if self._hasher and reject.user:
            forms.append(reject._replace(user=self._hasher.hash(reject.user)))
        if not (self._forgotten and any(self._forgotten.own_rejects([one.to_json(private=False) for one in forms]))):
            yield forms[-1]
