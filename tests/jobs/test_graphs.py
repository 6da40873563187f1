"""The jobs share their steps with the transforms that users import, and shuffle no records."""

import json
import os
import pickle
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import PipelineVisitor

from beam_pipeline import BuildDictionary, BuildProfiles, ReadKeywords, ReadRecords, TagRecords, Tokenize
from beam_pipeline.transforms.analysis.ptransforms import TokenizeFn
from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.profiles.ptransforms import CountUsage, MakeProfiles
from beam_pipeline.transforms.records.ptransforms import ReadBatches
from beam_pipeline.transforms.suggestions import sampling
from beam_pipeline.transforms.tagging.ptransforms import BuildIndex, TagRecordsFn
from beam_pipeline.transforms.vectors import counting
from beam_pipeline.transforms.vectors.ptransforms import CountTerms
from tests.support.graphs import JOBS, job_pipeline
from tests.support.running import TAG, cli, files_in, write


def steps_of(pipeline):
    class Lister(PipelineVisitor):
        def visit_transform(self, step):
            steps.append(step)

        enter_composite_transform = visit_transform

    steps = []
    pipeline.visit(Lister())
    return steps


def library_tag(pipeline):
    _ = pipeline | ReadRecords("log.tsv") | TagRecords(pipeline | ReadKeywords("k.tsv")) | BuildProfiles()


def library_vectorize(pipeline):
    _ = pipeline | ReadRecords("log.tsv") | Tokenize(keywords="k.tsv") | BuildDictionary()


@pytest.mark.parametrize(
    ("command", "library", "shared"),
    [
        ("tag", library_tag, [BuildIndex, TagRecordsFn, CountUsage, MakeProfiles]),
        ("tokenize", library_vectorize, [TokenizeFn]),
        ("vectorize", library_vectorize, [TokenizeFn, CountTerms]),
    ],
)
def test_a_job_and_the_exported_transforms_are_made_of_the_same_steps(command, library, shared):
    users_pipeline = beam.Pipeline("FnApiRunner", PipelineOptions([]))
    library(users_pipeline)
    for pipeline in (job_pipeline(command, *TAG), users_pipeline):
        transforms = [step.transform for step in steps_of(pipeline)]
        parts = [transform.fn if isinstance(transform, beam.ParDo) else transform for transform in transforms]
        for kind in [ReadKeywordTable, ReadBatches, *shared]:
            assert sum(isinstance(part, kind) for part in parts) == 1, kind


def save(value, path):
    Path(path).write_bytes(pickle.dumps(value))


def saved(path):
    return pickle.loads(Path(path).read_bytes())


def test_words_given_as_a_user_dict_cut_as_keywords_do(here):
    words = ["太阳的后裔", "来自星星的你", "Running Man"]
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        texts = pipeline | beam.Create([("1", "我看太阳的后裔和Running Man还有来自星星的你")])
        for name, settings in {"keywords": {"keywords": "k.tsv"}, "user_dict": {"user_dict": words}}.items():
            _ = texts | name >> Tokenize(**settings) | f"Save {name}" >> beam.Map(save, str(here / name))
    assert saved("keywords") == saved("user_dict")
    assert set(words) < set(saved("user_dict")[1])


def note_size(element, path):
    with open(path, "a") as file:
        print(len(pickle.dumps(element)), file=file)


@pytest.mark.parametrize("command", JOBS)
def test_what_is_shuffled_does_not_grow_with_the_records(here, command, monkeypatch):
    """It measures every element that enters a GroupByKey or a combiner, on a log in which only the rows grow."""
    monkeypatch.setattr(
        counting, "_INPUT_BYTES_PER_BUCKET", 1 << 30
    )  # Each bucket of terms has a few bytes of its own.

    def shuffled_bytes(rows):
        # Names this long are left out of the sample for the suggestions, which does grow up to its bound.
        write("log.tsv", "".join(f"u{n % 5}\t跑男 {'word ' * 420}\n" for n in range(rows)))
        flags = ["--analyzer=whitespace", "--overwrite", *["--max_df_percent=100"] * (command == "vectorize")]
        pipeline = job_pipeline(command, *TAG, *flags)
        shuffles = [step for step in steps_of(pipeline) if isinstance(step.transform, beam.GroupByKey)]
        assert shuffles
        for number, shuffle in enumerate(shuffles):
            _ = shuffle.inputs[0] | f"Measure {number}" >> beam.Map(note_size, os.path.abspath(f"sizes{rows}"))
        pipeline.run()
        return sum(map(int, Path(f"sizes{rows}").read_text().split()))

    assert shuffled_bytes(2000) - shuffled_bytes(200) < 1800  # That is less than a byte for each further row.


def test_suggestions_and_examples_do_not_depend_on_the_workers(here):
    names = ["跑男", "太阳的后裔", "黑暗荣耀", "云端小镇", "晚风厨房"]
    lines = (f"u{n % 977}\t/{'d' * 90}{n}/{names[n * 7 // 3 % 5]}.E{n % 40}.mp4\n" for n in range(300_000))
    write("log.tsv", "".join(lines))
    for workers in (1, 3):
        cli(*TAG, f"--output=out{workers}", f"--direct_num_workers={workers}")
    one, three = files_in("out1"), files_in("out3")
    assert json.loads(one["statistics.json"])["sampled_one_in"] > 1
    assert "云端小镇".encode() in one["suggestions.tsv"]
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
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert 50 < len(outcomes[0][1]) <= 100
