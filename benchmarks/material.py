"""The material of the benchmarks, and the logs and keyword tables that are made from it. All of it is seeded.

The real material is no part of the project, and docs/benchmarks.md lists it.
`make_up` writes a stand-in of the same layout.
"""

import functools
import itertools
import json
import random
from pathlib import Path
from typing import Any

import jieba

KEYWORDS = "data/keywords.tsv"
PASSAGES = "data/wikipedia.jsonl"
NAMES = "data/labelled/anime-names.jsonl"
DRIVE_NAMES = "data/labelled/drive-names.jsonl"
HEADLINES = "data/labelled/unrelated-headlines.jsonl"
SECTIONS = "data/labelled/headlines-by-section.tsv"
PROSE = "data/labelled/titles-in-prose.jsonl"

_CATEGORIES = ("综艺", "韩剧", "动漫", "电影", "美剧", "日剧", "纪录片", "国产剧")
_RELEASE_NAMES = (
    "[青石字幕组] {title} - {episode:02} [1080P][WEB-DL][AAC AVC][CHS].mp4",
    "【晚风压制】{title} 第{episode}集 [简繁内封][720P].mkv",
    "{title}.S01E{episode:02}.2160p.WEB-DL.H265.mkv",
)


def is_whole(material: Path) -> bool:
    return all((material / name).exists() for name in (KEYWORDS, PASSAGES, NAMES, HEADLINES, PROSE))


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def on_one_line(text: str) -> str:
    return " ".join(text.split())


def make_up(material: Path) -> None:
    """Writes titles, release names, headlines and passages of random words, about as many as the real material has."""
    chance = random.Random(1)
    titles = list(dict.fromkeys(_title(chance) for _ in range(27_000)))

    def release_name() -> dict[str, Any]:
        title = chance.choice(titles[:1000])
        text = chance.choice(_RELEASE_NAMES).format(title=title, episode=chance.randint(1, 24))
        return {"text": text, "accept": [title], "category": "动漫"}

    def headline_with_title() -> dict[str, Any]:
        title = chance.choice(titles)
        return {"text": _phrase(chance, 3) + title + _phrase(chance, 3), "accept": [title], "category": "动漫"}

    def passage() -> dict[str, Any]:
        clauses = (_phrase(chance, chance.randint(3, 9)) + chance.choice("，，。") for _ in range(40))
        return {"text": "".join(clauses)}

    sets = {
        NAMES: [release_name() for _ in range(4800)],
        HEADLINES: [{"text": _phrase(chance, 9), "accept": []} for _ in range(8000)],
        PROSE: [headline_with_title() for _ in range(200)],
        PASSAGES: [passage() for _ in range(1100)],
    }
    for name, rows in sets.items():
        (material / name).parent.mkdir(parents=True, exist_ok=True)
        (material / name).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    (material / KEYWORDS).write_text("keyword\tcategory\n" + "".join(f"{title}\t动漫\n" for title in titles), "utf-8")


def write_log(material: Path, rows: int, users: int, path: Path) -> None:
    """Writes time, user, path and bytes, with tabs and no header.

    A fifth of the paths end in a release name, and the rest in an unrelated headline.
    Nearly every path is distinct, so remembering earlier answers gains nothing.
    """
    names = [on_one_line(row["text"]) for row in read_rows(material / NAMES)]
    headlines = [on_one_line(row["text"]) for row in read_rows(material / HEADLINES)]
    chance = random.Random(1)
    with path.open("w", encoding="utf-8") as log:
        for row in range(rows):
            if chance.random() < 0.2:
                name = chance.choice(names)
            else:
                name = chance.choice(headlines) + chance.choice((".docx", ".pdf", ".mp4", ".jpg"))
            time = f"2026-10-{1 + row * 28 // rows:02} 12:{row // 60 % 60:02}:{row % 60:02}"
            user = chance.randrange(users)
            folder = chance.randrange(10**7)
            size = chance.randrange(10**9)
            log.write(f"{time}\t{user:08}\t/d{folder}/{name}\t{size}\n")


def write_popular_log(log: Path, path: Path) -> None:
    """Writes the log again, with paths that recur: the nth most popular of a million is in 1/n as many rows."""
    chance = random.Random(1)
    with log.open("rb") as rows:
        paths = [row.split(b"\t")[2] for row in itertools.islice(rows, 1_000_000)]
    with log.open("rb") as rows, path.open("wb") as out:
        for row in rows:
            time, user, _, size = row.split(b"\t")
            out.write(b"\t".join([time, user, paths[int(len(paths) ** chance.random()) - 1], size]))


def write_keywords(material: Path, count: int, path: Path) -> None:
    """Writes a table of that many keywords: the material's, or a sample of them, and then made-up titles.

    Few of the made-up titles are in the log, but many start as its text does, as real titles would.
    """
    chance = random.Random(7)
    header, *listed = (material / KEYWORDS).read_text("utf-8").splitlines()
    if count < len(listed):
        listed = chance.sample(listed, count)
    category_of: dict[str, str] = {}
    while len(listed) + len(category_of) < count:
        title = _title(chance)
        category = chance.choice(_CATEGORIES)
        category_of[title + _sequel_number(chance)] = category
    path.write_text("\n".join([header, *listed, *map("\t".join, category_of.items()), ""]), "utf-8")


def _title(chance: random.Random) -> str:
    """Gives two to four common words that have at least three characters in all."""
    while True:
        title = _phrase(chance, chance.choice((2, 2, 2, 3, 3, 4)))
        if len(title) >= 3:
            return title


def _sequel_number(chance: random.Random) -> str:
    return str(chance.randint(2, 5)) if chance.random() < 0.06 else ""


def _phrase(chance: random.Random, length: int) -> str:
    words, running_weights = _common_words()
    return "".join(chance.choices(words, cum_weights=running_weights, k=length))


@functools.cache
def _common_words() -> tuple[list[str], list[float]]:
    """Gives the short words of jieba's dictionary. A word's weight is the square root of its frequency."""
    lines = Path(jieba.__file__).with_name("dict.txt").read_text("utf-8").splitlines()
    entries = map(str.split, lines)
    weights = {word: int(count) ** 0.5 for word, count, _ in entries if len(word) <= 4 and int(count) >= 5}
    return list(weights), list(itertools.accumulate(weights.values()))
