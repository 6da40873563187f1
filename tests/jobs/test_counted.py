"""title_hits.tsv, and what a merged result says of its profiles."""

import json
from pathlib import Path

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
    trend = counted()["trend"]
    assert (trend["before"], trend["after"]) == (["2026-10-01", "2026-10-02"], ["2026-10-03", "2026-10-04"])
    moves = [(row["title"], row["before"], row["after"]) for row in trend["rising"] + trend["falling"]]
    assert moves == [("太阳的后裔", 1, 2), ("奔跑吧兄弟", 4, 1)]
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
