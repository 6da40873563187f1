"""The composite transforms, inside a user's own pipeline."""

import base64
import pickle
from datetime import UTC, datetime

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

import beam_pipeline
from beam_pipeline import (
    BuildProfiles,
    CategoryProfile,
    Keyword,
    Match,
    PipelineError,
    Profile,
    ReadFromSequenceFile,
    ReadKeywords,
    ReadRecords,
    Record,
    TaggedRecord,
    TagRecords,
    TagTokens,
    Tokenize,
    WriteRecords,
    WriteToSequenceFile,
)
from beam_pipeline.transforms.storage.secrets import check_reference, resolve_secret
from tests.support.graphs import searchable
from tests.support.running import log_text, write
from tests.support.servers import PASSWORD

RUNNING = Keyword("奔跑吧兄弟", "综艺")


def pipeline():
    return beam.Pipeline("FnApiRunner", PipelineOptions([]))


def test_every_export_exists_and_nothing_else():
    assert all(getattr(beam_pipeline, name).__name__ == name for name in beam_pipeline.__all__)
    assert not hasattr(beam_pipeline, "Matcher")


def test_plain_elements_in_and_typed_elements_out():
    text, match = "奔跑吧兄弟.E01.mp4", Match("奔跑吧兄弟", "奔跑吧兄弟", "综艺", 0, 5)
    elements = [text, ("d1", text), {"text": text, "user": 7}, Record("别的", "u")]
    with pipeline() as p:
        tagged = p | beam.Create(elements) | TagRecords(p | "Keywords" >> beam.Create([RUNNING]))
        hit = TaggedRecord(text, ["综艺"], [match])
        assert_that(
            tagged, equal_to([hit, hit._replace(id="d1"), hit._replace(user="7"), TaggedRecord("别的", [], [], "u")])
        )
        assert tagged.element_type is TaggedRecord


def test_records_keep_their_timestamps_and_windows():
    with pipeline() as p:
        timed = p | beam.Create([0, 100]) | beam.Map(lambda time: beam.window.TimestampedValue("奔跑吧兄弟", time))
        tagged = timed | beam.WindowInto(beam.window.SlidingWindows(60, 30)) | TagRecords([RUNNING])
        places = tagged | beam.Map(
            lambda _, t=beam.DoFn.TimestampParam, w=beam.DoFn.WindowParam: (int(t), int(w.start))
        )
        assert_that(places, equal_to([(0, -30), (0, 0), (100, 60), (100, 90)]))


@pytest.mark.parametrize("keywords", [["奔跑"], [{"n": "侣行", "c": 2}]])
def test_keywords_of_another_shape_are_refused(keywords):
    with pytest.raises(PipelineError, match="Expected"):
        _ = pipeline() | beam.Create(["a"]) | TagRecords(keywords)


def test_profiles_from_created_records():
    day = datetime(2026, 10, 1, tzinfo=UTC)
    records = [Record("奔跑吧兄弟01", "u1", time=day), Record("x", "u1"), Record("奔跑吧兄弟02"), Record("y", "u2")]
    with pipeline() as p:
        profiles = p | beam.Create(records) | TagRecords([RUNNING]) | BuildProfiles(min_titles=1)
        category = CategoryProfile("综艺", 1, 1, 0.5, ["奔跑吧兄弟"], day, day, 1, 0.5, 1)
        assert_that(profiles, equal_to([Profile("u1", 2, ["综艺"], [category], 2)]))


def test_files_to_profiles_with_rejects_and_counters(here):
    write("logs/a.tsv", log_text(1000) + "short\n")
    p = pipeline()
    records, rejects = p | ReadRecords("logs/*.tsv", text_field=2, user_field=1, with_rejects=True)
    profiles = records | TagRecords(p | ReadKeywords("k.tsv")) | BuildProfiles()
    assert_that(profiles | beam.Map(lambda profile: profile.records), equal_to([20] * 50))
    assert_that(rejects | beam.Map(lambda reject: reject.data), equal_to([b"short"]), label="rejects")
    counters = {counter.key.metric.name: counter.committed for counter in p.run().metrics().query()["counters"]}
    assert counters["records_read"] == 1001
    assert counters["records_rejected"] == 1
    assert counters["keywords/韩剧"] == 2
    assert counters["records_tagged/综艺"] + counters["records_tagged/韩剧"] == counters["records_tagged"] > 700


def test_the_chain_from_a_sequencefile_to_tagged_tokens(here):
    documents = [("/a", "我爱看奔跑吧兄弟和running man"), ("/b", "情侣行李箱"), ("/b", "")]
    with pipeline() as p:
        _ = p | beam.Create(documents) | WriteToSequenceFile("docs/part", compression="snappy")
    with pipeline() as p:
        keywords = p | beam.Create([RUNNING, Keyword("Running.Man", "综艺"), Keyword("侣行", "综艺")])
        tagged = p | ReadFromSequenceFile("docs/part-*") | Tokenize(keywords=keywords) | TagTokens(keywords)
        found = tagged | beam.Map(lambda row: (row.id, [row.text[match.start : match.end] for match in row.matches]))
        assert_that(found, equal_to([("/a", ["奔跑吧兄弟", "running man"]), ("/b", []), ("/b", [])]))


def test_classes_follow_the_values_or_are_given(here):
    with pipeline() as p:
        _ = p | "1" >> beam.Create([(1, ["a", "b"])]) | "2" >> WriteToSequenceFile("a/part")
        _ = p | "3" >> beam.Create([(2, b"raw")]) | "4" >> WriteToSequenceFile("b/part", "VInt", "com.example.Own")
    with pipeline() as p:
        assert_that(p | ReadFromSequenceFile(["a", "b"]), equal_to([(1, ["a", "b"]), (2, b"raw")]))


def test_a_password_in_the_address_stays_out_of_the_graph(mongo):
    mongo.db.file_keyword.insert_one({"n": "奔跑吧兄弟", "c": 2.0})
    with pipeline() as p:
        keywords = p | ReadKeywords(mongo.uri(), categories={2: "综艺"})
        assert PASSWORD.encode() not in searchable(p.to_runner_api().SerializeToString())
        assert_that(keywords, equal_to([RUNNING]))


def test_the_search_of_a_graph_sees_into_its_pickles():
    p = pipeline()
    _ = p | beam.Create([1]) | beam.Map(lambda _, secret: secret, PASSWORD)
    assert PASSWORD.encode() in searchable(p.to_runner_api().SerializeToString())
    assert PASSWORD.encode() in searchable(base64.b64encode(pickle.dumps(PASSWORD * 9)))


@pytest.mark.parametrize(
    "build",
    [
        lambda: Tokenize("nope"),
        lambda: TagRecords([], match="x"),
        lambda: ReadRecords("a", text_field=0),
        lambda: ReadRecords("a", encoding="klingon"),
        lambda: WriteToSequenceFile("a", compression="lzo"),
        lambda: BuildProfiles(min_share=5),
        lambda: ReadKeywords("k.tsv", encoding="klingon"),
        lambda: ReadRecords("a", max_rejected="many"),
        lambda: WriteRecords("a", "xml"),
        lambda: TagRecords([RUNNING], refresh=300),
        lambda: TagRecords("k.tsv", refresh=0),
    ],
)
def test_bad_settings_fail_at_construction(build):
    with pytest.raises(PipelineError):
        build()


def test_a_secret_in_a_file_and_one_that_is_not_set(here, monkeypatch):
    write("key", "s3cr3t\r\n")
    assert resolve_secret(check_reference("file:key", "`password`")) == "s3cr3t"
    monkeypatch.delenv("NO_SUCH_KEY", raising=False)
    with pytest.raises(PipelineError, match="is empty or not set"):
        resolve_secret("env:NO_SUCH_KEY")
