"""A run reads exactly what it planned, or names the file."""

import csv
import os
import random
from functools import partial

import pyarrow as pa
import pytest

from beam_pipeline import PipelineError
from beam_pipeline.transforms.records import read as reader
from beam_pipeline.transforms.records import text as text_files
from beam_pipeline.transforms.records.model import records_in
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Listing, cut, work_items
from beam_pipeline.transforms.storage.changes import pinned
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.running import log_text, read, write


def planned_run(spec, workers, meanwhile=lambda: None):
    files = list(map(pinned, list_files(spec.inputs)))
    columns, texts = reader.checked_columns(files, spec), []
    for pack in work_items(Listing(files, workers, columns)):
        meanwhile()
        for item in cut(pack, partial(reader.layout_of, spec)):
            for found in reader.read_item(item, spec):
                texts += [record.text for record in records_in(found)] if isinstance(found, pa.RecordBatch) else []
                meanwhile()
    return texts


@pytest.mark.parametrize("seed", range(40))
def test_a_file_that_changes_gives_the_planned_rows_or_is_named(here, seed, monkeypatch):
    chance, calls = random.Random(seed), iter(range(1000))
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 40_000)
    text, name = log_text(chance.choice([20, 9000])), chance.choice(["a.tsv", "a.csv"])
    path = write(name, text[:-3] if (is_half := seed % 10 == 0) else text)
    os.utime(path, (0, 0))
    changes = [
        lambda: path.open("a").write(text[-3:] * is_half + "new\trow\nhalf"),
        lambda: os.truncate(path, chance.randrange(len(text))),
        lambda: (path.rename("rotated"), write(name, "new\trow\n" + text)),
        lambda: write(name, text.replace("u7", "v7")),
        path.unlink,
    ]
    moment = 0 if is_half else chance.randrange(4)
    try:
        texts = planned_run(InputSpec.of(name, text_field=2), 3, lambda: next(calls) == moment and changes[seed % 5]())
    except PipelineError as error:
        assert seed % 5
        assert f"{name} changed" in str(error)
    else:
        assert texts == [line.split("\t")[1] for line in text.splitlines()]


@pytest.mark.parametrize("seed", range(12))
def test_csv_cut_anywhere_and_small_files_read_together(here, seed, monkeypatch):
    chance = random.Random(seed)
    cells = ["a", "名", '"', '""', "\n", ",", " "] if seed % 2 else ["a", "名"]
    rows = [["u", "x" + "".join(chance.choices(cells, k=chance.randrange(6))) + "x"] for _ in range(9000)]
    for number in range(-1, 30):
        with open(f"{number:02}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["user", "text"], *(rows if number < 0 else rows[number * 9 :][:9])])
            file.write(chance.choice(["", "", "", "short", 'u,"open']) * (number > 0))
    assert [record.text for record in read("-1.csv", shares=7)[0]] == [text for _, text in rows]
    spec = InputSpec.of("[0-9]*.csv")
    together = planned_run(spec, 1)
    monkeypatch.setattr(reader, "_SMALL_BYTES", 0)
    assert together == planned_run(spec, 1) == [text for _, text in rows[:270]]
