"""The commands are chains of the transforms that users import."""

import json
from collections import Counter

import apache_beam as beam
import pyarrow as pa
import pytest
from beam_pipeline.jobs.tag_graph import build_tag
from beam_pipeline.jobs.tokenize_graph import build_tokenize

import beam_pipeline
from beam_pipeline.cli.parser import parse
from beam_pipeline.cli.settings import tag_job, tokenize_job
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.suggestions import sampling
from tests.support.running import TAG, cli, files_in, write


def applied_transforms(applied):
    for part in applied.parts:
        yield part
        yield from applied_transforms(part)


@pytest.mark.parametrize(
    ("command", "settings", "build", "own"),
    [
        ("tag", tag_job, build_tag, ["TagRecords", "BuildProfiles"]),
        ("tokenize", tokenize_job, build_tokenize, ["Tokenize"]),
    ],
)
def test_the_graph_holds_the_public_transforms_and_shuffles_no_batch(command, settings, build, own):
    pipeline = beam.Pipeline("FnApiRunner")
    build(pipeline, settings(parse([command, *TAG]).flags, True), Execution(2))
    steps = list(applied_transforms(pipeline.transforms_stack[0]))
    kinds = Counter(type(step.transform) for step in steps)
    assert [kinds[getattr(beam_pipeline, name)] for name in ["ReadKeywords", "ReadRecords", *own]] == [1] * (
        2 + len(own)
    )
    shuffled = [step.inputs[0].element_type for step in steps if isinstance(step.transform, beam.GroupByKey)]
    assert shuffled and not any("RecordBatch" in str(kind) for kind in shuffled)


def test_suggestions_and_examples_do_not_depend_on_the_workers(here):
    names = ["跑男", "太阳的后裔", "黑暗荣耀", "云端小镇", "晚风厨房"]
    lines = (f"u{n % 977}\t/{'d' * 90}{n}/{names[n * 7 // 3 % 5]}.E{n % 40}.mp4\n" for n in range(300_000))
    write("log.tsv", "".join(lines))
    for workers in (1, 3):
        cli(*TAG, f"--output=out{workers}", f"--direct_num_workers={workers}")
    one, three = files_in("out1"), files_in("out3")
    assert json.loads(one["statistics.json"])["sampled_one_in"] > 1 and "云端小镇".encode() in one["suggestions.tsv"]
    assert all(one[name] == three[name] for name in ("suggestions.tsv", "statistics.json", "report.html"))


def test_a_sample_that_outgrows_its_room_is_the_same_however_it_was_shared_out(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_SIGHTINGS", 100)
    table = pa.table({ROW_HASH: [n * 0x9E3779B97F4A7C15 % 2**63 for n in range(1000)], "text": ["a"] * 1000})
    outcomes = []
    for size in (7, 300, 1000):
        total = sampling.Sightings()
        for start in range(0, 1000, size):
            part = sampling.Sightings()
            part.add(sampling.Sightings.of(table.slice(start, size), 1))
            total.add(part)
        outcomes.append((total.step, sorted(total.table()[ROW_HASH].to_pylist())))
    assert outcomes[0] == outcomes[1] == outcomes[2] and 50 < len(outcomes[0][1]) <= 100
