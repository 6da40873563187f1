"""Tables whose folders hold more than their rows."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import PipelineError
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.files import parquet
from tests.support.running import in_process, write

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
    "vector": {"0.json": ADDS, "1.json": [VECTOR, action("remove", OLD)]},
    "checkpoint": {"10.checkpoint.parquet": REPLACED},
    "vector in a checkpoint": {"10.checkpoint.parquet": [VECTOR, *ADDS[1:]]},
    "after a checkpoint": {"10.checkpoint.parquet": ADDS, "11.json": REPLACED[-1:]},
    "parts": {f"10.checkpoint.{part:010}.{3:010}.parquet": [one] for part, one in enumerate(REPLACED, 1)},
    "a part is missing": {"0.json": REPLACED, f"1.checkpoint.{1:010}.{2:010}.parquet": ADDS[1:]},
    "sidecar": {"9.checkpoint.80a0-83e8.json": [action("sidecar", "s.parquet")], "_sidecars/s.parquet": REPLACED},
}


@pytest.mark.parametrize("kind", LOGS_THAT_REMOVE)
def test_a_delta_table_that_removes_rows_is_refused(here, kind):
    table(LOGS_THAT_REMOVE[kind])
    for pattern in ("lake", "lake/t", "lake/t/dt=1%3A0", "lake/*/dt=*/*.parquet", f"lake/t/{OLD}"):
        with pytest.raises(PipelineError, match=r"lake/t is a Delta Lake table .*old\.parquet.*write\.parquet"):
            listed(here / pattern)
    assert listed(here / "lake/t/dt=2")[0] == ["other.parquet"]


def test_a_delta_table_gives_its_live_files_once(here):
    table({"0.json": ADDS[:2], "1.json": ADDS[2:], "1.checkpoint.parquet": ADDS})
    for pattern in ("lake", "lake/t/*", "lake/**/*.parquet"):
        assert listed(here / pattern) == (["new.parquet", "old.parquet", "other.parquet"], "")
    assert listed(here / "lake/t/_change_data") == (["cdc.parquet"], "")
    write("lake/t/dt=2/failed.parquet", parquet(["跑男"]))
    names, notes = listed(here / "lake/t/dt=2")
    assert names == ["other.parquet"]
    assert "Left out 1 file(s)" in notes


def test_a_vacuumed_table_is_read_and_a_damaged_log_is_named(here):
    table(LOGS_THAT_REMOVE["commit"], [NEW, OTHER])
    names, notes = listed(here / "lake/t")
    assert names == ["new.parquet", "other.parquet"]
    assert "has removed files" in notes
    write(f"lake/t/_delta_log/{2:020}.json", '{"remove": {"pa')
    with pytest.raises(PipelineError, match=r"02\.json cannot be read"):
        listed(here / "lake/t")


@pytest.mark.parametrize(
    ("kind", "mark", "data"),
    [
        ("Hudi", ".hoodie/hoodie.properties", "2026/10/a.parquet"),
        ("Iceberg", "metadata/v1.metadata.json", "data/dt=1/a.parquet"),
        ("transactional Hive", "_SUCCESS", "dt=1/delta_0000001_0000001_0000/bucket_00000"),
        ("transactional Hive", "_SUCCESS", "base_0000002/000000_0"),
    ],
)
def test_other_tables_get_a_warning(here, kind, mark, data):
    write(f"t/{mark}", "{}")
    write(f"t/{data}", parquet(["跑男"]))
    for pattern in ("t", f"t/{data}"):
        names, notes = listed(here / pattern)
        assert len(names) == 1
        assert f"{here}/t is a table in the {kind} format" in notes
    if kind == "Hudi":
        assert "Hudi" in in_process("--input=t", "--keywords=k.tsv", "--output=out")
