"""The types of number and array that compiled code works with.

Numba makes a float of any sum or bit operation that mixes a signed 64-bit integer with an unsigned one. So positions
and letters are widened with `as_int64` when they are read, and every operand of a hash goes through `as_uint64`.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

as_int64 = cast(Callable[[Any], int], int if numba.config.DISABLE_JIT else np.int64)
as_uint64: Any = np.uint64
as_uint32: Any = np.uint32

# This is 2**64 divided by the golden ratio. A product with it has well-mixed high bits.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
LOW_HALF = 0xFFFFFFFF
