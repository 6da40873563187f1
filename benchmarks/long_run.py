"""Compares `tag` with Polars on ten times the usual rows, where the start no longer matters."""

import shutil
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measuring import medians, print_table

_COPIES = 10


def compare(bench: Bench) -> None:
    log = bench.log(bench.rows)

    def repeat(path: Path) -> None:
        with path.open("wb") as out:
            for _ in range(_COPIES):
                with log.open("rb") as copy:
                    shutil.copyfileobj(copy, out)

    long_log = bench.made(f"log-{bench.rows}-times-{_COPIES}.tsv", repeat)
    ours = medians({"ours": [bench.tag(long_log)]}, 1, bench.scratch)["ours"]
    # Polars holds its whole input in memory, so it takes the copies one after another.
    polars = bench.python_peer("polars_tag.py", log, bench.keywords, bench.scratch / "out", bench.cores)
    turns = medians({f"Polars {turn}": [polars] for turn in range(_COPIES)}, 1, bench.scratch).values()
    polars_seconds = sum(turn.seconds for turn in turns)
    programs = {
        "beam-pipeline": (ours.seconds, ours.megabytes),
        f"Polars, in {_COPIES} runs": (polars_seconds, max(turn.megabytes for turn in turns)),
    }
    rows = [
        [name, f"{seconds:.1f}", f"{seconds / ours.seconds:.2f}x", f"{megabytes:,.0f}"]
        for name, (seconds, megabytes) in programs.items()
    ]
    print_table(f"{_COPIES * bench.rows:,} rows", ["", "Seconds", "Ours is", "MB (PSS)"], rows)
