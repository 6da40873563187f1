"""Installed outside the checkout, it runs."""

import importlib.util
import os
import shutil
import sys
import sysconfig
import venv

import pytest

from beam_pipeline.runners.wheel import build_wheel
from tests.support.running import summary, write
from tests.support.servers import run
from tests.support.tools import ROOT, on_path

PROJECT = ["setup.py", "pyproject.toml", "README.md", "LICENSE", "beam_pipeline", "transforms", "runners"]


def checkout(folder):
    folder.mkdir()
    for name in PROJECT:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def built_wheel(here):
    run([sys.executable, "-m", "build", "--no-isolation", "--outdir", here, checkout(here / "source")])
    return next(here.glob("*.whl"))


def git_url(here):
    git = [
        on_path("git"),
        "-C",
        checkout(here / "source"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        run([*git, *words])
    return f"git+{(here / 'source').as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, pytest.param(git_url, marks=pytest.mark.slow), build_wheel])
def test_it_installs_and_tags_the_sample(here, source):
    venv.create("an env", symlinks=True)
    python, site = here / "an env/bin/python", next(here.glob("an env/lib/*/site-packages"))
    # The dependencies are borrowed. A path in a .pth file does not bring the editable install along.
    write(site / "dependencies.pth", sysconfig.get_path("purelib"))
    assert importlib.util.find_spec("pip"), "make test installs pip"
    run([python, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--ignore-installed", source(here)])
    shutil.rmtree(here / "source", ignore_errors=True)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # The installed kernels have the same source as ours, so they need not be compiled again.
    clean.setdefault("NUMBA_CACHE_DIR", str(ROOT / "transforms/kernels/__pycache__"))
    run([python, "-m", "beam_pipeline", "--output=out"], env=clean)
    assert summary()["records_tagged"] > 1000

    code = (
        "import pathlib, beam_pipeline.runners.wheel as w; print(w.__file__, w.build_wheel(pathlib.Path('out')).name)"
    )
    assert str(site).encode() in run([python, "-c", code], env=clean)
    if source is not build_wheel:
        assert b"gcloud" in run(
            [
                python.with_name("beam-pipeline"),
                "template",
                "build",
                "--image=i",
                "--template=gs://b/t",
                "--folder=c",
                "--dry_run",
            ]
        )
        assert "\nnumba==" in (here / "c/constraints.txt").read_text()
