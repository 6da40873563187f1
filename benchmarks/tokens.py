"""Compares `tokenize` with the jieba package and Mahout."""

from benchmarks.bench import JAVA_TESTS, PRODUCT, Bench
from benchmarks.measuring import Command, medians, print_table

OURS = "beam-pipeline, jieba"
PLAIN = "The jieba package"


def compare(bench: Bench) -> None:
    out = bench.scratch / "out"
    whole = max(bench.rows // 50_000, 40)  # These are megabytes. A slow peer gets a part of them.

    def ours(megabytes: int, analyzer: str, *others: str) -> tuple[int, Command]:
        flags = (f"--input={bench.documents(megabytes, '.seq')}", f"--analyzer={analyzer}", f"--output={out}")
        return megabytes, [*PRODUCT, "tokenize", *flags, *others]

    def mahout(megabytes: int, analyzer: str) -> tuple[int, Command]:
        arguments = ("tokenize", bench.documents(megabytes, ".seq"), out, "org.apache.lucene.analysis." + analyzer)
        return megabytes, bench.java_peer(JAVA_TESTS / "mahout.xml", JAVA_TESTS / "MahoutJobs.java", *arguments)

    programs = {
        OURS: ours(whole, "jieba"),
        PLAIN: (whole // 40, bench.python_peer("plain_tokenize.py", bench.documents(whole // 40, ".jsonl"), out)),
        "Mahout, smartcn (words)": mahout(whole // 5, "cn.smart.SmartChineseAnalyzer"),
        "Mahout, default (single characters)": mahout(whole, "standard.StandardAnalyzer"),
        "beam-pipeline, jieba with --fold": ours(whole, "jieba", "--fold"),
        "beam-pipeline, jieba-chars": ours(whole, "jieba-chars"),
        "beam-pipeline, standard": ours(whole, "standard"),
    }
    results = medians({name: [command] for name, (_, command) in programs.items()}, bench.repeats, bench.scratch)
    our_rate = whole / results[OURS].seconds
    rows = []
    for name, result in results.items():
        size = programs[name][0]
        # The jieba package uses one core, so it is credited with all of them, and with no start-up.
        rate = size / result.printed * bench.cores if name == PLAIN else size / result.seconds
        rows.append([name, size, f"{result.seconds:.1f}", f"{rate:.2f}", f"{our_rate / rate:.1f}x"])
    print_table("tokenize", ["", "MB", "Seconds", "MB a second", "Ours, with jieba, is"], rows)
