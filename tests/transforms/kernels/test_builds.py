"""The three builds of the kernels. A build is chosen when they are imported, so each needs a process of its own."""

import os
import sys

import pytest

from tests.support.servers import run
from tests.support.tools import ROOT

CHECKED = {"BEAM_PIPELINE_CHECK_BOUNDS": "1"}
INTERPRETED = {"NUMBA_DISABLE_JIT": "1"}
# The property tests of these reach the kernels.
SUBJECTS = ("tagging", "analysis", "records", "sequencefile", "profiles", "vectors", "test_arrays.py")
READS_PAST_THE_END = """
import numpy as np
from beam_pipeline.transforms.kernels.hashing import hash_strings
try:
    hash_strings(np.zeros(64, np.uint8)[:1], np.array([0, 2]), np.zeros(1, np.uint64))
except IndexError:
    print("refused")
"""


@pytest.mark.parametrize(("build", "share"), [(CHECKED, "0.5"), (INTERPRETED, "0.05")], ids=["checked", "interpreted"])
def test_the_property_tests_pass(build, share, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    paths = [f"tests/transforms/{subject}" for subject in SUBJECTS]
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    command = [sys.executable, "-m", "pytest", *flags, "-m", "hypothesis and not integration", *paths]
    run(command, cwd=ROOT, env=environment | build | {"SHARE_OF_EXAMPLES": share})


@pytest.mark.parametrize("build", [CHECKED, INTERPRETED], ids=["checked", "interpreted"])
def test_an_index_out_of_bounds_raises(build):
    assert run([sys.executable, "-c", READS_PAST_THE_END], env=os.environ | build) == b"refused\n"
