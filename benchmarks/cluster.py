"""Compares `tag` on Dask with DirectRunner, and measures the launcher's memory as the work items grow in number."""

import contextlib
from collections.abc import Iterator
from typing import Any

import distributed

from benchmarks.bench import Bench
from benchmarks.measuring import Command, measure, medians, print_table
from tests.support.dask_cluster import Cluster, set_item_bytes
from tests.support.tools import ROOT


def _tasks_done(dask_worker: Any) -> int:
    return dask_worker.state.executed_count


@contextlib.contextmanager
def _started(bench: Bench, workers: int) -> Iterator[Cluster]:
    """Gives a cluster that, like a user's, is up and has run a job before the clock starts."""
    with Cluster(bench.cache / f"dask-{workers}", env={"PYTHONPATH": str(ROOT)}) as cluster:
        for _ in range(workers):
            cluster.enter_context(cluster.worker())
        measure(bench.tag(bench.log(1000), *cluster.flags, "--overwrite"))
        yield cluster


def compare(bench: Bench) -> None:
    log = bench.log(bench.rows)
    with _started(bench, 1) as one, _started(bench, 2) as two:
        runs: dict[str, list[Command]] = {
            "DirectRunner, two workers": [bench.tag(log, "--direct_num_workers=2")],
            "Dask, two workers": [bench.tag(log, *two.flags)],
            "Dask, one worker": [bench.tag(log, *one.flags)],
        }
        results = medians(runs, bench.repeats, bench.scratch)
        base = results["DirectRunner, two workers"].seconds
        rows = [[name, f"{result.seconds:.1f}", f"{result.seconds / base:.2f}"] for name, result in results.items()]
        print_table(f"Dask, {bench.rows:,} rows", ["", "Seconds", "Against DirectRunner"], rows)

        small = bench.log(bench.rows // 100)
        rows = []
        with distributed.Client(two.address) as client:
            for items in (1_000, 10_000):
                client.run(set_item_bytes, small.stat().st_size // items)
                before = sum(client.run(_tasks_done).values())
                result = measure(bench.tag(small, *two.flags, "--overwrite"))
                tasks = sum(client.run(_tasks_done).values()) - before
                each = [f"{result.seconds / items:.3f}", f"{tasks / items:.1f}"]
                rows.append([f"{items:,}", f"{result.megabytes:,.0f}", f"{result.seconds:.0f}", *each])
        print_table("Dask's launcher", ["Work items", "MB (PSS)", "Seconds", "Seconds an item", "Tasks an item"], rows)
