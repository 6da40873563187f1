"""Ordinary files in less usual forms."""

import gzip
import json
import os
import tarfile
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pytest
import zstandard

from beam_pipeline import PipelineError, Record
from beam_pipeline.transforms.analysis.tokenizer import tokenizer_settings
from beam_pipeline.transforms.keywords.source import read_table
from beam_pipeline.transforms.records.times import TimeParser
from tests.support.files import tarred, workbook, zipped
from tests.support.running import TAG, error_of, read, write
from tests.support.tools import DATA

REPORTED = DATA / "reported"
ROWS = [
    ["user", "text", "time"],
    ["007", "跑男, 01", "2026-10-01 08:05:00"],
    ["8", "太阳的后裔", "2026-10-02 00:00:00"],
]
EXPECTED = [Record(text, user, None, datetime.fromisoformat(at).replace(tzinfo=UTC)) for user, text, at in ROWS[1:]]
FIELDS = {"user_field": "user", "time_field": "time"}
TSV = "".join("\t".join(row) + "\n" for row in ROWS).encode()
OBJECTS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


CELLS = [
    [],
    [None, "十月的日志"],
    [None, *ROWS[0]],
    [None, "007", ROWS[1][1], datetime(2026, 10, 1, 8, 5)],
    [None, 8, ROWS[2][1], date(2026, 10, 2)],
]
FORMS = {
    "a.zip": zipped({"日志/": "", "日志/a.tsv": TSV, "__MACOSX/._a.tsv": b"\0\5", "empty.csv": ""}),
    "packed members.ZIP": zipped({"a.tsv.gz": gzip.compress(TSV)}),
    "a.tar": tarred({"./a.tsv": TSV, "./_SUCCESS": b"junk"}),
    "a.tgz": tarred({"a.json": json.dumps(OBJECTS).encode()}, "gz"),
    "a.tar.zst": zstandard.compress(tarred({"a.xlsx": workbook({"a": ROWS})})),
    "a.xlsx": workbook({"说明": [["导出于十月"]], "日志": CELLS}),
    "indented.json": "\ufeff" + json.dumps(OBJECTS, indent=2).replace("\n", "\r\n"),
    "objects.json": "\n".join(json.dumps(one | {"more": ["]", {"a": '\\"'}]}, indent=1) for one in OBJECTS),
    "canonical.json": "\n".join(
        json.dumps(one | {"time": {"$date": {"$numberLong": str(int(at.time.timestamp() * 1000))}}})
        for one, at in zip(OBJECTS, EXPECTED, strict=True)
    ),
    "cloudfront.gz": gzip.compress(b"#Version: 1.0\r\n#Fields: user text time\r\n" + TSV.split(b"\n", 1)[1]),
    "reordered.log": "#Fields: user text time\n"
    + "\t".join(ROWS[1])
    + "\n#Date: x\n#Fields: time text user\n"
    + "\t".join(ROWS[2][::-1]),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_result(here, name):
    assert read(write(name, FORMS[name]), shares=2, **FIELDS) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps(OBJECTS)[:-1], "cut short"),
        ("a.json", json.dumps(OBJECTS)[:-9], "cut short"),
        ("a.tar", tarred({"a.tsv": TSV, "b.tsv": TSV})[:2048], "cut short"),
        ("a.zip", zipped({"a.tsv": TSV})[:-30], "cut short"),
        ("a.zip", zipped({"b.zip": zipped({"a.tsv": TSV})}), "inside an archive"),
        ("a.xlsx", workbook({"a": [*ROWS, *[[]] * 2000, {"XFD": 1}]}), "limit of 20,000,000 cells"),
    ],
    ids=range(6),
)
def test_what_is_refused(here, name, content, message):
    with pytest.raises(PipelineError, match=f"{name}.*{message}"):
        read(write(name, content), **FIELDS)


def test_an_archive_that_unpacks_past_the_limit(here):
    (member := tarfile.TarInfo("a.tsv")).size = 2 << 30
    with pytest.raises(PipelineError, match="limit of 1 GiB"):
        read(write("a.tar.gz", gzip.compress(member.tobuf() + bytes(1 << 20))))


@pytest.mark.parametrize(
    ("name", "settings", "users", "first_time"),
    [
        ("typedbytes.seq", {"user_field": "key"}, ["u101", "u102", "u103"], None),
        ("null-user.tsv", {"user_field": "user"}, ["u101", None, None], None),
        ("null-user-sqoop.csv", {"user_field": "user"}, ["u101", None, None], None),
        (
            "iis.log",
            {"text_field": "cs-uri-stem", "user_field": "cs-username", "time_field": "date,time"},
            ["u101", None, "u103"],
            time(8),
        ),
        ("date-and-time.csv", {"time_field": "date,time"}, [None] * 3, time(21, 30)),
        ("mongoexport-log.json", {"id_field": "_id", "time_field": "at"}, [None] * 3, time(8, 5)),
        ("nginx-json.jsonl", {"user_field": "user"}, ["u101", "u102", "u103"], None),
    ],
)
def test_reported_logs(name, settings, users, first_time):
    records, rejects = read(REPORTED / name, **settings)
    assert [record.user for record in records] == users
    assert records[0].text.endswith("琅琊榜.E03.mp4")
    assert not rejects
    assert records[0].time == (first_time and datetime.combine(date(2026, 10, 1), first_time, UTC))


def test_other_reported_files():
    with pytest.raises(PipelineError, match="class downloads, and are not text"):
        read(REPORTED / "sqoop.seq")
    entries = tokenizer_settings(
        user_dict=[*(REPORTED / "userdict-phrases.txt").read_text().splitlines(), "云计算 mine", "iPhone n"]
    ).entries
    assert dict(entries) == dict.fromkeys(
        ["machine learning", "the last of us", "breaking bad", "云计算", "iPhone"]
    ) | {"Silicon Valley": 2000}
    assert [one.category for one in read_table(REPORTED / "mongoexport-keywords.csv") if one.keyword == "琅琊榜"] == [
        "古装",
        "国产剧",
    ]
    assert sorted(one.category for one in read_table(REPORTED / "mongoexport-keywords-pretty.json")) == ["1", "2", "3"]


def test_a_time_depends_on_its_own_row_alone(here):
    spellings = [
        "2026-10-01 08",
        "2026-10-01T08:00+08",
        "1/Oct/2026:08:00:00 +0800",
        "2026年10月1日 上午8点00分",
        "202610010800",
        "1790812800.0",
    ]
    parser, expected = TimeParser("Asia/Shanghai"), datetime(2026, 10, 1, tzinfo=UTC)
    for some in (spellings, spellings[::-1], *([one] for one in spellings)):
        assert parser.parse(pa.array([*some, "2026-02-30"]), "").instants.to_pylist() == [expected] * len(some) + [None]
    assert (
        TimeParser("America/New_York").instant("2026-03-08 02:30", "")
        == datetime(2026, 3, 8, 7, 30, tzinfo=UTC).timestamp() * 1000
    )
    write("log.tsv", "u\ta\t13/02/2026\n" * 9000 + "u\ta\t02/13/2026\n")
    assert "contradict each other" in error_of(*TAG, "--time_field=3", "--direct_num_workers=2")


def test_a_long_first_line_a_pipe_and_private_errors(here):
    records, rejects = read(write("a.tsv", f"u\t{'种地吧' * 400_000}\nv\tb\n"), text_field=2, shares=2)
    assert [len(record.text) for record in records] == [1_200_000, 1]
    assert not rejects
    write("log.tsv", "alice\tuser\t私密\t01/02/2026\n")
    for flags in (["--time_field=4"], ["--user_field=user", "--text_field=path"]):
        message = error_of(*TAG, "--no_tagged", *flags)
        assert not any(word in message for word in ("alice", "私密", "01/02"))
    os.mkfifo("pipe")
    with pytest.raises(PipelineError, match="pipe is a pipe"):
        read(".")
