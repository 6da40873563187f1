"""`fold`, the filters, and the ways to name an analyzer."""

import threading
import unicodedata

import apache_beam as beam
import opencc
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import Keyword, PipelineError, Tagger, TagRecords, Tokenize
from beam_pipeline.transforms.analysis import vocabulary
from beam_pipeline.transforms.analysis.folding import fold_text, fold_words
from tests.support.running import TOKENIZE, cli, error_of, rows, write
from tests.transforms.analysis.test_tokenize import tokens

SIMPLIFY = opencc.OpenCC("t2s").convert


@pytest.mark.parametrize("analyzer", ["jieba", "jieba-python"])
def test_mixed_text_keeps_its_words(analyzer):
    text = "２０１１年ｉＰｈｏｎｅ４，Pokémon和런닝맨2 Маша（臺灣的乾隆）Cafe\u0301 3.5%\0Ωμέγα"
    words = "2011 年 iphone4 pokémon 和 런닝맨 2 маша 台湾 的 乾隆 café 3.5% ωμέγα"
    assert tokens(text, analyzer=analyzer, fold=True) == words.split()


def test_without_fold_the_tokens_are_jiebas():
    assert tokens("Pokémon臺灣的") == ["Pok", "é", "mon", "臺", "灣的"]


@given(st.lists(st.text("，：…\u3000\xa0\u0301\nＡé½ﬁİΣ臺乾隆藉口ｶﾞ런")))
def test_folding_is_nfkc_then_lower_case_then_simplified(words):
    expected = [SIMPLIFY(unicodedata.normalize("NFKC", word).lower()) for word in words]
    assert list(map(fold_text, words)) == expected
    assert fold_words(pa.array(words, pa.string())).to_pylist() == expected


@pytest.mark.parametrize("most_taught_at_once", [0, 100])
def test_word_lists_are_folded_as_the_text_is(monkeypatch, most_taught_at_once):
    monkeypatch.setattr(vocabulary, "MOST_TAUGHT_AT_ONCE", most_taught_at_once)
    lists = {"keywords": ["太陽的後裔", "Ｒunning Ｍan"], "user_dict": ["雲盤裡"], "stop_words": ["與"]}
    text = "太阳的後裔与RUNNING MAN與云盘里Маша"
    assert tokens(text, fold=True, **lists) == ["太阳的后裔", "running man", "云盘里", "маша"]


def test_jieba_chars_adds_the_characters_of_chinese_words():
    expected = ["我", "喜欢", "喜", "欢", "iPhone", "和", "奔跑吧兄弟", *"奔跑吧兄弟", "2026"]
    assert tokens("我喜欢iPhone和奔跑吧兄弟，2026", ["奔跑吧兄弟"], analyzer="jieba-chars") == expected


def test_short_tokens_and_numbers_are_dropped():
    text = "的 mp4 3.5 50% ２０２６ 1,000 三十 é 中文 --"
    assert tokens(text, analyzer="whitespace", drop_numbers=True) == ["的", "mp4", "三十", "é", "中文", "--"]
    assert tokens(text, analyzer="whitespace", min_token_length=3) == ["mp4", "3.5", "50%", "２０２６", "1,000"]
    with pytest.raises(PipelineError, match="min_token_length"):
        Tokenize(min_token_length=0)


def test_the_flags_apply_to_texts_and_to_tokens(here):
    write("log.tsv", "a\t２０１１年的臺灣 Ｍy\n")
    flags = ("--fold", "--min_token_length=2", "--drop_numbers")
    cli(*TOKENIZE, "--output=out", *flags)
    assert rows("tokenized-documents") == [{"id": "a", "tokens": ["台湾", "my"]}]
    write("cut/tokenized-documents/part-0.jsonl", '{"id": "a", "tokens": ["２０１１", "的", "臺灣"]}\n')
    settings = ("--min_support=1", "--max_df_percent=100", "--output_format=jsonl")
    cli("vectorize", "--input=cut", "--output=vectors", *settings, *flags)
    assert rows("tokenized-documents", "vectors") == [{"id": "a", "tokens": ["台湾"]}]
    assert "--min_token_length" in error_of(*TOKENIZE, "--output=no", "--min_token_length=0", status=2)


class Words:
    emits_punctuation = True

    def __init__(self, separator=" "):
        self.separator = separator
        self.added = []

    def add_word(self, word, frequency):
        self.added.append(word)

    def tokenize(self, text):
        return [*text.split(self.separator), *self.added]


def test_an_analyzer_may_be_a_class_or_an_instance(here):
    instance = Words("/")
    stop_words = write("stop.txt", "的\n".encode("gbk"))
    with beam.Pipeline("FnApiRunner") as p:
        texts = p | beam.Create([("a", "跑男 的 ! a/b")])
        of_class = texts | "Class" >> Tokenize(Words, stop_words=stop_words, encoding="gbk")
        assert_that(of_class, equal_to([("a", ["跑男", "a/b"])]), label="Of the class")
        of_instance = texts | "Instance" >> Tokenize(instance, user_dict=["综艺"])
        assert_that(of_instance, equal_to([("a", ["跑男 的 ! a", "b", "综艺"])]), label="Of the instance")
        tags = texts | TagRecords([Keyword("跑男", "综艺")], analyzer=Words) | beam.Map(lambda record: record.tags)
        assert_that(tags, equal_to([["综艺"]]), label="Tags")
    assert instance.added == []
    assert Tagger([Keyword("跑男", "综艺")], analyzer=Words).match("跑男")[0].category == "综艺"


def test_what_cannot_be_an_analyzer_is_named():
    holds_a_lock = Words(threading.Lock())
    for wrong, message in [(dict, "dict .* no tokenize"), (3, "int .* no tokenize"), (holds_a_lock, "Give its class")]:
        with pytest.raises(PipelineError, match=message):
            Tokenize(wrong)
