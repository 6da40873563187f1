"""Rejects, limits, reruns, and jobs that die."""

import gzip
import itertools
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from beam_pipeline import PipelineError
from beam_pipeline.transforms.outputs.folder import Claim, check_output
from beam_pipeline.transforms.sequencefile.codecs import compress
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.varint import encode_varint
from beam_pipeline.transforms.sequencefile.writables import TEXT, encode_text
from beam_pipeline.transforms.storage import LocalFileSystem
from tests.support.running import COMMAND, TAG, cli, error_of, files_in, log_text, result, summary, write
from tests.support.servers import free_port, mongo_server, wait_for

# An analyzer that says when a worker is inside a work item, and keeps it there until told.
WAITING = """
import os, pathlib, time
class Waiting:
    def tokenize(self, text):
        pathlib.Path(f"busy-{os.getpid()}").touch()
        while not os.path.exists("go"):
            time.sleep(0.01)
        return [text]
"""


@pytest.fixture
def old_result(here):
    write("log.tsv", log_text(10))
    cli(*TAG)
    write("log.tsv", log_text(9000) + "u\t我看奔跑吧兄弟了\n")
    return files_in("out")


@pytest.fixture
def start_job(here):
    """Starts a job, and gives it once a worker is in the middle of its work."""
    started = []

    def start(*flags):
        write("waiting.py", WAITING)
        words = [*COMMAND, *TAG, "--overwrite", "--analyzer=waiting:Waiting", "--direct_num_workers=2", *flags]
        driver = psutil.Popen(
            words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, start_new_session=True
        )
        started.append(driver)
        busy = wait_for(lambda: list(here.glob("busy-*")))
        started.extend(driver.children(recursive=True))
        return driver, int(busy[0].name[5:]), started[1:]

    yield start
    for process in filter(is_alive, started):
        process.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def without_staging(files):
    return {name: data for name, data in files.items() if not name.startswith("_staging")}


@pytest.mark.parametrize(
    ("victim", "ending", "status", "message"),
    [
        ("group", signal.SIGINT, 130, "Interrupted.\n"),
        ("driver", signal.SIGTERM, 130, "Interrupted.\n"),
        ("driver", signal.SIGKILL, -9, ""),
        ("worker", signal.SIGKILL, 1, "Error: A worker was killed by SIGKILL"),
    ],
)
def test_a_job_that_is_killed_leaves_the_old_result_and_no_orphan(
    old_result, start_job, victim, ending, status, message
):
    driver, worker, children = start_job()
    os.kill({"group": -driver.pid, "driver": driver.pid, "worker": worker}[victim], ending)
    said = driver.communicate(timeout=30)[1]
    assert driver.returncode == status
    assert said.startswith(message)
    assert said.count("\n") <= 1
    wait_for(lambda: not any(map(is_alive, children)), 10)
    assert without_staging(files_in("out")) == old_result
    cli(*TAG, "--overwrite")
    assert summary()["records_read"] == 9001
    assert "_staging" not in os.listdir("out")


def test_a_second_run_is_kept_out_and_every_port_is_on_loopback(old_result, start_job):
    driver, _, children = start_job()
    listening = [c.laddr.ip for p in (driver, *children) for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 4
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert "Another run is writing" in error_of(*TAG, "--overwrite")
    write("go", "")
    assert driver.wait(60) == 0
    assert summary()["records_read"] == 9001


def test_mongodb_going_away(here, old_result, start_job):
    port = free_port()
    with mongo_server(here / "mongo", port):
        driver, _, _ = start_job(f"--profiles_to=mongodb://127.0.0.1:{port}/db?serverSelectionTimeoutMS=3000")
    write("go", "")
    assert "cannot be reached" in driver.communicate(timeout=60)[1]
    assert driver.returncode == 1
    assert files_in("out") == old_result


def test_a_full_disk(old_result):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "disk is full" in error_of(*TAG, "--overwrite", preexec_fn=limit)
    assert files_in("out") == old_result


def test_a_retried_bundle_doubles_no_row(here):
    write("log.tsv", log_text(9000) + "short\n")
    cli(*TAG)
    cli(*TAG, "--output=twice", "--direct_runner_bundle_repeat=1")
    assert result("twice") == result("out")


def test_what_is_never_replaced(here, old_result):
    assert "--overwrite" in error_of(*TAG)
    write("theirs/tagged/part-00000.jsonl", "theirs")
    write("theirs/summary.json", "{}")
    assert "not a result of ours" in error_of(*TAG, "--output=theirs", "--overwrite")
    os.symlink("out", "link")
    assert "holds the input" in error_of(*TAG[1:], "--input=link/keywords.tsv", "--overwrite")
    assert files_in("out") == old_result
    assert len(files_in("theirs")) == 2
    write("out/notes.txt", "mine")
    cli(*TAG, "--overwrite", "--output_format=csv")
    assert os.listdir("out/tagged") == ["part-00000.csv"]
    assert files_in("out")["notes.txt"] == b"mine"


def staged_run(folder, content, parts):
    claim = Claim(str(folder))
    claim.take()
    staged = {f"tagged/part-{n:05}.jsonl": str(write(f"{claim.staging}/{n}", content)) for n in range(parts)}
    files = {"summary.json": b'{"generator": "beam-pipeline", "run": "%s"}' % content}
    claim.take()  # as an engine that retries the first step would
    expected = dict.fromkeys(staged, content) | files | {"_SUCCESS": claim.run.encode()}
    return (lambda: claim.commit(staged, files)), expected


@pytest.mark.parametrize("recovery", ["retry", "rerun"])
@pytest.mark.parametrize("steps", range(9))
def test_a_commit_cut_at_any_step_never_looks_whole_and_is_recovered(tmp_path, steps, recovery):
    commit, old = staged_run(tmp_path, b"old", 3)
    commit()
    commit, new = staged_run(tmp_path, b"new", 2)
    left = iter(range(steps))

    def one_at_a_time(action):
        def act(self, *paths):
            for group in zip(*paths, strict=True):
                next(left)
                action(self, *([path] for path in group))

        return act

    with pytest.MonkeyPatch.context() as patch:
        for name in ("move", "delete"):
            patch.setattr(LocalFileSystem, name, one_at_a_time(getattr(LocalFileSystem, name)))
        try:
            commit()
        except StopIteration:
            assert "_SUCCESS" not in files_in(tmp_path) or without_staging(files_in(tmp_path)) in (old, new)
    check_output(str(tmp_path), (tmp_path / "_SUCCESS").exists(), [])
    if recovery == "rerun":
        commit, new = staged_run(tmp_path, b"newer", 1)
    commit()
    assert files_in(tmp_path) == new


@pytest.mark.parametrize("step", range(20))
def test_a_commit_that_is_overtaken_by_its_twin_at_any_step(tmp_path, step):
    staged_run(tmp_path, b"old", 3)[0]()
    commit, new = staged_run(tmp_path, b"new", 2)
    calls = itertools.count()

    def after_the_twin(action):
        def act(self, *arguments):
            if next(calls) == step:
                commit()
            return action(self, *arguments)

        return act

    with pytest.MonkeyPatch.context() as patch:
        for name in ("move", "delete", "walk", "create"):
            patch.setattr(LocalFileSystem, name, after_the_twin(getattr(LocalFileSystem, name)))
        commit()
    assert files_in(tmp_path) == new
    assert next(calls) > step


def test_a_staged_file_may_be_missing_only_once_a_twin_has_committed(tmp_path):
    (claim := Claim(str(tmp_path))).take()
    with pytest.raises(PipelineError, match="are missing"):
        claim.check_committed()
    claim.commit({}, {"summary.json": b'{"generator": "beam-pipeline"}'})
    claim.check_committed()
    with pytest.raises(PipelineError, match="Another run"):
        Claim(str(tmp_path)).check_committed()


def test_four_commits_at_once(tmp_path):
    for round in range(30):
        commit, expected = staged_run(tmp_path, b"%d" % round, 5 + round % 3)
        with ThreadPoolExecutor(4) as pool:
            for attempt in [pool.submit(commit) for _ in range(4)]:
                attempt.result()
        assert without_staging(files_in(tmp_path)) == expected


def test_of_two_runs_without_a_lock_the_earlier_one_fails(tmp_path):
    first, _ = staged_run(tmp_path, b"first", 3)
    second, expected = staged_run(tmp_path, b"second", 1)
    for commit in (first, second, first):
        if commit is second:
            commit()
        else:
            with pytest.raises(PipelineError, match="Another run"):
                commit()
    assert files_in(tmp_path) == expected


def test_a_run_that_checked_the_folder_before_another_committed_does_not_commit_too(tmp_path):
    commit, first = staged_run(tmp_path, b"first", 2)
    late = Claim(str(tmp_path)).before_checks()
    check_output(str(tmp_path), False, [])
    commit()
    with pytest.raises(PipelineError, match="Another run wrote"):
        late.take()
    with pytest.raises(PipelineError, match="Another run"):
        late.commit({}, {"summary.json": b"{}"})
    assert without_staging(files_in(tmp_path)) == first


def test_a_run_that_is_taken_over_just_before_its_last_step_does_not_commit(tmp_path, monkeypatch):
    commit, _ = staged_run(tmp_path, b"first", 2)
    move = LocalFileSystem.move

    def after_a_takeover(self, sources, targets):
        if targets == [f"{tmp_path}/_SUCCESS"]:
            Claim(str(tmp_path)).before_checks().take()
        move(self, sources, targets)

    monkeypatch.setattr(LocalFileSystem, "move", after_a_takeover)
    with pytest.raises(PipelineError, match="Another run"):
        commit()
    assert "_SUCCESS" not in files_in(tmp_path)


def test_too_many_rejects(here):
    write("log.tsv", log_text(5000) + "short\n" * 101)
    message = error_of(*TAG)
    assert "101 of 5,101" in message
    assert "has 1 column, not 2" in message
    assert "'short'" in message
    assert not (here / "out").exists()
    cli(*TAG, "--max_rejected=2%")
    write("log.tsv", log_text(500) + "short\n" * 100)
    cli(*TAG, "--overwrite")
    assert summary()["records_rejected"] == 100
    write("other.tsv", "short\n")
    write("log.tsv", log_text(500))
    assert "All 1 record(s) of" in error_of(*TAG, "--overwrite", "--input=other.tsv")


def two_gigabytes():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
@pytest.mark.parametrize("kind", ["line", "bomb"])
def test_input_past_a_limit_is_refused_under_a_memory_cap(here, kind):
    if kind == "line":
        with open("log.tsv", "wb") as file:
            file.write(log_text(5000).encode())
            file.truncate(1 << 30)
    else:
        write("log.tsv", gzip.compress(b"u\t" + b"a" * (1 << 24)) * 640)
    assert "limit of 32 MiB" in error_of(*TAG, preexec_fn=two_gigabytes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_a_block_just_below_the_limit_is_read_under_that_cap(here):
    count, value = 16_000_000, encode_text("u\tabcdefghijklm")
    columns = (b"\x10" * count, encode_text("k" * 15) * count, b"\x10" * count, value * count)
    packed = [compress("zstd", column) for column in columns]
    header = Header(TEXT, TEXT, "zstd", True, {}, bytes(range(16)))
    block = b"".join(encode_varint(len(part)) + part for part in packed)
    write("log.tsv", header.to_bytes() + header.mark + encode_varint(count) + block)
    cli(*TAG, "--no_tagged", preexec_fn=two_gigabytes)
    assert summary()["records_read"] == count


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
@pytest.mark.parametrize(
    "filler", ["ﷺ", *(pytest.param(one, marks=pytest.mark.slow) for one in ("a b ", "㍿", "情侣行李箱"))]
)
def test_a_record_just_below_the_limit_is_tagged_under_that_cap(here, filler):
    write("log.tsv", "u\t" + filler * ((31 << 20) // len(filler.encode())) + " 跑男\n")
    cli(*TAG, "--output_format=parquet", preexec_fn=two_gigabytes)
    assert summary()["records_tagged"] == 1
