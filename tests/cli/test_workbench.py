import re

import pytest

from tests.support.running import cli, write

TABLE = "侣行\t综艺\nUp\t电影\n鸿观\t综艺\n24\t美剧\n天天向上\t综艺\n好好学习天天向上\t\t\tblock\n"
TABLE += "我的前半生\t剧\n半生缘\t剧\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[组] 侶行 01", r"Folded +组 侣行 01.*Match +侣行 \(综艺\), at 4-6: 侶行"),
        ("鸿.观", r"Lost +鸿观.*step 1"),
        ("Upper", r"Lost +Up.*step 2"),
        ("情侣行李箱", r"Tokens +情侣 \| 行李箱.*Lost +侣行.*step 3"),
        ("看鸿观吧", r"Lost +鸿观.*step 4.*--match=prose"),
        ("Wake Up", r"Lost +Up.*step 4"),
        ("24.S01", r"Lost +24.*never counts"),
        ("我的前半生缘", r"Lost +半生缘.*step 5: 我的前半生"),
        ("好好学习天天向上", r"Lost +天天向上.*blocking phrase"),
        ("\x1b[2J", r"\\x1b.*no keyword of the table"),
    ],
)
def test_explain_names_the_step(here, text, expected):
    assert re.search(expected, cli("explain", text, "--keywords", write("k.tsv", TABLE)).stdout, re.DOTALL)


def test_check_gives_each_finding_its_row(here):
    rows = [
        "琅琊榜\t剧",
        "!!!\t剧",
        "24\t剧",
        "Running Man\t综艺",
        "running.man\t综艺",
        "琅琊榜\t电影",
        "生活\t剧",
        "爱\t剧",
        "鸿观\t",
    ]
    printed = cli("keywords", "check", write("k.tsv", "\n".join(rows))).stdout
    assert re.findall(r"line (\d): \S+: ([a-z ]+)\.", printed) == [
        *((line, "never matches") for line in "239"),
        ("5", "duplicate"),
        ("6", "two categories"),
        *((line, "may misfire") for line in "78"),
    ]


def test_check_warns_of_one_latin_word_until_it_is_mended(here):
    rows = [
        "Wednesday\t剧",
        "Amélie\t电影",
        "Haikyu!!\t动漫",
        "Breaking Bad\t剧",
        "Friends\t剧\t\ttitles",
        "Monday\t\t\tignore",
    ]
    printed = cli("keywords", "check", write("k.tsv", "\n".join(rows))).stdout
    assert re.findall(r"line (\d): .* one Latin word.* the rule titles", printed) == ["1", "2", "3"]
    assert "3 may misfire." in printed
