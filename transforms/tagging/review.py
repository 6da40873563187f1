"""`keywords check`: the rows of a table that will not do what their author meant."""

import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, encode, first_appearances, mask_of, paired
from beam_pipeline.transforms.kernels.layout import NUMBER, SMALL_NUMBER, TINY, TWO_HAN
from beam_pipeline.transforms.keywords.cells import equal_to
from beam_pipeline.transforms.keywords.table import IGNORE, KeywordRows, PlacedKeyword
from beam_pipeline.transforms.tagging.folding import as_strings, fold
from beam_pipeline.transforms.tagging.index import shapes_of

# Counts in jieba's dictionary, out of 60 million. Titles that it knows mostly have under 100.
_EVERYDAY_FREQUENCY = 300
_SHORT_LATIN_WORD = 5
LATIN_WORD = r"^[^\pL\pN]*\p{Latin}[\p{Latin}\pM'’]*[^\pL\pN]*$"

NEVER_MATCHES = "never matches"
DUPLICATE = "duplicate"
TWO_CATEGORIES = "two categories"
MAY_MISFIRE = "may misfire"


class Finding(NamedTuple):
    kind: str
    row: PlacedKeyword
    problem: str
    advice: str


def review(rows: KeywordRows, category_names: Mapping[str, str]) -> list[Finding]:
    """Gives what is wrong with each row, the worst kinds of problem first."""
    rows = rows.with_category_names(category_names)
    rows = rows.take(np.flatnonzero(~equal_to(rows.column("rule"), IGNORE)))
    keys, shapes = _keys_and_shapes(rows.column("keyword"))
    is_complete = rows.are_complete()
    has_key = ~equal_to(keys, "")
    is_usable = is_complete & has_key & (shapes != SMALL_NUMBER)
    unusable = np.flatnonzero(~is_usable)
    findings = [
        Finding(NEVER_MATCHES, row, *_why_never(row, is_complete[index], has_key[index]))
        for index, row in zip(unusable, rows.take(unusable), strict=True)
    ]
    usable = np.flatnonzero(is_usable)
    rows = rows.take(usable)
    keys = keys.take(usable)
    findings += _repeats(rows, encode(keys)[0])
    findings += _misfires(rows, keys, shapes[usable])
    return findings


def _keys_and_shapes(keywords: pa.Array) -> tuple[pa.Array, Array]:
    folded = fold(keywords)
    return as_strings(folded), shapes_of(folded)[0]


def _why_never(row: PlacedKeyword, is_complete: bool, has_key: bool) -> tuple[str, str]:
    keyword = row.keyword.keyword
    if not is_complete:
        return f"It has no {'category' if keyword else 'keyword'}, so it is left out.", "Fill it in, or delete the row."
    if not has_key:
        return "It has no letter or digit, and separators are ignored.", "Use a spelling that has some."
    return "A number of one or two digits never counts.", f"Use a longer spelling, with {keyword} as its title."


def _misfires(rows: KeywordRows, keys: pa.Array, shapes: Array) -> Iterator[Finding]:
    is_tiny = np.isin(shapes, (TINY, NUMBER))
    is_everyday = mask_of(pc.is_in(keys, pa.array(_everyday_words(), pa.string())))
    is_word = mask_of(pc.match_substring_regex(rows.column("keyword"), LATIN_WORD))
    is_loose_word = is_word & ~equal_to(rows.column("rule"), "titles")
    is_short_word = is_word & (pc.utf8_length(keys).to_numpy() <= _SHORT_LATIN_WORD)
    is_risky = is_tiny | is_everyday | is_short_word | is_loose_word
    risky = np.flatnonzero(is_risky & ~equal_to(rows.column("rule"), "block"))
    longer = "Prefer a longer spelling with the same title"
    for index, row in zip(risky, rows.take(risky), strict=True):
        if is_tiny[index]:
            problem = "It is so short that it counts only first in a name, and there it tags any name that starts so."
            advice = f"{longer}."
        elif is_everyday[index]:
            strict = ", keep the rule names" if shapes[index] == TWO_HAN else ""
            problem = "It is an everyday word."
            advice = f"{longer}{strict}, or add the phrases it misfires in with the rule block."
        elif is_loose_word[index]:
            problem = "It is one Latin word, and tags other names that have it too."
            advice = "Give it the rule titles, so that it counts only as a whole title, or use a longer spelling."
        else:
            problem = "It is one short word, which other names will have too."
            advice = f"{longer}, or add blocking phrases."
        yield Finding(MAY_MISFIRE, row, problem, advice)


def _repeats(rows: KeywordRows, key_ids: Array) -> Iterator[Finding]:
    category_ids, _ = encode(rows.column("category"))
    firsts = _first_alike(pa.array(paired(key_ids, category_ids)))
    is_repeat = firsts != np.arange(len(rows))
    is_block = equal_to(rows.column("rule"), "block")
    blocks_a_keyword = is_block & np.isin(key_ids, key_ids[~is_block])
    doubled = np.flatnonzero(is_repeat | blocks_a_keyword)
    for index, row, first in zip(doubled, rows.take(doubled), rows.take(firsts[doubled]), strict=True):
        if not is_repeat[index]:
            yield Finding(DUPLICATE, row, "It is a keyword too, which it cannot block.", "Delete one of the two.")
            continue
        problem = f"It folds to the same as {first.keyword.keyword} ({first.place})."
        has_two_titles = len({first.keyword.title, row.keyword.title} - {""}) > 1
        advice = (
            "Keep the one whose title is right." if has_two_titles else "Delete one: either matches both spellings."
        )
        yield Finding(DUPLICATE, row, problem, advice)
    tagging = np.flatnonzero(~is_repeat & ~is_block)
    yield from _in_two_categories(rows.take(tagging), key_ids[tagging], category_ids[tagging])


def _in_two_categories(rows: KeywordRows, key_ids: Array, category_ids: Array) -> Iterator[Finding]:
    titles = rows.column("title")
    first_of_title = _first_alike(pc.if_else(equal_to(titles, ""), rows.column("keyword"), titles))
    first_of_key = _first_alike(pa.array(key_ids))
    others = np.where(category_ids[first_of_key] != category_ids, first_of_key, first_of_title)
    torn = np.flatnonzero(category_ids[others] != category_ids)
    for row, other in zip(rows.take(torn), rows.take(others[torn]), strict=True):
        elsewhere = f"as {other.keyword.keyword} in {other.keyword.category} ({other.place})"
        problem = f"It is in {row.keyword.category}, and {elsewhere}."
        yield Finding(TWO_CATEGORIES, row, problem, "If both tags are not wanted, keep one category.")


def _first_alike(values: pa.Array) -> Array:
    """Gives for each value the index of the first that equals it."""
    numbers, _ = encode(values)
    return first_appearances(numbers).take(numbers)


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
