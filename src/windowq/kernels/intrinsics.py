"""Machine instructions that Numba has no word for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

IN_CACHE = 400_000  # a table with fewer entries than this gains nothing from prefetching


def _meaning(python: Callable[..., Any]) -> Callable[[Any], Any]:
    """Make an intrinsic, which the interpreter replaces by `python`."""

    def define(typer: Any) -> Any:
        instruction = intrinsic(typer)
        instruction.py_func = python
        return instruction

    return define


def _folded_product(left: Any, right: Any) -> np.uint64:
    high, low = divmod(int(left) * int(right), 2**64)
    return np.uint64(high ^ low)


@_meaning(_folded_product)
def folded_product(_: Any, left: Any, right: Any) -> Any:
    """Multiply two uint64 into 128 bits, and return the xor of the halves."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        word, wide = ir.IntType(64), ir.IntType(128)
        product = builder.mul(*(builder.zext(operand, wide) for operand in operands))
        high = builder.lshr(product, wide(64))
        return builder.xor(builder.trunc(product, word), builder.trunc(high, word))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the cache for a C-ordered array's element `index`, counted flat. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(array)(context, builder, operands[0]).data
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [operands[1]]), byte_pointer)
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
        builder.call(hint, [address, int32(0), int32(3), int32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, types.uint64), emit


def weighted_sums(lanes: int) -> Any:
    """Make `sums(table, rows, weights, out)`, which sets out[k] = Σ weights[i] table[rows[i] + k].

    It fills `lanes` entries, and keeps them in vector registers meanwhile. Numba's own loops would
    store them after each row. All four arrays are contiguous, and `rows` is int64.
    """

    def in_python(table: Any, rows: Any, weights: Any, out: Any) -> None:
        total = np.zeros(lanes)
        for i, row in enumerate(rows):
            total += weights[i] * table[row : row + lanes]
        out[:lanes] = total

    @_meaning(in_python)
    def sums(_: Any, table: Any, rows: Any, weights: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            pairs = zip(signature.args, operands, strict=True)
            table, rows, weights, out = (
                context.make_array(t)(context, builder, v) for t, v in pairs
            )
            vector, int32 = ir.VectorType(ir.DoubleType(), lanes), ir.IntType(32)
            total = cgutils.alloca_once_value(builder, vector([0.0] * lanes))
            with cgutils.for_range(builder, rows.nitems) as loop:
                row, weight = (
                    builder.load(builder.gep(a.data, [loop.index])) for a in (rows, weights)
                )
                address = builder.bitcast(builder.gep(table.data, [row]), vector.as_pointer())
                one = builder.insert_element(vector(ir.Undefined), weight, int32(0))
                spread = builder.shuffle_vector(one, one, ir.VectorType(int32, lanes)([0] * lanes))
                product = builder.fmul(spread, builder.load(address, align=8))
                builder.store(builder.fadd(builder.load(total), product), total)
            builder.store(
                builder.load(total), builder.bitcast(out.data, vector.as_pointer()), align=8
            )
            return context.get_dummy_value()

        return types.void(table, rows, weights, out), emit

    return sums
