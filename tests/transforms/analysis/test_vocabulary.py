"""jieba learns a large table on demand. That must never show in a token or a tag."""

import random

import pyarrow as pa
import pytest
import rjieba
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import Keyword, Tagger
from beam_pipeline.transforms.analysis import vocabulary
from beam_pipeline.transforms.analysis.chinese import Jieba, JiebaSearch
from beam_pipeline.transforms.analysis.phrases import PhraseJoiner
from beam_pipeline.transforms.analysis.protocol import add_entries
from beam_pipeline.transforms.analysis.vocabulary import Vocabulary
from beam_pipeline.transforms.analysis.word_set import WordFinder, WordSet

# Common characters make words that jieba knows. The last few are rare, or are not Chinese to jieba.
CHARACTERS = "的一是了我不人在他有这中大来上国个到说们为子和你地出道时年鿖々〇𠀀丂"


def made_up(chance, count, longest):
    return ["".join(chance.choices(CHARACTERS, k=chance.randint(1, longest))) for _ in range(count)]


@pytest.fixture
def on_demand(monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_TAUGHT_AT_ONCE", 0)


def test_each_word_gets_the_frequency_that_the_engine_would_give(on_demand):
    chance = random.Random(1)
    common = vocabulary.jiebas_dictionary().sort_by([("frequency", "descending")])["word"][:3000].to_pylist()
    words = made_up(chance, 20_000, 5) + ["".join(chance.sample(common, chance.randint(1, 3))) for _ in range(20_000)]
    earlier = [("中国", 0), ("大道", None), ("人人为我", 9_000_000), ("中国", None), ("我们", 0)]
    lessons = Vocabulary(pa.array(words), earlier)._lessons
    engine = rjieba.Jieba()
    for word, frequency in earlier:
        engine.add_word(word, frequency, None)
    expected = [engine.add_word(word, None, None) for word in lessons.words().to_pylist()]
    assert lessons.frequencies[lessons._ours].tolist() == expected


@pytest.mark.parametrize("kind", [Jieba, JiebaSearch])
def test_the_tokens_are_those_of_an_analyzer_that_knows_every_word(kind, on_demand):
    chance = random.Random(2)
    words, texts, earlier = made_up(chance, 5000, 4), made_up(chance, 3000, 30), [("中国", 0), ("大道", None)]
    eager, lazy = kind(), kind()
    add_entries(eager, earlier + [(word, None) for word in sorted(set(words), key=lambda word: (len(word), word))])
    add_entries(lazy, earlier)
    lazy = Vocabulary(pa.array(words), earlier).load_into(lazy)
    assert type(lazy) is not kind
    assert [lazy.tokenize(text) for text in texts] == [eager.tokenize(text) for text in texts]


def test_tags_do_not_depend_on_the_rows_before_the_batch_or_the_worker(monkeypatch):
    chance = random.Random(3)
    keywords = [Keyword(word, chance.choice("ab")) for word in made_up(chance, 4000, 4)]
    texts = made_up(chance, 2000, 40)
    expected = dict(zip(texts, Tagger(keywords, match="prose").match_many(texts), strict=True))
    assert sum(map(len, expected.values())) > 2000
    monkeypatch.setattr(vocabulary, "MOST_TAUGHT_AT_ONCE", 0)
    chance.shuffle(keywords)
    workers = [Tagger(keywords, match="prose") for _ in range(2)]
    for _ in range(200):
        batch = chance.sample(texts, chance.randint(1, 40))
        assert chance.choice(workers).match_many(batch) == [expected[text] for text in batch]


def test_an_analyzer_of_your_own_gets_every_word_before_its_first_text(on_demand):
    class Own(Jieba):
        def add_word(self, word, frequency):
            added.append((word, frequency))

    added = []
    Tagger([Keyword("奔跑吧兄弟", "x"), Keyword("跑男", "x")], analyzer=Own())
    assert added == [("跑男", None), ("奔跑吧兄弟", None)]


TEXTS = st.text("aB1 跑男é😀", max_size=4)


@given(st.lists(TEXTS.filter(bool), unique=True, max_size=20), st.lists(TEXTS, max_size=6).map("".join))
def test_a_word_set_finds_what_a_plain_search_does(words, text):
    word_set = WordSet(pa.array(words, pa.string()))
    finder = WordFinder(word_set, [True] * len(words))
    assert sorted(word_set[number] for number in finder.new_words_in(text)) == sorted(filter(text.__contains__, words))
    assert finder.new_words_in(text) == []


@given(st.lists(TEXTS, max_size=20), st.lists(TEXTS, max_size=8).map("".join))
def test_phrases_are_the_leftmost_and_longest_that_split_no_run(phrases, text):
    def splits(at):
        pair = text[at - 1 : at + 1] if 0 < at < len(text) else ""
        return pair.isdigit() or (pair.isalpha() and max(pair) < "\u0530")

    lowered = {phrase.lower() for phrase in phrases if len(phrase) > 1}
    expected, at = [], 0
    while at < len(text):
        ends = [end for end in range(at, len(text) + 1) if text[at:end].lower() in lowered and not splits(end)]
        if ends and not splits(at):
            expected.append(text[at : ends[-1]])
        at = ends[-1] if ends and not splits(at) else at + 1
    assert list(PhraseJoiner(pa.array(phrases, pa.string())).tokenize(text, lambda rest: [])) == expected
