"""Compares an incremental run, and a merge of thirty days, with tagging all those days again."""

import shutil
from itertools import islice
from pathlib import Path

from benchmarks.bench import PRODUCT, Bench
from benchmarks.measuring import Measurement, measure, medians, print_table

_DAYS = 30


def _logs(bench: Bench, users: int) -> Path:
    """Gives a log for each day, with a tenth of the rows. The days have the same names, each with other users."""

    def write(folder: Path) -> None:
        folder.mkdir()
        with bench.log(bench.rows // 10, users).open("rb") as log:
            rows = [line.split(b"\t", 2) for line in islice(log, bench.rows // 10)]
        for day in range(1, _DAYS + 1):
            owners = rows[day:] + rows[:day]
            with (folder / f"{day:02}.tsv").open("wb") as file:
                for (time, _, rest), (_, user, _) in zip(rows, owners, strict=True):
                    _, time_of_day = time.split()
                    file.write(b"2026-10-%02d %b\t%b\t%b" % (day, time_of_day, user, rest))

    return bench.made(f"days-{bench.rows}-{users}", write)


def _results(bench: Bench, users: int) -> Path:
    def tag(folder: Path) -> None:
        for log in _logs(bench, users).iterdir():
            measure(bench.tag(log, "--time_field=1", "--no_tagged", f"--output={folder / log.stem}"))

    return bench.made(f"days-{bench.rows}-{users}-results", tag)


def _daily_runs(bench: Bench, logs: Path) -> dict[str, Measurement]:
    """Measures the run that adds the last day to a result of the others, and the one after it."""
    *earlier, last = sorted(logs.iterdir())
    linked = bench.scratch / "logs"
    linked.mkdir(parents=True)
    for log in earlier:
        (linked / log.name).symlink_to(log)
    command = bench.tag(linked, "--time_field=1", "--incremental", out="incremental")
    measure(command)
    (linked / last.name).symlink_to(last)
    return {"A new day, with --incremental": measure(command), "The same again, with nothing to do": measure(command)}


def compare(bench: Bench) -> None:
    users = bench.rows // 50
    out = (f"--output={bench.scratch / 'out'}", "--output_format=parquet")
    runs = {
        f"Tagging the {_DAYS} logs again": [bench.tag(_logs(bench, users), "--time_field=1")],
        f"Merging their results, {users:,} users": [[*PRODUCT, f"--merge_with={_results(bench, users)}/*", *out]],
        f"The same with {10 * users:,} users": [[*PRODUCT, f"--merge_with={_results(bench, 10 * users)}/*", *out]],
    }
    results = medians(runs, bench.repeats, bench.scratch)
    shutil.rmtree(bench.scratch, ignore_errors=True)
    results |= _daily_runs(bench, _logs(bench, users))
    base = next(iter(results.values())).seconds
    rows = [
        [name, f"{one.seconds:.1f}", f"{one.seconds / base:.2f}", f"{one.megabytes:,.0f}"]
        for name, one in results.items()
    ]
    print_table("History", ["", "Seconds", "Against tagging", "MB (PSS)"], rows)
