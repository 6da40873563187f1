"""Trying suggestions out with the matcher itself, on some of the records that they came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import bytes_and_offsets
from beam_pipeline.transforms.kernels.verdicts import OVERLAPPED
from beam_pipeline.transforms.keywords.table import Keyword, KeywordTable
from beam_pipeline.transforms.suggestions.candidates import Candidate
from beam_pipeline.transforms.suggestions.sampling import EXAMPLE_CHARACTERS
from beam_pipeline.transforms.tagging.folding import keys_of
from beam_pipeline.transforms.tagging.index import KeywordIndex
from beam_pipeline.transforms.tagging.matcher import Matcher

_TEXTS_TRIED = 3


class Example(NamedTuple):
    """`text[start:end]` is what the suggestion would match. It is empty if the text was cut before that."""

    text: str
    start: int = 0
    end: int = 0


class _Characters:
    """It cuts everywhere. A job's analyzer cuts round a keyword too, as it has that in its dictionary."""

    def tokenize(self, text: str) -> list[str]:
        return list(text)


def examples_that_match(candidates: Sequence[Candidate], match: str) -> dict[int, list[Example]]:
    """Gives a few different examples of each candidate that, as a keyword, would tag most of those that were tried."""
    tried = {one.key: list(dict.fromkeys(seen.text for seen in one.sightings))[:_TEXTS_TRIED] for one in candidates}
    owners = [one for one in candidates for _ in tried[one.key]]
    examples = [Example(text) for texts in tried.values() for text in texts]
    index = KeywordIndex(KeywordTable.of([Keyword(one.keyword, "suggested") for one in candidates]))
    data, offsets = bytes_and_offsets(pa.array([example.text for example in examples], pa.string()))
    findings = Matcher(index, _Characters(), match).findings(data, offsets, int(np.diff(offsets).max(initial=0)), True)
    own_keys = keys_of(pa.array([one.keyword for one in owners], pa.string())).to_pylist()
    entry_keys = keys_of(index.keywords_of(np.arange(len(index)))).to_pylist()
    for row, entry, start, end, verdict in findings[::-1].tolist():
        # Another suggestion may overlap it, but that one need not be accepted.
        if not verdict & ~OVERLAPPED and entry_keys[entry] == own_keys[row]:
            examples[row] = Example(examples[row].text, start, end)
    matching: dict[int, list[Example]] = {key: [] for key in tried}
    for owner, example in zip(owners, examples, strict=True):
        if example.end or len(example.text) == EXAMPLE_CHARACTERS:
            matching[owner.key].append(example)
    return {key: some for key, some in matching.items() if 2 * len(some) >= len(tried[key])}
