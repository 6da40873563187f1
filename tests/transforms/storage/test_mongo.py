"""What happens in a MongoDB that is in use: elections, index builds, and other systems' documents."""

import contextlib
from datetime import datetime

import pyarrow as pa
import pymongo
import pytest
from bson import DatetimeMS, Decimal128

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.database import read_keyword_documents
from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.profiles.scope import Scope
from beam_pipeline.transforms.storage.mongo import MongoCollection, split_password
from tests.support.servers import PASSWORD, free_port, mongo_server, wait_for

pytestmark = pytest.mark.xdist_group("replica-set")
NOW = datetime(2026, 10, 1)


@pytest.fixture(scope="module")
def replica_set(tmp_path_factory):
    port = free_port()
    with (
        mongo_server(tmp_path_factory.mktemp("set"), port, "--replSet=r", "--setParameter=enableTestCommands=1"),
        pymongo.MongoClient("127.0.0.1", port, directConnection=True) as client,
    ):
        client.admin.command("replSetInitiate", {"_id": "r", "members": [{"_id": 0, "host": f"127.0.0.1:{port}"}]})
        wait_for(lambda: client.admin.command("hello")["isWritablePrimary"])
        yield client, f"mongodb://127.0.0.1:{port}/db?replicaSet=r"


def scope_at(time):
    instant = int(time.timestamp() * 1000)
    return Scope(last=instant, high_water_mark=instant)


def profiles(*users):
    return pa.RecordBatch.from_pylist([{"user": user, "labels": ["a"], "categories": []} for user in users])


def test_a_long_index_build_goes_on_beside_the_job(replica_set):
    client, uri = replica_set
    client.db.large.insert_one({"_id": "old"})
    store = ProfileStore(MongoCollection(uri + "&socketTimeoutMS=1500", "large"))
    client.admin.command("configureFailPoint", "hangAfterStartingIndexBuildUnlocked", mode="alwaysOn")
    try:
        store.prepare()
        store.upsert(profiles("new"), scope_at(NOW))
        assert is_building(client)
    finally:
        client.admin.command("configureFailPoint", "hangAfterStartingIndexBuildUnlocked", mode="off")
    wait_for(lambda: not is_building(client))
    assert [document["_id"] for document in client.db.large.find({"labels": "a"}).hint("labels_1")] == ["new"]


def is_building(client):
    return bool(client.db.command("collStats", "large")["indexBuilds"])


def test_an_election_of_ten_seconds_is_waited_for(replica_set):
    client, uri = replica_set
    store = ProfileStore(MongoCollection(uri, "elected"))
    client.admin.command("replSetStepDown", 10, force=True)
    with store.collection.connect():
        assert not client.admin.command("hello")["isWritablePrimary"]
    store.upsert(profiles("u"), scope_at(NOW))
    assert client.db.elected.distinct("_id") == ["u"]


def test_a_date_that_python_cannot_hold_stops_no_read(replica_set):
    client, uri = replica_set
    year_zero = DatetimeMS(-62135625600000)
    client.db.dated.insert_one({"_id": year_zero, "keyword": "跑男", "c": 2, "added": year_zero})
    batches = read_keyword_documents(MongoCollection(uri, "dated"))
    assert [keyword for rows in batches for keyword in rows.column("keyword").to_pylist()] == ["跑男"]


def test_a_refused_write_gives_its_own_cause(replica_set):
    client, uri = replica_set
    store = ProfileStore(MongoCollection(uri, "unique"))
    client.db.unique.create_index("email", unique=True)
    store.upsert(profiles("newer"), scope_at(NOW))
    with pytest.raises(PipelineError, match=r"refused a write: .*duplicate key.*email_1"):
        store.upsert(profiles("newer", "other"), scope_at(datetime(2020, 1, 1)))


def test_a_document_with_a_numeric_id_is_updated_and_pruned(replica_set):
    client, uri = replica_set
    documents = client.db.numbered
    ids = [7, 1000.0, Decimal128("30.0"), 1 << 62, 5, "5"]
    documents.insert_many([{"_id": one, "email": "x"} for one in ids])
    foreign = {"_id": 99, "labels": [], "categories": []}
    documents.insert_one(foreign)
    users = ["7", "007", "1000", "30", str(1 << 62), "5", "8", "9" * 19]
    store = ProfileStore(MongoCollection(uri, "numbered"))
    store.upsert(profiles(*users), scope_at(NOW))
    assert [document["_id"] for document in documents.find({"labels": "a"})] == [*ids, "007", "8", "9" * 19]
    assert store.upsert(profiles("7"), scope_at(datetime(2020, 1, 1))).left_alone == 1
    assert {user for batch in store.users() for user in batch.to_pylist()} == set(users)
    store.remove([*users, "99"], scope_at(NOW).last)
    assert list(documents.find()) == [*({"_id": one, "email": "x"} for one in ids), foreign]


@pytest.mark.parametrize("actions", [["update"], ["insert"], ["update", "insert"]])
def test_the_first_check_needs_the_rights_of_an_upsert_and_writes_nothing(mongo, actions):
    rights = [{"resource": {"db": mongo.db.name, "collection": "p"}, "actions": actions}]
    mongo.db.command("createRole", "narrow", privileges=rights, roles=[])
    mongo.db.command("createUser", "narrow", pwd=PASSWORD, roles=["narrow"])
    store = ProfileStore(MongoCollection(mongo.uri("narrow"), "p"))
    may_upsert = len(actions) == 2
    with contextlib.nullcontext() if may_upsert else pytest.raises(PipelineError, match="not authorized"):
        store.prepare()
    assert mongo.db.p.count_documents({}) == 0
    if may_upsert:
        store.upsert(profiles("7"), scope_at(NOW))
        assert mongo.db.p.distinct("_id") == ["7"]


def test_a_collection_that_is_sharded_by_another_field_gets_no_second_document(tmp_path):
    ports = {name: free_port() for name in ("config", "north", "south", "router")}
    with contextlib.ExitStack() as stack:
        for name in ("config", "north", "south"):
            role = "--configsvr" if name == "config" else "--shardsvr"
            stack.enter_context(mongo_server(tmp_path / name, ports[name], role, f"--replSet={name}"))
            with pymongo.MongoClient("127.0.0.1", ports[name], directConnection=True) as member:
                members = [{"_id": 0, "host": f"127.0.0.1:{ports[name]}"}]
                member.admin.command("replSetInitiate", {"_id": name, "members": members})
        config = f"--configdb=config/127.0.0.1:{ports['config']}"
        stack.enter_context(mongo_server(tmp_path / "router", ports["router"], config, program="mongos"))
        client = stack.enter_context(pymongo.MongoClient("127.0.0.1", ports["router"]))
        for name in ("north", "south"):
            client.admin.command("addShard", f"{name}/127.0.0.1:{ports[name]}")
        client.admin.command("enableSharding", "db", primaryShard="north")
        client.admin.command("shardCollection", "db.p", key={"region": 1})
        client.admin.command("moveRange", "db.p", min={"region": "s"}, toShard="south")
        client.db.p.insert_one({"_id": "mei", "region": "south"})
        store = ProfileStore(MongoCollection(f"mongodb://127.0.0.1:{ports['router']}/db", "p"))
        store.prepare()
        store.upsert(profiles("mei"), scope_at(NOW))
        assert store.upsert(profiles("mei", "jun"), scope_at(datetime(2020, 1, 1))).left_alone == 1
        assert sorted((one["_id"], one["as_of"].year) for one in client.db.p.find()) == [("jun", 2020), ("mei", 2026)]


def test_the_search_for_profiles_looks_at_one_page_in_each_request(replica_set, monkeypatch):
    client, uri = replica_set
    monkeypatch.setattr("beam_pipeline.transforms.profiles.mongo._DOCUMENTS_PER_PAGE", 10)
    client.paged.p.insert_many([{"_id": f"other {number}"} for number in range(95)])
    store = ProfileStore(MongoCollection(uri.replace("/db?", "/paged?"), "p"))
    store.upsert(profiles("a", "z"), scope_at(NOW))
    client.paged.command("profile", 2)
    assert [user for batch in store.users() for user in batch.to_pylist()] == ["a", "z"]
    assert max(request.get("docsExamined", 0) for request in client.paged.system.profile.find()) == 10


@pytest.mark.parametrize(
    ("uri", "password"),
    [
        ("mongodb://mei%40CORP@host:27017/db?authMechanism=GSSAPI&authMechanismProperties=SERVICE_NAME:mongo", None),
        ("mongodb://host:27017/db?appName=mei@corp", None),
        ("mongodb://mei:secret@host:27017/db?appName=mei@corp", "secret"),
        ("mongodb://mei:s@c/r?t@host/db", "s@c/r?t"),
    ],
)
def test_only_the_password_is_taken_out_of_an_address(uri, password):
    assert split_password(uri) == (uri.replace(f":{password}@", "@"), password)


def test_a_token_among_the_properties_of_an_address_is_refused():
    with pytest.raises(PipelineError, match="a secret among its options"):
        split_password("mongodb://host/db?authMechanismProperties=SERVICE_NAME:a,AWS_SESSION_TOKEN:b")
