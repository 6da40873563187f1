import gzip
import hmac
import json
import os
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import CategoryProfile, Match, Profile, TaggedRecord
from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.exchange.shares import add_up_bucket, send
from beam_pipeline.transforms.history.known_files import FileContent, KnownFiles
from beam_pipeline.transforms.profiles.counts import BY_USER, of_known_users
from beam_pipeline.transforms.profiles.profile import Tastes, profiles_in
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.profiles.usage import UsageCounter, usage_batch, usage_of
from beam_pipeline.transforms.records.fingerprints import Fingerprinter
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.storage.model import File
from tests.support.running import TAG, cli, error_of, files_in, log_text, result, rows, summary, write
from tests.support.servers import PASSWORD
from tests.support.tools import DATA

TIMED = (*TAG, "--time_field=3")
matches = st.builds(
    Match, st.just("k"), st.sampled_from("abcdefg"), st.sampled_from(["x", "x y", "韩剧"]), st.just(0), st.just(1)
)
moments = st.none() | st.integers(0, 99).map(lambda hours: datetime(2026, 10, 1, tzinfo=UTC) + timedelta(hours=hours))
records = st.builds(
    TaggedRecord,
    st.just(""),
    st.just([]),
    st.lists(matches, max_size=3),
    st.sampled_from([None, "u", "v", "007"]),
    time=moments,
)


def counts_of(records):
    (counter := UsageCounter(TimeParser())).add(usage_batch(list(map(usage_of, records))))
    return counter.finish()[0]


def slow_profile(user, theirs, rule):
    days = {}
    for record in theirs:
        days.setdefault(record.time and record.time.date(), []).append(record)
    categories = []
    for category in {match.category for record in theirs for match in record.matches}:
        votes = []
        for records in days.values():
            all_titles = {match.title for record in records for match in record.matches}
            own = {match.title for record in records for match in record.matches if match.category == category}
            votes += [len(own) / (len(all_titles) + any(not record.matches for record in records))] if own else []
        hits = [record for record in theirs if any(match.category == category for match in record.matches)]
        titles = Counter(title for hit in hits for title in {m.title for m in hit.matches if m.category == category})
        times = [hit.time for hit in hits if hit.time] or [None]
        top = sorted(titles, key=lambda title: (-titles[title], title))[:5]
        by_rows = len(hits), len(titles), len(hits) / len(theirs), top, min(times), max(times)
        by_votes = (pytest.approx(sum(votes) / count, abs=5.001e-5) for count in (1, len(days)))
        categories.append(CategoryProfile(category, *by_rows, *by_votes, len(votes)))
    categories.sort(key=lambda one: (-one.records, one.category))
    labels = [one.category for one in categories if is_label(one, rule)]
    return Profile(user, len(theirs), labels, categories, len(days))


def is_label(one, rule):
    is_seen = (
        max(one.titles, one.days) >= 2 if rule.min_titles is None else min(one.titles, one.records) >= rule.min_titles
    )
    is_liked = round(one.affinity.expected, 4) >= rule.min_affinity and one.share >= rule.min_share
    return is_seen and is_liked and one.days >= rule.min_days


fractions = st.sampled_from([0, 0.1, 0.25, 0.5])
rules = st.builds(LabelRule, st.none() | st.integers(1, 3), fractions, fractions, st.integers(1, 3))


@given(st.lists(st.lists(records, min_size=1, max_size=12), min_size=1, max_size=4), rules)
def test_profiles_are_exact_however_the_records_are_shared_out(batches, rule):
    everything = [record for batch in batches for record in batch]
    buckets = {}
    for batch in batches:
        for bucket, share in send(Context(buckets=2).stamp(counts_of(batch)), "user"):
            buckets.setdefault(bucket, []).append(share)
    sums = [of_known_users(add_up_bucket(*bucket, BY_USER)) for bucket in buckets.items()]
    found = [profile for counts in sums for profile in profiles_in(Tastes.of(counts, rule).profiles())]
    users = sorted({record.user for record in everything if record.user and record.matches})
    assert sorted(found) == [slow_profile(u, [r for r in everything if r.user == u], rule) for u in users]


def test_a_user_with_half_of_all_rows_sends_only_a_few_counts():
    hit = TaggedRecord("", [], [Match("k", "t", "c", 0, 1)], "hot")
    assert len(counts_of([hit] * 50_000)) == 1


def test_forty_episodes_are_one_show_and_a_stray_file_is_no_label(here):
    episodes = [f"fan\t{name}{n}.mp4\t2026-10-{n + 1:02}" for n in range(20) for name in ("跑男", "奔跑吧兄弟")]
    others = ["fan\t太阳的后裔.mp4\t", "fan\t来自星星的你.mp4\t", "stray\t太阳的后裔 来自星星的你.mp4\t"]
    write("log.tsv", "\n".join(episodes + others))
    cli(*TIMED, "--min_titles=2", "--min_share=0.04", "--min_affinity=0")
    fan, stray = rows("profiles")
    assert fan["labels"] == ["韩剧"]
    assert stray["labels"] == []
    assert fan["categories"][0] == {
        "category": "综艺",
        "records": 40,
        "titles": 1,
        "share": 40 / 42,
        "top_titles": ["奔跑吧兄弟"],
        "first_seen": "2026-10-01T00:00:00Z",
        "last_seen": "2026-10-20T00:00:00Z",
        "score": 20,
        "affinity": round(20 / 21, 4),
        "days": 20,
    }


def test_rows_outside_the_period_or_of_another_kind_are_untagged(here):
    names = [
        "early.mp4\t2026-09-30 23:59",
        "in.MKV\t2026-10-01",
        "novel.txt\t2026-10-01",
        "late.mp4\t2026-10-02",
        "none.mp4\t",
    ]
    write("log.tsv", "".join(f"u\t跑男 {name}\n" for name in names))
    cli(*TIMED, "--since=2026-10-01", "--until=2026/10/2", "--timezone=Asia/Shanghai", "--extensions=video")
    assert [row["text"] for row in rows("tagged")] == ["跑男 in.MKV"]
    assert [summary()[f"records_{kind}"] for kind in ("untagged", "outside_period", "other_extension")] == [4, 3, 1]


def test_merging_equals_one_run_over_all_and_notices_what_was_counted(here):
    lines = [f"{line}\t{1790813100 + n}\n" for n, line in enumerate(log_text(9000, users=700).splitlines())]
    write("day1.tsv", "".join(lines[:3000]) + "quiet\t报告\t\n")
    write("day2.tsv", "".join(lines[3000:]) + "quiet\t跑男\t\n")
    flags = [*TIMED[1:-2], "--time_field=3"]
    cli(*flags, "--input=day*.tsv", "--output=both")
    cli(*flags, "--input=day1.tsv", "--output=one", "--direct_num_workers=2")
    os.rename("day1.tsv", "day1-rotated.tsv")
    done = cli(*flags, "--input=day*.tsv", "--merge_with=one", "--output=two", "--direct_num_workers=3")
    assert "already counted" in done.stderr
    assert "day1-rotated.tsv" in done.stderr
    assert result("two")[1][1] == result("both")[1][1]
    assert summary("two")["records_read"] == 6001

    write("k.tsv", "侣行\t综艺\n")
    done = cli(*flags, "--input=day2.tsv", "--merge_with=two", "--output=three")
    assert "has gained 1 keyword" in done.stderr
    assert result("three")[1][1] == result("both")[1][1]

    write("day2.tsv", (here / "day2.tsv").read_bytes() + b"u\tmore\t\n")
    assert "had grown" in cli(*flags, "--input=day2.tsv", "--merge_with=two", "--output=x").stderr
    assert summary("x")["records_read"] == 1
    assert "holds the input" in error_of(*flags, "--input=day2.tsv", "--merge_with=two", "--output=two", "--overwrite")


@pytest.mark.parametrize("rows_counted", [3, 70_000])
def test_a_counted_log_is_known_after_logrotate(here, rows_counted):
    data = log_text(rows_counted).encode()
    known = KnownFiles([counted := Fingerprinter([data]).counted("app.log")], traits_of=None)
    for name, content, expected in [
        ("app.log.1", data, (counted, False)),
        ("app.log.1", data + b"u\tmore\n", (counted, True)),
        ("app.log.2.gz", gzip.compress(data, 1), (counted, False)),
        ("app.log.2.gz", gzip.compress(data + b"u\tmore\n", 1), (counted, True)),
        ("app.log", data[:-2] + b"x\n", (None, False)),
        ("app.log.2.gz", gzip.compress(data[:-9], 1), (None, False)),
    ]:
        assert known.find(FileContent(File(str(write(name, content)), len(content)))) == expected


def test_a_result_of_format_version_1_still_merges_and_reports(here):
    shutil.copytree(DATA / "result-v1", "old")
    write("log.tsv", "u1\t来自星星的你.mp4\t2026-10-02\n")
    cli(*TIMED, "--keywords=old/keywords.tsv", "--merge_with=old")
    (profile,) = rows("profiles")
    assert (profile["records"], profile["labels"]) == (3, ["韩剧"])
    assert profile["categories"][0]["first_seen"] == "2026-10-01T00:00:00Z"
    for flag, lacking in (("--window=9d", "days"), ("--remap", "keywords")):
        assert f"version 1, which lack the {lacking}" in error_of(
            "--merge_with=out", "--keywords=k.tsv", "--output=x", flag
        )
    cli("report", "old")
    assert "太阳的后裔" in (here / "old/report.html").read_text(encoding="utf-8")


def test_state_that_cannot_be_trusted_is_refused(here):
    write("log.tsv", log_text(10))
    cli(*TAG)
    manifest = json.loads((here / "out/state/manifest.json").read_bytes())
    for change, message in (
        ({"format_version": 4}, "version 4"),
        ({"user_key": "x"}, "manifest.json is damaged"),
    ):
        shutil.copytree("out", "old", dirs_exist_ok=True)
        write("old/state/manifest.json", json.dumps(manifest | change))
        assert message in error_of(*TAG, "--merge_with=old", "--output=new")
    assert "hash_users" in error_of(*TAG, "--merge_with=out", "--output=new", "--hash_users=env:PATH")
    os.remove("out/state/part-00000.parquet")
    assert "should have 1" in error_of(*TAG, "--merge_with=out", "--output=new")


def test_profiles_are_upserted_by_user(here, mongo):
    write("log.tsv", log_text(500))
    for _ in range(2):
        cli(*TAG, "--overwrite", f"--profiles_to={mongo.uri('writer')}")
    assert list(mongo.db.user_profile.find({}, {"_id": False}).sort("_id")) == rows("profiles")
    assert "not authorized" in error_of(*TAG, "--overwrite", f"--profiles_to={mongo.uri('reader')}")


def test_privacy(here):
    write(
        "log.tsv",
        "".join(f"alice{n}\t/私密相册/跑男{n}.mp4\nalice{n}\t/私密相册/x.jpg\n" for n in range(5))
        + "alice9 私密相册\n",
    )
    cli(*TAG, "--hash_users=env:KEY", env={"KEY": PASSWORD})
    assert hmac.digest(PASSWORD.encode(), b"alice0", "sha256").hex() in [
        profile["user"] for profile in rows("profiles")
    ]
    assert not any(word.encode() in data for word in ("alice", PASSWORD) for data in files_in("out").values())
    assert list(rows("rejects")[0]) == ["source", "position", "reason"]

    cli(*TAG, "--no_tagged", "--overwrite")
    assert not any("私密".encode() in data or b".mp4" in data for data in files_in("out").values())
    assert len(rows("profiles")) == 5
    assert not {"tagged", "suggestions.tsv"} & set(os.listdir("out"))
    assert "私密" not in error_of(*TAG, "--no_tagged", "--overwrite", "--max_rejected=0")
    assert "env:UNSET is empty or not set" in error_of(*TAG, "--hash_users=env:UNSET", "--overwrite")


@pytest.mark.parametrize("flag", ["--no_tagged", "--hash_users=env:KEY"])
def test_a_private_run_does_not_take_a_row_for_the_names_of_the_fields(here, monkeypatch, flag):
    monkeypatch.setenv("KEY", PASSWORD)
    write("log.tsv", "alice\t/私密相册/跑男.mp4\n")
    error = error_of(*TAG, "--text_field=path", flag)
    assert "has no field 'path'. Its fields are: '1', '2'." in error
    assert "alice" not in error
    assert "私密" not in error
