"""Keyword tables in MongoDB."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from beam_pipeline.transforms.keywords.fields import document_rows, find_fields
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable, Row
from beam_pipeline.transforms.storage.mongo import MongoCollection

_DOCUMENTS_PER_READ = 50_000

Document = Mapping[str, Any]


class Imported(NamedTuple):
    added: int
    updated: int
    unchanged: int


def read_keyword_documents(collection: MongoCollection, password: str | None = None) -> Iterator[Row]:
    # One plain find(): splitting, as Beam's reader does, needs more than the read role and one type of _id.
    with collection.connect(password) as documents:
        for document in documents.find(batch_size=_DOCUMENTS_PER_READ):
            yield from _rows_in(document)


def import_keywords(table: KeywordTable, collection: MongoCollection, category_names: Mapping[str, str]) -> Imported:
    """Add what is missing, and set titles and rules that the table gives. Nothing is deleted.

    `table` has named categories; a name in `category_names` is stored as its number.
    """
    from pymongo import UpdateOne

    wanted: dict[tuple[str, str], dict[str, str]] = {}
    for keyword in table:
        wanted.setdefault(keyword[:2], {}).update(_details(keyword))
    stored_as = {name: number for number, name in category_names.items()}
    updates = []
    present = set()
    changed = set()
    with collection.connect() as documents:
        for document in documents.find(batch_size=_DOCUMENTS_PER_READ):
            for _, stored in _rows_in(document):
                key = (stored.keyword, category_names.get(stored.category, stored.category))
                present.add(key)
                new_details = wanted.get(key, {}).items() - _details(stored).items()
                if new_details:
                    names = _field_names(document)
                    changes = {names.get(field, field): value for field, value in new_details}
                    updates.append(UpdateOne({"_id": document["_id"]}, {"$set": changes}))
                    changed.add(key)
        new = [
            {"n": keyword, "c": _stored(stored_as.get(category, category)), **details}
            for (keyword, category), details in wanted.items()
            if (keyword, category) not in present
        ]
        if new:
            documents.insert_many(new)
        if updates:
            documents.bulk_write(updates)
    return Imported(len(new), len(changed), len(wanted) - len(new) - len(changed))


def replace_keywords(table: KeywordTable, collection: MongoCollection, category_names: Mapping[str, str]) -> Imported:
    """Give each keyword of the table exactly its categories, title and rule. Other fields of a document stay."""
    wanted: defaultdict[str, list[Keyword]] = defaultdict(list)
    for keyword in table:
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
    category = _stored(stored_as.get(row.category, row.category))
    if document is None:
        return InsertOne({"n": row.keyword, "c": category, **_details(row)})

    names = {"category": "c", "title": "title", "rule": "rule"} | _field_names(document)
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
    for document in documents.find(batch_size=_DOCUMENTS_PER_READ):
        rows = [keyword for _, keyword in _rows_in(document)]
        if rows[0].keyword in keywords:
            by_keyword[rows[0].keyword].append((document, rows))
    return by_keyword


def _rows_in(document: Document) -> Iterator[Row]:
    return document_rows(f"The document with _id {document.get('_id')!r}", document)


def _field_names(document: Document) -> dict[str, str]:
    """Gives the name that the document has for each of Keyword's fields."""
    return {field: list(document)[index] for field, index in find_fields(tuple(document)).items()}


def _details(keyword: Keyword) -> dict[str, str]:
    return {field: value for field, value in (("title", keyword.title), ("rule", keyword.rule)) if value}


def _stored(category: str) -> int | str:
    return int(category) if re.fullmatch("0|[1-9][0-9]{0,17}", category) else category
