"""The entry point: exit statuses, and errors as a sentence or two."""

import contextlib
import logging
import os
import pkgutil
import re
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn

from beam_pipeline.cli.importing import importing_quickly
from beam_pipeline.runners.engine import FlagError, JobHeldBackError, LaunchError
from beam_pipeline.runners.machine import has_stranded_threads, keep_freed_memory
from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.errors import PipelineError, with_flags

DONE = 0
FAILED = 1
WRONG_CALL = 2
HELD_BACK = 3
INTERRUPTED = 130

_PASSWORD = re.compile(r"(://[^/:@\s]*:)\S*@")


def run() -> NoReturn:
    # Workers are processes, one for each core; these libraries' own threads would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Arrow's own allocator reserves a gigabyte of address space, and keeps a second pool of free memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    keep_freed_memory()
    sys.path.append(os.getcwd())  # The script then finds --analyzer=module:Class, as `python -m` does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    if has_stranded_threads.is_set():
        os._exit(status)
    sys.exit(status)


def main(words: Sequence[str]) -> int:
    # This imports NumPy and Arrow, which must first find the variables that `run` sets.
    from beam_pipeline.cli.parser import parse

    debug = False
    terminal = sys.stderr  # An engine may silence sys.stderr.
    notices.send_to(lambda notice: print(with_flags(notice), file=sys.__stderr__, flush=True))
    try:
        call = parse(words)
        debug = call.flags.debug
        if debug:
            logging.basicConfig(level=logging.INFO)
        else:
            logging.disable(logging.CRITICAL)
            warnings.simplefilter("ignore")
            threading.excepthook = lambda failure: None  # gRPC's threads raise when a worker is ended.
        with importing_quickly(["scipy"]):  # Numba would import it, to check its version.
            handler = pkgutil.resolve_name(f"beam_pipeline.cli.{call.command.handler}")
        if call.beam_flags and not call.command.handler.startswith("jobs:"):  # They serve only to reach remote files.
            from beam_pipeline.runners.options import parse_options

            parse_options(call.beam_flags, [flag.name for flag in call.command.flags])
        handler(call)
    except KeyboardInterrupt:
        print("Interrupted.", file=terminal)
        return INTERRUPTED
    except BrokenPipeError:  # This happens in `dump | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        message = str(error)
        if not isinstance(error, PipelineError | LaunchError | OSError):
            message = f"{type(error).__name__}: {error} (--debug shows the traceback)"
        details = traceback.format_exc() if debug else ""
        print(_PASSWORD.sub(r"\1***@", f"{details}Error: {with_flags(message)}"), file=terminal)
        if isinstance(error, JobHeldBackError):
            return HELD_BACK
        return WRONG_CALL if isinstance(error, FlagError) else FAILED
    return DONE
