"""Where a keyword table comes from."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.cells import category_text
from beam_pipeline.transforms.keywords.database import read_keyword_documents
from beam_pipeline.transforms.keywords.files import TableEncoding, read_keyword_file
from beam_pipeline.transforms.keywords.table import Keyword, KeywordRows, KeywordTable, TableOptions
from beam_pipeline.transforms.storage.mongo import MongoCollection, is_mongo_uri, split_password
from beam_pipeline.transforms.storage.secrets import check_reference

DEFAULT_COLLECTION = "file_keyword"


@dataclass(frozen=True)
class KeywordSource:
    """It holds no password, so it may enter a job graph."""

    place: str | MongoCollection
    category_names: Mapping[str, str]
    encoding: TableEncoding = TableEncoding()  # noqa: RUF009 (it is a tuple)
    options: TableOptions = TableOptions()  # noqa: RUF009 (it is a tuple)

    @classmethod
    def of(
        cls,
        source: str | os.PathLike[str],
        collection: str = DEFAULT_COLLECTION,
        categories: str | Mapping[object, str] | None = None,
        password: str | None = None,
        encoding: str = "utf-8",
        list_separator: str | None = None,
        keywords_encoding: str | None = None,
    ) -> "KeywordSource":
        """A password inside the address is left out; `password` is a reference to one."""
        names = category_names(categories or {})
        known = TableEncoding.of(keywords_encoding, encoding)
        options = TableOptions(list_separator=list_separator or "")
        source = os.fspath(source)
        if not is_mongo_uri(source):
            if re.match(r"(?i)mongo\w*[:+]|[^/]*:[^/]*@", source):
                raise PipelineError("A MongoDB address looks like mongodb://host/database.")
            return cls(storage.absolute(source), names, known, options)
        reference = check_reference(password, "`password`") if password else None
        return cls(MongoCollection(split_password(source)[0], collection, reference), names, options=options)

    def rows(self, password: str | None = None) -> KeywordRows:
        return KeywordRows.joined(self._parts(password))

    def _parts(self, password: str | None) -> Iterator[KeywordRows]:
        if isinstance(self.place, str):
            return read_keyword_file(self.place, self.encoding, self.options)
        return read_keyword_documents(self.place, password, self.options)

    def snapshot(self, password: str | None = None, needs_keywords: bool = True) -> KeywordTable:
        """Without `needs_keywords`, a table that has only ignored phrases will do."""
        table = KeywordTable.from_rows(self._parts(password), self.category_names)
        if len(table.ignored_rows) and not len(table):
            if needs_keywords:
                raise PipelineError(f"The keyword table {self.place} has only rows with the rule ignore. Add keywords.")
        elif not len(table):
            advice = (
                "Each row needs a keyword and a category, with a tab or a comma between them."
                if isinstance(self.place, str)
                else "Check the database and `collection`; a document needs the fields n and c."
            )
            raise PipelineError(" ".join([f"The keyword table {self.place} is empty.", *table.notes, advice]))
        return table


def category_names(categories: str | Mapping[object, str]) -> dict[str, str]:
    if isinstance(categories, str):
        pairs = [re.split("[=＝]", entry, maxsplit=1) for entry in re.split("[,，]", categories) if entry.strip()]
        if not all(len(pair) == 2 and all(map(str.strip, pair)) for pair in pairs):
            raise PipelineError(f"`categories` looks like 2=综艺,3=韩剧, not {categories!r}.")
        categories = {pair[0]: pair[1] for pair in pairs}
    return {category_text(number): category_text(name) for number, name in categories.items()}


def read_table(keywords: str | os.PathLike[str] | Iterable[Keyword], encoding: str = "utf-8") -> KeywordTable:
    """Reads a table from a path, a MongoDB address that may hold its password, or the keywords themselves."""
    if not isinstance(keywords, str | os.PathLike):
        return KeywordTable.of(keywords)
    table = KeywordSource.of(keywords, encoding=encoding).snapshot(password_in(keywords))
    table.log_notes()
    return table


def password_in(source: str | os.PathLike[str]) -> str | None:
    return split_password(os.fspath(source))[1] if is_mongo_uri(os.fspath(source)) else None
