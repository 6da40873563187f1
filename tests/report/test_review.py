import pyarrow as pa

from beam_pipeline.transforms.core.spreadsheet import guarded
from tests.report.pages import cells_in, page_with
from tests.support.running import TAG, cli, in_process, summary, write


def suggestion(keyword, category="", title=""):
    guess = {"guessed_category": category, "guessed_title": title, "evidence": "its folder" * bool(category)}
    return {"keyword": keyword, "users": 3, "records": 4, "example": f"/v/{keyword}.mp4"} | guess


def review(browser, *suggestions):
    page = page_with(suggestions=list(suggestions))
    browser.open(page)
    browser.click("nav a[href='#suggestions']")
    return page


def decisions(browser):
    header, *rows = cells_in(browser.download("#review-download"))
    assert header == ["keyword", "category", "title", "rule"]
    return [",".join(row) for row in rows]


def test_each_kind_of_decision_is_made_by_keyboard_and_outlasts_a_reload(here, browser):
    names = ["云端小镇", "会议录屏", "山海之间", "Papa Where", "长夜", "未定"]
    page = review(browser, suggestion("黑暗荣耀", "韩剧"), *map(suggestion, names))
    assert "its folder /v/黑暗荣耀.mp4" in browser.text("#phrases li")
    browser.press("a a")
    assert "No guess to accept for 云端小镇" in browser.text("#review-status")
    browser.press("1 i c")
    browser.type(" 短剧 ")
    browser.press("Enter s")
    browser.type("爸爸去哪儿")
    browser.press("Enter 2 k r i z")
    expected = [
        "黑暗荣耀,韩剧,,",
        "云端小镇,综艺,,",
        "会议录屏,,,ignore",
        "山海之间,短剧,,",
        "Papa Where,综艺,爸爸去哪儿,",
    ]
    assert decisions(browser) == expected
    browser.open(page)
    assert browser.text("#review-count") == "5 of 7 decided"
    assert decisions(browser) == expected
    browser.open(page_with({"keywords": {"size": 1, "fingerprint": "another"}}, suggestions=[suggestion("黑暗荣耀")]))
    assert browser.text("#review-count") == "0 of 1 decided"


def test_five_hundred_are_decided_in_a_few_steps(here, browser):
    guessed = [suggestion(f"剧{number}", "韩剧") for number in range(300)]
    review(browser, *guessed, *(suggestion(f"{name}{number}") for number in range(100) for name in ("会议", "番")))
    browser.press("i * a")
    assert browser.text("#review-count") == "300 of 500 decided"
    browser.press("* /")
    browser.type("会议")
    assert browser.text("#review-selected") == "100 selected"  # The hidden rows have left the selection.
    browser.press("Enter i /")
    browser.type("番")
    browser.press("Enter Shift+End 5 z")
    assert browser.text("#review-count") == "400 of 500 decided"
    browser.click("#phrases li:nth-child(302) input")
    browser.click("#phrases li:nth-child(306) .phrase", "Shift")
    browser.click("#review-categories button:nth-child(5)")
    rows = decisions(browser)
    assert rows[:2] == ["剧0,,,ignore", "剧1,韩剧,,"]
    assert [row for row in rows if "番" in row] == [f"番{number},动漫,," for number in range(3)]
    assert sum(row.endswith("ignore") for row in rows) == 101


def test_an_alias_follows_the_suggestion_that_it_names(here, browser):
    review(browser, suggestion("The Glory", title="黑暗荣耀"), suggestion("더 글로리"), suggestion("黑暗荣耀"))
    browser.press("a s")
    browser.type("the glory")
    browser.press("Enter")
    assert browser.texts(".decision")[:2] == ["Waits for the category of 黑暗荣耀"] * 2
    browser.press("1 2")
    assert decisions(browser) == ["The Glory,韩剧,黑暗荣耀,", "더 글로리,韩剧,黑暗荣耀,", "黑暗荣耀,韩剧,,"]


def test_text_stays_text_in_the_page_and_in_the_download(here, browser):
    names = ["=1+1", "'@a", " -b", "＝c", 'say "a", b', "</script><img src=x>", "<!--<script>", "__proto__", "it's"]
    review(browser, *(suggestion(name, "+<b>") for name in names))
    browser.press("Ctrl+a Enter")
    assert browser.texts(".phrase b") == [name.strip() for name in names]
    assert browser.value("document.querySelectorAll('img, .decision b').length") == 0
    rows = cells_in(browser.download("#review-download"))[1:]
    assert rows == [[cell, "'+<b>", "", ""] for cell in guarded(pa.array(names)).to_pylist()]


def test_a_browser_that_keeps_nothing_says_so_and_still_downloads(here, browser):
    review(browser, suggestion("黑暗荣耀", "韩剧"))
    browser.value("Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }; 0")
    browser.press("a")
    assert "keeps nothing" in browser.text()
    assert decisions(browser) == ["黑暗荣耀,韩剧,,"]


def test_the_suggestions_read_without_scripts(here, browser):
    browser.open(page_with(suggestions=[suggestion("黑暗荣耀", "韩剧")]), scripts=False)
    assert "韩剧 its folder /v/黑暗荣耀.mp4" in browser.text("#phrases")
    assert "爸爸去哪儿" in browser.text("#titles")
    assert browser.texts("button, input, select") == []


def test_a_whole_round_grows_the_table_and_leaves_nothing_to_review(here, browser):
    names = ["云端小镇.E0{}.mp4", "会议录屏/{}.mp4", "Taiyang Houyi.E0{}.mkv"]
    write("log.tsv", "".join(f"u{user}\t/{name.format(user + 1)}\n" for name in names for user in range(3)))
    in_process(*TAG)
    assert summary()["records_tagged"] == 0
    browser.open("out/report.html")
    browser.click("nav a[href='#suggestions']")
    for phrase, key, answer in (("云端", "c", "+短剧"), ("taiyang", "s", "太阳的后裔"), ("会议", "i", None)):
        browser.press("/")
        browser.type(phrase)
        browser.press(f"Enter {key}")
        if answer:
            browser.type(answer)
            browser.press("Enter")
    assert browser.text("#review-count") == "3 of 3 decided"
    cli("keywords", "import", browser.download("#review-download"), "k.tsv")

    in_process(*TAG, "--overwrite")
    assert summary()["categories"] == {"+短剧": 3, "韩剧": 3}
    browser.open("out/report.html")
    assert "There are none." in browser.text("#suggestions")
    assert "太阳的后裔 韩剧 3 Taiyang Houyi" in browser.text("#top-titles")
    assert "会议录屏" not in browser.text()
