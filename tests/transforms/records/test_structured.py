"""JSON Lines, access logs, times, Parquet, SequenceFile values and whole files."""

import re
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import PipelineError, Record
from tests.support.running import cli, json_lines, read, rows, write
from tests.support.tools import DATA

MOMENT = datetime(2026, 10, 1, 0, 5, tzinfo=UTC)


@pytest.mark.parametrize("odd_row", ["", '{"text": null}\n'], ids=["regular", "irregular"])
def test_json_numbers_and_nesting(here, odd_row):
    line = '{"who": {"id": 9223372036854775001}, "text": "2026-10-01", "other": [1, {"a": 2}]}\n'
    records, rejects = read(write("a.jsonl", line * 2 + odd_row), user_field="who.id")
    assert records[:2] == [Record("2026-10-01", "9223372036854775001")] * 2
    assert not rejects


def test_json_rows_of_every_kind(here):
    lines = [
        '{"text": "a", "user": 12345678901234567890123}',
        '{"Text": 2046, "user": null}',
        '{"text": null, "user": "007"}',
        r'{"text": "\ud83d half"}',
        '{"user": "u"}',
        '{"text": {"a": 1}}',
        "[1]",
        '{"text": "cut',
        '{"text": "a"} "b"',
        '{"text": "deep", "x": ' + "[" * 100_000 + "]" * 100_000 + "}",
    ]
    records, rejects = read(write("a.JSONL", "\ufeff" + "\r\n\r\n".join(lines)), user_field="user")
    assert records == [Record("a", "12345678901234567890123"), Record("2046"), Record("", "007"), Record("? half")]
    assert [reject.data.decode() for reject in rejects] == lines[4:]
    assert rejects[0].reason == "has no field text"
    assert "limit of 500" in rejects[-1].reason


def test_a_json_field_that_no_row_has(here):
    with pytest.raises(PipelineError, match=r"no field 'uid'.*'text', 'who\.id'"):
        read(write("a.jsonl", '{"text": "a", "who": {"id": 1}}\n'), user_field="uid")


def test_an_nginx_access_log(here):
    line = '192.0.2.1 - {} [01/Oct/2026:08:05:00 +0800] "GET /v/%E8%B7%91%E7%94%B7.mp4?t=1 HTTP/1.1" 200 5\n'
    write("access.log", line.format("u1") + line.format("-") + "junk\n")
    pattern = r'\S+ \S+ (?P<user>\S+) \[(?P<time>[^]]+)\] "\w+ (?<text>\S+)'
    flags = ["--user_field=user", "--time_field=time", "--extensions=video", "--keywords=k.tsv", "--output=out"]
    cli("--input=access.log", f"--pattern={pattern}", *flags)
    assert [(row["user"], row["time"], row["tags"]) for row in rows("tagged")] == [
        (user, "2026-10-01T00:05:00Z", ["综艺"]) for user in ("u1", None)
    ]
    assert [row["reason"] for row in rows("rejects")] == ["does not match --pattern"]


SPELLINGS = [
    "2026-10-01T08:05:00",
    "2026-10-01 08:05",
    "2026-10-01T00:05:00.000Z",
    "2026-10-01T09:05:00+09:00",
    "2026/10/1 8:05",
    "2026/10/01 08:05:00",
    "2026.10.1 8:05:00 AM",
    "2026年10月1日 8时5分",
    "2026年10月1日 上午8:05",
    "01/Oct/2026:08:05:00 +0800",
    "Thu, 01 Oct 2026 00:05:00 GMT",
    "20261001080500",
    "1790813100",
    "1790813100000",
    "1790813100.0",
]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "+08:00"])
def test_times_alone_and_mixed(here, zone):
    for some in [*([one] for one in SPELLINGS), SPELLINGS]:
        path = write("a.tsv", "".join(f"x\t{time}\n" for time in some) + "x\t\n")
        records, _ = read(path, text_field=1, time_field=2, timezone=zone)
        assert [record.time for record in records] == [MOMENT] * len(some) + [None], some


def test_a_date_is_midnight_and_nonsense_is_a_reject(here):
    path = write("a.tsv", "a\t2026年10月1日\nb\tsoon\nc\t2026-02-30\nd\t13/10/2026\ne\t0000-00-00 00:00:00\n")
    records, rejects = read(path, text_field=1, time_field=2)
    assert [str(record.time) for record in records] == [f"2026-10-{day} 00:00:00+00:00" for day in ("01", "13")]
    assert [reject.data[:1] for reject in rejects] == [b"b", b"c", b"e"]


def test_an_ambiguous_day_and_month_asks_for_the_format(here):
    path = write("a.tsv", "a\t01/10/2026 00:05\n")
    with pytest.raises(PipelineError, match=r"ambiguous.*`time_format`"):
        read(path, text_field=1, time_field=2)
    assert read(path, text_field=1, time_field=2, time_format="%d/%m/%Y %H:%M")[0][0].time == MOMENT


def test_a_time_that_could_be_misread_is_not_guessed(here):
    with pytest.raises(PipelineError, match="%Y%m%d%H"):
        read(write("a.tsv", "a\t2026100108\n"), text_field=1, time_field=2)
    with pytest.raises(PipelineError, match="the year"):
        read("a.tsv", text_field=1, time_field=2, time_format="%b %d %T")
    write("a.tsv", "a\t2026-10-01 08:05:00 CST\nb\t2026-10-01 08:05:00 +0800 CST\n")
    assert read("a.tsv", text_field=1, time_field=2)[0] == [Record("b", time=MOMENT)]
    assert read("a.tsv", text_field=1, time_field=2, time_format="%F %T CST", timezone="+8")[0] == [
        Record("a", time=MOMENT)
    ]


def test_parquet_in_pieces_with_any_column_types(here):
    count = 500
    columns = {
        "Doc": [{"path": f"名{n}".encode()} for n in range(count)],
        "user": [float(n) if n else None for n in range(count)],
        "at": pa.array([datetime(2026, 10, 1, 8, 5)] * count, pa.timestamp("ns")),
    }
    pq.write_table(pa.table(columns), "part-0", row_group_size=60)
    found = read("part-0", text_field="doc.path", user_field="user", time_field=3, timezone="+08:00", shares=7)
    assert found == ([Record(f"名{n}", str(n) if n else None, None, MOMENT) for n in range(count)], [])
    with pytest.raises(PipelineError, match=r"part-1.*cut short"):
        read(write("part-1", (here / "part-0").read_bytes()[:-20]))


@pytest.mark.parametrize("name", ["hive_bytes_text_block_gzip", "flume_long_bytes_none", "int_text_record_default"])
def test_sequencefile_values_that_are_delimited_lines(name):
    expected = json_lines((DATA / f"hadoop/{re.split('_(block|none|record)', name)[0]}.expected.jsonl").read_bytes())
    values = [
        bytes.fromhex(value["hex"]).decode() if isinstance(value := row["value"], dict) else value for row in expected
    ]
    lines = [line for value in values if len(line := re.split("[\t\x01]", value)) == 3]
    records, rejects = read(DATA / f"hadoop/{name}.seq", user_field=1, text_field=2, shares=5)
    assert [(record.user, record.text) for record in records] == [(user, text) for user, text, _ in lines]
    assert len(records) > 150
    assert len(records) + len(rejects) == len(values)


def test_a_sequencefiles_key_and_value_are_its_id_and_text():
    expected = json_lines((DATA / "hadoop/text.expected.jsonl").read_bytes())
    records, _ = read(DATA / "hadoop/text_block_snappy.seq", shares=3)
    assert [{"key": record.id, "value": record.text} for record in records] == expected


def test_a_text_that_is_not_utf8_is_a_reject_until_its_encoding_is_named():
    path = DATA / "hadoop/text_not_utf8_none.seq"
    assert "青石巷的灯塔.mp4".encode("gbk") in [reject.data for reject in read(path)[1]]
    assert read(path, encoding="gbk")[0][0] == Record("青石巷的灯塔.mp4", id="/gbk")


def test_files_are_documents(here):
    write("docs/a/一.txt", "第一行\r\n第二行\n")
    write("docs/empty", "")
    write("docs/photo.jpg", b"\xff\xd8\xff")
    records, rejects = read("docs", input_format="files")
    assert records == [Record("第一行\r\n第二行\n", id="/a/一.txt"), Record("", id="/empty")]
    assert [reject.data for reject in rejects] == [b"\xff\xd8\xff"]


def test_parquet_strings_that_are_bytes_or_not_utf8_or_nested(here):
    names = pa.array(["跑男".encode(), b"\xff"])
    columns = {"bytes": names, "unchecked": names.view(pa.string()), "list": [[1], [2]], "coded": pa.array(["a", "b"])}
    pq.write_table(pa.table(columns | {"coded": columns["coded"].dictionary_encode()}), "log.parquet")
    for field in ("bytes", "unchecked"):
        records, rejects = read("log.parquet", text_field=field, user_field="coded")
        assert [(record.text, record.user) for record in records] == [("跑男", "a")]
        assert [(reject.position, "not valid UTF-8" in reject.reason) for reject in rejects] == [(1, True)]
    with pytest.raises(PipelineError, match="not text"):
        read("log.parquet", text_field="list")
