"""Times whole processes, and adds up their memory."""

import contextlib
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

Command = Sequence[object]
_SAMPLE_SECONDS = 0.5


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # This is PSS, which counts a page that several processes share once.
    resident_megabytes: float  # This is RSS, which counts such a page in each process.
    cpu_seconds: float  # This is the sum over all of the program's processes.
    printed: float  # This is the number that the program printed last, or 0.


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(*commands: Command) -> Measurement:
    """Runs the commands side by side, and measures them as one program."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        cpu_before = _cpu_of_children()
        processes = [psutil.Popen(list(map(str, command)), stdout=output, stderr=errors) for command in commands]
        peak, resident_peak = _peak_memory_until_exit(processes)
        seconds = time.perf_counter() - started
        cpu_seconds = _cpu_of_children() - cpu_before
        errors.seek(0)
        output.seek(0)
        if any(process.returncode for process in processes):
            raise subprocess.SubprocessError(f"{commands} failed:\n{errors.read().decode(errors='replace')[-3000:]}")
        printed = _last_number(output.read())
    return Measurement(seconds, peak / 1e6, resident_peak / 1e6, cpu_seconds, printed)


def _peak_memory_until_exit(processes: list[psutil.Popen]) -> tuple[int, int]:
    """Waits for the processes, and gives the largest sums of PSS and of RSS over them and their children."""
    peak = resident_peak = 0
    while True:
        _, alive = psutil.wait_procs(processes, _SAMPLE_SECONDS)
        if not alive:
            return peak, resident_peak
        with contextlib.suppress(psutil.Error):  # A process may end while it is looked at.
            usage = [one.memory_full_info() for root in alive for one in (root, *root.children(recursive=True))]
            peak = max(peak, sum(one.pss for one in usage))
            resident_peak = max(resident_peak, sum(one.rss for one in usage))


def _last_number(output: bytes) -> float:
    words = output.split()
    return float(words[-1]) if words and words[-1][:1].isdigit() else 0


def medians(runs: Mapping[str, Sequence[Command]], repeats: int, scratch: Path) -> dict[str, Measurement]:
    """The runs take turns, so that a slow spell of the machine falls on all. `scratch` is emptied before each."""
    taken: dict[str, list[Measurement]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, commands in runs.items():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            result = measure(*commands)
            taken[name].append(result)
            memory = f"{result.megabytes:.0f} MB ({result.resident_megabytes:.0f} MB)"
            print(f"{name}: {result.seconds:.1f} s, {memory}, {result.cpu_seconds:.1f} s of CPU", file=sys.stderr)
    return {name: _median_of(results) for name, results in taken.items()}


def _median_of(results: list[Measurement]) -> Measurement:
    """Takes the median of each field by itself."""
    return Measurement(*map(statistics.median, zip(*results, strict=True)))


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)
