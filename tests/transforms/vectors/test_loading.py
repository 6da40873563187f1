"""Reading an earlier result as a dictionary: its settings, Mahout's folders, damage, and the library."""

import json
import os
import shutil
from dataclasses import fields
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_pipeline import Dictionary, PipelineError, Tokenize, Vectorize
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.tokenizer import tokenizer_settings
from beam_pipeline.transforms.sequencefile.writables import java_class_of, writable
from beam_pipeline.transforms.sequencefile.writer import Compression, SequenceFileWriter
from beam_pipeline.transforms.vectors.recipe import Recipe
from tests.support.running import json_lines, summary, write
from tests.support.tools import DATA
from tests.transforms.vectors.results import FIRST_DAY, SETTINGS, TEXTS, first_day, job_of, run, vectors_in

MAHOUT = DATA / "mahout/seq2sparse"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(*first_day(), "--output=first")
        for name in ("jsonl", "parquet"):
            run(*FIRST_DAY, "--dictionary=first", f"--output_format={name}", f"--output={name}")
    return folder


@pytest.fixture
def results(made, here):
    shutil.copytree(made, here, dirs_exist_ok=True)


def second_day(*flags):
    return job_of("--input=first.tsv", "--dictionary=first", "--output=out", *flags)


def test_flags_that_agree_change_nothing(results):
    write("same.csv", "Running Man,other\n奔跑吧兄弟,other\n")
    write("stop.txt", "新\r\n的\r\n")
    flags = [*first_day()[3:], "--keywords=same.csv", "--analyzer=JIEBA", "--norm", "2.0", "--lowercase=false"]
    assert second_day(*flags).earlier == second_day().earlier


@pytest.mark.parametrize(
    ("flag", "stored"),
    [
        ("--analyzer=standard", "`analyzer` jieba, not standard"),
        ("--fold=false", "made with `fold`."),
        ("--lowercase", "made with no `lowercase`"),
        ("--min_token_length=2", "`min_token_length` 1, not 2"),
        ("--max_ngram_size=1", "`max_ngram_size` 2, not 1"),
        ("--max_df_percent=99", "`max_df_percent` 70, not 99"),
        ("--min_support=1", "`min_support` 2, not 1"),
        ("--weight=tf", "`weight` tfidf, not tf"),
        ("--keywords=other.tsv", "other words than those of this `keywords`"),
        ("--user_dict=other.tsv", "other words than those of this `user_dict`"),
        ("--stop_words=other.tsv", "other words than those of this `stop_words`"),
    ],
)
def test_a_flag_that_contradicts_is_a_wrong_call_even_at_its_default(results, flag, stored):
    write("other.tsv", "跑男\t综艺\n")
    with pytest.raises(FlagError, match=stored):
        second_day(flag)


def test_every_setting_is_stored_as_plain_json():
    tokenizer = tokenizer_settings(user_dict=["云原生 5 n", "iPhone 12 7", "mr n n", "中 abc n"], stop_words=["的"])
    recipe = Recipe.of(vars(tokenizer) | {"norm": "inf"})
    stored = json.loads(json.dumps(recipe.to_json(), allow_nan=False))
    assert {field.name for field in fields(TokenizerSettings)} <= stored["settings"].keys()
    assert Recipe.from_json(stored) == recipe
    assert tokenizer_settings(**recipe.tokenize_arguments()) == tokenizer


def cut_short(path):
    os.truncate(path, Path(path).stat().st_size - 9)


def replacing(old, new):
    return lambda path: write(path, Path(path).read_bytes().replace(old.encode(), new.encode(), 1))


@pytest.mark.parametrize(
    ("path", "harm", "message"),
    [
        ("first/dictionary.file-0", cut_short, "dictionary.file-0 cannot be read"),
        ("first/dictionary.file-0", replacing("好看", "难看"), "not those that"),
        ("first/dictionary.file-0", os.remove, "the file of its terms is missing"),
        ("first/df-count/part-r-00000", cut_short, "df-count/part-r-00000 cannot be read"),
        ("first/keywords.tsv", os.remove, "keywords.tsv is missing"),
        ("first/keywords.tsv", replacing("兄弟", "姐妹"), "keywords.tsv does not hold"),
        ("first/ngram-counts.parquet", os.remove, "ngram-counts.parquet is missing"),
        ("first/_SUCCESS", os.remove, "has not finished"),
        ("first/summary.json", replacing('"vectorize"', '"tokenize"'), "is a result of tokenize"),
        (f"first/{SETTINGS}", os.remove, f"{SETTINGS} is missing"),
        (f"first/{SETTINGS}", cut_short, f"{SETTINGS} cannot be read"),
        (f"first/{SETTINGS}", replacing('"fold": true', '"fold": "no"'), "fold cannot be 'no'"),
        (f"first/{SETTINGS}", replacing('"format_version": 1', '"format_version": 2'), "format version 2.*Upgrade"),
        ("parquet/dictionary.parquet", cut_short, "dictionary.parquet cannot be read"),
        ("jsonl/dictionary.jsonl", cut_short, "dictionary.jsonl cannot be read"),
        ("jsonl/dictionary.jsonl", replacing('"id":1,', '"id":0,'), "ids are missing or repeated"),
    ],
)
def test_damage_is_named(results, path, harm, message):
    harm(path)
    with pytest.raises(PipelineError, match=message):
        Dictionary.load(path.partition("/")[0])


@pytest.mark.parametrize(
    ("path", "message"),
    [("first/tf-vectors", "holds no dictionary"), ("first/dictionary.file-0", "is a file"), ("no", "does not exist")],
)
def test_what_is_no_dictionary_is_refused_before_a_pipeline_runs(results, path, message):
    with pytest.raises(PipelineError, match=message):
        Vectorize(path)


def test_the_library_gives_the_results_tokens_and_weights_unless_told_otherwise(results):
    def rows_of(name):
        vectors = vectors_in("first")[name].items()
        return equal_to([(key, sorted(one), [one[index] for index in sorted(one)]) for key, one in vectors])

    dictionary = Dictionary.load("parquet")
    with beam.Pipeline("FnApiRunner") as pipeline:
        tokens = pipeline | beam.Create(TEXTS.items()) | Tokenize(**dictionary.analysis)
        assert_that(tokens | "Folder" >> Vectorize(Path("first")), rows_of("tfidf-vectors"), "folder")
        assert_that(tokens | "Loaded" >> Vectorize(dictionary), rows_of("tfidf-vectors"), "loaded")
        assert_that(tokens | "Told" >> Vectorize("jsonl", weight="tf", norm=None), rows_of("tf-vectors"), "told")


def expected_pairs(name, path):
    return [tuple(row.values()) for row in json_lines((MAHOUT / f"{name}.expected/{path}.jsonl").read_bytes())]


def write_pairs(path, kinds, pairs):
    key_class, value_class = map(java_class_of, kinds)
    with write(path, b"").open("wb") as stream:
        writer = SequenceFileWriter(stream, key_class, value_class, Compression())
        for key, value in pairs:
            writer.append(writable(key_class).encode(key), writable(value_class).encode(value))
        writer.finish()


def mahout_folder(name):
    """Mahout's records, as it lays them out with small chunks and three reducers."""
    terms = expected_pairs(name, "dictionary.file-0")
    size = len(terms) // 12 + 1
    for number in range(12):
        write_pairs(f"mahout/dictionary.file-{number}", ("Text", "Int"), terms[number * size : (number + 1) * size])
    frequencies = expected_pairs(name, "df-count/part-r-00000")
    for number in range(3):
        write_pairs(f"mahout/df-count/part-r-0000{number}", ("Int", "Long"), frequencies[number::3])


@pytest.mark.parametrize(("name", "flags"), [("bigrams", []), ("named_seq_l2", ["--norm=2"])])
def test_mahouts_dictionary_gives_mahouts_vectors(here, name, flags):
    mahout_folder(name)
    run(f"--input={DATA}/mahout/seqdirectory", "--dictionary=mahout", *flags, "--output=out")
    for dataset, ours in vectors_in("out").items():
        theirs = expected_pairs(name, f"{dataset}/part-r-00000")
        assert ours == {key: pytest.approx(dict(vector["entries"]), rel=0, abs=1e-9) for key, vector in theirs}
    assert "these were assumed: --analyzer standard" in summary()["notes"][0]
    assert Dictionary.load("out").fingerprint == Dictionary.load("mahout").fingerprint


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("dictionary.file-3", "ids are missing"),
        ("dictionary.file-11", "ids beyond"),
        ("df-count/part-r-00000", "number of documents"),
        ("df-count/part-r-00002", "df-count/ lacks"),
    ],
)
def test_a_lost_part_of_mahouts_folder_is_noticed(here, lost, message):
    mahout_folder("bigrams")
    Path("mahout", lost).unlink()
    with pytest.raises(PipelineError, match=message):
        Dictionary.load("mahout")
