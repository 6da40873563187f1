"""Methods that only the jobs needed, and that stay because programs may call them."""

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from beam_pipeline import BuildDictionary, BuildProfiles, ReadRecords, TagRecords, Vectorize
from beam_pipeline.transforms.exchange.pieces import Exchange
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.times import TimeParser
from tests.support.running import write


def pipeline():
    return beam.Pipeline("FnApiRunner", PipelineOptions([]))


def column(batches, name):
    return batches | f"Column {name}" >> beam.FlatMap(lambda batch: batch[name].to_pylist())


def test_with_figures_gives_records_rejects_and_totals(here):
    write("log.tsv", "u\t跑男\n" * 3 + "short\n")
    with pipeline() as p:
        records, rejects, totals = p | ReadRecords("log.tsv", user_field=1, text_field=2).with_figures()
        assert_that(records | beam.Map(lambda record: record.text), equal_to(["跑男"] * 3), "records")
        assert_that(rejects | beam.Map(lambda reject: reject.data), equal_to([b"short"]), "rejects")
        assert_that(totals | beam.Map(lambda some: some[ReadMetrics].accepted.total()), equal_to([3]), "totals")


def test_with_history_adds_earlier_counts(here):
    write("first.tsv", "u\t跑男\t2026-10-01\n")
    write("second.tsv", "v\t跑男\t2026-10-02\n")
    with pipeline() as p:
        rules = p | "Rules" >> beam.Create([(Exchange(), None)])
        counts = p | "No counts" >> beam.Create([])
        for name in ("first", "second"):
            read = ReadRecords(f"{name}.tsv", user_field=1, text_field=2, time_field=3, batched=True)
            tagged = p | f"Read {name}" >> read | f"Tag {name}" >> TagRecords([("跑男", "综艺")])
            profiles, counts, _ = tagged | name >> BuildProfiles().with_history(counts, rules, TimeParser())
        assert_that(column(profiles, "user"), equal_to(["u", "v"]))


def test_with_tf_gives_counts_beside_weights():
    with pipeline() as p:
        tokens = p | beam.Create([pa.record_batch({"id": ["1"], "tokens": [["a", "a", "a", "b"]]})])
        dictionary = tokens | BuildDictionary(min_support=1, max_df_percent=100)
        counts, weights = tokens | Vectorize(dictionary, norm=1).with_tf()
        assert_that(counts | "Counts" >> beam.FlatMap(values_in), equal_to([[3, 1]]), "counts")
        assert_that(weights | beam.FlatMap(values_in) | beam.Map(sum) | beam.Map(round, 6), equal_to([1]), "weights")


def values_in(batch):
    return batch["values"].to_pylist()
