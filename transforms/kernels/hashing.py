"""Hashes of letters and of strings. They are the same in every process."""

import numpy as np

from beam_pipeline.transforms.kernels.jit import inlined_step, kernel
from beam_pipeline.transforms.kernels.numbers import MULTIPLIER, Array, as_uint64

Hash = np.uint64
EMPTY_HASH = np.uint64(0)


@inlined_step
def extended(hashed: Hash, letter: int) -> Hash:
    """Gives the hash of a run of letters, from its last letter and the hash of those before."""
    mixed: Hash = (hashed ^ as_uint64(letter)) * MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def hash_strings(data: Array, offsets: Array, hashes: Array) -> None:
    """Hashes each string of an Arrow array. Only the high bits of these hashes are well mixed."""
    for row in range(len(hashes)):
        hashed = MULTIPLIER
        for at in range(offsets[row], offsets[row + 1]):
            hashed = (hashed ^ as_uint64(data[at])) * MULTIPLIER
        hashes[row] = hashed
