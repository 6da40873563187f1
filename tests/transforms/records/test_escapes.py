"""Delimited text with an escape character."""

import random
import re

import pytest

from beam_pipeline import PipelineError
from tests.support.running import in_process, read, rows, summary, write

PIECES = ['"', "\\", ",", "\t", "\n", "\r\n", "跑男", "a", "N", '""', "許", "功", "淺"]


def spark(cell):
    return '"' + re.sub(r'["\\]', r"\\\g<0>", cell) + '"'


def mysql(separator):
    return lambda cell: re.sub(rf"[\\\n{separator}]|^\"", r"\\\g<0>", cell)


WRITERS = {"spark.csv": (spark, ","), "mysql.csv": (mysql(","), ","), "mysql.tsv": (mysql("\t"), "\t")}


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "big5"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_text_comes_back_however_the_file_is_shared(here, name, encoding):
    escaped, separator = WRITERS[name]
    chance = random.Random(1)
    texts = ["".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(3000)]
    lines = [separator.join([str(user), escaped(text), "z"]) + "\n" for user, text in enumerate(texts)]
    write(name, "".join([f"user{separator}text{separator}more\n", *lines]).encode(encoding))
    for shares in (1, 7):
        records, rejects = read(name, shares=shares, user_field="user", escape_char="\\", encoding=encoding)
        assert ([record.text for record in records], rejects) == (texts, [])


def test_other_backslashes_stay_and_no_last_row_is_lost(here):
    write("a.csv", 'user,text\n\\N,C:\\dir\\01\n2,"a ""b"""\n3,""\n4,end\\')
    records, _ = read("a.csv", user_field="user", escape_char="\\")
    assert [record[:2] for record in records] == [("C:\\dir\\01", None), ('a "b"', "2"), ("", "3"), ("end\\", "4")]


@pytest.mark.parametrize("typed", ["ab", "n", ",", "\n", "＼"])
def test_a_wrong_escape_char_is_refused(here, typed):
    with pytest.raises(PipelineError, match="escape_char"):
        read(write("a.csv", "text\na\n"), escape_char=typed)


def test_sparks_escapes_are_read_with_or_without_the_flag(here):
    write("a.csv", 'user,text\n1,"跑男 \\"one\\", two"\n2,跑男\n3,a,b\n')
    job = ("--input=a.csv", "--keywords=k.tsv", "--output=out", "--output_format=jsonl", "--overwrite")
    assert read("a.csv") == read("a.csv", escape_char="\\")
    assert "escape_char" not in in_process(*job, "--escape_char=\\")
    assert [row["text"] for row in rows("tagged")] == ['跑男 "one", two', "跑男"]
    assert summary()["records_rejected"] == 1
