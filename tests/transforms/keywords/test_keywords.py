import contextlib
import time

import openpyxl
import pymongo
import pytest
from bson import Decimal128, Int64

from beam_pipeline import Keyword, PipelineError
from beam_pipeline.transforms.keywords.files import table_bytes
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.storage.mongo import MongoCollection
from tests.support.running import TAG, cli, error_of, files_in, result, summary, write
from tests.support.servers import PASSWORD, free_port, mongo_server, wait_for

EXPECTED = [Keyword("#1, 侣行", "2"), Keyword("跑男", "综艺", "奔跑吧兄弟", "prose")]
PLAIN = "#1, 侣行\t2\n跑男\t综艺\t奔跑吧兄弟\tprose\n"
CSV = 'keyword,category,title,rule\n"#1, 侣行",2.0,,\n跑男,综艺,奔跑吧兄弟,Prose\n'
FORMS = {
    "plain.tsv": PLAIN,
    "windows.txt": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr.tsv": PLAIN.replace("\n", "\r").rstrip(),
    "gaps.tsv": "\n\t\n" + PLAIN.replace("\n", "\n\n") + PLAIN,
    "title.tsv": "关键词表\n\n N \tC\tTitle\tRULE\n" + PLAIN,
    "order.tsv": "rule\t类别\tnote\t关键词\ttitle\n\t2\tx\t#1, 侣行\nprose\t综艺\t\t跑男\t奔跑吧兄弟\n",
    "a.CSV": CSV,
    "semicolons.csv": PLAIN.replace("\t", ";"),
    "quoted.tsv": '"#1, 侣行"\t"2"\n"跑男"\t"综艺"\t"奔跑吧兄弟"\t"prose"\n',
    "joined.tsv": "c\tn\n2\t#1, 侣行\nn\tc\ttitle\trule\n跑男\t综艺\t奔跑吧兄弟\tprose\n",
    "tabs.csv": PLAIN,
    "a.jsonl": '{"n": "#1, 侣行", "c": {"$numberDouble": "2.0"}}\n\n'
    '{"Keyword": "跑男", "category": ["综艺"], "title": "奔跑吧兄弟", "rule": "prose"}',
}


def table(source, **settings):
    return list(KeywordSource.of(source, **settings).snapshot())


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_table(here, name):
    assert table(write(name, FORMS[name])) == EXPECTED


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_an_encoding_may_be_named_or_not(here, encoding):
    assert table(write("a.csv", CSV.encode(encoding)), encoding=encoding) == EXPECTED
    assert table("a.csv") == EXPECTED


def test_a_semicolon_in_a_keyword_and_a_category_that_is_nan(here):
    assert table(write("a.csv", "Steins;Gate,2\n")) == [Keyword("Steins;Gate", "2")]
    assert table(write("a.jsonl", '{"n": "a", "c": NaN}\n{"n": "b", "c": 2}')) == [Keyword("b", "2")]


def test_a_workbook(here):
    book = openpyxl.Workbook()
    for row in (
        ["我的关键词"],
        [],
        ["Keyword", "Category", "Title", "Rule"],
        ["#1, 侣行", 2],
        list(EXPECTED[1]),
        [2046, 3.0],
    ):
        book.active.append(row)
    book.create_sheet("notes").append(["a note", "not a keyword"])
    book.save("a.xlsx")
    assert table("a.xlsx") == sorted([*EXPECTED, Keyword("2046", "3")])


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl"])
def test_an_export_reads_back_the_same_and_runs_no_formula(here, name):
    awkward = KeywordTable.of(Keyword(text, "=1") for text in ['"Q" a,b;c', "=cmd()", "'=x", "'tis", "-Zero", "n"])
    assert table(write(name, table_bytes(awkward, name))) == list(awkward)
    assert name == "a.jsonl" or "'=cmd()" in (here / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("侣行\n鸿观\n", "no keyword or no category"),
        ("keyword,genre\n侣行,2\n", "'genre'"),
        ("序号,关键词,所属\n1,侣行,2\n", "'所属'"),
        ("侣行,2\nkeyword,category\n鸿观,2\n", "line 1 looks like a keyword"),
        ("keyword,category\nHello, World,2\n", "line 2 has more cells"),
        ("侣行,2,,strict\n", "line 1: the rule 'strict'"),
        ('"侣行,2\n鸿观,2\n跑男,2\n', "quote"),
    ],
)
def test_a_bad_table_names_the_cause(here, content, message):
    with pytest.raises(PipelineError, match=message):
        table(write("a.csv", content))


def test_a_read_only_user_and_every_type_of_category_and_id(here, mongo):
    categories = [2, 2.0, "2", Int64(2), Decimal128("2.0"), [2, 3]]
    ids = [1, 1.5, "a", {"x": 1}, b"b", None]
    mongo.db.file_keyword.insert_many(
        {"_id": i, "n": "奔跑吧兄弟", "c": c} for i, c in zip(ids, categories, strict=True)
    )
    write("log.tsv", "u1\t奔跑吧兄弟.mp4\n")
    done = cli(*TAG, f"--keywords={mongo.uri()}", "--categories=2=综艺,3=韩剧", "--debug")
    assert summary()["categories"] == {"综艺": 1, "韩剧": 1}
    assert summary()["keywords"]["size"] == 2
    assert PASSWORD not in done.stdout + done.stderr + str(files_in("out"))
    cli(*TAG, "--keywords=out/keywords.tsv", "--output=again")
    assert result("again") == result("out")


def test_import_is_repeatable_and_export_gives_it_back(here, mongo):
    mongo.db.file_keyword.insert_one({"n": "跑男", "c": 2.0})
    target, names = mongo.uri("writer"), "--categories=2=综艺,3=韩剧"
    assert "Added 4 and updated 1" in cli("keywords", "import", "k.tsv", target, names).stdout
    assert "Added 0 and updated 0" in cli("keywords", "import", "--input=k.tsv", f"--keywords={target}", names).stdout
    assert sorted(document["c"] for document in mongo.db.file_keyword.find()) == [2, 2, 2, 3, 3]
    cli("keywords", "export", f"--keywords={mongo.uri()}", "--output=back.csv", names)
    assert table("back.csv") == table("k.tsv")
    assert "--overwrite" in error_of("keywords", "export", "k.tsv", "back.csv")
    more = write("more.tsv", "跑男\t韩剧\n")
    assert "not authorized" in error_of("keywords", "import", more, mongo.uri("reader"), names)
    assert "numbers, and 韩剧 is none" in error_of("keywords", "import", more, target)
    assert "again with --replace" in cli("keywords", "import", more, target, names).stderr


def test_each_way_that_mongodb_fails_is_named(here, mongo):
    write("log.tsv", "u1\ta\n")
    causes = {
        mongo.uri(): "is empty",
        mongo.uri(password="wrong-Zq7"): "authentication failed",
        f"mongodb://u:wrong-Zq7@127.0.0.1:{free_port()}/db": "cannot be reached",
    }
    for uri, cause in causes.items():
        message = error_of(*TAG, f"--keywords={uri}")
        assert cause in message
        assert "wrong-Zq7" not in message
        assert PASSWORD not in message
        assert not (here / "out").exists()
    assert "names no database" in error_of(*TAG, "--keywords=mongodb://127.0.0.1", status=2)


def test_through_mongos(tmp_path):
    config, shard, router = free_port(), free_port(), free_port()
    with contextlib.ExitStack() as stack:
        for name, port, role in (("c", config, "--configsvr"), ("s", shard, "--shardsvr")):
            stack.enter_context(mongo_server(tmp_path / name, port, role, "--replSet", name))
            member = stack.enter_context(pymongo.MongoClient("127.0.0.1", port, directConnection=True))
            member.admin.command("replSetInitiate", {"_id": name, "members": [{"_id": 0, "host": f"127.0.0.1:{port}"}]})
            wait_for(lambda member=member: member.admin.command("hello")["isWritablePrimary"] or time.sleep(0.2))
        stack.enter_context(
            mongo_server(tmp_path / "r", router, "--configdb", f"c/127.0.0.1:{config}", program="mongos")
        )
        client = stack.enter_context(pymongo.MongoClient("127.0.0.1", router))
        client.admin.command("addShard", f"s/127.0.0.1:{shard}")
        client.admin.command("shardCollection", "db.file_keyword", key={"_id": "hashed"})
        cli("keywords", "import", write(tmp_path / "k.tsv", PLAIN), f"mongodb://127.0.0.1:{router}/db")
        assert table(f"mongodb://127.0.0.1:{router}/db") == EXPECTED
        client.admin.command("shardCollection", "db.user_profile", key={"_id": "hashed"})
        ProfileStore(MongoCollection(f"mongodb://127.0.0.1:{router}/db", "user_profile")).prepare()
        assert client.db.user_profile.count_documents({}) == 0
