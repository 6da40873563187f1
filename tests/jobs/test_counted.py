"""title_hits.tsv, and what a merged result says of its profiles."""

import json
from pathlib import Path

import pytest

from beam_pipeline.transforms.profiles.trend import Trend
from tests.support.running import TAG, cli, in_process, write
from tests.support.tools import DATA

TIMED = ("--keywords=k.tsv", "--user_field=1", "--text_field=2", "--time_field=3", "--timezone=Asia/Shanghai")
DAYS = {
    "01": [("a", "跑男 奔跑吧兄弟.mp4"), ("b", "跑男.mp4"), ("b", "太阳的后裔1.mkv")],
    "02": [("a", "跑男.mp4"), ("a", "跑男2.mp4"), ("c", "报告.docx"), ("", "跑男.mp4")],
    "04": [("a", "太阳的后裔1.mkv"), ("b", "太阳的后裔2.mkv"), ("b", "跑男.mp4")],
}


def table(path):
    return [line.split("\t") for line in Path(path).read_text().splitlines()]


def counted():
    return json.loads(Path("out/statistics.json").read_bytes())["counted"]


def tag_days():
    for day, rows in DAYS.items():
        write(f"logs/{day}.tsv", "".join(f"{user}\t{name}\t2026-10-{day} 01:00\n" for user, name in rows))
        in_process(*TIMED, f"--input=logs/{day}.tsv", f"--output=days/{day}")


def test_a_record_counts_once_for_a_title_and_repeated_counts_are_marked(here):
    write("k.tsv", Path("k.tsv").read_text() + "running.man\t综艺\n")
    write("log.tsv", "a\t跑男 奔跑吧兄弟\na\t跑男\nb\t跑男\n\t跑男\nb\tRunning Man\n")
    in_process(*TAG)
    header = ["title", "category", "records", "users"]
    assert table("out/title_hits.tsv") == [header, ["奔跑吧兄弟", "综艺", "4", "2"], ["Running Man", "综艺", "1", "1"]]
    hits = {row[0]: (row[3], row[5]) for row in table("out/keyword_hits.tsv")}
    assert hits["keyword"] == ("records", "repeats")
    assert (hits["Running Man"], hits["running.man"], hits["跑男"]) == (("1", ""), ("1", "Running Man"), ("4", ""))
    cli("forget", "out", f"--users={write('users.txt', 'b')}")
    assert [row[2:] for row in table("out/title_hits.tsv")[1:]] == [["4", "1"], ["1", "0"]]
    in_process("--input=log.tsv", "--keywords=k.tsv", "--text_field=2", "--output=anonymous", "--no_tagged")
    assert table("anonymous/title_hits.tsv")[1] == ["奔跑吧兄弟", "综艺", "4", ""]


def test_a_merge_describes_its_window_and_forget_follows(here):
    tag_days()
    printed = cli(
        "--merge_with=days/*", "--window=3d", "--until=2026-10-05", "--timezone=Asia/Shanghai", "--output=out"
    )
    assert printed.stdout.split()[:5] == ["Records", "counted", "6", "tagged", "5"]
    assert table("out/title_hits.tsv")[1:] == [["奔跑吧兄弟", "综艺", "3", "2"], ["太阳的后裔", "韩剧", "2", "2"]]
    assert counted()["days"] == {"2026-10-02": {"综艺": 2}, "2026-10-04": {"综艺": 1, "韩剧": 2}}
    assert {row["keyword"] for row in counted()["never_hit"]["keywords"]} == {
        "Running Man",
        "奔跑吧兄弟",
        "来自星星的你",
    }
    page = Path("out/report.html").read_text()
    assert "records read" not in page
    assert all(words in page for words in ("read no log", "2026-10-02 to 2026-10-04", "Asia/Shanghai", "Rising"))

    in_process("--merge_with=days/*", "--output=out", "--overwrite")
    assert counted()["trend"] is None
    assert "It takes two weeks" in Path("out/report.html").read_text()
    cli("forget", "out", f"--users={write('users.txt', 'b')}")
    assert table("out/title_hits.tsv")[1:] == [["奔跑吧兄弟", "综艺", "3", "1"], ["太阳的后裔", "韩剧", "1", "1"]]
    assert (counted()["records"], counted()["categories"]) == (5, {"综艺": 3, "韩剧": 1})


def test_what_the_first_releases_state_cannot_tell_is_no_zero(here):
    (first,) = [
        path.parents[1]
        for path in DATA.glob("released/**/manifest.json")
        if b'"format_version": 1' in path.read_bytes()
    ][:1]
    in_process(f"--merge_with={first}", "--output=out")
    assert [counted()[name] for name in ("records_tagged", "days", "trend", "never_hit")] == [None] * 4
    assert counted()["records"] > 0 < counted()["top_titles"][0]["users"]
    assert "which kept no keywords" in Path("out/report.html").read_text()


USUAL = dict.fromkeys(range(20_000, 20_018), 100)


@pytest.mark.parametrize(
    ("records", "days"),
    [
        (USUAL | {0: 1, 24_000: 1}, 7),
        (USUAL | {20_018: 1}, 7),
        (USUAL | {20_100: 1, 20_016: 60_000}, 7),
        (USUAL | dict.fromkeys(range(20_030, 20_090), 1), 7),
        (USUAL | dict.fromkeys([20_005, 20_006, 20_007], 0), 4),
    ],
)
def test_wrong_clocks_and_missing_days_do_not_move_the_weeks(records, days):
    trend = Trend.of(records)
    assert (trend.end, len(trend.after), len(trend.incomplete)) == (20_018, days, 7 - days)


def test_a_new_keyword_is_no_trend_and_a_title_with_no_user_was_hit(here):
    def tag_week(first, names):
        rows = (f"{user}\t{name}\t2026-10-{day:02}\n" for day in range(first, first + 7) for user, name in names)
        write(f"{first}.tsv", "".join(rows))
        in_process(*TIMED, f"--input={first}.tsv", f"--output=weeks/{first}")

    both = [
        ("a", "跑男"),
        ("", "来自星星的你"),
        *((user, f"{show}.E01.mkv") for user in "abc" for show in ("长夜", "云端")),
    ]
    tag_week(1, both)
    write("k.tsv", Path("k.tsv").read_text() + "长夜\t韩剧\n")
    tag_week(8, [*both, ("b", "跑男")])
    in_process("--merge_with=weeks/*", "--output=first")
    in_process("--merge_with=first", "--output=out")
    trend = counted()["trend"]
    assert [(row["title"], row["users_before"], row["users_after"]) for row in trend["rising"]] == [
        ("奔跑吧兄弟", 1, 2)
    ]
    assert (trend["before"], trend["titles_left_out"]) == (["2026-10-01", "2026-10-07"], 1)
    assert "来自星星的你" not in str(counted()["never_hit"])
    assert [row[0] for row in table("out/suggestions.tsv")[1:]] == ["云端"]
