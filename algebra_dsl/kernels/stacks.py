"""What the numba loops can do with a stack of matrices, given only its address.

A loop's first argument, `shape`, points to the integers that `native._shape` lays out: the
addresses of the routines of matmul.py, the number of blocks, the bytes of a stack, and the address
of an identity. That is why one compiled loop serves every size and dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_type_hints

import numba
import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils

from algebra_dsl.kernels.matmul import ROUTINES

BLOCKS, BYTES, IDENTITY = range(len(ROUTINES), len(ROUTINES) + 3)

Address = int
Integers = list[int]
"""In a loop this is a bare pointer: it has no length and takes no negative index."""

_NUMBA_TYPES = {int: types.int64, Integers: types.CPointer(types.int64)}
_INTEGER = ir.IntType(64)
_BYTE_POINTER = ir.IntType(8).as_pointer()


# With no wrapper for Python, code that neither allocates nor raises needs no numba at run time.
_OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
intrinsic: Any = numba.extending.intrinsic  # Its annotations count `typing` as an argument.

helper = numba.njit(**_OPTIONS)
"""Marks a function that loops call."""


def compile_loop(function: Callable[..., int]) -> tuple[str, str]:
    """LLVM IR, and the name in it of `function`.

    By numba's convention it first takes two more pointers: to its result, and to an exception.
    """
    *arguments, result = (_NUMBA_TYPES[hint] for hint in get_type_hints(function).values())
    dispatcher: Any = numba.njit(result(*arguments), **_OPTIONS)(function)
    (compiled,) = dispatcher.overloads.values()
    return compiled.library.get_llvm_str(), compiled.fndesc.mangled_name


def _field(builder: ir.IRBuilder, shape: ir.Value, index: int) -> ir.Value:
    return builder.load(builder.gep(shape, [_INTEGER(index)]))


def _calling(routine: str, shape: types.Type, stacks: int) -> tuple[Any, Callable[..., None]]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_INTEGER] * (1 + stacks))
        address = _field(builder, arguments[0], ROUTINES.index(routine))
        blocks = _field(builder, arguments[0], BLOCKS)
        builder.call(builder.inttoptr(address, kind.as_pointer()), [blocks, *arguments[1:]])

    return types.void(shape, *[types.int64] * stacks), emit


@intrinsic
def multiply(typing: Any, shape: Any, out: Any, left: Any, right: Any) -> Any:
    """`out = left @ right`"""
    return _calling("multiply", shape, 3)


@intrinsic
def multiply_add(typing: Any, shape: Any, out: Any, left: Any, right: Any) -> Any:
    """`out += left @ right`"""
    return _calling("multiply_add", shape, 3)


@intrinsic
def transpose(typing: Any, shape: Any, out: Any, source: Any) -> Any:
    """`out = source.T`"""
    return _calling("transpose", shape, 2)


def _calling_address(result: Any, arguments: Any) -> tuple[Any, Callable[..., Any]]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> Any:
        values = cgutils.unpack_tuple(builder, given[1])
        returned = ir.VoidType() if result == types.void else ir.DoubleType()
        kind = ir.FunctionType(returned, [_INTEGER] * len(values))
        value = builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)
        return None if result == types.void else value

    return result(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic
def call(typing: Any, routine: Any, arguments: Any) -> Any:
    """Calls the routine at an address with a tuple of integers."""
    return _calling_address(types.void, arguments)


@intrinsic
def measure(typing: Any, routine: Any, arguments: Any) -> Any:
    """`call`, for a routine that returns a float64."""
    return _calling_address(types.float64, arguments)


@intrinsic
def copy_bytes(typing: Any, out: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        target, origin = (builder.inttoptr(address, _BYTE_POINTER) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, origin, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@intrinsic
def zero_bytes(typing: Any, out: Any, count: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, builder.inttoptr(arguments[0], _BYTE_POINTER), arguments[1], 0)

    return types.void(types.int64, types.int64), emit


@helper
def copy(shape: Integers, out: Address, source: Address) -> None:
    """`out = source`"""
    copy_bytes(out, source, shape[BYTES])


@helper
def clear(shape: Integers, out: Address) -> None:
    """`out = 0`"""
    zero_bytes(out, shape[BYTES])


def _pointer_to(item: types.Type) -> Any:
    """A function from an address to the entries that lie there."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda typing, address: (types.CPointer(item)(types.int64), emit))


floats, doubles = _pointer_to(types.float32), _pointer_to(types.float64)
integers = _pointer_to(types.int64)


@helper
def read(address: Address, entry: int, item_bytes: int) -> float:
    return floats(address)[entry] if item_bytes == 4 else doubles(address)[entry]


@helper
def write(address: Address, entry: int, item_bytes: int, value: float) -> None:
    if item_bytes == 4:
        floats(address)[entry] = value
    else:
        doubles(address)[entry] = value
