"""Each day is a result of its own, and any set of results merges exactly."""

import gzip
import hmac
import itertools
import os
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from beam_pipeline import PipelineError
from beam_pipeline.transforms.storage import LocalFileSystem
from tests.support.running import cli, error_of, files_in, forget, in_process, rows, summary, write
from tests.support.servers import PASSWORD
from tests.support.tools import DATA

FIELDS = ("--keywords=k.tsv", "--user_field=1", "--text_field=2", "--time_field=3", "--timezone=Asia/Shanghai")
NAMES = [
    "奔跑吧兄弟",
    "跑男",
    "Running Man",
    "太阳的后裔",
    "来自星星的你",
    "跑男 太阳的后裔",
    "跑男 奔跑吧兄弟",
    "报告",
]


def log_of(days, seed=0, count=40):
    chance = random.Random(f"{days}{seed}")
    return "".join(
        f"u{chance.randrange(6)}\t/{chance.random()}/{chance.choice(NAMES)}.mp4"
        f"\t2026-10-{day:02} {chance.randrange(24):02}:30\n"
        for day in days
        for _ in range(count)
    )


def tag(name, text, *flags):
    return in_process(*FIELDS, f"--input={write(f'logs/{name}.tsv', text)}", f"--output=results/{name}", *flags)


def merge(output, *folders, flags=()):
    return in_process(f"--output={output}", *(f"--merge_with={folder}" for folder in folders), *flags)


def profiles(folder):
    return sorted(rows("profiles", folder), key=lambda row: row["user"])


@pytest.mark.parametrize("seed", range(2))
def test_any_cut_order_and_grouping_gives_the_profiles_of_one_run(here, seed):
    chance = random.Random(seed)
    lines = (log_of(range(1, 7), seed) + "u1\t跑男\t\n").splitlines(keepends=True)
    edges = [0, *sorted(chance.sample(range(1, len(lines)), 4)), len(lines)]
    for number, (start, end) in enumerate(itertools.pairwise(edges)):
        tag(number, "".join(lines[start:end]))
    left, spent = [f"results/{number}" for number in range(5)], []
    while len(left) > 1:
        group = [left.pop(chance.randrange(len(left))) for _ in range(chance.randint(2, min(3, len(left))))]
        contained = [one for one, holder in spent if holder in group][:1]
        merge(merged := f"merged{len(spent)}", *chance.sample(group + contained, len(group + contained)))
        left.append(merged)
        spent += [(one, merged) for one in group]
    tag("whole", "".join(lines))
    assert profiles(left[0]) == profiles("results/whole") != []

    merge("windowed", left[0], flags=["--window=3d", "--until=2026-10-06"])
    tag("inside", "".join(line for line in lines if any(f"2026-10-0{day}" in line for day in "345")))
    assert profiles("windowed") == profiles("results/inside") != []
    merge("widened", "windowed")
    assert profiles("widened") == profiles("results/whole")


def test_the_window_ends_with_today(here):
    now = datetime.now(UTC)
    tag(
        "a",
        "".join(f"u{back}\t跑男\t{(now - timedelta(days=back)).isoformat()}\n" for back in (0, 1, 3, -2)),
        "--window=3d",
    )
    assert [row["user"] for row in profiles("results/a")] == ["u0", "u1"]


def test_remap_gives_what_the_new_table_would_have(here):
    tag("old", log_of([1, 2]))
    write(
        "k.tsv",
        "奔跑吧兄弟\t真人秀\nrunning.man\t真人秀\t奔跑吧兄弟\n太阳的后裔\t韩剧\n太阳的后裔\t军旅\n跑男\t\t\tblock\n",
    )
    tag("new", log_of([1, 2]))
    merge("followed", "results/old", flags=["--keywords=k.tsv"])
    assert not merge("remapped", "results/old", flags=["--keywords=k.tsv", "--remap"])
    assert profiles("remapped") == profiles("results/new")
    # Without --remap, only 跑男 and 来自星星的你 keep their old names, as the table no longer tags with them.
    categories = {one["category"]: one["top_titles"] for row in profiles("followed") for one in row["categories"]}
    assert categories.keys() == {"真人秀", "韩剧", "军旅", "综艺"}


def test_a_show_that_gains_a_title_does_not_count_as_two(here):
    write("k.tsv", "跑男\t综艺\n")
    tag("a", "u\t跑男1\t2026-10-01 08:00\n")
    write("k.tsv", "跑男\t综艺\t奔跑吧兄弟\n")
    tag("b", "u\t跑男2\t2026-10-01 09:00\n")
    merge("both", "results/*")
    (profile,) = profiles("both")
    assert (profile["labels"], profile["categories"][0]["top_titles"]) == ([], ["奔跑吧兄弟"])


def test_a_keyword_that_remap_dropped_counts_again_once_it_is_back(here):
    tag("old", log_of([1, 2]))
    write("short.tsv", "太阳的后裔\t韩剧\n")
    merge("short", "results/old", flags=["--keywords=short.tsv", "--remap"])
    assert {one["category"] for row in profiles("short") for one in row["categories"]} == {"韩剧"}
    merge("back", "short", flags=["--keywords=k.tsv", "--remap"])
    assert profiles("back") == profiles("results/old")


def test_a_rewritten_log_stops_a_merge_unless_it_was_rotated(here):
    tag("a", log_of([1]))
    merge("old", "results/a")
    with pytest.raises(PipelineError, match="when it held other rows"):
        tag("a", log_of([1], seed=1), "--overwrite", "--merge_with=old")
    tag("a", log_of([1], seed=1), "--overwrite")
    assert "--incremental" in error_of("--merge_with=old", "--merge_with=results/a", "--output=both")
    merge("both", "old", "results/a", flags=["--rotated"])
    tag("a", log_of([1], seed=1), "--merge_with=old", f"--input={write('a.1', log_of([1]))}", "--output=renamed")
    assert profiles("renamed") == profiles("both")
    assert sum(row["records"] for row in profiles("both")) == 80
    assert "2026-11-01 to 2026-11-02" in merge("late", "old", flags=["--window=2d", "--until=2026-11-03"])


def test_overlaps_and_differences(here):
    for day in (1, 2, 3):
        tag(day, log_of([day]))
    merge("a", "results/[12]")
    merge("b", "results/[23]")
    assert "partly overlap: both counted rows of" in error_of("--merge_with=a", "--merge_with=b", "--output=x")
    assert "counts once" in merge("all", "results/*", "a")
    for flag in ("--timezone=UTC", "--user_field=2", "--match=prose", "--extensions=mp4", "--where=1=u1"):
        with pytest.raises(PipelineError, match=f"another `{flag[2:].partition('=')[0]}`"):
            tag("other", log_of([4]), "--merge_with=all", flag)
    unsaid = ("--keywords=k.tsv", "--text_field=2", "--time_field=3", "--input=logs/other.tsv")
    in_process(*unsaid, "--merge_with=all", "--output=inherited")
    in_process(*FIELDS, "--input=logs", "--output=whole")
    assert profiles("inherited") == profiles("whole")
    assert "would drop its counts" in error_of("--merge_with=[ab]", "--output=a", "--overwrite")

    said = cli(*FIELDS, "--input=logs/3.tsv", "--merge_with=results/1", "--output=all", "--overwrite").stderr
    assert "1 input(s) that this run drops" in said
    assert "logs/2.tsv" in said
    tag("early", log_of([5, 6]), "--until=2026-10-06")
    later = [*FIELDS, "--input=logs/early.tsv", "--since=2026-10-06"]
    assert "--window" in error_of(*later, "--merge_with=results/early", "--output=x")
    in_process(*later, "--output=late")
    assert "--window" in error_of("--merge_with=late", "--merge_with=results/early", "--output=x")


@pytest.mark.parametrize("count", [3, 400])
def test_a_log_counts_once_packed_unpacked_or_grown(here, count):
    text, more = log_of([1], count=count), log_of([2], count=count)
    write("copy.tsv.gz", gzip.compress(text.encode()))
    assert "repeat another input" in tag("both", text, "--input=copy.tsv.gz")
    in_process(*FIELDS, "--input=copy.tsv.gz", "--output=packed")
    write("again.tsv.gz", gzip.compress(text.encode(), 1))
    assert "Left out 1 input" in tag("unpacked", text, "--input=again.tsv.gz", "--merge_with=packed")
    assert profiles("results/both") == profiles("packed") == profiles("results/unpacked")

    tag("both", text + more, "--output=whole")
    write("grown.tsv.gz", gzip.compress((text + more).encode()))
    for name in ("grown.tsv.gz", "logs/both.tsv"):
        in_process(*FIELDS, f"--input={name}", "--merge_with=results/both", "--output=resumed", "--overwrite")
        assert profiles("resumed") == profiles("whole")
        assert summary("resumed")["records_read"] == count
    assert "partly overlap" in error_of("--merge_with=whole", "--merge_with=results/both", "--output=x")


def test_mongodb_keeps_others_fields_and_newer_profiles(here, mongo):
    documents, to = mongo.db.user_profile, f"--profiles_to={mongo.uri('writer')}"
    documents.insert_many([{"_id": "both", "vip": 1}, {"_id": "lapsing vip", "vip": 2}, {"_id": 7}])
    tag(
        2,
        "".join(f"{user}\t跑男\t2026-10-01\n" for user in ("both", "lapsing", "lapsing vip")) + "x\t报告\t2026-10-09\n",
        to,
    )
    old = "both\t太阳的后裔\t2026-10-05\nnew\t太阳的后裔\t2026-10-05\n"
    assert "Left 3 profile(s) in MongoDB alone" in tag(1, old, to, "--profiles_prune")
    assert documents.find_one("both")["categories"][0]["category"] == "综艺"
    assert documents.find_one("new")
    assert "Pruned 2" in tag(1, old, to, "--profiles_prune", "--profiles_force", "--overwrite")
    assert documents.find_one("both")["categories"][0]["category"] == "韩剧"
    assert documents.find_one("both")["vip"] == 1
    assert list(documents.find({"labels": None}).sort("_id")) == [{"_id": 7}, {"_id": "lapsing vip", "vip": 2}]
    assert not documents.find_one("lapsing")
    assert "labels_1" in documents.index_information()
    cli("forget", "results/1", "--users", write("users.txt", "both\nnew"), to)
    assert documents.find_one("both") == {"_id": "both", "vip": 1}
    assert not documents.find_one("new")


def readable(folder):
    files = files_in(folder)
    return (
        b"".join(files.values())
        + str([pq.read_table(Path(folder, name)).to_pylist() for name in files if "parquet" in name]).encode()
    )


ALICE = "alice\t/私密/跑男.mp4\t2026-10-01\nalice\t/私密/云端小镇.mp4\t2026-10-01\nalice 私密\n"
OTHERS = log_of([1], count=6) + "".join(f"u{n}\t云端小镇.mp4\t2026-10-01\n" for n in range(3)) + "short\n"


@pytest.mark.parametrize(
    "flag", ["--output_format=jsonl", "--output_format=csv", "--output_format=parquet", "--hash_users=env:KEY"]
)
def test_forget_leaves_no_trace(here, monkeypatch, flag):
    monkeypatch.setenv("KEY", PASSWORD)
    tag("a", ALICE + OTHERS, flag, "--no_tagged=false")
    hashing = [flag] * ("hash" in flag)
    stored = hmac.digest(PASSWORD.encode(), b"alice", "sha256").hex() if hashing else "alice"
    assert stored.encode() in readable("results/a")
    assert "私密" in Path("results/a/report.html").read_text("utf-8")
    write("users.txt", "\ufeffnobody\r\n\r\n alice \r\n")
    if hashing:
        assert "are hashed" in error_of("forget", "results/a", "--users=users.txt")
    said = cli("forget", "results/*", "--users=users.txt", *hashing).stdout
    assert f"removed 1 profile(s) and 1 record(s), and {1 - len(hashing)} reject(s)" in said
    assert not any(word.encode() in readable("results/a") for word in (stored, "私密"))
    assert rows("rejects", "results/a")
    merge("merged", "results/a")
    tag("b", OTHERS, *hashing)
    assert profiles("merged") == profiles("results/b")
    assert summary("results/a")["profiles"] == len(profiles("merged"))
    assert cli("audience", "results/a").stdout == cli("audience", "results/b").stdout != ""


def test_forget_may_be_interrupted_at_any_step_and_takes_version_1(here):
    tag("a", ALICE + OTHERS)
    shutil.copytree("results/a", "expected")
    forget("expected", "alice")
    for steps in itertools.count():
        shutil.copytree("results/a", folder := here / f"cut{steps}")
        left, move = iter(range(steps)), LocalFileSystem.move
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                LocalFileSystem, "move", lambda *arguments, left=left, move=move: (next(left), move(*arguments))
            )
            try:
                forget(folder, "alice")
                break
            except (StopIteration, RuntimeError):
                pass
        forget(folder, "alice")
        assert readable(folder).count(b"alice") == 0
        assert profiles(folder) == profiles("expected")
        assert files_in(folder)["report.html"] == files_in("expected")["report.html"]
    assert steps > 6

    shutil.copytree(DATA / "released/tag-parquet", "old")
    cli("forget", "old", "--users", write("users.txt", "u0007"))
    merge("merged", "old")
    assert b"u0007" not in readable("old")
    assert len(profiles("merged")) == summary("old")["profiles"] > 20


def test_audience(here):
    watched = {
        "a": "跑男 Running Man,跑男,跑男",
        "b": "跑男,Running Man",
        "c": "跑男,Running Man,跑男,跑男,太阳的后裔,来自星星的你",
        "d": "跑男",
    }
    days = {"a": 1, "b": 9, "c": 9, "d": 9}
    tag(
        "a",
        "".join(
            f"{user}\t{name}\t2026-10-0{days[user]}\n" for user, names in watched.items() for name in names.split(",")
        ),
    )
    for flags, expected in [
        ([], "abc"),
        (["--label=韩剧"], "c"),
        (["--without=韩剧", "--top=1"], "a"),
        (["--since=2026-10-09"], "bc"),
    ]:
        assert cli("audience", "results/a", "--label=综艺", *flags).stdout.split() == list(expected)
    assert "no user of this result has the category '综芝'" in cli("audience", "results/a", "--label=综芝").stderr
    assert "not a finished result" in error_of("audience", os.curdir)
