"""`--incremental` and `--config`, one promise at a time. `test_weeks.py` mixes them at random."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.jobs.test_history import FIELDS, log_of, profiles, readable
from tests.support.running import cli, error_of, files_in, forget, in_process, result, rows, summary, write

DAILY = (*FIELDS, "--input=logs", "--incremental", "--output=out")


def write_days(*days):
    for day in days:
        write(f"logs/{day}.tsv", log_of([day]))


def update(*flags):
    in_process(*DAILY, *flags)
    return list(summary()["incremental"].values())


def assert_as_plain(*flags):
    in_process(*FIELDS, "--input=logs", "--output=plain", "--overwrite", *flags)
    assert result("out")[1] == result("plain")[1]


def test_only_what_changed_is_read_and_a_retry_changes_nothing(here):
    write_days(1, 2, 3)
    assert update() == [3, 0, 0, 120]
    shutil.copytree("out", "before")
    os.remove("logs/1.tsv")
    write("logs/4.tsv", log_of([4]) + "new\t跑男 太阳的后裔 来自星星的你\t2026-10-04\n")
    assert update("--force") == [1, 2, 1, 41]
    assert_as_plain()
    cli("diff", "before", "out", "--output=expected.tsv")
    assert Path("out/changes.tsv").read_text() == Path("expected.tsv").read_text()
    assert "new\t韩剧\tgained" in Path("expected.tsv").read_text()
    files = files_in("out")
    assert "Nothing has changed" in cli(*DAILY).stdout
    update()
    assert files_in("out") == files
    in_process("--merge_with=out", "--output=merged")
    assert profiles("merged") == profiles("plain")


@pytest.mark.parametrize("flags", [["--output_format=parquet", "--keep_untagged"], ["--output_format=csv"]])
def test_a_part_loses_only_the_rows_of_the_file_that_went(here, flags):
    write_days(1, 2, 3)
    update(*flags)
    forget("out", "u1")
    os.remove("logs/2.tsv")
    assert update(*flags, "--force") == [0, 2, 1, 0]
    cli(*FIELDS, "--input=logs", "--output=plain", *flags)
    forget("plain", "u1")
    assert cli("dump", "out/tagged").stdout == cli("dump", "plain/tagged").stdout != ""


def test_logs_with_no_users_and_another_number_of_workers(here):
    flags = ("--keywords=k.tsv", "--text_field=2", "--input=logs", "--incremental", "--output=bare")
    for day, workers in ((1, 1), (2, 3), (3, 1)):
        write_days(day)
        cli(*flags, f"--direct_num_workers={workers}")
        cli(*DAILY, f"--direct_num_workers={workers}")
    assert_as_plain()
    assert summary("bare")["categories"] == summary("plain")["categories"]
    assert "has no profiles" in error_of("audience", "bare")


def test_a_new_table_spares_the_days_before_the_window(here):
    write_days(1, 2, 3)
    window = ("--window=2d", "--until=2026-10-04")
    update(*window)
    write("k.tsv", "报告\t文档\n跑男\t综艺\n")
    assert update(*window, "--remap")[0] == 0
    assert update(*window)[:2] == [2, 1]
    assert update()[:2] == [1, 2]
    assert_as_plain()


def test_expired_files_keep_their_counts_but_never_count_twice(here):
    write_days(1, 2, 8, 9)
    flags = ("--retention=7d", "--until=2026-10-10")
    update(*flags)
    expected = result("out")[1]
    os.remove("logs/1.tsv")
    os.rename("logs/2.tsv", "logs/2.old.tsv")
    assert update(*flags) == [1, 3, 1, 40]
    assert result("out")[1] == expected
    write("logs/1.tsv.gz", gzip.compress(log_of([1]).encode()))
    update(*flags)
    assert result("out")[1] == expected
    os.remove("logs/1.tsv.gz")
    update(*flags)
    assert "have expired" in error_of(*DAILY, *flags, "--timezone=UTC")
    os.remove("logs/8.tsv")
    assert "2026-10-08" in error_of(*DAILY, *flags, status=3)


def test_a_run_that_would_publish_nonsense_is_held_back(here, mongo):
    store = f"--profiles_to={mongo.uri('writer')}"
    write("logs/1.tsv", "".join(f"u{n}\t太阳的后裔 来自星星的你\t2026-10-01\n" for n in range(20)))
    update(store)
    files, documents = files_in("out"), list(mongo.db.user_profile.find())
    half = f"--keywords={write('half.tsv', '跑男,综艺')}"
    assert "韩剧 from 20 of its 20 users" in error_of(*DAILY, store, half, "--profiles_prune", status=3)
    write("logs/2.tsv", "u\tshifted\t2026-10-02\n" * 1000)
    assert "Only 0.0% of 1,000 new rows" in error_of(*DAILY, store, status=3)
    assert (files_in("out"), list(mongo.db.user_profile.find())) == (files, documents)
    update(store, half, "--force")
    assert not list(mongo.db.user_profile.find())


def test_mongodb_gets_only_what_changed_and_catches_up(here, mongo):
    store = f"--profiles_to={mongo.uri('writer')}"
    documents = mongo.db.user_profile
    for user in "abc":
        write(f"logs/{user}.tsv", f"{user}\t跑男\t2026-10-01\n")
    update(store)
    documents.update_many({}, {"$set": {"records": -1}})
    os.remove("logs/c.tsv")
    update()
    write("logs/b2.tsv", "b\t太阳的后裔\t2026-10-01\n")
    update(store, "--profiles_prune")
    update(store, "--profiles_prune")
    assert {one["_id"]: one["records"] for one in documents.find()} == {"a": -1, "b": 2}


def test_the_report_covers_all_days_and_a_missing_day_is_told(here):
    for day in (1, 2, 4):
        write(f"logs/{day}.tsv", f"u{day}\t/云端小镇/01.mp4\t2026-10-0{day}\n" + "u\t跑男\t2026-10-01\n" * (day == 1))
        notes = in_process(*DAILY, "--window=4d", "--until=2026-10-05")
    assert "1 day(s) of the --window have no records: 2026-10-03." in notes
    in_process(*FIELDS, "--input=logs", "--output=plain", "--window=4d", "--until=2026-10-05")
    for name in ("suggestions.tsv", "keyword_hits.tsv", "statistics.json"):
        assert files_in("out")[name] == files_in("plain")[name]
    assert "云端小镇" in Path("out/suggestions.tsv").read_text()


def test_another_result_is_not_taken_over_in_silence(here):
    write_days(1)
    in_process(*FIELDS, "--input=logs", "--output=out")
    assert "not made with --incremental" in error_of(*DAILY)
    assert update("--overwrite")[0] == 1
    assert "takes no --merge_with" in error_of(*DAILY, "--merge_with=x", status=2)


def test_forgetting_is_whole_and_lasts_until_it_is_lifted(here):
    broken = [
        {"u": "张三", "text": "私密", "t": "never"},
        {"u": "张三", "t": "私密"},
        {"u": "b", "text": "E01 1", "t": "?"},
    ]
    sound = [{"u": user, "text": f"/{user}/跑男 云端小镇.mp4", "t": "2026-10-01"} for user in ("张三", "1", "b")]
    write("logs/a.jsonl", "".join(json.dumps(row) + "\n" for row in broken + sound) + json.dumps(broken[0])[:-3])
    write("logs/who=张三/a.jsonl", json.dumps(sound[0]) + "\n私密\n")
    flags = ("--keywords=k.tsv", "--input=logs", "--user_field=u", "--time_field=t", "--output=out", "--min_titles=1")
    cli(*flags, "--incremental")
    for path in Path("out").rglob("*"):
        path.chmod(0o700)
    cli("forget", "out", "--users", write("users.txt", "张三\n1\n"))
    assert {path.stat().st_mode & 0o777 for path in Path("out").rglob("*")} == {0o700}
    assert "张三".encode() not in readable("out")
    for again in (["--incremental", "--match=prose"], ["--overwrite"], ["--incremental", "--overwrite"]):
        assert [row["user"] for row in rows("rejects")] == [row["user"] for row in rows("profiles")] == ["b"]
        cli(*flags, *again)
        assert "张三".encode() not in readable("out") and rb"\u5f20" not in readable("out")
    cli("forget", "out", "--lift", "--users", write("users.txt", "1"))
    cli(*flags, "--incremental")
    assert [row["user"] for row in profiles("out")] == ["1", "b"]


def test_a_forgotten_user_stays_out_of_what_is_merged(here):
    for day in (1, 2):
        in_process(*FIELDS, f"--input={write(f'{day}.tsv', log_of([day]))}", f"--output=days/{day}")
    forget("days/1", "u1")
    in_process(*FIELDS, f"--input={write('3.tsv', log_of([3]))}", "--merge_with=days/*", "--output=out")
    assert b'"u1"' not in readable("out")
    assert len(rows("profiles")) == 5


def test_a_file_of_settings(here):
    write_days(1, 2)
    settings = (
        'input = ["logs/1.tsv", "logs/2.tsv"]\nkeywords = "k.tsv"\noutput = "out"\nuser_field = 1\ntext_field = 2\n'
    )
    write(
        "a.toml", settings + "time_field = 3\nincremental = true\nuntil = 2026-10-09\ndirect_num_workers = 1\ntop = 2\n"
    )
    cli("--config", "a.toml")
    assert summary()["incremental"]["files_read"] == 2
    cli("--config=a.toml", "--input=logs/1.tsv", "--incremental=false", "--output=other")
    assert summary("other")["records_read"] == 40
    assert len(cli("audience", "out", "--config=a.toml").stdout.split()) == 2
    write("a.toml", settings + "windwo = '3d'\n")
    assert "Did you mean --window" in error_of("--config=a.toml", status=2)
    assert "is not TOML" in error_of("--config", write("a.toml", "window = 3d"), status=2)
