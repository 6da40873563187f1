"""Texts that are all matches, and the other things that must not grow faster than the job."""

import io
import json
import random
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from beam_pipeline.transforms.core.batches import ROW_HASH
from beam_pipeline.transforms.core.substrings import found_in
from beam_pipeline.transforms.outputs import jsontext
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.outputs.parts import copy_rows
from beam_pipeline.transforms.results.report.page import render
from beam_pipeline.transforms.results.result import Result
from beam_pipeline.transforms.storage import parts
from beam_pipeline.transforms.tagging import examples, tagger
from tests.jobs.test_failures import two_gigabytes
from tests.support.running import TAG, cli, files_in, in_process, summary, write

TITLE = "奔跑吧兄弟之超级无敌长的名字第二季特别篇"
TABLE = f"keyword\tcategory\ttitle\n跑男\t综艺\t{TITLE}\n跑男\t真人秀\t{TITLE}\n"
MATCHES = [{"keyword": 'a"\n', "start": start} for start in range(7)]
ROWS = pa.record_batch(
    {
        "user": ["u", None, "v", "=w"],
        "text": ['[{"a",\n"matches":[', "b", ',"matches":[\r\n', ""],
        "tags": [["x", "y", "z"], ["x"], [], ["x"]],
        "matches": [MATCHES, MATCHES[:4], [], MATCHES[:3]],
    }
)


def written(batch, name):
    stream = io.BytesIO()
    OutputFormat(name).writer(stream, batch.schema).write(batch)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["jsonl", "csv"])
def test_long_rows_are_written_and_copied_in_pieces_to_the_same_bytes(here, monkeypatch, name):
    whole = written(ROWS, name)
    without_first = written(ROWS.slice(1), name)
    monkeypatch.setattr(jsontext, "LONG_LIST", 2)
    monkeypatch.setattr(parts, "_PIECE_BYTES", 5)
    assert written(ROWS, name) == whole
    part = str(write(here / f"part.{name}", whole))
    assert [row["text"] for row in parts.rows_in(part, ["text"])] == ROWS["text"].to_pylist()
    copy_rows(part, str(here / "copy"), iter([False, True, True, True]))
    assert (here / "copy").read_bytes() == without_first


def test_encoded_matches_give_the_same_result(here, monkeypatch):
    write("k.tsv", TABLE)
    write("log.tsv", "u\t" + "跑男 " * 9 + "\nv\t跑男 云端小镇\nw\t云端小镇\nx\t云端小镇\n")
    in_process(*TAG, "--output=plain")
    monkeypatch.setattr(tagger, "_MOST_SPELT_OUT", 4)
    in_process(*TAG)
    plain, encoded = files_in("plain"), files_in("out")
    names = [name for name in plain if name.startswith(("tagged", "profiles")) or name.endswith(".tsv")]
    assert len(names) >= 5
    assert [name for name in names if plain[name] != encoded[name]] == []


def test_examples_are_those_of_the_lowest_row_hashes(monkeypatch):
    monkeypatch.setattr(examples, "_FEWEST_HELD", 20)
    monkeypatch.setattr(examples, "_MATCHES_AT_ONCE", 16)
    generator = np.random.default_rng(1)
    hashes = generator.integers(0, 2**63, 2000) >> generator.integers(0, 2, 2000) * 14
    entries = generator.integers(0, 30, 2000).astype(np.int32)
    kept = examples.Examples()
    chooser = examples.ExampleChooser(30, kept)
    for rows in np.split(np.arange(2000), 40):
        batch = {"text": ["a"] * 50, "matches": [[{"start": 0, "end": 1}]] * 50, ROW_HASH: hashes[rows]}
        chooser.add(pa.record_batch(batch), np.arange(50), entries[rows])
    expected = [one for entry in range(30) for one in sorted(hashes[entries == entry])[:3]]
    assert kept.best()["row_hash"].to_pylist() == expected


def test_many_strings_are_found_as_each_would_be_alone():
    generator = random.Random(1)
    strings = [bytes(generator.choices(b"ab", k=generator.randrange(14))) for _ in range(500)]
    for text in (b"", b"ab", b"".join(strings[:30])):
        assert found_in(text, strings) == {string for string in strings if string in text}


def test_the_report_lists_only_some_days_and_categories(here):
    write("log.tsv", "u\t跑男\t2026-10-01\n")
    in_process(*TAG, "--time_field=3")
    counts = {f"c{number}": number + 1 for number in range(100)}
    statistics = json.loads(Path("out/statistics.json").read_bytes())
    statistics["days"] = {str(date(2020, 1, 1) + timedelta(day)): counts for day in range(1000)}
    page = render(summary() | {"categories": counts}, statistics, Result.open("out").listings()).decode()
    assert len(page) < 400_000
    assert "The last 366 of 1,000 days." in page
    assert "and 90 more in statistics.json" in page
    assert "c99 100<" in page


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_a_text_at_the_limit_that_is_all_matches_is_tagged_in_two_gigabytes(here):
    write("k.tsv", TABLE)
    write("log.tsv", "u\t" + "跑男 " * ((31 << 20) // 7) + "\n")
    cli(*TAG, "--output_format=csv", preexec_fn=two_gigabytes)
    assert summary()["categories"] == {"综艺": 1, "真人秀": 1}
