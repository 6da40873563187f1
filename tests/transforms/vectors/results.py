"""Making results of `vectorize` without the cost of starting the command, and reading them in any format."""

from pathlib import Path

import apache_beam as beam
import pyarrow.parquet as pq
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.cli.parser import parse
from beam_pipeline.cli.settings import vectorize_job
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.vectorize import build_vectorize
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from tests.support.running import json_lines, write

SETTINGS = "dictionary-settings.json"
FIRST_DAY = ("--input=first.tsv", "--id_field=1", "--text_field=2")
TEXTS = {
    "a": "奔跑吧兄弟的新一季 Breaking Bad 好看 2011",
    "b": "奔跑吧兄弟的新一季 云原生 好看",
    "c": "臺灣的 云原生 Breaking Bad 電影 2011",
    "d": "台湾 电影 Running Man 好看 好看",
    "e": "Running Man 云原生 台湾电影 好看",
    "f": "孤单",
}


def first_day():
    """Writes a corpus and its word lists, and gives flags that leave few settings at their defaults."""
    write("first.tsv", "".join(f"{name}\t{text}\n" for name, text in TEXTS.items()))
    write("k.tsv", "奔跑吧兄弟\t综艺\nRunning Man\t综艺\n")
    write("words.txt", "云原生 500 n\nBreaking Bad\n")
    write("stop.txt", "的\n新\n")
    lists = ("--keywords=k.tsv", "--user_dict=words.txt", "--stop_words=stop.txt")
    weights = ("--max_ngram_size=2", "--min_llr=0.5", "--max_df_percent=70", "--norm=2", "--log_normalize")
    return (*FIRST_DAY, *lists, "--fold", "--drop_numbers", *weights)


def job_of(*flags):
    return vectorize_job(parse(["vectorize", *map(str, flags)]).flags)


def run(*flags):
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        build_vectorize(pipeline, job_of(*flags), Execution(1))


def vectors_in(folder):
    return {
        name: {key: entries for part in Path(folder, name).glob("part-*") for key, entries in _vectors_of(part)}
        for name in ("tf-vectors", "tfidf-vectors")
    }


def _vectors_of(part):
    if part.suffix:
        rows = json_lines(part.read_bytes()) if part.suffix == ".jsonl" else pq.read_table(part).to_pylist()
        return [(row["id"], dict(zip(row["indices"], row["values"], strict=True))) for row in rows]
    with part.open("rb") as stream:
        pairs = SequenceFileReader(stream, str(part)).pairs(decode_vectors=True)
        return [(key, dict(zip(vector.indices, vector.values, strict=True))) for key, vector in pairs]
