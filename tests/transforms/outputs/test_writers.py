"""What each export gives goes into both writers, and single elements give the files that batches do."""

import pickle
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.transforms.periodicsequence import PeriodicImpulse

import beam_pipeline as bp
from beam_pipeline.transforms.outputs.pairs import pairs_of
from beam_pipeline.transforms.outputs.shards import RecordShard, SequenceShard
from beam_pipeline.transforms.outputs.singles import as_batch_if_table, as_row, batch_of_rows
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.writer import Compression
from tests.support.running import json_lines, write
from tests.support.tools import ROOT

FORMATS = ("jsonl", "csv", "parquet")
KEYWORDS = [bp.Keyword("太阳的后裔", "韩剧")]


def read_pairs(path):
    with open(path, "rb") as stream:
        reader = SequenceFileReader(stream, str(path))
        return reader.header.value_class.rpartition(".")[2], list(reader.pairs(decode_vectors=True))


def keep(element, name):
    with open(f"{name}.kept", "ab") as stream:
        pickle.dump(element, stream)


def kept(name):
    with open(f"{name}.kept", "rb") as stream:
        return [pickle.load(stream) for _ in iter(stream.peek, b"")]


def as_records(elements, format):
    """The writer's own steps, without the second that a pipeline for each pair would take."""
    batches = list(map(as_batch_if_table, elements))
    if not isinstance(batches[0], pa.RecordBatch):
        batches = [batch_of_rows([as_row(element)[0] for element in elements])]
    with open("part", "wb") as stream:
        shard = RecordShard(format, stream)
        for batch in batches:
            shard.append(batch)
        shard.close()
    return pq.read_table("part") if format == "parquet" else Path("part").read_bytes()


def as_pairs(elements, classes=(None, None)):
    with open("part", "wb") as stream:
        shard = SequenceShard(list(classes), Compression(), {}, stream)
        for element in elements:
            shard.append(element)
        shard.close()
    return read_pairs("part")


def test_every_output_goes_into_both_writers(here):
    write("a.tsv", "a\tu\t！\nb\tu\t太阳的后裔 综艺\nc\tu\t综艺 电影\nd\tu\t电影\nshort\n")
    write("table.tsv", "keyword\tcategory\n太阳的后裔\t韩剧\n")
    mahout = ROOT / "tests/data/mahout/seq2sparse/named_seq_l2.tfidf.seq"
    with beam.Pipeline("FnApiRunner") as pipeline:
        outputs = {
            "keywords": pipeline | bp.ReadKeywords("table.tsv"),
            "mahout": pipeline | bp.ReadFromSequenceFile(mahout, decode_vectors=True),
        }
        for kind in ("single", "batched"):
            fields = {"id_field": 1, "text_field": 3, "batched": kind == "batched"}
            documents, outputs["rejects"] = pipeline | kind >> bp.ReadRecords("a.tsv", with_rejects=True, **fields)
            records = pipeline | f"{kind} users" >> bp.ReadRecords("a.tsv", user_field=2, **fields)
            tagged = records | f"{kind} tag" >> bp.TagRecords(KEYWORDS)
            tokens = documents | f"{kind} tokenize" >> bp.Tokenize()
            if kind == "single":
                dictionary = outputs["dictionary"] = tokens | bp.BuildDictionary()
            vectors = tokens | f"{kind} vectorize" >> bp.Vectorize(dictionary)
            outputs |= {
                f"{kind} documents": documents,
                f"{kind} records": records,
                f"{kind} tagged": tagged,
                f"{kind} profiles": tagged | f"{kind} profile" >> bp.BuildProfiles(),
                f"{kind} tokens": tokens,
                f"{kind} tagged tokens": tokens | f"{kind} tag tokens" >> bp.TagTokens(KEYWORDS),
                f"{kind} vectors": vectors,
            }
            shuffled = vectors | f"{kind} shuffle" >> beam.Reshuffle()
            _ = shuffled | f"{kind} sequence" >> bp.WriteToSequenceFile(kind, num_shards=1, shard_name_template="")
        _ = outputs["single vectors"] | "vectors" >> bp.WriteRecords("vectors")
        _ = dictionary | "terms" >> bp.WriteRecords("terms")
        for name, output in outputs.items():
            _ = output | f"keep {name}" >> beam.Map(keep, name)

    vectors = [(key, bp.Vector(2, indices, values)) for key, indices, values in kept("single vectors")]
    assert [vector.indices for _, vector in vectors] == [[1], [0, 1], [0]]
    assert sorted(read_pairs("single")[1]) == sorted(read_pairs("batched")[1]) == vectors
    assert json_lines(next(here.glob("vectors-*")).read_bytes())[0] == {"id": "b", "indices": [1], "values": [1]}
    assert json_lines(next(here.glob("terms-*")).read_bytes())[0] == {"term": "电影", "id": 0, "count": 2, "df": 2}

    held = {"documents": "Text", "tokens": "StringTuple", "vectors": "VectorWritable"}
    held |= {"mahout": "VectorWritable", "dictionary": "IntWritable"}
    for name in outputs:
        elements = kept(name)
        lines, cells, table = (as_records(elements, format) for format in FORMATS)
        assert len(json_lines(lines)) == cells.count(b"\n") - 1 == len(table) > 0, name
        if value_class := held.get(name.split(maxsplit=1)[-1]):
            written_class, pairs = as_pairs(elements)
            assert (written_class, len(pairs)) == (value_class, len(table)), name
        else:
            with pytest.raises(bp.PipelineError, match="cannot hold rows of"):
                as_pairs(elements)
    assert as_pairs(kept("mahout"))[1] == kept("mahout")
    for name in ("documents", "tokens", "vectors"):
        assert as_pairs(kept(f"single {name}")) == as_pairs(kept(f"batched {name}"))
    for name in ("tokens", "vectors", "profiles"):
        for format in FORMATS:
            assert as_records(kept(f"single {name}"), format) == as_records(kept(f"batched {name}"), format)


@pytest.mark.parametrize("value", [b"\xff", [b"\xff"], {"inner": b"\xff"}])
def test_bytes_that_are_not_text_are_named_by_their_column(here, value):
    rows = [{"fine": b"a", "payload": value}]
    for format in ("jsonl", "csv"):
        with pytest.raises(bp.PipelineError, match="'payload' has bytes that are not UTF-8"):
            as_records(rows, format)
    assert as_records(rows, "parquet").to_pylist() == rows


def test_other_pairs_are_keys_and_values(here):
    assert json_lines(as_records([(1, "a"), (2, "b")], "jsonl")) == [{"key": 1, "value": "a"}, {"key": 2, "value": "b"}]
    with pytest.raises(bp.PipelineError, match="no names for its columns"):
        as_records([(1, 2, 3)], "jsonl")


def test_what_a_sequence_file_cannot_hold(here):
    for element, cause in [
        (("a", [0], [1.0]), "needs its size"),
        (("a", bp.Vector(2, [2], [1.0])), "below its size"),
        (("a", bp.Vector(2, [0, 1], [1.0])), "a value for each index"),
        ({"a": 1, "b": 2}, "rows of a, b"),
        (7, "this int"),
    ]:
        with pytest.raises(bp.PipelineError, match=cause):
            list(pairs_of(element))
    with pytest.raises(bp.PipelineError, match="A vector is written as"):
        as_pairs([("a", bp.Vector(2, [0], [1.0]))], [None, "org.apache.hadoop.io.Text"])


def test_a_rerun_leaves_no_file_of_the_run_before(here):
    kept_files = ["o/part-notes.txt", "o/part2-00000-of-00001.jsonl"]
    for name in [*kept_files, "o/part-00001-of-00002.jsonl", "o/pairs-00002-of-00003"]:
        write(name, "old")
    with beam.Pipeline("FnApiRunner") as pipeline:
        pairs = pipeline | beam.Create([(1, "a"), (2, "b")])
        _ = pairs | bp.WriteRecords("o/part")
        _ = pairs | bp.WriteToSequenceFile("o/pairs")
    new_files = ["o/part-00000-of-00001.jsonl", "o/pairs-00000-of-00001"]
    assert sorted(map(str, Path("o").iterdir())) == sorted(kept_files + new_files)


@pytest.mark.parametrize("shards", [0, 2])
def test_each_window_of_a_stream_gets_its_own_files(here, shards):
    with beam.Pipeline("FnApiRunner") as pipeline:
        ticks = pipeline | PeriodicImpulse(1000, 1006, 1) | beam.Map(lambda tick: (int(tick), "a"))
        windows = ticks | beam.WindowInto(beam.window.FixedWindows(2))
        _ = windows | bp.WriteRecords("rows/part")
        _ = windows | bp.WriteToSequenceFile("pairs/part", num_shards=shards)
    files = sorted(Path("rows").iterdir())
    assert files[0].name == "part-19700101T001640Z-19700101T001642Z-00000-of-00001.jsonl"
    assert [row["key"] for file in files for row in json_lines(file.read_bytes())] == list(range(1000, 1006))
    assert sorted(key for file in Path("pairs").iterdir() for key, _ in read_pairs(file)[1]) == list(range(1000, 1006))
