import os
import signal
from pathlib import Path

import hypothesis
import pytest

from tests.support.examples import examples

DATA = Path(__file__).parent / "data"

# Before any client is imported: they would otherwise probe a metadata address.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
# The tests start the command hundreds of times, and each would otherwise compile its source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell starts a background job with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded",
    max_examples=examples(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support.running")
pytest_plugins = ["tests.support.fuser", "tests.support.servers", "tests.support.shortcuts", "tests.support.tiers"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Under CI a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder that has a small keyword table, k.tsv."""
    monkeypatch.chdir(tmp_path)
    table = "奔跑吧兄弟\t综艺\n跑男\t综艺\t奔跑吧兄弟\nRunning Man\t综艺\n太阳的后裔\t韩剧\n来自星星的你\t韩剧\n"
    (tmp_path / "k.tsv").write_text(table, encoding="utf-8")
    return tmp_path
