"""Measures how `tag` grows with the keyword table, beside Polars and an Aho-Corasick library."""

import sys
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measuring import Command, Measurement, medians, print_table

_FEW_ROWS = 1000


def compare(bench: Bench) -> None:
    many = bench.rows // 10
    usual = len(bench.keywords.read_bytes().splitlines()) - 1
    tables = {usual: bench.keywords} | {count: bench.keywords_of(count) for count in (1000, many // 10, many, 5 * many)}
    runs = {f"{count} {name}": [command] for count in tables for name, command in _runs(bench, tables[count]).items()}
    for peer in ("Polars", "Aho-Corasick"):  # The largest table only shows that we go on working.
        del runs[f"{5 * many} {peer}"]
    # The runs behind the ratios are repeated, and the others are made once.
    repeated = [f"{count} {name}" for count in (usual, many) for name in ("ours", "few rows", "Polars")]
    results = medians({name: runs.pop(name) for name in repeated}, bench.repeats, bench.scratch)
    results |= medians(runs, 1, bench.scratch)

    def row_cost(count: int) -> float:
        """Gives the microseconds of CPU for each further row. A run on a few rows has all the other costs."""
        working = results[f"{count} ours"].cpu_seconds - results[f"{count} few rows"].cpu_seconds
        return 1e6 * working / (bench.rows - _FEW_ROWS)

    rows = []
    for count in sorted(tables):
        start = results[f"{count} few rows"]
        programs = [_time_and_memory(results.get(f"{count} {name}")) for name in ("ours", "Polars", "Aho-Corasick")]
        rows.append([f"{count:,}", *programs, f"{start.cpu_seconds:.1f}", f"{row_cost(count):.2f}"])
    costs = [f"Ours on {_FEW_ROWS:,} rows: seconds of CPU", "Ours: µs of CPU for each further row"]
    print_table(f"Keywords, {bench.rows:,} rows", ["Keywords", "Ours", "Polars", "Aho-Corasick", *costs], rows)

    start = [sys.executable, "-m", "benchmarks.worker_start", tables[many], bench.scratch]
    ready = medians({"worker": [start]}, 1, bench.scratch)["worker"].printed
    ratios = {
        f"CPU of a run on {_FEW_ROWS:,} rows": results[f"{many} few rows"].cpu_seconds
        / results[f"{usual} few rows"].cpu_seconds,
        "CPU for each further row": row_cost(many) / row_cost(usual),
        "Peak memory (PSS)": results[f"{many} ours"].megabytes / results[f"{usual} ours"].megabytes,
        "Our speed against Polars with the same table": results[f"{many} Polars"].seconds
        / results[f"{many} ours"].seconds,
    }
    rows = [[name, f"{ratio:.2f} times"] for name, ratio in ratios.items()]
    print_table(
        f"{many:,} keywords against {usual:,}", ["", "Measured"], [*rows, ["A worker is ready in", f"{ready:.2f} s"]]
    )


def _runs(bench: Bench, table: Path) -> dict[str, Command]:
    log = bench.log(bench.rows)
    peers_arguments = (log, table, bench.scratch / "out", bench.cores)
    return {
        "ours": bench.tag(log, f"--keywords={table}"),
        "few rows": bench.tag(bench.log(_FEW_ROWS), f"--keywords={table}"),
        "Polars": bench.python_peer("polars_tag.py", *peers_arguments),
        "Aho-Corasick": bench.python_peer("aho_tag.py", *peers_arguments),
    }


def _time_and_memory(result: Measurement | None) -> str:
    return f"{result.seconds:.1f} s, {result.megabytes:,.0f} MB" if result else ""
