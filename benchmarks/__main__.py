import argparse
import os
from pathlib import Path

from beam_pipeline.runners.machine import usable_cores
from benchmarks import cluster, growth, history, library, matching, suggestions, tag, tokens, vectors
from benchmarks.bench import Bench, compile_bytecode

SUITES = {
    "tag": tag.compare,
    "matching": matching.compare,
    "library": library.compare,
    "tokenize": tokens.compare,
    "vectorize": vectors.compare,
    "growth": lambda bench: growth.compare(bench, flink_flags),
    "history": history.compare,
    "suggestions": suggestions.compare,
    "cluster": cluster.compare,
}

parser = argparse.ArgumentParser(
    "python -m benchmarks", epilog="Other flags, such as --flink_master, add a run on Flink."
)
parser.add_argument("--material", type=Path, default=Path("../shared"), help="folder with data/ and tools/make_log.py")
parser.add_argument(
    "--cache", type=Path, default=Path(".cache/benchmarks"), help="for the inputs and peers: about 20 GB"
)
parser.add_argument("--rows", type=int, default=10_000_000)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
flags, flink_flags = parser.parse_known_args()
if not (flags.material / "tools/make_log.py").exists():
    parser.error(f"{flags.material} has no tools/make_log.py. docs/benchmarks.md lists the material.")

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
flags.cache.mkdir(parents=True, exist_ok=True)
compile_bytecode(Path(__file__).parents[1])
bench = Bench(flags.material.resolve(), flags.cache.resolve(), flags.rows, flags.repeats, usable_cores())
for name in flags.only:
    SUITES[name](bench)
