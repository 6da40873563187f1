"""What the user said about the input."""

import codecs
import os
import re
import string
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.settings import setting
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.records.fields import ARCHIVE_NAME, Field, MissingFieldError, first_step, loose
from beam_pipeline.transforms.records.model import plain_user
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.storage.model import WILDCARD

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
INPUT_FORMATS = ("auto", "sequencefile", "tsv", "csv", "jsonl", "parquet", "orc", "avro", "lines", "files")


class Condition(NamedTuple):
    """One `where`: the field must have one of the values, which are in lower case."""

    field: Field
    values: tuple[str, ...]

    @classmethod
    def of(cls, typed: str) -> "Condition":
        field, *rest = re.split("[=＝]", typed, maxsplit=1)
        values = {plain_user(value.strip().lower()) for value in re.split("[,，]", "".join(rest))}
        kept = sorted(filter(None, values))
        if not kept or field.endswith(("!", "<", ">")) or kept[0].startswith("="):
            raise PipelineError(f"`where` looks like action=play,download, not {typed!r}.")
        return cls(_field(field), tuple(kept))

    def __str__(self) -> str:
        return f"{loose(str(self.field))}={','.join(self.values)}"


@dataclass
class InputSpec:
    """The settings for reading, as a user types them. Making one checks them, and puts each into one spelling."""

    inputs: tuple[str, ...] = ()
    input_format: str = setting("auto", "Format of the input; auto goes by magic and extension", choices=INPUT_FORMATS)
    text_field: Field | Sequence[Field] = setting(
        "text", "Name, dotted JSON path or column number from 1; a comma list is joined with /"
    )
    id_field: Field | None = setting(None, "The field that identifies a record")
    user_field: Field | None = setting(None, "The field that names the user; with it, tag writes profiles")
    time_field: Field | Sequence[Field] | None = setting(None, "The field that holds the time")
    timezone: str = setting("UTC", "Zone of the times that state none, such as Asia/Shanghai or +08:00")
    time_format: str | None = setting(None, "A strptime format, for times that are ambiguous or unusual")
    delimiter: str | None = setting(None, r"Separator of delimited text; \t and \x01 may be typed so")
    escape_char: str | None = setting(
        None, "The character that escapes quotes and separators in CSV from Spark or MySQL: a backslash"
    )
    header: bool = setting(False, "The files have a header although the fields are numbered")
    pattern: str | None = setting(None, "A regular expression whose named groups are the fields of a line")
    encoding: str = setting("utf-8", "Encoding of the input, such as gbk, gb18030, big5 or utf-16")

    # A job sets these for its own needs.
    conditions: tuple[Condition, ...] = ()  # A record that fails one of them is marked in the column LEFT_OUT.
    private: bool = False  # If true, rejects and errors must not quote a row.
    hides_users: bool = False  # If true, the reader notes the users that the paths of their own rows name.
    always_ids: bool = False  # If true, a record that has no id gets its path and position as one.
    takes_tokens: bool = False  # If true, `tokenized-documents` are read as tokens, and not as text.
    identifies_files: bool = False  # If true, the reader notes how each file can be known again.

    def __post_init__(self) -> None:
        if self.input_format not in INPUT_FORMATS:
            raise PipelineError(f"The input format {self.input_format!r} is unknown. Use {', '.join(INPUT_FORMATS)}.")
        self.text_fields = _field_list(self.text_field)
        # A date and a time of day may stand apart.
        self.time_fields = () if self.time_field in (None, "") else _field_list(self.time_field)
        self.id_field = None if self.id_field in (None, "") else _field(self.id_field)
        self.user_field = None if self.user_field in (None, "") else _field(self.user_field)
        named = {"id": self.id_field, "user": self.user_field}
        self.optional_fields = {column: field for column, field in named.items() if field is not None}
        fields = [*self.text_fields, *self.optional_fields.values(), *self.time_fields]
        self.fields = tuple(dict.fromkeys([*fields, *(condition.field for condition in self.conditions)]))

        self.delimiter = _delimiter(self.delimiter) if self.delimiter else None
        self.encoding = encoding_name(self.encoding)
        self.time_parser = TimeParser(self.timezone or "UTC", self.time_format or None)
        self.escape_char = _escape_char(self.escape_char) if self.escape_char else None
        if self.escape_char and self.escape_char in (self.delimiter or ",;|"):
            raise PipelineError("`escape_char` cannot be a separator too.")
        if self.pattern:
            self._check_pattern(self.pattern)

    @classmethod
    def of(cls, inputs: Paths, **settings: Any) -> "InputSpec":
        return cls(absolute_paths(inputs), **settings)

    @property
    def reading(self) -> str:
        """A hash of the settings that decide which records a file gives, apart from their users and time zone."""
        fields = [[loose(str(field)) for field in some] for some in (self.text_fields, self.time_fields)]
        dialect = self.input_format, self.delimiter, self.escape_char, self.header, self.pattern, self.encoding
        return f"{zlib.crc32(ascii([fields, dialect, self.time_parser.time_format]).encode()):08x}"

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
    is_one_file = not (storage.is_remote(name) or WILDCARD.search(name) or os.path.isdir(name))
    return not is_one_file or "=" in name or bool(re.search(f"{ARCHIVE_NAME}$", name))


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
