"""Scores examples/cluster.py on headlines whose sections are known."""

import statistics
import subprocess
import sys
from collections import Counter

from benchmarks import material
from benchmarks.bench import CHECKOUT, PRODUCT, Bench
from benchmarks.measuring import print_table

_SEEDS = range(10)
_SECTIONS = 10
_SETTINGS = {
    "`--analyzer jieba-chars --fold --drop_numbers`": ("--analyzer=jieba-chars", "--fold", "--drop_numbers"),
    "The defaults": (),
}


def compare(bench: Bench) -> None:
    from sklearn.metrics import normalized_mutual_info_score

    headlines = bench.material / material.SECTIONS
    if not headlines.exists():
        print(f"The clusters are not scored: that needs real text, and {headlines} is missing.")
        return
    result, assigned = bench.scratch / "vectors", bench.scratch / "clusters.jsonl"
    # A headline's id is its section. The example only passes ids on.
    vectorize = [*PRODUCT, "vectorize", f"--input={headlines}", "--header", "--text_field=text", "--id_field=section"]
    cluster = [sys.executable, CHECKOUT / "examples/cluster.py", result, f"-k{_SECTIONS}", f"--output={assigned}"]
    rows = []
    for name, flags in _SETTINGS.items():
        subprocess.run([*vectorize, *flags, f"--output={result}", "--overwrite"], check=True, stdout=subprocess.DEVNULL)
        scores, shares, with_particles = [], [], 0
        for seed in _SEEDS:
            lines = subprocess.check_output([*cluster, f"--seed={seed}"], encoding="utf-8").splitlines()
            with_particles += any({"的", "将"} & set(line.split()) for line in lines if "Top terms:" in line)
            sections, labels = zip(*((row["id"], row["cluster"]) for row in material.read_rows(assigned)), strict=True)
            scores.append(normalized_mutual_info_score(sections, labels))
            shares.append(max(Counter(labels).values()) / len(labels))
        spread = f"{statistics.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
        rows.append([name, spread, f"{max(shares):.1%}", str(with_particles)])
    columns = ["`vectorize` with", "NMI: mean (range)", "Largest cluster of any seed", "Seeds with 的 or 将 on top"]
    print_table(f"Clusters, {len(_SEEDS)} seeds", columns, rows)
