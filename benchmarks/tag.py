"""Compares `tag` with its peers in speed, memory, and how much each finds."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks import material
from benchmarks.bench import PEERS, Bench
from benchmarks.measuring import Command, measure, medians, print_table

OURS = "beam-pipeline"
PLAIN = "jieba and a Bloom probe, in Python"
FLOOR = "pyarrow only parsing the log"
_MODE_OF_SET = {material.NAMES: "names", material.HEADLINES: "names", material.PROSE: "prose"}


def compare(bench: Bench) -> None:
    out = bench.scratch / "out"
    table = bench.keywords
    cores = bench.cores
    # Each program has a command for a log and a match mode, and a divisor: a slow one gets only a part of the rows.
    programs: dict[str, tuple[Callable[[Path, str], Command], int]] = {
        OURS: (lambda log, match: bench.tag(log, f"--match={match}"), 1),
        "Polars, a piece for each core": (lambda log, _: bench.python_peer("polars_tag.py", log, table, out, cores), 1),
        "Polars, one piece": (lambda log, _: bench.python_peer("polars_tag.py", log, table, out, 1), 1),
        "PySpark with Aho-Corasick": (lambda log, _: bench.python_peer("spark_tag.py", log, table, out), 1),
        "Java: ansj on Hadoop": (
            lambda log, _: bench.java_peer(PEERS / "ansj.xml", PEERS / "AnsjTag.java", log, table, out, cores),
            5,
        ),
        PLAIN: (lambda log, _: bench.python_peer("plain_tag.py", log, table, out), 200),
    }
    runs = {name: [command(bench.log(bench.rows // part), "names")] for name, (command, part) in programs.items()}
    runs[FLOOR] = [bench.python_peer("parse_only.py", bench.log(bench.rows))]
    # The close rivals take turns, which keeps their log in the page cache. The others run once.
    rivals = {name: runs.pop(name) for name in programs if name == OURS or name.startswith("Polars")}
    results = medians(rivals, bench.repeats, bench.scratch) | medians(runs, 1, bench.scratch)
    rows = []
    for name, result in results.items():
        count = bench.rows // programs[name][1] if name in programs else bench.rows
        # Plain Python uses one core, so it is credited with all of them, and with no start-up.
        rate = count / result.printed * cores if name == PLAIN else count / result.seconds
        ratio = bench.rows / results[OURS].seconds / rate
        memory = f"{result.megabytes:,.0f} ({result.resident_megabytes:,.0f})"
        quality = [""] * len(_MODE_OF_SET)
        if name in programs:
            command, _ = programs[name]
            quality = [_score(bench, command, labelled, mode) for labelled, mode in _MODE_OF_SET.items()]
        rows.append([name, f"{count:,}", f"{result.seconds:.1f}", f"{rate:,.0f}", f"{ratio:.2f}x", memory, *quality])
    header = ["", "Rows", "Seconds", "Rows a second", "Ours is", "MB: PSS (RSS)"]
    print_table("tag", [*header, "Names: found, wrong", "Headlines: wrong", "Prose: found, wrong"], rows)


def _score(bench: Bench, command: Callable[[Path, str], Command], name: str, match: str) -> str:
    """Gives the shares of a labelled set that a program finds, and that it gets wrong.

    The first is of the rows that have a right keyword.
    The second is of all rows, and counts those with a match that is neither right nor of the row's category.
    """
    rows = material.read_rows(bench.material / name)
    categories: dict[str, set[str]] = {}
    for line in bench.keywords.read_text(encoding="utf-8").splitlines()[1:]:
        keyword, category = line.split("\t")
        categories.setdefault(keyword.lower(), set()).add(category)
    shutil.rmtree(bench.scratch)
    bench.scratch.mkdir()
    log = bench.scratch / "labelled.tsv"
    texts = [material.on_one_line(row["text"]) for row in rows]
    # The row's number stands in the column of the user, which every program writes out again.
    log.write_text("".join(f"0\t{n}\t{text}\t0\n" for n, text in enumerate(texts)), "utf-8")
    measure(command(log, match))
    found = wrong = 0
    for number, keywords in _keywords_by_row(bench.scratch / "out").items():
        row = rows[int(number)]
        matched = {keyword.lower() for keyword in keywords}
        others = matched - {keyword.lower() for keyword in row["accept"]}
        found += others != matched
        wrong += any(categories.get(keyword, {""}) - {row.get("category")} for keyword in others)
    findable = sum(bool(row["accept"]) for row in rows)
    return (f"{found / findable:.1%}, " if findable else "") + f"{wrong / len(rows):.2%}"


def _keywords_by_row(out: Path) -> dict[str, list[str]]:
    """Reads a program's output. The Java peer writes text, and all the others write Parquet."""
    if not (out / "tagged").exists():
        lines = (
            line.decode().split("\t") for path in out.glob("result/tagged-*") for line in path.read_bytes().splitlines()
        )
        return {user: keywords for user, _, *keywords in lines}
    rows: list[dict[str, Any]] = pq.read_table(out / "tagged").to_pylist()
    return {row["user"]: row.get("keyword") or [match["keyword"] for match in row["matches"]] for row in rows}
