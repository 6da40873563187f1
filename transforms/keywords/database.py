"""Keyword tables in MongoDB."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import filled, flat, mask_of
from beam_pipeline.transforms.keywords.cells import equal_to, same_as_previous
from beam_pipeline.transforms.keywords.documents import DOCUMENTS_AT_ONCE, Document, document_rows, field_names
from beam_pipeline.transforms.keywords.fields import find_fields
from beam_pipeline.transforms.keywords.rows import SCHEMA, Rows, keywords_in
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable
from beam_pipeline.transforms.storage.mongo import MongoCollection

_SAMPLED_DOCUMENTS = 100


class Imported(NamedTuple):
    added: int
    updated: int
    unchanged: int


def read_keyword_documents(collection: MongoCollection, password: str | None = None) -> Iterator[Rows]:
    with collection.connect(password) as documents:
        for _, rows in _batches(documents):
            yield rows


def _batches(documents: Any) -> Iterator[tuple[list[Document], Rows]]:
    """Gives some documents at a time, with their rows."""
    # One plain find(): splitting, as Beam's reader does, needs more than the read role and one type of _id.
    cursor = documents.find(projection=_without_foreign_fields(documents), batch_size=DOCUMENTS_AT_ONCE)
    while batch := list(islice(cursor, DOCUMENTS_AT_ONCE)):
        yield batch, _rows_in(batch)


def _without_foreign_fields(documents: Any) -> dict[str, bool] | None:
    """Fields are named loosely, so a projection cannot list the wanted ones. It lists the first documents' others."""
    names = {name for document in documents.find(limit=_SAMPLED_DOCUMENTS) for name in document}
    # A projection takes a dot for a path, and a dollar sign for an operator.
    plain = [name for name in names - {"_id"} if re.fullmatch(r"[^.$]+", name)]
    return {name: False for name in plain if not find_fields((name,))} or None


def import_keywords(table: KeywordTable, collection: MongoCollection, category_names: Mapping[str, str]) -> Imported:
    """Add what is missing, and set titles and rules that the table gives. Nothing is deleted.

    `table` has named categories; a name in `category_names` is stored as its number.
    """
    from pymongo import UpdateOne

    wanted = _one_row_for_each_pair(table.all_rows())
    stored_as = {name: number for number, name in category_names.items()}
    updates = []
    is_new = np.ones(len(wanted), bool)
    changed = set()
    with collection.connect() as documents:
        ids, names, stored = _stored_rows(documents, category_names)
        matches = filled(pc.index_in(_pairs(stored.table), _pairs(wanted)), -1).to_numpy()
        stored = stored.take(np.flatnonzero(matches >= 0))
        matches = matches[matches >= 0]
        is_new[matches] = False
        changes: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for field in ("title", "rule"):
            values = flat(wanted[field]).take(matches)
            differs = ~equal_to(values, "") & mask_of(pc.not_equal(values, stored.column(field)))
            for row, value in zip(np.flatnonzero(differs).tolist(), values.filter(differs).to_pylist(), strict=True):
                changes[row][field] = value
        for row, details in sorted(changes.items()):
            document = stored.origins[row]
            fields = {names[document].get(field, field): value for field, value in details.items()}
            updates.append(UpdateOne({"_id": ids[document]}, {"$set": fields}))
            changed.add(matches[row])
        new = wanted.filter(is_new)
        for start in range(0, len(new), DOCUMENTS_AT_ONCE):
            rows = keywords_in(new.slice(start, DOCUMENTS_AT_ONCE))
            documents.insert_many([_new_document(row, stored_as) for row in rows])
        if updates:
            documents.bulk_write(updates)
    return Imported(len(new), len(changed), len(wanted) - len(new) - len(changed))


def _one_row_for_each_pair(table: pa.Table) -> pa.Table:
    """Each keyword and category gets the last title and the last rule that its rows give."""
    heads = np.flatnonzero(~same_as_previous(flat(table["keyword"]), flat(table["category"])))
    columns = {}
    for field in Keyword._fields:
        filled_rows = np.where(equal_to(flat(table[field]), ""), 0, np.arange(len(table)))
        columns[field] = flat(table[field]).take(np.maximum(np.maximum.reduceat(filled_rows, heads), heads))
    return pa.table(columns)


def _pairs(table: pa.Table) -> pa.Array:
    return flat(pc.binary_join_element_wise(table["keyword"], table["category"], "\t"))


def _stored_rows(documents: Any, category_names: Mapping[str, str]) -> tuple[list[object], list[dict[str, str]], Rows]:
    """Gives each document's _id and its names for the fields, and the rows, whose origins are indices of those."""
    ids: list[object] = []
    names: list[dict[str, str]] = []
    tables = [SCHEMA.empty_table()]
    origins = [np.empty(0, np.int64)]
    for batch, rows in _batches(documents):
        tables.append(rows.with_category_names(category_names).table)
        origins.append(rows.origins + len(ids))
        ids += [document.get("_id") for document in batch]
        names += [field_names(tuple(document)) for document in batch]
    return ids, names, Rows(pa.concat_tables(tables), np.concatenate(origins), _places(ids))


def _new_document(row: Keyword, stored_as: Mapping[str, str]) -> dict[str, object]:
    return {"n": row.keyword, "c": _stored(stored_as.get(row.category, row.category)), **_details(row)}


def replace_keywords(table: KeywordTable, collection: MongoCollection, category_names: Mapping[str, str]) -> Imported:
    """Give each keyword of the table exactly its categories, title and rule. Other fields of a document stay."""
    wanted: defaultdict[str, list[Keyword]] = defaultdict(list)
    for keyword in keywords_in(table.all_rows()):
        wanted[keyword.keyword].append(keyword)
    stored_as = {name: number for number, name in category_names.items()}
    writes: list[Any] = []
    outcomes = Counter[str]()
    with collection.connect() as documents:
        present = _documents_of(documents, wanted.keys())
        for name, rows in wanted.items():
            stored = set()
            for _, keywords in present[name]:
                for keyword in keywords:
                    stored.add(keyword._replace(category=category_names.get(keyword.category, keyword.category)))
            if stored == set(rows):
                outcomes["unchanged"] += 1
                continue
            outcomes["updated" if stored else "added"] += 1
            old_documents = [document for document, _ in present[name]]
            for row, document in zip_longest(rows, old_documents):
                writes.append(_write_for(row, document, stored_as))
        if writes:
            documents.bulk_write(writes)
    return Imported(outcomes["added"], outcomes["updated"], outcomes["unchanged"])


def _write_for(row: Keyword | None, document: Document | None, stored_as: Mapping[str, str]) -> object:
    """Gives the operation that makes a document hold a row. Either of the two may be missing, but not both."""
    from pymongo import DeleteOne, InsertOne, UpdateOne

    if row is None:
        assert document is not None
        return DeleteOne({"_id": document["_id"]})
    if document is None:
        return InsertOne(_new_document(row, stored_as))

    category = _stored(stored_as.get(row.category, row.category))
    names = {"category": "c", "title": "title", "rule": "rule"} | field_names(tuple(document))
    values = {"category": category, **_details(row)}
    update = {"$set": {names[field]: value for field, value in values.items()}}
    for field in ("title", "rule"):
        if field not in values and names[field] != names["keyword"]:
            update.setdefault("$unset", {})[names[field]] = ""
    return UpdateOne({"_id": document["_id"]}, update)


def remove_keywords(keywords: Collection[str], collection: MongoCollection) -> int:
    """Deletes the documents of these keywords, and gives the number of keywords that were there."""
    from pymongo import DeleteOne

    with collection.connect() as documents:
        present = _documents_of(documents, keywords)
        deletions = [DeleteOne({"_id": document["_id"]}) for stored in present.values() for document, _ in stored]
        if deletions:
            documents.bulk_write(deletions)
    return len(present)


def _documents_of(documents: Any, keywords: Collection[str]) -> defaultdict[str, list[tuple[Document, list[Keyword]]]]:
    """Gives the documents of each of these keywords, each with the rows that it holds.

    They are compared here and not by a query, since a stored keyword may be a number or have spaces around it.
    """
    by_keyword = defaultdict(list)
    for batch, rows in _batches(documents):
        chosen = rows.take(np.flatnonzero([keyword in keywords for keyword in rows.column("keyword").to_pylist()]))
        by_document = defaultdict(list)
        for index, keyword in zip(chosen.origins.tolist(), keywords_in(chosen.table), strict=True):
            by_document[index].append(keyword)
        for index, own in by_document.items():
            by_keyword[own[0].keyword].append((batch[index], own))
    return by_keyword


def _rows_in(documents: list[Document]) -> Rows:
    return document_rows(documents, _places([document.get("_id") for document in documents]))


def _places(ids: list[object]) -> Callable[[int], str]:
    return lambda index: f"The document with _id {ids[index]!r}"


def _details(keyword: Keyword) -> dict[str, str]:
    return {field: value for field, value in (("title", keyword.title), ("rule", keyword.rule)) if value}


def _stored(category: str) -> int | str:
    return int(category) if re.fullmatch("0|[1-9][0-9]{0,17}", category) else category
