"""Real servers on loopback."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pymongo
import pytest

from beam_pipeline.runners.options import parse_options
from tests.support.tools import conda_program, java

PASSWORD = "s3cr3t-Kx9"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def listens_beside(pid, port):
    tables = "".join(path.read_text() for path in Path(f"/proc/{pid}/net").glob("tcp*"))
    return re.search(rf":{port:04X} \S+ 0A", tables)


@contextlib.contextmanager
def serving(command, port, folder, env=None):
    """The port may be in a network namespace that the command enters. With None, nothing is waited for."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "server.log", "wb") as log:
        environment = os.environ | (env or {})
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder, env=environment)
    try:
        wait_for(lambda: not port or process.poll() is not None or listens(port) or listens_beside(process.pid, port))
        assert process.poll() is None, (folder / "server.log").read_text()[-2000:]
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


def mongo_server(folder, port, *flags, program="mongod"):
    storage = ["--dbpath", folder, "--wiredTigerCacheSizeGB", "0.25"] if program == "mongod" else []
    address = ["--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket"]
    return serving([conda_program(program, "mongodb"), *address, *storage, *flags], port, folder)


class Mongo:
    """A fresh database, with the users `reader` and `writer`."""

    def __init__(self, port):
        self.port = port
        self.db = pymongo.MongoClient("127.0.0.1", port, username="root", password=PASSWORD)["d" + uuid.uuid4().hex]
        self.db.command("createUser", "reader", pwd=PASSWORD, roles=["read"])
        self.db.command("createUser", "writer", pwd=PASSWORD, roles=["readWrite"])

    def uri(self, user="reader", password=PASSWORD):
        return f"mongodb://{user}{':' + password if password else ''}@127.0.0.1:{self.port}/{self.db.name}"


@pytest.fixture(scope="session")
def mongo_port(tmp_path_factory):
    port = free_port()
    with mongo_server(tmp_path_factory.mktemp("mongo"), port, "--auth"):
        with pymongo.MongoClient("127.0.0.1", port) as client:
            client.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
        yield port


@pytest.fixture
def mongo(mongo_port):
    database = Mongo(mongo_port)
    yield database
    database.db.client.close()


@contextlib.contextmanager
def s3_server(folder, address="127.0.0.1", on_host=()):
    """Like the fixtures below, it gives a root URL, Beam's flags for it, and the environment that a job needs."""
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    settings = ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command = [conda_program("weed", "seaweedfs"), "server", "-dir=.", f"-ip={address}", f"-ip.bind={address}", "-s3"]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": PASSWORD, "AWS_DEFAULT_REGION": "us-east-1"}
    with serving([*on_host, *command, *flags, *settings], ports["s3"], folder, keys):
        endpoint = f"http://{address}:{ports['s3']}"
        create = f"import boto3; boto3.client('s3', endpoint_url={endpoint!r}).create_bucket(Bucket='bucket')"
        run([*on_host, sys.executable, "-c", create], env=os.environ | keys)
        yield "s3://bucket", [f"--s3_endpoint_url={endpoint}"], keys


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    port = free_port()
    emulator = Path(sys.executable).with_name("gcp-storage-emulator")
    command = [emulator, "start", "--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=bucket"]
    with serving(command, port, tmp_path_factory.mktemp("gcs")):
        yield "gs://bucket", ["--no_auth", "--project=test"], {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}"}


class HdfsCluster:
    """The nameservice `lake`, with two NameNodes."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"HADOOP_CONF_DIR": str(folder / "conf")}

    def addresses(self, protocol):
        settings = ElementTree.parse(self.folder / "conf/core-site.xml").iter("property")
        named = {one.findtext("name"): one.findtext("value") for one in settings}
        return [named[f"dfs.namenode.{protocol}-address.lake.{node}"] for node in (0, 1)]

    def fail_over(self):
        (self.folder / "failover").touch()
        wait_for(lambda: not (self.folder / "failover").exists())


@contextlib.contextmanager
def hdfs_server(folder, *keytab, env=None):
    with serving(java("hadoop", "MiniHdfs", folder, *keytab), None, folder, env) as process:
        log = folder / "server.log"
        wait_for(lambda: process.poll() is not None or "ready" in log.read_text().split(), seconds=240)
        assert process.poll() is None, log.read_text()[-3000:]
        yield HdfsCluster(folder)


@pytest.fixture(scope="session")
def hdfs_cluster(tmp_path_factory):
    with hdfs_server(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture
def hdfs(hdfs_cluster):
    return "hdfs://lake/coded", [], hdfs_cluster.environment


@pytest.fixture
def webhdfs(hdfs_cluster):
    return "hdfs:///coded/web", [f"--hdfs_host={','.join(hdfs_cluster.addresses('http'))}", "--hdfs_user=test"], {}


@pytest.fixture
def remote(request, monkeypatch):
    """The root of the store that the parameter names, which this process can then use."""
    root, flags, environment = request.getfixturevalue(request.param)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    parse_options(flags, [])
    yield root
    parse_options([], [])


@contextlib.contextmanager
def kerberos_server(folder):
    """Gives the environment of the realm TEST. Each of hdfs/localhost and mei has a keytab in the folder."""
    port = free_port()
    folder.mkdir()
    (folder / "krb5.conf").write_text(
        "[libdefaults]\ndefault_realm = TEST\ndns_lookup_kdc = false\ndns_canonicalize_hostname = false\n"
        'qualify_shortname = ""\nrdns = false\nudp_preference_limit = 1\n'
        f"[kdcdefaults]\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n"
        f"[realms]\nTEST = {{\nkdc = 127.0.0.1:{port}\ndatabase_name = {folder}/db\nkey_stash_file = {folder}/key\n}}\n"
    )
    environment = {"KRB5_CONFIG": f"{folder}/krb5.conf", "KRB5_KDC_PROFILE": f"{folder}/krb5.conf"}
    programs = Path(conda_program("krb5kdc", "krb5", "sbin")).parent
    run([programs / "kdb5_util", "create", "-s", "-P", PASSWORD], env=os.environ | environment)
    for name in ("hdfs/localhost", "mei"):
        for query in (f"addprinc -randkey {name}", f"ktadd -k {folder}/{name.partition('/')[0]}.keytab {name}"):
            run([programs / "kadmin.local", "-q", query], env=os.environ | environment)
    with serving([programs / "krb5kdc", "-n"], port, folder, environment):
        yield environment


def run(command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, **settings)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
    return done.stdout
