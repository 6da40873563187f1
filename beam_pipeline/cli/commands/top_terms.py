"""`dump --top_terms`: Mahout's vectordump, with the dictionary and sorted."""

import heapq
import json
from collections.abc import Iterator
from typing import Any

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.outputs.tables import json_rows
from beam_pipeline.transforms.sequencefile.reader import SequenceFileReader
from beam_pipeline.transforms.sequencefile.vectors import VECTOR
from beam_pipeline.transforms.vectors.loading import load_dictionary


class TopTerms:
    def __init__(self, count: int) -> None:
        self._count = count
        self._result = ""
        self._terms: list[str] = []

    def of(self, path: str, table_format: str | None) -> Iterator[tuple[Any, list[tuple[str, float]]]]:
        """Yields each document's id with its heaviest terms. Equal weights are in the order of the dictionary."""
        result = path.rsplit("/", 2)[0]  # A part is RESULT/tfidf-vectors/PART.
        for identifier, indices, values in _vectors(path, table_format):
            if result != self._result:
                self._terms = load_dictionary(result).terms.to_pylist()  # Unlike Dictionary.load, it gives no notes.
                self._result = result
            if indices and max(indices) >= len(self._terms):
                raise PipelineError(f"{path} has the term id {max(indices):,}, which the dictionary of {result} lacks.")
            heaviest = heapq.nlargest(self._count, zip(indices, values, strict=True), key=lambda entry: entry[1])
            yield identifier, [(self._terms[index], float(weight)) for index, weight in heaviest]


def _vectors(path: str, table_format: str | None) -> Iterator[tuple[Any, list[int], list[float]]]:
    no_vectors = PipelineError(f"{path} holds no vectors. `top_terms` takes a result of vectorize, or its vectors.")
    if table_format:
        for row in map(json.loads, json_rows(path, table_format)):
            if not all(isinstance(row.get(name), list) for name in ("indices", "values")):
                raise no_vectors
            yield row.get("id"), row["indices"], row["values"]
        return
    with storage.open_file(path) as stream:
        reader = SequenceFileReader(stream, path)
        if reader.header.value_class != VECTOR:
            raise no_vectors
        for key, vector in reader.pairs(decode_vectors=True):
            yield key, vector.indices, vector.values
