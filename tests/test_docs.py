"""The manual's commands and examples run as they are written."""

import os
import re
import sys
from datetime import date, timedelta
from pathlib import Path

from tests.support.running import cli, rows, summary, write
from tests.support.servers import run
from tests.support.tools import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return run(["bash", "-ec", script], env=os.environ | {"PATH": path}).decode()


def test_the_readme(here):
    make, commands = blocks("README.md", "sh")
    planned = shell(make.replace("make ", f"make --dry-run --directory '{ROOT}' "))
    assert "beam-pipeline --output" in planned
    assert "pytest" in planned
    assert "Match    太阳的后裔" in shell(commands)
    assert summary("work/tags")["profiles"] > 100
    assert summary("work/tokens")["tokens"] > 10_000


def test_the_walk_through_grows_the_table(here):
    *steps, last = blocks("docs/workbench.md", "sh")
    printed = shell("".join(steps))
    assert "黑暗荣耀\t" in printed
    assert "Lost     跑男" in printed
    before = summary("work/result")["categories"]["韩剧"]
    shell(last)
    assert summary("work/result")["categories"]["韩剧"] > before
    assert "黑暗荣耀" not in (here / "work/result/suggestions.tsv").read_text(encoding="utf-8")


def test_the_library_page(here):
    cli("sample", "work")
    printed = run([sys.executable, "-c", "".join(blocks("docs/library.md", "python"))]).decode()
    assert "u0000" in printed
    assert "/a.txt ['韩剧']" in printed


def test_the_vectors_page_ends_in_a_clustering(here):
    (here / "examples").symlink_to(ROOT / "examples")
    clusters = shell(next(block for block in blocks("docs/vectors.md", "sh") if "cluster.py" in block))
    assert len({line for line in clusters.splitlines() if "Top terms:" in line}) == 8
    printed = run([sys.executable, "-c", "".join(blocks("docs/vectors.md", "python"))]).decode()
    assert "('c', [1], [1.0])" in printed
    assert "('new', [" in printed


def test_the_daily_job(here, mongo, monkeypatch):
    def write_day(back, text):
        day = date.today() - timedelta(back)
        write(f"logs/{day}/a.tsv", f"user\ttime\ttext\nfan\t{day}\t{text}\n")

    settings = blocks("docs/history.md", "toml")[0].replace("mongodb://host/media", mongo.uri("writer"))
    for name, content in (
        ("profiles.toml", settings),
        ("titles.tsv", Path("k.tsv").read_bytes()),
        ("users.txt", "fan"),
    ):
        write(f"profiles/{name}", content)
    monkeypatch.chdir("profiles")
    monkeypatch.setenv("HOME", str(here))
    task = re.search('bash_command="(.*)"', blocks("docs/history.md", "python")[0])[1]
    write_day(2, "来自星星的你")
    shell(task)
    write_day(1, "太阳的后裔")
    shell(blocks("docs/history.md", "crontab")[0].split(maxsplit=5)[5])
    assert mongo.db.user_profile.find_one("fan")["labels"] == ["韩剧"]

    write_day(2, "跑男")
    shell(task)
    assert "fan\t韩剧\tlost" in Path("current/changes.tsv").read_text("utf-8")
    assert mongo.db.user_profile.find_one("fan")["labels"] == []
    assert "removed 1 profile" in shell(blocks("docs/history.md", "sh")[0])
    write_day(1, "跑男")
    shell(task)
    assert not mongo.db.user_profile.find_one("fan")


def test_the_example_analyzer(here):
    write("bigrams.py", blocks("docs/hadoop.md", "python")[0])
    write("a.txt", "青石巷 x\n")
    shell("beam-pipeline tokenize --input a.txt --analyzer bigrams:Bigrams --output out --output_format jsonl")
    assert rows("tokenized-documents")[0]["tokens"] == ["青石", "石巷", "x"]


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
