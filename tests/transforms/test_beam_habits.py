"""What a Beam user takes for granted: event time, windows, side inputs, rows of their own, sinks and type checks."""

import csv
import os
import pickle
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue

from beam_pipeline import (
    BuildProfiles,
    Keyword,
    Match,
    PipelineError,
    ReadKeywords,
    ReadRecords,
    Record,
    Tagger,
    TagRecords,
    TagTokens,
    Tokenize,
    WriteRecords,
    WriteToSequenceFile,
)
from beam_pipeline.transforms.core import ptransforms as batching
from beam_pipeline.transforms.sequencefile.header import Header
from tests.support.running import TAG, cli, json_lines, log_text, rows, write
from tests.support.servers import PASSWORD, run

RUNNING, SUN = Keyword("奔跑吧兄弟", "综艺"), Keyword("太阳的后裔", "韩剧")
HIT = Match("奔跑吧兄弟", "奔跑吧兄弟", "综艺", 0, 5)


def pipeline(*flags):
    return beam.Pipeline("FnApiRunner", PipelineOptions(list(flags)))


def at_times(p, label, pairs):
    return p | label >> beam.Create(pairs, reshuffle=False) | f"{label} times" >> beam.MapTuple(TimestampedValue)


def written(pattern):
    return [row for path in sorted(Path().glob(pattern)) for row in json_lines(path.read_bytes())]


@pytest.mark.parametrize("batched", [False, True])
def test_a_users_chain_gives_the_commands_result_and_passes_type_checks(here, batched):
    write("log.tsv", "".join(f"{line}\t{1790813100 + n}\n" for n, line in enumerate(log_text(700).splitlines())))
    cli(*TAG, "--time_field=3")
    with pipeline("--runtime_type_check") as p:
        records = p | ReadRecords("log.tsv", user_field=1, text_field=2, time_field=3, batched=batched)
        tagged = records | TagRecords(p | ReadKeywords("k.tsv"), keep_untagged=False)
        names = tagged | "Tagged" >> WriteRecords("own/tagged")
        _ = records | "Again" >> TagRecords("k.tsv") | BuildProfiles() | WriteRecords("own/profiles")
        assert_that(names, equal_to([str(here / "own/tagged-00000-of-00001.jsonl")]))
        assert (tagged.element_type is pa.RecordBatch) == batched
    assert [row | {"id": None} for row in written("own/tagged*")] == [row | {"id": None} for row in rows("tagged")]
    assert sorted(written("own/profiles*"), key=lambda row: row["user"]) == rows("profiles")


@pytest.mark.parametrize("batched", [False, True])
def test_tokens_and_their_tags_come_in_kind(here, batched):
    write("a.tsv", "d1\t我看奔跑吧兄弟\n")
    with pipeline("--runtime_type_check") as p:
        documents = p | ReadRecords("a.tsv", id_field=1, text_field=2, batched=batched)
        _ = documents | Tokenize(keywords=[RUNNING]) | TagTokens([RUNNING]) | WriteRecords("own")
    (row,) = written("own*")
    assert (row["id"], row["text"], row["matches"][0]["start"]) == ("d1", "我 看 奔跑吧兄弟", 4)


def test_the_time_field_is_the_event_time(here):
    write("log.tsv", "u\t跑男\t2026-10-01 23:59:59.5\nu\t太阳的后裔\t2026-10-02\nu\t报告\t2026-10-02\n")
    with pipeline() as p:
        records = p | ReadRecords("log.tsv", user_field=1, text_field=2, time_field=3)
        profiles = records | beam.WindowInto(FixedWindows(86_400)) | TagRecords("k.tsv") | BuildProfiles(min_titles=1)
        days = profiles | beam.Map(lambda one, w=beam.DoFn.WindowParam: (w.start.to_utc_datetime().day, *one[1:3]))
        assert_that(days, equal_to([(1, 1, ["综艺"]), (2, 2, ["韩剧"])]))


def test_other_users_do_not_join_one_users_sessions():
    others = [(Record("奔跑吧兄弟", f"u{n}"), time) for n in range(600) for time in range(0, 101, 20)]
    mine = [(Record(text, "me"), time) for text, time in (("奔跑吧兄弟", 0), ("报告", 5), ("太阳的后裔", 100))]
    with pipeline() as p:
        tagged = at_times(p, "Log", others + mine) | beam.WindowInto(Sessions(30)) | TagRecords([RUNNING, SUN])
        profiles = tagged | BuildProfiles(min_titles=1) | beam.Filter(lambda one: one.user in ("me", "u7"))
        found = profiles | beam.Map(lambda one, w=beam.DoFn.WindowParam: (*one[:3], int(w.start), int(w.end)))
        expected = [("me", 2, ["综艺"], 0, 35), ("me", 1, ["韩剧"], 100, 130), ("u7", 6, ["综艺"], 0, 130)]
        assert_that(found, equal_to(expected))


def test_sliding_windows_count_each_record_once_in_each(monkeypatch):
    monkeypatch.setattr(batching, "_GATHERED_SIZE", 100)
    with pipeline() as p:
        records = at_times(p, "Log", [(Record("奔跑吧兄弟", "u"), time) for time in range(20)])
        profiles = records | beam.WindowInto(SlidingWindows(20, 10)) | TagRecords([RUNNING]) | BuildProfiles()
        assert_that(profiles | beam.Map(lambda one: one.records), equal_to([10, 20, 10]))


def test_each_window_has_its_own_keywords():
    text = "奔跑吧兄弟 太阳的后裔"
    with pipeline() as p:
        keywords = at_times(p, "Keywords", [(RUNNING, 0), (SUN, 60)]) | "K" >> beam.WindowInto(FixedWindows(60))
        records = at_times(p, "Log", [((t, text), t) for t in (1, 61, 2, 121)]) | beam.WindowInto(FixedWindows(60))
        tags = records | TagRecords(keywords) | beam.Map(lambda record: (record.id, record.tags))
        assert_that(tags, equal_to([(1, ["综艺"]), (2, ["综艺"]), (61, ["韩剧"]), (121, [])]))
        with pytest.raises(PipelineError, match="records have none"):
            _ = p | beam.Create([text]) | "Unwindowed" >> TagRecords(keywords)


def test_a_refreshed_source_is_read_again_and_a_failed_read_keeps_the_last_table(here, mongo, monkeypatch):
    monkeypatch.setenv("MONGO_PASSWORD", PASSWORD)
    uri = mongo.uri("writer")

    def change_table(step):
        import pymongo

        with pymongo.MongoClient(uri) as client:
            table = client.get_default_database().file_keyword
            table.insert_one({"n": "奔跑吧兄弟", "c": step}) if step < 2 else table.drop()
        return pa.record_batch({"step": [step], "text": ["奔跑吧兄弟"]})

    p = pipeline()
    source = ReadKeywords(mongo.uri(password=""), password="env:MONGO_PASSWORD")
    batches = p | beam.Create([range(3)]) | beam.FlatMap(lambda steps: map(change_table, steps))
    tags = batches | TagRecords(source, refresh=1e-9) | beam.FlatMap(lambda batch: batch["tags"].to_pylist())
    assert_that(tags, equal_to([["0"], ["0", "1"], ["0", "1"]]))
    counters = {counter.key.metric.name: counter.committed for counter in p.run().metrics().query()["counters"]}
    assert counters["keyword_refresh_failures"] == 1
    with pytest.raises(PipelineError, match="password="):
        mongo.db.file_keyword.insert_one({"n": "侣行", "c": 2})
        TagRecords(mongo.uri(), refresh=300)


class Download(NamedTuple):
    path: str
    size: int


@pytest.mark.parametrize(
    "make",
    [Download, beam.Row, dict, lambda **row: pa.RecordBatch.from_pylist([row])],
    ids=["tuple", "row", "dict", "batch"],
)
def test_a_users_own_columns_come_back(here, make):
    with pipeline("--runtime_type_check") as p:
        tagged = (
            p
            | beam.Create([make(path="奔跑吧兄弟", size=7), make(path="", size=8)])
            | TagRecords([RUNNING], text_field="path")
        )
        _ = tagged | beam.Reshuffle() | WriteRecords("own")
    assert sorted(written("own*"), key=lambda row: row["size"]) == [
        {"path": "奔跑吧兄弟", "size": 7, "tags": ["综艺"], "matches": [HIT._asdict()]},
        {"path": "", "size": 8, "tags": [], "matches": []},
    ]


def test_rows_keep_a_schema_and_reach_profiles():
    with pipeline() as p:
        own = p | beam.Create(["奔跑吧兄弟"]) | beam.Map(lambda name: beam.Row(path=str(name), user=7))
        tagged = own | TagRecords([RUNNING], text_field="path")
        assert_that(tagged | beam.GroupBy("user") | beam.Keys(), equal_to([7]))
        assert_that(
            tagged | BuildProfiles(min_titles=1) | beam.Map(lambda one: one[:3]), equal_to([("7", 1, ["综艺"])]), "2"
        )


def first_seen(times, batched):
    rows = [{"path": "奔跑吧兄弟", "user": "u", "time": time} for time in times]
    with pipeline() as p:
        own = p | beam.Create([pa.RecordBatch.from_pylist(rows)] if batched else rows)
        _ = own | TagRecords([RUNNING], text_field="path") | BuildProfiles() | WriteRecords("profiles")
    return datetime.fromisoformat(written("profiles*")[0]["categories"][0]["first_seen"])


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        [1790841900, None],
        [1790841900000],
        [1790841900.0, float("nan")],
        ["2026-10-01 08:05", ""],
        [None, " 2026-10-01 08:05 ", "NULL", "-", r"\N"],
        ["2026/10/1 16:05 +08:00"],
    ],
)
def test_times_in_a_users_own_rows_are_read_as_in_a_file(here, times, batched):
    assert first_seen(times, batched) == datetime(2026, 10, 1, 8, 5, tzinfo=UTC)


def test_a_time_that_cannot_be_read_is_named(here):
    with pytest.raises(Exception, match="'soon', which is no time"):
        first_seen(["soon"], batched=False)


@pytest.mark.parametrize("batched", [False, True])
def test_dates_that_have_the_day_first_and_the_month_first_stop_the_job(here, batched):
    assert first_seen(["13/02/2026", "14/02/2026"], batched) == datetime(2026, 2, 13, tzinfo=UTC)
    with pytest.raises(Exception, match="contradict each other"):
        first_seen(["13/02/2026", "02/14/2026"], batched)


def test_such_dates_stop_it_from_different_batches_too():
    batches = [
        pa.record_batch({"user": [time], "text": ["跑男"], "time": [time]}) for time in ("13/2/2026", "2/14/2026")
    ]
    with pytest.raises(Exception, match="contradict each other"), pipeline() as p:
        _ = p | beam.Create(batches) | TagRecords([RUNNING], text_field="text") | BuildProfiles()


def test_a_row_with_no_text_is_not_taken_for_an_id_and_a_text():
    with pytest.raises(Exception, match="text_field"), pipeline() as p:
        _ = p | beam.Create([beam.Row(path="奔跑吧兄弟", user="u")] * 2) | TagRecords([RUNNING])


def test_parquet_and_csv_take_times_and_keep_text_as_text(here):
    moment = datetime(2026, 10, 1, tzinfo=UTC)
    with pipeline() as p:
        tagged = p | beam.Create([Record("=奔跑吧兄弟", "u", time=moment)]) | TagRecords([RUNNING])
        for format in ("parquet", "csv"):
            _ = tagged | format >> WriteRecords("own", format)
        _ = tagged | beam.Filter(lambda record: False) | WriteRecords("none", "parquet")
        _ = (
            p
            | "Odd" >> beam.Create([{'a"': float("nan"), "b": None, "c": [1], "d": moment.date()}])
            | "2" >> WriteRecords("odd")
        )
    (row,) = pq.read_table("own-00000-of-00001.parquet").to_pylist()
    assert (row["time"], row["matches"][0]["start"]) == (moment, 1)
    (row,) = csv.DictReader(Path("own-00000-of-00001.csv").read_text("utf-8-sig").splitlines())
    assert (row["time"], row["text"]) == ("2026-10-01T00:00:00Z", "'=奔跑吧兄弟")
    assert len(pq.read_table("none-00000-of-00001.parquet")) == 0
    assert written("odd*") == [{'a"': None, "b": None, "c": [1], "d": "2026-10-01"}]


def test_the_reject_limit_names_the_argument(here):
    write("log.tsv", log_text(100) + "short\n" * 3)
    with pipeline() as p:
        _ = p | ReadRecords("log.tsv", text_field=2, max_rejected="5%")
    with pytest.raises(Exception, match=r"3 of 103 .* `max_rejected`"), pipeline() as p:
        _ = p | ReadRecords("log.tsv", text_field=2, max_rejected=2)


def test_an_empty_shard_has_the_classes_of_its_siblings(here):
    with pipeline() as p:
        _ = p | beam.Create([(1, ["a"])]) | WriteToSequenceFile("a/part", num_shards=3)
    classes = []
    for path in here.glob("a/part-*"):
        with path.open("rb") as stream:
            classes.append(Header.read(stream).value_class)
    assert classes == ["org.apache.mahout.common.StringTuple"] * 3


def test_a_batch_crosses_a_runner_as_arrow():
    batch = pa.record_batch({"text": ["x" * 100] * 1000}, metadata={"a": "b"}).slice(5, 1)
    coder = beam.coders.registry.get_coder(pa.RecordBatch)
    assert coder.decode(coder.encode(batch)).equals(batch, check_metadata=True)
    assert len(coder.encode(batch)) < 1000


def test_a_tagger_takes_a_path_a_pickle_and_missing_texts(here):
    tagger = pickle.loads(pickle.dumps(Tagger(here / "k.tsv")))
    for texts in (
        ["奔跑吧兄弟", None, float("nan")],
        iter(["奔跑吧兄弟", "", ""]),
        pa.chunked_array([["奔跑吧兄弟"], [None, ""]]),
    ):
        assert tagger.match_many(texts) == [[HIT], [], []]
    with pytest.raises(PipelineError, match="call match"):
        tagger.match_many("奔跑吧兄弟")


def test_a_users_own_modules_may_be_called_transforms_and_runners(here):
    write("transforms.py", "OWN = 1")
    write("runners/__init__.py", "OWN = 2")
    code = "import transforms, runners; from beam_pipeline import *; print(transforms.OWN + runners.OWN)"
    assert run([sys.executable, "-c", code], env=os.environ).strip() == b"3"
    cli("--output=out")
