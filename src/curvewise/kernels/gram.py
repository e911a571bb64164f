"""Sums of products of columns: the fast route to a triangle, for well-conditioned columns."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutCube, OutMatrix, StridedMatrix, Vector
from curvewise.kernels.compensated import exact_sum
from curvewise.kernels.compiling import FUSE, REORDER, kernel
from curvewise.kernels.householder import complete_block
from curvewise.kernels.loops import unrolled_loops
from curvewise.kernels.memory import first_aligned

# Data rows multiplied together, and the lines of them that are kept in the fastest cache.
_PANEL = 264
_RESIDENT = 9


@kernel(REORDER)
def accumulate(gram: OutMatrix, block: Matrix, count: int) -> None:
    """Add the products of the block's first `count` data rows to the upper half of `gram`.

    A tile of three by four sums fills the vector registers. The lower half receives rubbish.
    """
    width = gram.shape[0]
    last = width - 1
    tile = np.empty((3, 4))
    for first in range(0, count, _PANEL):
        low, high = np.uint64(first), np.uint64(min(first + _PANEL, count))
        for top in range(0, width, _RESIDENT):
            for k in range(top, width, 4):
                k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
                for j in range(top, min(top + _RESIDENT, k + 4, width), 3):
                    j1, j2 = min(j + 1, last), min(j + 2, last)
                    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = 0.0
                    for i in range(low, high):
                        a, b, c = block[j, i], block[j1, i], block[j2, i]
                        other = block[k, i]
                        a0, b0, c0 = a0 + a * other, b0 + b * other, c0 + c * other
                        other = block[k1, i]
                        a1, b1, c1 = a1 + a * other, b1 + b * other, c1 + c * other
                        other = block[k2, i]
                        a2, b2, c2 = a2 + a * other, b2 + b * other, c2 + c * other
                        other = block[k3, i]
                        a3, b3, c3 = a3 + a * other, b3 + b * other, c3 + c * other
                    tile[0, 0], tile[0, 1], tile[0, 2], tile[0, 3] = a0, a1, a2, a3
                    tile[1, 0], tile[1, 1], tile[1, 2], tile[1, 3] = b0, b1, b2, b3
                    tile[2, 0], tile[2, 1], tile[2, 2], tile[2, 3] = c0, c1, c2, c3
                    for down in range(min(3, width - j)):
                        for across in range(min(4, width - k)):
                            gram[j + down, k + across] += tile[down, across]


@kernel(FUSE)
def cholesky(gram: OutMatrix) -> bool:
    """Replace the upper half of `gram` by its triangle, and say whether that succeeded.

    The last column is the response, which the others may explain entirely.
    """
    width = gram.shape[0]
    for j in range(width):
        low, high = np.uint64(j), np.uint64(width)
        for k in range(j):
            gram[j, k] = 0.0
            above = gram[k, j]
            for i in range(low, high):
                gram[j, i] -= above * gram[k, i]
        if not gram[j, j] > 0.0:
            gram[j, j] = 0.0
            return j == width - 1
        scale = 1.0 / math.sqrt(gram[j, j])
        for i in range(low, high):
            gram[j, i] *= scale
    return True


@kernel()
def fill_centred(block: OutMatrix, x: StridedMatrix, centres: Vector, first: int) -> None:
    """Write the columns of x, less their centres, into the block from line `first`."""
    unrolled_loops()
    count, columns = x.shape
    for start in range(0, count, 32):
        low, high = np.uint64(start), np.uint64(min(start + 32, count))
        for j in range(columns):
            centre = centres[j]
            for i in range(low, high):
                block[first + j, i] = x[i, j] - centre


@kernel()
def accumulate_centred(
    gram: OutMatrix, x: StridedMatrix, y: Vector, sigmas: Vector, centres: Vector, about: Vector
) -> None:
    """`accumulate` for the centred columns of x, after a constant if `gram` has room for one."""
    width = gram.shape[0]
    first = width - 1 - x.shape[1]
    # Vector loads that straddle two cache lines would cost a third of the speed.
    room = np.empty(width * _PANEL + 8)
    skip = first_aligned(room)
    block = room[skip : skip + width * _PANEL].reshape(width, _PANEL)
    for start in range(0, len(y), _PANEL):
        stop = min(start + _PANEL, len(y))
        for i in range(_PANEL):
            block[0, i] = 1.0
        fill_centred(block, x[start:stop], centres, first)
        complete_block(block, y[start:stop], sigmas[start:stop], about)
        accumulate(gram, block, stop - start)


@kernel()
def fill_centred_exactly(columns: OutCube, x: StridedMatrix, centres: Vector, first: int) -> None:
    """`fill_centred`, with the rounding errors in `columns[1]`."""
    for j in range(x.shape[1]):
        for i in range(x.shape[0]):
            columns[0, first + j, i], columns[1, first + j, i] = exact_sum(x[i, j], -centres[j])
