"""An earlier result as a dictionary: one that records its settings, one from before that, or Mahout's."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import mask_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.outputs.folder import GENERATOR, SUCCESS, SUMMARY
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.outputs.reading import parts_of
from beam_pipeline.transforms.vectors import stored
from beam_pipeline.transforms.vectors.dictionary import KEYWORDS, Dictionary
from beam_pipeline.transforms.vectors.files import FORMAT_VERSION, NGRAM_COLUMNS, NGRAM_COUNTS, SETTINGS
from beam_pipeline.transforms.vectors.recipe import Recipe, words_fingerprint
from beam_pipeline.transforms.vectors.settings import LONGEST_NGRAM
from beam_pipeline.transforms.vectors.stored import damaged, naming_damage

_MAHOUTS_ANALYZER = "standard"


class _Recorded(NamedTuple):
    recipe: Recipe
    documents: int
    fingerprint: str


def read_recipe(folder: str) -> Recipe:
    """This reads the terms only if the result does not record its settings."""
    summary = _checked_summary(folder)
    recorded = _recorded(folder, summary)
    return recorded.recipe if recorded else _assumed_recipe(folder, summary, stored.read_columns(folder).terms)


def load_dictionary(folder: str) -> Dictionary:
    summary = _checked_summary(folder)
    recorded = _recorded(folder, summary)
    terms, counts, frequencies, scores, documents = stored.read_columns(folder)
    recipe = recorded.recipe if recorded else _assumed_recipe(folder, summary, terms)
    if documents is None:
        documents = recorded.documents if recorded else stored.count_tf_vectors(folder)
    if recipe.dictionary.max_ngram_size == 1:
        scores = counts.astype(np.float64)
    elif recorded:
        counts, scores = (column.to_numpy() for column in stored.read_table(folder, NGRAM_COUNTS, NGRAM_COLUMNS))
    dictionary = Dictionary(terms, counts, frequencies, scores, documents, recipe.dictionary, recipe, folder)

    if recorded and (dictionary.fingerprint != recorded.fingerprint or len(counts) != len(terms)):
        raise damaged(folder, f"its terms or their frequencies are not those that {SETTINGS} was written for")
    if summary and summary.get("terms") != len(terms):
        raise damaged(folder, f"it has {len(terms):,} term(s), and {SUMMARY} says {summary.get('terms')}")
    least_documents = max(frequencies.max(initial=0), 0 if recorded else summary.get("vectors", 0))
    if documents < least_documents or frequencies.min(initial=0) < 0:
        raise damaged(folder, f"its {documents:,} document(s) do not fit its frequencies and vectors")
    return dictionary


def _checked_summary(folder: str) -> dict[str, Any]:
    """Gives our summary of the result, which is empty for Mahout's. It refuses a folder that has no dictionary."""
    advice = "Give the folder that vectorize, or Mahout's seq2sparse, wrote."
    if storage.exists(folder):
        raise PipelineError(f"`dictionary` {folder} is a file. {advice}")
    summary: dict[str, Any] = {}
    if storage.exists(f"{folder}/{SUMMARY}"):
        with naming_damage(folder, SUMMARY):
            summary = dict(json.loads(storage.read_bytes(f"{folder}/{SUMMARY}")))
    if summary.get("generator") != GENERATOR:
        summary = {}
    elif summary.get("job") != "vectorize":
        raise PipelineError(f"{folder} is a result of {summary.get('job')}, which has no dictionary. {advice}")
    elif not storage.exists(f"{folder}/{SUCCESS}"):
        raise PipelineError(f"The dictionary {folder} has no {SUCCESS}, so its run has not finished.")
    if stored.has_dictionary(folder):
        return summary
    if summary:
        raise damaged(folder, "the file of its terms is missing")
    if not storage.file_system(folder).is_folder(folder):
        raise PipelineError(f"There is no dictionary at {folder}: that folder does not exist. {advice}")
    raise PipelineError(f"{folder} holds no dictionary.file-0, dictionary.parquet or dictionary.jsonl. {advice}")


def _recorded(folder: str, summary: dict[str, Any]) -> _Recorded | None:
    if "dictionary_fingerprint" not in summary and not storage.exists(f"{folder}/{SETTINGS}"):
        return None
    with naming_damage(folder, SETTINGS):
        content = json.loads(storage.read_bytes(f"{folder}/{SETTINGS}"))
        version = int(content["format_version"])
        if version <= FORMAT_VERSION:
            recorded = _Recorded(Recipe.from_json(content), int(content["documents"]), content["fingerprint"])
    if version > FORMAT_VERSION:
        raise PipelineError(
            f"The dictionary {folder} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade beam-pipeline."
        )
    if recorded.recipe.keywords and _keywords_fingerprint(folder) != recorded.recipe.keywords:
        raise damaged(folder, f"{KEYWORDS} does not hold the keywords that it was made with")
    return recorded


def _keywords_fingerprint(folder: str) -> str:
    if not storage.exists(f"{folder}/{KEYWORDS}"):
        raise damaged(folder, f"{KEYWORDS} is missing")
    return words_fingerprint(KeywordSource.of(f"{folder}/{KEYWORDS}").snapshot())


def _assumed_recipe(folder: str, summary: dict[str, Any], terms: pa.Array) -> Recipe:
    """Takes what the files show, and for the rest the defaults of the program that wrote them."""
    values: dict[str, Any] = {"max_ngram_size": _ngram_size(folder, terms)}
    if parts_of(folder, TF_VECTORS) and not parts_of(folder, TFIDF_VECTORS):
        values["weight"] = "tf"
    if not summary:
        values["analyzer"] = _MAHOUTS_ANALYZER
    elif summary.get("keywords", {}).get("size"):
        values["keywords"] = _keywords_fingerprint(folder)
    known = values.keys() & {"keywords"}
    return Recipe.of(values, tuple(name for name in Recipe().values() if name not in known))


def _ngram_size(folder: str, terms: pa.Array) -> int:
    """A token may have a space too. But n-grams follow the tokens, so they start where the order starts again."""
    restarts = np.flatnonzero(mask_of(pc.less(terms[1:], terms[: max(len(terms) - 1, 0)])))
    if len(restarts):
        ngrams = terms[restarts[0] + 1 :]
    elif parts_of(folder, "wordcount/ngrams"):
        ngrams = terms
    else:
        return 1
    return min(int(pc.max(pc.count_substring(ngrams, " ")).as_py() or 0) + 1, LONGEST_NGRAM)
