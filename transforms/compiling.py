"""Plain loops, compiled by Numba. A `kernel` is called from Python, and is made of `step`s.

Compiled code allocates nothing: its caller gives it every array. That spares it the counting of references.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from beam_pipeline.transforms.core import notices
from beam_pipeline.transforms.core.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

as_uint64: Any = np.uint64
as_int64 = cast(Callable[[Any], int], np.int64)

# Unless `forceinline` is given, a step takes it from its caller, and is compiled once for each kind of caller.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}


def step(function: Function) -> Function:
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined_step(function: Function) -> Function:
    """For a step in an innermost loop, where a call would cost more than the work."""
    return cast(Function, register_jitable(**_OPTIONS | {"forceinline": True})(function))


def kernel(function: Function) -> Function:
    """The machine code is kept beside the source, or else in the user's cache folder, or else not at all."""
    source = Path(inspect.getfile(function))
    # Numba renews its cache only when the kernel's own file changes, and its steps are in other files.
    function.__qualname__ += "_" + _digest_of(source.parent)
    try:
        compiled, is_cached = numba.njit(cache=True, nogil=True, **_OPTIONS)(function), True
    except RuntimeError:
        compiled, is_cached = numba.njit(nogil=True, **_OPTIONS)(function), False

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not compiled.overloads:
            signature = tuple(map(numba.typeof, arguments))
            if not _is_loaded_from_cache(compiled, signature):
                # Of many workers that start at once, one compiles, and the others then load its work.
                with _one_at_a_time(Path(__file__)) if is_cached else contextlib.nullcontext():
                    if not _is_loaded_from_cache(compiled, signature):
                        _announce_once()
                        compiled.compile(signature)
        return compiled(*arguments)

    return cast(Function, call)


@functools.cache
def _digest_of(folder: Path) -> str:
    paths = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@functools.cache
def _announce_once() -> None:
    notices.tell(
        "Compiling the matcher and the readers for this machine takes some seconds. Later runs find them ready."
    )


class _NotCachedError(Exception):
    pass


class _Refusal(event.Listener):  # type: ignore[misc]
    def __init__(self, compiled: Any) -> None:
        self._compiled, self._thread = compiled, threading.get_ident()

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"] is self._compiled and threading.get_ident() == self._thread:
            raise _NotCachedError

    def on_end(self, happening: Any) -> None:
        pass


def _is_loaded_from_cache(compiled: Any, signature: Any) -> bool:
    with global_compiler_lock, event.install_listener("numba:compile", _Refusal(compiled)):
        # Numba would first import all that it can compile, which takes longer than loading every kernel does.
        compiled.targetctx.refresh = lambda: None
        try:
            with contextlib.suppress(_NotCachedError):
                compiled.compile(signature)
        finally:
            del compiled.targetctx.refresh
    return bool(compiled.overloads)


@contextlib.contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    with path.open("rb") as file:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Helper:
    """Lets compiled code put a question of three numbers to Python: it calls `ask(helper.address, ...)`."""

    _PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 3)

    def __init__(self, answer: Callable[[int, int, int], int]) -> None:
        failures = self._failures = list[BaseException]()

        def guarded(*question: int) -> int:
            try:
                return 0 if failures else answer(*question)
            except BaseException as error:  # it cannot pass through compiled code
                failures.append(error)
                return 0

        self._callback = self._PROTOTYPE(guarded)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def raise_any_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()


def _call_helper(context: Any, address: Any, question: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return numba.int64(*[numba.int64] * 4), generate


ask: Callable[[int, int, int, int], int] = intrinsic(_call_helper)


def _take_pointers(context: Any, arrays: Any) -> Any:
    def pointer_type(kind: Any) -> Any:
        if isinstance(kind, numba.types.BaseTuple):
            return numba.types.BaseTuple.from_types(
                list(map(pointer_type, kind)), getattr(kind, "instance_class", None)
            )
        return numba.types.CPointer(kind.dtype) if isinstance(kind, numba.types.Array) else kind

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.BaseTuple):
                members = [pointer(one, builder.extract_value(value, index)) for index, one in enumerate(kind)]
                return context.make_tuple(builder, pointer_type(kind), members)
            return (
                context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
            )

        return pointer(arrays, arguments[0])

    return pointer_type(arrays)(arrays), generate


# It gives an array, or a tuple of them, as bare pointers. They have no length, and an index of -1 is before the start.
# An array costs seven words in each call, and a test of the sign at each index. A pointer costs neither.
pointers: Callable[[Any], Any] = intrinsic(_take_pointers)


def _load_word(context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        return builder.load(builder.bitcast(place, ir.IntType(64).as_pointer()), align=1)

    return numba.int64(data, numba.int64), generate


word_at: Callable[[Any, int], int] = intrinsic(_load_word)  # eight bytes at a pointer, the first of them lowest


def _copy(context: Any, source: Any, start: Any, target: Any, at: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, start, target, at, size = arguments
        cgutils.raw_memcpy(builder, builder.gep(target, [at]), builder.gep(source, [start]), size, 1)

    return numba.void(source, numba.int64, target, numba.int64, numba.int64), generate


copy_bytes: Callable[[Any, int, Any, int, int], None] = intrinsic(_copy)  # between two pointers


def _prefetch(context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, number = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        to_read_soon = number(0), number(3), number(1)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [place, *to_read_soon])

    return numba.void(data, numba.int64), generate


# It starts to fetch `pointer[at]` from memory, so that a later look into a large table need not wait.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)


def plain_integers(values: Array) -> Array:
    """Always of the same type, as a kernel is compiled again for any other."""
    return np.require(values, np.int64, ["C", "W", "A"])


@inlined_step
def utf8_at(data: Array, at: int) -> tuple[int, int]:
    """A code point and its size in bytes. The data is known to be valid."""
    first = as_int64(data[at])
    if first < 0x80:
        return first, 1
    # The bytes' marks of their place in the sequence are the same for all characters, so one subtraction drops them.
    # The masks keep even damaged data inside a table of 21 bits.
    if 0xE0 <= first < 0xF0:
        return (first << 12) + (as_int64(data[at + 1]) << 6) + as_int64(data[at + 2]) - 0xE2080 & 0xFFFF, 3
    two = (first << 6) + as_int64(data[at + 1])
    if first < 0xE0:
        return two - 0x3080 & 0x7FF, 2
    return (two << 12) + (as_int64(data[at + 2]) << 6) + as_int64(data[at + 3]) - 0x3C82080 & 0x1FFFFF, 4
