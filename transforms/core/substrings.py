"""Which of many short strings stand in a long text."""

from collections.abc import Iterable, Iterator

import numpy as np

from beam_pipeline.transforms.core.arrays import Array, offsets_of, scrambled

_WINDOW = 8  # In bytes.
_WINDOWS_AT_ONCE = 1 << 20
_MOST_SLOT_BITS = 27


def found_in(text: bytes, strings: Iterable[bytes]) -> set[bytes]:
    """Searches the text only for those strings whose every run of eight bytes seems to be in it."""
    wanted = list(set(strings))
    bits = min(len(text).bit_length() + 3, _MOST_SLOT_BITS)
    is_seen = np.zeros(1 << bits, bool)
    for slots in _slots_of_windows(text, bits):
        is_seen[slots] = True
    unseen = b"".join((~is_seen[slots]).tobytes() for slots in _slots_of_windows(b"".join(wanted), bits))
    starts = offsets_of(np.fromiter(map(len, wanted), np.int64)).tolist()
    found = set()
    for string, start in zip(wanted, starts, strict=False):
        window_count = max(len(string) - _WINDOW + 1, 0)
        if not any(unseen[start : start + window_count]) and string in text:
            found.add(string)
    return found


def _slots_of_windows(data: bytes, bits: int) -> Iterator[Array]:
    windows: Array = np.ndarray(max(len(data) - _WINDOW + 1, 0), np.uint64, data, strides=(1,))
    for start in range(0, len(windows), _WINDOWS_AT_ONCE):
        yield scrambled(windows[start : start + _WINDOWS_AT_ONCE]) >> np.uint64(64 - bits)
