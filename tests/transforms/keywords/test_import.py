"""`keywords import` into a file, and that it means the same as into MongoDB."""

import os
import random

import pytest

from beam_pipeline import Keyword, PipelineError
from beam_pipeline.transforms.keywords.changes import additions, replacements
from beam_pipeline.transforms.keywords.editing import import_into_file
from beam_pipeline.transforms.keywords.files import TableEncoding
from beam_pipeline.transforms.keywords.source import KeywordSource, read_table
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.storage.replacing import replace_file
from tests.support.running import cli, write

REVIEW = "\ufeffkeyword,category,title,rule\r\n\"Love, Actually\",电影,,\r\n'+1 Day,韩剧,鬼怪,\r\n'=合计,,,ignore\r\n"
GOBLIN = [("Goblin", "韩剧", "鬼怪")]


def add(rows, name, plan=additions, encoding="utf-8", names=None, separator=""):
    return import_into_file(
        KeywordTable.of(rows), os.path.abspath(name), TableEncoding.of(None, encoding), plan, names or {}, separator
    )


def text_of(path):
    return path.read_bytes().decode()


def test_a_review_goes_into_a_file_and_into_mongodb_alike(here, mongo):
    write("review.csv", REVIEW)
    for target in ("new.csv", "new.tsv", mongo.uri("writer")):
        assert "Added 3 and updated 0" in cli("keywords", "import", "review.csv", target).stdout
        assert "3 were there already" in cli("keywords", "import", "review.csv", target).stdout
        table = read_table(target)
        assert list(table) == [Keyword("+1 Day", "韩剧", "鬼怪"), Keyword("Love, Actually", "电影")]
        assert table.ignored.to_pylist() == ["=合计"]
    assert "'=合计" in text_of(here / "new.csv")
    assert mongo.db.file_keyword.find_one({"rule": "ignore"})["n"] == "=合计"


def test_only_ignored_phrases_and_a_dropped_column(here):
    write("s.csv", "keyword,category,rule,users,guessed_category\n会议录屏,,ignore,9,综艺\n")
    done = cli("keywords", "import", "s.csv", "k.tsv", "--accept_guesses")
    assert done.stderr.count("ignored: 'users'.") == 1
    assert text_of(here / "k.tsv").endswith("会议录屏\t\t\tignore\n")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("t.tsv", "跑男\t综艺", "跑男\t综艺\nGoblin\t韩剧\t鬼怪\n"),
        ("t.tsv", 'Goblin\t韩剧\t\t\t"x\r\r跑男\t综艺\r', 'Goblin\t韩剧\t鬼怪\t\t"x\r\r跑男\t综艺\r'),
        ("t.tsv", '"跑男"\t"综艺"\n', '"跑男"\t"综艺"\n"Goblin"\t"韩剧"\t"鬼怪"\n'),
        ("t.tsv", "综艺\t跑男\n", "category\tkeyword\ttitle\trule\n综艺\t跑男\n韩剧\tGoblin\t鬼怪\n"),
        (
            "t.csv",
            '\ufeff我的表\r\n类别;备注;关键词\r\n综艺;"a\nb";"跑男"\r\n韩剧;"c;\nd";Goblin\r\n综艺;=1+1;侣行\r\n',
            '\ufeff我的表\r\n类别;备注;关键词;title\r\n综艺;"a\nb";"跑男"\r\n韩剧;"c;\nd";Goblin;鬼怪\r\n综艺;=1+1;侣行\r\n',
        ),
        ("t.csv", "剧名,类别\n跑男,综艺\n", "keyword,类别,title\n跑男,综艺\nGoblin,韩剧,鬼怪\n"),
        ("t.csv", "n,c\n跑男,综艺\nc,n\n", "n,c\n跑男,综艺\nc,n,title\n韩剧,Goblin,鬼怪\n"),
        ("t.csv", "n,c,aka\n鬼怪,韩剧,Goblin\n", "n,c,aka\n鬼怪,韩剧,Goblin\n"),
        ("t.csv", "n,c,aka\n信号,韩剧,Goblin|Signal\n", "n,c,aka,title\n信号,韩剧,Signal\nGoblin,韩剧,,鬼怪\n"),
    ],
    ids=range(9),
)
def test_the_rest_of_the_file_stays_as_it_was(here, name, before, after):
    add(GOBLIN, write(name, before.encode()))
    assert text_of(here / name) == after


@pytest.mark.parametrize(("codec", "encoding", "mark"), [("gbk", "gbk", ""), ("utf-16-be", "utf-16", "\ufeff")])
def test_the_encoding_stays(here, codec, encoding, mark):
    add(GOBLIN, write("t.tsv", f"{mark}跑男\t综艺\n".encode(codec)), encoding=encoding)
    assert (here / "t.tsv").read_bytes() == f"{mark}跑男\t综艺\nGoblin\t韩剧\t鬼怪\n".encode(codec)


def test_new_rows_do_not_turn_a_table_round(here):
    rows = [(keyword, f"{keyword}{number}") for keyword in ("苹果", "小米") for number in "甲乙丙丁"]
    _, notes = add(rows, write("t.tsv", "苹果\t水果\n"))
    assert {row[:2] for row in read_table("t.tsv")} == {("苹果", "水果"), *rows}
    assert "now has a header" in notes[0]


def test_replace_keeps_other_columns_and_stores_numbers(here):
    write("t.csv", "n,c,rule,备注\n鬼怪,2,prose,好看\n跑男、侣行,2,,\n鬼怪,4,,\n")
    counts, _ = add([("鬼怪", "韩剧"), ("侣行", "韩剧")], "t.csv", replacements, names={"3": "韩剧"}, separator="、")
    assert counts == (0, 2, 0)
    assert text_of(here / "t.csv") == "n,c,rule,备注\n鬼怪,3,,好看\n跑男,2,,\n侣行,3,,\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.jsonl", b'{"n": "a", "c": 2}', "only a TSV or CSV"),
        ("t.csv", "韩剧,综艺\n信号,跑男\n".encode(), "a column for each category"),
        ("t.csv", b"n,c\na,2,3\n", "line 2 has more cells"),
        ("t.csv", "n,c\n跑男,2\n".encode("big5"), "has no '剧'"),
    ],
    ids=range(4),
)
def test_a_refusal_leaves_the_file_alone(here, name, content, cause):
    with pytest.raises(PipelineError, match=cause):
        add([("a", "剧")], write(name, content), encoding="big5")
    assert (here / name).read_bytes() == content


def test_a_link_and_permissions_stay_and_a_changed_file_is_not_replaced(here):
    (here / "k.tsv").chmod(0o640)
    (here / "link.tsv").symlink_to("k.tsv")
    add(GOBLIN, "link.tsv")
    with pytest.raises(PipelineError, match="changed meanwhile"):
        replace_file(str(here / "k.tsv"), b"new", b"what was read")
    assert "Goblin" in text_of(here / "k.tsv")
    assert (here / "k.tsv").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(here)) == ["k.tsv", "link.tsv"]


def test_an_alias_leaves_its_document_and_the_document_stays(here, mongo):
    documents = mongo.db.file_keyword
    documents.insert_many([{"n": "鬼怪", "c": 3, "aliases": ["Goblin", "RM", "孤单"]}, {"title": "跑男", "c": 2}])
    cli("keywords", "import", "--replace", write("fix.tsv", "RM\t2\n跑男\t2\t奔跑吧\n"), mongo.uri("writer"))
    assert "Removed 1" in cli("keywords", "remove", write("wrong.txt", "孤单\n"), mongo.uri("writer")).stdout
    assert list(documents.find(projection={"_id": False})) == [
        {"n": "鬼怪", "c": 3, "aliases": ["Goblin"]},
        {"n": "跑男", "c": 2, "title": "奔跑吧"},
        {"n": "RM", "c": 2},
    ]


@pytest.mark.parametrize("seed", range(20))
def test_random_imports_against_plain_python(here, seed):
    pick = random.Random(seed)

    def rows():
        keywords = ["鬼怪", "=a", '"b', "c,d", "e;f", "'+g", "24"]
        pairs = {(pick.choice(keywords), pick.choice("甲乙")) for _ in range(5)}
        return [Keyword(*pair, pick.choice(["", "丙", "@丁"]), pick.choice(["", "prose"])) for pair in sorted(pairs)]

    name = write(pick.choice(["t.csv", "t.tsv"]), pick.choice(["n,c\n", "c\tx\tn\r\n", "侣行\t2\n", "侣行;2\n", ""]))
    expected = {row[:2]: row for row in KeywordSource.of(name).rows().table.to_pylist() for row in [Keyword(**row)]}
    for _ in range(4):
        given, plan = rows(), pick.choice([additions, replacements])
        if plan is replacements:
            expected = {pair: row for pair, row in expected.items() if pair[0] not in {one.keyword for one in given}}
        for row in given:
            old = expected.get(row[:2], row)
            expected[row[:2]] = row._replace(title=row.title or old.title, rule=row.rule or old.rule)
        add(given, name, plan)
        assert list(read_table(name)) == sorted(expected.values())
