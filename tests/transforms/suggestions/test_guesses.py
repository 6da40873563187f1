import pyarrow as pa
import pytest

from beam_pipeline import Tagger
from beam_pipeline.transforms.suggestions import candidates, ranking
from beam_pipeline.transforms.suggestions.ignoring import are_ignored
from beam_pipeline.transforms.tagging.folding import keys_of
from tests.support.running import write
from tests.transforms.suggestions.test_suggestions import suggested


def table(*rows):
    write("k.tsv", "keyword\tcategory\trule\n" + "".join("\t".join((*row, "")[:3]) + "\n" for row in rows))


def test_cues_are_learnt_for_any_categories_and_spare_personal_files(here):
    files = {
        "north": "{title}.E01.1080p.韩语中字.mp4",
        "east": "{title}.E01.1080p.QXTV.WEB-DL.mkv",
        "south": "【晚风】{title}.E01.mp4",
        "west": "01 4K.mp4",
        "centre": "20310405 第1期.mp4",
    }
    titles = {f"云端{chr(0x4E30 + 9 * kind + n)}镇": name for kind, name in enumerate(files) for n in range(6)}
    new = list(titles)[::6]
    table(*(row for row in titles.items() if row[0] not in new))
    shows = [f"Y{title}2031/{files[category].format(title=title)}" for title, category in titles.items()]
    others = ["航拍素材/01 4K.mp4", "读书会/第1期.mp4", "Z周会2031/2031.04.05.mp4", "Q青石巷2031/青石巷.E01.1080p.mp4"]
    found = suggested(shows + others)
    unsure = dict.fromkeys(["航拍素材", "读书会", "周会", "青石巷"], "")
    assert {key: row["guessed_category"] for key, row in found.items()} == {n: titles[n] for n in new} | unsure
    assert found[new[0]]["evidence"].startswith("its files are marked 韩语中字, and 5 of the 5 such known shows")


def test_a_cast_or_a_group_is_no_alias_and_one_latin_word_is_not_accepted_unread(here):
    table(("云端小镇", "短剧"))
    folders = ["41 - 云端小镇（75集）王歌2025", "42 - 晚风厨房（60集）李青&赵石2025"]
    paths = [f"{folder}/0{n}.mp4" for folder in folders for n in (1, 2)]
    files = ["【stonegroup】E0{}.mkv", "Wednesday.S01E0{}.mkv", "Cloud.Town.S01E0{}.mkv"]
    found = suggested(paths + [f"云端小镇/{name.format(n)}" for name in files for n in (1, 2)])
    assert {key: (row["guessed_title"], row["guessed_category"]) for key, row in found.items()} == {
        "晚风厨房": ("", ""),
        "Cloud Town": ("云端小镇", "短剧"),
        "Wednesday": ("", ""),
    }
    assert "a name of 云端小镇 (短剧)" in found["Wednesday"]["evidence"]


def test_what_was_ignored_never_comes_back_and_takes_no_place(here, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_SHOWS", 3)
    monkeypatch.setattr(candidates, "_MOST_CANDIDATES", 4)
    folders = ["H婚礼跟拍2012", "D大侦探2012", "Q棋士2013"]
    paths = [f"{folder}/0{n}.mp4" for folder in folders for n in (1, 2, 3, 4)]
    paths += [f"云端小镇/Stone.Lane.E0{n}.mkv" for n in (1, 2, 3)] + ["晚风厨房/01.mp4"]
    rows = [("云端小镇", "韩剧")]
    table(*rows)
    assert suggested(paths).keys() == {"婚礼跟拍", "大侦探", "棋士", "Stone Lane"}

    # Alone among the untagged folders, the first keeps its letter and its year.
    rows += [("大侦探", "综艺"), ("棋士", "综艺"), ("婚禮跟拍", "", "ignore"), ("STONE-LANE", "", "ignore")]
    table(*rows)
    assert suggested(paths).keys() == {"晚风厨房"}

    table(*rows, ("晚风厨房", "", "ignore"))
    assert not suggested(paths)


@pytest.mark.parametrize(
    ("ignored", "key", "expected"),
    [
        ("Z周会2012", "周会", True),
        ("周会", "周会3", True),
        ("周会", "周会纪要", False),
        ("请回答1988", "请回答1994", False),
        ("Up", "cup", False),
    ],
)
def test_an_ignored_phrase_stands_for_its_wrappings_only(ignored, key, expected):
    assert are_ignored(keys_of(pa.array([key])), pa.array([ignored])).tolist() == [expected]


def test_a_table_with_one_kind_of_show_does_not_claim_the_others(here):
    def titles(kind, count):
        return [f"云{chr(0x5000 + 200 * kind + number)}小镇" for number in range(count)]

    files = ["第1期.1080p.AAC.mp4", "S01E01.1080p.AAC.mkv", "01.1080p.AAC.mp4"]
    paths = [f"{title}/{name}" for kind, name in enumerate(files) for title in titles(kind, 30)]
    table(*((title, "综艺") for title in titles(0, 20)))
    found = suggested(paths + [f"{title}（80集）/01.mp4" for title in titles(3, 4)])
    assert {title for title, row in found.items() if row["guessed_category"]} == set(titles(0, 30)[20:])
    assert "none of your categories" in found[titles(1, 1)[0]]["evidence"]
    assert {title for title, row in found.items() if "（80集）" in row["shared_cue"]} == set(titles(3, 4))


def test_a_suggestion_tags_its_own_records_and_a_fragment_is_no_alias(here):
    table(("命运之夜", "动漫"))
    paths = [f"{folder}/0{n}.mp4" for folder in ("W问心22026", "Q棋士2025", "Y云端小镇2025") for n in (1, 2)]
    names = ["[组][命运之夜 / 命运][0{}].mkv", "[组][命运之夜 / 天杯][0{}].mkv"]
    found = suggested(paths + [name.format(n) for name in names for n in (1, 2)])
    assert {key: row["guessed_title"] for key, row in found.items()} == dict.fromkeys(
        ["问心2", "棋士", "云端小镇", "天杯"], ""
    )
    tagger = Tagger([(keyword, "剧") for keyword in found])
    assert all(tagger.match_many(paths))
