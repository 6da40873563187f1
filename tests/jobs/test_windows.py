"""A window's zone and end, and which results are new enough for MongoDB."""

import shutil

from tests.jobs.test_history import log_of, merge, profiles, tag
from tests.support.running import cli, error_of, write


def test_a_window_is_in_the_zone_that_it_inherits_or_the_run_stops(here):
    tag("inside", log_of([2, 3]) + log_of([9]), "--window=2d", "--until=2026-10-04")
    merge("a", "results/inside", flags=["--window=2d", "--until=2026-10-04T00:00:00+08:00"])
    assert profiles("a") == profiles("results/inside") != []
    assert "another --timezone" in error_of("--merge_with=results/inside", "--timezone=UTC", "--output=x")


def test_rows_past_until_count_in_a_later_window_or_stop_it(here):
    tag("early", log_of([1, 2]), "--window=1d", "--until=2026-10-02")
    tag("cut", log_of([1, 2]), "--until=2026-10-02")
    tag("whole", log_of([1, 2]))
    later = ["--window=2d", "--until=2026-10-03"]
    assert not merge("later", "results/early", flags=later)
    assert profiles("later") == profiles("results/whole")
    assert "reaches further" in error_of("--merge_with=results/cut", *later, "--output=x")


def test_remap_counts_the_keywords_that_the_table_has_gained(here):
    tag("old", log_of([1]))
    write("k.tsv", "running.man\t真人秀\n报告\t文档\n报告\t工作\n琅琊榜\t国剧\n预告\t\t\tblock\n")
    notes = merge("new", "results/old", flags=["--keywords=k.tsv", "--remap"])
    assert "gained 2 keyword(s)" in notes
    assert "--incremental" in notes


def test_mongodb_takes_a_result_that_lost_its_newest_record_but_not_an_older_one(here, mongo):
    to = [f"--profiles_to={mongo.uri('writer')}", "--profiles_prune", "--overwrite"]
    tag("a", "u\t跑男\t2026-10-05 08:00\nv\t跑男\t2026-10-05 09:00\nw\t跑男\t2026-10-05 10:00\n", *to)
    cli("forget", "results/a", "--users", write("users.txt", "w"))
    assert "alone" not in merge("out", "results/a", flags=to)
    assert mongo.db.user_profile.distinct("_id") == ["u", "v"]
    assert "alone" not in tag("a", "u\t太阳的后裔\t2026-10-05 08:00\n", *to)
    assert mongo.db.user_profile.distinct("categories.category") == ["韩剧"]

    shutil.rmtree("results/a")
    shutil.rmtree("out")
    tag("a", "u\t跑男\t2026-10-05 07:00\n")
    assert "Left 1 profile(s)" in merge("out", "results/a", flags=to)
    assert "Left 1 profile(s)" in merge("out", "results/a", flags=[*to, "--window=1d", "--until=2026-10-02"])
    assert "alone" not in merge("out", "results/a", flags=[*to, "--window=1d", "--until=2026-10-06"])
    assert mongo.db.user_profile.distinct("categories.category") == ["综艺"]
