import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import Keyword, Match, PipelineError, Tagger
from beam_pipeline.transforms.analysis.chinese import Jieba
from beam_pipeline.transforms.kernels import bloom
from beam_pipeline.transforms.kernels.layout import Folded
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.tagging.bloom import BloomFilters
from beam_pipeline.transforms.tagging.explain import explain
from beam_pipeline.transforms.tagging.folding import fold
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher
from beam_pipeline.transforms.tagging.tagger import matches_by_row
from tests.support.examples import examples
from tests.support.running import json_lines
from tests.support.slow_rule import slow_match
from tests.support.tools import DATA

CASES = [
    case
    for name in ("cases", "reported-names", "blurbs-and-strokes")
    for case in json_lines((DATA / f"{name}.jsonl").read_bytes())
]


def categories(keywords, text, **settings):
    return sorted({match.category for match in Tagger([Keyword(*row) for row in keywords], **settings).match(text)})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_case(case):
    assert categories(case["keywords"], case["text"]) == sorted(case["expect"]), case["why"]


class Pairs:
    """Cuts Chinese in twos, so that step 3 has edges to refuse."""

    def tokenize(self, text):
        return [text[start : start + 2] for start in range(0, len(text), 2)]


WORDS = [
    "侣",
    "行",
    "侶行",
    "李",
    "沢",
    "泽",
    "a",
    "B",
    "ｍan",
    "1",
    "20",
    "1984",
    "é",
    "e\u0301",
    "e",
    "ß",
    "ﬁ",
    "の",
    "①",
    "x",
    "l",
]
ESCAPED = ["%E8%A1%8C", "&#26446;", "%2520", "%u884C", r"\xE8\xA1\x8C", "%20", "&amp;", "%", "\u200b", "™", "／"]
AROUND = [
    " ",
    ".",
    "/",
    "[",
    "]",
    "《",
    "》",
    "-",
    "&",
    "×",
    " and ",
    "S01E02",
    "E03",
    "ep1",
    "3D",
    "K",
    "韩剧",
    "第3集",
    "全集",
]
AROUND += ["年", ".03.15", "[电影]", ".2019", ".mkv", "😀"]
spellings = (
    st.lists(st.sampled_from([*WORDS, " ", ".", "/", "-", "&", "×", " and "]), min_size=1, max_size=4)
    .map("".join)
    .map(str.strip)
    .filter(bool)
)
rules = st.sampled_from(["", "", "", "names", "prose", "titles", "block"])
tables = st.lists(
    st.builds(Keyword, spellings, st.sampled_from("xy"), st.sampled_from(["", "", "剧"]), rules), min_size=1, max_size=6
)
modes = st.sampled_from(["names", "prose", "titles"])


def texts_for(keywords, *more):
    pieces = st.sampled_from([keyword.keyword for keyword in keywords]) | st.sampled_from(
        [*WORDS, *ESCAPED, *AROUND, *more]
    )
    return st.lists(st.lists(pieces, max_size=8).map("".join), min_size=1, max_size=8)


@settings(max_examples=examples(500))
@given(tables, modes, st.data())
def test_the_kernel_equals_the_plain_rule_and_explain_agrees(keywords, mode, data):
    texts = data.draw(texts_for(keywords))
    tagger = Tagger(keywords, match=mode, analyzer=Pairs())
    expected = [slow_match(keywords, text, mode, Pairs()) for text in texts]
    assert tagger.match_many(texts) == list(map(tagger.match, texts)) == expected
    explained = explain(texts[0], KeywordTable.of(keywords), Pairs(), mode)
    assert explained.matches == expected[0]
    assert all(loss.refusals for loss in explained.losses)


NAMES = [
    "Lost",
    "Dark Ark",
    "侣行",
    "李侣行",
    "미생",
    "リング",
    "あさ",
    "Rem 2",
    "Lost II",
    "侣行Ⅱ",
    "侣行二",
    "李侣行第2季",
    "Lost S02",
]
PARTS = [
    "第3期",
    "（上）",
    "侣丨行",
    "2026",
    "The",
    "Lost",
    "Rem",
    "侣行",
    "S01E02",
    "E05",
    "2x05",
    "第3集",
    "1080p",
    "x264",
    "5.1",
    "HD",
    "2019",
    "mkv",
    "韩剧",
]
PARTS += [
    "字幕组",
    "Subs",
    "www.",
    "www.a.com",
    "com",
    "[组]",
    "[",
    "]",
    "2",
    "II",
    "二",
    "三",
    "第二季",
    "S02",
    "李",
    "全集",
]
PARTS += ["물", "시즌", "의", "영화", "ス", "ー", "の", "ひ"]


@settings(max_examples=examples(50))
@given(
    st.lists(
        st.builds(Keyword, st.sampled_from(NAMES), st.sampled_from("xy"), st.just(""), rules), min_size=1, max_size=4
    ),
    modes,
    st.integers(),
)
def test_the_same_for_names_as_releases_have_them(keywords, mode, seed):
    chance = random.Random(seed)
    parts = PARTS + [keyword.keyword for keyword in keywords] * 4
    joints = ["", "", "", "", ".", ".", " ", " ", "-", "-", " - ", "/", "丨", "丶", "&"]
    texts = ["".join(chance.choice(parts) + chance.choice(joints) for _ in range(6)) for _ in range(20)]
    found = Tagger(keywords, match=mode, analyzer=Pairs()).match_many(texts)
    for text, matches in zip(texts, found, strict=True):
        assert matches == slow_match(keywords, text, mode, Pairs()), text


@settings(max_examples=examples(25))
@given(tables, modes, st.data())
def test_the_same_with_the_real_analyzer(keywords, mode, data):
    texts, analyzer = data.draw(texts_for(keywords, "情", "箱", "旅")), Jieba()
    found = Tagger(keywords, match=mode, analyzer=analyzer).match_many(texts)
    assert found == [slow_match(keywords, text, mode, analyzer) for text in texts]


@settings(max_examples=examples(150))
@given(tables, st.data())
def test_the_same_for_tokens(keywords, data):
    texts = data.draw(texts_for(keywords, *"\x1f" * 40))
    found = matches_by_row(Matcher(KeywordIndex(KeywordTable.of(keywords)), None), texts)
    assert [found.get(row, []) for row in range(len(texts))] == [slow_match(keywords, text, "", None) for text in texts]


@pytest.mark.parametrize(
    ("keyword", "text", "is_found"),
    [
        ("奔跑吧", "奔跑吧第九季", True),
        ("奔跑吧", "奔跑吧急救医生", False),
        ("奔跑吧", "/综艺/B奔跑吧第九季2025/0425.mp4", True),
        ("战警", "X战警.mkv", False),
        ("太阳的后裔", "韩剧太阳的后裔02集国语中字.mp4", True),
        ("Lost", "Lost.in.Space.S01E01.mkv", False),
        ("Walking Dead", "Fear.the.Walking.Dead.mkv", False),
        ("Lost", "[grp] Lost - The Pilot.mkv", True),
        ("Breaking Bad", "Breaking.Bad.S02E03.Bit.by.a.Dead.Bee.mkv", True),
    ],
)
def test_whole_titles(keyword, text, is_found):
    assert bool(categories([(keyword, "x")], text, match="titles")) == is_found
    assert bool(categories([(keyword, "x", "", "titles")], text)) == is_found


@pytest.mark.parametrize(
    ("keyword", "text"),
    [
        ("ガンダム", "カ\u3099ンﾀﾞム"),
        ("런닝맨", "\u1105\u1165\u11ab닝\u1106\u1162\u11ab"),
        ("𠮷野家", "%uD842%uDFB7野家"),
        ("RockyII", "RockyⅡ"),
        ("Łódź", "lodz"),
    ],
)
def test_other_ways_to_write_a_title(keyword, text):
    assert [(match.start, match.end) for match in Tagger([(keyword, "x")]).match(text)] == [(0, len(text))]


def test_an_analyzers_failure_reaches_the_caller():
    class Broken:
        def tokenize(self, text):
            raise OSError("no dictionary")

    with pytest.raises(OSError, match="no dictionary"):
        Tagger([("奔跑吧", "x")], analyzer=Broken()).match("看奔跑吧")


def test_every_character_folds():
    everything = [
        chr(point) for point in range(0x20, 0x20000) if not 0xD800 <= point < 0xE000 and not 0x3400 < point < 0x9F00
    ]
    assert np.diff(fold(pa.array(everything)).offsets).max() == 4


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()])
def test_a_text_that_is_not_utf8_is_refused_by_its_row(kind):
    column = pa.array([b"fine", "奔跑".encode()[:4], "吧".encode()], pa.binary()).view(kind)
    with pytest.raises(PipelineError, match=r"row 1 .* is not valid UTF-8"):
        Tagger([("奔跑吧", "x")]).match_many(column)


def test_spans_are_in_the_original_text():
    text = "😀ﬁ/%E5%A5%94跑吧&#20804;弟.mp4"
    (match,) = Tagger([Keyword("奔跑吧兄弟", "综艺")]).match(text)
    assert text[match.start : match.end] == "%E5%A5%94跑吧&#20804;弟"


def test_aliases_rules_and_blocking_phrases():
    tagger = Tagger(
        [
            Keyword("跑男", "综艺", title="奔跑吧兄弟", rule="prose"),
            Keyword("天天向上", "综艺"),
            Keyword("好好学习 天天向上", "", rule="block"),
        ]
    )
    assert tagger.match("我看跑男了") == [Match("跑男", "奔跑吧兄弟", "综艺", 2, 4)]
    assert tagger.match("好好学习，天天向上.doc") == []
    assert len(tagger.match("天天向上.mp4")) == 1
    assert categories([("跑男", "综艺", "", "names")], "我看跑男了", match="prose") == []


def test_a_keyword_in_two_categories_yields_both():
    assert categories([("琅琊榜", "古装"), ("琅琊榜", 2.0)], "琅琊榜01.mp4") == ["2", "古装"]


def test_bad_settings_are_named():
    with pytest.raises(PipelineError, match="limit is 256"):
        Tagger([Keyword("长" * 257, "x")])
    with pytest.raises(PipelineError, match="'names', 'prose' or 'titles'"):
        Tagger([], match="fuzzy")


def test_the_bloom_filter_misses_nothing_and_rarely_errs():
    letters = np.random.default_rng(1).integers(1, 2**28, 100_000).astype(np.uint32)
    keywords = Folded(letters, letters.astype(np.uint16), np.arange(0, len(letters) + 1, 5))
    filters = BloomFilters(keywords)
    wholes, others = filters.add(keywords), np.random.default_rng(2).integers(0, 2**64, 5000, np.uint64)
    firsts = letters.reshape(-1, 5)[:, : bloom.PREFIX_STEP].ravel()
    starts = Folded(firsts, firsts.astype(np.uint16), np.arange(0, len(firsts) + 1, bloom.PREFIX_STEP))
    prefixes, arrays = BloomFilters(starts).add(starts), filters.for_search()

    def share_passing(role, hashes):
        words = arrays.prefixes[[bloom.word_of(one, arrays) for one in hashes]].tolist()
        choices = [[one >> role + shift & 63 for shift in (0, 6, 12)] for one in hashes.tolist()]
        return np.mean([all(word >> bit & 1 for bit in bits) for word, bits in zip(words, choices, strict=True)])

    for role, members in ((bloom.PREFIX, prefixes), (bloom.WHOLE_KEYWORD, wholes)):
        assert share_passing(role, members) == 1 and share_passing(role, others) < 0.05  # a false yes costs only time


def test_neither_a_filter_nor_a_hash_decides_a_tag():
    tagger = Tagger(Keyword(*row) for case in CASES for row in case["keywords"])
    texts = [case["text"] for case in CASES]
    before, index = tagger.match_many(texts), tagger._matcher.index
    for bits in vars(index.filters).values():
        bits.setall(1)
    assert any(before)
    assert tagger.match_many(texts) == before


def test_long_texts():
    tagger = Tagger([*(Keyword("の" * length, "x") for length in range(2, 101)), Keyword("奔跑吧", "y")])
    assert [(match.start, match.end) for match in tagger.match("の" * 5_050)] == [
        (start, min(start + 100, 5_050)) for start in range(0, 5_050, 100)
    ]
    assert len(tagger.match("我们看奔跑吧了" * 70_000)) == 70_000
    assert tagger.match("a" + "\u0301\u0316" * 80_000 + "奔跑吧")[0].start == 160_001


def test_a_text_matches_alike_wherever_it_stands_in_a_batch():
    tagger = Tagger(Keyword(*row) for case in CASES for row in case["keywords"])
    texts = [case["text"] for case in CASES] * 5 + ["", "/" * 5000 + CASES[0]["text"]]
    random.Random(1).shuffle(texts)
    assert tagger.match_many(texts) == list(map(tagger.match, texts))


def test_remembered_cuts_are_those_of_the_same_run():
    chance, keywords = random.Random(1), [Keyword("奔跑吧", "x")]
    # There are more runs than the matcher remembers, so that some take the place of others.
    runs = ["".join(chance.choices("甲乙丙丁戊己庚辛", k=chance.randrange(1, 8))) + "奔跑吧" for _ in range(12_000)] * 2
    found = Tagger(keywords, analyzer=Pairs()).match_many(runs)
    assert list(map(bool, found)) == [len(run) % 2 == 1 for run in runs]


def test_unrelated_keywords_do_not_displace_one():
    chance = random.Random(1)
    noise = [("".join(chr(chance.randrange(0x4E00, 0x9FA5)) for _ in range(4)), "其他") for _ in range(100_000)]
    assert categories([("我们的歌", "综艺"), *noise], "我们的歌第五季.E01.mp4") == ["综艺"]


@pytest.mark.parametrize("distinct_count", [1, 30, 2000])
def test_names_that_recur_in_a_batch_get_the_matches_that_each_has_alone(distinct_count):
    tagger = Tagger([Keyword("跑男", "综艺"), Keyword("太阳的后裔", "韩剧")])
    shapes = ["{}/照片.jpg", "{}/跑男.mp4", "{}/太陽的後裔 跑男.mkv", "{}/%E8%B7%91%E7%94%B7.mp4", ""]
    names = [shapes[(number + 2) % len(shapes)].format(number) for number in range(distinct_count)]
    texts = random.Random(0).choices(names, k=1000)
    assert tagger.match_many(texts) == [tagger.match(text) for text in texts]
