"""Runs the command in a fork of a process that has imported it already.

The tests call the command hundreds of times, and importing Beam and Numba takes longer than most of those jobs.
Each call still gets a process of its own, with the caller's folder and environment.
"""

import functools
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

_OUR_MODULES = (
    "cli.main",
    "cli.dump",
    "cli.keywords",
    "cli.jobs",
    "cli.results",
    "runners.options",
    "runners.direct.engine",
    "jobs.tag.graph",
    "jobs.tokenize",
    "jobs.vectorize",
    "transforms.results.report.page",
    "transforms.analysis.chinese",
)
_LIBRARIES = (
    "apache_beam.typehints.opcodes",
    "pyarrow.acero",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "rich.console",
    "rich.table",
)
_REMOTE_LIBRARIES = ("distributed", "s3fs")


def run_warm(words, environment, on_host):
    # The command hides the cloud's clients from Beam unless it may need them, so there is a server of each kind.
    is_remote = re.search(r"--runner|(?<!mongodb)://", " ".join(words))
    server = _server("remote" if is_remote else "local", on_host)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/stdout", f"{folder}/stderr"]
        try:
            print(json.dumps([words, os.getcwd(), environment, outputs]), file=server.stdin, flush=True)
            answer = server.stdout.readline()
            assert answer, "The warm server died. Its error is in the captured output."
            status = int(answer)
        except BaseException:  # after a timeout, this call's answer would be taken for the next one's
            server.kill()
            _server.cache_clear()
            raise
        return subprocess.CompletedProcess(words, status, *(Path(path).read_text() for path in outputs))


@functools.cache
def _server(kind, on_host):
    # The command sets these before it imports the libraries that read them.
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "GRPC_VERBOSITY": "NONE",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    command = [*on_host, sys.executable, "-P", __file__, kind]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def remember_beams_answers():
    """Beam spends most of a small job on parsing its flags again, and on reading the same signatures again.

    The tests that start a new process run Beam as it is.
    """
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.transforms import core

    view_as, views = PipelineOptions.view_as, {}
    arguments_of, arguments = core.get_function_args_defaults, weakref.WeakKeyDictionary()

    def remembered_view(options, kind):
        key = kind, tuple(options._flags or ())
        # Only Beam's own method may give the options a value that they do not have yet.
        if key not in views or not vars(views[key]).keys() <= options._all_options.keys():
            view = view_as(options, kind)
            views[key] = view._visible_options
            return view
        view = object.__new__(kind)
        vars(view).update(_flags=options._flags, _all_options=options._all_options, _visible_options=views[key])
        return view

    def remembered_arguments(function):
        plain = getattr(function, "__func__", function)
        if not inspect.isfunction(plain):
            return arguments_of(function)
        answers, is_bound = arguments.setdefault(plain, {}), plain is not function
        if is_bound not in answers:
            answers[is_bound] = arguments_of(function)
        return tuple(map(list, answers[is_bound]))

    PipelineOptions.view_as = remembered_view
    core.get_function_args_defaults = remembered_arguments


def _serve(is_remote):
    from beam_pipeline.cli.importing import importing_quickly
    from beam_pipeline.cli.launch import CLOUD_CLIENTS

    with importing_quickly(["scipy"] if is_remote else ["scipy", *CLOUD_CLIENTS]):
        for name in _OUR_MODULES:
            importlib.import_module(f"beam_pipeline.{name}")
        importlib.import_module("beam_pipeline.transforms.tagging.matcher").load_kernels()
        for name in (*_LIBRARIES, *_REMOTE_LIBRARIES) if is_remote else _LIBRARIES:
            importlib.import_module(name)
        remember_beams_answers()
    while request := sys.stdin.readline():
        if not (child := os.fork()):
            _become_the_command(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_the_command(words, folder, environment, outputs):
    from beam_pipeline.cli.main import run

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # The module then reads TMPDIR again.
    for descriptor, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv = ["beam-pipeline", *words]
    run()


if __name__ == "__main__":
    _serve(is_remote=sys.argv[1] == "remote")
