"""Prism speaks the portable protocol of Flink and Dataflow, and is an engine that we did not write."""

import sys
from pathlib import Path

import pytest

from tests.support.hosts import isolated
from tests.support.running import TAG, TOKENIZE, VECTORIZE, cli, error_of, log_text, result, write
from tests.support.servers import run
from tests.support.tools import prism

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def flags():
    return ["--runner=PrismRunner", f"--prism_location={prism()}"]


@pytest.mark.parametrize("job", [TAG, TOKENIZE, VECTORIZE], ids=["tag", "tokenize", "vectorize"])
def test_a_job_gives_direct_runners_result(here, flags, job):
    write("log.tsv", log_text(20_000) + "short\n")
    cli(*job, "--output=direct")
    cli(*job, "--output=out", *flags, on_host=isolated())
    assert result("out") == result("direct")


def test_an_incremental_run(here, flags):
    write("log.tsv/a.tsv", log_text(100))
    write("log.tsv/b.tsv", log_text(50))
    cli(*TAG, "--incremental")
    write("log.tsv/b.tsv", log_text(70))
    cli(*TAG, "--incremental", *flags, on_host=isolated())
    cli(*TAG, "--output=direct")
    assert result("out")[1] == result("direct")[1]


def test_a_mistake_gets_one_line(here, flags):
    write("log.tsv", log_text(100) + "short\n")
    assert "--max_rejected" in error_of(*TAG, "--max_rejected=0", *flags, on_host=isolated())
    assert "Prism ends" in error_of(*TAG, "--no_wait_until_finish", *flags, on_host=isolated(), status=2)


def test_windows_and_refreshed_keywords_on_a_stream(here, flags):
    assert run([*isolated(), sys.executable, Path(__file__).with_name("streams.py"), *flags]).count(b"passed") == 2
