"""The 24 public reports of people who do this job with jieba, ansj, flashtext, pyahocorasick, Beam or Hadoop."""

import gzip
import os
import subprocess
import sys

import pytest

from beam_pipeline import Keyword, PipelineError, Tagger
from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords, Tokenizer
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.sequencefile.codecs import compress
from tests.support.running import TAG, cli, error_of, read, result, rows, summary, write
from tests.support.tools import DATA

MATCHING = {
    "jieba 300: a space": (["Running Man"], "Running Man E512.mp4", ["Running Man"]),
    "jieba 536: a middle dot": (["哈利·波特"], "哈利•波特.1080p.mkv", ["哈利·波特"]),
    "jieba 514: Latin torn apart": (["X战警"], "Netflix战警纪录.mp4", []),
    "jieba 514: kana": (["ゆるキャン"], "ゆるキャン", ["ゆるキャン"]),
    "jieba 869: common words": (["我们的歌"], "我们的歌第五季.E01.mp4", ["我们的歌"]),
    "ansj 96: capitals": (["X战警"], "x战警.2000.mkv", ["X战警"]),
    "ansj 671: full width": (["ＲＵＮＮＩＮＧ ＭＡＮ"], "running man 300.mp4", ["ＲＵＮＮＩＮＧ ＭＡＮ"]),
    "ansj 369: a name follows": (["甄嬛传"], "甄嬛传孙俪版04.mp4", ["甄嬛传"]),
    "flashtext 87: a digit follows": (["太阳的后裔"], "太阳的后裔02.mp4", ["太阳的后裔"]),
    "flashtext 142: touching": (
        ["来自星星的你", "奔跑吧兄弟"],
        "来自星星的你奔跑吧兄弟.txt",
        ["来自星星的你", "奔跑吧兄弟"],
    ),
    "flashtext 48: accents": (["Caf"], "Café.Society.mkv", []),
    "pyahocorasick 133: a longer one fails": (["中国好声音总决赛", "好声音"], "中国好声音", ["好声音"]),
    "pyahocorasick 169: overlap": (["我的前半生", "半生缘"], "我的前半生缘起.mp4", ["我的前半生"]),
    "nas-tools 2045: a year in a title": (["请回答1988"], "请回答1988.E01.mp4", ["请回答1988"]),
    "nas-tools 2045: a year": (["1988"], "霸王花.1988.BluRay.mkv", []),
}


@pytest.mark.parametrize(("keywords", "text", "expected"), MATCHING.values(), ids=MATCHING)
def test_matching(keywords, text, expected):
    assert [match.keyword for match in Tagger(Keyword(word, "x") for word in keywords).match(text)] == expected


def test_jieba_300_and_536_entries_with_spaces_and_symbols_are_one_token():
    tokenizer = Tokenizer(TokenizerSettings())
    tokenizer.add_keywords(
        KeywordWords(
            KeywordTable.of((word, "c") for word in ["Running Man", "哈利·波特", "Fate/Zero", "请回答 1988"]),
            tokenizer._settings,
        )
    )
    tokens = tokenizer.tokenize([1], ["看running man和哈利·波特，Fate/Zero，请回答 1988"])[0].as_py()
    assert tokens == ["看", "running man", "和", "哈利·波特", "Fate/Zero", "请回答 1988"]


def test_jieba_236_a_table_saved_on_windows(here):
    table = KeywordSource.of(write("w.tsv", "\ufeff太阳的后裔 \t韩剧\r\n")).snapshot()
    assert list(table) == [Keyword("太阳的后裔", "韩剧")]


@pytest.mark.parametrize("name", ["jieba", "jieba-python"])
def test_jieba_222_a_keyword_keeps_its_own_frequency(name):
    analyzer, texts = build_analyzer(name), ["我们的歌", "让我们俩去", "自我们心", "我们家的人们"]
    before = [analyzer.tokenize(text) for text in texts]
    analyzer.add_word("我们", None)
    assert [analyzer.tokenize(text) for text in texts] == before
    assert name == "jieba" or analyzer._tokenizer.FREQ["我们"] >= 98_740


def test_jieba_387_workers_have_the_dictionary(here):
    write("log.tsv", "".join(f"u{n}\t我看奔跑吧兄弟了{n}.mp4\n" for n in range(9000)))
    cli(*TAG, "--direct_num_workers=1")
    cli(*TAG, "--direct_num_workers=2", "--output=two")
    assert len(list(here.glob("two/tagged/part-*"))) == 2
    assert result("out") == result("two")
    assert summary()["records_tagged"] == 9000


def test_jieba_26_no_cache_is_read_or_written(here):
    write("tmp/jieba.cache", b"someone else's")
    write("log.tsv", "u1\t奔跑吧兄弟真好看.mp4\n")
    cli(*TAG, "--analyzer=jieba-python", env={"TMPDIR": str(here / "tmp")})
    assert rows("tagged")[0]["tags"] == ["综艺"]
    assert os.listdir("tmp") == ["jieba.cache"]
    assert (here / "tmp/jieba.cache").read_bytes() == b"someone else's"


def test_jieba_285_an_analyzer_needs_no_file_from_the_driver(here):
    code = "from beam_pipeline.transforms.analysis.registry import build_analyzer as b;"
    code += "print(ascii(b('jieba').tokenize('你好世界')))"
    printed = subprocess.check_output([sys.executable, "-I", "-c", code], env={"HOME": str(here)}, text=True)
    assert printed.strip() == ascii(["你好", "世界"])


def test_beam_32462_gbk_with_one_bad_line(here):
    write("log.tsv", "u1\t太阳的后裔.mp4\n".encode("gbk") + b"u2\t\xff\xff\n")
    cli(*TAG, "--encoding=gbk")
    assert [(row["user"], row["tags"]) for row in rows("tagged")] == [("u1", ["韩剧"])]
    assert summary()["records_rejected"] == 1


def test_beam_20312_a_quoted_newline(here):
    records, rejects = read(write("a.csv", 'u1,"上\n下.mp4"\n'), text_field=2)
    assert [record.text for record in records] == ["上\n下.mp4"]
    assert not rejects


def test_beam_31040_gzip_is_read_whole_or_fails(here):
    packed = gzip.compress("".join(f"line {n}\n" for n in range(20_000)).encode())
    assert len(read(write("a.gz", packed))[0]) == 20_000
    with pytest.raises(PipelineError, match=r"a\.gz.*cut short"):
        read(write("a.gz", packed[: len(packed) // 2]))


def test_beam_30472_mixed_id_types(mongo):
    mongo.db.file_keyword.insert_many([{"n": "侣行", "c": 2}, {"_id": "a", "n": "鸿观", "c": 2}])
    assert len(KeywordSource.of(mongo.uri()).snapshot(mongo.uri().split(":")[2].split("@")[0])) == 2


def test_hadoopy_58_a_missing_codec_is_named(here):
    data = (DATA / "hadoop/text_block_gzip.seq").read_bytes()
    write(
        "a.seq",
        data.replace(b"\x27org.apache.hadoop.io.compress.GzipCodec", b"\x23com.hadoop.compression.lzo.LzoCodec"),
    )
    assert "com.hadoop.compression.lzo.LzoCodec" in error_of("dump", "a.seq")


def test_python_snappy_35_hadoops_framing(here):
    by_hand = (4).to_bytes(4) + (6).to_bytes(4) + b"\x04\x0ca\nb\n"
    assert compress("snappy", b"a\nb\n") == by_hand
    assert [record.text for record in read(write("part-00000.snappy", by_hand))[0]] == ["a", "b"]
