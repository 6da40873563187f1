"""BuildDictionary and Vectorize, and the steps that the job shares with them."""

import enum
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.core.ptransforms import (
    BatchingFn,
    Composite,
    GatherFn,
    LargeObjectCoder,
    count,
    each_batch,
    type_in_kind,
)
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.exchange.ptransforms import SumByBucket, SumWithinBundles
from beam_pipeline.transforms.exchange.shares import pack, receive
from beam_pipeline.transforms.outputs.singles import DocumentVector
from beam_pipeline.transforms.storage.staging import LastStaged
from beam_pipeline.transforms.vectors.counting import BY_TERM, TermCounter, pruned
from beam_pipeline.transforms.vectors.dictionary import Dictionary, choose_terms
from beam_pipeline.transforms.vectors.recipe import Recipe
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Pruning, Weighting
from beam_pipeline.transforms.vectors.stored import read_recipe
from beam_pipeline.transforms.vectors.terms import TOKEN_LISTS
from beam_pipeline.transforms.vectors.vectorizer import Vectorizer, VectorMetrics

_LIBRARY_BUCKETS = 64

beam.coders.registry.register_coder(Dictionary, LargeObjectCoder)


class BuildDictionary(beam.PTransform):
    """Turns `(id, tokens)` pairs, or batches of them, into one `Dictionary` for each window.

    Only partial counts are shuffled. The arguments are the flags of `vectorize`.
    """

    def __init__(
        self,
        min_support: int = DictionarySettings.min_support,
        *,
        min_df: int = Pruning.min_df,
        max_df_percent: float = Pruning.max_df_percent,
        max_ngram_size: int = DictionarySettings.max_ngram_size,
        min_llr: float = DictionarySettings.min_llr,
    ) -> None:
        super().__init__()
        self._settings = DictionarySettings(min_support, max_ngram_size, min_llr, Pruning(min_df, max_df_percent))

    def expand(self, tokens: beam.PCollection) -> beam.PCollection:
        context = Context(buckets=_LIBRARY_BUCKETS if tokens.windowing.is_default() else 1)
        batches = GatherFn(_checked_pair, _token_batch).applied_to(tokens, pa.RecordBatch)
        return batches | "Set buckets" >> each_batch(context.stamp) | CountTerms(self._settings)


class CountTerms(beam.PTransform):
    """Turns batches of tokens into one `Dictionary` for each window.

    The terms are added up and pruned by bucket, so only those that may be kept have to fit in one worker.
    With windows or a trigger there must be one bucket, since a second grouping would count each firing again.
    """

    def __init__(self, settings: DictionarySettings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        is_windowed = not batches.windowing.is_default()
        partials = batches | SumWithinBundles(partial(TermCounter, self._settings))
        buckets = {"terms": partials} | SumByBucket(BY_TERM)
        shares = buckets | "Prune" >> beam.Map(_pruned_share, self._settings)
        gather = beam.Map(lambda share: [share]) if is_windowed else beam.combiners.ToList()
        choose = beam.Map(_choose_terms, self._settings, is_windowed).with_output_types(Dictionary)
        return shares | "Gather" >> gather | "Choose terms" >> choose


class _Unset(enum.Enum):
    """None cannot stand for an argument that was not given, since it is a value of `norm`."""

    UNSET = enum.auto()

    def __repr__(self) -> str:
        return "..."


class Vectorize(beam.PTransform):
    """Turns `(id, tokens)` into `(id, indices, values)`, and batches into batches of those three columns.

    Args:
        dictionary: What `BuildDictionary` gave, a `Dictionary`, or the folder of an earlier result. It goes to the
            workers as a side input.
        min_df: Leave out terms that are in fewer documents. By default it is as when the dictionary was built.
        max_df_percent: Leave out terms that are in a larger share of the documents. It has the same default.

    The other arguments are the flags of `vectorize`. Those that are not given are as in the earlier result. With no
    such result, they are `tfidf`, no norm and no logarithm. A document with no term of the dictionary gets no vector.
    """

    def __init__(
        self,
        dictionary: beam.PCollection | Dictionary | str | os.PathLike[str],
        *,
        weight: str | _Unset = _Unset.UNSET,
        norm: float | str | _Unset | None = _Unset.UNSET,
        log_normalize: bool | _Unset = _Unset.UNSET,
        min_df: int | None = None,
        max_df_percent: float | None = None,
    ) -> None:
        super().__init__()
        if isinstance(dictionary, str | os.PathLike):
            dictionary = storage.absolute(dictionary)
        elif not isinstance(dictionary, beam.PCollection | Dictionary):
            raise PipelineError(
                f"`dictionary` is what BuildDictionary gives, or a result's folder, not a {type(dictionary).__name__}."
            )
        given = {"min_df": min_df, "max_df_percent": max_df_percent}
        self._pruning: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        Pruning(**self._pruning)  # A wrong value fails here, and not on a worker.
        self._dictionary = dictionary
        chosen = {"weight": weight, "norm": norm, "log_normalize": log_normalize}
        self._weighting = {name: value for name, value in chosen.items() if value is not _Unset.UNSET}
        if not isinstance(dictionary, str):
            _weighting_of(dictionary.recipe if isinstance(dictionary, Dictionary) else None, self._weighting)
        elif not storage.is_remote(dictionary):  # Only the workers need the credentials for a remote one.
            _weighting_of(read_recipe(dictionary), self._weighting)

    def expand(self, tokens: beam.PCollection) -> beam.PCollection:
        output_type = type_in_kind(tokens, Any)  # A tuple's coder would drop the size of a DocumentVector.
        fn = _VectorizeFn(self._pruning, self._weighting, not tokens.windowing.is_default())
        return fn.applied_to(tokens, output_type, self._side_input(tokens))

    def _side_input(self, tokens: beam.PCollection) -> Any:
        if isinstance(self._dictionary, str):
            folder = tokens.pipeline | "Folder" >> beam.Create([self._dictionary], reshuffle=False)
            return AsSingleton(folder | "Load" >> beam.Map(_load).with_output_types(Dictionary))
        return AsSingleton(self._dictionary) if isinstance(self._dictionary, beam.PCollection) else self._dictionary


def _load(folder: str) -> Any:
    return Dictionary.load(folder)


def _weighting_of(recipe: Recipe | None, given: dict[str, Any]) -> Weighting:
    inherited = asdict(recipe.weighting if recipe else Weighting())
    if "norm" in given and str(given["norm"]).lower() == "none":  # The logarithm goes with the norm, its base.
        inherited["log_normalize"] = False
    return Weighting.of(**(inherited | given))


class VectorizedBatches(NamedTuple):
    tf: beam.PCollection
    weighted: beam.PCollection
    metrics: beam.PCollection


class VectorizeBatches(Composite):
    """Vectorizes batches whose context leads to a staged `Vectorizer`. It has no side input."""

    def expand(self, tokens: beam.PCollection) -> VectorizedBatches:
        outputs = tokens | beam.FlatMap(_both_vectors, LastStaged()).with_outputs("tf", "metrics", main="weighted")
        outputs.tf.element_type = outputs.weighted.element_type = pa.RecordBatch
        outputs.metrics.element_type = Any
        return VectorizedBatches(outputs.tf, outputs.weighted, outputs.metrics)


def _both_vectors(batch: Any, staged: Any) -> Iterator[Any]:
    vectorizer = staged.open(Context.of(batch).vectorizer)
    tf, weighted = vectorizer.vectors(batch["tokens"])
    yield TaggedOutput("tf", vectorizer.as_batch(tf, batch))
    yield TaggedOutput("metrics", VectorMetrics(len(weighted.rows), *weighted.unknown))
    yield vectorizer.as_batch(weighted, batch)


class _VectorizeFn(BatchingFn):
    def __init__(self, pruning: dict[str, Any], weighting: dict[str, Any], is_windowed: bool) -> None:
        self._pruning = pruning
        self._weighting = weighting
        self._is_windowed = is_windowed
        self._vectorizer: Vectorizer | None = None

    def vectorizer(self, dictionary: Dictionary) -> Vectorizer:
        if not self._vectorizer or self._vectorizer.dictionary is not dictionary:
            pruning = replace(dictionary.settings.pruning, **self._pruning)
            vectorizer = Vectorizer(dictionary, pruning, _weighting_of(dictionary.recipe, self._weighting))
            if not self._is_windowed:  # A thin window is no mistake, and must not end a stream.
                vectorizer.check_that_terms_are_left()
            self._vectorizer = vectorizer
        return self._vectorizer

    def on_batch(self, batch: pa.RecordBatch, side_input: Any) -> Iterator[Any]:
        vectorizer = self.vectorizer(side_input)
        _, weighted = vectorizer.vectors(batch["tokens"])
        count("unknown_tokens", weighted.unknown.tokens)
        yield vectorizer.as_batch(weighted, batch)

    def prepare(self, element: Any) -> tuple[Any, int]:
        return _checked_pair(element)

    def on_singles(self, held: list[Any], places: list[Any], side_input: Any) -> Iterable[Any]:
        vectorizer = self.vectorizer(side_input)
        _, vectors = vectorizer.vectors(_token_batch(held)["tokens"])
        count("unknown_tokens", vectors.unknown.tokens)
        indices, values = (column.to_pylist() for column in vectors.columns().values())
        for row, *entries in zip(vectors.rows.tolist(), indices, values, strict=True):
            identifier, _ = held[row]
            yield places[row].with_value(DocumentVector.of((identifier, *entries), len(vectorizer.dictionary)))


def _checked_pair(element: Any) -> tuple[Any, int]:
    if not isinstance(element, tuple | list) or len(element) != 2 or isinstance(element[1], str | bytes | None):
        raise PipelineError("Vectors are made from (id, tokens) pairs, whose tokens are a list. Apply Tokenize first.")
    tokens = list(element[1])
    return (element[0], tokens), 2 * len(tokens)


def _token_batch(pairs: list[Any]) -> pa.RecordBatch:
    return pa.record_batch({"tokens": pa.array([tokens for _, tokens in pairs], TOKEN_LISTS)})


def _pruned_share(bucket: Any, settings: DictionarySettings) -> Any:
    context = Context.of(bucket.table)
    ((_, share),) = pack([(context.part, pruned(bucket.table, settings))], context.spill_folder)
    return share


def _choose_terms(shares: Any, settings: DictionarySettings, is_windowed: bool) -> Any:
    return choose_terms(list(map(receive, shares)), settings, may_be_empty=is_windowed)
