"""The other ways to write a keyword's season or sequel: 第二季, 第2季 and S02, or 2, II and 二."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of
from beam_pipeline.transforms.kernels.layout import LINK, Folded
from beam_pipeline.transforms.tagging.folding import fold, keys_of

_UNITS = ["", *"一二三四五六七八九"]
_CHINESE = [tens + unit for tens in ("", "十", "二十", "三十") for unit in _UNITS]
_ROMAN = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]

# A row has the ways to write one number. A keyword may have any of them, and gets all the others.
_SEASONS = [
    (f"第{_CHINESE[n]}季", f"第{n}季", f"第{n:02}季", f"S{n:02}", f"S{n}", f"Season {n}")
    for n in range(1, len(_CHINESE))
]
_PARTS = [(f"第{_CHINESE[n]}部", f"第{n}部") for n in range(1, len(_CHINESE))]
# A first part is seldom numbered, and I and X are more often words than numbers.
_SEQUELS = [(str(n), _ROMAN[n], _CHINESE[n]) for n in range(2, len(_ROMAN))]

_MAY_HAVE_NUMBER = r"(?i)季|第..?.?部|(?:[^\d]\d\d?|[ ._\p{Han}][iv][ivx]*|[Ⅱ-Ⅸ二三四五六七八九]) ?(?:$|[:：])"
# The pattern of a number with what follows it, and one that the title before it must have.
_SEASON = (r"(?i)[ ._]*(?P<number>第 ?[0-9一二三四五六七八九十]+ ?季|\b(?:s|season ?)\d\d?$)(?P<rest>.*)$", r"\pL")
_PART = (r"[ ._]*(?P<number>第 ?[0-9一二三四五六七八九十]+ ?部)(?P<rest>.*)$", r"\pL")
# A sequel's title ends in two Chinese characters or three other letters. F9 and 张三 are no sequels.
_SEQUEL = (
    r"(?i)[ ._]*(?P<number>[2-9Ⅱ-Ⅸ二三四五六七八九]|\b[iv][ivx]*)(?P<rest> ?[:：].*|)$",
    r"(?:\p{Han}{2}|\pL{3})[!?！？]?$",
)
_ENDS_IN_NO_TITLE = r"(?i)(?:[第期周初零一二两三四五六七八九十百千万]|\bseason)$"


def renumbered(keywords: pa.Array, keys: pa.Array, categories: pa.Array) -> tuple[Folded, Array]:
    """Gives the further spellings, and the row that each came from. `keys` are the folded keywords.

    They only fill gaps in the table. None is made that is a keyword itself, nor any for a keyword whose title without
    the number is one of the same category, as that finds the text already.
    """
    rows = np.flatnonzero(mask_of(pc.match_substring_regex(keywords, _MAY_HAVE_NUMBER)))
    if not len(rows):  # Compiling the patterns would take longer than the rest of a small table's index.
        return fold(keywords[:0]), rows
    numbered = pc.replace_substring(keywords.take(rows), "／", "/")
    seasons = _respelled(numbered, *_SEASON, _SEASONS)
    parts = _respelled(numbered, *_PART, _PARTS)
    sequels = _respelled(numbered, *_SEQUEL, _SEQUELS)
    made = pa.concat_tables([*seasons, *parts, *sequels])
    texts, stems, places = (column.combine_chunks() for column in made.columns)
    rows = rows.take(places.to_numpy())
    text_keys, stem_keys = keys_of(texts), keys_of(stems)
    # The table may be large and these are few, so it is looked up in them.
    is_near = pc.is_in(keys, pa.concat_arrays([text_keys, stem_keys]))
    listed = pc.binary_join_element_wise(keys.filter(is_near), categories.filter(is_near), "\t")
    has_stem = pc.is_in(pc.binary_join_element_wise(stem_keys, categories.take(rows), "\t"), listed)
    is_wanted = ~mask_of(has_stem) & ~mask_of(pc.is_in(text_keys, keys.filter(is_near)))
    folded = fold(texts.filter(is_wanted))
    folded.gaps[:] &= ~np.uint16(LINK)  # As in the keyword itself, a sign is only a separator.
    return folded, rows[is_wanted]


def _respelled(keywords: pa.Array, pattern: str, title: str, numbers: Sequence[tuple[str, ...]]) -> Iterator[pa.Table]:
    """For each way to write the number, it gives the spellings, their titles before it, and their keywords' places."""
    places = np.flatnonzero(mask_of(pc.match_substring_regex(keywords, pattern)))
    written, rests = pc.extract_regex(keywords.take(places), pattern).flatten()
    stems = pc.replace_substring_regex(keywords.take(places), pattern, "")
    ways = len(numbers[0])
    known = pa.array([way for row in numbers for way in row])
    own = pc.index_in(_plain(written), _plain(known)).fill_null(-1).to_numpy()
    is_usable = (own >= 0) & ~mask_of(pc.match_substring_regex(stems, _ENDS_IN_NO_TITLE))
    is_usable &= mask_of(pc.match_substring_regex(stems, title))
    is_chinese = mask_of(pc.match_substring_regex(stems, r"\p{Han}$"))
    for way, example in enumerate(numbers[0]):
        # A bare Chinese numeral follows only a Chinese title.
        chosen = np.flatnonzero(is_usable & (own % ways != way) & (is_chinese | (example not in _CHINESE)))
        number = known.take(own[chosen] // ways * ways + way)
        heads = pc.binary_join_element_wise(stems.take(chosen), number, "" if example in _CHINESE else " ")
        texts = pc.binary_join_element_wise(heads, rests.take(chosen), "")
        yield pa.table({"text": texts, "stem": stems.take(chosen), "place": places[chosen]})


def _plain(numbers: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_upper(pc.utf8_normalize(numbers, "NFKC")), " ", "")
