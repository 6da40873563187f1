"""Scores examples/classify.py on two halves of headlines whose sections are known."""

import subprocess
import sys

from benchmarks import material
from benchmarks.bench import CHECKOUT, PRODUCT, Bench
from benchmarks.measuring import print_table

_SETTINGS = {
    "`--analyzer jieba-chars --fold --drop_numbers`": ("--analyzer=jieba-chars", "--fold", "--drop_numbers"),
    "The defaults": (),
}


def compare(bench: Bench) -> None:
    headlines = bench.material / material.SECTIONS
    if not headlines.exists():
        print(f"The classifier is not scored: that needs real text, and {headlines} is missing.")
        return
    lines = headlines.read_text("utf-8").splitlines()[1:]
    sections = {str(number): line.rpartition("\t")[2] for number, line in enumerate(lines)}
    half = len(lines) // 2
    bench.scratch.mkdir(parents=True, exist_ok=True)
    first, second, labels = (bench.scratch / name for name in ("first", "second", "labels.tsv"))
    for day, numbers in ((first, range(half)), (second, range(half, len(lines)))):
        day.with_suffix(".tsv").write_text("".join(f"{number}\t{lines[number]}\n" for number in numbers), "utf-8")
    labels.write_text("".join(f"{number}\t{sections[str(number)]}\n" for number in range(half)), "utf-8")

    vectorize = [*PRODUCT, "vectorize", "--id_field=1", "--text_field=2", "--overwrite"]
    classify = [sys.executable, CHECKOUT / "examples/classify.py", first, second, f"--labels={labels}"]
    rows = []
    for name, flags in _SETTINGS.items():
        for day, own in ((first, flags), (second, [f"--dictionary={first}"])):
            call = [*vectorize, f"--input={day}.tsv", f"--output={day}", *own]
            subprocess.run(call, check=True, stdout=subprocess.DEVNULL)
        answers = [line.split("\t") for line in subprocess.check_output(classify, encoding="utf-8").splitlines()]
        right = sum(sections[number] == label for number, label in answers)
        rows.append([name, f"{right / (len(lines) - half):.1%}", f"{len(lines) - half - len(answers):,}"])
    print_table("Classifying the second half", ["First `vectorize` with", "Accuracy", "Without a vector"], rows)
