"""Times what must not be a slow path: an escaped access log, one text at a time, and the first run."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import CHECKOUT, PACKAGES, PEERS, PRODUCT, Bench
from benchmarks.measuring import Command, Measurement, measure, medians, print_table

_NGINX_FLAGS = (
    r'--pattern=^\S+ \S+ (?P<user>\S+) \[(?P<time>[^]]+)\] "\S+ (?P<text>\S+)',
    "--user_field=user",
    "--text_field=text",
    "--time_field=time",
)


def compare(bench: Bench) -> None:
    sample: Command = [*PRODUCT, f"--output={bench.scratch / 'out'}", "--overwrite"]
    runs = {
        "nginx": [bench.tag(bench.access_log(), *_NGINX_FLAGS)],
        "tsv": [bench.tag(bench.log(bench.rows), "--time_field=1")],
        "sample": [sample],
        "one by one": [[sys.executable, PEERS / "one_by_one.py", bench.log(bench.rows // 10), bench.keywords]],
    }
    results = medians(runs, bench.repeats, bench.scratch)
    nginx = results["nginx"].cpu_seconds
    tsv = results["tsv"].cpu_seconds
    rows = [
        [
            "An escaped nginx log against TSV, both with times: seconds of CPU",
            f"{nginx:.1f} / {tsv:.1f} = {nginx / tsv:.2f}",
        ],
        ["`Tagger.match`, one text at a time: texts a second", f"{results['one by one'].printed:,.0f}"],
        ["The sample: seconds", f"{results['sample'].seconds:.1f}"],
        ["The sample's first run, which compiles the kernels: seconds", f"{_first_run(sample).seconds:.1f}"],
    ]
    print_table("Matching", ["", "Measured"], rows)


def _first_run(command: Command) -> Measurement:
    """Runs a copy of the source, since compiled kernels are also looked for beside it and in the user's cache."""
    with tempfile.TemporaryDirectory() as empty:
        for package in PACKAGES:
            without_kernels = shutil.ignore_patterns("kernels-*")
            shutil.copytree(CHECKOUT / package, Path(empty, package), symlinks=True, ignore=without_kernels)
        folders = [f"{name}={empty}" for name in ("PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")]
        return measure(["env", *folders, "PYTHONSAFEPATH=1", *command])
