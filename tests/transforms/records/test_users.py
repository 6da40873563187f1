"""Users who have been through a floating-point column."""

import hmac
import json
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import Match, Record, TaggedRecord
from beam_pipeline.transforms.outputs.folder import MANIFEST
from beam_pipeline.transforms.profiles import usage
from beam_pipeline.transforms.records import rows as cleaning
from beam_pipeline.transforms.records.model import plain_user, record_fields
from beam_pipeline.transforms.records.rows import plain_users
from beam_pipeline.transforms.records.times import TimeParser
from beam_pipeline.transforms.results.result import Result
from tests.support.files import workbook
from tests.support.running import TAG, cli, in_process, read, rows, write

KEPT = ["007", "007.0", "1.50", "101.00", "10.0.0.0", "v1.0", ".0", "1.0.0", "12E45", "1e5", "3e18af", "+8613800138000"]
KEPT += ["a+b@example.org", "1.3800138001E+10", "12E+45", "1e+05", "１.0", "0"]
SPELLINGS = {"101.0": "101", "-5.0": "-5", "0.0": "0", "1582920000000000123.0": "1582920000000000123"}
SPELLINGS |= {user: user for user in KEPT}
FORMS = {
    "a.tsv": "user\ttext\n" + "".join(f"{user}\tx\n" for user in SPELLINGS),
    "a.csv": "user,text\n" + "".join(f'" {user}",x\n' for user in SPELLINGS),
    "a.jsonl": "".join(json.dumps({"user": user, "text": "x"}) + "\n" for user in SPELLINGS),
    "a.xlsx": workbook({"a": [["user", "text"], *([user, "x"] for user in SPELLINGS)]}),
}


@pytest.mark.parametrize("name", FORMS)
def test_only_a_whole_number_loses_its_point_zero(here, name):
    records, rejects = read(write(name, FORMS[name]), user_field="user", id_field="user")
    assert ({record.id: record.user for record in records}, rejects) == (SPELLINGS, [])


def test_rounded_users_are_rejects(here):
    rounded = ["1.58292E+18", "1E+18", "1,58292E+18", "1.38E+10", "1.58292E+018", "1.58292e+18"]
    log = "".join(f"{user}\tx\t2026-10-01\n" for user in rounded) + "7\tx\tnever\n8\ty\t2026-10-01\n"
    records, rejects = read(write("a.tsv", log), user_field=1, text_field=2, time_field=3)
    assert [(record.user, record.text) for record in records] == [("8", "y")]
    assert ["Excel" in reject.reason for reject in rejects] == [True] * 6 + [False]
    assert len(read("a.tsv", id_field=1, text_field=2)[0]) == 8


def test_the_library_spells_users_as_files_do():
    assert {user: plain_user(user) for user in SPELLINGS} == SPELLINGS
    for user in (101, 101.0, "101.0", Decimal("101.000")):
        assert record_fields(Record("x", user))[1] == "101"
        assert usage.usage_of({"user": user, "matches": []})[0] == "101"
    assert usage.usage_of(TaggedRecord("x", [], [], "101.0"))[0] == "101"
    assert plain_users(pa.array([13800138000.0, None, float("nan"), 1.5])).to_pylist() == [
        "13800138000",
        None,
        None,
        "1.5",
    ]
    counter = usage.UsageCounter(TimeParser())
    counter.add(usage.usage_batch([(user, None, [Match("a", "a", "b", 0, 1)]) for user in ("101", "101.0")]))
    assert counter.finish()[0]["user"].to_pylist() == ["101"]


def tag_as_released(monkeypatch, *flags):
    """Makes `old`, which has 101 and 101.0 apart."""
    write("log.tsv", "101\t跑男1\n101.0\t跑男2\n102.0\t跑男3\n007.0\t跑男4\n")
    with monkeypatch.context() as patch:
        for module in (cleaning, usage):
            patch.setattr(module, "plain_users", lambda users: users)
        in_process(*TAG, "--output=old", "--output_format=jsonl", *flags)
    mark_as_older("old")


def mark_as_older(folder):
    manifest = Result.open(folder).manifest
    write(f"{folder}/{MANIFEST}", replace(manifest, has_plain_users=False).to_bytes())


def records_by_user(folder):
    return {profile["user"]: profile["records"] for profile in rows("profiles", folder)}


def test_stored_spellings_are_joined_shown_and_forgotten(here, monkeypatch):
    tag_as_released(monkeypatch)
    assert records_by_user("old") == {"101": 1, "101.0": 1, "102.0": 1, "007.0": 1}
    write("log.tsv", "102\t跑男5\n")
    assert "hash" not in in_process(*TAG, "--rotated", "--merge_with=old", "--output_format=jsonl")
    assert records_by_user("out") == {"101": 2, "102": 2, "007.0": 1}
    assert "101 has 2 record" in cli("profile", "out", "101.0").stdout
    assert "102.0 has 1 record" in cli("profile", "old", "102").stdout
    assert "counts 101 and 101.0 apart" in cli("profile", "old", "101").stderr
    cli("forget", "old", "out", "--users", write("users.txt", "101.0\n102\n007\n"))
    assert records_by_user("old") == records_by_user("out") == {"007.0": 1}


def test_hashed_spellings_get_a_note_and_are_forgotten(here, monkeypatch):
    monkeypatch.setenv("KEY", "a key of some length")
    tag_as_released(monkeypatch, "--hash_users=env:KEY")
    assert "101.0 apart from 101" in in_process("--merge_with=old", "--output=out")
    cli("forget", "old", "--users", write("users.txt", "101\n102\n"), "--hash_users=env:KEY")
    assert list(records_by_user("old")) == [hmac.digest(b"a key of some length", b"007.0", "sha256").hex()]


def test_mongodb_loses_the_old_spellings(here, monkeypatch, mongo):
    to_mongo = f"--profiles_to={mongo.uri('writer')}"
    tag_as_released(monkeypatch, to_mongo)
    mongo.db.user_profile.update_one({"_id": "102.0"}, {"$set": {"city": "西安"}})
    in_process("--merge_with=old", "--output=out", to_mongo)
    stored = {document["_id"]: document for document in mongo.db.user_profile.find()}
    assert stored.pop("102.0") == {"_id": "102.0", "city": "西安"}
    assert {user: document["records"] for user, document in stored.items()} == {"101": 2, "102": 1, "007.0": 1}


def test_stored_decimals_are_joined_only_from_an_older_release(here):
    # A string gives the state that the older release made of a decimal.
    pq.write_table(pa.table({"user": ["1007.0000", "1008.0000", "1.5000"], "text": ["跑男"] * 3}), "a.parquet")
    in_process("--input=a.parquet", *TAG[1:], "--output=old", "--output_format=jsonl")
    in_process("--merge_with=old", "--output=same")
    assert records_by_user("same") == records_by_user("old")
    mark_as_older("old")
    write("log.tsv", "1007\t跑男\n")
    in_process(*TAG, "--merge_with=old", "--output_format=jsonl")
    assert records_by_user("out") == {"1007": 2, "1008": 1, "1.5000": 1}
    assert "1008.0000 has 1 record" in cli("profile", "old", "1008").stdout
    cli("forget", "old", "--users", write("users.txt", "1007\n"))
    assert records_by_user("old") == {"1008.0000": 1, "1.5000": 1}
