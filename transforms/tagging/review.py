"""`keywords check`: the rows of a table that will not do what their author meant."""

import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from beam_pipeline.transforms.kernels.layout import NUMBER, SMALL_NUMBER, TINY, TWO_HAN
from beam_pipeline.transforms.keywords.table import Keyword, Row, is_complete
from beam_pipeline.transforms.records.model import text_array
from beam_pipeline.transforms.tagging.folding import as_strings, fold
from beam_pipeline.transforms.tagging.index import shapes_of

# Counts in jieba's dictionary, out of 60 million. Titles that it knows mostly have under 100.
_EVERYDAY_FREQUENCY = 300
_SHORT_LATIN_WORD = 5

NEVER_MATCHES = "never matches"
DUPLICATE = "duplicate"
TWO_CATEGORIES = "two categories"
MAY_MISFIRE = "may misfire"
_WORST_FIRST = (NEVER_MATCHES, DUPLICATE, TWO_CATEGORIES, MAY_MISFIRE)


class Finding(NamedTuple):
    kind: str
    row: Row
    problem: str
    advice: str


def review(rows: Sequence[Row], category_names: Mapping[str, str]) -> list[Finding]:
    """Gives what is wrong with each row, the worst kinds of problem first."""
    rows = [_with_named_category(row, category_names) for row in rows]
    folded = fold(text_array([row.keyword.keyword for row in rows]))
    keys = as_strings(folded).to_pylist()
    shapes, _ = shapes_of(folded)
    everyday = _everyday_words()
    findings = []
    usable = []
    for row, key, shape in zip(rows, keys, shapes.tolist(), strict=True):
        problem = _why_never(row.keyword, key, shape)
        if problem:
            findings.append(Finding(NEVER_MATCHES, row, *problem))
            continue
        usable.append((row, key))
        problem = _why_misfire(row.keyword, key, shape, everyday)
        if problem and row.keyword.rule != "block":
            findings.append(Finding(MAY_MISFIRE, row, *problem))
    findings += _repeats(usable)
    return sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.kind))


def _with_named_category(row: Row, category_names: Mapping[str, str]) -> Row:
    category = row.keyword.category
    return Row(row.place, row.keyword._replace(category=category_names.get(category, category)))


def _why_never(keyword: Keyword, key: str, shape: int) -> tuple[str, str] | None:
    if not is_complete(keyword):
        return (
            f"It has no {'category' if keyword.keyword else 'keyword'}, so it is left out.",
            "Fill it in, or delete the row.",
        )
    if not key:
        return "It has no letter or digit, and separators are ignored.", "Use a spelling that has some."
    if shape == SMALL_NUMBER:
        return (
            "A number of one or two digits never counts.",
            f"Use a longer spelling, with {keyword.keyword} as its title.",
        )
    return None


def _why_misfire(keyword: Keyword, key: str, shape: int, everyday: set[str]) -> tuple[str, str] | None:
    longer = "Prefer a longer spelling with the same title"
    if shape in (TINY, NUMBER):
        return (
            "It is so short that it counts only first in a name, and there it tags any name that starts so.",
            longer + ".",
        )
    if key in everyday:
        strict = ", keep the rule names" if shape == TWO_HAN else ""
        return "It is an everyday word.", f"{longer}{strict}, or add the phrases it misfires in with the rule block."
    if keyword.keyword.isascii() and keyword.keyword.isalpha() and len(key) <= _SHORT_LATIN_WORD:
        return "It is one short word, which other names will have too.", f"{longer}, or add blocking phrases."
    return None


def _repeats(rows: Sequence[tuple[Row, str]]) -> Iterator[Finding]:
    spellings: dict[tuple[str, str], Row] = {}
    homes: dict[tuple[str, str], Row] = {}
    tagging = {key for row, key in rows if row.keyword.rule != "block"}
    for row, key in rows:
        keyword = row.keyword
        first = spellings.setdefault((key, keyword.category), row)
        if first is not row:
            problem = f"It folds to the same as {first.keyword.keyword} ({first.place})."
            has_two_titles = len({first.keyword.title, keyword.title} - {""}) > 1
            advice = (
                "Keep the one whose title is right." if has_two_titles else "Delete one: either matches both spellings."
            )
            yield Finding(DUPLICATE, row, problem, advice)
        elif keyword.rule == "block" and key in tagging:
            yield Finding(DUPLICATE, row, "It is a keyword too, which it cannot block.", "Delete one of the two.")
        elif keyword.rule != "block":
            first_of_key = homes.setdefault(("key", key), row)
            first_of_title = homes.setdefault(("title", keyword.title or keyword.keyword), row)
            other = first_of_key if first_of_key.keyword.category != keyword.category else first_of_title
            if other.keyword.category != keyword.category:
                elsewhere = f"as {other.keyword.keyword} in {other.keyword.category} ({other.place})"
                problem = f"It is in {keyword.category}, and {elsewhere}."
                yield Finding(TWO_CATEGORIES, row, problem, "If both tags are not wanted, keep one category.")


def _everyday_words() -> set[str]:
    spec = importlib.util.find_spec("jieba")
    dictionary = Path(spec.origin if spec and spec.origin else "").with_name("dict.txt")
    entries = (line.split(" ") for line in dictionary.read_text(encoding="utf-8").splitlines())
    # Names of people and other proper nouns are not everyday words, however frequent.
    return {
        word
        for word, count, kind in entries
        if int(count) >= _EVERYDAY_FREQUENCY and (len(word) < 3 or kind not in ("nr", "nz"))
    }
