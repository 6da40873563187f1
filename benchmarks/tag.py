"""`tag` beside its peers: speed, memory, and how much each finds."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.bench import PEERS, Bench
from benchmarks.measuring import Command, measure, medians, print_table

OURS, PLAIN, FLOOR = "beam-pipeline", "jieba and a Bloom probe, in Python", "pyarrow only parsing the log"
_SETS = {"anime-names": "names", "unrelated-headlines": "names", "titles-in-prose": "prose"}


def compare(bench: Bench) -> None:
    out, table, cores = bench.scratch / "out", bench.keywords, bench.cores
    # For each: the command for a log and a match mode, and the part of the rows that it is timed on.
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
    results = medians(runs, bench.repeats, bench.scratch)
    rows = []
    for name, result in results.items():
        count = bench.rows // programs[name][1] if name in programs else bench.rows
        rate = count / result.printed * cores if name == PLAIN else count / result.seconds
        ratio = bench.rows / results[OURS].seconds / rate
        memory = f"{result.megabytes:,.0f} ({result.resident_megabytes:,.0f})"
        quality = [_score(bench, programs[name][0], *one) if name in programs else "" for one in _SETS.items()]
        rows.append([name, f"{count:,}", f"{result.seconds:.1f}", f"{rate:,.0f}", f"{ratio:.2f}x", memory, *quality])
    header = ["", "Rows", "Seconds", "Rows a second", "Ours is", "MB: PSS (RSS)"]
    print_table("tag", [*header, "Names: found, wrong", "Headlines: wrong", "Prose: found, wrong"], rows)


def _score(bench: Bench, command: Callable[[Path, str], Command], name: str, match: str) -> str:
    """Found: of the rows that have a right keyword. Wrong: a match that is neither right nor of the row's category."""
    rows = [json.loads(line) for line in (bench.material / f"data/labelled/{name}.jsonl").read_bytes().splitlines()]
    categories: dict[str, set[str]] = {}
    for line in bench.keywords.read_text(encoding="utf-8").splitlines()[1:]:
        keyword, category = line.split("\t")
        categories.setdefault(keyword.lower(), set()).add(category)
    shutil.rmtree(bench.scratch)
    bench.scratch.mkdir()
    log = bench.scratch / "labelled.tsv"
    log.write_text("".join(f"0\t{n}\t{' '.join(row['text'].split())}\t0\n" for n, row in enumerate(rows)), "utf-8")
    measure(command(log, match))
    found = wrong = 0
    for number, keywords in _keywords_by_row(bench.scratch / "out").items():
        row, matched = rows[int(number)], {keyword.lower() for keyword in keywords}
        others = matched - {keyword.lower() for keyword in row["accept"]}
        found += others != matched
        wrong += any(categories.get(keyword, {""}) - {row.get("category")} for keyword in others)
    findable = sum(bool(row["accept"]) for row in rows)
    return (f"{found / findable:.1%}, " if findable else "") + f"{wrong / len(rows):.2%}"


def _keywords_by_row(out: Path) -> dict[str, list[str]]:
    if not (out / "tagged").exists():
        lines = (
            line.decode().split("\t") for path in out.glob("result/tagged-*") for line in path.read_bytes().splitlines()
        )
        return {user: keywords for user, _, *keywords in lines}
    rows: list[dict[str, Any]] = pq.read_table(out / "tagged").to_pylist()
    return {row["user"]: row.get("keyword") or [match["keyword"] for match in row["matches"]] for row in rows}
