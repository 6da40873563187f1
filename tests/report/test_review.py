import pyarrow as pa

from beam_pipeline.transforms.core.spreadsheet import guarded
from tests.report.pages import cells_in, page_with
from tests.support.running import TAG, cli, in_process, summary, write


def suggestion(keyword, category="", title="", shared_cue=""):
    guess = {"guessed_category": category, "guessed_title": title, "evidence": "its folder" * bool(category)}
    return {
        "keyword": keyword,
        "users": 3,
        "records": 4,
        "example": f"/v/{keyword}.mp4",
        "shared_cue": shared_cue,
    } | guess


def review(browser, *suggestions):
    page = page_with(suggestions=list(suggestions))
    browser.open(page)
    browser.click("nav a[href='#suggestions']")
    return page


def decisions(browser):
    header, *rows = cells_in(browser.download("#review-download"))
    assert header == ["keyword", "category", "title", "rule"]
    return [",".join(row) for row in rows]


def test_each_kind_of_decision_is_made_by_keyboard_and_outlasts_a_reload(here, each_browser):
    browser = each_browser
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
    assert (browser.text("#review-count"), browser.text("#review-pending")) == ("1 of 1 decided", "")


def test_five_hundred_are_decided_in_a_few_steps(here, each_browser):
    browser = each_browser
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


def test_an_alias_follows_the_suggestion_that_it_names(here, each_browser):
    browser = each_browser
    review(browser, suggestion("The Glory", title="黑暗荣耀"), suggestion("더 글로리"), suggestion("黑暗荣耀"))
    browser.press("a s")
    browser.type("the glory")
    browser.press("Enter")
    assert browser.texts(".decision")[:2] == ["Waits for the category of 黑暗荣耀"] * 2
    browser.press("1 2")
    assert decisions(browser) == ["The Glory,韩剧,黑暗荣耀,", "더 글로리,韩剧,黑暗荣耀,", "黑暗荣耀,韩剧,,"]


def test_text_stays_text_in_the_page_and_in_the_download(here, each_browser):
    browser = each_browser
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


def test_a_whole_round_grows_the_table_and_leaves_nothing_to_review(here, each_browser):
    browser = each_browser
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
    command = browser.text("#suggestions code").split()
    cli(*command[1:3], write("first.csv", browser.download("#review-download").read_bytes()), "k.tsv", *command[5:])
    browser.press("/")
    browser.type("云端")
    browser.press("Enter i")
    assert "It was: ✓ +短剧" in browser.text("#review-status")
    assert browser.text("#review-pending") == "1 not downloaded yet"
    cli(*command[1:3], browser.download("#review-download"), "k.tsv", *command[5:])

    in_process(*TAG, "--overwrite")
    assert summary()["categories"] == {"韩剧": 3}
    browser.open("out/report.html")
    assert "There are none." in browser.text("#suggestions")
    assert "太阳的后裔 韩剧 3 Taiyang Houyi" in browser.text("#top-titles")
    assert "会议录屏" not in browser.text()


def test_an_action_on_many_rows_leaves_the_decided_ones(here, each_browser):
    review(each_browser, *map(suggestion, "甲乙丙丁"))
    each_browser.press("i i * 1")
    assert "2 decided before stay as they are" in each_browser.text("#review-status")
    assert decisions(each_browser) == ["甲,,,ignore", "乙,,,ignore", "丙,综艺,,", "丁,综艺,,"]


def test_decisions_outlast_a_new_run_and_none_is_left_out_of_the_download(here, browser):
    review(browser, *map(suggestion, "甲乙丙"))
    browser.press("c")
    browser.type("短剧")
    browser.press("Enter")
    keys = browser.texts("#review-categories button")
    assert decisions(browser) == ["甲,短剧,,"]
    browser.click("#phrases li:nth-child(2) .phrase")
    browser.press("i i")
    review(browser, *map(suggestion, "丁丙"))
    assert (browser.text("#review-count"), browser.text("#review-pending")) == (
        "1 of 2 decided",
        "2 not downloaded yet",
    )
    assert (browser.texts("#review-categories button"), browser.text(".current b")) == (keys, "丙")
    assert decisions(browser) == ["丙,,,ignore", "乙,,,ignore"]


def test_an_alias_never_tags_without_its_show(here, browser):
    review(browser, suggestion("The Glory", "韩剧", "黑暗荣耀"), suggestion("黑暗荣耀", "韩剧"), suggestion("长夜"))
    browser.press("a j 1")
    assert decisions(browser) == ["长夜,综艺,,"]
    browser.click("#phrases li:nth-child(2) .phrase")
    browser.press("i")
    assert decisions(browser)[:2] == ["The Glory,,,ignore", "黑暗荣耀,,,ignore"]


def test_an_alias_that_contradicts_something_is_not_saved(here, each_browser):
    browser = each_browser
    review(browser, suggestion("The Glory", title="黑暗荣耀"), suggestion("黑暗荣耀"))
    browser.press("a s")
    for title, category, problem in [
        ("The Glory", "", "itself an alias of this one"),
        ("爸爸去哪儿", "韩剧", "爸爸去哪儿 is 综艺"),
        ("无此剧", "韩剧", "No show on this page"),
    ]:
        browser.click("#dialog-title")
        browser.type(title)
        if category:
            browser.click("#dialog-category")
            browser.type(category)
        browser.press("Enter")
        assert problem in browser.text("#dialog-problem")
    browser.press("Enter")
    assert decisions(browser) == ["The Glory,韩剧,无此剧,", "黑暗荣耀,韩剧,无此剧,"]


def test_shows_that_share_a_cue_stand_together_and_are_named_at_once(here, each_browser):
    cues = ["files have a count like （80集）", ""] * 3
    review(each_browser, *(suggestion(f"剧{number}", shared_cue=cue) for number, cue in enumerate(cues)))
    assert each_browser.texts(".phrase b")[:3] == ["剧0", "剧2", "剧4"]
    each_browser.press("g 2")
    assert decisions(each_browser) == ["剧0,韩剧,,", "剧2,韩剧,,", "剧4,韩剧,,"]


def test_typing_through_an_input_method_decides_nothing_and_keeps_the_selection(here, browser):
    review(browser, suggestion("樱桃小丸子", "动漫"), suggestion("长夜", "韩剧"))
    browser.press("x /")
    for letters in ("y", "ying", "ying tao"):
        browser.call("Input.imeSetComposition", text=letters, selectionStart=len(letters), selectionEnd=len(letters))
    browser.call("Input.dispatchKeyEvent", type="rawKeyDown", key="Enter", windowsVirtualKeyCode=229)
    assert len(browser.texts(".phrase b")) == 2
    browser.call("Input.insertText", text="櫻桃")
    assert browser.texts(".phrase b") == ["樱桃小丸子"]
    assert (browser.text("#review-selected"), browser.text("#review-count")) == ("1 selected", "0 of 2 decided")


def test_a_held_key_decides_one_row_and_a_phones_buttons_stay_put(here, browser):
    browser.open(page_with(suggestions=[suggestion(f"剧{number}") for number in range(30)]), width=360, height=640)
    place = browser.middle_of("[data-action=ignore]")
    for _ in range(8):
        for kind in ("mousePressed", "mouseReleased"):
            browser.call("Input.dispatchMouseEvent", **place, type=kind, button="left", clickCount=1)
    assert browser.value("document.getElementById('review-status').getBoundingClientRect().bottom") < 640
    for is_repeat in (False, True, True):
        browser.call("Input.dispatchKeyEvent", type="keyDown", key="i", autoRepeat=is_repeat)
    assert browser.text("#review-count") == "9 of 30 decided"
