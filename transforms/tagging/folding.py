"""Folding Arrow arrays of texts: to their letters and digits, in one case and one script, without separators."""

import numpy as np
import pyarrow as pa

from beam_pipeline.transforms.core.arrays import Array, bytes_and_offsets
from beam_pipeline.transforms.kernels.callback import Callback
from beam_pipeline.transforms.kernels.folding import fold_all
from beam_pipeline.transforms.kernels.layout import Folded, Text
from beam_pipeline.transforms.tagging.characters import CHARACTERS, learn


def fold(texts: pa.Array) -> Folded:
    """Folds a string array that is valid UTF-8 and has no nulls."""
    data, offsets = bytes_and_offsets(texts)
    room_for_one = Text.with_room_for(int(np.diff(offsets).max(initial=0)))
    room_for_all = Text.with_room_for(len(data))
    folded = Folded(room_for_all.letters, room_for_all.gaps, np.zeros(len(offsets), np.int64))
    callback = Callback(_learn)
    fold_all(data, offsets, CHARACTERS, room_for_one, callback.address, folded)
    callback.raise_any_failure()
    size = folded.offsets[-1]
    return Folded(folded.letters[:size], folded.gaps[:size], folded.offsets)


def learn_everyday_characters() -> None:
    """Folds the 3,755 characters of GB 2312's first level, so that they are known when a text has them."""
    codes = b"".join(bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF))
    fold(pa.array([codes.decode("gb2312", "ignore")]))


def _learn(question: int, point: int, unused: int) -> int:
    learn(point)
    return 0


def keys_of(texts: pa.Array) -> pa.Array:
    """Gives the folded form of each text, without its separators. Texts that match alike have the same key."""
    return as_strings(fold(texts))


def as_strings(folded: Folded) -> pa.Array:
    data = np.frombuffer(as_text(folded.letters).encode(), np.uint8)
    byte_of_letter = np.flatnonzero(np.append(data & 0xC0 != 0x80, True))
    offsets = byte_of_letter.take(folded.offsets).astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def as_text(letters: Array) -> str:
    return (letters >> 8).tobytes().decode("utf-32-le")
