"""The manual's commands and examples run as they are written."""

import os
import re
import sys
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
    assert "beam-pipeline --output" in planned and "pytest" in planned
    assert "Match    太阳的后裔" in shell(commands)
    assert summary("work/tags")["profiles"] > 100 and summary("work/tokens")["tokens"] > 10_000


def test_the_walk_through_grows_the_table(here):
    *steps, last = blocks("docs/workbench.md", "sh")
    printed = shell("".join(steps))
    assert "黑暗荣耀\t" in printed and "Lost     跑男" in printed
    before = summary("work/result")["categories"]["韩剧"]
    shell(last)
    assert summary("work/result")["categories"]["韩剧"] > before
    assert "黑暗荣耀" not in (here / "work/result/suggestions.tsv").read_text(encoding="utf-8")


def test_the_library_page(here):
    cli("sample", "work")
    printed = run([sys.executable, "-c", "".join(blocks("docs/library.md", "python"))]).decode()
    assert "u0000" in printed and "/a.txt ['韩剧']" in printed


def test_the_example_analyzer(here):
    write("bigrams.py", blocks("docs/hadoop.md", "python")[0])
    write("a.txt", "青石巷 x\n")
    shell("beam-pipeline tokenize --input a.txt --analyzer bigrams:Bigrams --output out --output_format jsonl")
    assert rows("tokenized-documents")[0]["tokens"] == ["青石", "石巷", "x"]


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
