"""The programs and jars that tests need. What is not on PATH is fetched once, into .cache/."""

import fcntl
import hashlib
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA, JAVA, CACHE = ROOT / "tests/data", ROOT / "tests/java", ROOT / ".cache"


def on_path(*names):
    for name in names:
        if found := shutil.which(name):
            return found
    return pytest.skip(f"{names[0]} is not on PATH")


def fetched(name, command_for):
    folder = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run(command_for(folder), capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"{name} cannot be fetched: {(done.stdout + done.stderr)[:600]}")
            (folder / ".complete").touch()
    return folder


def conda_program(name, package, folder_name="bin"):
    def create(folder):
        return [on_path("micromamba", "mamba", "conda"), "create", "-qy", "-p", folder, "-c", "conda-forge", package]

    return shutil.which(name) or str(fetched(package, create) / folder_name / name)


def java(pom, program, *arguments):
    """The command that runs one of tests/java's programs with the jars of one of its poms."""
    path = JAVA / f"{pom}.xml"

    def copy(folder):
        return [on_path("mvn"), "-q", "-B", "-f", path, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]

    jars = fetched(f"{pom}-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}", copy)
    # These programs are short, so the optimising compiler and a parallel collector would only cost time.
    short_run = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return [on_path("java"), *short_run, "-cp", f"{jars}/*", str(JAVA / f"{program}.java"), *map(str, arguments)]


def prism():
    """Built from Beam's source with Go, which takes some minutes the first time."""
    beam = version("apache-beam")

    def build(folder):
        return [
            "env",
            f"GOBIN={folder}",
            on_path("go"),
            "install",
            f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{beam}",
        ]

    return shutil.which("prism") or fetched(f"prism-{beam}", build) / "prism"
