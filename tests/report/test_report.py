import os
import re
import subprocess
from pathlib import Path

from tests.support.running import TAG, cli, error_of, files_in, in_process, write
from tests.support.tools import on_path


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
    in_process(*TAG, "--time_field=3", "--merge_with=first")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "s input, 2026-10-09" in page
    assert "All the merged results, 1970-01-01 to 2026-10-09" in page
    write("log.tsv", "".join(f"{user}\t云端小镇.mp4\n" for user in "abc"))
    in_process(*TAG, "--overwrite", "--user_field=")
    assert ">Users<" not in Path("out/report.html").read_text(encoding="utf-8")


def in_chromium(page, *flags):
    quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    browser = [
        on_path("chromium", "chromium-browser", "google-chrome"),
        *quiet.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = [*browser, f"--user-data-dir={page.parent}/profile", *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_the_report_keeps_text_as_text_and_fits_a_phone(here):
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

    dom = in_chromium(write(here / "report.html", page))
    assert not re.search("<(img|script)", dom)
    assert "&lt;img src=x" in dom
    assert "&lt;script&gt;<mark>跑男</mark>" in dom
    assert all(word in dom for word in ("从未出现", "云端小镇", "has 1 column", "2026-10-03", "Users with the label"))
    measure = "document.title = this.contentDocument.documentElement.scrollWidth"
    phone = write(here / "phone.html", f'<iframe src="report.html" width="360" onload="{measure}"></iframe>')
    assert int(re.search(r"<title>(\d+)", in_chromium(phone, "--allow-file-access-from-files"))[1]) <= 360
    assert "finished tag run" in error_of("report", ".")
