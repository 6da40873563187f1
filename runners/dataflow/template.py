"""Building and publishing the Dataflow Flex Template."""

import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from beam_pipeline.runners.engine import LaunchError
from beam_pipeline.runners.wheel import build_wheel

DEPLOY = Path(__file__).parents[1] / "deploy"


def prepare_context(folder: Path, image: str, metadata: str) -> None:
    """Puts all that `docker build` needs into the folder. The image's Python and Beam are those in use here."""
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob("beam_pipeline-*.whl"):
        earlier.unlink()
    build_wheel(folder)
    shutil.copy(DEPLOY / "launch.py", folder)
    # The Dockerfile pins Beam itself, to the version of the image that it takes the workers' entry point from.
    pins = (DEPLOY / "constraints.txt").read_text().splitlines(keepends=True)
    (folder / "constraints.txt").write_text("".join(pin for pin in pins if not pin.startswith("apache-beam==")))
    (folder / "metadata.json").write_text(metadata, encoding="utf-8")
    arguments = {"PYTHON": "{}.{}".format(*sys.version_info), "BEAM": version("apache-beam"), "IMAGE": image}
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    for name, value in arguments.items():  # Cloud Build's --tag passes no build arguments.
        lines = [f"ARG {name}={value}" if line.startswith(f"ARG {name}=") else line for line in lines]
    (folder / "Dockerfile").write_text("\n".join([*lines, ""]))


def publishing_steps(folder: Path, image: str, template: str, project: str | None) -> list[list[str]]:
    chosen = [f"--project={project}"] if project else []
    describe = [f"--image={image}", "--sdk-language=PYTHON", f"--metadata-file={folder / 'metadata.json'}"]
    return [
        ["gcloud", "builds", "submit", str(folder), f"--tag={image}", *chosen],
        ["gcloud", "dataflow", "flex-template", "build", template, *describe, *chosen],
    ]


def run_steps(steps: list[list[str]], only_print: bool) -> None:
    if not only_print and not shutil.which("gcloud"):
        raise LaunchError("Publishing needs gcloud, which is not on PATH. --dry_run prints the steps.")
    for step in steps:
        print(shlex.join(step), flush=True)
        if not only_print and subprocess.run(step, check=False).returncode:
            raise LaunchError("That step failed, and nothing after it was run.")
