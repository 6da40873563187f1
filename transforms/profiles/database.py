"""Profiles in MongoDB. The user is the `_id`. Other systems may have fields there, so only ours are touched."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

import pyarrow as pa

from beam_pipeline.transforms.records.model import PROFILE_COLUMNS
from beam_pipeline.transforms.storage.mongo import MongoCollection

AS_OF = "as_of"  # The time of the newest record of the result that wrote the document.
_OUR_FIELDS = [*PROFILE_COLUMNS, AS_OF]
_DOCUMENTS_PER_WRITE = 5_000
_USERS_PER_BATCH = 200_000
_DUPLICATE_KEY = 11000


@dataclass
class DatabaseMetrics:
    left_alone: int = 0  # Documents that hold newer records.
    removed: int = 0

    def add(self, other: "DatabaseMetrics") -> None:
        self.left_alone += other.left_alone
        self.removed += other.removed


@dataclass(frozen=True)
class ProfileStore:
    collection: MongoCollection
    force: bool = False  # Whether to replace documents that hold newer records.
    prune: bool = False

    def prepare(self) -> None:
        """Fail now, not after hours of tagging. The update asks for the rights of an upsert and matches nothing."""
        from pymongo.errors import OperationFailure

        with self.collection.connect() as documents:
            documents.update_one({"_id": {"$in": []}}, {"$set": {"user": ""}})
            with contextlib.suppress(OperationFailure):  # A role may write documents and not indexes.
                documents.create_index("labels")

    def _replaceable(self, newest: datetime | None) -> dict[str, Any]:
        """Documents of the first release have no `as_of`, and show their age only in `last_seen`."""
        if self.force or not newest:
            return {}
        return {"$nor": [{AS_OF: {"$gt": newest}}, {"categories.last_seen": {"$gt": newest}}]}

    def upsert(self, profiles: pa.RecordBatch, newest: datetime | None) -> DatabaseMetrics:
        from pymongo import UpdateOne
        from pymongo.errors import BulkWriteError

        metrics = DatabaseMetrics()
        condition = self._replaceable(newest)
        with self.collection.connect() as documents:
            for start in range(0, len(profiles), _DOCUMENTS_PER_WRITE):
                updates = []
                for row in profiles.slice(start, _DOCUMENTS_PER_WRITE).to_pylist():
                    change = {"$set": row | {AS_OF: newest}} if newest else {"$set": row, "$unset": {AS_OF: ""}}
                    updates.append(UpdateOne({"_id": row["user"]} | condition, change, upsert=True))
                try:
                    documents.bulk_write(updates, ordered=False)
                except BulkWriteError as error:
                    # A newer document fails the condition, and the insert that follows then meets its `_id`.
                    failures = error.details["writeErrors"]
                    if error.details["writeConcernErrors"] or not all(map(_is_duplicate_id, failures)):
                        raise
                    metrics.left_alone += len(failures)
        return metrics

    def users(self) -> Iterator[pa.Array]:
        """Gives the users who have a profile there, a batch at a time."""
        with self.collection.connect() as documents:
            cursor = documents.find(
                {"_id": {"$type": "string"}, "labels": {"$exists": True}, "categories": {"$exists": True}},
                {"_id": True},
                batch_size=50_000,
            )
            while users := [document["_id"] for document in islice(cursor, _USERS_PER_BATCH)]:
                yield pa.array(users, pa.string())

    def remove(self, users: Sequence[str], newest: datetime | None) -> DatabaseMetrics:
        """Takes our fields out, and the whole document if it has no others."""
        metrics = DatabaseMetrics()
        names = {"$map": {"input": {"$objectToArray": "$$ROOT"}, "in": "$$this.k"}}
        all_ours = {"$expr": {"$setIsSubset": [names, ["_id", *_OUR_FIELDS]]}}
        with self.collection.connect() as documents:
            for start in range(0, len(users), _DOCUMENTS_PER_WRITE):
                theirs = {"_id": {"$in": users[start : start + _DOCUMENTS_PER_WRITE]}, "labels": {"$exists": True}}
                wanted = theirs | self._replaceable(newest)
                metrics.removed += documents.delete_many(wanted | all_ours).deleted_count
                unset = documents.update_many(wanted, {"$unset": dict.fromkeys(_OUR_FIELDS, "")})
                metrics.removed += unset.modified_count
                metrics.left_alone += documents.count_documents(theirs)
        return metrics


def _is_duplicate_id(failure: dict[str, Any]) -> bool:
    return failure["code"] == _DUPLICATE_KEY and "_id" in failure.get("keyPattern", ["_id"])
