"""Profiles in MongoDB. The user is the `_id`. Other systems may have fields there, so only ours are touched."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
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
_DOCUMENTS_PER_PAGE = 10_000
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
        metrics = DatabaseMetrics()
        with self.collection.connect(is_checked=True) as documents:
            for start in range(0, len(profiles), _DOCUMENTS_PER_WRITE):
                rows = profiles.slice(start, _DOCUMENTS_PER_WRITE).to_pylist()
                metrics.left_alone += self._write(documents, {row["user"]: row for row in rows}, scope)
                stale = _stored_under_old_spellings(documents, [row["user"] for row in rows])
                if stale:
                    metrics.add(self._remove_stale(stale, scope.high_water_mark))
        return metrics

    def _write(self, documents: Any, rows: dict[str, dict[str, Any]], scope: Scope) -> int:
        """Gives the number of documents that were left alone.

        No upsert has a condition. It would insert where a document fails that, and `_id` is unique only in one shard.
        """
        from pymongo import UpdateOne

        newest = _as_time(scope.last)
        stamp = {AS_OF: newest} if newest else {}
        # Another system may have given a user a number for an id. If there are both documents, neither may go stale.
        ids = _found(documents, [*rows, *_numbers_among(list(rows))], {})
        new_users = sorted(rows.keys() - set(map(_user_of, ids)))
        if new_users:
            inserts = [UpdateOne({"_id": one}, {"$setOnInsert": rows[one] | stamp}, upsert=True) for one in new_users]
            inserted = documents.bulk_write(inserts, ordered=False).upserted_ids
            ids += [user for index, user in enumerate(new_users) if index not in inserted]
        if not ids:
            return 0
        condition = self._replaceable(scope.high_water_mark)
        unstamp = {} if newest else {"$unset": {AS_OF: ""}}
        updates = [UpdateOne({"_id": one} | condition, {"$set": rows[_user_of(one)] | stamp} | unstamp) for one in ids]
        return len(ids) - int(documents.bulk_write(updates, ordered=False).matched_count)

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
        with self.collection.connect(is_checked=True) as documents:
            # A comparison finds only ids of its own type.
            ids = chain(
                _profile_ids(documents, "", is_number=False), _profile_ids(documents, -math.inf, is_number=True)
            )
            while users := list(map(_user_of, islice(ids, _USERS_PER_BATCH))):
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


def _profile_ids(documents: Any, lowest: object, is_number: bool) -> Iterator[object]:
    """Each request looks at one page of documents, so it ends soon however few of a shared collection are profiles."""
    signs = [{"$ne": [{"$type": f"${name}"}, "missing"]} for name in ("labels", "categories")]
    signs += [{"$eq": [{"$type": "$user"}, "string"]}] if is_number else []
    page_steps = [{"$sort": {"_id": 1}}, {"$limit": _DOCUMENTS_PER_PAGE}, {"$project": {"is_ours": {"$and": signs}}}]
    rest = {"$gte": lowest}
    while page := list(documents.aggregate([{"$match": {"_id": rest}}, *page_steps], batchSize=_DOCUMENTS_PER_PAGE)):
        yield from (document["_id"] for document in page if document["is_ours"])
        rest = {"$gt": page[-1]["_id"]}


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


def _stored_under_old_spellings(documents: Any, users: Sequence[str]) -> list[str]:
    """Gives the profiles that an earlier release wrote as `101.0`, for those of the users that are like `101`."""
    others = [f"{user}.0" for user in users if WHOLE_NUMBER.fullmatch(user)]
    return _found(documents, others, {"labels": {"$exists": True}})


def _found(documents: Any, ids: Sequence[object], condition: dict[str, Any]) -> list[Any]:
    from pymongo.errors import OperationFailure

    if not ids:
        return []
    try:
        found = documents.find({"_id": {"$in": ids}} | condition, {"_id": True}, batch_size=len(ids))
        return [document["_id"] for document in found]
    except OperationFailure as error:
        if error.code != UNAUTHORIZED:  # A role may write documents and not read them.
            raise
        return []


def _user_of(stored_id: object) -> str:
    """MongoDB takes 7, 7.0 and the decimal 7.00 for one `_id`."""
    if isinstance(stored_id, str):
        return stored_id
    number = Decimal(stored_id if isinstance(stored_id, float) else str(stored_id))
    return f"{number.normalize():f}"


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
