"""What is particular to HDFS: its addresses, failovers and Kerberos."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.results.upgrade import upgraded_manifest
from beam_pipeline.transforms.storage import hdfs as hdfs_module
from beam_pipeline.transforms.storage.connecting import using_settings
from beam_pipeline.transforms.storage.listing import list_files
from tests.support.running import TAG, cli, copy_folder, error_of, log_text, result, write
from tests.support.servers import free_port, hdfs_server, kerberos_server, wait_for
from tests.support.tools import DATA

pytestmark = pytest.mark.xdist_group("storage")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("hdfs:/logs/a", "hdfs:///logs/a"),
        ("hdfs:///logs//a/", "hdfs:///logs/a"),
        ("HDFS://lake/logs/../a", "hdfs://lake/a"),
        ("hdfs://host:8020/", "hdfs://host:8020"),
        ("file:/logs", "/logs"),
        ("file:///logs", "/logs"),
    ],
)
def test_addresses_are_read_as_hadoop_reads_them(typed, meant):
    assert storage.absolute(typed) == storage.absolute(meant) == meant


def test_the_addresses_in_older_state_get_their_third_slash():
    stored = json.loads((DATA / "result-v1/state/manifest.json").read_bytes())
    stored["inputs"] = [[path, *stored["inputs"][0][1:]] for path in ("hdfs://logs/a", "hdfs://host:8020/a")]
    assert [one.path for one in upgraded_manifest(stored, int).inputs] == ["hdfs:///logs/a", "hdfs://host:8020/a"]


@pytest.mark.parametrize("remote", ["hdfs"], indirect=True)
def test_every_form_of_an_address_leads_to_one_file(remote, hdfs_cluster, webhdfs):
    storage.write_bytes("hdfs://lake/forms/a", b"x")
    forms = [storage.absolute(form) for form in ("hdfs://lake/forms", "hdfs:/forms", "hdfs:///forms/*")]
    assert [storage.read_bytes(file.path) for file in list_files(forms)] == [b"x"]
    assert not storage.file_system(remote).is_folder("hdfs:///lake")
    with using_settings({"hdfs_host": ",".join(hdfs_cluster.addresses("http")), "hdfs_user": "test"}):
        assert len(list_files([*forms, "hdfs://namenode:8020/forms"])) == 1
        with pytest.raises(PipelineError, match="forms may be the cluster"):
            storage.exists("hdfs://forms/a")


@pytest.mark.parametrize("remote", ["hdfs", "webhdfs"], indirect=True)
def test_a_job_outlasts_a_failover(here, remote, hdfs_cluster, request):
    _, flags, environment = request.getfixturevalue(request.node.callspec.params["remote"])
    for number in range(30):
        storage.write_bytes(f"{remote}/failover/{number}.tsv", write(f"in/{number}.tsv", log_text(300)).read_bytes())
    output = f"{remote}/after-failover"
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(cli, *TAG[1:], *flags, f"--input={remote}/failover", f"--output={output}", env=environment)
        wait_for(lambda: job.done() or storage.exists(f"{output}/_staging/owner"))
        assert not job.done(), job.result()
        hdfs_cluster.fail_over()
        job.result()
    cli(*TAG[1:], "--input=in")
    copy_folder(output, "fetched", flags=flags, env=environment)
    assert result("fetched")[1] == result("out")[1]


def test_a_cluster_that_asks_for_kerberos(here):
    write("log.tsv", log_text(100))
    with (
        kerberos_server(here / "kdc") as realm,
        hdfs_server(
            here / "hdfs",
            here / "kdc/hdfs.keytab",
            env={"JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={realm['KRB5_CONFIG']}"},
        ) as cluster,
    ):
        nobody = realm | cluster.environment | {"KRB5CCNAME": f"FILE:{here}/tickets"}
        assert "kinit" in error_of(*TAG, "--output=hdfs:///result", env=nobody)
        mei = nobody | {"KRB5_CLIENT_KTNAME": str(here / "kdc/mei.keytab")}
        cli(*TAG, "--output=hdfs:///result", env=mei)
        assert int(cli("dump", "--count", "hdfs://lake/result/profiles", env=mei).stdout) > 0


def test_a_cluster_that_is_not_named_or_not_there(here):
    write("log.tsv", log_text(100))
    unset = {"HADOOP_CONF_DIR": str(here)}
    assert "HADOOP_CONF_DIR" in error_of(*TAG, "--output=hdfs:/result", env=unset)
    assert not (here / "hdfs:").exists()
    assert "cannot be reached" in error_of("dump", f"hdfs://127.0.0.1:{free_port()}/a", env=unset)
    assert "--hdfs_user" in error_of("dump", "hdfs:///a", "--hdfs_host=127.0.0.1")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(hdfs_module, "_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(hdfs_module, "_FIRST_ANSWER_SECONDS", -1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield f"127.0.0.1:{silent.getsockname()[1]}"


def test_a_silent_name_node_is_named(impatient):
    with pytest.raises(PipelineError, match=f"{impatient} was silent"):
        hdfs_module.WebHdfs([impatient], "test").create("hdfs:///a").close()


def test_a_silent_data_node_is_named(impatient):
    class NameNode(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(307)
            self.send_header("Location", f"http://{impatient}/a")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), NameNode) as name_node, ThreadPoolExecutor(1) as pool:
        name_node.timeout = 30
        pool.submit(name_node.handle_request)
        with pytest.raises(PipelineError, match=f"{impatient} was silent"):
            hdfs_module.WebHdfs([f"127.0.0.1:{name_node.server_port}"], "test").read_range("hdfs:///a", 0, 1)
