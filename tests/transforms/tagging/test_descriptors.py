import pyarrow as pa
import pyarrow.compute as pc
import pytest

from beam_pipeline.transforms.kernels.descriptors import SECTIONS
from beam_pipeline.transforms.tagging.descriptors import pattern, words


@pytest.mark.parametrize(
    ("use", "text", "left"),
    [
        ("release", "Severance S02E03 WEB-DL H 264", "Severance | | |"),
        ("release", "Webster and the Hdmi", "Webster and the Hdmi"),
        ("release", "漫长的季节 第1-12集 國語", "漫长的季节 | |"),
        ("release", "一期一会 第十二話", "一期一会 |"),
        ("release", "山海情 豆瓣评分：9", "山海情 |"),
        ("lead", "韓劇 4K 信号", "| | 信号"),
        ("no title", "New Folder", "|"),
        ("no title", "IMG 2041", "|"),
    ],
)
def test_a_pattern_finds_the_words_as_people_write_them(use, text, left):
    assert pc.replace_substring_regex(pa.array([text]), pattern(use), "|").to_pylist() == [left]


def test_a_word_has_every_use_of_its_heading():
    assert "全集" in words("after") and "全集" in words("release") and "全集" not in words("before")


def test_no_word_of_the_rule_has_a_zero():
    assert [word for uses in SECTIONS for word in words(*uses) if "0" in word] == []
