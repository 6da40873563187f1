"""Under default settings a run is right, or stops with the cause."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc

from beam_pipeline import Dictionary, PipelineError, ReadRecords, Tokenize
from beam_pipeline.transforms.records import text as text_files
from tests.jobs.test_history import readable
from tests.support.graphs import new_pipeline
from tests.support.running import TAG, cli, error_of, read, rows, summary, write

NAMED = {"user_field": "user", "text_field": "name"}
DOCUMENTS = "The quick Fox\nthe lazy Fox 跑男\nquick dogs, lazy 跑男\n"


def pairs(path, **settings):
    records, rejects = read(path, **settings)
    assert not rejects
    return [(record.user, record.text) for record in records]


def test_a_dictionary_never_chooses_code_to_run(here):
    write("mine.py", "open('ran', 'w')\nclass Mine:\n    def tokenize(self, text): return text.split()\n")
    vectorize = ("vectorize", f"--input={write('a.txt', DOCUMENTS)}")
    cli(*vectorize, "--analyzer=mine:Mine", "--output=monday")
    os.remove("ran")
    for other in ([], ["--analyzer=jieba"]):
        assert "mine:Mine" in error_of(*vectorize, "--dictionary=monday", "--output=out", *other, status=2)
    with pytest.raises(PipelineError, match="name it again"):
        Tokenize(**Dictionary.load("monday").analysis)
    assert not Path("ran").exists()
    cli(*vectorize, "--dictionary=monday", "--output=out", "--analyzer=mine:Mine")


@pytest.mark.parametrize("flag", ["--analyzer=standard", "--keywords=k.tsv"])
def test_a_dictionary_of_our_own_tokens_knows_how_they_were_made(here, flag):
    documents, as_json = f"--input={write('a.txt', DOCUMENTS)}", "--output_format=jsonl"
    cli("tokenize", documents, flag, "--output=tokens")
    cli("vectorize", "--input=tokens", "--min_token_length=2", as_json, "--output=first")
    assert "assumed" not in cli("vectorize", documents, "--dictionary=first", as_json, "--output=out").stderr
    assert rows("tfidf-vectors") == rows("tfidf-vectors", "first") != []
    cli("tokenize", documents, "--analyzer=cjk", "--output=other")
    assert "would not meet" in error_of("vectorize", "--input=other", "--dictionary=first", "--output=x")


@pytest.mark.parametrize(("path", "field"), [("logs/user=alice77/a.tsv", "user"), ("logs/alice77_2026.tsv", "1")])
def test_no_file_holds_a_user_who_was_hashed(here, monkeypatch, path, field):
    monkeypatch.setenv("KEY", "a key of some length")
    write(path, "alice77\t/home/alice77/跑男.mp4\t2026-10-01\n" * 3 + "alice77\t跑男\tnever\nshort\n")
    flags = (
        *TAG[1:],
        "--input=logs",
        f"--user_field={field}",
        f"--id_field={field}",
        "--time_field=3",
        "--hash_users=env:KEY",
    )
    for more in ([], ["--merge_with=out", "--output=merged"], ["--incremental", "--overwrite"]):
        cli(*flags, *more)
        assert b"alice77" not in readable("merged" if "--output=merged" in more else "out")
    assert len(rows("rejects")) == 2
    cli(*flags, "--no_tagged=false", "--overwrite")
    assert rows("tagged")[0]["id"] == rows("profiles")[0]["user"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_wins(here, encoding):
    data = "user,name\nmei,跑男.mp4\n".encode(encoding)
    for path in (write("a.csv", data), write("a.csv.gz", gzip.compress(data))):
        assert pairs(path, encoding="gbk", **NAMED) == pairs(path, **NAMED) == [("mei", "跑男.mp4")]
    assert pairs(write("a.txt", "跑男".encode(encoding)), encoding="gbk", input_format="files") == [(None, "跑男")]
    with pytest.raises(PipelineError, match="valid UTF-8"):
        read(write("a.txt", "跑男.mp4"), encoding="gbk")


CELL = st.text('跑a ,"\t\n', min_size=1, max_size=6).filter(lambda cell: cell.strip(" \t\n") == cell)


@given(st.lists(CELL, min_size=1, max_size=12), st.sampled_from(["utf-8", "gbk", "utf-16"]), st.integers(1, 3))
def test_excels_tsv_gives_its_cells(tmp_path_factory, cells, encoding, shares):
    expected = [(f"Li, {number}", cell) for number, cell in enumerate(cells)]
    saved = io.StringIO()
    csv.writer(saved, "excel-tab").writerows([("user", "name"), *expected])
    data = saved.getvalue().replace("Li, 0", '"Li, 0"').encode(encoding)
    path = write(tmp_path_factory.mktemp("excel") / "a.tsv", data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "CHUNK_BYTES", 64)
        assert pairs(path, encoding=encoding, shares=shares, **NAMED) == expected


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_stray_quotes_in_a_raw_log_stay(here, line_end, encoding):
    names = ['"跑男.mp4', '跑男".mp4"', '"跑男" 第一季.mp4', '"跑男"', 'a "b, c"', '"']
    path = write("a.tsv", "".join(f"u\t{name}{line_end}" for name in names).encode(encoding))
    assert pairs(path, user_field=1, text_field=2, encoding=encoding) == [("u", name) for name in names]


def test_the_dialects_of_spark_pandas_and_hive(here):
    plain = "mei,a.mp4\n" * 9000
    spark = write("a.csv", "user,name\n" + plain + r'jun,"跑男 \"HD\".mp4"' + "\n" + r'lan,"a, \"b\" \\ 5\""' + "\n")
    assert pairs(spark, **NAMED)[-2:] == [("jun", '跑男 "HD".mp4'), ("lan", 'a, "b" \\ 5"')]
    numbered = {"user_field": 1, "text_field": 2}
    assert pairs(write("a.tsv", 'u\t"跑男 ""HD"".mp4"\n'), **numbered) == [("u", '跑男 "HD".mp4')]
    assert pairs(write("000000_0", "mei\x01跑男\t01.mp4\n"), **numbered) == [("mei", "跑男\t01.mp4")]
    assert pairs(write("part-00000", 'user,name\n101,"琅琊榜, E01.mp4"\n'), **NAMED) == [("101", "琅琊榜, E01.mp4")]


def test_users_that_a_double_has_rounded_are_rejects(here):
    users = [13800138000.0, 1234567890123456789.0, 2.0**53 + 2]
    pq.write_table(pa.table({"user": users, "name": ["a"] * 3}), "a.parquet")
    write("a.csv", "user,name\n" + "".join(f"{user!r},a\n" for user in users))
    write("a.jsonl", "".join(json.dumps({"user": user, "name": "a"}) + "\n" for user in users))
    for name in ("a.parquet", "a.csv", "a.jsonl"):
        records, rejects = read(name, **NAMED)
        assert ([record.user for record in records], len(rejects)) == (["13800138000"], 2), name


def test_the_library_has_the_commands_limit_on_rejects(here):
    write("a.tsv", "a\t2026-10-01\n" * 10 + "a\tnever\n" * 990)
    with pytest.raises(Exception, match="990 of 1,000 records were rejected"), new_pipeline() as p:
        _ = p | ReadRecords("a.tsv", text_field=1, time_field=2)
    with new_pipeline() as p:
        _ = p | ReadRecords("a.tsv", text_field=1, time_field=2, max_rejected="100%", with_rejects=True)


def test_skipped_documents_are_named(here):
    for name in ("docs/a.md", "docs/_posts/b.md", "docs/_SUCCESS"):
        write(name, "跑男")
    said = cli("tokenize", "--input=docs", "--input_format=files", "--output=out").stderr
    assert "Left out 1 file(s)" in said
    assert "_posts/b.md" in said


def avro(kind, count, block):
    """A file with one block of those bytes."""
    fields = [{"name": "text", "type": "string"}, {"name": "unused", "type": kind}]
    stream = io.BytesIO()
    fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, [], sync_marker=b"m" * 16)
    return write("a.avro", stream.getvalue() + number(count) + number(len(block)) + block + b"m" * 16)


def number(value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, "long", value)
    return stream.getvalue()


def test_avro_that_would_take_all_memory_is_refused_by_name(here):
    chain = ["null", "Row"]
    for kind, count, block in [
        ("null", 2_000_000, bytes(2_000_000)),
        ({"type": "array", "items": "null"}, 1, b"\0" + number(10**12) + b"\0"),
        ({"type": "array", "items": "int"}, 1, b"\0" + number(7_000_000) + bytes(7_000_001)),
        (chain, 1, b"\0\2" * 300_000 + b"\0\0"),
    ]:
        with pytest.raises(PipelineError, match=r"a\.avro"):
            read(avro(kind, count, block))


def test_a_crash_in_the_orc_library_names_the_file(here):
    orc.write_table(pa.table({"user": ["u"], "text": ["跑男"]}), "log.tsv")
    crash = "import os, pyarrow.orc\npyarrow.orc.ORCFile.read_stripe = lambda *_: os.kill(os.getpid(), 11)\n"
    write("site/sitecustomize.py", crash)
    assert "SIGSEGV while it read" in error_of(*TAG, env={"PYTHONPATH": str(here / "site")})


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "big5"])
def test_a_table_as_excel_saves_it_serves_a_log_in_utf8(here, encoding):
    titles = ["琅琊榜", "太陽的後裔", "來自星星的你", "極限挑戰", "快樂大本營", "天天向上", "我是歌手", "中國好聲音"]
    write("k.tsv", "".join(f"{title}\t電視節目\r\n" for title in titles).encode(encoding))
    write("log.tsv", "u\t琅琊榜.mp4\n")
    assert "was read as" in cli(*TAG).stderr
    assert summary()["categories"] == {"電視節目": 1}
    assert "--keywords_encoding" in error_of(*TAG, "--overwrite", "--keywords_encoding=utf-8")


def test_rows_inside_one_key_of_json(here):
    records = [{"user": str(number), "name": f"跑男]{number}"} for number in range(3000)]
    expected = [(record["user"], record["name"]) for record in records]
    lines = ",\n".join(map(json.dumps, records))
    wrapped = {"code": 0, "data": records, "total": {"rows": 3000}}
    for content in (f'{{"resultset":[\n{lines}\n]}}\n', json.dumps(wrapped), json.dumps(wrapped, indent=2)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(text_files, "CHUNK_BYTES", 50_000)
            assert pairs(write("a.json", content), **NAMED) == expected
    assert pairs(write("a.json", json.dumps({"related": records[1:3]} | records[0])), **NAMED) == expected[:1]
    for broken in (f'{{"a":[{lines}]}}\n' * 2, f'{{"a":[{lines}'):
        with pytest.raises(PipelineError, match="cut short"):
            read(write("a.json", broken), **NAMED)
    with pytest.raises(PipelineError, match="mongoexport"):
        read(write("a.json", '{ "_id" : ObjectId("66fb"), "user" : "u", "name" : "a" }\n'), **NAMED)
