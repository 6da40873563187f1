"""What the user said about the input."""

import codecs
import os
import re
import string
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.formats import FORMATS
from beam_pipeline.transforms.records.times import TimeParser

Field = str | int  # A name, or a column number from 1.
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
ARCHIVE_NAME = r"(?i)\.(?:zip|tar(?:\.\w+)?|t[gx]z|tbz2?)"


class MissingFieldError(PipelineError):
    def __init__(self, path: str, field: Field, present: Iterable[str], advice: str = "") -> None:
        self.present = list(present)[:40]
        names = ", ".join(repr(name[:40]) for name in self.present) or "none"
        super().__init__(f"{path} has no field {field!r}. Its fields are: {names}. {advice}".strip())
        self.field = field
        # A file with no header has a user's row where its names should be.
        is_numbers = re.fullmatch(r"[\d', ]*", names)
        self.private_message = (
            str(self)
            if is_numbers
            else f"{path} has no field {field!r}. This run does not show its fields. {advice}".strip()
        )


@dataclass(frozen=True)
class InputSpec:
    inputs: tuple[str, ...]
    input_format: str = "auto"
    text_fields: tuple[Field, ...] = ("text",)
    user_field: Field | None = None
    id_field: Field | None = None
    time_fields: tuple[Field, ...] = ()  # A date and a time of day may stand apart.
    delimiter: str | None = None
    pattern: str | None = None
    encoding: str = "utf-8"
    header: bool = False
    time_parser: TimeParser = TimeParser()  # noqa: RUF009 (it is frozen)
    private: bool = False  # If true, rejects and errors must not quote a row.
    always_ids: bool = False  # If true, a record that has no id gets its path and position as one.
    takes_tokens: bool = False  # If true, `tokenized-documents` are read as tokens, and not as text.
    identifies_files: bool = False  # If true, the reader notes how each file can be known again.
    escape_char: str | None = None

    @classmethod
    def of(
        cls,
        inputs: Paths,
        input_format: str = "auto",
        text_field: Field | Sequence[Field] = "text",
        user_field: Field | None = None,
        id_field: Field | None = None,
        time_field: Field | Sequence[Field] | None = None,
        delimiter: str | None = None,
        pattern: str | None = None,
        encoding: str = "utf-8",
        header: bool = False,
        timezone: str = "UTC",
        time_format: str | None = None,
        escape_char: str | None = None,
    ) -> "InputSpec":
        """Checks the settings as a user types them."""
        if input_format not in ("auto", *FORMATS):
            raise PipelineError(f"The input format {input_format!r} is unknown. Use auto, {', '.join(FORMATS)}.")
        user, identifier = (None if name in (None, "") else _field(name) for name in (user_field, id_field))
        spec = cls(
            absolute_paths(inputs),
            input_format,
            _field_list(text_field),
            user,
            identifier,
            () if time_field in (None, "") else _field_list(time_field),
            _delimiter(delimiter) if delimiter else None,
            pattern or None,
            encoding_name(encoding),
            header,
            TimeParser(timezone, time_format or None),
            escape_char=_escape_char(escape_char) if escape_char else None,
        )
        if spec.escape_char and spec.escape_char in (spec.delimiter or ",;|"):
            raise PipelineError("`escape_char` cannot be a separator too.")
        if pattern:
            spec._check_pattern(pattern)
        return spec

    @property
    def optional_fields(self) -> dict[str, Field]:
        named = {"id": self.id_field, "user": self.user_field}
        return {column: field for column, field in named.items() if field is not None}

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys([*self.text_fields, *self.optional_fields.values(), *self.time_fields]))

    @property
    def has_numbered_field(self) -> bool:
        return any(isinstance(first_step(field), int) for field in self.fields)

    def without(self, fields: Collection[Field]) -> "InputSpec":
        return replace(
            self,
            text_fields=tuple(field for field in self.text_fields if field not in fields),
            user_field=None if self.user_field in fields else self.user_field,
            id_field=None if self.id_field in fields else self.id_field,
            time_fields=tuple(field for field in self.time_fields if field not in fields),
        )

    def _check_pattern(self, pattern: str) -> None:
        try:
            compiled = compile_pattern(pattern)
        except re.error as error:
            raise PipelineError(f"`pattern` is not a regular expression: {error}.") from None
        for field in self.fields:
            group = first_step(field)
            if isinstance(group, str) and any(map(_may_have_partitions, self.inputs)):
                continue  # A folder may give it. The reader finds out.
            if group not in compiled.groupindex and group not in range(1, compiled.groups + 1):
                raise MissingFieldError("`pattern`", field, compiled.groupindex, "Name a group as in (?P<text>...).")


def _may_have_partitions(name: str) -> bool:
    is_one_file = not (storage.is_remote(name) or storage.WILDCARD.search(name) or os.path.isdir(name))
    return not is_one_file or "=" in name or bool(re.search(f"{ARCHIVE_NAME}$", name))


def first_step(field: Field) -> Field:
    """Returns the name or the column number with which a dotted path starts."""
    step = str(field).partition(".")[0]
    return int(step) if step.isdecimal() and int(step) else step


def absolute_paths(paths: Paths) -> tuple[str, ...]:
    return tuple(map(storage.absolute, [paths] if isinstance(paths, str | os.PathLike) else paths))


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compiles a user's pattern, in which Java's (?<name>...) is accepted beside Python's (?P<name>...)."""
    return re.compile(re.sub(r"(?<!\\)\(\?<(?=[A-Za-z_])", "(?P<", pattern))


def encoding_name(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        "".encode(name)  # This refuses codecs that are not for text.
    except LookupError:
        raise PipelineError(f"The encoding {encoding!r} is unknown. Try utf-8, gbk, gb18030, big5 or utf-16.") from None
    # Files called GB2312, GBK or Big5 hold characters of the larger sets that grew out of them.
    return {"utf-8-sig": "utf-8", "gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}.get(name, name)


def _field(field: Field | None) -> Field:
    name = str(field).strip()
    if not name or (name.isdecimal() and int(name) == 0):
        raise PipelineError(f"{name!r} is not a field. Give a name, or a column number; columns count from 1.")
    return int(name) if name.isdecimal() else name


def _field_list(fields: Field | Sequence[Field] | None) -> tuple[Field, ...]:
    return tuple(map(_field, str(fields).split(",") if isinstance(fields, Field | None) else fields))


def _delimiter(typed: str) -> str:
    if re.fullmatch(r"(\\(t|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-7]{1,3}))+", typed):
        typed = typed.encode().decode("unicode_escape")
    if {"\n", "\r", '"'} & set(typed):
        raise PipelineError("`delimiter` cannot hold a line break or a double quote.")
    return {"tab": "\t", "^A": "\x01"}.get(typed, typed)


def _escape_char(typed: str) -> str | None:
    if typed == '"':  # A doubled quote is always understood.
        return None
    character = "\\" if typed == "\\\\" else typed  # SQL and Scala spell a backslash so.
    if len(character) != 1 or character not in string.punctuation:
        raise PipelineError("`escape_char` takes one ASCII punctuation mark, such as '\\'.")
    return character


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
