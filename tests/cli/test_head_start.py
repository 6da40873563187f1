"""A keyword file that is large enough to be read while Beam is imported."""

import os

from beam_pipeline.cli.head_start import reading_keywords
from beam_pipeline.cli.parser import parse
from tests.support.running import TAG, cli, error_of, in_process, log_text, result, write


def write_large_table(folder, last_line):
    filler = "".join(f"没有这部剧{number}\t综艺\n" for number in range(12_000))
    write("k.tsv", (folder / "k.tsv").read_text(encoding="utf-8") + filler + last_line)
    write("log.tsv", log_text(100))


def test_it_gives_what_the_graph_would_read(here):
    write_large_table(here, "没有类别\n")
    cli(*TAG, "--categories=韩剧=Korean")
    notes = in_process(*TAG, "--categories=韩剧=Korean", "--output=plain")
    assert result("out") == result("plain") and "Left out 1 keyword row" in notes


def test_its_mistakes_are_told_once(here):
    write_large_table(here, "报告\t综艺\t\tfuzzy\n")
    assert "k.tsv, line 12006: the rule 'fuzzy' is unknown" in error_of(*TAG)


def test_the_saved_table_lasts_only_for_the_run(here):
    write_large_table(here, "")
    with reading_keywords(parse(list(TAG)).flags, True) as wait:
        assert len((saved := wait()).snapshot()) == 12_005
    assert not os.path.exists(saved.path)
