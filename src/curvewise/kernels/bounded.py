"""The damped least-squares step of a triangle, within bounds."""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.lanes import Index, Lanes, Mask, Variable, each, fold, sum_of, traced
from curvewise.kernels.loops import short_loops
from curvewise.kernels.simd import Simd, maximum, root, where

# A column this near the span of those before it, for its length, adds only rounding error.
_DEPENDENT = 1e-13
# The lines of the scratch array, and what a parameter can be in its first.
_STATUS, _TARGET, _GAP = range(3)
_FREE, _ON_BOUND, _HELD = 0.0, 1.0, 2.0


def _substitute(triangle: Lanes, count: Index, scratch: Lanes) -> Mask:
    """Solve for the free ones of the first `count` columns, or hold one that is dependent."""
    is_solved = Variable(True)
    for j in each(count):
        largest = fold(maximum, 0.0, (abs(triangle[k, j]) for k in each(j)))
        is_free = is_solved.value & (scratch[_STATUS, j] == _FREE)
        is_dependent = is_free & ~(triangle[j, j] > _DEPENDENT * largest)
        scratch[_STATUS, j] = where(is_dependent, _HELD, scratch[_STATUS, j])
        is_solved.value &= ~is_dependent
    for done in each(count):
        j = count - 1 - done
        later = sum_of(triangle[j, k] * scratch[_TARGET, k] for k in each(j + 1, count))
        value = (triangle[j, triangle.shape[0] - 1] - later) * (1.0 / triangle[j, j])
        scratch[_TARGET, j] = where(scratch[_STATUS, j] == _FREE, value, 0.0)
    return is_solved.value


_substitute_one = traced(_substitute, width=1)


def plain_step(
    triangle: Lanes, damping: Lanes, low: Lanes, high: Lanes, step: Lanes, scratch: Lanes
) -> tuple[Simd, Simd, Mask]:
    """`bounded_step`, for lanes that need only back substitution. The mask says which did."""
    size, is_plain, may_move = step.shape[0], Variable(True), Variable(True)
    fall, rest = Variable(0.0), Variable(triangle[size, size] * triangle[size, size])
    for j in each(size):
        moves, square = low[j] < high[j], triangle[j, size] * triangle[j, size]
        scratch[_STATUS, j] = where(moves, _FREE, _HELD)
        is_plain.value &= ~moves | (may_move.value & (damping[j] == 0.0))
        may_move.value &= moves
        fall.value += where(moves, square, 0.0)
        rest.value += where(moves, 0.0, square)
    is_plain.value &= _substitute(triangle, size, scratch)
    for j in each(size):
        step[j] = change = scratch[_TARGET, j]
        is_plain.value &= (low[j] <= change) & (change <= high[j])
    return fall.value, rest.value, is_plain.value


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
        solved = _substitute_one(triangle if plain else reduced, leading, scratch)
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


def measure_columns(triangle: Lanes, lengths: Lanes) -> Simd:
    """Write the lengths of the columns, and return the squared length of the response."""

    def square(j: Index) -> Simd:
        return sum_of(triangle[i, j] * triangle[i, j] for i in each(j + 1))

    for j in each(lengths.shape[0]):
        lengths[j] = root(square(j))
    return square(triangle.shape[0] - 1)


_measure_one = traced(measure_columns, width=1, result=float)


@kernel(FUSE | BORROW)
def column_lengths(triangle: Matrix, lengths: OutVector) -> float:
    """`measure_columns`, for one triangle."""
    return _measure_one(triangle, lengths)
