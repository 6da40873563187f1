"""`sample`, `cluster` and `template`: the commands that set things up."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from beam_pipeline import sample
from beam_pipeline.cli.flags import COMMANDS, CONFIG, JOBS
from beam_pipeline.cli.parser import Call
from beam_pipeline.runners.dataflow import template
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.runners.flink import cluster
from beam_pipeline.transforms.core.settings import Flag
from beam_pipeline.transforms.errors import PipelineError

_NUMBER_PATTERNS: dict[object, str] = {int: "^[0-9]+$", float: r"^[0-9]*\.?[0-9]+$"}


def start(call: Call) -> None:
    flags = call.flags
    folder = Path(flags.folder).expanduser().resolve()
    home = Path(flags.flink_home).resolve() if flags.flink_home else cluster.install_flink(folder, flags.flink_version)
    if not (home / "conf/config.yaml").exists():
        raise FlagError(f"{home} is not the folder of a Flink 1.19 or later: it has no conf/config.yaml.")
    cluster.start_cluster(folder, home, flags.port, flags.pool_port, flags.task_managers)
    pool = "" if flags.pool_port == cluster.POOL_PORT else f" --environment_config=localhost:{flags.pool_port}"
    print(f"The cluster is up. Run jobs with --runner=FlinkRunner --flink_master=localhost:{flags.port}{pool}")


def stop(call: Call) -> None:
    ended = cluster.stop_cluster(Path(call.flags.folder).expanduser().resolve())
    print(f"Stopped {ended} processes." if ended else f"No cluster is running from {call.flags.folder}.")


def pool(call: Call) -> None:
    from beam_pipeline.runners.worker_pool import serve

    serve(call.flags.pool_port)


def build_template(call: Call) -> None:
    flags = call.flags
    if not flags.template.startswith("gs://"):
        raise FlagError("--template is a path such as gs://BUCKET/beam-pipeline.json.")
    folder = Path(flags.folder or tempfile.mkdtemp(prefix="beam-pipeline-template-")).resolve()
    template.prepare_context(folder, flags.image, metadata())
    steps = template.publishing_steps(folder, flags.image, flags.template, flags.project)
    template.run_steps(steps, flags.dry_run)


def print_metadata(call: Call) -> None:
    print(metadata(), end="")


def metadata() -> str:
    by_name: dict[str, dict[str, Flag]] = {
        "job": dict.fromkeys(JOBS, Flag("job", "The job to run", "tag", choices=JOBS))
    }
    for job in JOBS:
        for flag in [*COMMANDS[job].flags, CONFIG]:
            by_name.setdefault(flag.name, {})[job] = flag
    fields = {
        "name": "beam-pipeline",
        "description": "Tags logs with keywords and profiles their users, or turns documents into tokens or vectors.",
        "parameters": [_parameter(name, by_job) for name, by_job in by_name.items()],
    }
    return json.dumps(fields, ensure_ascii=False, indent=2) + "\n"


def _parameter(name: str, by_job: dict[str, Flag]) -> dict[str, object]:
    """Describes one flag as a parameter of the template, for all the jobs that have it."""
    pattern = _pattern_of(list(by_job.values()))
    return {
        "name": name,
        "label": name.replace("_", " ").capitalize(),
        "helpText": _help_text(by_job),
        "isOptional": name != "output",
        "regexes": [pattern] if pattern else [],
        "paramType": "TEXT",
    }


def _help_text(by_job: dict[str, Flag]) -> str:
    helps = {}
    for job, flag in by_job.items():
        default = "" if flag.default in (None, False) else f". Default: {flag.default}"
        helps[job] = flag.help + default
    is_shared = len(by_job) == len(JOBS) and len(set(helps.values())) == 1
    if is_shared:
        return helps["tag"] + "."
    return " ".join(f"For {job}: {text}." for job, text in helps.items())


def _pattern_of(flags: list[Flag]) -> str | None:
    if flags[0].kind is bool:
        return "^(true|false)$"
    choices = dict.fromkeys(choice for flag in flags for choice in flag.choices)
    if choices:
        return f"^({'|'.join(choices)})$"
    return _NUMBER_PATTERNS.get(flags[0].kind)


def copy_sample(call: Call) -> None:
    for folder in call.flags.folder:
        targets = {source: os.path.join(folder, source.name) for source in (sample.LOG, sample.KEYWORDS)}
        taken = next(filter(os.path.exists, targets.values()), None)
        if taken:
            raise PipelineError(f"{taken} exists, and is left alone. Choose another folder.")
        os.makedirs(folder, exist_ok=True)
        for source, target in targets.items():
            print(f"Wrote {shutil.copyfile(source, target)}")
