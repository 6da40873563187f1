"""Whatever is wrong with the cache of machine code costs a compile, and never the job."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from tests.support.tools import ROOT

SCRIPT = """
import numpy as np
from beam_pipeline.transforms.kernels.hashing import hash_strings
hashes = np.zeros(1, np.uint64)
hash_strings(np.zeros(1, np.uint8), np.array([0, 1]), hashes)
print(hashes[0])
"""
MULTIPLIER = 0x9E3779B97F4A7C15


class Install:
    """A copy of the kernels and one other module, with caches of its own."""

    def __init__(self, folder):
        self.root = folder
        self.transforms = folder / "beam_pipeline/transforms"
        self.kernels = self.transforms / "kernels"
        shutil.copytree(ROOT / "transforms/kernels", self.kernels, ignore=shutil.ignore_patterns("__pycache__"))
        for package in (self.transforms, self.transforms.parent):
            (package / "__init__.py").touch()
        self.environment = os.environ | {"XDG_CACHE_HOME": str(folder / "users-cache"), "NUMBA_CACHE_DIR": ""}

    def start(self, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", SCRIPT], cwd=self.root, env=self.environment, **pipes, **settings
        )

    def compiles(self, multiplier=MULTIPLIER, **settings):
        return has_compiled(self.start(**settings), multiplier)

    def make_read_only(self):
        """Root could write to a folder that was only read-only."""
        (self.kernels / "__pycache__").touch()


def has_compiled(process, multiplier=MULTIPLIER):
    printed, said = process.communicate()
    assert printed == f"{multiplier * multiplier % 2**64}\n", said
    return "Compiling" in said


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_damaged_file_is_compiled_again_and_replaced(install):
    assert install.compiles()
    (path,) = install.kernels.glob("__pycache__/kernels-*/hash_strings-*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:1024] + bytes(4096) + whole[5120:]):
        path.write_bytes(damaged)
        assert install.compiles()
    assert not install.compiles()


def test_a_changed_constant_renews_the_code_and_a_change_elsewhere_does_not(install):
    assert install.compiles()
    (install.transforms / "__init__.py").write_text("# A comment.")
    assert not install.compiles()
    numbers = install.kernels / "numbers.py"
    numbers.write_text(numbers.read_text().replace("0x9E3779B97F4A7C15", "7"))
    assert install.compiles(multiplier=7)
    assert len(list(install.kernels.glob("__pycache__/kernels-*"))) == 1


def test_a_full_disk_keeps_nothing(install):
    assert install.compiles(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert [path.name for path in install.kernels.glob("__pycache__/kernels-*/*")] == ["lock"]


@pytest.mark.parametrize(("users_cache", "compilers"), [("users-cache", 1), ("beam_pipeline/__init__.py", 3)])
def test_a_read_only_install_compiles_once_for_workers_that_start_together(install, users_cache, compilers):
    install.make_read_only()
    install.environment["XDG_CACHE_HOME"] = str(install.root / users_cache)
    workers = [install.start() for _ in range(3)]
    assert sum(map(has_compiled, workers)) == compilers


def test_a_kernel_that_calls_a_kernel_is_told_so(tmp_path):
    script = (
        "from beam_pipeline.transforms.kernels.jit import kernel\n"
        "inner = kernel(lambda number: number + 1)\n"
        "kernel(lambda number: inner(number))(1)\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120)
    assert "Make that one a step" in done.stderr
