"""Tables whose folders hold more than their rows."""

import io
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import ANY

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFileContent, ManifestFile
from pyiceberg.types import StringType

from beam_pipeline import PipelineError
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.files import parquet
from tests.support.running import error_of, in_process, read, rows, write
from tests.support.tools import DATA

OLD, NEW, OTHER = "dt=1%3A0/old.parquet", "dt=1%3A0/new.parquet", "dt=2/other.parquet"


def action(kind, path, **more):
    return {kind: {"path": path.replace("%", "%25"), **more}}


def log_file(name, actions):
    if name.endswith(".json"):
        return "".join(json.dumps(one) + "\n" for one in actions).encode()
    pq.write_table(pa.Table.from_struct_array(pa.array(actions)), data := io.BytesIO())
    return data.getvalue()


def table(log, files=(OLD, NEW, OTHER), root="lake/t", save=write):
    for name in [*files, "_change_data/cdc.parquet"]:
        save(f"{root}/{name}", parquet(["跑男"]))
    for name, actions in log.items():
        version, dot, rest = name.partition(".")
        save(f"{root}/_delta_log/{version.zfill(20 * version.isdigit())}{dot}{rest}", log_file(name, actions))


def listed(pattern):
    notes = []
    return [file.path.rpartition("/")[2] for file in list_files([str(pattern)], notes.append)], " ".join(notes)


ADDS = [action("add", path) for path in (OLD, NEW, OTHER)]
REPLACED = [*ADDS[1:], action("remove", OLD)]
VECTOR = action("add", OLD, deletionVector={"storageType": "u", "cardinality": 1})
LOGS_THAT_REMOVE = {
    "commit": {"0.json": ADDS[:1], "1.json": REPLACED},
    "absolute": {"0.json": ADDS, "1.json": [action("remove", f"s3://bucket/t/{OLD}")]},
    "checkpoint": {"10.checkpoint.parquet": REPLACED},
    "after a checkpoint": {"10.checkpoint.parquet": ADDS, "11.json": REPLACED[-1:]},
    "parts": {f"10.checkpoint.{part:010}.{3:010}.parquet": [one] for part, one in enumerate(REPLACED, 1)},
    "a part is missing": {"0.json": ADDS[1:], f"1.checkpoint.{1:010}.{2:010}.parquet": ADDS},
    "sidecar": {"9.checkpoint.80a0-83e8.json": [action("sidecar", "s.parquet")], "_sidecars/s.parquet": REPLACED},
}


def users_in(path):
    records, _ = read(path, user_field="user")
    return "".join(sorted(record.user for record in records))


def rows_of(*users):
    return pa.table({"user": list(users), "text": ["跑男.mp4"] * len(users)})


def lake():
    """Unpacks the tables that Spark wrote."""
    shutil.unpack_archive(DATA / "lake.tar.gz", ".", filter="data")


def iceberg_table(*users, **properties):
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=Path.cwd().as_uri())
    catalog.create_namespace("n")
    created = catalog.create_table("n.t", rows_of("a").schema, Path("t").absolute().as_uri(), properties=properties)
    created.append(rows_of(*users))
    return created


@pytest.mark.parametrize("kind", LOGS_THAT_REMOVE)
def test_a_delta_log_of_any_form_gives_its_live_files(here, kind):
    table(LOGS_THAT_REMOVE[kind])
    for pattern in ("lake", "lake/t", "lake/t/*", "lake/**/*.parquet"):
        assert listed(here / pattern) == (["new.parquet", "other.parquet"], ANY)
    assert "Left out 1 file(s)" in listed(here / "lake/t/dt=1%3A0")[1]
    assert listed(here / "lake/t/dt=2") == (["other.parquet"], "")
    assert listed(here / "lake/t/_change_data") == (["cdc.parquet"], "")
    with pytest.raises(PipelineError, match=r"old\.parquet is no part of it now"):
        listed(here / "lake/t" / OLD)


RENAMED = {"fields": [{"name": "user", "type": "string", "metadata": {"delta.columnMapping.physicalName": "col-1"}}]}


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ({"0.json": ADDS, "1.json": [VECTOR, action("remove", OLD)]}, "old.parquet has a deletion vector"),
        ({"10.checkpoint.parquet": [VECTOR, *ADDS[1:]]}, "old.parquet has a deletion vector"),
        ({"1.json": ADDS}, "some of its log is missing"),
        ({"0.json": [*ADDS, {"protocol": {"readerFeatures": ["catalogManaged"]}}]}, "knows catalogManaged"),
        ({"0.json": [*ADDS, {"metaData": {"schemaString": json.dumps(RENAMED)}}]}, "user under another name"),
        ({"0.json": [{"add": {"size": 1}}]}, "00.json cannot be read"),
        ({"0.json": [*ADDS, action("add", "gone.parquet")]}, "gone.parquet is missing"),
    ],
)
def test_a_delta_table_that_no_list_of_files_describes_is_refused(here, log, cause):
    table(log)
    with pytest.raises(PipelineError, match=f"lake/t is a Delta Lake table, and .*{cause}"):
        listed(here / "lake")


def test_delta_tables_that_were_compacted_converted_and_cloned(here):
    write_deltalake("t", rows_of("a", "b"))
    write_deltalake("t", rows_of("c"), mode="append")
    DeltaTable("t").optimize.compact()
    DeltaTable("t").create_checkpoint()
    assert users_in("t") == "abc"

    def create(name, path):
        DeltaTable.create(name, rows_of("a").schema)
        added = action("add", path, size=1, partitionValues={}, modificationTime=0, dataChange=True)
        write(f"{name}/_delta_log/{1:020}.json", json.dumps(added))

    create("clone", Path(*DeltaTable("t").file_uris()).as_uri())
    assert users_in("clone") == "abc"
    with pytest.raises(PipelineError, match="only the whole of it"):
        users_in("clone/*")
    create("converted", "000000_0")
    pq.write_table(rows_of("a", "b"), "converted/000000_0")
    write(f"converted/_delta_log/{2:020}.json", log_file(".json", [action("remove", "000000_0"), action("add", "new")]))
    pq.write_table(rows_of("a"), "converted/new")
    assert users_in("converted") == "a"


def test_an_iceberg_table_gives_its_live_rows(here):
    iceberg = iceberg_table("a", "b", "c")
    earlier = iceberg.metadata_location
    iceberg.delete("user == 'b'")
    assert {users_in(pattern) for pattern in ("t", "t/data", "t/*/*.parquet", iceberg.metadata_location)} == {"ac"}
    assert users_in(earlier) == "abc"
    shutil.move("t", "moved")
    assert users_in("moved") == "ac"
    iceberg_table("x")
    shutil.copytree("t", "moved", dirs_exist_ok=True)
    with pytest.raises(PipelineError, match=r"another table too, .*\.metadata\.json"):
        users_in("moved")


def test_an_iceberg_table_with_its_data_elsewhere(here):
    iceberg_table("a", "b", **{"write.data.path": (here / "apart").as_uri()}).delete("user == 'b'")
    assert users_in("t") == "a"
    with pytest.raises(PipelineError, match="named like a file of an Iceberg or Hudi table"):
        users_in("apart")


def test_an_iceberg_table_with_swapped_columns_or_a_delete_file_is_refused(here, monkeypatch):
    iceberg = iceberg_table("a", "b")
    iceberg.append(rows_of("c"))
    fetch = ManifestFile.fetch_manifest_entry

    def with_the_newer_file_as_deletes(manifest, *arguments, **settings):  # pyiceberg writes no delete files.
        for entry in fetch(manifest, *arguments, **settings):
            entry.data_file[0] = (
                DataFileContent.POSITION_DELETES if entry.sequence_number == 2 else DataFileContent.DATA
            )
            yield entry

    with monkeypatch.context() as patch, pytest.raises(PipelineError, match=r"a delete file .*write\.parquet"):
        patch.setattr(ManifestFile, "fetch_manifest_entry", with_the_newer_file_as_deletes)
        users_in("t")
    iceberg.update_schema().rename_column("user", "device").commit()
    iceberg.update_schema().add_column("user", StringType()).commit()
    with pytest.raises(PipelineError, match="user was the name of another column"):
        users_in("t")


@pytest.mark.parametrize("name", ["hudi", "sink"])
def test_tables_that_spark_wrote_give_the_rows_that_spark_reads(here, name):
    lake()
    expected = "".join((here / f"{name}.users").read_text().split())
    assert users_in(name) == users_in(f"{name}/dt=*/*") == expected
    assert users_in(f"{name}/dt=1") == "a"


def test_hudis_log_files_are_refused_where_they_are(here):
    lake()
    assert users_in("hudi-logs/dt=1") == "a"
    with pytest.raises(PipelineError, match=r'dt=2/.* log files .*format\("hudi"\)'):
        users_in("hudi-logs")
    next(here.glob("hudi-logs/dt=2/*.parquet")).unlink()
    with pytest.raises(PipelineError, match="is a Hudi table"):
        users_in("hudi-logs")


@pytest.mark.parametrize(("name", "module"), [("hudi", "hudi"), ("t", "pyiceberg.table.metadata")])
def test_the_missing_extra_is_named(here, monkeypatch, name, module):
    lake()
    iceberg_table("a")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PipelineError, match=r"beam-pipeline\[tables\]"):
        users_in(name)


@pytest.mark.parametrize(
    "name",
    ["dt=1/delta_0000001_0000001_0000/bucket_00000", "base_0000002_v0000009/a_data.0.parq", "base_0000002/0_copy_1"],
)
def test_hives_transactional_tables_are_refused(here, name):
    write(f"t/{name}", parquet(["跑男"]))
    for pattern in ("t", f"t/{name}"):
        with pytest.raises(PipelineError, match=r"transactional Hive table.*INSERT OVERWRITE"):
            listed(here / pattern)
    write("plain/base_20261001/a", "x")
    assert listed(here / "plain") == (["a"], "")


def test_an_incremental_run_follows_a_table_and_a_merge_stops(here):
    flags = ["--input=t", "--keywords=k.tsv", "--user_field=user"]
    write_deltalake("t", rows_of("a", "b"))
    in_process(*flags, "--output=daily", "--incremental")
    write_deltalake("t", rows_of("c"), mode="append")
    in_process(*flags, "--output=merged", "--merge_with=daily")
    DeltaTable("t").delete("user = 'b'")
    assert "--incremental" in error_of(*flags, "--output=again", "--merge_with=merged")
    in_process(*flags, "--output=daily", "--incremental")
    assert sorted((row["user"], row["records"]) for row in rows("profiles", "daily")) == [("a", 1), ("c", 1)]


def test_orc_from_a_jvm_in_any_zone_keeps_its_local_times(here):
    lake()
    records, _ = read("zones", time_field="time")
    assert {record.text: f"{record.time:%d %H:%M}" for record in records} == dict.fromkeys(
        ["GMT+08:00", "GMT-03:30", "CTT", "PRC", "PST"], "01 08:00"
    )
