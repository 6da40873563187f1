import shutil

import pytest

from beam_pipeline.transforms.results.report.listings import MOST_ROWS
from beam_pipeline.transforms.results.report.periods import without_strays
from beam_pipeline.transforms.results.report.text import readable
from tests.report import variants
from tests.report.pages import RELEASED, cells_in, page_with
from tests.support.running import TAG, cli, in_process, write


def search(browser, text):
    browser.click("#search")
    browser.type(text)
    return browser.texts("#found tbody tr")


def test_any_keyword_within_the_bound_is_found_and_the_page_says_where_the_rest_are(here, browser):
    hits = [
        {
            "keyword": f"Show {number}",
            "category": "剧",
            "title": f"剧{number}",
            "records": 2,
            "example": f"show.{number}%E9%9B%86",
        }
        for number in range(MOST_ROWS + 5)
    ]
    titles = [{"title": "剧19999", "category": "剧", "records": 3, "users": 1}]
    browser.open(page_with(keyword_hits=hits, title_hits=titles))
    assert "20,000 most hit of 20,005 keywords. The rest are in keyword_hits.tsv" in browser.text("#bound")
    found = ["剧19999 剧 3 1 user(s) Show 19999 2 record(s) show.19999集"]
    assert search(browser, "ｓｈｏｗ.19999") == search(browser, "剧19999") == found
    assert search(browser, "show 20000") == []
    assert len(search(browser, "剧1")) == 50
    assert browser.texts("#found b")[0] == "剧1"
    browser.click("#more-found")
    assert len(browser.texts("#found b")) == 100
    cells = cells_in(browser.download("[data-table=keywords]"))
    assert (len(cells), cells[1]) == (MOST_ROWS + 1, ["Show 0", "剧", "剧0", "2", "show.0集"])


def test_forty_categories_and_large_numbers_fit_a_phone(here, browser):
    counts = {f"第{number}类节目": 10_000_000 - number for number in range(40)}
    totals = {"categories": counts, "records_read": 10_000_000_000, "records_tagged": 10_000_000}
    days = {"2026-10-01": counts, "2026-10-02": {"第39类节目": 5}}
    browser.open(page_with(totals, {"days": days, "users": counts, "labels": {"第1类节目": 2}}), width=360)
    assert browser.value("document.documentElement.scrollWidth") <= 360
    fits = "one => one.scrollWidth <= one.clientWidth && one.scrollHeight <= Math.min(one.clientHeight, 200)"
    assert browser.value("[...document.querySelectorAll('.figure b')].every(one => one.offsetHeight < 40)")
    assert browser.value(f"[...document.querySelectorAll('.figure')].every({fits})")
    assert "第11类节目 28 other categories" in browser.text(".legend")
    browser.click(".column")
    assert "第9类节目 9,999,991 and 30 more" in browser.text(".values")
    assert browser.value("(box => box.scrollHeight <= box.clientHeight)(document.querySelector('.values'))")
    browser.click("#categories summary")
    assert "第39类节目 9,999,961" in browser.text("#categories")
    assert "第1类节目 2 第0类节目 0" in browser.text("#categories")
    spoken = [node["name"]["value"] for node in browser.call("Accessibility.getFullAXTree")["nodes"] if "name" in node]
    assert "2026-10-02: 5 tag(s), 第39类节目 5" in spoken
    assert any(words.startswith("A bar chart of 399,999,225 tag(s), from 2026-10-01") for words in spoken)
    assert cells_in(browser.download("[data-table=categories]"))[2] == ["第1类节目", "9999999", "2", "9999999"]
    assert cells_in(browser.download("[data-table=days]"))[2][:3] == ["2026-10-02", "5", "0"]


def test_totals_beyond_the_page_are_said_to_be_in_the_summary(here):
    page = page_with({"categories": {f"c{number}": 1 for number in range(300)}}).read_text(encoding="utf-8")
    assert '200 of 300 categories.\nAll are in <a href="summary.json">' in page


def test_a_result_of_the_first_release_is_drawn_again_and_searched(here, browser):
    shutil.copytree(RELEASED, "old")
    for command in (["report", "old"], ["forget", "old", "--users", write("users.txt", "u0007")]):
        cli(*command)
        browser.open("old/report.html")
        assert "Game of Thrones.S01E20" in browser.text("#titles")
        assert "2 title(s) in as many records, and 5%" in browser.text()
        assert "is kept in rejects/" in browser.text("#rejects")
        assert search(browser, "灌篮") == ["灌篮高手 动漫 0 灌篮高手 never hit"]


@pytest.mark.parametrize(
    ("example", "shown"),
    [
        ("%E8%B7%91%e7%94%b7%20E01", "跑男 E01"),
        ("…%91%E7%94%B7%E7%94…", "…%91男%E7%94…"),
        ("100% a+b 5%2", "100% a+b 5%2"),
        ("a\u202e4pm%E2%80%AE.b%0Ac", "a4pm.b c"),
    ],
)
def test_examples_are_decoded_and_keep_their_direction(example, shown):
    assert readable(example) == shown


@pytest.mark.parametrize(
    ("ends", "tagged", "period"),
    [
        ("1970-01-01 2026-10-03", "1970-01-01 2026-10-03", "2026-10-03 2026-10-03"),
        ("1970-01-01 2026-10-04", "2026-10-01 2026-10-03", "2026-10-01 2026-10-04"),
        ("2026-09-20 2099-01-01", "2026-10-01 2026-10-03", "2026-09-20 2026-10-03"),
        ("2025-01-01 2026-10-01", "2025-01-01 2026-10-01", "2025-01-01 2026-10-01"),
        ("2025-01-01 2026-10-01", "", "2025-01-01 2026-10-01"),
        ("1970-01-01 2026-10-01", "", ""),
    ],
)
def test_a_stray_time_does_not_stretch_the_period(ends, tagged, period):
    assert without_strays(ends.split(), {day: {"a": 1} for day in tagged.split()}) == period.split()


def test_the_page_marks_what_was_matched_and_its_search_folds_as_the_matcher_does(here, each_browser):
    names = {
        "侣行": ("/购物😀/情侣行李箱/侣行.第二季.01.mp4", "侣行"),
        "太阳的后裔": ("太陽的後裔.mkv", "太陽的後裔"),
        "Pokémon": ("POKEMON.mkv", "POKEMON"),
        "战狼2": ("%E6%88%98%E7%8B%BCⅡ.mkv", "战狼Ⅱ"),
        "Tom and Jerry": ("Tom & Jerry.avi", "Tom & Jerry"),
        "庆余年 第二季": ("庆余年.S02E05.mkv", "庆余年.S02"),
    }
    write("k.tsv", "".join(f"{keyword}\t剧\n" for keyword in names))
    unknown = [f"云端小镇2025/Cloud.Town.S01E0{number}.mkv" for number in range(1, 6)]
    write(
        "log.tsv",
        "".join(f"{user}\t{text}\n" for text in [*(one for one, _ in names.values()), *unknown] for user in "abc"),
    )
    in_process(*TAG)
    each_browser.open("out/report.html")
    assert each_browser.texts("#phrases mark") == ["云端小镇"] * 3 + ["Cloud.Town"] * 3
    for keyword, (_, spelt) in names.items():
        search(each_browser, spelt)
        assert (each_browser.texts("#found b"), each_browser.texts("#found mark")) == ([keyword], [spelt])
    search(each_browser, "侣行")
    assert each_browser.value("document.querySelector('#found mark').previousSibling.data") == "/购物😀/情侣行李箱/"


def test_the_scripts_table_of_variants_is_the_matchers():
    assert variants.PATH.read_text(encoding="utf-8") == variants.script(), "Run python -m tests.report.variants"


def test_small_shares_long_lists_and_private_rejects_are_worded_truly(here):
    totals = {"records_read": 10**6, "records_rejected": 1, "reject_reasons": {f"reason {n}.": 1 for n in range(200)}}
    facts = {"rejects_have_bytes": False, "suggestions_are_cut": True, "never_hit": {"count": 0, "keywords": []}}
    page = page_with(totals, facts).read_text(encoding="utf-8")
    for words in ("Under", "20 of 200 reasons", "only the file, the position and the reason", "Only the commonest"):
        assert words in page
    assert "0 of 0" not in page and "reason 20." not in page


def test_a_quieter_season_is_no_broken_clock():
    days = {"2026-06-01": {"a": 240}, "2026-10-01": {"a": 760}}
    assert without_strays(list(days), days) == list(days)
