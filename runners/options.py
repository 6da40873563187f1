"""Beam's own flags: checking them, and choosing the engine that they name."""

import importlib
import re
import sys
from collections.abc import Collection, Sequence

from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beam_pipeline.runners.engine import Engine, FlagError, LaunchError
from beam_pipeline.runners.spelling import as_flag_name, nearest

_DIRECT = ("direct", "fnapi", "switchingdirect")
_SECRET_FLAGS = {
    "s3_secret_access_key": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "s3_session_token": "AWS_SESSION_TOKEN",
    "aws_secret_access_key": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "aws_session_token": "AWS_SESSION_TOKEN",
    "azure_connection_string": "a managed identity",
}


def beam_flag_names() -> set[str]:
    parser = pipeline_options._BeamArgumentParser(allow_abbrev=False)
    for options in {cls.__name__: cls for cls in PipelineOptions.__subclasses__()}.values():
        options._add_argparse_args(parser)
    return {name[2:] for name in parser._option_string_actions if name.startswith("--")}


def parse_options(arguments: Sequence[str], own_flags: Collection[str]) -> PipelineOptions:
    """Beam only warns of a flag that it does not know, and goes on without it."""
    if any(re.match(r"(?i)--dask_|(--runner=)?([\w.]+\.)?dask(runner)?$", argument) for argument in arguments):
        _learn_dask_flags()
    known = beam_flag_names()
    unknown = _unknown_flags(arguments, known)
    for name in unknown:
        meant = _flag_meant_by(name, own_flags, known)
        if meant:
            raise FlagError(f"--{name} is not a flag. Did you mean --{meant}?")
    options = PipelineOptions(list(arguments))
    for name in unknown:
        if is_direct(options):
            raise FlagError(f"--{name} is not a flag of this command, or of Beam's. See --help.")
        print(f"--{name} is not known here, and is passed on to the runner.", file=sys.stderr)
    if not is_direct(options):
        _refuse_secrets(options)
    FileSystems.set_options(options)
    return options


def _unknown_flags(arguments: Sequence[str], known: Collection[str]) -> list[str]:
    """Gives the names of the flags that Beam does not know, and refuses a word that belongs to no flag."""
    unknown = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if not argument.startswith("-"):
            if not previous.startswith("--") or "=" in previous:
                raise FlagError(f"{argument!r} belongs to no flag. Quote a glob, or give --input once for each path.")
            continue
        name = argument.partition("=")[0].lstrip("-")
        is_value = name[:1].isdigit() or previous.startswith("--job_server_jvm")
        if not is_value and (name not in known or not argument.startswith("--")):
            unknown.append(name)
    return unknown


def _flag_meant_by(name: str, own_flags: Collection[str], beam_flags: Collection[str]) -> str | None:
    """Gives the flag that this name is a misspelling or the beginning of, if there is one."""
    name = as_flag_name(name)
    completion = next((flag for flag in own_flags if flag.startswith(name)), None)
    return nearest(name, own_flags, 0.75) or nearest(name, beam_flags, 0.85) or completion


def _learn_dask_flags() -> None:
    """They exist only once Beam's module for Dask is imported."""
    try:
        importlib.import_module("distributed")
    except ImportError:
        raise LaunchError("DaskRunner needs the dask extra: install beam-pipeline[dask].") from None
    importlib.import_module("apache_beam.runners.dask.dask_runner")


def runner_name(options: PipelineOptions) -> str:
    return str(options.view_as(StandardOptions).runner or "direct").rpartition(".")[2].lower().removesuffix("runner")


def is_direct(options: PipelineOptions) -> bool:
    return runner_name(options) in _DIRECT


def is_template(options: PipelineOptions) -> bool:
    return bool(options.view_as(pipeline_options.GoogleCloudOptions).template_location)


def _refuse_secrets(options: PipelineOptions) -> None:
    settings = options.get_all_options()
    for flag, instead in _SECRET_FLAGS.items():
        # With a secret manager, Beam takes the flag for the place of the secret.
        if settings.get(flag) and not settings.get("aws_credentials_secret_manager"):
            raise FlagError(
                f"--{flag} would be stored in the job, for anyone who can see it. "
                f"Leave it out, and set {instead} in the environment of the workers."
            )


def engine_for(options: PipelineOptions) -> type[Engine]:
    """Gives the engine that `--runner` names. Only that one is imported, since each needs libraries of its own."""
    if is_direct(options):
        from beam_pipeline.runners.direct.engine import DirectEngine

        return DirectEngine
    match runner_name(options):
        case "dask":
            from beam_pipeline.runners.dask.engine import DaskEngine

            return DaskEngine
        case "flink":
            from beam_pipeline.runners.flink.engine import FlinkEngine

            return FlinkEngine
        case "dataflow":
            from beam_pipeline.runners.dataflow.engine import DataflowEngine

            return DataflowEngine
    from beam_pipeline.runners.submitting import OtherEngine

    return OtherEngine
