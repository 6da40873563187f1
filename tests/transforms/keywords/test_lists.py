"""Aliases, cells that hold lists, and columns that are not used."""

import json

import pytest

from beam_pipeline import Keyword, ReadKeywords
from beam_pipeline.transforms.keywords.source import KeywordSource, password_in, read_table
from tests.support.files import workbook
from tests.support.running import write


def notes_of(table):
    return " ".join(table.notes)


@pytest.mark.parametrize("name", ["aliases", "Alias", "AKA", "别名", "又名"])
def test_an_alias_has_its_rows_category_title_and_rule(here, name):
    table = read_table(
        write("k.csv", f"n,c,title,rule,{name}\n鬼怪,韩剧,,,Goblin\n跑男,综艺,奔跑吧,titles,RM\n信号,韩剧\n")
    )
    assert Keyword("Goblin", "韩剧", "鬼怪") in list(table)
    assert Keyword("RM", "综艺", "奔跑吧", "titles") in list(table)
    assert len(table) == 5
    assert table.notes == ("Took 2 alias(es) from the keyword table's column of aliases.",)


@pytest.mark.parametrize(
    ("cell", "aliases"),
    [
        ("甲、乙;丙；丁|戊\r\n己、 ", "甲,乙,丙,丁,戊,己"),
        ("Fate/Zero / Ranma 1/2 /A/乙/丙/B", "Fate/Zero,Ranma 1/2,A,乙,丙,B"),
        ("[REC]", "[REC]"),
        (["Steins;Gate", 7, None, {}, " 乙 "], "Steins;Gate,乙"),
        ("本名、甲", "甲"),
        (1988, ""),
        ({"a": "b"}, ""),
        ("长" * 5000, ""),
    ],
    ids=range(8),
)
def test_where_aliases_are_cut(here, cell, aliases):
    table = read_table(write("k.jsonl", json.dumps({"n": "本名", "c": [2, 3], "aliases": cell})))
    wanted = ["本名", *filter(None, aliases.split(","))]
    assert {row[:2] for row in table} == {(keyword, category) for keyword in wanted for category in "23"}


def test_a_number_in_a_workbook_is_no_alias(here):
    book = workbook({"a": [["剧名", "类别", "别名"], ["鬼怪", "韩剧", 2016], ["信号", "韩剧", "Signal"]]})
    assert [row.keyword for row in read_table(write("k.xlsx", book))] == ["Signal", "信号", "鬼怪"]


def test_cells_are_cut_only_at_a_given_separator(here):
    write("k.csv", 'n,c,aka\n"跑男、 侣行\n种地吧、",综艺,\n鬼怪,韩剧、爱情,Goblin\n、,综艺,\n')
    whole = read_table("k.csv")
    assert ("鬼怪", "韩剧、爱情") in {row[:2] for row in whole}
    assert notes_of(whole).count("`list_separator`") == 1
    cut = ReadKeywords("k.csv", list_separator="、").source.snapshot()
    assert {" ".join(row[:2]) for row in cut} == {
        *("跑男 综艺", "侣行 综艺", "种地吧 综艺", "鬼怪 韩剧", "鬼怪 爱情", "Goblin 韩剧", "Goblin 爱情")
    }
    assert "list_separator" not in notes_of(cut)
    assert "Left out 1 keyword row(s)" in notes_of(cut)


def test_a_title_with_one_mark_looks_like_no_list(here):
    assert not read_table(write("k.tsv", "n\tc\nSteins;Gate\tSci-Fi/Fantasy\n你好，李焕英\t[2, 3]\n")).notes


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("k.csv", "年份,n,c,,Remarks,\n1,鬼怪,2,x,y,\n" * 2, "'年份', column 4, 'Remarks'"),
        ("k.tsv", "鬼怪\t2\t\t\tx\n", "column 5"),
        ("k.jsonl", '{"_id": 1, "n": "鬼怪", "c": 2, "year": 1}\n{"year": 2, "n": "信号", "c": 2}', "'year'"),
    ],
)
def test_an_unused_column_is_named_once(here, name, content, columns):
    assert read_table(write(name, content)).notes == (f"These columns of the keyword table are ignored: {columns}.",)


def test_aliases_and_lists_in_mongodb(mongo):
    mongo.db.file_keyword.insert_many(
        [{"n": "鬼怪|信号", "c": 2, "year": 1}, {"n": "跑男", "c": 3, "aliases": ["RM", 1]}]
    )
    table = KeywordSource.of(mongo.uri("reader"), list_separator="|").snapshot(password_in(mongo.uri("reader")))
    assert [row.keyword for row in table] == ["RM", "信号", "跑男", "鬼怪"]
    assert "ignored: 'year'." in notes_of(table)
