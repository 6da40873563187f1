"""A user's own chain of the public transforms beside the command, and both beside the first release."""

import sys

from benchmarks.bench import PEERS, Bench
from benchmarks.measuring import Command, medians, print_table


def compare(bench: Bench) -> None:
    log, tenth = bench.log(bench.rows), bench.log(bench.rows // 10)

    def chain(form: str) -> Command:
        return [sys.executable, PEERS / "own_chain.py", log if form == "batches" else tenth, bench.keywords, form]

    pairs = {
        "The command, against the first release": (bench.tag(log), bench.first_release(bench.tag(log))),
        "A chain of batches, against the command with `--no_tagged`": (chain("batches"), bench.tag(log, "--no_tagged")),
        "A chain of single records, against the first release": (
            chain("singles"),
            bench.first_release(chain("singles")),
        ),
    }
    runs = {f"{name} ({side})": [pair[side]] for name, pair in pairs.items() for side in (0, 1)}
    results = medians(runs, bench.repeats, bench.scratch)
    rows = []
    for name in pairs:
        ours, peer = (results[f"{name} ({side})"] for side in (0, 1))
        metrics = [(getattr(ours, kind), getattr(peer, kind)) for kind in ("seconds", "cpu_seconds", "megabytes")]
        rows.append([name, *(f"{one:,.1f} / {other:,.1f} = {one / other:.2f}" for one, other in metrics)])
    print_table("The library", ["", "Seconds", "Seconds of CPU", "MB (PSS)"], rows)
