"""What each release wrote still opens, and what was written against the first still runs."""

import shutil
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.running import cli, json_lines, rows, summary, write
from tests.support.servers import run
from tests.support.tools import DATA
from tests.test_docs import blocks, shell

RELEASED = DATA / "released"
OLD_RULE = ("--min_titles=2", "--min_share=0.05", "--min_affinity=0")
FLAGS = ("--user_field=user", "--time_field=time")


@pytest.mark.parametrize("name", ["tag-jsonl", "tag-parquet", "tag-2a7b410-jsonl"])
def test_its_results_merge_report_and_are_replaced(here, name):
    format = name.rpartition("-")[2]
    shutil.copytree(RELEASED / name, "old")
    write("new.tsv", "time\tuser\ttext\n2026-10-20\tu0007\t太阳的后裔01.mp4\n")
    flags = [*FLAGS, *OLD_RULE, "--keywords=old/keywords.tsv", f"--input={RELEASED / 'log.tsv'}"]
    assert "already counted" in cli(*flags, "--input=new.tsv", "--merge_with=old", "--output=merged").stderr
    cli(*flags, "--input=new.tsv", "--output=whole")
    merged, whole = rows("profiles", "merged"), rows("profiles", "whole")
    if "2a7b410" in name:
        assert merged == whole
    else:  # Version 1 has no days, and so all that it counted is one vote.
        assert list(map(without_votes, merged)) == list(map(without_votes, whole))
    assert len(rows("profiles", "whole")) > 20
    cli("report", "old")

    before = summary("old")
    cli(*flags, "--keywords=whole/keywords.tsv", "--output=old", "--overwrite", f"--output_format={format}")
    assert before.items() <= summary("old").items()
    for dataset in ("tagged", "profiles", "rejects"):
        if format == "jsonl" or dataset == "rejects":
            now, then = (rows(dataset, folder) for folder in ("old", RELEASED / name))
        else:
            now, then = (pq.read_table(f"{folder}/{dataset}").to_pylist() for folder in ("old", RELEASED / name))
        assert_extends(now, then)


def without_votes(profile):
    categories = [list(category.items())[:-3] for category in profile["categories"]]
    return profile["user"], profile["records"], profile["labels"], categories


def assert_extends(now, then):
    """Fields may have been added after the old ones."""
    if isinstance(then, dict):
        assert list(now)[: len(then)] == list(then)
        now, then = ([row[name] for name in then if name != "source"] for row in (now, then))
    if isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_extends(*pair)
    else:
        assert now == then


def test_its_tokens_are_read_and_reproduced(here):
    cli("tokenize", f"--input={RELEASED / 'log.tsv'}", "--id_field=user", "--compression=zstd", "--output=out")
    then, now = (cli("dump", f"{folder}/tokenized-documents").stdout for folder in (RELEASED / "tokenize", "out"))
    assert then == now
    assert len(json_lines(now.encode())) == 120


def test_the_programs_of_its_manual(here):
    page = RELEASED / "programs.md"
    printed = shell("".join(blocks(page, "sh")))
    assert "Match    太阳的后裔" in printed
    assert "Lost     跑男" in printed
    assert summary("work/tags")["profiles"] > 100
    printed = run([sys.executable, "-c", "".join(blocks(page, "python"))]).decode()
    assert "u0000" in printed
    assert "/a.txt ['韩剧']" in printed
