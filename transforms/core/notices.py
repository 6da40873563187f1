"""What a user should hear at once, and not only in the summary. The library logs it, and the command line prints it."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from beam_pipeline.transforms import kernels

CRASH_FOLDER = "BEAM_PIPELINE_CRASH_FOLDER"  # A local engine sets this variable for its workers.
tell: Callable[[str], None] = logging.getLogger("beam_pipeline").warning


def send_to(listener: Callable[[str], None]) -> None:
    """From now on, this process and those that it forks give their notices to the listener."""
    global tell
    tell = kernels.announce = listener


@contextlib.contextmanager
def risking_a_crash(path: str) -> Iterator[None]:
    """Leaves a file's path where the launcher finds it, should this worker die in a library that reads the file."""
    folder = os.environ.get(CRASH_FOLDER)
    trace = Path(folder, str(os.getpid())) if folder else None
    if trace:
        trace.write_bytes(os.fsencode(path))
    try:
        yield
    finally:
        if trace:
            trace.unlink()
