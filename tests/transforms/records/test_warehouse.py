"""ORC, Avro and Parquet, as Spark's, ORC's and Avro's Java writers wrote them, and as they come damaged."""

import gzip
import io
import json
import tarfile
import uuid
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from beam_pipeline import PipelineError, Record
from beam_pipeline.transforms.records.model import records_in
from beam_pipeline.transforms.records.read import layout_of, read_item
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.work import Piece, WorkItem, cut
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.running import read, write
from tests.support.tools import DATA

FILES = DATA / "warehouse"
MOMENT = datetime(2026, 10, 1, 0, 5, tzinfo=UTC)
NAMES = [f"名{n}" for n in range(30)]
USERS = [None, *map(str, range(1001, 1030))]
EACH_FORMAT = ["spark-zlib.orc", "spark-snappy.avro", "spark-snappy.parquet"]


def texts(path, field, **settings):
    records, rejects = read(path, text_field=field, **settings)
    assert not rejects
    return [record.text for record in records]


def times(path, field, zone):
    return {record.time for record in read(path, text_field=1, time_field=field, timezone=zone)[0]}


def avro(schema, records, **options):
    stream = io.BytesIO()
    fastavro.writer(stream, schema, records, **options)
    return stream.getvalue()


def record_of(name="Row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


@pytest.mark.parametrize(
    "name",
    [f"spark-{codec}.orc" for codec in ("none", "zlib", "snappy", "lz4", "zstd", "lzo")]
    + [f"spark-{codec}.avro" for codec in ("uncompressed", "deflate", "snappy", "bzip2", "xz", "zstandard")]
    + ["spark-snappy.parquet"],
)
def test_sparks_files_are_known_by_their_magic(here, name):
    path = write("part-0", (FILES / name).read_bytes())
    found = read(path, text_field="name", user_field="user", time_field="at", timezone="Asia/Shanghai")
    assert found == ([Record(text, user, None, MOMENT) for text, user in zip(NAMES, USERS, strict=True)], [])


@pytest.mark.parametrize("name", EACH_FORMAT)
def test_paths_lead_into_structs_maps_and_json(name):
    path = FILES / name
    assert texts(path, "File.Path") == texts(path, "3.path") == [f"/{text}" for text in NAMES]
    assert texts(path, "file.size,file.path")[7] == "7//名7"
    assert texts(path, "props.file.name") == ["", *NAMES[1:]]
    assert texts(path, "props.os,props.file.name")[1] == "tv/名1"
    assert texts(path, "message.name") == NAMES
    assert times(path, "day", "+08:00") == {datetime(2026, 9, 30, 16, tzinfo=UTC)}
    with pytest.raises(PipelineError, match=r"no field 'props.nome'. Its fields are: 'props.file.name', 'props.os'"):
        read(path, text_field="props.nome")
    for field, message in [("list", "not text"), ("props", "not text"), ("file.nome", "'file.size', 'file.path'")]:
        with pytest.raises(PipelineError, match=message):
            read(path, text_field=field)


@pytest.mark.parametrize("name", EACH_FORMAT)
def test_a_decimal_id_stays_as_spelt(name):
    assert read(FILES / name, text_field="name", id_field="user")[0][7].id == "1007.0000000000"
    both = read(FILES / name, text_field="name", id_field="user", user_field="user")[0][7]
    assert (both.user, both.id) == ("1007", "1007.0000000000")


def test_only_whole_decimal_users_lose_their_zeros(here):
    users = pa.array(map(Decimal, ["0", "-7", "1000", "1.5", "12345678901234567890123"]), pa.decimal128(38, 10))
    pq.write_table(pa.table({"text": ["a"] * 5, "user": users}), "a.parquet")
    found = [record.user for record in read("a.parquet", user_field="user")[0]]
    assert found == ["0", "-7", "1000", "1.5000000000", "12345678901234567890123"]


def test_instants_ignore_the_zone_and_local_times_are_in_it():
    instants = [("spark-snappy.parquet", "at"), ("spark-snappy.avro", "at"), ("events.avro", "instant")]
    for name, field in [*instants, ("000000_0", 3)]:
        assert times(FILES / name, field, "UTC") == times(FILES / name, field, "-05:00") == {MOMENT}
    for name, field in [("spark-zlib.orc", "at"), *((name, "local") for name in [*EACH_FORMAT, "events.avro"])]:
        assert times(FILES / name, field, "+08:00") == {MOMENT}
        assert times(FILES / name, field, "UTC") == {MOMENT.replace(hour=8)}


def test_the_year_9999_does_not_wrap():
    for name in ("spark-snappy.parquet", "spark-snappy.avro"):
        assert times(FILES / name, "never", "+08:00") == {datetime(9999, 12, 30, tzinfo=UTC)}
    with pytest.raises(PipelineError, match="outside the years 1678 to 2261"):
        times(FILES / "spark-zlib.orc", "never", "UTC")


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_is_local_only_from_impala(here, store_schema):
    at = pa.array([datetime(2026, 10, 1, 8, 5)], pa.timestamp("ns"))
    table = pa.table({"text": ["a"], "at": at, "in": pa.StructArray.from_arrays([at], ["at"])})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema)
    writer = pq.read_metadata("a.parquet").created_by.encode()
    write("b.parquet", (here / "a.parquet").read_bytes().replace(writer, b"impala version 4.1".ljust(len(writer))))
    for field in ("at", "in.at"):
        assert times("a.parquet", field, "+08:00") == {MOMENT.replace(hour=8)}
        assert times("b.parquet", field, "+08:00") == {MOMENT}


@pytest.mark.parametrize("store_schema", [True, False])
def test_parquets_uuids_json_and_maps_of_other_kinds(here, store_schema):
    user = uuid.UUID(int=0xFF << 64)
    columns = {
        "user": pa.array([user.bytes, None], pa.uuid()),
        "json": pa.array(['{"name": "跑男"}', "{}"], pa.json_()),
        "by_number": pa.array([[(7, "a"), (7, "b")], []], pa.map_(pa.int32(), pa.string())),
        "deep": pa.array([[("k", {"name": "c"})], None], pa.map_(pa.string(), pa.struct({"name": pa.string()}))),
        "props": pa.array([[("body", '{"name": "d"}')]] * 2, pa.map_(pa.string(), pa.string())),
    }
    pq.write_table(pa.table(columns), "a.parquet", store_schema=store_schema)
    assert [record.user for record in read("a.parquet", text_field="json", user_field="user")[0]] == [str(user), None]
    assert texts("a.parquet", "json") == ['{"name": "跑男"}', "{}"]
    assert texts("a.parquet", "by_number.7,deep.k.name") == ["b/c", "/"]
    assert texts("a.parquet", "props.body.name") == ["d", "d"]


def test_avros_types():
    path = FILES / "events.avro"
    assert texts(path, "kind")[:2] == ["PLAY", "STOP"]
    assert [record.user for record in read(path, text_field="name", user_field="user")[0]] == USERS
    assert texts(path, "session") == texts(path, "device") == [str(uuid.UUID(int=n)) for n in range(30)]
    assert set(texts(path, "price")) == {"-1.50"}
    assert texts(path, "before.name") == ["", *NAMES[:-1]]


def test_avro_as_flume_writes_it(here):
    event = record_of(headers={"type": "map", "values": "string"}, body="bytes")
    body = json.dumps({"name": "跑男"}).encode()
    write("events", avro(event, [{"headers": {"host": "h1"}, "body": body}]))
    assert read("events", text_field="body.name", user_field="headers.host")[0] == [Record("跑男", "h1")]
    records, rejects = read(write("bare", avro("bytes", ["跑男".encode(), b"\xff"])), text_field="value")
    assert (records, len(rejects)) == ([Record("跑男")], 1)


def test_a_union_of_records_has_the_fields_of_all(here):
    kinds = [record_of("Play", name="string"), record_of("Search", query="string"), "null"]
    events = [{"event": {"name": "a"}}, {"event": {"query": "b"}}, {"event": None}]
    assert texts(write("a.avro", avro(record_of(event=kinds), events)), "event.name,event.query") == ["a/", "/b", "/"]


@pytest.mark.parametrize(("name", "field"), [("000000_0", 2), ("events.avro", "name")])
def test_pieces_give_each_row_once_with_the_same_id(name, field):
    def records(shares):
        spec = replace(InputSpec.of([FILES / name], text_field=field), always_ids=True)
        item = WorkItem(0, [Piece(*list_files(spec.inputs))], shares, ("text", "id"))
        found = [some for piece in cut(item, None) for some in read_item(piece, spec)]
        return [record for some in found if isinstance(some, pa.RecordBatch) for record in records_in(some)]

    whole = records(1)
    assert [record.text for record in whole] == NAMES
    assert len({record.id for record in whole}) == 30
    for shares in (2, 3, 7, 150):
        assert records(shares) == whole


@pytest.mark.parametrize(("shares", "rows"), [(2, [18, 12]), (4, [12, 6, 6, 6]), (10, [6] * 5)])
def test_stripes_go_to_pieces_that_follow_each_other(shares, rows):
    spec = InputSpec.of([FILES / "000000_0"], text_field=2)
    whole = WorkItem(0, [Piece(*list_files(spec.inputs))], shares, ("text",))
    items = cut(whole, partial(layout_of, spec))
    assert [len(next(read_item(item, spec))) for item in items] == rows


def test_an_orc_union_gives_the_value_that_it_holds(here):
    numbers = range(20_000)  # They make more than one batch.
    branches = [pa.array([f"u{n}" for n in numbers]), pa.array(numbers)]
    union = pa.UnionArray.from_sparse(pa.array([n % 3 % 2 for n in numbers], pa.int8()), branches)
    orc.write_table(pa.table({"text": union}), "a.orc")
    assert texts("a.orc", "text") == [str(n) if n % 3 == 1 else f"u{n}" for n in numbers]


def test_hives_own_kinds_of_orc():
    assert texts(FILES / "000000_0", "_col1") == NAMES
    assert texts(FILES / "empty.orc", "name") == []
    with pytest.raises(PipelineError, match="give the column's number"):
        read(FILES / "000000_0", text_field="name")
    with pytest.raises(PipelineError, match=r"bucket_00000 belongs to a transactional \(ACID\) Hive table"):
        read(FILES / "bucket_00000", text_field="row.name")


@pytest.mark.parametrize("name", ["000000_0", "events.avro"])
def test_a_cut_file_fails_and_is_named(here, name):
    data = (FILES / name).read_bytes()
    for size in range(8, len(data), 13):
        if not data[:size].endswith(data[-16:]):  # Avro has no footer, so it may end after any block.
            with pytest.raises(PipelineError, match=r"part-0 cannot be read as \w+; it may be cut short"):
                read(write("part-0", data[:size]), text_field=1, shares=3)


def test_any_damage_to_an_avro_block_fails(here):
    data = (FILES / "events.avro").read_bytes()
    for index in range(data.index(data[-16:]), len(data), 7):
        write("part-0", data[:index] + bytes([data[index] ^ 0x55]) + data[index + 1 :])
        with pytest.raises(PipelineError, match="part-0 cannot be read as Avro"):
            read("part-0", text_field="name", shares=3)


def test_orc_leaves_other_columns_unread(here):
    unreadable = {"text": "a", "never": datetime(9999, 1, 1)}
    orc.write_table(pa.Table.from_pylist([unreadable]), "a.orc")
    orc.write_table(pa.table({"in": [unreadable]}), "b.orc")
    assert texts("a.orc", "text") == texts("b.orc", "in.text") == ["a"]


def test_a_wrong_format_and_outer_compression_are_named(here):
    for name, kind in [("000000_0", "an ORC"), ("events.avro", "an Avro")]:
        with pytest.raises(PipelineError, match=f"is {kind} file, not tsv"):
            read(FILES / name, input_format="tsv", text_field=1)
    with pytest.raises(PipelineError, match="compressed as a whole"):
        read(write("a.avro.gz", gzip.compress((FILES / "events.avro").read_bytes())))


def test_in_archives(here):
    with zipfile.ZipFile("a.zip", "w") as packed, tarfile.open("a.tgz", "w:gz") as tar:
        for number, name in enumerate(EACH_FORMAT):
            packed.write(FILES / name, str(number))
            tar.add(FILES / name, str(number))
    assert texts("a.zip", "name") == texts("a.tgz", "name") == NAMES * 3


def test_small_files_of_every_format_in_one_work_item(here):
    for number, name in enumerate(EACH_FORMAT * 4):
        write(f"table/{number:06}_0", (FILES / name).read_bytes())
    spec = InputSpec.of(["table"], text_field="name")
    batch, _ = read_item(WorkItem(0, [Piece(file) for file in list_files(spec.inputs)], 1, ("text",)), spec)
    assert batch["text"].to_pylist() == NAMES * 12


def test_a_key_that_a_later_file_lacks_is_noted(here):
    schema = record_of(props={"type": "map", "values": "string"})
    paths = [write(f"{key}.avro", avro(schema, [{"props": {key: "x"}}])) for key in "ab"]
    spec = InputSpec.of(paths, text_field="props.a")
    batch, metrics = read_item(WorkItem(0, [Piece(file) for file in list_files(spec.inputs)], 1, ("text",)), spec)
    assert batch["text"].to_pylist() == ["x", ""]
    assert list(metrics.notes) == ["Some input has no value for 'props.a', which is a key of a map."]


@pytest.mark.parametrize("text", ["ORC\n跑男\n", "ORCL\x01a\x02b\n", "ORCHID\t1\n"])
def test_text_may_start_as_orc_does(here, text):
    assert texts(write("log", text), "text") == text.splitlines()


def test_int96_as_a_text_or_an_id_neither_wraps_nor_loses_digits(here):
    never = pa.array([datetime(9999, 12, 31), None], pa.timestamp("us"))
    at = pa.array([1790841900123456789, 0], pa.timestamp("ns"))
    pq.write_table(pa.table({"never": never, "at": at}), "a.parquet", use_deprecated_int96_timestamps=True)
    assert texts("a.parquet", "never") == ["9999-12-31 00:00:00.000", ""]
    record = read("a.parquet", text_field="never", id_field="at")[0][0]
    assert record.id == "2026-10-01 08:05:00.123456789"
    assert read("a.parquet", text_field="at", time_field="never")[0][-1].text == "1970-01-01 00:00:00.000000000"
