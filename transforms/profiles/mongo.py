"""Profiles in MongoDB. The user is the `_id`. Other systems may have fields there, so only ours are touched."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import flat
from beam_pipeline.transforms.exchange.shares import Combiner
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.records.model import PROFILE_COLUMNS, TIME_TYPE, WHOLE_NUMBER
from beam_pipeline.transforms.storage.mongo import UNAUTHORIZED, MongoCollection

AS_OF = "as_of"  # The time of the newest record of the result that wrote the document.
_OUR_FIELDS = [*PROFILE_COLUMNS, AS_OF]
_FIELD_NAMES = {"$map": {"input": {"$objectToArray": "$$ROOT"}, "in": "$$this.k"}}
_ALL_OURS = {"$expr": {"$setIsSubset": [_FIELD_NAMES, ["_id", *_OUR_FIELDS]]}}
_DOCUMENTS_PER_WRITE = 5_000
_USERS_PER_BATCH = 200_000
_DUPLICATE_KEY = 11000
_IMMUTABLE_FIELD = 66
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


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
        """Fail now, not after hours of tagging."""
        from pymongo.errors import NetworkTimeout, OperationFailure

        with self.collection.connect() as documents:
            _try_an_upsert(documents)
            # A role may write documents and not indexes. A build that outlasts our wait goes on in the server.
            with contextlib.suppress(OperationFailure, NetworkTimeout):
                documents.create_index("labels")

    def _replaceable(self, current_until: int | None) -> dict[str, Any]:
        """Documents of the first release have no `as_of`, and show their age only in `last_seen`."""
        newest = _as_time(current_until)
        if self.force or not newest:
            return {}
        return {"$nor": [{AS_OF: {"$gt": newest}}, {"categories.last_seen": {"$gt": newest}}]}

    def upsert(self, profiles: pa.RecordBatch, scope: Scope) -> DatabaseMetrics:
        """Writes the profiles, but leaves alone the documents that are more current than the scope."""
        from pymongo import UpdateOne
        from pymongo.errors import BulkWriteError

        metrics = DatabaseMetrics()
        newest, current_until = _as_time(scope.last), scope.high_water_mark
        condition = self._replaceable(current_until)
        with self.collection.connect(is_checked=True) as documents:
            for start in range(0, len(profiles), _DOCUMENTS_PER_WRITE):
                rows = profiles.slice(start, _DOCUMENTS_PER_WRITE).to_pylist()
                numbered = _stored_under_numbers(documents, [row["user"] for row in rows])
                updates = []
                for row in rows:
                    user = row["user"]
                    change = {"$set": row | {AS_OF: newest}} if newest else {"$set": row, "$unset": {AS_OF: ""}}
                    # A user may have a document under each form of the id, and then neither may go stale.
                    updates.append(UpdateOne({"_id": user} | condition, change, upsert=user not in numbered))
                    if user in numbered:
                        updates.append(UpdateOne({"_id": int(user)} | condition, change, upsert=True))
                try:
                    documents.bulk_write(updates, ordered=False)
                except BulkWriteError as error:
                    # A newer document fails the condition, and the insert that follows then meets its `_id`.
                    failures = error.details["writeErrors"]
                    others = [failure for failure in failures if not _is_duplicate_id(failure)]
                    if others or error.details["writeConcernErrors"]:
                        raise BulkWriteError({**error.details, "writeErrors": others}) from None
                    metrics.left_alone += len(failures)
                stale = _stored_under_old_spellings(documents, [row["user"] for row in rows])
                if stale:
                    metrics.add(self._remove_stale(stale, current_until))
        return metrics

    def _remove_stale(self, users: Sequence[str], current_until: int | None) -> DatabaseMetrics:
        """A role that may not delete documents can still take our fields out of them."""
        from pymongo.errors import OperationFailure

        with self.collection.connect(is_checked=True) as documents:
            wanted = {"_id": {"$in": users}} | self._replaceable(current_until)
            deleted = 0
            try:
                deleted = documents.delete_many(wanted | _ALL_OURS).deleted_count
            except OperationFailure as error:
                if error.code != UNAUTHORIZED:
                    raise
            emptied = documents.update_many(wanted, {"$unset": dict.fromkeys(_OUR_FIELDS, "")}).modified_count
        return DatabaseMetrics(removed=deleted + emptied)

    def users(self) -> Iterator[pa.Array]:
        """Gives the users who have a profile there, a batch at a time."""
        is_user = [{"_id": {"$type": "string"}}, {"_id": {"$type": "number"}, "user": {"$type": "string"}}]
        with self.collection.connect(is_checked=True) as documents:
            cursor = documents.find(
                {"$or": is_user, "labels": {"$exists": True}, "categories": {"$exists": True}},
                {"_id": True},
                batch_size=50_000,
            )
            while users := [_user_of(document["_id"]) for document in islice(cursor, _USERS_PER_BATCH)]:
                yield pa.array(users, pa.string())

    def remove(self, users: Sequence[str], current_until: int | None) -> DatabaseMetrics:
        """Takes our fields out, and the whole document if it has no others."""
        metrics = DatabaseMetrics()
        with self.collection.connect() as documents:
            for start in range(0, len(users), _DOCUMENTS_PER_WRITE):
                some = users[start : start + _DOCUMENTS_PER_WRITE]
                is_user = [{"_id": {"$in": some}}, {"_id": {"$in": _numbers_among(some)}, "user": {"$in": some}}]
                theirs = {"$or": is_user, "labels": {"$exists": True}}
                wanted = theirs | self._replaceable(current_until)
                metrics.removed += documents.delete_many(wanted | _ALL_OURS).deleted_count
                unset = documents.update_many(wanted, {"$unset": dict.fromkeys(_OUR_FIELDS, "")})
                metrics.removed += unset.modified_count
                metrics.left_alone += documents.count_documents(theirs)
        return metrics


def _try_an_upsert(documents: Any) -> None:
    """The server checks the rights, and then refuses to change an `_id`. So nothing is written.

    The `_id` is exact, as in the real upserts, because older sharded clusters take no other single update.
    """
    from bson import ObjectId
    from pymongo.errors import WriteError

    try:
        documents.update_one({"_id": str(ObjectId())}, {"$set": {"_id": ""}}, upsert=True)
    except WriteError as error:
        if error.code != _IMMUTABLE_FIELD:
            raise


def _numbers_among(users: Sequence[str]) -> list[int]:
    """Only a number's usual spelling counts: "007" is another user than 7."""
    numbers = (int(user) for user in users if _INTEGER.fullmatch(user))
    return [number for number in numbers if abs(number) < 1 << 63]


def _stored_under_numbers(documents: Any, users: Sequence[str]) -> set[str]:
    """Gives the users for whom another system has made a document whose `_id` is a number."""
    return _found(documents, _numbers_among(users), {})


def _stored_under_old_spellings(documents: Any, users: Sequence[str]) -> list[str]:
    """Gives the profiles that an earlier release wrote as `101.0`, for those of the users that are like `101`."""
    others = [f"{user}.0" for user in users if WHOLE_NUMBER.fullmatch(user)]
    return sorted(_found(documents, others, {"labels": {"$exists": True}}))


def _found(documents: Any, ids: Sequence[object], condition: dict[str, Any]) -> set[str]:
    from pymongo.errors import OperationFailure

    if not ids:
        return set()
    try:
        found = documents.find({"_id": {"$in": ids}} | condition, {"_id": True}, batch_size=len(ids))
        return {_user_of(document["_id"]) for document in found}
    except OperationFailure as error:
        if error.code != UNAUTHORIZED:  # A role may write documents and not read them.
            raise
        return set()


def _user_of(stored_id: object) -> str:
    """MongoDB takes 7, 7.0 and the decimal 7.00 for one `_id`."""
    if isinstance(stored_id, str):
        return stored_id
    number = Decimal(stored_id if isinstance(stored_id, float) else str(stored_id))
    return f"{number.normalize():f}"


def _is_duplicate_id(failure: dict[str, Any]) -> bool:
    return failure["code"] == _DUPLICATE_KEY and "_id" in failure.get("keyPattern", ["_id"])


def _as_time(instant: int | None) -> datetime | None:
    time: datetime | None = pa.scalar(instant, TIME_TYPE).as_py()
    return time


def users_batch(users: pa.Array, are_kept: bool) -> pa.RecordBatch:
    """Makes one side of the search for profiles to prune. A user is kept if this run has made a profile for them."""
    return pa.record_batch({"user": users, "is_kept": pa.repeat(are_kept, len(users))})


def gone_users(users: pa.RecordBatch) -> list[str]:
    gone: list[str] = users["user"].filter(pc.invert(users["is_kept"])).to_pylist()
    return gone


def _kept_by_either(partials: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    table = pa.Table.from_batches(partials).group_by("user", use_threads=False).aggregate([("is_kept", "any")])
    return pa.record_batch({"user": flat(table["user"]), "is_kept": flat(table["is_kept_any"])})


KEPT_BY_USER = Combiner("user", _kept_by_either)
