"""What must not be a slow path: an escaped access log, one text at a time, and the first run."""

import sys
import tempfile

from benchmarks.bench import PEERS, PRODUCT, Bench
from benchmarks.measuring import Command, measure, medians, print_table

_PATTERN = r'^\S+ \S+ (?P<user>\S+) \[(?P<time>[^]]+)\] "\S+ (?P<text>\S+)'


def compare(bench: Bench) -> None:
    sample: Command = [*PRODUCT, f"--output={bench.scratch / 'out'}", "--overwrite"]
    fields = ("--user_field=user", "--text_field=text", "--time_field=time")
    log = [one for one in bench.tag(bench.access_log()) if not str(one).startswith(("--user_field", "--text_field"))]
    one_by_one: Command = [sys.executable, PEERS / "one_by_one.py", bench.log(bench.rows // 10), bench.keywords]
    runs = {
        "nginx": [[*log, f"--pattern={_PATTERN}", *fields]],
        "tsv": [bench.tag(bench.log(bench.rows), "--time_field=1")],
        "sample": [sample],
        "first release's sample": [bench.first_release(sample)],
        "one by one": [one_by_one],
        "first release's one by one": [bench.first_release(one_by_one)],
    }
    results = medians(runs, bench.repeats, bench.scratch)
    with tempfile.TemporaryDirectory() as empty_cache:
        first_run = measure(["env", f"NUMBA_CACHE_DIR={empty_cache}", *sample])
    pairs = {
        "An escaped nginx log against TSV, both with times: seconds of CPU": ("nginx", "tsv", "cpu_seconds"),
        "The sample against the first release: seconds": ("sample", "first release's sample", "seconds"),
        "`Tagger.match` against the first release: texts a second": (
            "one by one",
            "first release's one by one",
            "printed",
        ),
    }
    metrics = {name: [getattr(results[run], kind) for run in runs] for name, (*runs, kind) in pairs.items()}
    rows = [[name, f"{ours:,.1f} / {other:,.1f} = {ours / other:.2f}"] for name, (ours, other) in metrics.items()]
    print_table("Matching", ["", "Measured"], [*rows, ["The sample's first run: seconds", f"{first_run.seconds:.1f}"]])
