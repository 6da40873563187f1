"""Lets compiled code put a question of three numbers to Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from beam_pipeline.transforms.kernels.jit import IS_INTERPRETED

# The questions. The two numbers that follow each are:
LEARN_CHARACTER = 0  # A code point that the table of characters lacks, and nothing.
SEGMENT_CHINESE = 1  # The first position of a run of Chinese, and the position after it.
IS_INITIAL = 2  # A Latin letter, and a Chinese character whose pinyin may start with it.

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class Callback:
    """Compiled code reaches `answer` by `ask(callback.address, ...)`. The object must outlive the kernel's call.

    An exception cannot pass through compiled code. It is kept, and every later question gets 0.
    So call `raise_any_failure` once the kernel has returned.
    """

    def __init__(self, answer: Callable[[int, int, int], int]) -> None:
        failures: list[BaseException] = []

        def guarded(question: int, first: int, second: int) -> int:
            try:
                return 0 if failures else answer(question, first, second)
            except BaseException as error:
                failures.append(error)
                return 0

        self._failures = failures
        self._function = _PROTOTYPE(guarded)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def raise_any_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()


def _call_address(typing_context: Any, address: Any, question: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return numba.int64(numba.int64, numba.int64, numba.int64, numba.int64), generate


def _call_from_python(address: int, question: int, first: int, second: int) -> int:
    return int(_PROTOTYPE(address)(question, first, second))


ask: Callable[[int, int, int, int], int] = _call_from_python if IS_INTERPRETED else intrinsic(_call_address)
