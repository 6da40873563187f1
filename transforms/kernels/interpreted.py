"""Arrays for kernels that run as Python, with the arithmetic that they would have in compiled code."""

from typing import Any

import numpy as np


class _Integers:
    """An array whose values are read as Python's integers, and are cut to the array's width when they are written.

    NumPy would do the arithmetic in the array's own width, and refuse a value that is too large for it.
    """

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, at: int) -> Any:
        value = self._array[at]
        return value if self._array.dtype == np.uint64 else int(value)

    def __setitem__(self, at: int, value: Any) -> None:
        self._array[at] = np.uint64(int(value) % 2**64).astype(self._array.dtype)


def checked_arrays(argument: Any) -> Any:
    """Wraps each flat array of integers in a kernel's argument, which may be a named tuple of such."""
    if isinstance(argument, np.ndarray) and argument.ndim == 1 and argument.dtype.kind in "iu":
        return _Integers(argument)
    if isinstance(argument, tuple):
        return type(argument)(*map(checked_arrays, argument))
    return argument
