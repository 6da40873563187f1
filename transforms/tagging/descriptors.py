"""Loads the words of descriptors.txt, in the form in which the rule looks them up."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import offsets_of
from beam_pipeline.transforms.kernels.descriptors import BEFORE, SECTIONS, SLOTS, Descriptors, slot_of
from beam_pipeline.transforms.tagging.folding import fold


def patterns() -> dict[str, list[str]]:
    """Gives the words of each section, with their {a,b} alternatives expanded."""
    content = re.sub("//.*", "", Path(__file__).with_name("descriptors.txt").read_text(encoding="utf-8"))
    sections = re.findall(r"\[(.*)\]([^\[]*)", content)
    return {name: [word for pattern in body.split() for word in _expanded(pattern)] for name, body in sections}


def _expanded(pattern: str) -> Iterator[str]:
    choice = re.search("{(.*?)}", pattern)
    if not choice:
        yield pattern
        return
    for alternative in choice[1].split(","):
        yield from _expanded(pattern[: choice.start()] + alternative + pattern[choice.end() :])


@functools.cache
def load_descriptors() -> Descriptors:
    listed = [(SECTIONS.index(name), word) for name, words in patterns().items() for word in words]
    folded = fold(pa.array([word.replace("#", "0") for _, word in listed]))
    slots = []
    words = []
    for (section, _), letters in zip(listed, np.split(folded.letters, folded.offsets[1:-1]), strict=True):
        word = letters[::-1] if section == BEFORE else letters
        words.append(word)
        slots.append(slot_of(section, int(word[0])))
    words = [words[index] for index in np.argsort(slots)]
    slot_starts = offsets_of(np.bincount(slots, minlength=SLOTS))
    offsets = offsets_of(np.array([len(word) for word in words]))
    return Descriptors(slot_starts.astype(np.int16), offsets, np.concatenate(words))
