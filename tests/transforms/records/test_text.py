"""Logs as people have them."""

import bz2
import csv
import gzip
import io
import lzma
import zlib

import apache_beam as beam
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import PipelineError, ReadRecords, Record
from beam_pipeline.transforms.records import text as text_files
from beam_pipeline.transforms.records.work import Listing, work_items
from beam_pipeline.transforms.sequencefile.codecs import compress
from beam_pipeline.transforms.storage.model import File
from tests.support.examples import examples
from tests.support.running import TAG, in_process, log_text, read, write

CLEAN = "user\tfile name\tsize\n007\t太陽的後裔.mp4\t1\nu2\tRunning Man.mkv\t2\n"
EXPECTED = ([Record("太陽的後裔.mp4", "007"), Record("Running Man.mkv", "u2")], [])
NAMED = {"text_field": "file name", "user_field": "user"}
CSV = CLEAN.replace("\t", ",")

FORMS = {
    "clean.tsv": CLEAN,
    "bom.tsv": "\ufeff" + CLEAN,
    "crlf.tsv": CLEAN.replace("\n", "\r\n"),
    "cr.tsv": CLEAN.replace("\n", "\r"),
    "no last newline.tsv": CLEAN.rstrip(),
    "empty rows.tsv": "\n" + CLEAN.replace("\n", "\n\n\t\t\n  \n"),
    "title.tsv": "十月的日志\n\n" + CLEAN,
    "padded title.csv": "十月的日志,,\n,,\n" + CSV,
    "header case.tsv": CLEAN.replace("user\tfile name", " User \tFile_Name"),
    "trailing delimiters.csv": CSV.replace("1\n", "1,,\n"),
    "joined with cat.tsv": CLEAN.replace("u2", "\ufeffuser\tfile name\tsize\nu2"),
    "semicolons.csv": CLEAN.replace("\t", ";"),
    "tabs.csv": CLEAN,
    "commas.tsv": CSV,
    "sep line.csv": "sep=;\n" + CLEAN.replace("\t", ";"),
    "quoted.csv": "\ufeff" + "".join('"' + line.replace("\t", '","') + '"\r\n' for line in CLEAN.splitlines()),
    "quoted.tsv": "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in CLEAN.splitlines()),
    "UPPER.CSV": CSV,
    "rotated.csv.1": CSV,
    "日志 [十月] (1)/a [x].tsv": CLEAN,
    "members.TSV.GZ": gzip.compress(CLEAN.encode()[:30]) + gzip.compress(CLEAN.encode()[30:]),
    "spaced.csv": CSV.replace(",", ",  "),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.tsv.xz": lzma.compress(CLEAN.encode()),
    "a.tsv.zst": zstandard.compress(CLEAN.encode()),
    "a.tsv.deflate": zlib.compress(CLEAN.encode()),
    "a.tsv.snappy": compress("snappy", CLEAN.encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_result(here, name):
    assert read(write(name, FORMS[name]), **NAMED) == EXPECTED


@pytest.mark.parametrize("name", ["clean.tsv", "bom.tsv", "cr.tsv", "title.tsv", "padded title.csv", "semicolons.csv"])
def test_numbered_fields_with_a_header(here, name):
    assert read(write(name, FORMS[name]), user_field=1, text_field=2, header=True) == EXPECTED


@pytest.mark.parametrize("content", [",text\n0,a\n1,b\n", "user,text\n0,a,\n1,b,\n", "标题,\nuser,text\n0,a\n1,b\n"])
def test_no_row_is_taken_for_the_header(here, content):
    assert read(write("a.csv", content), text_field=2, header=True) == ([Record("a"), Record("b")], [])


def test_rows_above_the_header_are_rejects_and_a_reordered_header_stops_the_job(here):
    records, rejects = read(write("a.tsv", "标题\nu1\ta\nuser\ttext\nu2\tb\n"))
    assert records == [Record("b")]
    assert [reject.data for reject in rejects] == [b"u1\ta"]
    with pytest.raises(PipelineError, match="second header"):
        read(write("a.tsv", "user\ttext\nu1\ta\ntext\tuser\nb\tu2\n"))


def test_a_character_in_the_text_is_not_taken_for_the_separator(here):
    records, rejects = read(write("a.csv", "u,a.mp4,hd|zh\n" * 50 + "u,Hello, World.mp4,hd|zh\n"), text_field=2)
    assert records == [Record("a.mp4")] * 50
    assert len(rejects) == 1
    assert read(write("a.csv", "a|1\nb|2\n"), text_field=1) == ([Record("a|1"), Record("b|2")], [])


def test_a_few_lines_in_another_encoding_are_rejects_and_the_run_says_so(here):
    write("log.tsv", b"u\tplain\n" * 5000 + "u\tMüller\nu\tnaïve\n".encode("latin-1") + b"short\n" * 3)
    assert "2 record(s) do not decode" in (notes := in_process(*TAG))
    assert "--encoding" in notes
    write("log.tsv", "u\t太阳的后裔\n".encode("gbk") * 9)
    with (
        pytest.raises(Exception, match=r"No record of .*log.tsv decodes.*`encoding`"),
        beam.Pipeline("FnApiRunner") as p,
    ):
        _ = p | ReadRecords("log.tsv", text_field=2)


def test_each_file_has_its_own_header(here):
    write("logs/a.csv", "user,file name\n007,太陽的後裔.mp4\n")
    write("logs/b.csv", "FILE NAME;x;User\nRunning Man.mkv;0;u2\n")
    write("logs/empty.csv", "")
    write("logs/_SUCCESS", "junk")
    write("logs/.hidden/c.csv", "junk")
    assert read("logs", **NAMED) == read("logs/*", "logs/a.csv", **NAMED) == EXPECTED


def test_a_glob_below_a_folder_with_brackets(here):
    write("[2026] 日志/a.tsv", CLEAN)
    assert read("[2026] 日志/*.tsv", **NAMED) == EXPECTED


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "big5", "utf-16"])
def test_an_encoding_is_read_when_named_and_is_asked_for_when_not(here, encoding):
    path = write("a.tsv", CLEAN.encode(encoding))
    assert read(path, encoding=encoding, **NAMED) == EXPECTED
    if encoding == "utf-16":  # Its byte-order mark names it.
        assert read(path, **NAMED) == EXPECTED
        return
    with pytest.raises(PipelineError, match=r"a\.tsv.*`encoding`"):
        read(write(path, f"用戶\t名稱\n{CLEAN}".encode(encoding)), text_field="名稱")


def test_a_delimiter_that_is_also_half_of_a_gbk_character(here):
    path = write("a.txt", "u1|東方\n".encode("gbk"))
    assert path.read_bytes().count(b"|") == 2
    assert read(path, delimiter="|", text_field=2, encoding="gbk") == ([Record("東方")], [])


def test_a_reject_keeps_its_place_reason_and_bytes(here):
    good = "u1\t太阳的后裔.mp4\n".encode()
    data = good + b"u2\t\xff\xfe\n" + good + b"short\n" + good + b"a\tb\tc\n" + good
    records, rejects = read(write("a.tsv", data), text_field=2)
    assert len(records) == 4
    assert [reject.reason for reject in rejects] == [
        "not valid UTF-8 (see `encoding`)",
        "has 1 column, not 2",
        "has 3 columns, not 2",
    ]
    assert [data[reject.position :].split(b"\n")[0] for reject in rejects] == [reject.data for reject in rejects]


def test_tsv_has_no_quoting(here):
    records, _ = read(write("a.tsv", 'u1\t"12 inch.mp4\nu2\tb".mp4\n'), text_field=2)
    assert [record.text for record in records] == ['"12 inch.mp4', 'b".mp4']


def test_an_unclosed_quote_in_csv_costs_only_its_row(here):
    records, rejects = read(write("a.csv", 'u1,12" single\nu2,"open\nu3,plain\nu4,"a,b"\n'), text_field=2)
    assert [record.text for record in records] == ['12" single', "plain", "a,b"]
    assert [(reject.reason, reject.data) for reject in rejects] == [("a quote is never closed", b'u2,"open')]


@settings(max_examples=examples(150))
@given(st.lists(st.text('a中,"\n ;', max_size=12), min_size=1, max_size=30), st.integers(1, 9), st.integers(30, 90))
def test_csv_is_read_as_python_wrote_it_wherever_splits_and_blocks_fall(tmp_path_factory, texts, shares, chunk):
    sink = io.StringIO()
    csv.writer(sink).writerows([("text", "user"), *((text, f"u{n}") for n, text in enumerate(texts))])
    path = write(tmp_path_factory.getbasetemp() / "property.csv", sink.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "CHUNK_BYTES", chunk)
        found = read(path, user_field="user", shares=shares)
    assert found == ([Record(text, f"u{n}") for n, text in enumerate(texts)], [])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_split_point_of_a_text_file(here, ending):
    path = write("a.tsv", FORMS["title.tsv"].replace("\n", ending))
    assert read(path, shares=path.stat().st_size, **NAMED) == EXPECTED


@pytest.mark.parametrize(
    ("typed", "real"), [(r"\x01", "\x01"), (r"\t", "\t"), ("||", "||"), ("，", "，"), (None, "\x01")]
)
def test_delimiters_and_a_folder_joined_to_a_name(here, typed, real):
    path = write("000000_0", real.join([r"\N", "韩剧", "01.mp4"]) + "\n")
    assert read(path, delimiter=typed, user_field=1, text_field="2,3") == ([Record("韩剧/01.mp4")], [])


def test_an_ambiguous_separator_asks_for_the_flag(here):
    with pytest.raises(PipelineError, match="Give `delimiter`"):
        read(write("a.csv", "u1;a,b\nu2;c,d\n"), text_field=2)


@pytest.mark.parametrize("name", [name for name, content in FORMS.items() if isinstance(content, bytes)])
def test_a_cut_archive_fails_and_is_named(here, name):
    for missing in (1, 5, 20, len(FORMS[name]) - 1):
        with pytest.raises(PipelineError, match=name):
            read(write(name, FORMS[name][:-missing]), **NAMED)


def test_an_archive_of_many_blocks(here):
    text = log_text(120_000)
    for name, packed in (
        ("a.tsv.zst", zstandard.compress(text.encode())),
        ("a.tsv.gz", gzip.compress(text.encode(), 1)),
    ):
        records, _ = read(write(name, packed), user_field=1, text_field=2, shares=3)
        assert "".join(f"{record.user}\t{record.text}\n" for record in records) == text


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.tsv", FORMS["title.tsv"], {"text_field": "path"}, "no field 'path'.*'user', 'file name', 'size'"),
        ("a.tsv", CLEAN, {"text_field": "file name", "user_field": "uid"}, "no field 'uid'.*'user'"),
        ("a.tsv", CLEAN, {"text_field": 7}, "no field 7.*'1', '2', '3'"),
        ("a.log", CLEAN, {"user_field": "user"}, "plain lines.*`input_format`"),
        ("a.csv", "text,text\na,b\n", {}, "2 fields called"),
        ("a.log", "x\n", {"pattern": "(?P<path>.*)"}, "no field 'text'.*'path'"),
    ],
)
def test_a_missing_field_lists_those_that_are_there(here, name, content, settings, message):
    with pytest.raises(PipelineError, match=message):
        read(write(name, content), **settings)


def test_no_file_is_an_error_and_an_empty_file_is_not(here):
    with pytest.raises(PipelineError, match="matches no file"):
        read("logs/*.tsv")
    assert read(write("a.csv", ""), write("b.csv", "\n\n"), write("c.csv", "text\n"), write("d.gz", "")) == ([], [])


def test_work_items_are_even_and_leave_no_file_out():
    files = [File("big", 1000 << 20), *(File(f"small{n}", 1 << 20) for n in range(1000))]
    items = list(work_items(Listing(files, workers=2)))
    assert [piece.file for one in items for piece in one.pieces] == files
    sizes = [sum(piece.file.size for piece in one.pieces) / one.shares for one in items]
    assert max(sizes) <= 128 << 20
    assert sorted(sizes)[1] > 100 << 20


@pytest.mark.parametrize("label", ["Total", "合计："])
def test_a_row_of_totals_is_no_user(here, label):
    records, rejects = read(write("a.tsv", f"{CLEAN}total\ta\t1\nu3\t\t1\n{label}\t\t5\n"), **NAMED)
    assert records == [*EXPECTED[0], Record("a", "total"), Record("", "u3")]
    assert [reject.reason for reject in rejects] == ["is a row of totals, with no text"]


def test_a_tsv_with_quotes_as_excel_writes_them_is_read_as_csv_is(here):
    write("a.tsv", 'a\t"跑男 ""x"".mp4"\nu2\tb\n')
    for input_format in ("auto", "csv"):
        assert read("a.tsv", text_field=2, input_format=input_format)[0] == [Record('跑男 "x".mp4'), Record("b")]
