"""Tokenize, and the step that the jobs share with it."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.transforms.analysis.protocol import AnalyzerChoice
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords, Tokenizer, WordList, tokenizer_settings
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.core.batches import slices_of
from beam_pipeline.transforms.core.ptransforms import BatchingFn, LargeObjectCoder, type_in_kind
from beam_pipeline.transforms.keywords.files import TableEncoding
from beam_pipeline.transforms.keywords.providers import KeywordProvider, StagedKeywords, ToolCache
from beam_pipeline.transforms.keywords.ptransforms import Keywords, as_side_input, as_tables, checked
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.records.model import column_of, record_fields, text_array

# Tokens take up to three times the room of their text in a batch, and twenty times as Python's strings.
_BYTES_AT_A_TIME = 2 * limits.MIB

beam.coders.registry.register_coder(KeywordWords, LargeObjectCoder)


class Tokenize(beam.PTransform):
    """Turns `(id, text)` pairs or `Record`s into `(id, tokens)`, and batches into batches of `id` and `tokens`.

    Args:
        analyzer: A name, `module:Class` or a class, which each worker builds in `DoFn.setup()`. An instance is
            pickled, and each worker gets a copy.
        keywords: A PCollection, a list, a path or a MongoDB address. They join the analyzer's dictionary.
        user_dict: A path, or a list of lines, in jieba's format.
        stop_words: A path, or a list of tokens to drop.
        encoding: That of the files of `user_dict`, `stop_words` and `keywords`.
        settings: The command line's other flags for analysis, such as `lowercase` and `fold`.
    """

    def __init__(
        self,
        analyzer: AnalyzerChoice = TokenizerSettings.analyzer,
        *,
        keywords: Keywords = (),
        user_dict: WordList | None = None,
        stop_words: WordList | None = None,
        encoding: str = "utf-8",
        **settings: Any,
    ) -> None:
        super().__init__()
        self._settings = tokenizer_settings(
            user_dict, stop_words, TableEncoding.of(None, encoding), analyzer=analyzer, **settings
        )
        self._keywords = checked(keywords, encoding)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        if isinstance(self._keywords, KeywordTable) and not len(self._keywords):
            provider = KeywordProvider()
            # A real side input would start a new stage for nothing.
            side_input = KeywordWords(self._keywords, self._settings)
        else:
            words = as_tables(self._keywords, documents.pipeline) | PrepareWords(self._settings)
            provider, side_input = as_side_input(words, documents)
        output_type = type_in_kind(documents, tuple[Any, list[str]])
        return TokenizeFn(self._settings, provider).applied_to(documents, output_type, side_input)


class PrepareWords(beam.PTransform):
    """Turns each `KeywordTable` into `KeywordWords`."""

    def __init__(self, settings: TokenizerSettings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.Map(_words_of, self._settings).with_output_types(KeywordWords)


def _words_of(keywords: Any, settings: TokenizerSettings) -> Any:
    return keywords if isinstance(keywords, KeywordWords) else KeywordWords(keywords, settings)


class TokenizeBatches(beam.PTransform):
    """Tokenizes the batches of `ReadBatches`, whose context leads to the staged `KeywordWords`."""

    def __init__(self, settings: TokenizerSettings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return TokenizeFn(self._settings, StagedKeywords()).applied_to(batches, pa.RecordBatch)


class TokenizeFn(BatchingFn):
    """Does the work of both transforms above."""

    def __init__(self, settings: TokenizerSettings, provider: KeywordProvider) -> None:
        self._settings = settings
        self._provider = provider

    def setup(self) -> None:
        self._tokenizers = ToolCache(self._provider, partial(Tokenizer, self._settings), self._with_keywords)

    def _with_keywords(self, keywords: Any, tokenizer: Tokenizer) -> Tokenizer:
        tokenizer.add_keywords(_words_of(keywords, self._settings))
        return tokenizer

    def start_bundle(self) -> None:
        super().start_bundle()
        self._tokenizers.start_bundle()

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[pa.RecordBatch]:
        tokenizer = self._tokenizers.current(side_input, batch)
        names = batch.schema.names
        for part in slices_of(batch, _BYTES_AT_A_TIME):
            ids = part["id"] if "id" in names else pa.nulls(len(part), pa.string())
            if "tokens" in names and "text" not in names:
                tokens = tokenizer.filtered(part["tokens"])
            else:
                tokens = tokenizer.tokenize(ids, text_array(column_of(part, "text")).to_pylist())
            yield pa.record_batch({"id": ids, "tokens": tokens}, metadata=part.schema.metadata)

    def prepare(self, element: Any) -> tuple[Any, int]:
        fields = record_fields(element)
        return fields, len(fields[0])

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterable[Any]:
        texts, _, ids, _ = zip(*held, strict=True)
        tokens = self._tokenizers.current(side_input).tokenize(ids, texts).to_pylist()
        return (place.with_value(pair) for place, pair in zip(places, zip(ids, tokens, strict=True), strict=True))
