"""What the columns of a keyword table may be called."""

import re
import unicodedata
from functools import lru_cache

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
