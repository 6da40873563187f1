"""Reading an earlier result's dictionary: one that records its settings, one that does not, or Mahout's."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.arrays import Array, Spans, bytes_and_offsets, flat, mask_of
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.source import KeywordSource
from beam_pipeline.transforms.outputs.folder import KEYWORDS, SUCCESS, SUMMARY, TOKEN_SETTINGS, json_bytes
from beam_pipeline.transforms.outputs.parts import TF_VECTORS, TFIDF_VECTORS
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.varint import WRONG_SIZE, DamageError
from beam_pipeline.transforms.sequencefile.writables import java_class_of
from beam_pipeline.transforms.storage.parts import batches_in, parts_of
from beam_pipeline.transforms.vectors.recipe import Recipe, words_fingerprint
from beam_pipeline.transforms.vectors.settings import LONGEST_NGRAM

SETTINGS = "dictionary-settings.json"
SETTINGS_VERSION = 1  # Of that file.
# Mahout's files lack an n-gram's count, and the table lacks its score. This lets a result in one format give the other.
NGRAM_COUNTS = "ngram-counts.parquet"
NGRAM_COLUMNS = pa.schema({"count": pa.int64(), "score": pa.float64()})
_MAHOUTS_ANALYZER = "standard"
KEY_OF_DOCUMENT_COUNT = -1
TABLES = ("dictionary.parquet", "dictionary.jsonl")
_TABLE_COLUMNS = pa.schema({"term": pa.string(), "id": pa.int64(), "count": pa.int64(), "df": pa.int64()})
_NUMBER_LAYOUTS = {"Int": ">i4", "Long": ">i8", "Double": ">f8"}
_CHUNK = re.compile(r".*\.file-\d+")


class TermColumns(NamedTuple):
    """They are in the order of the ids. A count or a score that the files do not hold is 0."""

    terms: pa.Array
    counts: Array
    document_frequencies: Array
    scores: Array
    documents: int | None  # A table does not hold N.


class _Recorded(NamedTuple):
    recipe: Recipe
    documents: int
    fingerprint: str


def read_recipe(folder: str) -> Recipe:
    """This reads the terms only if the result does not record its settings."""
    summary = _checked_summary(folder)
    recorded = _recorded(folder, summary)
    return recorded.recipe if recorded else _assumed_recipe(folder, summary, read_columns(folder).terms)


def analysis_bytes(recipe: Recipe) -> bytes:
    """Gives the file in which `tokenize` records how it made its tokens."""
    return json_bytes({"format_version": SETTINGS_VERSION, "assumed": [], "settings": recipe.analysis()})


def recipe_of_tokens(folder: str) -> Recipe | None:
    """Gives the settings that made the `tokenized-documents` of a result, if it records them."""
    for name in (TOKEN_SETTINGS, SETTINGS):
        if storage.exists(f"{folder}/{name}"):
            with naming_damage(folder, name):
                return Recipe.from_json(json.loads(storage.read_bytes(f"{folder}/{name}")))
    return None


def read_dictionary(folder: str) -> tuple[TermColumns, int, Recipe, str | None]:
    """Gives the terms, the number of documents, the settings, and the fingerprint if the result records one."""
    summary = _checked_summary(folder)
    recorded = _recorded(folder, summary)
    terms, counts, frequencies, scores, documents = read_columns(folder)
    recipe = recorded.recipe if recorded else _assumed_recipe(folder, summary, terms)
    if documents is None:
        documents = recorded.documents if recorded else count_tf_vectors(folder)
    if recipe.dictionary.max_ngram_size == 1:
        scores = counts.astype(np.float64)
    elif recorded:
        counts, scores = (column.to_numpy() for column in read_table(folder, NGRAM_COUNTS, NGRAM_COLUMNS))

    if summary and summary.get("terms") != len(terms):
        raise damaged(folder, f"it has {len(terms):,} term(s), and {SUMMARY} says {summary.get('terms')}")
    least_documents = max(frequencies.max(initial=0), 0 if recorded else summary.get("vectors", 0))
    if documents < least_documents or frequencies.min(initial=0) < 0:
        raise damaged(folder, f"its {documents:,} document(s) do not fit its frequencies and vectors")
    return (
        TermColumns(terms, counts, frequencies, scores, documents),
        documents,
        recipe,
        recorded.fingerprint if recorded else None,
    )


def _checked_summary(folder: str) -> dict[str, Any]:
    """Gives our summary of the result, which is empty for Mahout's. It refuses a folder that has no dictionary."""
    advice = "Give the folder that vectorize, or Mahout's seq2sparse, wrote."
    if storage.exists(folder):
        raise PipelineError(f"`dictionary` {folder} is a file. {advice}")
    with naming_damage(folder, SUMMARY):
        result = Result.find(folder)
    if result and result.job != "vectorize":
        raise PipelineError(f"{folder} is a result of {result.job}, which has no dictionary. {advice}")
    if result and not result.is_finished:
        raise PipelineError(f"The dictionary {folder} has no {SUCCESS}, so its run has not finished.")
    summary = result.summary if result else {}
    if has_dictionary(folder):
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
        if version <= SETTINGS_VERSION:
            recorded = _Recorded(Recipe.from_json(content), int(content["documents"]), content["fingerprint"])
    if version > SETTINGS_VERSION:
        raise PipelineError(
            f"The dictionary {folder} has format version {version}, and this release reads up to {SETTINGS_VERSION}. "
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


def damaged(folder: str, fault: str) -> PipelineError:
    return PipelineError(f"The dictionary {folder} is damaged: {fault}. Restore it, or run vectorize again.")


@contextlib.contextmanager
def naming_damage(folder: str, name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise damaged(folder, f"{name} is missing") from None
    except PermissionError:
        raise
    except (ValueError, KeyError, TypeError, OSError, DamageError, pa.ArrowException) as error:
        detail = f"it lacks {error}" if type(error) is KeyError else str(error).partition("\n")[0].rstrip(".")
        raise damaged(folder, f"{name} cannot be read ({detail})") from error


def has_dictionary(folder: str) -> bool:
    return any(storage.exists(f"{folder}/{name}") for name in (*TABLES, "dictionary.file-0"))


def read_columns(folder: str) -> TermColumns:
    for name in TABLES:
        if storage.exists(f"{folder}/{name}"):
            return _from_table(folder, name)
    return _from_sequence_files(folder)


def read_table(folder: str, name: str, schema: pa.Schema) -> pa.Table:
    with naming_damage(folder, name):
        table = pa.Table.from_batches(batches_in(f"{folder}/{name}", schema), schema)
        if any(column.null_count for column in table.columns):
            raise ValueError(f"a row lacks one of {', '.join(schema.names)}")
    return table


def count_tf_vectors(folder: str) -> int:
    """Gives the N of a result in Parquet or JSON Lines. Each document that has a term has a TF vector."""
    parts = parts_of(folder, TF_VECTORS)
    if not parts:
        raise damaged(folder, f"{TF_VECTORS}/ is missing, and only that tells the number of documents")
    total = 0
    for path in parts:
        with naming_damage(folder, path[len(folder) + 1 :]):
            total += sum(map(len, batches_in(path, pa.schema({"id": pa.string()}))))
    return total


def is_phrase(terms: pa.Array) -> Array:
    return mask_of(pc.match_substring(terms, " "))


def _from_table(folder: str, name: str) -> TermColumns:
    table = read_table(folder, name, _TABLE_COLUMNS)
    table = table.take(_order_of(table["id"].to_numpy(), folder))
    terms = flat(table["term"])
    counts = table["count"].to_numpy()
    return TermColumns(terms, counts, table["df"].to_numpy(), np.where(is_phrase(terms), 0.0, counts), None)


def _from_sequence_files(folder: str) -> TermColumns:
    terms, ids = _pairs(folder, _chunks_of(folder, "dictionary"), "Text", "Int")
    terms = terms.take(_order_of(ids.to_numpy(), folder))
    frequencies, documents = _document_frequencies(folder, len(terms))
    if ngram_parts := parts_of(folder, "wordcount/ngrams"):
        scores = _by_term(terms, *_pairs(folder, ngram_parts, "Text", "Double"))
        counts = np.where(is_phrase(terms), 0, scores).astype(np.int64)
    else:
        parts = [path for path in parts_of(folder, "wordcount") if path.split("/")[-2] == "wordcount"]
        counts = _by_term(terms, *_pairs(folder, parts, "Text", "Long"))
        scores = counts.astype(np.float64)
    return TermColumns(terms, counts, frequencies, scores, documents)


def _document_frequencies(folder: str, terms: int) -> tuple[Array, int]:
    parts = parts_of(folder, "df-count")
    if not parts:
        raise damaged(folder, "df-count/ is missing")
    ids, values = (column.to_numpy() for column in _pairs(folder, parts, "Int", "Long"))
    is_term = ids != KEY_OF_DOCUMENT_COUNT
    if np.count_nonzero(~is_term) != 1:
        raise damaged(folder, "df-count/ does not hold the number of documents once, under the key -1")
    if ids.max() >= terms or ids.min() < KEY_OF_DOCUMENT_COUNT:
        raise damaged(folder, f"df-count/ has ids beyond the {terms:,} term(s) of the dictionary's files")
    frequencies = np.zeros(terms, np.int64)
    frequencies[ids[is_term]] = values[is_term]
    counted = np.count_nonzero(frequencies)
    # Mahout skips documents that repeat an id, so a term may have no df. Its copy of them then lacks that term too.
    if counted < terms and counted != len(_pairs(folder, _chunks_of(folder, "frequency"), "Int", "Long")[0]):
        raise damaged(folder, f"df-count/ lacks {terms - counted:,} of the {terms:,} term(s)")
    return frequencies, int(values[~is_term][0])


def _chunks_of(folder: str, name: str) -> list[str]:
    matches = storage.file_system(folder).glob(folder, f"{name}.file-*")
    return sorted(match.path for match in matches if _CHUNK.fullmatch(match.path))


def _order_of(ids: Array, folder: str) -> Array:
    order = np.argsort(ids, kind="stable")
    if not np.array_equal(ids.take(order), np.arange(len(ids))):
        raise damaged(folder, "some of its ids are missing or repeated")
    return order


def _by_term(terms: pa.Array, keys: pa.Array, values: pa.Array) -> Array:
    in_order: Array = (values if keys.equals(terms) else values.take(pc.index_in(terms, keys)).fill_null(0)).to_numpy()
    return in_order


def _pairs(folder: str, paths: Sequence[str], key_kind: str, value_kind: str) -> tuple[pa.Array, pa.Array]:
    """Gives the keys and the values of SequenceFiles. A kind is the short name of a Writable."""
    keys, values = ([_empty_column(kind)] for kind in (key_kind, value_kind))
    for path in paths:
        with naming_damage(folder, path[len(folder) + 1 :]), storage.open_file(path) as stream:
            reader = SequenceFileReader(stream, "it")
            if (reader.header.key_class, reader.header.value_class) != tuple(
                map(java_class_of, (key_kind, value_kind))
            ):
                raise ValueError(f"its records are not {key_kind} and {value_kind}")
            for chunk in reader.chunks():
                keys.append(_column(reader, chunk.keys, key_kind, chunk.positions))
                values.append(_column(reader, chunk.values, value_kind, chunk.positions))
    return pa.concat_arrays(keys), pa.concat_arrays(values)


def _empty_column(kind: str) -> pa.Array:
    return pa.array([], {"Text": pa.string(), "Double": pa.float64()}.get(kind, pa.int64()))


def _column(reader: SequenceFileReader, serialized: Spans, kind: str, positions: Array) -> pa.Array:
    if kind == "Text":
        return reader.contents(serialized, java_class_of(kind), positions).binary().cast(pa.string())
    layout = np.dtype(_NUMBER_LAYOUTS[kind])
    if (serialized.ends - serialized.starts != layout.itemsize).any():
        raise DamageError(WRONG_SIZE)
    numbers = bytes_and_offsets(serialized.binary())[0].view(layout)
    return pa.array(numbers.astype(np.float64 if kind == "Double" else np.int64))
