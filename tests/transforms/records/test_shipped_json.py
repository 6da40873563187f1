"""JSON as log shippers and mongoexport write it."""

import base64
import gzip
import json
import random
import uuid
from datetime import UTC, datetime

import cramjam
import pytest

from beam_pipeline import PipelineError, Record
from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.records import text as text_files
from beam_pipeline.transforms.sequencefile.codecs import compress
from tests.support.running import read, write

NAMED = {"text_field": "name", "user_field": "user"}
# In GBK the second bytes of 誠, 調 and 諁 are a backslash and the two braces.
RECORDS = [Record("琅琊榜誠", "1"), Record('}{"a": "調諁', "2"), Record("x}{", "3")]
EVENTS = [{"user": one.user, "more": [{}, {"a": "}"}], "name": one.text} for one in RECORDS]
OBJECTS = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
LINES = "".join(one + "\n" for one in OBJECTS)
RUN = "".join(OBJECTS)


def raw_snappy(text):
    return bytes(cramjam.snappy.compress_raw(text.encode()))


FORMS = {
    "app.log": LINES,
    "part-00000": "\ufeff\r\n" + LINES.replace("\n", "\r\n"),
    "app.log.gz": gzip.compress(LINES.encode()),
    "export.csv": LINES,
    "array.txt": json.dumps(EVENTS, indent=1),
    "run.json": RUN,
    "stream-1-2026-10-01": "\ufeff" + RUN + "\n",
    "run.gz": gzip.compress(RUN.encode()),
    "spaced.json": " ".join(OBJECTS),
    "commas.json": ",".join(OBJECTS) + ",",
    "batches.json": "".join(OBJECTS[:2]) + "\r\n" + OBJECTS[2],
    "indented.json": "".join(json.dumps(event, indent=2) for event in EVENTS),
    "05_17.snappy": raw_snappy(LINES),
    "run.json.snappy": raw_snappy(RUN),
    "framed.snappy": compress("snappy", LINES.encode()),
    "a.tsv.snappy": raw_snappy("user\tname\n" + "".join(f"{one.user}\t{one.text}\n" for one in RECORDS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_result(here, name):
    for shares in (1, 7):
        assert read(write(name, FORMS[name]), shares=shares, **NAMED) == (RECORDS, [])


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_objects_run_together_in_another_encoding(here, encoding):
    assert read(write("a.json", RUN.encode(encoding)), encoding=encoding, **NAMED) == (RECORDS, [])


def test_a_banner_among_json_lines_is_a_reject(here):
    records, rejects = read(write("app.log", "starting\n" + LINES), **NAMED)
    assert (records, [reject.data for reject in rejects]) == (RECORDS, [b"starting"])


def test_json_is_plain_text_where_no_field_is_named(here):
    assert [record.text for record in read(write("app.log", LINES))[0]] == OBJECTS


def test_a_table_may_have_a_title_in_json(here):
    assert read(write("a.tsv", '{"name": "export"}\nuser\tname\n1\ta\n'), **NAMED) == ([Record("a", "1")], [])


@pytest.mark.parametrize("seed", range(5))
def test_a_run_longer_than_a_record_gives_each_object_once(here, monkeypatch, seed):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(limits, "RECORD_BYTES", 2000)
    choose = random.Random(seed)
    texts = ["".join(choose.choices('}{}{"\\ ,:a\n', k=choose.randrange(12))) for _ in range(400)]
    objects = [json.dumps({choose.choice(["a", ",", ""]): {}, "text": text}) for text in texts]
    path = write("a.json", "".join(objects))
    for shares in (1, 2, 37):
        assert read(path, shares=shares) == (list(map(Record, texts)), [])


@pytest.mark.parametrize("shares", [1, 5])
def test_a_cut_object_in_a_run_is_a_reject(here, shares):
    cut = '{"user": "9", "na'
    records, rejects = read(write("a.json", RUN + cut + RUN + cut), shares=shares, **NAMED)
    assert records == RECORDS + RECORDS[1:]
    assert b"".join(reject.data for reject in rejects).decode() == cut + OBJECTS[0] + cut
    assert rejects[0].position == len(RUN.encode())


def test_a_null_user_or_an_irregular_line_changes_only_its_own_row(here):
    lines = ['{"name": "a", "user": null}', '{"name": "b\tc", "user": 7, "x": NaN}', '{"name": "d", "user": "8"},']
    expected = [Record("a"), Record("b\tc", "7"), Record("d", "8"), *RECORDS]
    assert read(write("a.json", "\n".join([*lines, LINES])), **NAMED) == (expected, [])


def test_a_tiny_raw_snappy_block(here):
    assert read(write("a.snappy", raw_snappy("abc\n"))) == ([Record("abc")], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (raw_snappy(LINES)[:-3], "cut short or corrupt"),
        (raw_snappy(LINES) * 2, "cut short or corrupt"),
        (compress("snappy", LINES.encode())[:-3], "cut short"),
        (b"\xff" * 40, "corrupt"),
        (b"\x80\x80\x80\x80\x04" + b"x" * 40, "1,073,741,824 bytes.*limit of 512 MiB"),
    ],
    ids=range(5),
)
def test_a_snappy_file_that_cannot_be_read_is_named(here, content, message):
    with pytest.raises(PipelineError, match=rf"a\.snappy.*{message}"):
        read(write("a.snappy", content), **NAMED)


UUID = uuid.UUID("00112233-4455-4677-8899-aabbccddeeff")
PACKED = base64.b64encode(UUID.bytes).decode()


@pytest.mark.parametrize(
    ("value", "user", "identifier"),
    [
        ("1007.0", "1007", "1007.0"),
        ('{"$numberDouble": "1007.0"}', "1007", "1007.0"),
        ('{"$numberDecimal": "1007.000"}', "1007", "1007.000"),
        ('{"$numberDouble": "NaN"}', None, "NaN"),
        ("1.3800138E+10", "13800138000", "1.3800138E+10"),
        ("1234567890123456789.0", "1234567890123456789", "1234567890123456789.0"),
        ("10.50", "10.50", "10.50"),
        ('"1e3"', "1e3", "1e3"),
        (json.dumps({"$binary": {"base64": PACKED, "subType": "04"}}), str(UUID), str(UUID)),
        (json.dumps({"$binary": {"base64": PACKED, "subType": "03"}}), str(UUID), str(UUID)),
        (json.dumps({"$binary": PACKED, "$type": "04"}), str(UUID), str(UUID)),
        (json.dumps({"$binary": {"base64": PACKED, "subType": "05"}}), UUID.hex, UUID.hex),
        ('{"$timestamp": {"t": 1790877600, "i": 2}}', "1790877600:2", "1790877600:2"),
    ],
)
def test_users_and_ids_that_are_no_strings(here, value, user, identifier):
    line = f'{{"text": "a", "user": {value}, "id": {value}}}'
    expected = ([Record("a", user, identifier)], [])
    assert read(write("a.jsonl", line), user_field="user", id_field="id") == expected
    assert read(write("a.tsv", line), text_field="1.text", user_field="1.user", id_field="1.id") == expected


@pytest.mark.parametrize(
    "value",
    [
        "1.7908776E+12",
        "1.7908776e9",
        '{"$numberDouble": "1.7908776E+12"}',
        '{"$date": 1.7908776E+12}',
        '{"$timestamp": {"t": 1790877600, "i": 1}}',
    ],
)
def test_times_that_are_no_strings(here, value):
    records, _ = read(write("a.jsonl", f'{{"text": "a", "at": {value}}}'), time_field="at", timezone="Asia/Shanghai")
    assert [record.time for record in records] == [datetime(2026, 10, 1, 18, tzinfo=UTC)]


def test_damaged_bytes_are_a_reject(here):
    line = json.dumps({"text": "a", "user": {"$binary": {"base64": "#", "subType": "04"}}})
    records, rejects = read(write("a.jsonl", line), user_field="user")
    assert (records, len(rejects)) == ([], 1)


@pytest.mark.parametrize("shares", [1, 5])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("lines_before", [1, 200])
def test_objects_run_together_after_ordinary_lines(here, lines_before, encoding, shares):
    text = (OBJECTS[0] + "\n") * lines_before + RUN + "\r\n\nno JSON\n" + LINES + " ".join(OBJECTS)
    records, rejects = read(write("a.log", text.encode(encoding)), shares=shares, encoding=encoding, **NAMED)
    assert records == RECORDS[:1] * lines_before + RECORDS * 3
    assert [reject.reason for reject in rejects] == ["not valid JSON"]


def test_a_second_line_may_be_a_run_longer_than_a_record(here, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    assert read(write("a.json", OBJECTS[0] + "\n" + RUN * 50), **NAMED) == (RECORDS[:1] + RECORDS * 50, [])


def test_a_run_may_start_with_an_empty_object(here):
    records, rejects = read(write("stream-1-2026", "{}" + RUN), **NAMED)
    assert (records, [reject.reason for reject in rejects]) == (RECORDS, ["has no field name"])


def test_a_table_whose_first_cells_hold_json_is_not_taken_for_json(here):
    assert read(write("a.txt", 'more\tuser\tname\n{"a": 1}\t1\tx\n'), **NAMED) == ([Record("x", "1")], [])


def test_an_empty_raw_snappy_block_cannot_be_told_from_a_cut_file(here):
    with pytest.raises(PipelineError, match="cut short, or an empty raw Snappy block"):
        read(write("a.snappy", raw_snappy("")), **NAMED)


def test_a_binary_user_of_no_bytes_is_none(here):
    line = '{"name": "a", "user": {"$binary": {"base64": "", "subType": "00"}}}'
    assert read(write("a.json", line), **NAMED) == ([Record("a")], [])


@pytest.mark.parametrize(("name", "before", "path"), [("a.json", "", ""), ("a.tsv", "x\t", "2.")])
def test_a_double_that_is_both_user_and_id(here, name, before, path):
    write(name, "".join(f'{before}{{"name": "a", "n": {number}}}\n' for number in ("1.38E+10", "101.0")))
    records, rejects = read(name, text_field=f"{path}name", user_field=f"{path}n", id_field=f"{path}n")
    assert ([(one.user, one.id) for one in records], rejects) == ([("13800000000", "1.38E+10"), ("101", "101.0")], [])
