"""What a worker has: Beam's stock container with the staged wheel, or one of our images. No test runs Docker."""

import importlib.metadata
import json
import os
import re
import shlex
import sys
import venv
import zipfile

import pytest
from packaging.requirements import Requirement

from beam_pipeline.runners.dataflow.template import DEPLOY, prepare_context
from tests.runners.test_dataflow import LAUNCHER
from tests.support.running import TAG, cli, copy_folder, files_in, log_text, result, write
from tests.support.servers import run
from tests.support.tools import ROOT, on_path

STOCK = ["apache-beam[gcp,aws]"]
RUN_STAGED = f"import runpy; runpy.run_path({str(ROOT / 'tests/support/graphs.py')!r})['run_staged']('launch/job.json')"


def staged_wheel(here):
    (wheel,) = here.glob("launch/stage/**/beam_pipeline-*.whl")
    return zipfile.ZipFile(wheel)


def requirements_of(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    return re.findall("^Requires-Dist: (.*)", wheel.read(name).decode(), re.MULTILINE)


def needed(requirements, extras=()):
    """Gives those that pip would install, if it were asked for these extras."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement


def borrow(requirements, site):
    """Links these packages, and all that they require, from the tests' environment."""
    waiting, seen = list(needed(requirements)), set()
    while waiting:
        requirement = waiting.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        package = importlib.metadata.distribution(requirement.name)
        waiting += needed(package.requires or [], requirement.extras)
        for top in {line.split(",")[0].split("/")[0] for line in package.read_text("RECORD").splitlines()}:
            if top != "__pycache__" and not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))


def test_a_stock_worker_with_the_staged_wheel_reads_gcs_and_writes_s3(here, gcs, s3):
    (source, gcs_flags, gcs_environment), (target, s3_flags, s3_environment) = gcs, s3
    environment = gcs_environment | s3_environment | {"AWS_ENDPOINT_URL": s3_flags[0].partition("=")[2]}
    write("logs/log.tsv", log_text(200))
    copy_folder("logs", f"{source}/logs", gcs_flags, environment)
    cli(*TAG[1:], f"--input={source}/logs", f"--output={target}/out", *LAUNCHER, env=environment)

    venv.create("worker", symlinks=True)
    python, site = here / "worker/bin/python", next(here.glob("worker/lib/*/site-packages"))
    borrow(STOCK, site)
    assert not any((site / name).exists() for name in ("gcsfs", "s3fs", "beam_pipeline"))
    staged_wheel(here).extractall(site)
    borrow(requirements_of(staged_wheel(here)), site)
    # The staged kernels have the same source as ours, so they need not be compiled again.
    cache = {"NUMBA_CACHE_DIR": str(ROOT / "transforms/kernels/__pycache__")}
    run([python, "-I", "-c", RUN_STAGED], env=cache | os.environ | environment)

    copy_folder(f"{target}/out", "fetched", s3_flags, environment)
    cli(*TAG[1:], "--input=logs")
    assert result("fetched")[1] == result("out")[1]
    assert json.loads((here / "fetched/summary.json").read_bytes())["records_read"] == 200


@pytest.mark.parametrize(
    ("flag", "clients"),
    [
        ("--hash_users=env:KEY", set()),
        ("--keywords=gs://bucket/k.tsv", {"gcsfs"}),
        ("--merge_with=s3://bucket/earlier", {"s3fs"}),
        ("--hash_users=file:s3://bucket/key", {"s3fs"}),
        ("--hash_users=projects/p/secrets/key", {"gcsfs"}),
    ],
)
def test_the_staged_wheel_requires_the_clients_of_every_place_and_no_others(here, flag, clients):
    cli(*TAG, flag, *LAUNCHER)
    names = {requirement.name for requirement in needed(requirements_of(staged_wheel(here)))}
    assert names & {"gcsfs", "s3fs"} == clients


@pytest.mark.integration
def test_the_images_install_the_versions_that_are_tested(here):
    pins = (ROOT / "constraints.txt").read_text()
    assert (DEPLOY / "constraints.txt").read_text() == pins, "Copy constraints.txt to runners/deploy/."
    prepare_context(here, "image", "{}")
    assert (here / "constraints.txt").read_text() == re.sub("(?m)^apache-beam==.*\n", "", pins)
    for recipe in (here / "Dockerfile", DEPLOY / "compose.yaml"):
        assert re.search(r"pip install .*--constraint \S+/constraints.txt", recipe.read_text())
        assert ":latest" not in recipe.read_text()


def kernel_settings(recipe):
    """Gives the variables that are set just before the image compiles its kernels."""
    compiling = r"ENV (.*)\n *RUN python -m beam_pipeline.transforms.precompile"
    (words,) = re.findall(compiling, (DEPLOY / recipe).read_text())
    return dict(word.split("=") for word in shlex.split(words))


def test_both_images_compile_for_no_particular_processor():
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert kernel_settings("Dockerfile") == kernel_settings("compose.yaml") == generic


ON_ANOTHER_PROCESSOR = """
import llvmlite.binding as llvm
llvm.get_host_cpu_name = lambda: "nehalem"
llvm.get_host_cpu_features = lambda: llvm.targets.FeatureMap({"sse2": True})
from beam_pipeline.cli.main import run
run()
"""


@pytest.mark.slow  # It compiles every kernel.
def test_a_job_in_an_image_compiles_nothing(here):
    folders = {"NUMBA_CACHE_DIR": str(here / "kernels"), "XDG_CACHE_HOME": str(here / "home")}
    image = os.environ | kernel_settings("Dockerfile") | folders
    run([sys.executable, "-m", "beam_pipeline.transforms.precompile"], env=image)
    compiled = files_in("kernels")
    write("log.tsv", log_text(200))
    run(["chmod", "-R", "a-w", "kernels"])
    # In a user namespace with no mapping, even root cannot write there.
    job = [on_path("unshare"), "--user", sys.executable, "-c", ON_ANOTHER_PROCESSOR, *TAG]
    printed = run(["sh", "-c", '"$@" 2>&1', "sh", *job], env=image)
    run(["chmod", "-R", "u+w", "kernels"])
    assert b"Compiling" not in printed
    assert files_in("kernels") == compiled
    cli(*TAG, "--output=native")
    assert result("out") == result("native")
