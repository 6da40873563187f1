"""Running the product as a user does, and reading what it wrote."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.cli.parser import parse
from beam_pipeline.cli.settings import tag_job
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.tag.graph import build_tag
from beam_pipeline.transforms.records.model import Reject, records_in
from beam_pipeline.transforms.records.read import checked_columns, layout_of, read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem, cut
from beam_pipeline.transforms.results.forget import Forgetter
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.warm import run_warm

COMMAND = [sys.executable, "-m", "beam_pipeline"]
TAG = ("--input=log.tsv", "--keywords=k.tsv", "--user_field=1", "--text_field=2", "--output=out")

TOKENIZE = ("tokenize", "--input=log.tsv", "--id_field=1", "--text_field=2", "--output_format=jsonl")
_COPY = """
import sys
from beam_pipeline.runners.options import parse_options
from beam_pipeline.transforms import storage
parse_options(sys.argv[3:], [])
source, target = map(storage.absolute, sys.argv[1:3])
for file in storage.file_system(source).walk(source):
    storage.write_bytes(target + file.path[len(source):], storage.read_bytes(file.path))
"""
VECTORIZE = ("vectorize", *TOKENIZE[1:], "--max_ngram_size=2", "--norm=2")
# Python and the libraries may read these variables as they start, so a call that sets one needs a new process.
_READ_AT_START = ("PYTHON", "NUMBA", "BEAM_PIPELINE_CHECK_BOUNDS", "STORAGE_EMULATOR_HOST")


def copy_folder(source, target, flags, env, on_host=()):
    """To or from remote storage."""
    subprocess.run([*on_host, sys.executable, "-c", _COPY, source, target, *flags], env=os.environ | env, check=True)


def cli(*words, status=0, env=None, on_host=(), **settings):
    words = list(map(str, words))
    environment = os.environ | (env or {})
    if settings or any(name.startswith(_READ_AT_START) for name in env or ()):
        command = [*map(str, on_host), *COMMAND, *words]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, **settings)
    else:
        done = run_warm(words, environment, tuple(map(str, on_host)))
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr or "--debug" in words
    return done


def error_of(*words, status=1, **settings):
    message = cli(*words, status=status, **settings).stderr
    assert message.count("\n") == 1, message
    return message


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_lines(data):
    return [json.loads(line) for line in data.splitlines() if line]


def rows(dataset, folder="out"):
    return [row for part in sorted(Path(folder, dataset).glob("part-*")) for row in json_lines(part.read_bytes())]


def summary(folder="out"):
    totals = json.loads(Path(folder, "summary.json").read_bytes())
    if totals["job"] == "tag":
        assert totals["records_read"] == sum(totals[f"records_{kind}"] for kind in ("tagged", "untagged", "rejected"))
    assert Path(folder, "_SUCCESS").exists()
    return totals


def result(folder):
    """What must be the same on every runner."""
    datasets = ("tagged", "profiles", "tf-vectors", "tfidf-vectors", "rejects", "tokenized-documents")
    return summary(folder), [sorted(rows(name, folder), key=json.dumps) for name in datasets]


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def read(*paths, shares=1, **settings):
    """The records and rejects of files, each read in that many pieces, with no pipeline."""
    spec = InputSpec.of(map(str, paths), **settings)
    files = list_files(spec.inputs)
    columns = checked_columns(files, spec)
    whole = [WorkItem(0, [Piece(file)], shares, columns) for file in files]
    items = [item for one in whole for item in cut(one, partial(layout_of, spec))]
    found = [some for item in items for some in read_item(item, spec)]
    records = [record for some in found if isinstance(some, pa.RecordBatch) for record in records_in(some)]
    return records, [some for some in found if isinstance(some, Reject)]


def log_text(count, users=50):
    names = ["奔跑吧兄弟.E{}.mp4", "太阳的后裔{}.mkv", "报告{}.docx", "Running.Man.{}.mp4", "来自星星的你第{}集.mp4"]
    return "".join(f"u{n % users}\t/d{n}/{names[n * 7 // 3 % 5].format(n % 40)}\n" for n in range(count))


def in_process(*words):
    """A job on the engine inside Beam, without the cost of starting the command. Gives its notes."""
    call = parse(list(map(str, words)))
    job = tag_job(call.flags)
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        build_tag(pipeline, job, Execution(2))
    return " ".join(summary(job.output)["notes"])


def forget(folder, *users):
    return Forgetter(Result.open(str(folder)), users, users).forget()
