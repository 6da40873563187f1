from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import Keyword, Tagger
from beam_pipeline.transforms.tagging.non_utf8_escapes import LegacyEscapes
from tests.support.running import TAG, cli, rows, write

KEYWORDS = [Keyword("琅琊榜", "国产剧"), Keyword("太阳的后裔", "韩剧"), Keyword("欧洲攻略", "电影")]


def as_nginx_logs(text, encoding):
    return "".join(chr(byte) if byte < 0x7F and byte != 0x5C else f"\\x{byte:02X}" for byte in text.encode(encoding))


@pytest.mark.parametrize(
    "escaped",
    [
        lambda text, encoding: quote(text, encoding=encoding),
        lambda text, encoding: "".join(f"%{byte:02x}" for byte in text.encode(encoding)),
        lambda text, encoding: quote(quote(text, encoding=encoding)),
        lambda text, encoding: quote(text),
        as_nginx_logs,
    ],
    ids=["as-a-browser", "every-byte", "twice", "utf-8", "nginx"],
)
@pytest.mark.parametrize(
    ("encoding", "title", "keyword"),
    [
        ("gbk", "琅琊榜", "琅琊榜"),
        ("gbk", "太陽的後裔", "太阳的后裔"),  # 陽 and 後 end in a letter.
        ("gbk", "欧洲攻略", "欧洲攻略"),  # The bytes of 欧 alone would be valid UTF-8.
        ("big5", "太陽的後裔", "太阳的后裔"),
    ],
)
def test_a_title_is_found_where_it_stands_in_the_escaped_text(escaped, encoding, title, keyword):
    before, inside, after = (escaped(part, encoding) for part in ("/影片/", title, " 01.mp4"))
    text = f"下载{before}{inside}{after}"
    tagger = Tagger(KEYWORDS, encoding=encoding)
    assert [(match.keyword, text[match.start : match.end]) for match in tagger.match(text)] == [(keyword, inside)]
    assert tagger.match_many(["琅琊榜", text, "", text]) == [tagger.match(one) for one in ["琅琊榜", text, "", text]]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_name_that_is_cut_inside_a_character_keeps_its_title(encoding):
    text = quote("琅琊榜第一集", encoding=encoding)[:-3]
    assert [match.keyword for match in Tagger(KEYWORDS, encoding="gbk", match="prose").match(text)] == ["琅琊榜"]


@given(
    st.lists(st.sampled_from(["%C0", "%c5", "%25", "%81", "%FF", "%E7", "0", "A", "\\", "\\xB0", "/", "榜"])),
    st.sampled_from(["gb18030", "cp950", "cp1252", "shift_jis", "ascii"]),
)
def test_each_decoded_character_has_its_place(pieces, encoding):
    text = "".join(pieces)
    escapes = LegacyEscapes(encoding)
    places = escapes.places_in(text).tolist()
    assert len(places) == len(escapes.decoded(text)) + 1
    assert places == sorted(places)
    assert places[-1] == len(text)


def test_a_job_tags_suggests_and_shows_such_names(here):
    names = [quote(name, encoding="gbk") for name in ("/太阳的后裔/01.mp4", "/漫长的季节/01.mp4")]
    write("log.tsv", "".join(f"u{user}\t{name}\n" for user in range(3) for name in names))
    cli(*TAG, "--encoding=gbk")
    assert [(row["text"], row["tags"]) for row in rows("tagged")] == [(names[0], ["韩剧"])] * 3
    assert "\n漫长的季节\t" in Path("out/suggestions.tsv").read_text()
    assert "/太阳的后裔/01.mp4" in Path("out/report.html").read_text()
