"""Clusters a result of `vectorize` by spherical k-means, and prints what Mahout's kmeans and clusterdump gave.

It needs scikit-learn, and holds all the vectors in memory. docs/vectors.md has the `vectorize` call that suits it.
"""

import argparse
import json
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize

from beam_pipeline import Dictionary, PipelineError

MOST_ROUNDS = 100


def read_vectors(result: str, size: int) -> tuple[list[str], csr_matrix]:
    """Gives the ids, and a row of length 1 for each. `dump` reads every output format, and Mahout's folders."""
    ids, indices, values, bounds = [], array("i"), array("d"), [0]
    with subprocess.Popen([sys.executable, "-m", "beam_pipeline", "dump", result], stdout=subprocess.PIPE) as dump:
        for row in map(json.loads, dump.stdout or ()):
            identifier, vector = (row["key"], row["value"]) if "key" in row else (row["id"], row)
            if vector["indices"]:
                ids.append(identifier)
                indices.extend(vector["indices"])
                values.extend(vector["values"])
                bounds.append(len(indices))
    if dump.returncode or not ids:
        sys.exit(f"No vectors could be read from {result}.")
    return ids, normalize(csr_matrix((values, indices, bounds), shape=(len(ids), size)))


def centres_of(vectors: csr_matrix, labels: NDArray[np.intp], count: int) -> NDArray[np.float64]:
    members = csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels)))), shape=(count, len(labels)))
    return np.asarray(normalize(members @ vectors).toarray())


def spherical_kmeans(vectors: csr_matrix, count: int, seed: int) -> NDArray[np.intp]:
    """Gives each document's cluster: the one whose centre is nearest by cosine."""
    # Short texts share few terms, so single documents make poor first centres. The main directions give better ones.
    directions = min(3 * count, min(vectors.shape) - 1)
    reduced = TruncatedSVD(directions, random_state=seed).fit_transform(vectors) if directions > 1 else vectors
    labels: NDArray[np.intp] = KMeans(count, n_init=3, random_state=seed).fit_predict(normalize(reduced))
    for _ in range(MOST_ROUNDS):
        before, labels = labels, (vectors @ centres_of(vectors, labels, count).T).argmax(axis=1)
        if (before == labels).all():
            break
    return labels


def top_terms(excess: NDArray[np.float64], terms: list[str], count: int) -> list[str]:
    """Gives the terms with the most weight beyond the corpus's mean. Words come before single characters.

    A character helps to cluster, but tells a reader little: it is mostly a particle, or a piece of many words.
    """
    leading = [terms[index] for index in np.argsort(-excess, kind="stable")[: 30 * count] if excess[index] > 0]
    return sorted(leading, key=lambda term: len(term) == 1)[:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", help="the folder that vectorize or Mahout's seq2sparse wrote")
    parser.add_argument("-k", "--clusters", type=int, default=10, help="how many clusters to look for")
    parser.add_argument("--top_terms", type=int, default=10, help="terms to show for each cluster")
    parser.add_argument("--nearest", type=int, default=3, help="documents to show for each cluster")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="a file for each document's id and cluster, as JSON Lines")
    flags = parser.parse_args()
    if min(flags.top_terms, flags.nearest, flags.seed) < 0:
        parser.error("--top_terms, --nearest and --seed cannot be negative.")
    try:
        terms = Dictionary.load(flags.result).terms.to_pylist()
    except PipelineError as error:
        sys.exit(str(error))
    ids, vectors = read_vectors(flags.result, len(terms))
    if not 1 <= flags.clusters <= len(ids):
        parser.error(f"--clusters must be from 1 to {len(ids):,}, the number of vectors.")

    labels = spherical_kmeans(vectors, flags.clusters, flags.seed)
    centres = centres_of(vectors, labels, flags.clusters)
    sizes = np.bincount(labels)
    mean = np.asarray(vectors.mean(axis=0)).ravel() if np.count_nonzero(sizes) > 1 else 0
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        rows = np.flatnonzero(labels == cluster)
        members = vectors[rows]
        print(f"Cluster {cluster}: {len(rows):,} documents ({len(rows) / len(ids):.1%})")
        print("  Top terms:", *top_terms(np.asarray(members.mean(axis=0)).ravel() - mean, terms, flags.top_terms))
        cosines = members @ centres[cluster]
        for place in np.argsort(-cosines, kind="stable")[: flags.nearest]:
            print(f"  {cosines[place]:.2f}  {ids[rows[place]]}")
    if flags.output:
        assigned = ({"id": id, "cluster": cluster} for id, cluster in zip(ids, labels.tolist(), strict=True))
        flags.output.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in assigned), "utf-8")


if __name__ == "__main__":
    main()
