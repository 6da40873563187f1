"""The values that folders such as `dt=2026-10-01` give to the files below them, as Hive and Spark write tables."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import unquote

from beam_pipeline.transforms.records.spec import ARCHIVE_NAME, loose

Values = Mapping[str, str | None]
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ARCHIVE_BEFORE_MEMBER = re.compile(rf"{ARCHIVE_NAME}!")


def folder_values(path: str, fields: Iterable[str | int]) -> Values:
    """Returns the value of each field that a folder above the file names. The nearest such folder counts."""
    values = _values_of(path.rpartition("/")[0]) if "=" in path else None
    if not values:
        return {}
    return {field: values[_key(field)] for field in fields if isinstance(field, str) and _key(field) in values}


_key = functools.lru_cache(256)(loose)


@functools.lru_cache(1 << 16)
def _values_of(folder: str) -> Values:
    values = {}
    for name in folder.encode(errors="replace").decode().split("/"):
        key, is_partition, value = _ARCHIVE_BEFORE_MEMBER.split(name)[-1].partition("=")
        if is_partition:
            values[_key(unquote(key.rpartition("!")[2]))] = None if value == _NO_VALUE else unquote(value)
    return values


def may_name(text: bytes, field: str) -> bool:
    """Says whether the start of a text file may name the field. It spares most files the search for that column."""
    if not field.isascii():  # It may be escaped, or in another encoding.
        return True
    letters = r"[ _#'-]*".join(map(re.escape, _key(field.partition(".")[0])))
    plain = unicodedata.normalize("NFKC", text.decode(errors="replace")).lower()
    return any(
        not plain[found.start() - 1 : found.start()].isalnum()
        for found in re.finditer(rf"{letters}(?![a-z0-9])", plain)
    )


def are_apart(path: str, other: str, fields: Iterable[str], is_same: Callable[[str, str], bool]) -> bool:
    """Says whether folders above both files give one of the fields, and give it different values."""
    others = folder_values(other, fields)
    return any(
        field in others and not is_same(value or "", others[field] or "")
        for field, value in folder_values(path, fields).items()
    )
