"""What every engine offers, and how its failures are told."""

import re
from collections.abc import Callable
from typing import Any, Protocol

Build = Callable[[Any], None]  # adds a job to a beam.Pipeline

_EXCEPTION_LINE = re.compile(r"(?:^|: )(?:[\w.]+\.)?(\w*(?:Error|Exception)):? ?(.*)", re.MULTILINE)
_STAGE_NOTE = re.compile(r" \[while running '.*")


class LaunchError(Exception):
    """The job cannot start or did not finish. The message names the cause and the mend."""


class FlagError(LaunchError):
    """The call itself is wrong."""


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many work items can run at once."""

    def run(self, build: Build, tick: Callable[[], None]) -> str | None:
        """None once the job has finished. If it was only staged or submitted, a sentence that says so.

        `tick` may be called several times a second while the job runs.
        """


def job_failure(error: BaseException) -> LaunchError:
    """A worker's exception arrives as the text of a traceback, inside other tracebacks. Find the one that matters."""
    lines = _EXCEPTION_LINE.findall(f"{type(error).__name__}: {error}")
    ours = re.findall(r"PipelineError: (.*)|MissingFieldError: (.*)", f"{type(error).__name__}: {error}")
    ours = ["".join(groups) for groups in ours if not "".join(groups).startswith("Traceback")]
    if ours:
        return LaunchError(_STAGE_NOTE.sub("", ours[-1]))
    kind, message = lines[-1] if lines else (type(error).__name__, str(error))
    message = _STAGE_NOTE.sub("", message)
    if "No space left" in message or "quota exceeded" in message or "File too large" in message:
        return LaunchError(f"The disk is full ({message}). Free some space, or choose another --output, and run again.")
    if "MemoryError" in kind or "MemoryError" in message:
        return LaunchError("A worker ran out of memory. Give it more, or run fewer with --direct_num_workers.")
    return LaunchError(f"The job failed: {kind}: {message} (--debug shows the traceback)")
