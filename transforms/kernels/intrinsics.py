"""The operations that Numba lacks, written in LLVM's own language.

None of them checks anything: a wrong index reads or writes other memory. So each has a plain twin, which the checked
build and the interpreted one use in its place.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from beam_pipeline.transforms.kernels.jit import IS_CHECKED, Function, step
from beam_pipeline.transforms.kernels.numbers import Array

LANES = 64  # The bytes that `equal_bits` compares at once.


def _in_fast_build(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replaces the plain function below it by an intrinsic, unless this build checks bounds."""
    return lambda plain: step(plain) if IS_CHECKED else intrinsic(definition)


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        members = [_pointer_type(member) for member in kind]
        return numba.types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, numba.types.Array):
        return numba.types.CPointer(kind.dtype)
    return kind


def _take_pointers(typing_context: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.BaseTuple):
                members = [pointer(member, builder.extract_value(value, index)) for index, member in enumerate(kind)]
                return context.make_tuple(builder, _pointer_type(kind), members)
            if isinstance(kind, numba.types.Array):
                return context.make_array(kind)(context, builder, value).data
            return value

        return pointer(arrays, arguments[0])

    return _pointer_type(arrays)(arrays), generate


@_in_fast_build(_take_pointers)
def pointers(arrays: Any) -> Any:
    """Gives an array, or each array of a tuple, as a bare pointer. This makes the matcher 1.7 times as fast.

    An array costs seven words in each call, and a test of the sign at each index. A pointer costs neither.
    But it has no `len`, and an index of -1 is the place before its start, where an array would wrap round.
    """
    return arrays


def _copy_bytes(typing_context: Any, source: Any, start: Any, target: Any, at: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, start, target, at, size = arguments
        cgutils.raw_memcpy(builder, builder.gep(target, [at]), builder.gep(source, [start]), size, 1)

    return numba.void(source, numba.int64, target, numba.int64, numba.int64), generate


@_in_fast_build(_copy_bytes)
def copy_bytes(source: Array, start: int, target: Array, at: int, size: int) -> None:
    """Copies bytes from one pointer to another. The two ranges must not overlap."""
    for index in range(size):
        target[at + index] = source[start + index]


def _prefetch(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, into_nearest_cache, as_data = int32(0), int32(3), int32(1)
        builder.call(function, [address, for_reading, into_nearest_cache, as_data])

    return numba.void(data, numba.int64), generate


@_in_fast_build(_prefetch)
def prefetch(data: Array, at: int) -> None:
    """Starts to fetch `data[at]` from memory, so that a later look need not wait. Any index is harmless."""


def _equal_bits(typing_context: Any, data: Any, at: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), LANES)
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())
        loaded = builder.load(address, align=1)
        first_lane = builder.insert_element(vector(None), builder.trunc(arguments[2], ir.IntType(8)), ir.IntType(32)(0))
        every_lane = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, every_lane), ir.IntType(LANES))

    return numba.int64(data, numba.int64, numba.int64), generate


@_in_fast_build(_equal_bits)
def equal_bits(data: Array, at: int, byte: int) -> int:
    """Gives a bit for each of the next LANES bytes, set if it equals `byte`. They must all be inside the array."""
    bits = 0
    for lane in range(LANES):
        if data[at + lane] == byte:
            bits |= 1 << lane
    return bits


def _trailing_zeros(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        never_zero = ir.IntType(1)(1)
        return builder.cttz(arguments[0], never_zero)

    return bits(bits), generate


@_in_fast_build(_trailing_zeros)
def trailing_zeros(bits: int) -> int:
    """Gives the number of the lowest bit that is set. One must be."""
    count = 0
    while not bits >> count & 1:
        count += 1
    return count
