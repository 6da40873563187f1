"""An earlier result as the dictionary of the command."""

import shutil
from pathlib import Path

import pytest

from beam_pipeline import Dictionary
from tests.support.running import cli, copy_folder, error_of, files_in, rows, summary, write
from tests.support.tools import DATA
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
    (here / "tokens/token-settings.json").unlink()  # Mahout's tokens have no such file.
    run("--input=tokens", "--output=first")
    run("--input=a.txt", "--dictionary=first", "--analyzer=standard", "--output=out")
    assert vectors_in("out") == vectors_in("first")
    (note,) = summary()["notes"]
    assert "no --stop_words" in note and "--analyzer" not in note and "--norm" not in note


@pytest.mark.parametrize("name", ["sequencefile", "jsonl", "parquet"])
def test_flags_supply_what_a_released_result_lacks(here, name):
    earlier = DATA / f"released/vectorize-{name}"
    write("stop.txt", "的\n新\n")
    lacking = ("--stop_words=stop.txt", "--max_df_percent=70", "--norm=2")
    run(f"--input={DATA}/released/documents.tsv", *FIRST_DAY[1:], *lacking, f"--dictionary={earlier}", "--output=out")
    assert vectors_in("out") == vectors_in(earlier)
    (note,) = summary()["notes"]
    assert "--analyzer jieba" in note and "--max_ngram_size 2" in note and "--norm" not in note
    assert Dictionary.load("out").recipe.assumed == ("min_support", "min_llr")
    assert Dictionary.load("out").fingerprint == Dictionary.load(DATA / "released/vectorize-sequencefile").fingerprint


def test_the_dictionary_may_be_remote(here, s3):
    root, flags, environment = s3
    run(*first_day(), "--output=first")
    copy_folder("first", f"{root}/first [1]", flags, environment)
    cli("vectorize", *FIRST_DAY, f"--dictionary={root}/first [1]", f"--output={root}/second", *flags, env=environment)
    copy_folder(f"{root}/second", "second", flags, environment)
    assert vectors_in("second") == vectors_in("first")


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
