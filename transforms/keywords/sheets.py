"""The numbered rows of cells of a text file or of a sheet, and what their columns may be called."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms.core.arrays import Array, mask_of, offsets_of, ranges
from beam_pipeline.transforms.keywords.cells import cell_text, equal_to

_NAMES = {
    "keyword": "keyword n keywords name word 关键词 关键字 名称",
    "category": "category c categories type 类别 分类 类型",
    "title": "title 标题 剧名 片名",
    "rule": "rule 规则",
    "guessed_category": "guessedcategory",
    "guessed_title": "guessedtitle",
    "aliases": "aliases alias aka 别名 又名 別名",
}
# What people call their categories. It only helps to tell a table's layout, and to read the folders of a path.
KIND_OF_SHOW = re.compile(
    r"(?i)\w{0,3}(?:[剧劇]|[综綜][艺藝]?|[电電]影|[动動][漫画畫]|[录錄作幻怖情侠争画]片|[节節]目|[类類]|真人秀)|影视|番剧|国漫|剧集|少儿|音乐|游戏|体育"
    r"|[a-z]{0,8}[ -]?(?:dramas?|variety|anime|movies?|films?|documentar(?:y|ies)|cartoons?)"
)
# Not a keyword or a category in anybody's table, so a row with one of these is meant as a header.
UNMISTAKABLE_NAMES = frozenset({"keyword", "keywords", "category", "categories", "关键词", "关键字", "类别", "分类"})
# What people call a column or a sheet of their own comments.
REMARKS = re.compile(r"(?i)remarks?|notes?|comments?|memo|descriptions?|[备備][注註]\w{0,2}|[说說]明|[注註][释釋]|描述")
Cells = Sequence[object]


def is_title_name(name: str) -> bool:
    """Such a column holds the keywords, unless the table has another for them."""
    return "title" in find_fields(("keyword", name))


@lru_cache(maxsize=64)
def find_fields(names: tuple[str, ...]) -> dict[str, int]:
    """Gives the index of each of Keyword's fields among the names. Of two names for one, the first in _NAMES wins."""
    plain = [re.sub(r'[\s_"\ufeff]', "", unicodedata.normalize("NFKC", name).casefold()) for name in names]
    indices = {}
    for field, known_names in _NAMES.items():
        for name in known_names.split():
            if name in plain:
                indices[field] = plain.index(name)
                break
    if "keyword" not in indices and "title" in indices:
        indices["keyword"] = indices.pop("title")
    return indices


@dataclass(frozen=True)
class Sheet:
    """Rows may differ in length. A choice of rows shares the cells of the whole."""

    numbers: Array
    starts: Array  # Where each row's first cell is.
    widths: Array
    cells: pa.Array

    @classmethod
    def of_lists(cls, numbers: Array, lists: pa.Array) -> "Sheet":
        offsets = lists.offsets.to_numpy()
        return cls(numbers, offsets[:-1], np.diff(offsets), lists.values)

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Cells]]) -> "Sheet":
        texts = [[cell if isinstance(cell, str) else cell_text(cell) for cell in cells] for _, cells in rows]
        return cls.of_lists(np.array([number for number, _ in rows], np.int64), pa.array(texts, pa.list_(pa.string())))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array | slice) -> "Sheet":
        return Sheet(self.numbers[rows], self.starts[rows], self.widths[rows], self.cells)

    def row(self, index: int) -> tuple[int, Cells]:
        return int(self.numbers[index]), self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, index: int) -> pa.Array:
        """A row that is too short gives an empty cell."""
        is_short = self.widths <= index
        if is_short.all():
            return pa.repeat("", len(self))
        return self.cells.take(pa.array(self.starts + index, mask=is_short)).fill_null("")

    def columns(self, fields: Mapping[str, int]) -> dict[str, pa.Array]:
        return {field: self.column(index) for field, index in fields.items()}

    def has_text_from(self, index: int) -> Array:
        """Says for each row whether anything but white space stands in that column or a later one."""
        widths = np.maximum(self.widths - index, 0)
        cells = self.cells.take(ranges(self.starts + index, widths))
        texts_before = offsets_of(~(equal_to(cells, "") | mask_of(pc.utf8_is_space(cells))))
        return np.diff(texts_before[offsets_of(widths)]) > 0
