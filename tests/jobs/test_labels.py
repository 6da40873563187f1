"""Labels by daily votes, the filters, and the questions that a result answers."""

import csv
import json
import re

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.running import TAG, cli, error_of, in_process, rows, summary, write
from tests.test_docs import blocks, shell

TIMED = (*TAG, "--time_field=3")
LOG = [
    *(("follower", "太阳的后裔", day) for day in (1, 2, 3)),
    *(("photos", name, day) for day in (1, 2) for name in ["来自星星的你", *["IMG.jpg"] * 99]),
    *(("library", name, 1) for name in ["太阳的后裔", "来自星星的你"] * 50),
    ("=a\tb", "跑男", 4),
]


@pytest.fixture
def tagged(here):
    write("log.jsonl", "".join(json.dumps({"u": u, "text": t, "t": f"2026-10-0{d}"}) + "\n" for u, t, d in LOG))
    in_process("--input=log.jsonl", "--keywords=k.tsv", "--user_field=u", "--time_field=t", "--output=out")


def test_an_audience_is_ranked_by_votes_and_not_by_rows(tagged):
    assert cli("audience", "out", "--label=韩剧").stdout.split() == ["follower", "library", "photos"]
    assert cli("audience", "out", "--title=来自星星的你").stdout.split() == ["photos", "library"]
    assert cli("audience", "out", "--title=來自星星的你", "--label=韩剧").stdout.split() == ["library", "photos"]
    assert cli("audience", "out", "--title=太阳的后裔", "--since=2026-10-02").stdout.split() == ["follower"]
    assert "no title or keyword" in cli("audience", "out", "--title=无").stderr


def test_an_audience_as_a_file(tagged):
    wanted = ("audience", "out", "--title=跑男", "--title=太阳的后裔")
    for name in ("a.tsv", "a.csv", "a.parquet"):
        cli(*wanted, f"--output={name}")
    assert pq.read_table("a.parquet").to_pydict() == {"user": ["follower", "=a\tb", "library"], "score": [3, 1, 0.5]}
    for name, delimiter in (("a.tsv", "\t"), ("a.csv", ",")):
        with open(name, encoding="utf-8-sig", newline="") as stream:
            found = list(csv.reader(stream, delimiter=delimiter))
        assert found == [["user", "score"], ["follower", "3"], ["'=a\tb", "1"], ["library", "0.5"]]
    assert "exists" in error_of(*wanted, "--output=a.tsv")
    assert ".parquet" in error_of(*wanted, "--output=a.txt", status=2)


def test_the_flat_tables_agree_with_the_profiles(tagged):
    cli("export", "out", "user_categories", "--output=c.parquet")
    cli("export", "out", "user_titles", "--output=t.tsv")
    figures = ("category", "records", "titles", "share", "score", "affinity", "days")
    flat = [(row["user"], row["is_label"], *map(row.get, figures)) for row in pq.read_table("c.parquet").to_pylist()]
    assert sorted(flat) == sorted(
        (profile["user"], one["category"] in profile["labels"], *map(one.get, figures))
        for profile in rows("profiles")
        for one in profile["categories"]
    )
    with open("t.tsv", encoding="utf-8") as stream:
        assert "photos\t来自星星的你\t韩剧\t2\t2\t1\t2026-10-01T00:00:00Z\t2026-10-02T00:00:00Z\n" in list(stream)
    assert "user_titles" in error_of("export", "out", "titles", "--output=x.tsv", status=2)


def test_profile_explains_the_votes(tagged):
    printed = cli("profile", "out", "photos").stdout
    assert "200 record(s), on 2 active day(s)" in printed
    assert "韩剧: has the label\n  It got 1.00 of 2 vote(s), or 50.0%." in printed
    assert "with one title on one day only" in cli("profile", "out", "=a\tb").stdout


@pytest.mark.parametrize("name", ["log.tsv", "log.jsonl", "log.parquet"])
def test_where_keeps_only_the_actions_that_matter(here, name):
    actions = [("play", 1), (" Download", 1), ("save", 1), ("play", 2), (None, 1)]
    records = [{"user": "u", "text": "跑男.mp4", "action": action, "app": app} for action, app in actions]
    pq.write_table(pa.Table.from_pylist(records), "log.parquet")
    write("log.jsonl", "\n".join(map(json.dumps, records)))
    write("log.tsv", "user\ttext\taction\tapp\n" + "".join(f"u\t跑男.mp4\t{a or ''}\t{b}.0\n" for a, b in actions))
    flags = (f"--input={name}", "--keywords=k.tsv", "--user_field=user", "--output=out")
    in_process(*flags, "--where=action=play,download", "--where=app=1", "--extensions=video")
    assert [summary()[f"records_{kind}"] for kind in ("tagged", "untagged", "filtered")] == [2, 3, 3]
    assert rows("profiles")[0]["records"] == 2
    assert "verb" in error_of(*flags, "--overwrite", "--where=verb=play")
    assert "action=play" in error_of(*flags, "--where=action!=play", status=2)


def test_one_client_that_retries_is_no_trend(here):
    days = "".join(f"bot\t跑男\t2026-10-{day:02}\n" * (500 if day == 9 else 3) for day in range(1, 15))
    write("log.tsv", days + "a\t太阳的后裔\t2026-10-12\nb\t太阳的后裔\t2026-10-12\n")
    in_process(*TIMED, "--window=14d", "--until=2026-10-15")
    (rising,) = json.loads((here / "out/statistics.json").read_bytes())["counted"]["trend"]["rising"]
    assert (rising["title"], rising["users_before"], rising["users_after"]) == ("太阳的后裔", 0, 2)


def test_the_manuals_questions(here):
    printed = shell("".join(blocks("docs/labels.md", "sh")))
    assert "韩剧: has the label" in printed or "综艺: has the label" in printed
    genres, neighbours, hive = blocks("docs/labels.md", "sql")
    titles = pq.read_table("user_titles.parquet").to_pylist()
    romance = [row for row in titles if row["title"] in ("太阳的后裔", "来自星星的你")]
    found = [row for row in duckdb.sql(genres).fetchall() if row[1] == "爱情"]
    assert {row[0] for row in found} == {row["user"] for row in romance} != set()
    assert sum(row[2] for row in found) == pytest.approx(sum(row["score"] for row in romance))
    watchers = {row["user"] for row in titles if row["title"] == "太阳的后裔"}
    title, shared, _ = duckdb.sql(neighbours).fetchall()[0]
    assert shared == len(watchers & {row["user"] for row in titles if row["title"] == title}) > 1
    columns = re.findall(r"(\w+)`? (?:STRING|BIGINT|DOUBLE|BOOLEAN|TIMESTAMP)", hive)
    assert columns == pq.read_schema("user_categories.parquet").names + pq.read_schema("user_titles.parquet").names
