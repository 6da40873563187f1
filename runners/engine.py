"""What every engine offers, and how its failures are told."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

_EXCEPTION_LINE = re.compile(r"(?:^|: )(?:[\w.]+\.)?(\w*(?:Error|Exception|Invalid)):? ?(.*)", re.MULTILINE)
_STAGE_NOTE = re.compile(r" \[while running '.*")


class LaunchError(Exception):
    """The job cannot start or did not finish. The message names the cause and the mend."""


class FlagError(LaunchError):
    """The call itself is wrong."""


class JobHeldBackError(LaunchError):
    """One of the job's own checks has kept it from publishing its result."""


class Progress(NamedTuple):
    """A step forward, as a worker reports it."""

    input_bytes: int
    records: int
    all_input_bytes: int


Report = Callable[[Progress], None]
Build = Callable[[Any, Report | None], None]  # It adds a job to a beam.Pipeline, whose workers call the report.


@dataclass(frozen=True)
class Launch:
    """What an engine may need to know of a job, beside its graph."""

    options: Any  # Beam's PipelineOptions.
    arguments: Sequence[str]  # The words that those were parsed from.
    local_paths: Sequence[str]  # The local paths that the workers must open.
    output: str
    # While it lasts, the function that it gives says whether its caller sees the launcher's output folder.
    marking_output: Callable[[], AbstractContextManager[Callable[[], bool]]]
    # While it lasts, its thread reaches storage with this job's settings. It can be sent to a worker.
    using_storage_settings: Callable[[], AbstractContextManager[object]] = nullcontext
    useful_workers: int = 0  # As many as the input can keep busy, if the launcher has seen it.
    extras: Collection[str] = ()  # Those of this package that the workers need.
    # An engine that starts its own workers calls this in each of them, while they wait for the graph to be built.
    warm_up: Callable[[], None] | None = None

    def gives(self, flag: str) -> bool:
        return any(argument.partition("=")[0] == f"--{flag}" for argument in self.arguments)


class Engine:
    """It checks its flags when it is made. Use it in a `with` block."""

    workers: int  # How many work items to plan for at once.
    spills_counts = True  # This is for an engine that keeps a whole shuffle in memory, or has none of its own.
    # Whether the workers are this process's children, which have its files, its environment and what it has loaded.
    is_local = False

    def __init__(self, launch: Launch) -> None:
        pass

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def run(self, build: Build, show: Report | None) -> str | None:
        """Runs the job. It gives None once that has finished, or a sentence if it was only staged or submitted.

        An engine that hears of its workers' progress passes that on to `show`.
        """
        raise NotImplementedError


def job_failure(error: BaseException) -> LaunchError:
    """A worker's exception arrives as the text of a traceback, inside other tracebacks. Find the one that matters."""
    text = f"{type(error).__name__}: {error}"
    lines = _EXCEPTION_LINE.findall(text)
    if held_back := re.findall(r"\bHeldBackError: (?!Traceback)(.*)", text):
        return JobHeldBackError(_STAGE_NOTE.sub("", held_back[-1]))
    messages = re.findall(r"(?:PipelineError|MissingFieldError|LaunchError): (.*)", text)
    ours = [message for message in messages if not message.startswith("Traceback")]
    if ours:
        return LaunchError(_STAGE_NOTE.sub("", ours[-1]))
    kind, message = lines[-1] if lines else (type(error).__name__, str(error))
    message = _STAGE_NOTE.sub("", message)
    if "No space left" in message or "quota exceeded" in message or "File too large" in message:
        return LaunchError(f"The disk is full ({message}). Free some space, or choose another --output, and run again.")
    if "MemoryError" in kind or "MemoryError" in message:
        return LaunchError(
            "A worker ran out of memory. Give it more, or run fewer on each machine (--direct_num_workers)."
        )
    return LaunchError(f"The job failed: {kind}: {message} (--debug shows the traceback)")
