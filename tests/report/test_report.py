import os
import re
from pathlib import Path

from tests.support.running import TAG, cli, error_of, files_in, in_process, write


def test_the_report_says_what_each_figure_is_of(here):
    lines = [f"u\t{name}\t2026-10-0{day}" for day in (1, 3) for name in ("跑男", "奔跑吧兄弟", "太阳的后裔")]
    write("log.tsv", "\n".join([*lines, "u\t跑男\t1970-01-02", "u\t跑男\t", "\t跑男\t2026-10-02"]))
    in_process(*TAG, "--time_field=3", "--timezone=Asia/Shanghai", "--output=first")
    page = " ".join(re.sub("<[^>]*>", " ", Path("first/report.html").read_text(encoding="utf-8")).split())
    said = [
        "1 record(s) have no user",
        "1 record(s) have no time",
        "time zone Asia/Shanghai",
        "2026-10-03 综艺 2 韩剧 1",
    ]
    said += [
        "1 outlying day(s), far from the rest, such as 1970-01-02",
        "跑男 5 record(s)",
        "奔跑吧兄弟 2 record(s)",
        "2 of 2 keywords",
    ]
    assert [one for one in said if one not in page] == []
    write("log.tsv", "v\t跑男\t2026-10-09")
    in_process(*TAG, "--time_field=3", "--merge_with=first", "--rotated")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "s input, 2026-10-09" in page
    assert "All the merged results, 2026-10-01 to 2026-10-09" in page
    assert "the times span 1970-01-02 to 2026-10-09" in page
    write("log.tsv", "".join(f"{user}\t云端小镇.mp4\n" for user in "abc"))
    in_process(*TAG, "--overwrite", "--user_field=")
    assert ">Users<" not in Path("out/report.html").read_text(encoding="utf-8")


def test_the_report_keeps_text_as_text_and_fits_a_phone(here, browser):
    markup = "<img src=x onerror=alert(1)>"
    write("k.tsv", f"跑男\t{markup}\n从未出现\t</table>\n")
    lines = [
        f"u{n}\t{name}\t2026-10-0{n + 1}" for n in range(3) for name in (f"<script>跑男{'x' * 200}", "<b>云端小镇.mp4")
    ]
    write("log.tsv", "\n".join([*lines, "short"]))
    cli(*TAG, "--time_field=3")
    page = files_in("out")["report.html"]
    os.remove("out/report.html")
    cli("report", "out")
    assert files_in("out")["report.html"] == page
    assert not re.search(rb"https?:|url\(|<link", page)

    browser.open("out/report.html", width=360)
    assert browser.value("[document.images.length, document.querySelectorAll('section script').length]") == [0, 0]
    assert all(word in browser.text() for word in (markup, "<script>跑男", "从未出现", "云端小镇", "has 1 column"))
    assert browser.value("document.documentElement.scrollWidth") <= 360
    assert "not a finished result" in error_of("report", ".")


def test_the_report_names_the_period_and_the_flag_that_left_a_section_empty(here, browser):
    write("log.tsv", "".join(f"u\t跑男\t2026-10-0{day}\n" for day in range(1, 6)))
    period = ["--since=2026-10-02", "--until=2026-10-04 08:30", "--timezone=Asia/Shanghai"]
    in_process(*TAG, "--time_field=3", "--no_tagged", *period)
    browser.open("out/report.html")
    assert "All records" not in browser.text()
    assert browser.text("#categories").count("Records from 2026-10-02 and before 2026-10-04 08:30") == 3
    assert "--no_tagged" in browser.text("#suggestions")


def test_forget_takes_a_users_examples_out_of_the_search_and_the_review(here):
    theirs = "alice\t/%E7%A7%81%E5%AF%86/\u202e跑男.mp4\nalice\t/私密/云端小镇.mp4\n"
    others = "b\t/%61lice/太阳的后裔.mp4\n" + "".join(f"u{n}\t/d{n}/云端小镇.mp4\n" for n in range(2))
    write("log.tsv", theirs + others)
    in_process(*TAG)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("/私密/ 跑男", "/私密/<mark>云端", "/d0/<mark>", "/d1/<mark>", "/alice/"))
    assert "\u202e" not in page
    cli("forget", "out", "--users", write("users.txt", "alice"))
    for name in ("report.html", "statistics.json", "keyword_hits.tsv", "suggestions.tsv"):
        assert not re.search("(a|%61)lice|私密|%E7%A7%81", Path("out", name).read_text(encoding="utf-8")), name
    assert "云端小镇" in Path("out/report.html").read_text(encoding="utf-8")
