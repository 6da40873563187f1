import pyarrow.parquet as pq
import pytest

from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords, Tokenizer, tokenizer_settings
from beam_pipeline.transforms.keywords.table import KeywordTable
from tests.support.running import cli, error_of, json_lines, rows, summary, write
from tests.support.servers import run
from tests.support.tools import DATA, java

MAHOUT = DATA / "mahout"
OWN = "class Letters:\n    def tokenize(self, text):\n        return [*text.upper(), '']\n"


def tokens(text, keywords=(), **settings):
    tokenizer = Tokenizer(tokenizer_settings(**settings))
    tokenizer.add_keywords(KeywordWords(KeywordTable.of((word, "c") for word in keywords), tokenizer._settings))
    return tokenizer.tokenize(["id"], [text])[0].as_py()


@pytest.mark.parametrize(
    ("name", "java_name"),
    [
        ("standard", "org.apache.lucene.analysis.standard.StandardAnalyzer"),
        ("cjk", "CJKAnalyzer"),
        ("whitespace", "org.apache.lucene.analysis.core.WhitespaceAnalyzer"),
        ("keyword", "KeywordAnalyzer"),
    ],
)
def test_lucenes_tokens(name, java_name):
    expected, analyzer = json_lines((DATA / f"lucene/{name}.jsonl").read_bytes()), build_analyzer(java_name)
    assert [list(analyzer.tokenize(row["text"])) for row in expected] == [row["tokens"] for row in expected]


def test_the_fast_engine_gives_jiebas_tokens():
    texts = [
        row["text"]
        for name in ("cases.jsonl", "lucene/standard.jsonl")
        for row in json_lines((DATA / name).read_bytes())
    ]
    fast, search, reference = map(build_analyzer, ["jieba", "jieba-search", "jieba-python"])
    assert [fast.tokenize(text) for text in texts] == [reference.tokenize(text) for text in texts]
    text = "中国科学院计算所的研究生"
    assert search.tokenize(text) == list(reference._tokenizer.cut_for_search(text))


def test_filters_and_the_user_dictionary(here):
    text = "The 青石巷灯塔，真的 Good!"
    assert tokens(text) == ["The", "青石", "巷", "灯塔", "真的", "Good"]
    assert tokens("好，！", keep_punctuation=True) == ["好", "，", "！"]
    words = {
        "user_dict": write("u.txt", "\ufeff青石巷灯塔 100 n\r\n\r\n"),
        "stop_words": write("s.txt", "the\r\n真的\r\n"),
    }
    assert tokens(text, lowercase=True, **words) == ["青石巷灯塔", "good"]


def test_a_keyword_does_not_tear_a_latin_word():
    assert tokens("Netflix战警 X战警", ["X战警"]) == ["Netflix", "战警", "X战警"]


def test_mahouts_output_is_reproduced_and_mahout_vectorizes_ours(here):
    cli("tokenize", f"--input={MAHOUT / 'seqdirectory'}", "--analyzer=standard", "--output=out")
    expected = json_lines((MAHOUT / "tokenized-documents.expected.jsonl").read_bytes())
    assert json_lines(run(java("hadoop", "SeqDump", "out/tokenized-documents/part-m-00000"))) == expected
    run(java("mahout", "MahoutJobs", "vectorize", "out/tokenized-documents", "vectors"))
    dictionary = json_lines(cli("dump", "vectors/dictionary.file-0").stdout.encode())
    assert {row["key"] for row in dictionary} == {token for row in expected for token in row["value"]}
    assert int(cli("dump", "--count", "vectors/tf-vectors").stdout) == len(
        {row["key"] for row in expected if row["value"]}
    )


def test_it_is_map_only_and_every_worker_has_the_keywords(here):
    write("a.tsv", "same\t我看Running Man和奔跑吧兄弟\nsame\t。。。\n" * 3000)
    flags = ["--id_field=1", "--text_field=2", "--keywords=k.tsv", "--compression=record:lz4", "--direct_num_workers=2"]
    cli("tokenize", "--input=a.tsv", "--output=out", *flags)
    assert len(list(here.glob("out/tokenized-documents/part-m-*"))) == 2
    pair = [{"key": "same", "value": ["我", "看", "Running Man", "和", "奔跑吧兄弟"]}, {"key": "same", "value": []}]
    assert json_lines(cli("dump", "out/tokenized-documents").stdout.encode()) == pair * 3000
    assert summary()["records_read"] == 6000


def test_a_users_own_analyzer_by_path_and_by_entry_point(here):
    write("own.py", OWN)
    write("own-1.dist-info/METADATA", "Name: own\nVersion: 1\n")
    write("own-1.dist-info/entry_points.txt", "[beam_pipeline.analyzers]\nletters = own:Letters\n")
    write("docs/a.txt", "ab")
    flags = ["tokenize", "--input=docs", "--input_format=files"]
    cli(*flags, "--analyzer=own:Letters", "--output_format=jsonl", "--output=out")
    cli(*flags, "--analyzer=letters", "--output_format=parquet", "--output=parquet")
    expected = [{"id": "/a.txt", "tokens": ["A", "B"]}]
    assert rows("tokenized-documents") == pq.read_table("parquet/tokenized-documents").to_pylist() == expected
    assert "jieba-search" in (message := error_of(*flags, "--analyzer=nope", "--output=x", status=2))
    assert "letters" in message


def test_an_analyzer_that_fails_names_the_document(here):
    write("own.py", OWN.replace("text.upper()", "text.nothing()"))
    write("a.txt", "one\n")
    assert "a.txt:0" in error_of("tokenize", "--input=a.txt", "--analyzer=own:Letters", "--output=out")
