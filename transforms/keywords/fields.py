"""What the columns of a keyword table may be called."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.table import Keyword, Row, cell_text, parse_keyword

_NAMES = {
    "keyword": "keyword n keywords name word 关键词 关键字 名称",
    "category": "category c categories type 类别 分类 类型",
    "title": "title 标题 剧名 片名",
    "rule": "rule 规则",
    "guessed_category": "guessedcategory",
    "guessed_title": "guessedtitle",
}
# What people call their categories. It only helps to tell a table's layout, and to read the folders of a path.
KIND_OF_SHOW = re.compile(
    r"(?i)\w{0,3}(?:[剧劇]|[综綜][艺藝]?|[电電]影|[动動][漫画畫]|[录錄作幻怖情侠争画]片|[节節]目|[类類]|真人秀)|影视|番剧|国漫|剧集|少儿|音乐|游戏|体育"
    r"|[a-z]{0,8}[ -]?(?:dramas?|variety|anime|movies?|films?|documentar(?:y|ies)|cartoons?)"
)
# Not a keyword or a category in anybody's table, so a row with one of these is meant as a header.
UNMISTAKABLE_NAMES = frozenset({"keyword", "keywords", "category", "categories", "关键词", "关键字", "类别", "分类"})
_NOT_CELLS = (list, dict, bytes)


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


def rows_of(place: str, cells: Sequence[Any], fields: Mapping[str, int], accept_guesses: bool = False) -> Iterator[Row]:
    """Gives a row for each category. That cell may hold a list, or the text of one as mongoexport writes it in CSV."""
    values = {field: cells[index] for field, index in fields.items() if index < len(cells)}
    if accept_guesses:
        for field in ("category", "title"):
            if not cell_text(values.get(field)):
                values[field] = values.get(f"guessed_{field}")
    keyword, categories, title, rule = map(values.get, Keyword._fields)
    if isinstance(categories, str) and categories.lstrip().startswith("["):
        with contextlib.suppress(ValueError):
            categories = json.loads(categories)
    if not isinstance(categories, list):
        categories = [categories]
    for category in categories or [None]:
        if any(map(isinstance, (keyword, category, title, rule), repeat(_NOT_CELLS))):
            raise PipelineError(f"{place}: a keyword, category, title or rule must be text or a number.")
        yield Row(place, parse_keyword(place, keyword, category, title, rule))


def document_rows(place: str, document: Mapping[str, Any], accept_guesses: bool = False) -> Iterator[Row]:
    """Gives the rows of a MongoDB document or a JSON object."""
    return rows_of(place, list(document.values()), find_fields(tuple(document)), accept_guesses)
