"""Every graph goes through Beam's Java fuser, as it would on its way to Flink. Add each new shape of graph here."""

import pickle
import shutil
from pathlib import Path

import apache_beam as beam
import pytest

from beam_pipeline import (
    BuildDictionary,
    BuildProfiles,
    ReadKeywords,
    ReadRecords,
    TagRecords,
    Tokenize,
    Vectorize,
    WriteRecords,
)
from beam_pipeline.runners.flink.engine import NETWORK_EDGES
from tests.support.graphs import job_pipeline, new_pipeline
from tests.support.running import TAG, cli, write
from tests.support.tools import DATA, ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.xdist_group("fuser")

TEXTS = [word for word in TAG if "user_field" not in word]
STORED = [*TAG, "--profiles_to=mongodb://127.0.0.1/media"]
ONLY_MERGING = ["--merge_with=earlier", "--output=out"]
CALLS = {
    "tag with no users": ["tag", *TEXTS],
    "tag with no users and no records": ["tag", *TEXTS, "--no_tagged"],
    "tag": ["tag", *TAG],
    "tag in a window": ["tag", *TAG, "--time_field=3", "--window=7d", "--no_tagged"],
    "tag with hashed users": ["tag", *TAG, "--hash_users=env:KEY", "--no_tagged=false", "--keep_untagged"],
    "tag into MongoDB": ["tag", *STORED],
    "tag with everything": ["tag", *STORED, "--profiles_prune", "--merge_with=earlier", "--hash_users=env:KEY"],
    "tag that only merges": ["tag", *ONLY_MERGING],
    "tag that remaps": ["tag", *ONLY_MERGING, "--remap", "--keywords=k.tsv"],
    "incremental tag": ["tag", *TAG, "--incremental"],
    "incremental tag with everything": [
        "tag",
        *STORED,
        "--incremental",
        "--profiles_prune",
        "--time_field=3",
        "--window=7d",
    ],
    "tokenize": ["tokenize", *TEXTS],
    "tokenize with no keywords": ["tokenize", "--input=log.tsv", "--output=out"],
    "vectorize": ["vectorize", *TEXTS],
    "vectorize with no idf": ["vectorize", *TEXTS, "--weight=tf"],
    "vectorize with n-grams": ["vectorize", *TEXTS, "--max_ngram_size=2"],
}


def check_for_flink(graph):
    assert graph.batches_that_leave_a_stage() == []
    assert graph.flattens_that_mix_coders() == []
    assert graph.network_edges() <= NETWORK_EDGES


def writes(steps, dataset):
    return any(f"Write {dataset}/" in name for name in steps)


@pytest.mark.parametrize("words", CALLS.values(), ids=CALLS)
def test_a_command_is_fused_with_its_records_in_one_stage(fuse, words, here):
    shutil.copytree(DATA / "released/tag-jsonl", "earlier")
    graph = fuse(job_pipeline(*words))
    check_for_flink(graph)
    assert graph.has_side_input("ReadBatches/Read"), "The keywords must reach the workers as a side input."
    if "--no_tagged" not in words and not any("hash_users" in word for word in words):
        assert writes(graph.steps_fused_with("ReadBatches/Read"), "tagged" if "tag" in words else "tokenized-documents")


def test_seqdirectory_is_one_pass(fuse):
    graph = fuse(job_pipeline("seqdirectory", "-i", "log.tsv", "-o", "out"))
    check_for_flink(graph)
    assert writes(graph.steps_fused_with("ReadBatches/Read"), "documents")


def test_vectorize_with_an_earlier_dictionary_is_one_pass(fuse, here):
    write("log.tsv", "u\ta b\nv\ta c\nw\tb c\n")
    cli("vectorize", *TEXTS, "--analyzer=whitespace", "--output=first")
    graph = fuse(job_pipeline("vectorize", *TEXTS, "--dictionary=first"))
    check_for_flink(graph)
    steps = graph.steps_fused_with("ReadBatches/Read")
    assert all(writes(steps, dataset) for dataset in ("tokenized-documents", "tf-vectors", "tfidf-vectors"))
    assert not any("CountTerms" in name for name in steps)


def test_the_fuser_refuses_a_collection_that_goes_both_to_a_flatten_and_to_another_stage(fuse):
    """This is Beam's issue 34647, and the reason why no collection of metrics is also a side input."""
    pipeline = new_pipeline()
    first, second, side = (pipeline | name >> beam.Impulse() | f"{name} map" >> beam.Map(len) for name in "abc")
    _ = first | beam.Map(max, beam.pvalue.AsSingleton(side))
    _ = (first, second) | beam.Flatten() | beam.Map(str)
    with pytest.raises(ValueError, match="consumed but never produced"):
        fuse(pipeline)


@pytest.mark.parametrize("page", ["docs/library.md", "docs/vectors.md"])
def test_the_manuals_pipelines_are_fused(fuse, here, monkeypatch, page):
    cli("sample", "work")
    (here / "examples").symlink_to(ROOT / "examples")
    graphs = []

    def fuse_and_run(pipeline, *exception, leave=beam.Pipeline.__exit__):
        graphs.append(fuse(pipeline))
        return leave(pipeline, *exception)

    monkeypatch.setattr(beam.Pipeline, "__exit__", fuse_and_run)
    if page == "docs/vectors.md":
        cli("vectorize", "--input=work/log.tsv", "--output=work/vectors")
    examples = [block for block in blocks(page, "python") if "beam.Pipeline(" in block]
    exec("".join(examples), {})
    assert len(graphs) >= len(examples) > 0
    for graph in graphs:
        check_for_flink(graph)


def test_the_readmes_chain_is_fused_but_its_side_input_parts_the_tagger_from_the_reader(fuse):
    names = {kind.__name__: kind for kind in (BuildProfiles, ReadKeywords, ReadRecords, TagRecords, WriteRecords)}
    pipeline = new_pipeline()
    exec(blocks("README.md", "python")[0], names | {"p": pipeline})
    graph = fuse(pipeline)
    assert graph.flattens_that_mix_coders() == []
    (leaving,) = graph.batches_that_leave_a_stage()
    assert "ReadRecords/" in leaving


def save(value, path):
    Path(path).write_bytes(pickle.dumps(value))


@pytest.mark.parametrize("batched", [False, True])
def test_the_manuals_recipes_for_flink_keep_records_in_the_readers_stage(fuse, here, batched):
    with new_pipeline() as earlier:
        documents = earlier | beam.Create([("1", ["a"]), ("2", ["b"])])
        _ = documents | BuildDictionary(1) | beam.Map(save, str(here / "dictionary"))
    pipeline = new_pipeline()
    records = pipeline | ReadRecords("log.tsv", batched=batched)
    tagged = records | TagRecords("k.tsv", refresh=86400)
    _ = tagged | "Write tagged" >> WriteRecords("tagged/part")
    _ = tagged | BuildProfiles() | WriteRecords("profiles/part")
    tokens = records | Tokenize(user_dict=["跑男"])
    _ = tokens | BuildDictionary()
    _ = tokens | Vectorize(pickle.loads((here / "dictionary").read_bytes()))
    graph = fuse(pipeline)
    check_for_flink(graph)
    steps = graph.steps_fused_with("ReadBatches/Read")
    assert "Write tagged/_WriteShards/Write" in steps
    for part in ("TagRecordsFn", "CountUsage/", "TokenizeFn", "CountTerms/SumWithinBundles", "VectorizeFn"):
        assert any(part in name for name in steps), part
