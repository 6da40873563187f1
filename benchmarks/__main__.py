"""Runs the suites, and prints their tables as Markdown."""

import argparse
import os
from pathlib import Path

from beam_pipeline.runners.machine import usable_cores
from benchmarks import (
    classifying,
    cluster,
    clustering,
    formats,
    growth,
    history,
    keywords,
    labels,
    library,
    long_run,
    matching,
    material,
    suggestions,
    tag,
    tokens,
    vectors,
)
from benchmarks.bench import Bench, compile_bytecode

SUITES = {
    "tag": tag.compare,
    "long": long_run.compare,
    "formats": formats.compare,
    "keywords": keywords.compare,
    "matching": matching.compare,
    "labels": labels.compare,
    "library": library.compare,
    "tokenize": tokens.compare,
    "vectorize": vectors.compare,
    "clustering": clustering.compare,
    "classifying": classifying.compare,
    "growth": growth.compare,
    "history": history.compare,
    "suggestions": suggestions.compare,
    "cluster": cluster.compare,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog="Other flags, such as --flink_master, add a run on Flink to the growth suite."
    )
    parser.add_argument(
        "--material", type=Path, default=Path("../shared"), help="the real material; without it, material is made up"
    )
    parser.add_argument(
        "--cache", type=Path, default=Path(".cache/benchmarks"), help="for the inputs and peers: about 35 GB"
    )
    parser.add_argument("--rows", type=int, default=10_000_000, help="rows of the log, which the other sizes follow")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each program, whose median is reported")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES, help="the suites to run")
    return parser


def _bench(flags: argparse.Namespace) -> Bench:
    sizes = (flags.rows, flags.repeats, usable_cores())
    if material.is_whole(flags.material):
        return Bench(flags.material.resolve(), flags.cache.resolve(), *sizes)
    print(f"{flags.material} lacks the real material, so the keywords, names, headlines and passages are made up.")
    print("Compare these times only with each other. The shares found and wrong say nothing about real text.")
    # Inputs from made-up material have a cache of their own, so that a later run never takes them for real ones.
    cache = flags.cache.resolve() / "made-up"
    bench = Bench(cache / "material", cache, *sizes, is_made_up=True)
    bench.made("material", material.make_up)
    return bench


def main() -> None:
    flags, flink_flags = _parser().parse_known_args()
    # The Google and AWS clients would otherwise probe a metadata address.
    os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
    compile_bytecode()
    bench = _bench(flags)
    for name in flags.only:
        if name == "growth":
            growth.compare(bench, flink_flags)
        else:
            SUITES[name](bench)


if __name__ == "__main__":
    main()
