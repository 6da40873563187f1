"""The decorators that compile plain loops. A `kernel` is called from Python, and is made of `step`s.

There are three builds of the same source:

- The fast build is the default. It checks no index.
- With BEAM_PIPELINE_CHECK_BOUNDS=1, an index outside its array raises IndexError.
- With NUMBA_DISABLE_JIT=1 nothing is compiled, so a debugger and a coverage tool can follow the code.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from beam_pipeline.transforms.kernels import cache
from beam_pipeline.transforms.kernels.interpreted import checked_arrays

Function = TypeVar("Function", bound=Callable[..., Any])

IS_INTERPRETED = bool(numba.config.DISABLE_JIT)
IS_CHECKED = IS_INTERPRETED or os.environ.get("BEAM_PIPELINE_CHECK_BOUNDS") == "1"

_OPTIONS = {
    # Compiled code allocates nothing, so it need not count references. Counting makes the matcher four times slower.
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": IS_CHECKED,
    # Unless this is given, a step takes it from its caller, and is compiled once for each kind of caller.
    "forceinline": False,
}


def step(function: Function) -> Function:
    """Marks a function that kernels and other steps may call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined_step(function: Function) -> Function:
    """Marks a step of an innermost loop, where a call would cost more than the work."""
    return cast(Function, register_jitable(**_OPTIONS | {"forceinline": not IS_CHECKED})(function))


def kernel(function: Function) -> Function:
    """Marks a function that Python calls. Its first call loads it from the cache, or else compiles it."""
    if IS_INTERPRETED:
        return _interpreted(function)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    build = "checked" if IS_CHECKED else "fast"
    # Numba calls this method whenever it meets new types of argument.
    dispatcher.compile = functools.partial(cache.load_or_compile, dispatcher, dispatcher.compile, build)
    return cast(Function, dispatcher)


def _interpreted(function: Function) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(over="ignore", divide="ignore"):  # Hashes wrap round, and the logarithm of 0 is used.
            return function(*map(checked_arrays, arguments))

    return cast(Function, call)
