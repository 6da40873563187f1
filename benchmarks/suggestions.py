"""Measures how good the suggestions are when nine tenths of the table are taken away.

The release names are the material's.
The cloud drives are made up: the table's titles, in invented categories and trees.
"""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import Keyword, TableOptions
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.pinyin import initials_of
from benchmarks import guesses, material
from benchmarks.bench import PRODUCT, Bench
from benchmarks.measuring import measure, print_table

_CATEGORIES = ("综艺", "韩剧", "国产剧", "电影")


class Collection(NamedTuple):
    rows: list[tuple[int, str]]  # Each is a user and a path.
    table: list[tuple[str, str]]
    truth: dict[str, str]  # It gives the category of every name that is a title.


def _anime(bench: Bench, chance: random.Random, only_listed_shows: bool = False) -> Collection:
    """A title is one of the table's. So a right title that the whole table lacks counts as wrong.

    `only_listed_shows` leaves out the names for which the labels have no title of the table.
    """
    labelled = material.read_rows(bench.material / material.NAMES)
    names = [row["text"] for row in labelled if row["accept"] or not only_listed_shows]
    table = [(one.keyword, one.category) for one in KeywordSource.of(bench.keywords).snapshot()]
    rows = [(chance.randrange(1000), material.on_one_line(name)) for name in names]
    return Collection(rows, table, dict.fromkeys((keyword for keyword, _ in table), "动漫"))


def _file(category: str, title: str, episode: int, year: int) -> str:
    return {
        "综艺": f"{year}{episode % 12 + 1:02}{episode + 5:02} 第{episode}期.mp4",
        "韩剧": f"{title}.S01E{episode:02}.1080p.WEB-DL.mkv",
        "国产剧": f"第{episode:02}集 4K.mp4",
        "电影": f"{title}.{year}.BluRay.国粤双语.mkv",
    }[category]


_STYLES: dict[str, Callable[[str, str, int, random.Random], str]] = {
    "index letters, seasons and years": lambda category, title, year, chance: (
        f"/{category}/{min(initials_of(title[0])).upper()}{title}{chance.choice(['', '', '第二季', '第十一季'])}{year}"
    ),
    "site tags, counts and quality": lambda category, title, year, chance: (
        f"/来自：分享/{chance.choice(['【青石影视】', '[晚风www.example.com]', ''])}{title}"
        + chance.choice([f"（{year}）4K高码", " 全36集", "更新至12集", "【国粤双语】", ".1080P.内嵌中字"])
    ),
    "personal folders": lambda category, title, year, chance: (
        f"/{chance.choice(['追剧清单', '周末看', '妈妈的收藏'])}/{title} ({year})/Season {chance.randint(1, 2)}"
    ),
}


def _drive(bench: Bench, style: str, chance: random.Random) -> Collection:
    titles = [one.keyword for one in KeywordSource.of(bench.keywords).snapshot()]
    # Of the titles that fold alike, only one is kept.
    titles = list(dict(zip(keys_of(pa.array(titles)).to_pylist(), titles, strict=True)).values())
    titles = chance.sample([title for title in titles if 2 < len(title) < 9 and all(map(initials_of, title))], 600)
    truth = {title: chance.choice(_CATEGORIES) for title in titles}
    years = {title: 2026 - int(chance.expovariate(0.25)) for title in titles}
    by_category = {category: [title for title in titles if truth[title] == category] for category in _CATEGORIES}

    def rows() -> Iterator[tuple[int, str]]:
        for user in range(2000):
            favourite = chance.choice(_CATEGORIES)
            for category in [favourite] * 3 + [chance.choice(_CATEGORIES)]:
                title = by_category[category][int(len(by_category[category]) * chance.random() ** 2)]
                folder = _STYLES[style](category, title, years[title], chance)
                for _ in range(3):
                    episode = chance.randint(1, 20)
                    yield user, f"{folder}/{_file(category, title, episode, years[title])}"

    return Collection(list(rows()), list(truth.items()), truth)


def _measure(collection: Collection, scratch: Path, chance: random.Random) -> list[str]:
    """Tags the collection three times, starting with a tenth of its table. Each round accepts every guess."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    log = scratch / "log.tsv"
    log.write_text("".join(f"{user}\t{path}\n" for user, path in collection.rows), "utf-8")
    table_file = scratch / "table.tsv"
    table = [(*row, "") for row in chance.sample(collection.table, len(collection.table) // 10)]
    flags = (f"--input={log}", "--user_field=1", "--text_field=2", f"--keywords={table_file}")
    scores = []
    coverage = []
    for round_number in range(3):
        lines = ["keyword\tcategory\ttitle", *map("\t".join, table), ""]
        table_file.write_text("\n".join(lines), "utf-8")
        out = scratch / str(round_number)
        measure([*PRODUCT, *flags, f"--output={out}"])
        summary = json.loads((out / "summary.json").read_bytes())
        coverage.append(f"{summary['records_tagged'] / summary['records_read']:.0%}")
        source = replace(KeywordSource.of(out / "suggestions.tsv"), options=TableOptions(accept_guesses=True))
        suggested = [row.keyword for row in source.rows()]
        table += [(row.keyword, row.category, row.title) for row in suggested if row.category]
        if round_number == 0:
            scores = _scores(suggested, collection)
    return [*scores, ", ".join(coverage)]


def _scores(suggested: list[Keyword], collection: Collection) -> list[str]:
    """Counts the titles among the first 100 suggestions, the right guesses of a category, and all suggestions."""
    true_keys = keys_of(pa.array(collection.truth)).to_pylist()
    truth = dict(zip(true_keys, collection.truth.values(), strict=True))
    categories = set(truth.values())
    only_category = categories.pop() if len(categories) == 1 else None
    keys = keys_of(pa.array([row.keyword for row in suggested], pa.string())).to_pylist()
    are_right = [
        row.category == truth.get(key, only_category) for row, key in zip(suggested, keys, strict=True) if row.category
    ]
    titles = sum(key in truth for key in keys[:100])
    return [str(titles), f"{sum(are_right):,} of {len(are_right):,}", f"{len(suggested):,}"]


def compare(bench: Bench) -> None:
    chance = random.Random(1)
    origin = "made up" if bench.is_made_up else "real"
    collections = {f"Anime release names ({origin})": _anime(bench, chance)}
    collections |= {f"A drive with {style} (made up)": _drive(bench, style, chance) for style in _STYLES}
    listed = _anime(bench, random.Random(1), only_listed_shows=True)
    collections[f"Anime release names of shows in the whole table ({origin})"] = listed
    rows = [[name, *_measure(collection, bench.scratch, chance)] for name, collection in collections.items()]
    header = [
        "",
        "Titles in the top 100",
        "Right guesses",
        "Suggestions",
        "Tagged: at first, after one round, after two",
    ]
    print_table("Suggestions", header, rows)
    guesses.compare(bench)
