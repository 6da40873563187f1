"""Keyword tables in MongoDB."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from beam_pipeline.transforms.keywords.fields import document_rows, find_fields
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable, Row
from beam_pipeline.transforms.storage.mongo import MongoCollection


class Imported(NamedTuple):
    added: int
    updated: int
    unchanged: int


def read_keyword_documents(collection: MongoCollection, password: str | None = None) -> Iterator[Row]:
    # One plain find(): splitting, as Beam's reader does, needs more than the read role and one type of _id.
    with collection.connect(password) as documents:
        for document in documents.find(batch_size=50_000):
            yield from document_rows(f"The document with _id {document.get('_id')!r}", document)


def import_keywords(table: KeywordTable, collection: MongoCollection, category_names: Mapping[str, str]) -> Imported:
    """Add what is missing, and set titles and rules that the table gives. Nothing is deleted.

    `table` has named categories; a name in `category_names` is stored as its number.
    """
    from pymongo import UpdateOne

    wanted: dict[tuple[str, str], dict[str, str]] = {}
    for keyword in table:
        wanted.setdefault(keyword[:2], {}).update(_details(keyword))
    stored_as = {name: number for number, name in category_names.items()}
    updates, present, changed = [], set(), set()
    with collection.connect() as documents:
        for document in documents.find(batch_size=50_000):
            for _, stored in document_rows(f"The document with _id {document.get('_id')!r}", document):
                key = (stored.keyword, category_names.get(stored.category, stored.category))
                present.add(key)
                if changes := dict(wanted.get(key, {}).items() - _details(stored).items()):
                    changes = {_field_names(document).get(field, field): to for field, to in changes.items()}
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
    from pymongo import DeleteOne, InsertOne, UpdateOne

    wanted: defaultdict[str, list[Keyword]] = defaultdict(list)
    for keyword in table:
        wanted[keyword.keyword].append(keyword)
    stored_as = {name: number for number, name in category_names.items()}
    writes: list[Any] = []
    outcomes = Counter[str]()
    with collection.connect() as documents:
        present = _documents_of(documents, wanted.keys())
        for name, rows in wanted.items():
            stored = {
                one._replace(category=category_names.get(one.category, one.category))
                for _, some in present[name]
                for one in some
            }
            outcomes["unchanged" if stored == set(rows) else "updated" if stored else "added"] += 1
            for row, held in zip_longest(rows, present[name]) if stored != set(rows) else ():
                category = _stored(stored_as.get(row.category, row.category)) if row else None
                if not held:
                    writes.append(InsertOne({"n": name, "c": category, **_details(row)}))
                elif not row:
                    writes.append(DeleteOne({"_id": held[0]["_id"]}))
                else:
                    names = {"category": "c", "title": "title", "rule": "rule"} | _field_names(held[0])
                    changes = {names[field]: to for field, to in ({"category": category} | _details(row)).items()}
                    emptied = {
                        names[field]: ""
                        for field in ("title", "rule")
                        if not getattr(row, field) and names[field] != names["keyword"]
                    }
                    writes.append(
                        UpdateOne({"_id": held[0]["_id"]}, {"$set": changes} | ({"$unset": emptied} if emptied else {}))
                    )
        if writes:
            documents.bulk_write(writes)
    return Imported(*(outcomes[field] for field in Imported._fields))


def remove_keywords(keywords: Collection[str], collection: MongoCollection) -> int:
    """Gives how many of them were there."""
    from pymongo import DeleteOne

    with collection.connect() as documents:
        if present := _documents_of(documents, keywords):
            documents.bulk_write(
                [DeleteOne({"_id": document["_id"]}) for some in present.values() for document, _ in some]
            )
    return len(present)


def _documents_of(documents: Any, keywords: Collection[str]) -> defaultdict[str, list[tuple[Any, list[Keyword]]]]:
    """They are compared here and not by a query, since a stored keyword may be a number or have spaces around it."""
    found = defaultdict(list)
    for document in documents.find(batch_size=50_000):
        rows = [keyword for _, keyword in document_rows(f"The document with _id {document.get('_id')!r}", document)]
        if rows[0].keyword in keywords:
            found[rows[0].keyword].append((document, rows))
    return found


def _field_names(document: Mapping[str, Any]) -> dict[str, str]:
    return {field: list(document)[index] for field, index in find_fields(tuple(document)).items()}


def _details(keyword: Keyword) -> dict[str, str]:
    return {field: value for field, value in (("title", keyword.title), ("rule", keyword.rule)) if value}


def _stored(category: str) -> int | str:
    return int(category) if re.fullmatch("0|[1-9][0-9]{0,17}", category) else category
