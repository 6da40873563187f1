"""Runs the command in a fork of a process that has imported it already.

The tests call the command hundreds of times, and importing Beam and Numba takes longer than most of those jobs.
Each call still gets a process of its own, with the caller's folder and environment.
"""

import functools
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_IMPORTED = (
    "cli.main",
    "cli.commands.jobs",
    "runners.options",
    "jobs.tag.graph",
    "jobs.tokenize.graph",
    "jobs.vectorize.graph",
)


def run_warm(words):
    server = _server()
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/stdout", f"{folder}/stderr"]
        try:
            print(json.dumps([words, os.getcwd(), dict(os.environ), outputs]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:  # after a timeout, this call's answer would be taken for the next one's
            server.kill()
            _server.cache_clear()
            raise
        return subprocess.CompletedProcess(words, status, *(Path(path).read_text() for path in outputs))


@functools.cache
def _server():
    # The command sets these before it imports the libraries that read them.
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "GRPC_VERBOSITY": "NONE",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    command = [sys.executable, "-P", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def _serve():
    from beam_pipeline.cli.importing import importing_quickly
    from beam_pipeline.cli.launch import CLOUD_CLIENTS

    with importing_quickly(["scipy", *CLOUD_CLIENTS]):
        for name in _IMPORTED:
            importlib.import_module(f"beam_pipeline.{name}")
        importlib.import_module("beam_pipeline.transforms.tagging.matcher").load_kernels()
        importlib.import_module("beam_pipeline.transforms.analysis.chinese")
    while request := sys.stdin.readline():
        if not (child := os.fork()):
            _become_the_command(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_the_command(words, folder, environment, outputs):
    from beam_pipeline.cli.main import run

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv = ["beam-pipeline", *words]
    run()


if __name__ == "__main__":
    _serve()
