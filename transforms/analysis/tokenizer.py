"""An analyzer, its dictionary, and the filters after it."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.analysis.folding import fold_text, fold_words, with_whole_words
from beam_pipeline.transforms.analysis.phrases import PhraseJoiner
from beam_pipeline.transforms.analysis.protocol import Entry, add_entries
from beam_pipeline.transforms.analysis.registry import build_analyzer, name_of, resolve_analyzer
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.vocabulary import Vocabulary
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets, lists_of, mask_of, offsets_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.files import TableEncoding, decoded_table, notes_on_encoding
from beam_pipeline.transforms.keywords.table import KeywordTable

WordList = str | os.PathLike[str] | Iterable[str]

# A line is a word, a frequency and a part of speech. After a Latin word and a space, the last word of a phrase such as
# `breaking bad` could pass for the third, so only jieba's usual tags count as that.
_ENTRY = re.compile(
    r"(.+?)(?:[ \t]+([0-9]+)(?:[ \t]+[a-z]+)?|(?<![ -\u052f])[ \t]+[a-z]+| *\t[ \t]*[a-z]+| +(?:n[rstzwx]?|vn?|eng))?"
)
_CHINESE_WORD = "^[\u4e00-\u9fd5]+$"
_NUMBER = r"^\PL*\pN\PL*$"  # It has a digit and no letter, as 3.5, 50% and 2026-10-01 do.
_UNKNOWN_ENCODING = TableEncoding()
_TOKEN_LISTS = pa.list_(pa.string())


def tokenizer_settings(
    user_dict: WordList | None = None,
    stop_words: WordList | None = None,
    encoding: TableEncoding = _UNKNOWN_ENCODING,
    **settings: Any,
) -> TokenizerSettings:
    """Reads the word lists, and checks the other settings, which are those of `TokenizerSettings`."""
    matches = filter(None, map(_ENTRY.fullmatch, _lines(user_dict or (), encoding)))
    entries = tuple((entry[1], int(entry[2]) if entry[2] else None) for entry in matches)
    checked = TokenizerSettings(entries=entries, stop_words=_lines(stop_words or (), encoding), **settings)
    resolve_analyzer(checked.analyzer)
    return checked


def _as_in_texts(settings: TokenizerSettings, words: pa.Array | Sequence[str]) -> pa.Array:
    """Spells the words of a list as the analyzer will meet them."""
    column = words if isinstance(words, pa.Array) else pa.array(words, pa.string())
    return fold_words(column) if settings.fold else column


def _lines(words: WordList, known: TableEncoding) -> tuple[str, ...]:
    if isinstance(words, str | os.PathLike):
        path = storage.absolute(words)
        if not storage.exists(path):
            raise PipelineError(f"There is no word list at {path}.")
        text, encoding = decoded_table(storage.read_bytes(path), path, known)
        for note in notes_on_encoding(path, encoding):
            notices.tell(f"Note: {note}")
        words = text.splitlines()
    return tuple(filter(None, map(str.strip, words)))


class KeywordWords:
    """A keyword table in the form that tokenizers need. It is built once, for all of them."""

    def __init__(self, table: KeywordTable, settings: TokenizerSettings) -> None:
        self.table = table
        self.fingerprint = table.fingerprint
        self.edition = table.edition
        self.keywords = keywords = _as_in_texts(settings, table.column("keyword"))
        self.is_chinese = _are_chinese(keywords)
        self.vocabulary = Vocabulary(keywords.filter(self.is_chinese), _chinese_entries(settings))

    @property
    def nbytes(self) -> int:
        """This is an estimate, for Beam's counters."""
        return self.table.nbytes


def _are_chinese(words: pa.Array) -> Array:
    return mask_of(pc.match_substring_regex(words, _CHINESE_WORD))


def _chinese_entries(settings: TokenizerSettings) -> list[Entry]:
    words = _as_in_texts(settings, [word for word, _ in settings.entries])
    entries = zip(words.to_pylist(), (frequency for _, frequency in settings.entries), strict=True)
    return list(compress(entries, _are_chinese(words)))


class Tokenizer:
    """Chinese words go to the analyzer's dictionary if it has one. The other words become phrases."""

    def __init__(self, settings: TokenizerSettings) -> None:
        self._settings = settings
        self._analyzer = build_analyzer(settings.analyzer)
        self._has_dictionary = hasattr(self._analyzer, "add_word")
        self._takes_phrases = getattr(self._analyzer, "takes_phrases", True)
        self._joins_letters = settings.fold and getattr(self._analyzer, "splits_alphabets", False)
        self._stop_words = pc.utf8_lower(_as_in_texts(settings, settings.stop_words))
        self._phrase_list = pa.array([], pa.string())
        self._phrases: PhraseJoiner | None = None
        add_entries(self._analyzer, _chinese_entries(settings))
        words = _as_in_texts(settings, [word for word, frequency in settings.entries if frequency != 0])
        self._add_phrases(words, _are_chinese(words))

    def add_keywords(self, keywords: KeywordWords) -> None:
        self._analyzer = keywords.vocabulary.load_into(self._analyzer)
        self._add_phrases(keywords.keywords, keywords.is_chinese)

    def _add_phrases(self, words: pa.Array, is_chinese: Array) -> None:
        is_phrase = ~mask_of(pc.ascii_is_alnum(words)) & ~(is_chinese & self._has_dictionary)
        if self._takes_phrases and is_phrase.any():
            self._phrase_list = pa.concat_arrays([self._phrase_list, words.filter(is_phrase)])
            self._phrases = PhraseJoiner(self._phrase_list)

    def tokenize(self, ids: Sequence[object], texts: Sequence[str]) -> pa.Array:
        """Gives a list of tokens for each text. The ids serve only to name a document that fails."""
        cut = partial(with_whole_words, self._analyzer.tokenize) if self._joins_letters else self._analyzer.tokenize
        token_lists = []
        try:
            for text in map(fold_text, texts) if self._settings.fold else texts:
                tokens = self._phrases.tokenize(text, cut) if self._phrases else cut(text)
                if isinstance(tokens, str):
                    raise TypeError("tokenize() must give a list of strings, not one string")
                token_lists.append(tokens if isinstance(tokens, list) else list(tokens))
            lists = pa.array(token_lists, _TOKEN_LISTS)
        except Exception as error:
            where = (
                f"the document {str(ids[len(token_lists)])!r}" if len(token_lists) < len(texts) else "giving strings"
            )
            raise PipelineError(
                f"The analyzer {name_of(self._settings.analyzer)} failed on {where}: {error!r}"
            ) from error
        emits_punctuation = getattr(self._analyzer, "emits_punctuation", False)
        return self._filtered(lists, emits_punctuation and not self._settings.keep_punctuation)

    def filtered(self, lists: pa.Array) -> pa.Array:
        """Applies the settings to tokens that are cut already."""
        if self._settings.fold:
            lengths = lists.value_lengths().fill_null(0).to_numpy()
            lists = lists_of(lengths, fold_words(lists.flatten().fill_null("")))
        return self._filtered(lists, drops_punctuation=False)

    def _filtered(self, lists: pa.Array, drops_punctuation: bool) -> pa.Array:
        """Drops empty tokens and those that the settings name. It may put the rest in lower case."""
        tokens = lists.flatten()
        keep = np.diff(bytes_and_offsets(tokens)[1]) > 0
        if drops_punctuation:
            doubtful = np.flatnonzero(~mask_of(pc.utf8_is_alnum(tokens)))
            encoded = tokens.take(doubtful).fill_null("").dictionary_encode()
            has_letter = np.array([any(map(str.isalnum, token)) for token in encoded.dictionary.to_pylist()], bool)
            keep[doubtful] = has_letter[encoded.indices.to_numpy()]
        if self._settings.min_token_length > 1:
            keep &= pc.utf8_length(tokens).fill_null(0).to_numpy() >= self._settings.min_token_length
        if self._settings.drop_numbers:
            keep &= ~mask_of(pc.match_substring_regex(tokens, _NUMBER))
        if self._settings.lowercase:
            tokens = pc.utf8_lower(tokens)
        if len(self._stop_words):
            keep &= ~mask_of(pc.is_in(pc.utf8_lower(tokens), self._stop_words))
        old_offsets = lists.offsets.to_numpy() - lists.offsets[0].as_py()
        new_offsets = offsets_of(keep)[old_offsets]
        return lists_of(np.diff(new_offsets), tokens.filter(keep))


@dataclass
class TokenMetrics:
    tokens: int = 0

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "TokenMetrics":
        return cls(len(batch["tokens"].flatten()))

    def add(self, other: "TokenMetrics") -> None:
        self.tokens += other.tokens
