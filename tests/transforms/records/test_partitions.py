"""Folders such as dt=2026-10-01 are fields."""

import gzip
import io
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from beam_pipeline import PipelineError, Record
from beam_pipeline.transforms.records import read as reader
from beam_pipeline.transforms.records.model import records_in
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.files import parquet, sequence_file, tarred, workbook, zipped
from tests.support.running import read, write


def day(number, *clock):
    return datetime(2026, 10, number, *clock, tzinfo=UTC)


def table(save=pq.write_table, **columns):
    save(pa.table(columns), data := io.BytesIO())
    return data.getvalue()


FORMS = {
    "000000_0": ("x\x01跑男\n", {"text_field": 2}),
    "000000_0.gz": (gzip.compress("x\x01跑男\n".encode()), {"text_field": 2}),
    "a.csv": ("n,text\n1,跑男\n", {}),
    "a.jsonl": ('{"text": "跑男", "width": 3}\n', {}),
    "inner.tsv": ('x\t{"name": "跑男"}\n', {"text_field": "2.name"}),
    "lines.txt": ("跑男\n", {}),
    "pattern.log": ("GET 跑男\n", {"pattern": "GET (?P<text>.*)"}),
    "w3c.log": ("#Fields: c-ip uri\n1 跑男\n", {"text_field": "uri"}),
    "a.parquet": (parquet(["跑男"]), {}),
    "000001_0": (table(orc.write_table, text=["跑男"]), {}),
    "a.seq": (sequence_file(["跑男"], "none"), {}),
    "a.xlsx": (workbook({"log": [["n", "text"], [1, "跑男"]]}), {}),
    "a.zip": (zipped({"a.csv": "n,text\n1,跑男\n"}), {}),
    "document": ("跑男", {"input_format": "files"}),
}


@pytest.mark.parametrize("name", FORMS)
def test_folders_are_fields_in_every_format(here, name):
    content, settings = FORMS[name]
    path = write(f"t/DT=2026-10-01 08%3A05/who=a%2Fb%3D+%25张/{name}", content)
    fields = {"time_field": "dt", "user_field": "who"}
    in_shanghai, _ = read("t", **fields, **settings, timezone="Asia/Shanghai")
    assert in_shanghai[0].time == day(1, 0, 5)
    for source in ("t", path.parent, path, "t/*/who=*"):
        records, rejects = read(source, **fields, **settings)
        assert [record._replace(id=None) for record in records] == [Record("跑男", "a/b=+%张", None, day(1, 8, 5))]
        assert not rejects


@pytest.mark.parametrize(("name", "pack"), [("t.zip", zipped), ("dt=2020-01-01.tar.gz", lambda all: tarred(all, "gz"))])
def test_folders_inside_an_archive(here, name, pack):
    members = {"dt=2026-10-01/0": b"1\ta\n", "t/dt=2026-10-02/0": table(n=[1], text=["b"]), "t/0": b"1\tc\n"}
    records, _ = read(write(f"dt=2026-10-03/{name}", pack(members)), text_field=2, time_field="dt")
    assert [(record.text, record.time) for record in records] == [("a", day(1)), ("b", day(2)), ("c", day(3))]


@pytest.mark.parametrize(
    ("name", "content", "text_field"),
    [
        ("a.tsv", "text\tD_T\na\t2026-10-09\n", "text"),
        ("a.tsv", "text\tdt\na\t2026-10-09\n", 1),
        ("a.jsonl", '{"text": "a", "dt": "2026-10-09"}\n', "text"),
        ("a.parquet", table(text=["a"], dt=[date(2026, 10, 9)]), "text"),
    ],
)
def test_a_column_wins(here, name, content, text_field):
    write(f"t/dt=2026-10-01/hour=7/{name}", content)
    assert read("t", text_field=text_field, time_field="dt") == ([Record("a", time=day(9))], [])
    assert read("t", text_field=text_field, time_field="dt,hour") == ([Record("a", time=day(9, 7))], [])


def test_a_cell_that_holds_the_name_is_no_header(here):
    write("t/day=2026-10-01/000000_0", "u1\x01a\nu2\x01Day\nu3\x01b\n")
    assert read("t", text_field=2, time_field="day") == ([Record(text, time=day(1)) for text in ("a", "Day", "b")], [])


@pytest.mark.parametrize(
    ("folders", "time_field", "time"),
    [
        ("dt=20261001/hour=08", "dt,hour", day(1, 8)),
        ("dt=2026-10-01/hour=8/minute=5", "dt,hour,minute", day(1, 8, 5)),
        ("year=2026/month=10/day=2", "year,month,day", day(2)),
        ("y=2026/m=10/d=2/h=0", "y,m,d,h", day(2)),
        ("y=2026/m=10/d=2", "y,m,d,clock", day(2, 9, 30)),
        ("at=2026-10-01 09%3A30/zone=Z", "at,zone", day(1, 9, 30)),
        ("dt=2026-10-01", "dt,clock", day(1, 9, 30)),
        ("dt=2026-10-01/hour=__HIVE_DEFAULT_PARTITION__", "dt,hour", day(1)),
        ("y=2026/m=__HIVE_DEFAULT_PARTITION__/d=2/h=3", "y,m,d,h", None),
        ("dt=__HIVE_DEFAULT_PARTITION__", "dt", None),
        ("dt=2020-01-01/copy/dt=2026-10-01", "dt", day(1)),
    ],
)
def test_a_time_from_several_fields(here, folders, time_field, time):
    write(f"t/{folders}/a.csv", "text,clock\na,9:30\n")
    assert read("t", time_field=time_field) == ([Record("a", time=time)], [])


@pytest.mark.parametrize("content", [b"x\ny\n", table(n=[1, 2]), b'{"n": 1}\n{"n": 2}\n'])
def test_every_field_may_be_a_folder(here, content):
    write("t/show=跑男/a" + ".jsonl" * content.startswith(b"{"), content)
    assert read("t", text_field="show") == ([Record("跑男")] * 2, [])


def test_a_large_file_is_cut_and_a_missing_column_is_named(here):
    write("t/dt=2026-10-01/a.tsv", "n\ttext\n" + "".join(f"{n}\t{n}\n" for n in range(999)))
    assert read("t", time_field="dt", shares=5) == ([Record(str(n), time=day(1)) for n in range(999)], [])
    write("t/dt=2026-10-02/a.parquet", parquet(["a"]))
    with pytest.raises(PipelineError, match=r"02/a\.parquet has no field 'n'"):
        read("t", time_field="dt", user_field="n")
    with pytest.raises(PipelineError, match="`pattern` has no field 'who'"):
        read("t", pattern="(?P<text>.*)", user_field="who")


def test_small_files_that_are_joined_keep_their_values(here, monkeypatch):
    for number in range(1, 6):
        write(f"t/dt=2026-10-0{number}/000000_0", "u\x01a\n" * number)
    spec = InputSpec.of("t", text_field=2, time_field="dt")
    monkeypatch.setattr(reader, "_read_alone", None)  # None of them may be read on its own.
    batch, _ = reader.read_item(WorkItem(0, list(map(Piece, list_files(spec.inputs))), 1, ("text", "time")), spec)
    assert [record.time for record in records_in(batch)] == [day(n) for n in range(1, 6) for _ in range(n)]
