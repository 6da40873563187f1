"""Judges the labels on a month of planted users, and times `audience` and `export` as the users grow in number."""

import random
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq

from beam_pipeline.sample.make import planted_lines
from beam_pipeline.sample.planted import Planter
from benchmarks.bench import PRODUCT, Bench
from benchmarks.measuring import measure, print_table

MIX = {"fan": 1200, "personal": 600, "follower": 200, "photos": 80, "retries": 60}
MIX |= {"casual": 300, "moved": 150, "library": 10, "crawler": 3}
_CATEGORIES = ("韩剧", "综艺", "动漫", "电影")
_RULES = {
    "By rows": ["--min_titles=2", "--min_share=0.05", "--min_affinity=0"],
    "By votes (the default)": [],
}


def compare(bench: Bench) -> None:
    _judge_labels(bench)
    _time_questions(bench)


def _judge_labels(bench: Bench) -> None:
    shows = {category: [f"{category}节目{chr(0x4E30 + number)}传" for number in range(50)] for category in _CATEGORIES}
    users = list(Planter(1, shows, days=30).users(MIX))
    chance = random.Random(1)
    bench.scratch.mkdir(parents=True, exist_ok=True)
    log, table, out = (bench.scratch / name for name in ("planted.tsv", "planted-keywords.tsv", "labels"))
    log.write_text("".join(f"{line}\n" for user in users for line in planted_lines(user, chance)), "utf-8")
    table.write_text("".join(f"{title}\t{name}\n" for name, titles in shows.items() for title in titles), "utf-8")
    truth = {(user.name, category) for user in users for category in user.likes}
    rows = []
    for rule, flags in _RULES.items():
        measure(bench.tag(log, "--time_field=1", f"--keywords={table}", "--overwrite", *flags, out=out.name))
        profiles = pq.read_table(out / "profiles").to_pylist()
        given = {(profile["user"], label) for profile in profiles for label in profile["labels"]}
        right = len(given & truth)
        misjudged = {name for name, _ in given ^ truth}
        wrong = Counter(user.kind for user in users if user.name in misjudged)
        scores = (right / len(given), right / len(truth), 2 * right / (len(given) + len(truth)))
        rows.append([rule, *(f"{score:.2f}" for score in scores), *(wrong[kind] for kind in MIX)])
    print_table("Labels", ["Rule", "Precision", "Recall", "F1", *(f"{kind} ({MIX[kind]})" for kind in MIX)], rows)


def _time_questions(bench: Bench) -> None:
    rows = []
    for users in (bench.rows // 20, bench.rows // 2):
        result = bench.made(f"result-{users}-users", lambda folder, users=users: _tag_many(bench, users, folder))
        output = (f"--output={bench.scratch / 'table.parquet'}", "--overwrite")
        for words in (["audience", result], ["export", result, "user_titles"]):
            took = measure([*PRODUCT, *map(str, words), *output])
            rows.append([words[0], f"{users:,}", f"{took.seconds:.1f}", f"{took.megabytes:,.0f}"])
    print_table("Questions", ["Command", "Users", "Seconds", "MB (PSS)"], rows)


def _tag_many(bench: Bench, users: int, folder: Path) -> None:
    """Every user has two rows, and a title in each."""
    titles = [line.partition("\t")[0] for line in bench.keywords.read_text("utf-8").splitlines()[1:1001]]
    log = bench.scratch / "many.tsv"
    with log.open("w", encoding="utf-8") as stream:
        for row in range(2 * users):
            stream.write(f"2026-10-{row % 30 + 1:02}\tuser{row // 2}\t/video/{titles[row * 7 % len(titles)]}.E01.mp4\n")
    measure(bench.tag(log, "--time_field=1", "--no_tagged", f"--output={folder}"))
