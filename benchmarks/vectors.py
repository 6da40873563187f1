"""Compares `vectorize` with Mahout's seq2sparse, and with jieba and scikit-learn."""

from benchmarks.bench import JAVA_TESTS, PRODUCT, Bench
from benchmarks.measuring import Command, medians, print_table

OURS = "beam-pipeline"
_SMARTCN = "org.apache.lucene.analysis.cn.smart.SmartChineseAnalyzer"


def compare(bench: Bench) -> None:
    out = bench.scratch / "out"
    size = max(bench.rows // 50_000, 40)  # These are megabytes.

    def ours(megabytes: int) -> Command:
        return [*PRODUCT, "vectorize", f"--input={bench.documents(megabytes, '.seq')}", f"--output={out}"]

    seq2sparse = ("seq2sparse", bench.documents(size, ".seq"), out, "-a", _SMARTCN)
    programs = {
        OURS: ours(size),
        "beam-pipeline, a tenth of the documents": ours(size // 10),
        "Mahout, smartcn": bench.java_peer(JAVA_TESTS / "mahout.xml", JAVA_TESTS / "MahoutJobs.java", *seq2sparse),
        "jieba and TfidfVectorizer": bench.python_peer("plain_vectorize.py", bench.documents(size, ".jsonl"), out),
    }
    results = medians({name: [command] for name, command in programs.items()}, bench.repeats, bench.scratch)
    rows = [
        [name, f"{result.seconds:.1f}", f"{result.seconds / results[OURS].seconds:.1f}", f"{result.megabytes:,.0f}"]
        for name, result in results.items()
    ]
    print_table(f"vectorize, {size} MB", ["", "Seconds", "Against ours", "MB (PSS)"], rows)
