"""An earlier result as the dictionary of the command."""

import json
import shutil
from pathlib import Path

import pytest

from beam_pipeline import Dictionary
from tests.support.running import cli, error_of, files_in, rows, summary, write
from tests.transforms.vectors.results import FIRST_DAY, SETTINGS, first_day, run, vectors_in


def test_its_own_corpus_gives_the_same_files_by_way_of_every_format(here):
    run(*first_day(), "--output=first")
    earlier = "first"
    for name in ("jsonl", "parquet", "sequencefile"):
        run(*FIRST_DAY, f"--dictionary={earlier}", f"--output_format={name}", f"--output={name}")
        assert vectors_in(name) == vectors_in("first")
        assert not summary(name)["notes"]
        earlier = name
    first, last = files_in("first"), files_in("sequencefile")
    assert first.keys() == last.keys()
    assert len(vectors_in("first")["tfidf-vectors"]) == 5
    assert first[SETTINGS] == last[SETTINGS]
    for column in ("counts", "scores"):
        assert list(getattr(Dictionary.load("first"), column)) == list(getattr(Dictionary.load(earlier), column))


def test_other_terms_are_left_out_and_counted(here):
    write("old.txt", "a b\na c\nb a\nc d\n")
    write("new.txt", "c x a b a\ny\n")
    run("--input=old.txt", "--analyzer=whitespace", "--weight=tf", "--max_ngram_size=2", "--output=old")
    done = cli("vectorize", "--input=new.txt", "--dictionary=old", "--output_format=jsonl", "--output=out")
    assert [(row["indices"], row["values"]) for row in rows("tf-vectors")] == [([0, 1, 2], [2, 1, 1])]
    totals = summary()
    assert (totals["unknown_tokens"], totals["unknown_ngrams"], totals["documents_dropped_as_empty"]) == (2, 4, 1)
    assert "2 token(s), or 33.3%, are not in the dictionary" in done.stdout
    assert Dictionary.load("out").documents == 4


def test_a_result_made_from_tokens_takes_its_analysis_from_flags(here):
    write("a.txt", "Aa b\nAa c\nb c\n")
    cli("tokenize", "--input=a.txt", "--analyzer=standard", "--output=tokens")
    run("--input=tokens", "--output=first")
    run("--input=a.txt", "--dictionary=first", "--analyzer=standard", "--output=out")
    assert vectors_in("out") == vectors_in("first")
    (note,) = summary()["notes"]
    assert "no --stop_words" in note and "--analyzer" not in note and "--norm" not in note


@pytest.mark.parametrize("name", ["sequencefile", "jsonl", "parquet"])
def test_flags_supply_what_a_result_without_settings_lacks(here, name):
    flags = first_day()
    run(*flags, f"--output_format={name}", "--output=first")
    for added in (SETTINGS, "ngram-counts.parquet"):
        Path("first", added).unlink()
    totals = summary("first")
    del totals["dictionary_fingerprint"]
    write("first/summary.json", json.dumps(totals))

    lacking = [flag for flag in flags if not flag.startswith(("--keywords", "--max_ngram_size"))]
    run(*lacking, "--dictionary=first", "--output=out")
    assert vectors_in("out") == vectors_in("first")
    (note,) = summary()["notes"]
    assert "--analyzer jieba" in note and "--max_ngram_size 2" in note and "--norm" not in note
    assert Dictionary.load("out").fingerprint == Dictionary.load("first").fingerprint


def test_the_command_says_a_mistake_in_one_line_and_writes_nothing(here):
    run(*first_day(), "--output=first")
    call = ("vectorize", *FIRST_DAY, "--dictionary=first")
    before = files_in("first")
    assert "made with --norm 2, not none" in error_of(*call, "--norm=none", "--output=out", status=2)
    Path("link").symlink_to("first")
    assert "--output is the folder of --dictionary" in error_of(*call, "--output=link", "--overwrite", status=2)
    assert files_in("first") == before
    shutil.rmtree("first/df-count")
    assert "is damaged: df-count/ is missing" in error_of(*call, "--output=out")
    assert not Path("out").exists()
