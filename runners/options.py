"""Beam's own flags: checking them, and choosing the engine that they name."""

import importlib
import re
from collections.abc import Collection, Sequence

import grpc
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, StandardOptions
from apache_beam.portability.api import beam_job_api_pb2, beam_job_api_pb2_grpc

from beam_pipeline.runners.engine import Engine, FlagError, LaunchError
from beam_pipeline.runners.flink.flags import JOB_SERVER_FLAGS
from beam_pipeline.runners.spelling import as_flag_name, nearest

_DIRECT = ("direct", "fnapi", "switchingdirect")
_ANSWER_SECONDS = 30
_SHORTEST_MISSPELLING = 3  # A shorter name, such as Mahout's -n, is like too many flags.
_RUNNER_OF_ADDRESS = {
    "--flink_master": "FlinkRunner",
    "--dask_client_address": "DaskRunner",
    "--dask_scheduler_file": "DaskRunner",
    "--job_endpoint": "PortableRunner",
}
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
    """Parses Beam's flags, and refuses any that nobody will read. Beam would only warn, and go on without it."""
    if any(re.match(r"(?i)--dask_|(--runner=)?([\w.]+\.)?dask(runner)?$", argument) for argument in arguments):
        _learn_dask_flags()
    known = beam_flag_names()
    unknown = _unknown_flags(arguments, known)
    options = PipelineOptions(list(arguments))
    read_by_runner = _job_server_flags(options) if unknown else ()
    for flag in unknown:
        if not flag.startswith("--") or flag[2:] not in read_by_runner:
            meant = _flag_meant_by(flag, own_flags, {*known, *read_by_runner})
            if meant:
                raise FlagError(f"{flag} is not a flag. Did you mean --{meant}?")
            raise FlagError(f"{flag} is not a flag of this command, of Beam's or of this runner. See --help.")
    if is_direct(options):
        _refuse_cluster_addresses(arguments)
    else:
        _refuse_secrets(options)
    FileSystems.set_options(options)
    return options


def _unknown_flags(arguments: Sequence[str], known: Collection[str]) -> list[str]:
    """Gives the flags that Beam's Python package does not know, and refuses a word that belongs to no flag."""
    unknown = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if not argument.startswith("-"):
            if not previous.startswith("-") or "=" in previous:
                raise FlagError(f"{argument!r} belongs to no flag. Quote a glob, or give --input once for each path.")
            continue
        flag = argument.partition("=")[0]
        is_negative_number = flag[1:2].isdigit()
        if not is_negative_number and flag.removeprefix("--") not in known:
            unknown.append(flag)
    return unknown


def _job_server_flags(options: PipelineOptions) -> Collection[str]:
    """Gives the names of the further flags that the runner's job server reads. A server that is up is asked."""
    if runner_name(options) == "flink":
        return JOB_SERVER_FLAGS
    endpoint = options.view_as(PortableOptions).job_endpoint
    if runner_name(options) != "portable" or endpoint in (None, "embed"):
        return ()
    try:
        with grpc.insecure_channel(endpoint) as channel:
            describe = beam_job_api_pb2_grpc.JobServiceStub(channel).DescribePipelineOptions
            answer = describe(beam_job_api_pb2.DescribePipelineOptionsRequest(), timeout=_ANSWER_SECONDS)
    except grpc.RpcError:
        return ()
    return {option.name for option in answer.options}


def _refuse_cluster_addresses(arguments: Sequence[str]) -> None:
    """DirectRunner reads no such flag, so the job would run on this machine without a word."""
    for argument in arguments:
        flag = argument.partition("=")[0]
        if flag in _RUNNER_OF_ADDRESS:
            raise FlagError(f"{flag} needs --runner={_RUNNER_OF_ADDRESS[flag]}.")


def _flag_meant_by(name: str, own_flags: Collection[str], beam_flags: Collection[str]) -> str | None:
    """Gives the flag that this name is a misspelling or the beginning of, if there is one."""
    name = as_flag_name(name)
    if len(name) < _SHORTEST_MISSPELLING:
        return None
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
