import csv
from pathlib import Path

import pyarrow as pa
import pytest

from beam_pipeline.transforms.suggestions import sampling
from beam_pipeline.transforms.suggestions.phrases import phrases_in
from beam_pipeline.transforms.suggestions.sampling import sampling_step
from tests.support.running import TAG, cli, files_in, in_process, write


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/下载/韩剧/黑暗荣耀/黑暗荣耀.E03.720p.HDTV.x264-GRP.mkv", ["黑暗荣耀"]),
        ("[青石组] 云端小镇 / Cloud Town - 12 [WebRip 1080p HEVC][简繁内封].mkv", ["云端小镇", "Cloud Town"]),
        ("【晚风】★10月新番★[云端小镇 第二季][01-08 Fin]", ["云端小镇"]),
        ("D:\\Videos\\Quiet.Harbor.2031.BluRay.mkv", ["Quiet Harbor"]),
        ("/v/%E6%99%9A%E9%A3%8E%E5%8E%A8%E6%88%BF20310405.flv", ["晚风厨房"]),
        ("[云端小镇][01].mp4", ["云端小镇"]),
        ("/晚风电影www.example.com.云端小镇国粤双语/【青石】晚风厨房更新至12集【4K】", ["云端小镇", "晚风厨房"]),
        ("/国粤/某某推荐《云端小镇》全集", ["云端小镇"]),
        ("/ONE高中英雄们2025/外挂小镇国语中字.mp4", ["ONE高中英雄们2025", "外挂小镇"]),
        ("/云端外国语学校高清版/小镇的3P 中英.mp4", ["云端外国语学校", "小镇的3P"]),
        ("/41 - 云端小镇（75集）晚风2025/01.mp4", ["云端小镇"]),
        ("/云端小镇 (2031) 李青石&欧阳晚风/晚风厨房 王云 赵小石/青石巷 主演：晚风", ["云端小镇", "晚风厨房", "青石巷"]),
        ("/【全40集】李家小院/热播（2031）晚风厨房", ["李家小院", "热播", "晚风厨房"]),
        ("/云端小镇 青石压制组/Cloud Town [1080p]-GRP.mkv", ["云端小镇", "Cloud Town"]),
        ("/云端小镇/Cloud TownS01E06.mkv", ["云端小镇", "Cloud Town"]),
        ("/DCIM/IMG_0042.jpg", []),
        ("/剧照/Track 01/VID_20310405_120000.mp4", []),
        ("/云端小镇丨2031丨38集/2024-晚风厨房/2001 青石巷", ["云端小镇", "晚风厨房", "2001 青石巷"]),
        ("/云端小镇 豆瓣7.9/晚风厨房 原声版/青石巷 (2031) {tmdb-123456}", ["云端小镇", "晚风厨房", "青石巷"]),
        ("[青石组][命运之夜 / Dusk/Dawn Order][03][1080p].mkv", ["命运之夜", "Dusk／Dawn Order"]),
        ("[青石组] 马儿 Pretty Harbor / Umako - 03 [1080p].mkv", ["马儿 Pretty Harbor", "Umako"]),
        ("[青石组] 云端小镇 - 03 (检索:/小镇/云端/云镇/端镇/天空).mkv", ["云端小镇"]),
    ],
)
def test_phrases_lose_what_is_not_the_title(path, expected):
    assert phrases_in(pa.array([path])).phrases.to_pylist() == expected


def test_small_inputs_are_never_sampled():
    assert sampling_step(32 << 20) == 1
    assert (10 << 40) / sampling_step(10 << 40) <= 64 << 20


def test_suggestions_need_three_users_and_can_be_imported(here, mongo):
    names = {"黑暗荣耀": "abcd", "黑暗榮耀": "e", "云端小镇": "abc", "晚风厨房": "abababab", "跑男": "abc"}
    write(
        "log.tsv",
        "".join(f"{user}\t{name}.E0{n}.mkv\n" for name, users in names.items() for n, user in enumerate(users)),
    )
    cli(*TAG)
    text = (here / "out/suggestions.tsv").read_text(encoding="utf-8")
    assert [line.split("\t")[:5:4] for line in text.splitlines()] == [
        ["keyword", "users"],
        ["黑暗荣耀", "5"],
        ["云端小镇", "3"],
    ]
    write("filled.tsv", text.replace("黑暗荣耀\t", "黑暗荣耀\t韩剧", 1))
    cli("keywords", "import", "filled.tsv", mongo.uri("writer"))
    assert list(mongo.db.file_keyword.find({}, {"_id": False})) == [{"n": "黑暗荣耀", "c": "韩剧"}]


def test_a_tagged_name_suggests_only_if_its_keyword_is_part_of_a_longer_title(here):
    names = ["[组] 奔跑吧兄弟 / Keep Running - 01.mkv", "[组] The Running Man Returns / 过关斩将 - 01.mkv"]
    write("log.tsv", "".join(f"{user}\t{name}\n" for user in "abc" for name in names))
    cli(*TAG)
    lines = (here / "out/suggestions.tsv").read_text(encoding="utf-8").splitlines()
    assert [line.split("\t")[0] for line in lines[1:]] == ["过关斩将"]


def suggested(paths, *flags, users="abc"):
    write("log.tsv", "".join(f"{user}\t{path}\n" for path in paths for user in users))
    in_process(*TAG, "--overwrite", *flags)
    return {row["keyword"]: row for row in table_in("suggestions.tsv")}


def table_in(name):
    return list(
        csv.DictReader(
            Path("out", name).read_text(encoding="utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE
        )
    )


def test_wrappings_come_off_only_where_the_collection_has_them(here):
    folders = [
        "D大侦探第十一季2026",
        "D大侦探2025",
        "Q棋士2025",
        "Q请回答1988",
        "X战警",
        "C创造101",
        "Y云端小镇 全36集",
    ]
    found = suggested([f"/综艺/{folder}/0{n}.mp4" for folder in folders for n in (1, 2)])
    assert found.keys() == {"大侦探", "棋士", "请回答1988", "X战警", "创造101", "云端小镇"}
    assert (found["大侦探"]["records"], found["棋士"]["guessed_category"], found["棋士"]["category"]) == (
        "12",
        "综艺",
        "",
    )
    titles = {"D大调协奏曲", "X战警", "K歌之王", "A计划"}
    assert suggested([f"/周末收藏/{title}.mkv" for title in titles]).keys() == titles


def test_a_show_with_several_translations_is_not_taken_for_a_collection(here):
    translations = ["Cloud Town", "Kumo no Machi", "Yunduan Xiaozhen", "Town in the Sky"]
    found = suggested([f"[青石组] 云端小镇 / {name} - 0{n}.mkv" for name in translations for n in (1, 2)])
    titles = {keyword: row["guessed_title"] for keyword, row in found.items()}
    assert titles == {"云端小镇": ""} | dict.fromkeys(translations, "云端小镇")


def test_a_guess_needs_evidence(here):
    write(
        "k.tsv",
        "".join(
            f"{kind}节目{chr(0x4E00 + n)}\t{category}\n"
            for kind, category in (("欢乐", "综艺"), ("悲情", "韩剧"))
            for n in range(8)
        ),
    )
    shapes = {"欢乐": "20261001 第1期.mp4", "悲情": "S01E01.mkv"}
    known = [f"/{kind}节目{chr(0x4E00 + n)}/{name}" for kind, name in shapes.items() for n in range(8)]
    new = [
        "/晚风厨房/20261002 第2期.mp4",
        "/会议录屏/2025.04.12-答辩.mp4",
        "/行车记录仪/20250521_113923_F.mp4",
        "/云端小镇/S02E01.mkv",
        "/青石巷/1.mp4",
        "/美剧/北方港湾/S01E01.mkv",
        "/韩剧/观后感.docx",
    ]
    guesses = {keyword: row["guessed_category"] for keyword, row in suggested(known + new).items()}
    unsure = dict.fromkeys(["会议录屏", "行车记录仪", "青石巷", "北方港湾", "观后感"], "")
    assert guesses == {"晚风厨房": "综艺", "云端小镇": "韩剧"} | unsure


def test_numbered_pictures_and_songs_in_a_shows_folder_are_no_aliases(here):
    files = ["Wallpaper 0{}.jpg", "主题曲精选 0{}.mp3", "TYDHY.0{}.mp4"]
    assert suggested([f"/太阳的后裔/{name.format(n)}" for name in files for n in (1, 2)]).keys() == {"TYDHY"}


def test_aliases_are_accepted_replaced_and_removed(here, mongo):
    files = ["Descendants.of.the.Sun.S01E0{}.Farewell-GRP.mkv", "[青石组] Taiyang Houyi.0{}.mp4", "0{} 初次见面.mp4"]
    paths = [f"/太阳的后裔/{name.format(n)}" for name in files for n in (1, 2)] + ["/太阳的后裔/重逢.mp4"]
    found = suggested(paths + [f"/My Love from the Star/来自星星的你.E0{n}.mkv" for n in (1, 2)])
    titles = {
        "Descendants of the Sun": "太阳的后裔",
        "Taiyang Houyi": "太阳的后裔",
        "My Love from the Star": "来自星星的你",
    }
    assert {keyword: row["guessed_title"] for keyword, row in found.items()} == titles
    hits = [(row["keyword"], row["records"], bool(row["example"])) for row in table_in("keyword_hits.tsv")]
    assert hits[:3] == [("太阳的后裔", "21", True), ("来自星星的你", "6", True), ("Running Man", "0", False)]
    assert len(hits) == 5

    uri, documents = mongo.uri("writer"), mongo.db.file_keyword
    cli("keywords", "import", "out/suggestions.tsv", uri, "--accept_guesses")
    assert {one["n"]: (one["title"], one["c"]) for one in documents.find()} == {
        n: (t, "韩剧") for n, t in titles.items()
    }
    documents.update_one({"n": "Taiyang Houyi"}, {"$set": {"owner": "editors", "c": ["韩剧", 7]}})
    for said in ("Added 1 and updated 1", "Added 0 and updated 0"):
        assert (
            said
            in cli(
                "keywords", "import", write("mend.tsv", "Taiyang Houyi\t综艺\t\ttitles\n侣行\t综艺"), uri, "--replace"
            ).stdout
        )
    assert list(documents.find({"n": "Taiyang Houyi"}, {"_id": False})) == [
        {"n": "Taiyang Houyi", "c": "综艺", "owner": "editors", "rule": "titles"}
    ]
    assert (
        "Removed 2 keyword(s)"
        in cli("keywords", "remove", write("gone.txt", "keyword\nTaiyang Houyi\n侣行\n鸿观\n"), uri).stdout
    )
    assert documents.count_documents({}) == 2


def test_a_sample_that_waits_in_files_gives_the_same_and_leaves_none(here, monkeypatch):
    paths = [f"/{show}/{show}.E0{episode}.mkv" for show in ("云端小镇", "晚风厨房") for episode in (1, 2)]
    shuffled, names = suggested(paths), files_in("out").keys()
    monkeypatch.setattr(sampling, "_MOST_BYTES_SHUFFLED", 0)
    assert suggested(paths) == shuffled
    assert len(shuffled) == 2
    assert files_in("out").keys() == names
