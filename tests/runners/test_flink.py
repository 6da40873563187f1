"""Flink. The tests marked `flink` run jobs on it, and need Beam's job server jar from Maven."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import apache_beam as beam
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.runners.engine import FlagError, Launch
from beam_pipeline.runners.flink import engine as flink
from beam_pipeline.runners.flink.cluster import FLINK_VERSION
from beam_pipeline.runners.flink.rest import FlinkCluster
from beam_pipeline.runners.options import parse_options
from beam_pipeline.runners.wheel import code_identity
from tests.support.running import COMMAND, TAG, TOKENIZE, cli, error_of, log_text, result, summary, write
from tests.support.servers import PASSWORD, free_port, listens, run, serving, wait_for
from tests.support.tools import CACHE, JAVA, ROOT, fetched, on_path

VERSION = os.environ.get("FLINK_VERSION", FLINK_VERSION)
ARTIFACT = f"beam-runners-flink-{VERSION.rpartition('.')[0]}-job-server"


class Cluster:
    def __init__(self, folder):
        self.folder, self.port, self.pool_port = folder, free_port(), free_port()
        self.flags = ["--runner=FlinkRunner", f"--flink_master=127.0.0.1:{self.port}"]
        self.flags.append(f"--environment_config=127.0.0.1:{self.pool_port}")

    def ask(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/v1/{path}") as response:
            return json.load(response)

    def processes(self):
        return {name: pid for name, (pid, _) in json.loads((self.folder / "processes.json").read_text()).items()}


@pytest.fixture
def cluster(tmp_path):
    on_path("java")
    code = "import sys, pathlib, beam_pipeline.runners.flink.cluster as f;"
    code += f"f.install_flink(pathlib.Path(sys.argv[1]), {VERSION!r})"
    home = fetched(f"flink-{VERSION}", lambda folder: [sys.executable, "-c", code, folder]) / f"flink-{VERSION}"
    cluster = Cluster(tmp_path / "cluster")
    cluster.home = home
    ports = [f"--port={cluster.port}", f"--pool_port={cluster.pool_port}"]
    cli(
        "cluster",
        "start",
        f"--folder={cluster.folder}",
        f"--flink_home={home}",
        *ports,
        env={"MONGO_PASSWORD": PASSWORD},
    )
    yield cluster
    cli("cluster", "stop", f"--folder={cluster.folder}")
    assert not listens(cluster.port)
    assert not listens(cluster.pool_port)


def test_the_local_cluster_and_the_checks_against_it(here, cluster):
    assert FlinkCluster(f"127.0.0.1:{cluster.port}").overview() == {
        "flink-version": VERSION,
        "slots-total": 2,
        "slots-available": 2,
        "taskmanagers": 2,
    }
    sockets = [one for pid in cluster.processes().values() for one in psutil.Process(pid).net_connections()]
    assert {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert "already running" in error_of(
        "cluster", "start", f"--folder={cluster.folder}", f"--flink_home={cluster.folder}"
    )
    flags = [*TAG, *cluster.flags, "--flink_job_server_jar=missing.jar"]
    assert f"runs Flink {VERSION}, not 1.19" in error_of(*flags, "--flink_version=1.19", status=2)
    assert "is for Flink 1.19" in error_of(
        *flags, f"--flink_job_server_jar=beam-runners-flink-1.19-job-server-{beam.__version__}.jar"
    )
    assert "mvn dependency:copy" in error_of(*flags)
    assert "--flink_submit_uber_jar" in error_of(*flags, "--no_wait_until_finish", status=2)
    check_finding_cancelling_and_explaining_a_job(cluster)
    check_the_settings_for_a_cluster(cluster)


def check_finding_cancelling_and_explaining_a_job(cluster):
    """With jobs of Flink's own, which need no jar of Beam's."""
    rest = FlinkCluster(f"127.0.0.1:{cluster.port}")
    endless, failing = (
        flink._ClusterSubmission(PipelineOptions([], job_name=name), rest) for name in ("endless", "failing")
    )
    run(["java", "-cp", f"{cluster.home}/lib/*", JAVA / "FlinkJob.java", cluster.port, free_port()])
    (job,) = rest.job_ids("endless")
    assert endless.describe(None) == f"Job {job}: {rest.url}/#/job/running/{job}"
    endless.cancel(None)
    wait_for(lambda: cluster.ask(f"jobs/{job}")["state"] == "CANCELED")
    wait_for(lambda: "Connection refused" in str(failing.cause_of(KeyError("all-exceptions"))))


def settings_of(*flags, stack):
    zipfile.ZipFile("empty.jar", "w").close()
    arguments = ["--runner=FlinkRunner", "--flink_job_server_jar=empty.jar", *flags]
    engine = flink.FlinkEngine(Launch(parse_options(arguments, []), arguments, [], "out", None))
    return engine.options_for_job(stack).get_all_options(retain_unknown_options=True) | {"items": engine.workers}


def check_the_settings_for_a_cluster(cluster):
    with contextlib.ExitStack() as stack:
        settings = settings_of(*cluster.flags[1:], "--number_of_execution_retries=5", stack=stack)
        assert (settings["parallelism"], settings["sdk_worker_parallelism"], settings["items"]) == (2, 1, 8)
        assert settings["number_of_execution_retries"] == "5"
        assert settings["job_name"].startswith("beam-pipeline-")
        far = [f"--flink_master=[::ffff:127.0.0.1]:{cluster.port}", "--environment_type=DOCKER"]
        with pytest.raises(FlagError, match="--artifacts_dir"):
            settings_of(*far, stack=stack)
        assert settings_of(*far, "--flink_submit_uber_jar", "--no_wait_until_finish", stack=stack)["extra_packages"]


def test_the_settings_for_an_embedded_flink(here, monkeypatch):
    java = Path(on_path("java")).resolve()
    monkeypatch.setenv("JAVA_HOME", str(java.parents[1]))
    with contextlib.ExitStack() as stack:
        settings = settings_of("--parallelism=32", stack=stack)
        assert (
            f'network.min: "{flink.NETWORK_EDGES * 32 * 34 * 32}kb"'
            in Path(settings["flink_conf_dir"], "config.yaml").read_text()
        )
    assert settings["sdk_worker_parallelism"] == 32
    assert settings["number_of_execution_retries"] == "1"
    assert settings["job_server_java_launcher"] == str(java)
    assert settings["environment_type"] == "EXTERNAL"
    run([java, *settings["job_server_jvm_properties"], "-version"])


@pytest.mark.parametrize(("flags", "idle"), [([], "0"), (["--shutdown_sources_after_idle_ms=500"], "500")])
def test_a_job_with_checkpoints_lets_its_sources_end(here, flags, idle):
    on_path("java")
    with contextlib.ExitStack() as stack:
        settings = settings_of("--checkpointing_interval=1000", *flags, stack=stack)
    assert (settings["checkpointing_interval"], settings["shutdown_sources_after_idle_ms"]) == ("1000", idle)


@contextlib.contextmanager
def flink_that_says(answers):
    """Gives the flag for a stand-in of Flink's REST API. A YARN session cannot be started here."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answers[self.path.removeprefix("/v1/")]).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"--flink_master=127.0.0.1:{server.server_port}"
        server.shutdown()


def overview(task_managers, slots, free):
    return {"flink-version": VERSION, "taskmanagers": task_managers, "slots-total": slots, "slots-available": free}


def test_an_idle_yarn_session_takes_the_parallelism_that_is_given(here):
    on_path("java")
    config = [{"key": "taskmanager.numberOfTaskSlots", "value": "4"}]
    with contextlib.ExitStack() as stack:
        master = stack.enter_context(flink_that_says({"overview": overview(0, 0, 0), "jobmanager/config": config}))
        settings = settings_of(master, "--parallelism=8", stack=stack)
        assert (settings["parallelism"], settings["sdk_worker_parallelism"]) == (8, 4)
        with pytest.raises(FlagError, match="Give --parallelism"):
            settings_of(master, stack=stack)


def test_a_busy_cluster_gives_a_job_its_free_slots(here):
    on_path("java")
    with contextlib.ExitStack() as stack:
        settings = settings_of(stack.enter_context(flink_that_says({"overview": overview(4, 8, 3)})), stack=stack)
    assert (settings["parallelism"], settings["sdk_worker_parallelism"]) == (3, 2)
    assert json.loads(settings["environment_config"])["url"] == "localhost:50000"


def test_a_pool_of_another_version_is_refused(here):
    write("log.tsv", log_text(10))
    shutil.copytree(ROOT / "beam_pipeline", here / "other/beam_pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    write("other/beam_pipeline/newer.py", "")
    server, pool = free_port(), free_port()
    other_pool = ["env", "-C", here / "other", *COMMAND, "cluster", "pool", f"--pool_port={pool}"]
    with (
        serving([sys.executable, ROOT / "tests/support/job_server.py", server], server, here / "server"),
        serving(other_pool, pool, here / "pool"),
    ):
        flags = ["--runner=PortableRunner", f"--job_endpoint=localhost:{server}", "--environment_type=EXTERNAL"]
        message = error_of(*TAG, *flags, f"--environment_options=external_service_address=127.0.0.1:{pool}")
    assert message.startswith("Error: The worker pool on ")
    assert f"the launcher has {code_identity()}. Install the same version there" in message
    assert not (here / "out").exists()


def test_no_java_no_master_and_no_jar(here):
    on_path("java")
    flags = [*TAG, "--runner=FlinkRunner", f"--flink_job_server_jar=http://127.0.0.1:{free_port()}/a.jar"]
    assert "needs Java" in error_of(*flags, env={"PATH": str(here), "JAVA_HOME": ""})
    assert "No Flink cluster answers" in error_of(*flags, f"--flink_master=127.0.0.1:{free_port()}")
    assert "cannot be downloaded" in error_of(*flags, f"--jar_cache_dir={here}")


def assert_both_jobs_equal_direct(mongo, runner_flags):
    write("log.tsv", log_text(60_000) + "short\n")
    cli("keywords", "import", "k.tsv", mongo.uri("writer"))
    keywords = [f"--keywords={mongo.uri(password='')}", "--keywords_password=env:MONGO_PASSWORD"]
    for name, job in (("tag", TAG), ("tokenize", TOKENIZE)):
        cli(*job, *keywords, f"--output={name}-direct", env={"MONGO_PASSWORD": PASSWORD})
        cli(*job, *keywords, f"--output={name}", *runner_flags)
        assert result(name) == result(f"{name}-direct")


def test_both_jobs_through_a_job_server_and_our_worker_pool(here, mongo):
    """All of the way to Flink but Flink: the job protocol, the pool, and a password that only the workers have."""
    server, pool = free_port(), free_port()
    with (
        serving([sys.executable, ROOT / "tests/support/job_server.py", server], server, here / "server"),
        serving(
            [*COMMAND, "cluster", "pool", f"--pool_port={pool}"], pool, here / "pool", {"MONGO_PASSWORD": PASSWORD}
        ),
    ):
        flags = ["--runner=PortableRunner", f"--job_endpoint=localhost:{server}", "--parallelism=2"]
        flags += ["--environment_type=EXTERNAL", f"--environment_config=127.0.0.1:{pool}"]
        assert_both_jobs_equal_direct(mongo, flags)
        failed = cli(*TAG, "--input=nothing", *flags, status=1)
        assert "matches no file" in failed.stderr
        assert f"on the job server at localhost:{server}" in failed.stdout
        assert not cli(*TAG, "--output=tag", *flags, status=1).stdout, "a plain mistake is found before the launch"
    assert not any(PASSWORD in log.read_text() for log in here.glob("*/server.log"))


@pytest.fixture
def jar():
    def copy(folder):
        artifact = f"-Dartifact=org.apache.beam:{ARTIFACT}:{beam.__version__}"
        return [on_path("mvn"), "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={folder}"]

    fetched(ARTIFACT, copy)
    return CACHE / ARTIFACT / f"{ARTIFACT}-{beam.__version__}.jar"


@pytest.mark.flink
def test_the_bare_command_on_an_embedded_flink(here, jar):
    cache = here / ".apache_beam/cache/jars"
    cache.mkdir(parents=True)
    shutil.copy(jar, cache)
    version = [f"--flink_version={VERSION.rpartition('.')[0]}"] * (VERSION != FLINK_VERSION)
    cli("--runner=FlinkRunner", "--output=flink", *version, env={"HOME": str(here)})
    cli("--output=direct")
    assert result("flink") == result("direct")


@pytest.mark.flink
def test_both_jobs_on_the_cluster_use_both_task_managers(here, jar, cluster, mongo):
    assert_both_jobs_equal_direct(mongo, [*cluster.flags, f"--flink_job_server_jar={jar}"])
    job = cluster.ask("jobs")["jobs"][0]["id"]
    vertex = next(one for one in cluster.ask(f"jobs/{job}")["vertices"] if "Unwrap" in one["name"])
    subtasks = cluster.ask(f"jobs/{job}/vertices/{vertex['id']}")["subtasks"]
    assert len({task["taskmanager-id"] for task in subtasks if task["metrics"]["read-records"]}) == 2


@pytest.mark.flink
def test_a_killed_task_manager_loses_and_doubles_no_row(here, jar, cluster):
    write("log.tsv", log_text(3_000_000))
    flags = [*TAG, "--no_tagged", "--output=flink", *cluster.flags, f"--flink_job_server_jar={jar}", "--parallelism=1"]
    with subprocess.Popen([*COMMAND, *flags]) as job:
        wait_for(lambda: list(Path("flink").glob("_staging/*/rejects-*")))
        busy = next(one["id"] for one in cluster.ask("taskmanagers")["taskmanagers"] if not one["freeSlots"])
        logs = {name: cluster.folder / f"logs/{name}.out" for name in cluster.processes() if "taskmanager" in name}
        os.killpg(
            cluster.processes()[next(name for name, log in logs.items() if busy in log.read_text())], signal.SIGKILL
        )
    cli(*TAG, "--no_tagged")
    assert job.returncode == 0
    assert result("flink") == result("out")
    assert summary()["records_read"] == 3_000_000
