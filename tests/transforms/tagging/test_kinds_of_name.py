"""Each kind of name that misleads, beside the names that look like it and must keep their tags."""

import functools

import pytest

from beam_pipeline import Keyword, Tagger
from beam_pipeline.transforms.analysis.chinese import Jieba
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.tagging.explain import explain

# A cause, as `explain` words it, and the keywords and texts that have it.
IN_OTHER_NAMES = {
    "episode's own name": [
        ("Vertigo", "Arrow.S01E12.Vertigo.720p.HDTV.mkv"),
        ("Vertigo", "Arrow (2012) - 1x12 - Vertigo.avi"),
        ("Vertigo", "/tv/[Grp] Arrow EP12 Vertigo [720p].mkv"),
        ("Modern Times", "Arrow.S01E01E02.Modern.Times.mkv"),
        ("红楼梦", "百家讲坛 第12集 红楼梦.mp4"),
        ("红楼梦", "百家讲坛.E12.红楼梦.mp4"),
    ],
    "release group or a site": [
        ("Sparks", "Heat.1995.1080p.BluRay.x264-SPARKS.mkv"),
        ("Sparks", "Heat.1995.DTS-HD.MA.5.1-Sparks[site].mkv"),
        ("Next", "런닝맨.E500.200419.720p-NEXT.mp4"),
        ("幻之光", "【幻之光字幕組】海街日记.mp4"),
        ("幻之光", "[幻之光动漫汉化组] 海街日记.mp4"),
        ("幻之光", "幻之光字幕组 海街日记.mp4"),
        ("Arrow", "[Arrow-Raws] Mushishi - 01.mkv"),
        ("Arrow", "[Arrow Fansub] Mushishi - 01.mkv"),
        ("Arrow", "www.arrow.example - Heat.1995.mkv"),
        ("阳光", "[阳光电影www.example.org]活着.mkv"),
        ("小森林", "小森林www.example.com.活着.mkv"),
        ("小森林", "【小森林 www.example.com】活着.mkv"),
    ],
    "middle of another Latin title": [
        ("Heat", "In.the.Heat.of.the.Night.1967.mkv"),
        ("Alien", "My Alien Girlfriend S01E01.mp4"),
        ("Arrow", "the_black_arrow_returns.avi"),
    ],
    "word of Hangul or kana": [
        ("마더", "마더보드 설명서.pdf"),
        ("비밀", "영업비밀.hwp"),
        ("비밀", "비밀이야기.mp4"),
        ("アキラ", "アキラメナイ.mp3"),
        ("モンスター", "ポケットモンスター 01.mkv"),
        ("あずみ", "あずみのし.jpg"),
    ],
}
FOUND = [
    ("Arrow", "S01E12 - Arrow.mkv"),
    ("Arrow", "[Grp] 2012 1080p EP12 Arrow.mkv"),
    ("Arrow", "绿箭侠.S01E12.(Arrow).mkv"),
    ("Arrow", "绿箭侠.第12集.Arrow.S01E12.mkv"),
    ("Arrow", "绿箭侠.S01.Arrow.mkv"),
    ("Arrow", "绿箭侠.S01E12/Arrow.mkv"),
    ("红楼梦", "电视剧 第12集 红楼梦.mp4"),
    ("红楼梦", "更新至第12集 红楼梦"),
    ("机器人总动员", "Wall-E.2008.机器人总动员.mkv"),
    ("Heat", "1080p-Heat.mkv"),
    ("Heat", "盗火线.1080p.国英双语-Heat.mkv"),
    ("Heat", "盗火线 1080p - Heat.mkv"),
    ("Heat", "Heat.Subs.zip"),
    ("幻之光", "幻之光-千夏字幕组.mp4"),
    ("幻之光", "[幻之光][千夏字幕组].mp4"),
    ("幻之光", "幻之光www.example.com.mp4"),
    ("幻之光", "[www.example.com]幻之光.mp4"),
    ("Sherlock", "BBC.Sherlock.Season.2.mkv"),
    ("Office", "The.Office.US.S01E01.mkv"),
    ("Heat", "Michael Mann - Heat - Remastered.mkv"),
    ("Breaking Bad", "Watch Breaking Bad Tonight.mp4"),
    ("마더", "영화마더.mkv"),
    ("마더", "마더제3화.mp4"),
    ("마더", "마더의 결말.mp4"),
    ("오징어게임", "오징어게임비하인드.mp4"),
    ("アキラ", "アキラの世界.mp4"),
    ("アキラ", "アニメアキラ.mp4"),
    ("あずみ", "今日のあずみ.mp4"),
    ("三体", "科幻丨三体丨全30集"),
    ("漫长的季节", "漫长丶的丶季节.mp4"),
    ("流浪地球2", "流浪地球II.mkv"),
    ("流浪地球Ⅱ", "流浪地球二国语版.mkv"),
    ("唐人街探案三", "唐人街探案3.mp4"),
    ("Saw IV", "Saw.4.2007.mkv"),
    ("Toy Story 3", "Toy_Story_III.mkv"),
    ("叶问4：完结篇", "叶问Ⅳ 完结篇.mkv"),
    ("赤壁", "赤壁二.mkv"),
    ("赤壁", "赤壁二高清版.mkv"),
    ("明星大侦探第十二季", "明星大侦探 第12季.mp4"),
    ("明星大侦探 S03", "明星大侦探第三季何炅.mp4"),
    ("Fleabag Season 2", "Fleabag.S02E01.mkv"),
    ("大江大河 第二部", "大江大河第2部.mp4"),
    ("Fleabag 第2季", "Fleabag Season 2"),
    ("Fleabag 第二季", "Fleabag 第02季"),
    ("Tom & Jerry 2", "Tom.Jerry.II.avi"),
    ("斗罗", "斗罗年番.mp4"),
    ("乘风", "乘风纯享.mp4"),
    ("狂飙", "狂飙四川话版.mp4"),
    ("赤壁", "赤壁系列"),
]
NOT_FOUND = [
    ("三体", "高三丨体检.xlsx"),
    ("Saw IV", "Saw.VI.mkv"),
    ("Rem 9", "Remix.mp3"),
    ("F9", "F.IX.pdf"),
    ("张三", "张3.jpg"),
    ("你好星期六", "你好星期6.txt"),
    ("流浪地球2", "流浪地球二十问.pdf"),
    ("流浪地球III", "流浪地球3D.mkv"),
    ("赤壁", "赤壁一日游.jpg"),
    ("Fleabag Season 2", "Fleabag.S21.mkv"),
    ("Fleabag Season 2", "Fleabag.2.mkv"),
    ("Alien Season 2", "Aliens2.mkv"),
    ("明星大侦探第二季", "明星大侦探第十二季.mp4"),
    ("明星大侦探第二季", "明星大侦探第2期.mp4"),
    ("斗罗", "斗罗年会.mp4"),
]
analyzer = functools.cache(Jieba)


def keywords_in(text, *rows):
    return [match.keyword for match in Tagger(rows, analyzer=analyzer()).match(text)]


@pytest.mark.parametrize(
    ("cause", "keyword", "text"), [(cause, *case) for cause, cases in IN_OTHER_NAMES.items() for case in cases]
)
def test_a_match_in_another_name_counts_only_in_prose(cause, keyword, text):
    table = KeywordTable.of([Keyword(keyword, "x")])
    (loss,) = explain(text, table, analyzer(), "names").losses
    assert any(cause in refusal.cause for refusal in loss.refusals)
    assert explain(text, table, analyzer(), "prose").matches


@pytest.mark.parametrize(("keyword", "text"), FOUND + NOT_FOUND)
def test_the_names_round_them(keyword, text):
    assert keywords_in(text, (keyword, "x")) == [keyword] * ((keyword, text) in FOUND)


def test_another_numeral_only_fills_a_gap_in_the_table():
    assert keywords_in("Saw.II.mkv", ("Saw 2", "x"), ("Saw II", "y")) == ["Saw II"]
    assert keywords_in("Fleabag.S02", ("Fleabag", "x"), ("Fleabag 第二季", "x")) == ["Fleabag"]
    assert keywords_in("Fleabag.S02", ("Fleabag", "x"), ("Fleabag 第二季", "y")) == ["Fleabag 第二季"]
