"""Measures how `tag` grows with rows, users, files and workers."""

from collections.abc import Sequence

from benchmarks.bench import PRODUCT, Bench
from benchmarks.measuring import medians, print_table


def compare(bench: Bench, flink_flags: Sequence[str] = ()) -> None:
    log = bench.log(bench.rows)
    half = bench.log(bench.rows // 2)
    user_count = bench.rows // 5
    file_count = max(bench.rows // 500, 1)
    one = "--direct_num_workers=1"

    # Each of these does the base's work in another way, and is reported as a ratio to it.
    variants = {
        f"{file_count:,} small files": [bench.tag(bench.log_in_files(file_count, ".tsv"))],
        "20 gzip files": [bench.tag(bench.log_in_files(20, ".tsv.gz"))],
        "4 SequenceFiles, Snappy blocks": [bench.tag(bench.log_in_files(4, ".seq"))],
        "Popular files that recur": [bench.tag(bench.popular_log())],
        "JSON Lines output": [bench.tag(log, "--output_format=jsonl")],
    }
    if flink_flags:
        variants["On Flink"] = [bench.tag(log, "--runner=FlinkRunner", *flink_flags)]
    runs = {
        "base": [bench.tag(log)],
        "tenth": [bench.tag(bench.log(bench.rows // 10))],
        "many users": [bench.tag(bench.log(bench.rows, user_count))],
        **variants,
        "one worker": [bench.tag(log, one)],
        "two workers": [bench.tag(log, "--direct_num_workers=2")],
        "two processes": [bench.tag(half, one, out=name) for name in "ab"],
        "sample": [[*PRODUCT, f"--output={bench.scratch / 'out'}"]],
    }
    results = medians(runs, bench.repeats, bench.scratch)
    time = {name: result.seconds for name, result in results.items()}
    memory = {name: result.megabytes for name, result in results.items()}
    rows = [
        [f"{bench.rows:,} rows, the base", f"{time['base']:.1f} s, {memory['base']:,.0f} MB"],
        [
            "Against a tenth of the rows",
            f"{time['base'] / time['tenth']:.1f}x the time, {memory['base'] / memory['tenth']:.2f}x the memory",
        ],
        [f"{user_count:,} users", f"{time['many users']:.1f} s, {memory['many users']:,.0f} MB"],
        *([name, f"{time[name] / time['base']:.2f}x the base's time"] for name in variants),
        ["Two workers against one", f"{time['one worker'] / time['two workers']:.2f}x as fast"],
        ["Two separate runs, half the rows each", f"{time['one worker'] / time['two processes']:.2f}x as fast"],
        ["The sample", f"{time['sample']:.1f} s"],
    ]
    print_table("Growth", ["", "Measured"], rows)
