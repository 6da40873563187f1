"""Compares `tag` on Dask with DirectRunner, and measures the launcher's memory as the work items grow in number."""

import contextlib
from collections.abc import Iterator

import distributed

from beam_pipeline.transforms.profiles import counts
from beam_pipeline.transforms.records import work
from benchmarks.bench import Bench
from benchmarks.measuring import Command, measure, medians, print_table
from tests.support.dask_cluster import Cluster
from tests.support.tools import ROOT


def _set_item_bytes(size: int) -> None:
    """Runs on a worker. A small log then has as many work items and buckets of users as a large one would."""
    work.ITEM_BYTES = work._SMALLEST_ITEM_BYTES = counts._INPUT_BYTES_PER_BUCKET = size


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
                client.run(_set_item_bytes, small.stat().st_size // items)
                result = measure(bench.tag(small, *two.flags, "--overwrite"))
                rows.append([f"{items:,}", f"{result.megabytes:,.0f}", f"{result.seconds:.0f}"])
        print_table("Dask's launcher", ["Work items", "MB (PSS)", "Seconds"], rows)
