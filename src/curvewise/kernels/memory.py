"""Help for kernels that wait on memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from curvewise.kernels.arrays import OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, routine


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start fetching an element of a contiguous array, by its flat index. It never faults."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, in every cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return types.void(array, types.int64), build


@routine(BORROW, inline=True)
def first_aligned(room: Vector) -> int:
    """The first index that starts a cache line, from which no vector load straddles two."""
    return int(-np.int64(room.ctypes.data) % 64) // 8


@routine()
def aligned_zeros(rows: int, least: int) -> OutMatrix:
    """Zeros whose rows start on cache lines."""
    width = -(-least // 8) * 8
    room = np.zeros(rows * width + 8)
    skip = first_aligned(room)
    return room[skip : skip + rows * width].reshape(rows, width)
