"""The damped least-squares step of a triangle, within bounds."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.loops import short_loops

# A column this near the span of those before it, for its length, adds only rounding error.
_DEPENDENT = 1e-13
# The lines of the scratch array, and what a parameter can be in its first.
_STATUS, _TARGET, _GAP = range(3)
_FREE, _ON_BOUND, _HELD = 0.0, 1.0, 2.0


@routine(FUSE | BORROW, inline=True)
def _substitute(triangle: Matrix, count: int, scratch: OutMatrix) -> bool:
    """Solve for the free ones of the first `count` columns, or hold one that is dependent."""
    short_loops()
    for j in range(count):
        if scratch[_STATUS, j] == _FREE:
            largest = 0.0
            for k in range(j):
                largest = max(largest, abs(triangle[k, j]))
            if not triangle[j, j] > _DEPENDENT * largest:
                scratch[_STATUS, j] = _HELD
                return False
    for j in range(count - 1, -1, -1):
        value = triangle[j, len(triangle) - 1]
        for k in range(np.uint64(j + 1), np.uint64(count)):
            value -= triangle[j, k] * scratch[_TARGET, k]
        scratch[_TARGET, j] = (
            value * (1.0 / triangle[j, j]) if scratch[_STATUS, j] == _FREE else 0.0
        )
    return True


@routine(FUSE | BORROW, inline=True)
def _reduce_free(
    triangle: Matrix,
    damping: Vector,
    step: Vector,
    scratch: Matrix,
    block: OutMatrix,
    reduced: OutMatrix,
) -> None:
    """The triangle of the free columns and their damping, for a change to `step`."""
    short_loops()
    size = len(step)
    for j in range(size + 1):
        for i in range(2 * size):
            block[j, i] = 0.0
        for i in range(size + 1):
            reduced[j, i] = 0.0
    for j in range(size):
        block[size, j] = scratch[_GAP, j]
        if scratch[_STATUS, j] == _FREE:
            for i in range(j + 1):
                block[j, i] = triangle[i, j]
            block[j, size + j], block[size, size + j] = damping[j], -damping[j] * step[j]
    absorb_range(reduced, block, 0, 2 * size)


@routine(FUSE | BORROW, inline=True)
def _release(
    triangle: Matrix, damping: Vector, low: Vector, step: Vector, scratch: OutMatrix
) -> bool:
    """Free a parameter that would gain by leaving its bound, if there is one."""
    for j in range(len(step)):
        if scratch[_STATUS, j] == _ON_BOUND:
            pull, rounding = -damping[j] * damping[j] * step[j], 0.0
            for i in range(j + 1):
                pull += triangle[i, j] * scratch[_GAP, i]
                rounding += _DEPENDENT * abs(triangle[i, j] * triangle[i, len(step)])
            if (pull if step[j] == low[j] else -pull) > rounding:
                scratch[_STATUS, j] = _FREE
                return True
    return False


@kernel(FUSE | BORROW)
def bounded_step(
    triangle: Matrix,
    damping: Vector,
    low: Vector,
    high: Vector,
    step: OutVector,
    scratch: OutMatrix,
    block: OutMatrix,
    reduced: OutMatrix,
) -> tuple[float, float]:
    """Minimise |R d - z|² + |damping d|² for low <= d <= high, where those limits admit zero.

    Returns the fall in the residual sum and what remains of it. For p columns, `scratch` is
    `(3, p)`, `block` is `(p + 1, 2 p)` and `reduced` is like the triangle.
    """
    short_loops()
    size = len(step)
    # A literal 0 would have the routines below compiled twice.
    leading, plain, fall, rest = size - size, True, 0.0, 0.0
    for j in range(size):
        step[j], scratch[_GAP, j] = 0.0, triangle[j, size]
        scratch[_STATUS, j] = _FREE if low[j] < high[j] else _HELD
        rest += triangle[j, size] * triangle[j, size]
        if low[j] < high[j]:
            plain &= leading == j and damping[j] == 0.0
            leading = j + 1
    was_blocked = False
    for _ in range(5 * size):
        if not plain:
            _reduce_free(triangle, damping, step, scratch, block, reduced)
        solved = _substitute(triangle if plain else reduced, leading, scratch)
        plain = False
        if not solved:
            continue
        share, blocked, limit = 1.0, -1, 0.0
        for j in range(leading):
            change = scratch[_TARGET, j]
            if not low[j] <= step[j] + change <= high[j]:
                bound = low[j] if change < 0.0 else high[j]
                if (bound - step[j]) / change <= share:
                    share, blocked, limit = (bound - step[j]) / change, j, bound
        for j in range(leading):
            step[j] += share * scratch[_TARGET, j]
        if blocked >= 0:
            step[blocked], scratch[_STATUS, blocked] = limit, _ON_BOUND
        fall = rest = 0.0
        for i in range(size):
            fitted = 0.0
            for j in range(np.uint64(i), np.uint64(leading)):
                fitted += triangle[i, j] * step[j]
            gap = scratch[_GAP, i] = triangle[i, size] - fitted
            fall += fitted * (triangle[i, size] + gap)
            rest += gap * gap
        was_blocked |= blocked >= 0
        if not was_blocked or (blocked < 0 and not _release(triangle, damping, low, step, scratch)):
            break
    return fall, rest + triangle[size, size] * triangle[size, size]


@kernel(FUSE | BORROW)
def column_lengths(triangle: Matrix, lengths: OutVector) -> float:
    """Write the lengths of the columns, and return the squared length of the response."""
    squares = 0.0
    for j in range(len(triangle)):
        squares = 0.0
        for i in range(j + 1):
            squares += triangle[i, j] * triangle[i, j]
        if j < len(lengths):
            lengths[j] = math.sqrt(squares)
    return squares
