"""Compares a user's own chain of the public transforms with the command."""

import sys

from benchmarks.bench import PEERS, Bench
from benchmarks.measuring import Command, medians, print_table


def compare(bench: Bench) -> None:
    def chain(rows: int, form: str) -> Command:
        return [sys.executable, PEERS / "own_chain.py", bench.log(rows), bench.keywords, form]

    tenth = bench.rows // 10
    runs = {
        f"The command with `--no_tagged`, {bench.rows:,} rows": [bench.tag(bench.log(bench.rows), "--no_tagged")],
        f"A chain of batches, {bench.rows:,} rows": [chain(bench.rows, "batches")],
        f"A chain of single records, {tenth:,} rows": [chain(tenth, "singles")],
    }
    results = medians(runs, bench.repeats, bench.scratch)
    rows = [
        [name, f"{result.seconds:.1f}", f"{result.cpu_seconds:.1f}", f"{result.megabytes:,.0f}"]
        for name, result in results.items()
    ]
    print_table("The library", ["", "Seconds", "Seconds of CPU", "MB (PSS)"], rows)
