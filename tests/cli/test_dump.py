"""`dump` on whole results, in every format."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.running import cli, error_of, json_lines, rows, write
from tests.support.tools import ROOT

RELEASED = ROOT / "tests/data/released"


def dumped(*words):
    return json_lines(cli("dump", *words).stdout.encode())


def test_a_root_shows_its_tagged_records_or_tokens(here):
    tagged = rows("tagged", RELEASED / "tag-jsonl")
    for result in (RELEASED / "tag-jsonl", RELEASED / "tag-parquet"):
        assert dumped(result) == tagged
        assert dumped(result, "--limit=2") == tagged[:2]
        assert dumped(result, "--count") == [len(tagged)]
        assert dumped(result, "--count", "--limit=2") == [2]
    assert dumped(RELEASED / "tag-parquet/profiles") == rows("profiles", RELEASED / "tag-jsonl")
    assert dumped(RELEASED / "tokenize") == dumped(RELEASED / "tokenize/tokenized-documents") != []


def test_a_result_with_no_parts_is_empty(here):
    write("out/summary.json", (RELEASED / "tokenize/summary.json").read_bytes())
    assert dumped("out", "--count") == [0]


def test_csv_and_files_that_are_not_what_they_seem(here):
    write("a.csv", '\ufeffid,text\n1,"\'=a\nb"\n')
    assert dumped("a.csv") == [{"id": "1", "text": "=a\nb"}]
    shutil.copy(RELEASED / "tokenize/tokenized-documents/part-m-00000", "sequence.jsonl")
    assert dumped("sequence.jsonl", "--count") == [120]
    for name, content in (("cut.jsonl", '{"id":"a'), ("cut.parquet", "PAR1 and no more")):
        write(name, content)
        assert f"{name} is damaged" in error_of("dump", name)
        assert f"{name} is damaged" in error_of("dump", name, "--count")
    pq.write_table(pa.table({"payload": [b"\xff"]}), "bytes.parquet")
    assert "'payload'" in error_of("dump", "bytes.parquet")


@pytest.mark.parametrize(("format", "weight"), [("sequencefile", "tfidf"), ("parquet", "tfidf"), ("jsonl", "tf")])
def test_vectors_and_their_top_terms(here, format, weight):
    write("a.tsv", "one\tb c c c c\ntwo\ta a a a b\nthree\ta c\n")  # Each IDF is ln(3 / 3) + 1.
    fields = ("--input=a.tsv", "--id_field=1", "--text_field=2", "--analyzer=whitespace")
    cli("vectorize", *fields, f"--weight={weight}", f"--output_format={format}", "--output=out")
    heavy = 4.0 if weight == "tf" else 2.0
    assert f"Key: one: Value: {{1:1.0,2:{heavy}}}" in cli("dump", "out", "--format=text").stdout
    assert dumped("out", "--count") == [3]
    assert dumped("out", "--top_terms=1") == [
        {"id": "one", "terms": [{"term": "c", "weight": heavy}]},
        {"id": "two", "terms": [{"term": "a", "weight": heavy}]},
        {"id": "three", "terms": [{"term": "a", "weight": 1.0}]},
    ]
    counts = cli("dump", "out/tf-vectors", "--top_terms=5", "--limit=1", "--format=text").stdout
    assert "Key: one: Value: {c:4.0,b:1.0}\nCount: 1" in counts
    assert "holds no vectors" in error_of("dump", "out/tokenized-documents", "--top_terms=1")
    if format == "sequencefile":  # Mahout's folder is this one without our own files.
        top = dumped("out", "--top_terms=2")
        for path in (*here.glob("out/*.json"), here / "out/_SUCCESS"):
            path.unlink()
        assert dumped("out", "--top_terms=2") == top
        assert "at least 1" in error_of("dump", "out", "--top_terms=0", status=2)
