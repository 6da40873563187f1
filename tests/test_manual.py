"""The manual says what the product does: its generated pages are fresh, and its examples give the output shown."""

import json
import os
import re
import runpy

import pyarrow.parquet as pq
import pytest

from beam_pipeline import Keyword, Tagger
from tests.support.tools import ROOT
from tests.test_docs import blocks, shell

_EXAMPLES_HEADER = "| Keyword | Text | Result | Why |\n|---|---|---|---|\n"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_generated_pages_are_fresh():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    stale = [path.name for path, content in generator["pages"]().items() if path.read_text("utf-8") != content]
    assert not stale, f"Out of date: {', '.join(stale)}. Run: {generator['COMMAND']}"


def examples_of_the_rule():
    """Gives the first three cells of every row, in every table of examples."""
    tables = [rest.partition("\n\n")[0] for rest in page("docs/matching.md").split(_EXAMPLES_HEADER)[1:]]
    assert len(tables) >= 5, "Each step of the rule has a table of examples."
    return [row.removeprefix("| ").split(" | ")[:3] for table in tables for row in table.splitlines()]


@pytest.mark.parametrize(("keywords", "text", "result"), examples_of_the_rule())
def test_an_example_of_the_rule(keywords, text, result):
    """Values are in backquotes. A keyword may be followed by its rule, as in `跑男` (prose)."""
    table = [Keyword(word, "any", rule=rule) for word, rule in re.findall(r"`([^`]+)`(?: \((\w+)\))?", keywords)]
    text = text.strip("`")
    expected = re.findall("`([^`]+)`", result)
    assert table and (expected or result == "no match")
    assert [text[match.start : match.end] for match in Tagger(table).match(text)] == expected


def test_the_readmes_row_gives_the_output_beside_it():
    (row,) = blocks("README.md", "tsv")[0].splitlines()[1:]
    shown = json.loads(blocks("README.md", "json")[0])
    assert row.split("\t") == [shown["user"], shown["text"]]
    matches = Tagger(ROOT / "beam_pipeline/sample/keywords.tsv").match(shown["text"])
    assert shown["matches"] == [match._asdict() for match in matches]
    assert shown["tags"] == sorted({match.category for match in matches})


def check_transcript(markdown):
    """Runs each block of commands. What it prints must be the `text` block that follows it."""
    steps = re.findall(r"```(?:sh|bash)\n(.*?)```(?:\n\n```text\n(.*?)```)?", markdown, re.DOTALL)
    assert steps
    for commands, shown in steps:
        assert steady(shell(f"exec 2>&1\n{commands}")) == steady(shown), commands


def steady(output):
    """Leaves out what differs from run to run: the working folder, the time taken, and whether it had to compile."""
    output = output.replace(os.getcwd(), "/…")
    return [line for line in output.splitlines() if not line.startswith(("Done in", "Compiling"))]


def test_a_hive_table_from_end_to_end(here):
    check_transcript(page("docs/hive.md"))
    created = blocks("docs/hive.md", "sql")[-1]
    columns = re.findall(r"(\w+)`? (?:STRING|BIGINT|ARRAY<STRING>)", created)
    (part,) = pq.ParquetDataset(here / "current/profiles").files[:1]
    assert columns == pq.read_schema(part).names[: len(columns)] == ["user", "records", "labels"]


def test_the_walkthrough_and_the_next_day(here):
    check_transcript(page("docs/walkthrough.md"))
    check_transcript(page("docs/history.md").partition("### A worked example")[2].partition("\n##")[0])

    described = page("docs/output.md") + page("docs/history.md")
    for name in ("summary.json", "statistics.json", "state/manifest.json"):
        fields = json.loads((here / "result" / name).read_bytes())
        assert [field for field in fields if f"`{field}`" not in described] == [], f"Describe these fields of {name}."
