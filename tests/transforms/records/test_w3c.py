"""W3C extended logs."""

from datetime import UTC, datetime

import pytest

from tests.support.running import read, write


@pytest.mark.parametrize(
    ("fields", "day", "hour"), [("date,time", 1, 18), ("1,2", 1, 18), ("date,x-local", 1, 10), ("date", 0, 16)]
)
def test_date_and_time_are_utc(here, fields, day, hour):
    write("a.log", "#Fields: date time x-local text\n2026-10-02 18:00:00 18:00:00 /a\n")
    (record,), _ = read("a.log", time_field=fields, timezone="Asia/Shanghai")
    assert record.time == datetime(2026, 10, 1 + day, hour, tzinfo=UTC)


def test_any_row_may_have_quotes_or_more_spaces(here):
    lines = {
        "1 - /a": ("/a", None),
        '2 "an agent" /b': ("/b", "an agent"),
        '3   "two  ""spaces"""  "/c d" ': ("/c d", 'two  "spaces"'),
        "  4  x \t/e": ("/e", "x"),
        '5 "open /f': ("/f", '"open'),
        '6 shut" /g': ("/g", 'shut"'),
        '7 "x /h"': ('/h"', '"x'),
        "8  /i": ("/i", None),
    }
    write("a.log", "\r\n".join(["#Fields: n agent text", *lines, "9 cut", "10 one too many", ""]))
    records, rejects = read("a.log", id_field="agent")
    assert [(record.text, record.id) for record in records] == list(lines.values())
    assert [reject.data for reject in rejects] == [b"9 cut", b"10 one too many"]


def test_a_line_cut_inside_quotes_is_a_reject(here):
    write("a.log", '#Fields: n agent text\n1 "a b" /a\n2 "a b\n3 "a b" /c\n')
    records, (reject,) = read("a.log")
    assert ([record.text for record in records], reject.reason) == (["/a", "/c"], "a quote is never closed")
