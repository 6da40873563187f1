"""Learns the labels of one result of `vectorize`, and labels a later one that was made with `--dictionary`.

It prints each later document's id and label, with a tab between them. It needs scikit-learn, and cluster.py beside it.
"""

import argparse
import csv
import sys
from pathlib import Path

from cluster import read_vectors
from sklearn.svm import LinearSVC

from beam_pipeline import Dictionary, PipelineError


def read_labels(path: Path) -> dict[str, str]:
    """Reads lines of an id, a tab and a label. A header does no harm, since no document has its id."""
    labels = {}
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                identifier, tab, label = line.rstrip("\n").rpartition("\t")
                if line.strip() and not tab:
                    sys.exit(f"{path}, line {number}, is not an id and a label with a tab between them.")
                if label.strip():
                    labels[identifier] = label.strip()
    except (OSError, UnicodeError) as error:
        sys.exit(f"{path} cannot be read as UTF-8 text: {error}")
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", help="the result to learn from")
    parser.add_argument("second", help="the result to label, made with --dictionary FIRST")
    parser.add_argument("--labels", type=Path, required=True, help="a TSV file of the first result's ids and labels")
    flags = parser.parse_args()
    try:
        dictionary, later = Dictionary.load(flags.first), Dictionary.load(flags.second)
    except PipelineError as error:
        sys.exit(str(error))
    if dictionary.fingerprint != later.fingerprint:
        sys.exit(
            f"{flags.first} and {flags.second} have different dictionaries, so their vectors do not compare. "
            f"Make the second with: vectorize --dictionary {flags.first}"
        )

    labels = read_labels(flags.labels)
    ids, vectors = read_vectors(flags.first, len(dictionary))
    rows = [row for row, identifier in enumerate(ids) if identifier in labels]
    known = [labels[ids[row]] for row in rows]
    if len(set(known)) < 2:
        sys.exit(f"{flags.labels} must give at least two different labels to ids of {flags.first}, such as {ids[0]!r}.")
    model = LinearSVC(random_state=0).fit(vectors[rows], known)
    print(f"Learnt {len(set(known)):,} labels from {len(rows):,} of {len(ids):,} vectors.", file=sys.stderr)

    ids, vectors = read_vectors(flags.second, len(dictionary))
    csv.writer(sys.stdout, "excel-tab", lineterminator="\n").writerows(zip(ids, model.predict(vectors), strict=True))


if __name__ == "__main__":
    main()
