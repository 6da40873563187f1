"""Keywords, and the canonical snapshot of a table of them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.arrays import bytes_and_offsets, flat
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.kernels.layout import RULES

_LINE_BREAKS_AND_TABS = re.compile(r"[\x00-\x1f\x85\u2028\u2029]+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Keyword(NamedTuple):
    """A text to find and its category. Keywords with one `title` are aliases; `rule` is a match mode, or block."""

    keyword: str
    category: str
    title: str = ""
    rule: str = ""


class Row(NamedTuple):
    """A keyword as its source has it, and the place where a user can find it there."""

    place: str
    keyword: Keyword


def cell_text(value: object) -> str:
    """Gives a cell or a field as text. Shells and spreadsheets store 2 as 2.0."""
    if not isinstance(value, str):
        if value is None or value != value:  # pandas writes NaN for an empty cell
            return ""
        value = str(value)
        whole = _WHOLE_NUMBER.fullmatch(value)
        if whole:
            return whole[1]
    if not value.isprintable():
        value = _LINE_BREAKS_AND_TABS.sub(" ", value.replace("\ufeff", "")).encode(errors="replace").decode()
    return value.strip()


def category_text(value: object) -> str:
    text = cell_text(value)
    whole = _WHOLE_NUMBER.fullmatch(text) if "." in text else None
    return whole[1] if whole else text


def parse_keyword(place: str, keyword: object, category: object, title: object = "", rule: object = "") -> Keyword:
    parsed = Keyword(cell_text(keyword), category_text(category), cell_text(title), cell_text(rule).lower())
    if parsed.rule not in RULES:
        raise PipelineError(
            f"{place}: the rule {parsed.rule!r} is unknown. Use names, prose, titles or block, or none."
        )
    if len(parsed.keyword) > limits.KEYWORD_CHARACTERS:
        raise PipelineError(
            f"{place}: the keyword {parsed.keyword[:20]!r}... has {len(parsed.keyword):,} characters, "
            f"and the limit is {limits.KEYWORD_CHARACTERS}."
        )
    return parsed


def is_complete(keyword: Keyword) -> bool:
    return bool(keyword.keyword and (keyword.category or keyword.rule == "block"))


@dataclass(frozen=True)
class KeywordTable:
    """Distinct, sorted keywords: the same table whatever the source and its order."""

    rows: pa.Table
    notes: tuple[str, ...] = ()
    edition: int = 0  # Of the tables that a trigger gives for one window, the latest has the highest.

    @classmethod
    def of(cls, keywords: Iterable[Keyword]) -> "KeywordTable":
        def row(keyword: object) -> Row:
            if not isinstance(keyword, tuple | list) or not 2 <= len(keyword) <= len(Keyword._fields):
                raise PipelineError(f"Expected a Keyword(keyword, category), and got {keyword!r}.")
            return Row("A keyword", parse_keyword("A keyword", *keyword))

        return cls.from_rows(map(row, keywords))

    @classmethod
    def from_rows(cls, rows: Iterable[Row], category_names: Mapping[str, str] | None = None) -> "KeywordTable":
        complete: list[Keyword] = []
        skipped: list[str] = []
        for place, keyword in rows:
            if is_complete(keyword):
                complete.append(keyword)
            else:
                skipped.append(place)
        keywords, categories, titles, rules = (
            pa.array([keyword[field] for keyword in complete], pa.string()) for field in range(len(Keyword._fields))
        )
        if category_names:
            categories = pa.array([category_names.get(name, name) for name in categories.to_pylist()], pa.string())
        table = pa.table([keywords, categories, titles, rules], Keyword._fields)
        table = table.group_by(Keyword._fields, use_threads=False).aggregate([])
        notes = []
        if skipped:
            notes.append(
                f"Left out {len(skipped):,} keyword row(s) with no keyword or no category. The first: {skipped[0]}."
            )
        return cls(table.sort_by([(name, "ascending") for name in Keyword._fields]), tuple(notes))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Keyword]:
        return map(Keyword, *(column.to_pylist() for column in self.rows.columns))

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes)

    def snapshot(self) -> "KeywordTable":
        """A table can stand in for a source of one."""
        return self

    def column(self, name: str) -> pa.Array:
        return flat(self.rows[name])

    @cached_property
    def fingerprint(self) -> str:
        lines = pc.binary_join_element_wise(*map(self.column, Keyword._fields), "\n", "\t")
        return hashlib.sha256(bytes_and_offsets(lines)[0].data).hexdigest()
