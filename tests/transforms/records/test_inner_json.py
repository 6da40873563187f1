"""Dotted paths that go on into a text that holds JSON."""

import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import PipelineError, Record
from tests.support.running import read, write

EVENTS = [json.dumps({"name": "琅琊榜", "who": {"id": 7}}), json.dumps({"name": 'a "b"', "who": '{"id": "8"}'})]
TEXTS = [*EVENTS, "server started"]
RECORDS = [Record("琅琊榜", "7"), Record('a "b"', "8")]
TSV = "".join(f"noon\t{text}\n" for text in TEXTS)


def saved_csv():
    text = io.StringIO()
    csv.writer(text).writerows([("at", "message"), *(("noon", text) for text in TEXTS)])
    return write("a.csv", text.getvalue())


def saved_parquet():
    pq.write_table(pa.table({"message": TEXTS, "log": [{"line": text} for text in TEXTS]}), "a.parquet")
    return "a.parquet"


def saved_workbook():
    book = openpyxl.Workbook()
    for text in ["message", *TEXTS]:
        book.active.append([text, "x"])
    book.save("a.xlsx")
    return "a.xlsx"


def saved_zip():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.tsv.gz", gzip.compress(f"at\tmessage\n{TSV}".encode()))
    return "a.zip"


def saved_json(wrap):
    return write("a.jsonl", "".join(json.dumps(wrap(text)) + "\n" for text in TEXTS))


@pytest.mark.parametrize(
    ("save", "holder", "options"),
    [
        (lambda: write("a.log", TSV), "2", {}),
        (lambda: write("a.tsv", "at\tmessage\n" + TSV), "2", {"header": True}),
        (lambda: write("a.tsv", "at\tlog.line\n" + TSV), "log.line", {}),
        (lambda: write("a.log", "#Fields: at message\n" + TSV), "message", {}),
        (lambda: write("a.log", TSV), "event", {"pattern": r"noon\t(?P<event>.*)"}),
        (lambda: write("a.log", TSV), "1", {"pattern": r"noon\t(.*)"}),
        (saved_csv, "message", {}),
        (saved_parquet, "message", {}),
        (saved_parquet, "log.line", {}),
        (saved_workbook, "message", {}),
        (saved_zip, "message", {}),
        (lambda: saved_json(lambda text: {"message": text}), "message", {}),
        (lambda: saved_json(lambda text: {"message": json.dumps(text)}), "message", {}),
        (lambda: saved_json(lambda text: {"a.b": text}), "a.b", {}),
        (lambda: saved_json(lambda text: {"log": json.dumps({"message": text})}), "log.message", {}),
    ],
)
def test_a_path_goes_on_into_a_text(here, save, holder, options):
    records, rejects = read(save(), text_field=f"{holder}.name", user_field=f"{holder}.who.id", **options)
    assert records == RECORDS
    assert ["JSON" in reject.reason and b"server started" in reject.data for reject in rejects] == [True]


def test_regular_rows_with_json_in_a_string(here):
    line = json.dumps({"host": "h", "log": EVENTS[0] + "\n"}) + "\n"
    records, _ = read(write("a.jsonl", line * 3), text_field="log.name", user_field="log.who.id", id_field="host")
    assert records == [Record("琅琊榜", "7", "h")] * 3


@pytest.mark.parametrize("name", ["message.name", "1.name"])
def test_a_column_with_the_whole_name_wins(here, name):
    assert read(write("a.tsv", f"message\t{name}\n{EVENTS[0]}\twhole\n"), text_field=name)[0] == [Record("whole")]
    line = json.dumps({name.split(".")[0]: EVENTS[0], name: "whole"})
    assert read(write("a.jsonl", line + "\n"), text_field=name)[0] == [Record("whole")]


def test_an_empty_cell_has_no_user(here):
    records, rejects = read(write("a.tsv", f"a\t{EVENTS[0]}\nb\t\\N\nc\t{{cut\n"), text_field=1, user_field="2.who.id")
    assert records == [Record("a", "7"), Record("b")]
    assert [reject.reason for reject in rejects] == ["the field 2 is not valid JSON"]


def test_a_first_line_that_does_not_decode_is_no_header(here):
    records, rejects = read(write("a.tsv", b"\xff\t{}\n" + f"a\t{EVENTS[0]}\n".encode()), text_field="2.name")
    assert (records, len(rejects)) == ([Record("琅琊榜")], 1)


@pytest.mark.parametrize(
    ("save", "field", "message"),
    [
        (saved_csv, "message.title", r"no field 'message\.title'.*'message\.name', 'message\.who\.id'"),
        (saved_csv, "massage.name", r"no field 'massage\.name'"),
        (saved_csv, "at.name", "'at' holds no JSON object"),
        (saved_parquet, "log.name", r"no field 'log\.name'.*'log\.line'"),
    ],
)
def test_a_path_that_leads_nowhere(here, save, field, message):
    with pytest.raises(PipelineError, match=message):
        read(save(), text_field=field)
