"""A wheel of the code that is running, whether that is a checkout or an installed package."""

import functools
import hashlib
import importlib.metadata
import importlib.resources
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path

_PACKAGE = Path(str(importlib.resources.files("beam_pipeline")))
_ROOT = _PACKAGE.parent
_WHEEL = "Wheel-Version: 1.0\nGenerator: beam-pipeline\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _version_and_requirements() -> tuple[str, list[str]]:
    if (_ROOT / "setup.py").exists() and (_ROOT / "pyproject.toml").exists():
        project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        extras = project["optional-dependencies"].items()
        optional = [
            f'{requirement}; extra == "{extra}"' for extra, requirements in extras for requirement in requirements
        ]
        return project["version"], project["dependencies"] + optional
    return importlib.metadata.version("beam-pipeline"), importlib.metadata.requires("beam-pipeline") or []


def _sources() -> Iterator[tuple[str, bytes]]:
    for folder, _, names in os.walk(_PACKAGE, followlinks=True):
        for path in sorted(Path(folder, name) for name in names):
            if "__pycache__" not in path.parts:
                yield path.relative_to(_ROOT).as_posix(), path.read_bytes()


@functools.cache
def code_identity() -> str:
    """Two installs that have one identity can work on one job."""
    digest = hashlib.sha256()
    for name, data in sorted(_sources()):
        if name.endswith(".py"):
            digest.update(name.encode() + data)
    version, _ = _version_and_requirements()
    python = "{}.{}".format(*sys.version_info)
    beam = importlib.metadata.version("apache-beam")
    return f"beam-pipeline {version}+{digest.hexdigest()[:10]} (Python {python}, Beam {beam})"


def _required_by(extras: Collection[str], requirements: list[str]) -> list[str]:
    markers = {f'extra == "{extra}"' for extra in extras}
    parts = (requirement.partition(";") for requirement in requirements)
    return [package.strip() for package, _, marker in parts if marker.strip() in markers]


def build_wheel(folder: Path, extras: Collection[str] = ()) -> Path:
    """An installed package has no setup.py to build from, so its files are laid out again and given to `wheel pack`.

    The packages of `extras` become plain requirements, because Beam's workers install a staged wheel with no extras.
    """
    version, requirements = _version_and_requirements()
    requirements = requirements + _required_by(extras, requirements)
    metadata = ["Metadata-Version: 2.1", "Name: beam-pipeline", f"Version: {version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in ("gcp", "aws", "hadoop", "tables", "dask", "dev")]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    info = f"beam_pipeline-{version}.dist-info"
    described = {f"{info}/METADATA": "\n".join([*metadata, ""]).encode(), f"{info}/WHEEL": _WHEEL.encode()}
    with tempfile.TemporaryDirectory() as unpacked:
        for name, data in (dict(_sources()) | described).items():
            Path(unpacked, name).parent.mkdir(parents=True, exist_ok=True)
            Path(unpacked, name).write_bytes(data)
        subprocess.run([sys.executable, "-m", "wheel", "pack", unpacked, "-d", folder], check=True, capture_output=True)
    return folder / f"beam_pipeline-{version}-py3-none-any.whl"
