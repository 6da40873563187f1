import itertools
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import apache_beam as beam
import distributed
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.userstate import BagStateSpec

from beam_pipeline.runners.dask import runner as dask_runner
from beam_pipeline.runners.dask.stages import stages_of
from beam_pipeline.runners.engine import LaunchError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.storage.connecting import using_settings
from tests.support.dask_cluster import Cluster, restore_item_bytes, set_item_bytes
from tests.support.dying_worker import MOMENTS
from tests.support.hosts import HUB_ADDRESS, Network
from tests.support.running import (
    COMMAND,
    TAG,
    TOKENIZE,
    VECTORIZE,
    cli,
    copy_folder,
    error_of,
    files_in,
    log_text,
    result,
    write,
)
from tests.support.servers import free_port, s3_server, serving, wait_for
from tests.support.tools import ROOT, conda_program

LOG = log_text(30_000, users=900) + "short\n"
pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    (folder / "kills").mkdir()
    env = {"PYTHONPATH": str(ROOT)}
    env |= {"KILLS": str(folder / "kills"), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "10"}
    with Cluster(folder, env=env) as cluster:
        cluster.kills = folder / "kills"
        for _ in range(2):
            cluster.enter_context(cluster.worker(f"--preload={ROOT / 'tests/support/dying_worker.py'}"))
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            yield cluster


def test_separate_hosts_with_s3_and_mongodb_give_direct_runners_result(here):
    write("in/log.tsv", LOG)
    shutil.copy("in/log.tsv", ".")
    with Network() as network:
        hub = network.hub
        root, s3_flags, keys = network.enter_context(s3_server(here / "s3", HUB_ADDRESS, hub))
        mongod = [conda_program("mongod", "mongodb"), "--bind_ip", HUB_ADDRESS, "--nounixsocket", "--dbpath", "."]
        network.enter_context(serving([*hub, *mongod, "--port", port := free_port()], port, here / "mongo"))
        cli("keywords", "import", "k.tsv", keywords := f"mongodb://{HUB_ADDRESS}:{port}/media", on_host=hub)
        copy_folder("in", f"{root}/in", s3_flags, keys, hub)
        cluster = network.enter_context(Cluster(here / "dask", network.host(here), keys))
        for threads in (1, 3):
            cluster.enter_context(cluster.worker(f"--nthreads={threads}", host=network.host(here)))

        flags = [*cluster.flags, *s3_flags, f"--keywords={keywords}", f"--input={root}/in"]
        for name, job in (("tag", TAG[1:]), ("tokenize", (TOKENIZE[0], *TOKENIZE[2:]))):
            cli(*job, *flags, f"--output={root}/results/{name}", env=keys, on_host=hub)
            cli(*job, "--input=log.tsv", "--keywords=k.tsv", f"--output={name}")
        copy_folder(f"{root}/results", "fetched", s3_flags, keys, hub)
        message = error_of(*TAG[1:], *flags, env=keys, on_host=hub)
    assert "The worker tcp://10.77.0." in message
    assert "does not see the output folder" in message
    assert not (here / "out").exists()
    for name in ("tag", "tokenize"):
        (totals, (*rows, rejects, tokens)), (our_totals, (*our_rows, our_rejects, our_tokens)) = (
            result(name),
            result(f"fetched/{name}"),
        )
        assert (our_totals, our_rows, our_tokens) == (totals, rows, tokens)
        assert [reject["position"] for reject in our_rejects] == [reject["position"] for reject in rejects]


def test_vectorize_gives_direct_runners_result(here, cluster):
    write("log.tsv", LOG)
    cli(*VECTORIZE, "--output=direct")
    cli(*VECTORIZE, "--output=out", *cluster.flags)
    assert result("out") == result("direct")


def test_each_item_is_tagged_once_and_each_side_input_fetched_once_with_progress_shown(here, cluster):
    write("log.tsv", LOG)
    write("k.tsv", Path("k.tsv").read_text() + "".join(f"Title {n}\t综艺\n" for n in range(20_000)))
    cli(*TAG, "--output=direct")
    before = set(cluster.client.get_events())
    terminal, its_end = pty.openpty()
    subprocess.run([*COMMAND, *TAG, *cluster.flags], stderr=its_end, check=True, env=os.environ | {"TERM": "xterm"})
    assert "30,000 records" in os.read(terminal, 1 << 16).decode(errors="replace")
    events = {
        topic: [one for _, one in some] for topic, some in cluster.client.get_events().items() if topic not in before
    }
    job = min((topic for topic in events if topic.startswith("beam-pipeline")), key=len)
    assert len(events[job]) > 1
    assert sum(records for _, records, _ in events[job]) == 30_000
    assert max(Counter(what for what, _ in events[f"{job}-fetched"]).values()) == 2
    assert sum(size for _, size in events[f"{job}-fetched"]) < 400_000  # The index goes by the staging folder.
    assert result("out") == result("direct")


def run_with_kills(cluster, kills, job=TAG, expected="direct"):
    """Gives the kills that happened."""
    for kill in kills:
        (cluster.kills / kill).touch()
    cli(*job, "--output=out", "--overwrite", *cluster.flags)
    left = set(os.listdir(cluster.kills))
    for kill in left:
        (cluster.kills / kill).unlink()
    assert result("out") == result(expected)
    assert not Path("out/_staging").exists()
    return set(kills) - left


def test_killed_workers_change_nothing(here, cluster):
    write("log.tsv", LOG)
    cli(*TAG, "--output=direct")
    for kills in ({"planning-1", "tagging-1", "profiling-1"}, {"moving-2", "committed-1"}):
        assert run_with_kills(cluster, kills) == kills


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_an_incremental_run_outlives_killed_workers(here, cluster, seed):
    chance = random.Random(seed)
    daily = (*TAG, "--incremental", *cluster.flags)
    for number in range(3):
        write(f"log.tsv/{number}.tsv", log_text(500 + number, users=90) + "short\n")
    cli(*daily)
    os.remove("log.tsv/0.tsv")
    write("log.tsv/3.tsv", log_text(300, users=90))
    for kill in (f"{chance.choice(['merging', 'profiling', 'creating'])}-1", f"moving-{chance.randint(2, 5)}"):
        (cluster.kills / kill).touch()
    cli(*daily)
    assert not os.listdir(cluster.kills)
    cli(*TAG, "--output=direct")
    assert result("out")[1] == result("direct")[1]
    files = files_in("out")
    cli(*daily)
    assert files_in("out") == files
    assert "held back" in error_of(*daily, f"--keywords={write('other.tsv', '侣行,综艺')}", status=3)


@pytest.mark.slow
@pytest.mark.timeout(7200)
def test_two_hundred_seeded_kills(here, cluster):
    for number in range(6):
        write(f"log.tsv/{number}.tsv", log_text(5000 + number, users=900) + "short\n")
    write("earlier.tsv", log_text(4000, users=900))
    jobs = {"tag": TAG, "history": (*TAG, "--merge_with=first"), "vectorize": VECTORIZE}
    cli(*TAG[1:], "--input=earlier.tsv", "--output=first")
    for name, job in jobs.items():
        cli(*job, f"--output={name}")
    chance, done = random.Random(1), Counter()
    for name in itertools.cycle(jobs):
        kills = {f"{moment}-{chance.choice([1, 1, 2, 3, 5])}" for moment in chance.sample(sorted(MOMENTS), 8)}
        done.update(kill.partition("-")[0] for kill in run_with_kills(cluster, kills, jobs[name], name))
        if done.total() >= 200:
            break
    print(done)
    assert done.keys() == MOMENTS.keys()


def test_ctrl_c_stops_the_workers_and_a_mistake_gets_one_line(here, cluster):
    write("log.tsv", log_text(1_500_000))
    with subprocess.Popen([*COMMAND, *TAG, *cluster.flags], stderr=subprocess.PIPE, text=True) as job:
        wait_for(lambda: list(here.glob("out/_staging/*/tagged-*")))
        job.send_signal(signal.SIGINT)
        assert job.communicate()[1] == "Interrupted.\n"
        assert job.returncode == 130
    wait_for(lambda: not any(cluster.client.processing().values()), 10)
    assert not (here / "out/_SUCCESS").exists()
    assert "matches no file" in error_of(*TAG, "--input=nothing", *cluster.flags)


def test_workers_that_are_unfit_or_absent_and_a_lost_scheduler_are_named(here):
    write("log.tsv", LOG)
    write("none/beam_pipeline.py", "raise ModuleNotFoundError('no module', name='beam_pipeline')")
    shutil.copytree(ROOT / "beam_pipeline", "other/beam_pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    write("other/beam_pipeline/added.py", "")
    with Cluster(here / "dask") as cluster:
        assert "has had no worker for 1 s" in error_of(*TAG, *cluster.flags, "--dask_connection_timeout=1")
        for path, said in (("none", "does not have beam-pipeline"), ("other", "Install the same there")):
            with cluster.worker("--no-nanny", env={"PYTHONPATH": str(here / path)}):
                message = error_of(*TAG, *cluster.flags)
                assert "The worker tcp://127.0.0.1:" in message
                assert said in message
        command = [*COMMAND, *TAG, *cluster.flags, "--output=lost"]
        with cluster.worker("--no-nanny"), subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            wait_for(lambda: list(here.glob("lost/_staging/owner")))
            cluster.scheduler.kill()
            assert f"scheduler at {cluster.address} was lost" in job.communicate()[1]
    assert "No Dask scheduler answers" in error_of(*TAG, *cluster.flags, "--dask_connection_timeout=1")
    assert "Leave it out" in error_of(*TAG, *cluster.flags, "--no_wait_until_finish", status=2)
    assert not (here / "out").exists()


def test_with_no_address_it_starts_a_cluster_on_loopback(here):
    cli("--output=direct")
    addresses = set()
    job = psutil.Popen([*COMMAND, "--output=out", "--runner=DaskRunner"])
    wait_for(lambda: (here / "out").exists() or job.poll() is not None)
    for process in [job, *job.children(recursive=True)]:
        addresses |= {one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
    assert job.wait() == 0
    assert addresses == {"127.0.0.1"}
    assert result("out") == result("direct")
    assert files_in("out")["report.html"] == files_in("direct")["report.html"]


def test_joined_outputs_with_other_graph_features(cluster, monkeypatch):
    monkeypatch.setattr(dask_runner, "_BUNDLES_JOINED", 3)
    with beam.Pipeline(dask_runner.DaskRunner(cluster.client, "graph", 60, nullcontext), PipelineOptions([])) as p:
        items = p | beam.Create([(n, n) for n in range(20)], reshuffle=False) | "spread" >> beam.GroupByKey()
        pairs = items | beam.FlatMap(lambda item: [(key, item[0]) for key in [*range(11), "名"]])
        sums = (pairs, pairs) | beam.Flatten() | beam.GroupByKey() | beam.MapTuple(lambda k, some: (k, sum(some)))
        total = beam.pvalue.AsSingleton(sums | beam.Values() | beam.CombineGlobally(sum))
        shares = sums | "share" >> beam.MapTuple(lambda key, value, total=None: (key, value, total), total)
        assert_that(shares, equal_to([(key, 380, 4560) for key in [*range(11), "名"]]))


def test_an_item_costs_at_most_five_tasks_however_large_its_counts_are(here, cluster):
    """Counts go by the staging folder, so their size has no part in the number of tasks."""
    write("log.tsv", LOG)
    cli(*TAG, "--output=direct")
    items = 150
    before = cluster.client.run(set_item_bytes, len(LOG.encode()) // items)
    try:
        with distributed.get_task_stream(cluster.client) as tasks:
            cli(*TAG, *cluster.flags)
    finally:
        cluster.client.run(restore_item_bytes, next(iter(before.values())))
    assert len(list(here.glob("out/tagged/*"))) >= items
    assert 2 * items < len(tasks.data) <= 5 * items
    assert result("out") == result("direct")


def test_two_jobs_on_one_worker_keep_their_own_storage_settings():
    both_have_begun = threading.Barrier(2)

    def endpoint_in_job(endpoint):
        with using_settings({"s3_endpoint_url": endpoint}):
            both_have_begun.wait()
            return storage.file_system("s3://bucket").client.client_kwargs["endpoint_url"]

    endpoints = ["http://127.0.0.1:1", "http://127.0.0.1:2"]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(endpoint_in_job, endpoints)) == endpoints


class Stateful(beam.DoFn):
    def process(self, element, held=beam.DoFn.StateParam(BagStateSpec("held", beam.coders.VarIntCoder()))):  # noqa: B008
        yield element


@pytest.mark.parametrize(
    ("transform", "feature"),
    [(beam.WindowInto(beam.window.FixedWindows(1)), "windows"), (beam.ParDo(Stateful()), "state or timers")],
)
def test_a_feature_that_it_lacks_is_refused_by_name(transform, feature):
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | beam.Create([(1, 1)]) | "mine" >> transform
    with pytest.raises(LaunchError, match=f"no {feature}.*'mine'"):
        stages_of(pipeline)


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; from beam_pipeline.cli.main import run; run()"
    done = subprocess.run([sys.executable, "-c", code, *TAG, "--runner", "DaskRunner"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "beam-pipeline[dask]" in done.stderr
