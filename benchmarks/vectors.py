"""Compares `vectorize` with Mahout's seq2sparse, and with jieba and scikit-learn."""

import random
from pathlib import Path

from benchmarks.bench import JAVA_TESTS, PRODUCT, Bench
from benchmarks.measuring import Command, medians, print_table

OURS = "beam-pipeline"
_SMARTCN = "org.apache.lucene.analysis.cn.smart.SmartChineseAnalyzer"
_TERMS_IN_DOCUMENT = 200


def _write_rare_terms(path: Path, count: int) -> None:
    """Each term stands twice, so the default `--min_support` keeps them all. Four million make 72 MB."""
    terms = [f"{number:08x}" for number in range(count)]
    shuffler = random.Random(0)
    with path.open("w") as out:
        for _ in range(2):
            shuffler.shuffle(terms)
            for start in range(0, count, _TERMS_IN_DOCUMENT):
                print(*terms[start : start + _TERMS_IN_DOCUMENT], file=out)


def compare(bench: Bench) -> None:
    out = bench.scratch / "out"
    size = max(bench.rows // 50_000, 40)  # These are megabytes.

    def ours(megabytes: int) -> Command:
        return [*PRODUCT, "vectorize", f"--input={bench.documents(megabytes, '.seq')}", f"--output={out}"]

    terms = size * 20_000
    rare_terms = bench.made(f"rare-terms-{terms}.txt", lambda path: _write_rare_terms(path, terms))
    by_spaces = (f"--input={rare_terms}", "--input_format=lines", "--analyzer=whitespace", f"--output={out}")
    seq2sparse = ("seq2sparse", bench.documents(size, ".seq"), out, "-a", _SMARTCN)
    programs = {
        OURS: ours(size),
        "beam-pipeline, a tenth of the documents": ours(size // 10),
        f"beam-pipeline, other text with {terms:,} distinct terms": [*PRODUCT, "vectorize", *by_spaces],
        "Mahout, smartcn": bench.java_peer(JAVA_TESTS / "mahout.xml", JAVA_TESTS / "MahoutJobs.java", *seq2sparse),
        "jieba and TfidfVectorizer": bench.python_peer("plain_vectorize.py", bench.documents(size, ".jsonl"), out),
    }
    results = medians({name: [command] for name, command in programs.items()}, bench.repeats, bench.scratch)
    rows = [
        [name, f"{result.seconds:.1f}", f"{result.seconds / results[OURS].seconds:.1f}", f"{result.megabytes:,.0f}"]
        for name, result in results.items()
    ]
    print_table(f"vectorize, {size} MB", ["", "Seconds", "Against ours", "MB (PSS)"], rows)
