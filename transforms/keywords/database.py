"""Keyword tables in MongoDB."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.changes import Changes, Imported, Planner, detached_cells, removals
from beam_pipeline.transforms.keywords.documents import (
    DOCUMENTS_AT_ONCE,
    Document,
    document_rows,
    field_names,
    unused_fields,
)
from beam_pipeline.transforms.keywords.sheets import find_fields, is_title_name
from beam_pipeline.transforms.keywords.table import Keyword, KeywordRows, KeywordTable, TableOptions, keywords_in
from beam_pipeline.transforms.storage.mongo import MongoCollection

_SAMPLED_DOCUMENTS = 100


class _Stored(NamedTuple):
    rows: KeywordRows  # Their origins are indices of the two lists.
    ids: list[object]
    names: list[dict[str, str]]  # Each document's names for the fields.


def read_keyword_documents(
    collection: MongoCollection,
    password: str | None = None,
    options: TableOptions = TableOptions(),  # noqa: B008
) -> Iterator[KeywordRows]:
    with collection.connect(password) as documents:
        for _, rows in _batches(documents, options):
            yield rows


def _batches(documents: Any, options: TableOptions) -> Iterator[tuple[list[Document], KeywordRows]]:
    """Gives some documents at a time, with their rows."""
    foreign = _foreign_fields(documents)
    yield [], KeywordRows.of_notes(unused_fields(foreign))
    # One plain find(): splitting, as Beam's reader does, needs more than the read role and one type of _id.
    cursor = documents.find(projection=dict.fromkeys(foreign, False) or None, batch_size=DOCUMENTS_AT_ONCE)
    while batch := list(islice(cursor, DOCUMENTS_AT_ONCE)):
        yield batch, document_rows(batch, _places([document.get("_id") for document in batch]), options)


def _foreign_fields(documents: Any) -> list[str]:
    """Fields are named loosely, so a projection cannot list the wanted ones. It lists the first documents' others."""
    names = {name for document in documents.find(limit=_SAMPLED_DOCUMENTS) for name in document}
    # A projection takes a dot for a path, and a dollar sign for an operator.
    plain = [name for name in names - {"_id"} if re.fullmatch(r"[^.$]+", name)]
    return sorted(name for name in plain if not find_fields((name,)))


def import_into_collection(
    table: KeywordTable, collection: MongoCollection, plan: Planner, category_names: Mapping[str, str], separator: str
) -> Imported:
    """`table` has named categories; a name in `category_names` is stored as its number."""
    with collection.connect() as documents:
        stored = _stored_in(documents, separator)
        changes = plan(table.all_rows(), stored.rows.with_category_names(category_names))
        _refuse_names_beside_numbers(changes.with_stored_categories(category_names), stored.rows)
        _apply(changes, documents, stored, separator)
    return changes.counts


def _refuse_names_beside_numbers(changes: Changes, stored: KeywordRows) -> None:
    """Other programs read the collection too, and expect a number where all documents have one."""
    present = set(filter(None, stored.column("category").unique().to_pylist()))
    coming = {*changes.new["category"].unique().to_pylist(), *(one.get("category") for one in changes.updates.values())}
    names = sorted(name for name in coming if name and not name.isdecimal())
    if names and present and all(map(str.isdecimal, present)):
        raise PipelineError(
            f"The table's categories are numbers, and {names[0]} is none. Say which number each name has, as in "
            "`categories` 2=综艺,3=韩剧."
        )


def remove_keywords(keywords: pa.Array, collection: MongoCollection, separator: str) -> int:
    """Deletes the documents of these keywords, and gives the number of keywords that were there.

    They are compared here and not by a query, since a stored keyword may be a number or have spaces around it.
    """
    with collection.connect() as documents:
        stored = _stored_in(documents, separator)
        changes, removed = removals(keywords, stored.rows)
        _apply(changes, documents, stored, separator)
    return removed


def _stored_in(documents: Any, separator: str) -> _Stored:
    ids: list[object] = []
    names: list[dict[str, str]] = []
    parts = []
    origins = []
    for batch, rows in _batches(documents, TableOptions(list_separator=separator)):
        parts.append(rows)
        origins.append(rows.origins + len(ids))
        ids += [document.get("_id") for document in batch]
        names += [field_names(tuple(document)) for document in batch]
    return _Stored(
        replace(KeywordRows.joined(parts), origins=np.concatenate(origins), place_of=_places(ids)), ids, names
    )


def _apply(changes: Changes, documents: Any, stored: _Stored, separator: str) -> None:
    from pymongo import DeleteOne, UpdateOne

    # The new documents go first, so a keyword that moves out of a list is never missing.
    for start in range(0, len(changes.new), DOCUMENTS_AT_ONCE):
        documents.insert_many(map(_new_document, keywords_in(changes.new.slice(start, DOCUMENTS_AT_ONCE))))
    writes: list[Any] = [DeleteOne({"_id": stored.ids[origin]}) for origin in sorted(changes.deleted)]
    for origin in sorted({*changes.updates, *changes.detached} - changes.deleted):
        own, names = {"_id": stored.ids[origin]}, stored.names[origin]
        values: dict[str, Any] = dict(changes.updates.get(origin, {}))
        takes_the_keywords_field = bool(values.get("title")) and is_title_name(names["keyword"])
        if origin in changes.detached or takes_the_keywords_field:
            document = documents.find_one(own) or {}
            cells = {field: document.get(name) for field, name in names.items()}
            values |= detached_cells(cells, changes.detached.get(origin, set()), separator)
            if takes_the_keywords_field:
                values.setdefault("keyword", cells["keyword"])
                names = names | {"keyword": "n", "title": names["keyword"]}
        writes.append(DeleteOne(own) if values.get("keyword") == "" else UpdateOne(own, _update(values, names)))
    if writes:
        documents.bulk_write(writes)


def _update(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, dict[str, object]]:
    update: dict[str, dict[str, object]] = {"$set": {}, "$unset": {}}
    for field, value in values.items():
        if field == "category":
            update["$set"][names.get(field, "c")] = _stored(value)
        elif value:
            update["$set"][names.get(field, field)] = value
        elif field in names:
            update["$unset"][names[field]] = ""
    return {operator: fields for operator, fields in update.items() if fields}


def _new_document(row: Keyword) -> dict[str, object]:
    details = {field: value for field, value in (("title", row.title), ("rule", row.rule)) if value}
    return {"n": row.keyword, "c": _stored(row.category), **details}


def _places(ids: list[object]) -> Callable[[int], str]:
    return lambda index: f"The document with _id {ids[index]!r}"


def _stored(category: str) -> int | str:
    return int(category) if re.fullmatch("0|[1-9][0-9]{0,17}", category) else category
