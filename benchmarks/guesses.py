"""Measures the guessed categories on real cloud-drive names, when the table has a quarter of the shows.

Each name is logged three times, with no user, so the names are the only evidence. The personal files are made up.
"""

import csv
import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.analysis.chinese import Jieba
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable
from beam_pipeline.transforms.suggestions.ranking import rank
from beam_pipeline.transforms.suggestions.sampling import Sightings
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher
from beam_pipeline.transforms.tagging.tagger import with_tags
from benchmarks import material
from benchmarks.bench import PRODUCT, Bench
from benchmarks.measuring import measure, print_table

_FILING = re.compile(r"^(?:[A-Z](?![A-Za-z]))?([^/]+?)[ _]?(?:20\d\d)?/")
_WORDS = ("答辩", "总结", "开场", "直播")
_PERSONAL = {
    "{y}.{m:02}.{d:02}-{word}.mp4": "会议录屏 项目周会 社团活动 腾讯会议",
    "{y}{m:02}{d:02}_1139{n:02}_F.mp4": "行车记录仪 门口监控 骑行记录",
    "{y}{m:02}{d:02}.mp4": "宝宝成长 练琴打卡 猫咪日常",
    "{n:02}.mp4": "婚礼跟拍 驾考科目二 毕业旅行2025 公司年会2024",
    "{n:02} 4K.mp4": "航拍素材 川西自驾2025",
    "{n:02} {word} 1080p.mp4": "考研数学 产品培训",
    "第{n}课 {word}.mp4": "钢琴入门 雅思口语",
    "第{n}集 {word}.mp4": "装修日记 摄影教程",
    "第{n}期 {word}.mp4": "读书分享会 新人训练营",
    "{y}{m:02}{d:02} 第{n}期.mp4": "部门技术沙龙",
    "Lecture {n} - The Basics of Design.mp4": "设计公开课",
    "GX0100{n:02}.MP4": "潜水视频 滑雪2025",
    "{y}{m:02}{d:02} 第{n}期.pdf": "行业周报 家长通讯",
    "IMG_{y}{m:02}{d:02}_{n:02}.jpg": "全家福 春节聚餐2025",
}
_SEEDS = range(1000, 1010)  # The thresholds were chosen on others.


class Split(NamedTuple):
    table: dict[str, str]  # Each gives the category of a title.
    unlisted: dict[str, str]
    personal: list[str]


def split(names: list[dict[str, Any]], seed: int) -> Split:
    chance = random.Random(seed)
    shows = list({row["title"]: row["category"] for row in names}.items())
    chance.shuffle(shows)
    personal = [
        f"{folder}/" + name.format(y=2025, m=n, d=chance.randint(1, 28), n=n, word=chance.choice(_WORDS))
        for name, folders in _PERSONAL.items()
        for folder in folders.split()
        for n in range(1, 6)
    ]
    return Split(dict(shows[: len(shows) // 4]), dict(shows[len(shows) // 4 :]), personal)


def _keys(texts: Iterable[str]) -> list[str]:
    keys: list[str] = keys_of(pa.array(list(texts), pa.string())).to_pylist()
    return keys


def scores(shows: Split, guesses: Mapping[str, str]) -> Counter[str]:
    """Counts the unlisted shows, those whose very title has a guess, and those whose guess is right."""
    guessed = dict(zip(_keys(guesses), guesses.values(), strict=True))
    pairs = list(zip(map(guessed.get, _keys(shows.unlisted)), shows.unlisted.values(), strict=True))
    return Counter(
        unlisted=len(pairs),
        guessed=sum(bool(guess) for guess, _ in pairs),
        right=sum(guess == right for guess, right in pairs),
    )


def _measure(names: list[dict[str, Any]], seed: int, scratch: Path) -> Counter[str]:
    """Tags the names among the personal files, and then the personal files alone with every guess accepted."""
    shows = split(names, seed)

    def tag(texts: list[str], table: Mapping[str, str]) -> Path:
        (scratch / "log.tsv").write_text("".join(f"-\t{material.on_one_line(text)}\n" for text in texts), "utf-8")
        lines = map("\t".join, [("keyword", "category"), *table.items()])
        (scratch / "table.tsv").write_text("\n".join(lines), "utf-8")
        files = (f"--input={scratch}/log.tsv", f"--keywords={scratch}/table.tsv", f"--output={scratch}/guesses")
        measure([*PRODUCT, *files, "--text_field=2", "--overwrite"])
        return scratch / "guesses"

    out = tag(3 * [*(row["text"] for row in names), *shows.personal], shows.table)
    lines = (out / "suggestions.tsv").read_text("utf-8").splitlines()
    rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    guesses = {row["keyword"]: row["guessed_category"] for row in rows if row["guessed_category"]}
    summary = json.loads((tag(shows.personal, guesses) / "summary.json").read_bytes())
    return scores(shows, guesses) + Counter(personal=len(shows.personal), personal_tagged=summary["records_tagged"])


def _two_rounds(names: list[dict[str, Any]], categories: Sequence[str], seed: int) -> list[Counter[str]]:
    """Accepts every guess twice, from a table that has only those categories. A guess is judged by its example.

    It calls the job's own steps in this process, since there are hundreds of tables.
    """
    table = {title: category for title, category in split(names, seed).table.items() if category in categories}
    truth = {row["text"]: row["category"] for row in names}
    texts = 3 * list(truth)
    batch = pa.record_batch({"text": texts, ROW_HASH: np.random.default_rng(seed).integers(1 << 62, size=len(texts))})
    rounds = []
    for _ in range(2):
        keywords = KeywordTable.of(Keyword(*row) for row in table.items())
        matcher = Matcher(KeywordIndex(keywords), Jieba())
        sample = Sightings(uncut=[with_tags(batch, matcher.find(batch["text"]), matcher)]).table()
        guesses = [row for row in rank(sample, keywords, "names").rows if row["guessed_category"]]
        right = sum(truth.get(row["example"]) == row["guessed_category"] for row in guesses)
        rounds.append(Counter(guessed=len(guesses), right=right))
        table |= {row["keyword"]: row["guessed_category"] for row in guesses}
    return rounds


def _row_of_tables(names: list[dict[str, Any]], size: int) -> list[str]:
    choices = list(combinations(sorted({row["category"] for row in names}), size))
    by_choice = [[_two_rounds(names, choice, seed) for seed in _SEEDS] for choice in choices]
    first, second = ([sum((one[number] for one in own), Counter()) for own in by_choice] for number in (0, 1))
    totals = (sum(rounds, Counter()) for rounds in (first, second))
    both = map(Counter.__add__, first, second)
    worst = min(counts["right"] / counts["guessed"] for counts in both if counts)
    silent = sum(not counts for counts in first)
    rights = [f"{counts['right']:,} of {counts['guessed']:,}" for counts in totals]
    return [str(size), *rights, f"{worst:.1%}", f"{silent} of {len(choices)}"]


def _row(splits: list[Counter[str]]) -> list[str]:
    total = sum(splits, Counter())

    def share(part: str, whole: str) -> str:
        each = [counts[part] / max(counts[whole], 1) for counts in splits]
        return f"{total[part] / max(total[whole], 1):.1%} ({min(each):.0%} to {max(each):.0%})"

    return [share("guessed", "unlisted"), share("right", "guessed"), share("personal_tagged", "personal")]


def compare(bench: Bench) -> None:
    """There is no made-up stand-in for these names, so without them nothing is measured."""
    if not (bench.material / material.DRIVE_NAMES).exists():
        return
    bench.scratch.mkdir(parents=True, exist_ok=True)
    names = material.read_rows(bench.material / material.DRIVE_NAMES)
    # The index letter and the year of a folder tell a show from a home video, and many drives have neither.
    bare = [row | {"text": _FILING.sub(r"\1/", row["text"])} for row in names]
    rows = [
        [label, *_row([_measure(chosen, seed, bench.scratch) for seed in _SEEDS])]
        for label, chosen in (("The names as they are", names), ("Folders with no index letter or year", bare))
    ]
    print_table("Guesses", ["", "Unlisted shows guessed", "Right", "Personal files tagged"], rows)
    header = ["Categories in the table", "Right in round 1", "In round 2", "Worst choice", "Choices with no guess"]
    print_table("Guesses from part of the categories", header, [_row_of_tables(names, size) for size in (1, 2, 3, 5)])
