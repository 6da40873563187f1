"""Phrases with the rule ignore."""

import pytest

from beam_pipeline import Keyword, PipelineError
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.source import read_table
from beam_pipeline.transforms.keywords.table import KeywordTable
from tests.support.running import TAG, cli, summary, write

TABLE = "keyword,category,title,rule\n跑男,综艺,,\n会议录屏,,,Ignore\n'=合计,,,ignore\n行车记录仪,综艺,,ignore\n"
IGNORED = ["=合计", "会议录屏", "行车记录仪"]


def test_an_ignored_phrase_is_no_keyword(here):
    table = read_table(write("k.csv", TABLE))
    assert list(table) == [Keyword("跑男", "综艺")]
    assert table.ignored.to_pylist() == IGNORED
    assert table.fingerprint == KeywordTable.of([("跑男", "综艺")]).fingerprint
    assert not table.notes


@pytest.mark.parametrize("name", ["copy.tsv", "copy.csv", "copy.jsonl"])
def test_a_snapshot_keeps_the_ignored_phrases(here, name):
    table = read_table(write("k.csv", TABLE))
    assert read_table(write(name, table_bytes(table, name))).all_rows() == table.all_rows()
    assert len(table.all_rows()) == 4


def test_a_result_keeps_them_and_counts_no_hits_for_them(here):
    write("log.tsv", "u1\t跑男.mp4\nu1\t行车记录仪.mp4\n")
    cli(*TAG, "--keywords", write("k.csv", TABLE + "侣行|种地吧,综艺,,\n"), "--list_separator=|")
    assert (summary()["categories"], summary()["keywords"]["size"]) == ({"综艺": 1}, 3)
    assert read_table("out/keywords.tsv").ignored.to_pylist() == IGNORED
    assert "行车记录仪" not in (here / "out/keyword_hits.tsv").read_text(encoding="utf-8")


def test_a_run_needs_more_than_ignored_phrases(here):
    with pytest.raises(PipelineError, match="only rows with the rule ignore"):
        read_table(write("k.tsv", "会议录屏\t\t\tignore\n"))
