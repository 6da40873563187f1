import io
import json
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import BuildDictionary, Vector, Vectorize
from beam_pipeline.transforms.core.batches import Context
from beam_pipeline.transforms.exchange.shares import add_up_bucket, send
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.sequencefile.vectors import decode_vector, encode_vectors
from beam_pipeline.transforms.vectors import files, terms
from beam_pipeline.transforms.vectors.counting import BY_TERM, TermCounter, pruned
from beam_pipeline.transforms.vectors.dictionary import choose_terms
from beam_pipeline.transforms.vectors.settings import DictionarySettings
from beam_pipeline.transforms.vectors.terms import TOKEN_LISTS, TermIds
from beam_pipeline.transforms.vectors.vectorizer import VECTOR_COLUMNS
from tests.support.running import cli, error_of, files_in, rows, summary, write
from tests.transforms.sequencefile.test_sequencefile import pairs_in, written

DOCUMENT = st.lists(st.sampled_from([*"abcdefgh", "剧", "😀", "\uff5e"]), max_size=4)
JSONL = ("vectorize", "--output_format=jsonl")


def dictionary_of(parts, settings, buckets):
    """Each part of the corpus is a bundle of two batches."""
    pieces = {}
    for part in parts:
        counter = TermCounter(settings)
        for documents in (part[::2], part[1::2]):
            counter.add(pa.record_batch({"tokens": pa.array(documents, TOKEN_LISTS)}))
        for sums in counter.finish():
            for bucket, piece in send(Context(buckets=buckets).stamp(sums), BY_TERM.key):
                pieces.setdefault(bucket, []).append(piece)
    sums = [pruned(add_up_bucket(*bucket, BY_TERM), settings) for bucket in pieces.items()]
    return choose_terms(sums, settings, may_be_empty=True)


@given(st.lists(st.lists(DOCUMENT, max_size=5), max_size=5), st.integers(1, 4), st.integers(1, 3))
def test_counts_do_not_depend_on_how_the_corpus_is_split(parts, min_support, ngram_size):
    dictionary = dictionary_of(parts, DictionarySettings(min_support, ngram_size), buckets=3)
    documents = [document for part in parts for document in part]
    counts = Counter(token for document in documents for token in document)
    kept = sorted((token for token in counts if counts[token] >= min_support), key=str.encode)
    assert dictionary.to_arrow().to_pylist()[: len(kept)] == [
        {"term": term, "id": index, "count": counts[term], "df": sum(term in document for document in documents)}
        for index, term in enumerate(kept)
    ]
    assert dictionary.documents == sum(bool(set(kept) & set(document)) for document in documents)


@given(st.lists(DOCUMENT, max_size=12), st.integers(1, 3))
def test_ngrams_and_their_scores_do_not_depend_on_the_buckets(documents, min_support):
    settings = DictionarySettings(min_support, max_ngram_size=3, min_llr=0.5)
    whole = dictionary_of([documents], settings, buckets=1)
    apart = dictionary_of([[document] for document in documents], settings, buckets=7)
    assert apart.to_arrow() == whole.to_arrow()
    assert apart.scores.tolist() == whole.scores.tolist()


def test_terms_that_share_a_hash_keep_their_own_ids(monkeypatch):
    monkeypatch.setattr(terms, "string_hashes", lambda strings: np.zeros(len(strings), np.uint64))
    assert TermIds(pa.array(["a", "b", "c"])).of(pa.array(["c", "d", "a", "c"])).tolist() == [2, -1, 0, 2]


@given(st.text(), st.dictionaries(st.integers(0, 2**31 - 2), st.floats(allow_nan=False)), st.booleans())
def test_a_vector_survives_its_encoding(name, entries, sequential):
    indices = sorted(entries)
    row = {"id": name, "indices": indices, "values": [entries[index] for index in indices]}
    batch = pa.RecordBatch.from_pylist([row, row], pa.schema(VECTOR_COLUMNS)).slice(1)
    (data,) = encode_vectors(batch, 2**31 - 1, True, sequential)
    assert decode_vector(data) == Vector(2**31 - 1, indices, row["values"], name)


def test_the_library_keeps_equal_ids_apart_and_has_a_dictionary_for_each_window():
    documents = [(0, (1, ["a", "a", "b"])), (1, (1, ["b", "c"])), (2, (2, ["d"])), (70, (3, ["z", "z"]))]
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        tokens = (
            pipeline | beam.Create(documents) | beam.MapTuple(lambda at, one: beam.window.TimestampedValue(one, at))
        )
        whole = tokens | Vectorize(tokens | BuildDictionary(), weight="tf")
        assert_that(whole, equal_to([(1, [0, 1], [2, 1]), (1, [1], [1]), (3, [2], [2])]))
        windowed = tokens | beam.WindowInto(beam.window.FixedWindows(60))
        dictionaries = windowed | "Dictionaries" >> BuildDictionary(max_df_percent=100)
        apart = windowed | "Apart" >> Vectorize(dictionaries, weight="tf", norm="inf")
        assert_that(apart, equal_to([(1, [0, 1], [1, 0.5]), (1, [1], [1]), (3, [0], [1])]), "apart")


@pytest.mark.parametrize("kind", ["sequencefile", "jsonl", "parquet"])
def test_tokenized_documents_give_the_vectors_of_their_documents_with_any_workers(here, kind):
    texts = (f"我看Running Man第{n % 97}期" if n % 3 else f"太阳的后裔 only{n}" for n in range(40_000))
    write("a.jsonl", "".join(json.dumps({"id": "same", "text": text}) + "\n" for text in texts))
    documents = ("--input=a.jsonl", "--id_field=id", "--keywords=k.tsv")
    cli("tokenize", *documents, "--output=tokens", f"--output_format={kind}", "--direct_num_workers=1")
    cli(*JSONL, *documents, "--output=whole", "--direct_num_workers=1")
    cli(*JSONL, "--input=tokens/tokenized-documents", "--output=out", "--direct_num_workers=2")
    assert "Running Man" in Path("out/dictionary.jsonl").read_text(encoding="utf-8")
    assert rows("tfidf-vectors") == rows("tfidf-vectors", "whole")
    assert summary()["vectors"] == 40_000


def test_a_whole_result_stands_for_its_tokens_and_flags_that_cannot_change_them_are_named(here):
    write("a.txt", "苹果 香蕉\n苹果 橘子\n香蕉\n")
    cli("tokenize", "--input=a.txt", "--output=tokens")
    cli(*JSONL, "--input=tokens", "--output=out", "--analyzer=standard", "--keywords=k.tsv")
    assert summary()["terms"] == 2
    assert summary()["notes"][0].endswith("no effect on it: --analyzer, --keywords.")


def test_overwriting_leaves_nothing_of_another_layout_and_empty_documents_are_told(here):
    write("a.txt", "a b c\na b\nc a b\nd\nc c\n")
    command = ("vectorize", "--input=a.txt", "--analyzer=whitespace", "--output=out", "--overwrite")
    assert "1 document(s) were dropped as empty" in cli(*command, "--max_ngram_size=2").stdout
    cli(*command, "--weight=tf", "--output_format=parquet")
    kinds = {name.split("/")[0] for name in files_in("out")}
    dictionary = {"dictionary.parquet", "dictionary-settings.json"}
    assert kinds == {"_SUCCESS", "summary.json", "rejects", *dictionary, "tf-vectors", "tokenized-documents"}


@pytest.mark.parametrize(
    ("flag", "status"),
    [
        ("--min_support=9", 1),
        ("--min_df=9", 1),
        ("--max_df_percent=10", 1),
        ("--log_normalize", 2),
        ("--norm=two", 2),
        ("--min_llr=5", 2),
        ("--named_vector", 2),
    ],
)
def test_a_setting_that_cannot_work_is_named(here, flag, status):
    write("a.txt", "苹果 香蕉\n苹果 橘子\n香蕉\n")
    assert flag.split("=")[0] in error_of(*JSONL, "--input=a.txt", "--output=out", flag, status=status)
    assert not Path("out/_SUCCESS").exists()


def test_a_bucket_passes_on_one_row_for_each_doubtful_document():
    settings = DictionarySettings(2)
    tokens = pa.record_batch({"tokens": pa.array([[f"t{number}" for number in range(50)]], TOKEN_LISTS)})
    counter = TermCounter(settings)
    counter.add(tokens)
    kept = pruned(BY_TERM.add_up(counter.finish() * 2), settings)
    assert np.count_nonzero(kept["doubtful"]) == 1
    dictionary = choose_terms([kept], settings, may_be_empty=False)
    assert (len(dictionary), dictionary.documents) == (50, 2)


def test_the_files_of_a_dictionary_are_whole_across_slices(monkeypatch):
    monkeypatch.setattr(files, "_SLICE_ROWS", 2)
    dictionary = dictionary_of([[["a", "b", "剧", "a"], ["b"]]], DictionarySettings(1), buckets=1)

    def content(output_format, path):
        stream = io.BytesIO()
        files.dictionary_files(dictionary, OutputFormat(output_format))[path](stream)
        return stream.getvalue()

    for path, classes, pairs in [
        ("dictionary.file-0", ("Text", "Int"), [("a", 0), ("b", 1), ("剧", 2)]),
        ("wordcount/part-r-00000", ("Text", "Long"), [("a", 2), ("b", 2), ("剧", 1)]),
        ("df-count/part-r-00000", ("Int", "Long"), [(-1, 2), (0, 1), (1, 2), (2, 1)]),
    ]:
        assert pairs_in(content("sequencefile", path)) == pairs_in(written(pairs, classes=classes))
    assert list(map(json.loads, content("jsonl", "dictionary.jsonl").splitlines())) == dictionary.to_arrow().to_pylist()
