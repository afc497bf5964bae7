"""Two machine instructions that Numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

IN_CACHE = 400_000  # a table with fewer entries than this gains nothing from prefetching


@intrinsic  # type: ignore[untyped-decorator]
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
