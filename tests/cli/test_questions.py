"""`diff`, `profile` and `evaluate`."""

from pathlib import Path

import pytest

from tests.support.running import cli, error_of, in_process, write

RELEASED = Path(__file__).parents[1] / "data/released"
LOG = """user,text,time
=a,奔跑吧兄弟.mp4,2026-10-01T23:00:00Z
=a,爸爸去哪儿.mp4,2026-10-03T01:00:00Z
b,奔跑吧兄弟.mp4,2026-10-03T01:00:00Z
b,爸爸去哪儿.mp4,2026-10-03T01:00:00Z
"""


def printed(*words):
    return " ".join(cli(*words).stdout.split())


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("k.tsv", "keyword\tcategory\n奔跑吧兄弟\t综艺\n爸爸去哪儿\t综艺\n")


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_a_window_takes_a_label_away(form):
    write("log.csv", LOG)
    flags = ["--input=log.csv", "--keywords=k.tsv", "--user_field=user", "--time_field=time", "--timezone=+08:00"]
    in_process(*flags, f"--output_format={form}", "--output=old")
    in_process(*flags, f"--output_format={form}", "--output=new", "--window=1d", "--until=2026-10-04")
    changes = printed("diff", "old", "new", "--output=changes.tsv")
    assert "综艺 0 1" in changes
    assert "奔跑吧兄弟 综艺 2 1 -1" in changes
    assert Path("changes.tsv").read_text() == "user\tlabel\tchange\n'=a\t综艺\tlost\n"
    assert "--overwrite" in error_of("diff", "old", "new", "--output=changes.tsv")
    Path("new/title_hits.tsv").unlink()
    assert printed("diff", "old", "new") == changes
    assert "奔跑吧兄弟 1.00 1 1 2026-10-02 2026-10-02" in printed("profile", "old", "=a")
    assert "综艺: lacks the label, with one title on one day only" in printed("profile", "new", "=a")


def test_released_results():
    changes = printed("diff", RELEASED / "tag-jsonl", RELEASED / "tag-parquet")
    assert "gained 0 label(s), and lost 0" in changes
    assert "No title rose or fell" in changes
    assert "匹诺曹 0.50 1 1 2026-10-01 2026-10-01" in printed("profile", RELEASED / "tag-jsonl", "u0000")
    assert "no record of the user" in error_of("profile", RELEASED / "tag-jsonl", "nobody")


def test_evaluate():
    write("s.csv", "text,label\n奔跑吧兄弟.mp4,综艺|韩剧\n爸爸去哪儿.mp4,\n跑男.mp4,综艺\n报告.doc,\n")
    scores = printed("evaluate", "--input=s.csv", "--label_field=label", "--keywords=k.tsv")
    assert "综艺 50.0% 50.0% 1 1 1 韩剧 - 0.0% 0 0 1 All 50.0% 33.3% 1 1 2" in scores
    assert "爸爸去哪儿 综艺 爸爸去哪儿.mp4 1" in scores
    assert "综艺 跑男.mp4" in scores
