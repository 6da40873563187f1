"""Finding where each field's value is: in a column, in the JSON that a column holds, or in the name of a folder."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from beam_pipeline.transforms.errors import PipelineError

Field = str | int  # A name, a dotted path, or a column number from 1.
FolderValues = Mapping[str, str | None]
ARCHIVE_NAME = r"(?i)\.(?:zip|tar(?:\.\w+)?|t[gx]z|tbz2?)"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ARCHIVE_BEFORE_MEMBER = re.compile(rf"{ARCHIVE_NAME}!")


class MissingFieldError(PipelineError):
    """A file lacks a field. `present` are the fields that it has."""

    def __init__(self, path: str, field: Field, present: Iterable[str], advice: str = "") -> None:
        names = ", ".join(repr(name[:40]) for name in islice(present, 40)) or "none"
        super().__init__(f"{path} has no field {field!r}. Its fields are: {names}. {advice}".strip())
        # A file with no header has a user's row where its names should be.
        is_numbers = re.fullmatch(r"[\d', ]*", names)
        self.private_message = (
            str(self)
            if is_numbers
            else f"{path} has no field {field!r}. This run does not show its fields. {advice}".strip()
        )


class Source(NamedTuple):
    """Where a field's value is.

    `Source("user", "user")` is a column. `Source("log.user", "log")` is a path into the JSON in the column `log`.
    `Source("dt", None)` is a folder such as `dt=2026-10-01`.
    """

    field: Field
    column: Field | None


Sources = tuple[Source, ...]


class Wanted(NamedTuple):
    """The fields that a run wants of one file."""

    required: tuple[Field, ...]
    optional: tuple[Field, ...] = ()  # A folder above the file gives these, unless the file has them itself.

    @classmethod
    def of(cls, fields: Sequence[Field], path: str) -> "Wanted":
        offered = folder_values(path, fields)
        return cls(tuple(field for field in fields if field not in offered), tuple(offered))

    @property
    def fields(self) -> tuple[Field, ...]:
        return *self.required, *self.optional

    def resolve(self, has_column: Callable[[Field], object]) -> Sources:
        """Gives the source of each field that has one. A column with its whole name comes before a shorter one."""
        found = (Source(field, next(filter(has_column, _holders_of(field)), None)) for field in self.fields)
        return tuple(source for source in found if source.column is not None or source.field in self.optional)

    def missing(self, sources: Sources) -> list[Field]:
        """Gives the fields that `resolve` found no source for."""
        found = {source.field for source in sources}
        return [field for field in self.required if field not in found]

    def unchecked(self) -> Sources:
        """Gives the sources for a file that has no row to look at."""
        return self.resolve(self.required.__contains__)


def columns_in(sources: Sources) -> list[Field]:
    """Gives the columns that a format must read, each once."""
    return list(dict.fromkeys(source.column for source in sources if source.column is not None))


def _holders_of(field: Field) -> Iterator[Field]:
    """Yields the columns that could hold a field. For `2.file.name` they are that name, `2.file` and the number 2."""
    yield field
    name = str(field)
    while "." in name:
        name = name.rpartition(".")[0]
        yield name if "." in name else first_step(name)


def first_step(field: Field) -> Field:
    """Returns the name or the column number with which a dotted path starts."""
    step = str(field).partition(".")[0]
    return int(step) if step.isdecimal() and int(step) else step


@functools.lru_cache(1 << 12)
def loose(name: str) -> str:
    """Returns a field's name without the differences that people do not mean: case, width, spaces and joiners."""
    return re.sub(r"""[\s_\-#"'\ufeff]""", "", unicodedata.normalize("NFKC", name).casefold())


def find_name(name: str, names: Sequence[str], path: str) -> int | None:
    """Returns the index of a name, or None. An exact match comes before a loose one, and two matches are an error."""
    indices = [index for index, other in enumerate(names) if other == name]
    indices = indices or [index for index, other in enumerate(names) if loose(other) == loose(name)]
    if len(indices) > 1:
        raise PipelineError(f"{path} has {len(indices)} fields called {name!r}. Rename one, or give a column number.")
    return indices[0] if indices else None


def folder_values(path: str, fields: Iterable[str | int]) -> FolderValues:
    """Returns the value of each field that a folder such as `dt=2026-10-01` names. The nearest folder counts."""
    values = _values_of(path.rpartition("/")[0]) if "=" in path else None
    if not values:
        return {}
    return {field: values[loose(field)] for field in fields if isinstance(field, str) and loose(field) in values}


def folder_names(path: str) -> tuple[str, ...]:
    """Gives the names of all the partition folders above a file."""
    return tuple(_values_of(path.rpartition("/")[0])) if "=" in path else ()


@functools.lru_cache(1 << 16)
def _values_of(folder: str) -> FolderValues:
    values = {}
    for name in folder.encode(errors="replace").decode().split("/"):
        key, is_partition, value = _ARCHIVE_BEFORE_MEMBER.split(name)[-1].partition("=")
        if is_partition:
            values[loose(unquote(key.rpartition("!")[2]))] = None if value == _NO_VALUE else unquote(value)
    return values
