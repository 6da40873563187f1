"""BuildDictionary and Vectorize."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.transforms.core.ptransforms import BatchingFn, GatherFn, SumMetrics, type_in_kind
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.vectors.dictionary import Dictionary
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Pruning, Weighting
from beam_pipeline.transforms.vectors.terms import TermCounts
from beam_pipeline.transforms.vectors.vectorizer import Vectorizer

_TOKEN_LISTS = pa.list_(pa.string())


class BuildDictionary(beam.PTransform):
    """Turns `(id, tokens)` pairs, or batches of them, into one `Dictionary` for each window.

    Only partial counts are shuffled. The arguments are the flags of `vectorize`.
    """

    def __init__(
        self,
        min_support: int | DictionarySettings = 2,
        *,
        min_df: int = 1,
        max_df_percent: float = 99,
        max_ngram_size: int = 1,
        min_llr: float = 1.0,
    ) -> None:
        super().__init__()
        if not isinstance(min_support, DictionarySettings):
            min_support = DictionarySettings(min_support, max_ngram_size, min_llr, Pruning(min_df, max_df_percent))
        self._settings = min_support

    def expand(self, tokens: beam.PCollection) -> beam.PCollection:
        is_windowed, add_up = not tokens.windowing.is_default(), beam.CombineGlobally(SumMetrics())
        batches = GatherFn(_checked_pair, _token_batch).applied_to(tokens, pa.RecordBatch)
        counts = batches | "Count terms" >> beam.Map(_count, self._settings)
        totals = counts | "Add up" >> (add_up.without_defaults() if is_windowed else add_up)
        return totals | "Choose terms" >> beam.Map(_choose_terms, self._settings, is_windowed)


class Vectorize(beam.PTransform):
    """Turns `(id, tokens)` into `(id, indices, values)`, and batches into batches of those three columns.

    Args:
        dictionary: What `BuildDictionary` gave, or a `Dictionary`. It goes to the workers as a side input.
        min_df: In place of the one that the dictionary was built with.
        max_df_percent: Likewise.

    The other arguments are the flags of `vectorize`. A document with no term of the dictionary gets no vector.
    """

    def __init__(
        self,
        dictionary: beam.PCollection | Dictionary,
        *,
        weight: str = "tfidf",
        norm: float | str | None = None,
        log_normalize: bool = False,
        min_df: int | None = None,
        max_df_percent: float | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(dictionary, beam.PCollection | Dictionary | AsSingleton):
            raise PipelineError(f"`dictionary` is what BuildDictionary gives, not a {type(dictionary).__name__}.")
        given = {"min_df": min_df, "max_df_percent": max_df_percent}
        self._pruning: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        Pruning(**self._pruning)  # a wrong value fails here, and not on a worker
        self._dictionary, self._weighting = dictionary, Weighting.of(weight, norm, log_normalize)
        self._with_tf = False

    def with_tf(self) -> Self:
        """For a job, on batches: it gives `(tf vectors, weighted vectors)`, and looks each term up only once."""
        self._with_tf = True
        return self

    def expand(self, tokens: beam.PCollection) -> Any:
        side = AsSingleton(self._dictionary) if isinstance(self._dictionary, beam.PCollection) else self._dictionary
        fn = _VectorizeFn(self._pruning, self._weighting, self._with_tf, not tokens.windowing.is_default())
        if not self._with_tf:
            return fn.applied_to(tokens, type_in_kind(tokens, tuple[Any, list[int], list[float]]), side)
        both = tokens | beam.ParDo(fn, side).with_outputs("tf", main="weighted")
        both.tf.element_type = both.weighted.element_type = pa.RecordBatch
        return both.tf, both.weighted


class _VectorizeFn(BatchingFn):
    def __init__(self, pruning: dict[str, Any], weighting: Weighting, with_tf: bool, is_windowed: bool) -> None:
        self._pruning, self._weighting, self._with_tf, self._is_windowed = pruning, weighting, with_tf, is_windowed
        self._built: tuple[Dictionary, Vectorizer] | None = None

    def _vectorizer(self, dictionary: Dictionary) -> Vectorizer:
        if not self._built or self._built[0] is not dictionary:
            vectorizer = Vectorizer(dictionary, replace(dictionary.settings.pruning, **self._pruning), self._weighting)
            if not self._is_windowed:  # a thin window is no mistake, and must not end a stream
                vectorizer.check_that_terms_are_left()
            self._built = dictionary, vectorizer
        return self._built[1]

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[Any]:
        vectorizer = self._vectorizer(side_input)
        tf, weighted = vectorizer.vectors(batch["tokens"].cast(_TOKEN_LISTS))
        if self._with_tf:
            yield TaggedOutput("tf", vectorizer.as_batch(tf, batch))
        yield vectorizer.as_batch(weighted, batch)

    def prepare(self, element: Any) -> tuple[Any, int]:
        return _checked_pair(element)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterable[Any]:
        _, vectors = self._vectorizer(side_input).vectors(_token_batch(held)["tokens"])
        indices, values = (column.to_pylist() for column in vectors.columns().values())
        for row, *entries in zip(vectors.rows.tolist(), indices, values, strict=True):
            yield places[row].with_value((held[row][0], *entries))


def _checked_pair(element: Any) -> tuple[Any, int]:
    if not isinstance(element, tuple | list) or len(element) != 2 or isinstance(element[1], str | bytes | None):
        raise PipelineError("Vectors are made from (id, tokens) pairs, whose tokens are a list. Apply Tokenize first.")
    tokens = list(element[1])
    return (element[0], tokens), 2 * len(tokens)


def _token_batch(pairs: list[Any]) -> pa.RecordBatch:
    return pa.record_batch({"tokens": pa.array([tokens for _, tokens in pairs], _TOKEN_LISTS)})


def _count(batch: Any, settings: DictionarySettings) -> Any:
    return TermCounts.of(batch["tokens"].cast(_TOKEN_LISTS), settings.min_support, settings.max_ngram_size)


def _choose_terms(totals: Any, settings: DictionarySettings, is_windowed: bool) -> Any:
    return Dictionary.of(totals[TermCounts], settings, may_be_empty=is_windowed)
