"""The lasso by active sets: minimise |z - A w|²/2 + lam Σ|w|.

With the signs s of the nonzero coefficients known, the problem is linear. It is solved through a
QR factor of their columns, so strongly dependent columns cost neither digits nor iterations.
`basis[i]` is column i of Q and `factor[i]` is column i of R. The lines of `state` hold, for each
active column, its sign, its coefficient, Q'z, and R^-T s.
"""

import math

import numpy as np

from curvewise.kernels.arrays import (
    EPSILON,
    Matrix,
    OutIntVector,
    OutMatrix,
    OutVector,
    StridedMatrix,
    Vector,
)
from curvewise.kernels.compiling import REORDER, kernel, routine

SIGN, WEIGHT, ALONG, PULL = range(4)
# The duality gap, as a share of the objective, at which the solution is accepted.
GAP = 1e-12
_ROUNDING = 32 * EPSILON


@kernel()
def mark_telling(tells: OutIntVector, rows: StridedMatrix) -> None:
    """Mark the rows that hold more than rounding error in some column."""
    largest = np.zeros(rows.shape[1])
    for i in range(len(rows)):
        for j in range(len(largest)):
            largest[j] = max(largest[j], abs(rows[i, j]))
    for i in range(len(rows)):
        for j in range(len(largest)):
            if abs(rows[i, j]) > EPSILON * largest[j]:
                tells[i] = 1
                break


@kernel(REORDER)
def centre(lines: OutMatrix, first: Vector, levels: OutVector) -> None:
    """Take from each line its part along `first`, and write the multiples that were taken."""
    squares = _dot(first, first)
    for j in range(len(lines)):
        level = levels[j] = _dot(lines[j], first) / squares
        for k in range(len(first)):
            lines[j, k] -= level * first[k]


@kernel(REORDER)
def measure(columns: Matrix, target: Vector, lengths: OutVector, bounds: OutVector) -> None:
    """Write the columns' lengths, and their `bounds` for an anchor that is the target."""
    for j in range(len(columns)):
        lengths[j] = math.sqrt(_dot(columns[j], columns[j]))
        bounds[j] = abs(_dot(columns[j], target))


@kernel(REORDER)
def advance(
    columns: Matrix,
    lengths: Vector,
    target: Vector,
    lam: float,
    basis: OutMatrix,
    factor: OutMatrix,
    state: OutMatrix,
    active: OutIntVector,
    bounds: OutVector,
    anchor: OutVector,
    count: int,
    budget: int,
) -> tuple[int, float]:
    """Improve the `count` active columns; return their new number and the relative duality gap.

    The gap is infinite if `budget` columns were added and more are wanted. `bounds` limit the
    columns' products with `anchor`, the residual as it last was.
    """
    residual, excess = np.empty(len(target)), np.empty(len(columns))
    slack = _ROUNDING * math.sqrt(_dot(target, target))
    count = _settle(target, lam, basis, factor, state, active, count, residual, np.int64(0))
    before = math.inf
    while True:
        _carry_over(bounds, lengths, anchor, residual)
        penalty = worst = 0.0
        for i in range(count):
            bounds[active[i]] = lam
            penalty += lam * abs(state[WEIGHT, i])
        for j in range(len(columns)):
            if bounds[j] > lam:
                bounds[j] = abs(_dot(columns[j], residual))
            pull = bounds[j] - slack * lengths[j]
            # The tilt settles ties between equal columns whatever their rounding errors.
            excess[j] = pull * (1 - 1e-12 * j) if pull > lam else 0.0
            worst = max(worst, excess[j])
        if worst == 0.0:
            return count, 0.0
        # The residual, shrunk by this share, is feasible for the dual problem.
        shrink, misfit = max(1 - lam / worst, 0.0), 0.5 * _dot(residual, residual)
        gap = shrink * (shrink * misfit + penalty) / (misfit + penalty)
        if gap <= GAP or not misfit + penalty < before:
            return count, gap
        before = misfit + penalty
        for _ in range(len(columns)):
            j = _take_largest(excess)
            if j < 0:
                break
            pull = _dot(columns[j], residual)
            if abs(pull) - slack * lengths[j] > lam:
                if budget == 0:
                    return count, math.inf
                budget -= 1
                _append(columns[j], lengths[j], target, basis, factor, state, count)
                active[count], state[SIGN, count] = j, 1.0 if pull > 0 else -1.0
                count = _settle(
                    target, lam, basis, factor, state, active, count + 1, residual, count
                )


@routine(REORDER, inline=True)
def _dot(one: Vector, other: Vector) -> float:
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@routine(REORDER)
def _carry_over(bounds: OutVector, lengths: Vector, anchor: OutVector, residual: Vector) -> None:
    """Make the bounds hold for a new residual, which spares most columns a product with it.

    The residual is a multiple of the anchor, and a rest that can add only its own length.
    """
    squares = _dot(anchor, anchor)
    multiple, rest = _dot(anchor, residual) / squares if squares > 0.0 else 0.0, 0.0
    for k in range(len(anchor)):
        rest += (residual[k] - multiple * anchor[k]) ** 2
        anchor[k] = residual[k]
    for j in range(len(bounds)):
        bounds[j] = abs(multiple) * bounds[j] + math.sqrt(rest) * lengths[j]


@routine()
def _take_largest(values: OutVector) -> int:
    """The position of the largest positive value, which becomes zero; -1 if there is none."""
    best, largest = -1, 0.0
    for j in range(len(values)):
        if values[j] > largest:
            best, largest = j, values[j]
    if best >= 0:
        values[best] = 0.0
    return best


@routine(REORDER)
def _append(
    column: Vector,
    length: float,
    target: Vector,
    basis: OutMatrix,
    factor: OutMatrix,
    state: OutMatrix,
    count: int,
) -> None:
    """Extend the factor by Gram-Schmidt, repeated if it cancels much of the column.

    A column that the others span gets a tiny pivot, which sends the next step along the
    direction that changes no fitted value, until some coefficient reaches zero.
    """
    rest, line = basis[count], factor[count]
    for k in range(len(rest)):
        rest[k] = column[k]
    for i in range(count):
        line[i] = 0.0
    norm = length
    for _ in range(2):
        for i in range(count):
            along = _dot(basis[i], rest)
            line[i] += along
            for k in range(len(rest)):
                rest[k] -= along * basis[i, k]
        norm = math.sqrt(_dot(rest, rest))
        if norm > 0.25 * length:
            break
    is_new = norm > EPSILON * length and count < len(rest)
    line[count], scale = (norm, 1 / norm) if is_new else (EPSILON * length, 0.0)
    for k in range(len(rest)):
        rest[k] *= scale
    state[WEIGHT, count], state[ALONG, count] = 0.0, _dot(rest, target)


@routine(REORDER)
def _settle(
    target: Vector,
    lam: float,
    basis: OutMatrix,
    factor: OutMatrix,
    state: OutMatrix,
    active: OutIntVector,
    count: int,
    residual: OutVector,
    known: int | np.int64,
) -> int:
    """Move to the solution for the active signs, dropping each coefficient that reaches zero.

    The state and the residual already account for the first `known` columns at this penalty.
    """
    goal = np.empty(count)
    while True:
        for i in range(known, count):
            earlier = _dot(factor[i, :i], state[PULL, :i])
            state[PULL, i] = (state[SIGN, i] - earlier) / factor[i, i]
        for i in range(count):
            goal[i] = state[ALONG, i] - lam * state[PULL, i]
        share, leaving = 1.0, -1
        for i in range(count - 1, -1, -1):
            value = goal[i] = goal[i] / factor[i, i]
            for k in range(i):
                goal[k] -= value * factor[i, k]
            if value * state[SIGN, i] <= 0.0:
                weight = abs(state[WEIGHT, i])
                reached = weight / (weight + abs(value)) if weight else 0.0
                if reached <= share:
                    share, leaving = reached, i
        if leaving < 0 and count == len(basis):  # Only rounding can leave too many columns.
            share, leaving = 0.0, count - 1
        for i in range(count):
            state[WEIGHT, i] = (1 - share) * state[WEIGHT, i] + share * goal[i]
        if leaving < 0:
            break
        count, known = count - 1, 0
        _remove(leaving, basis, factor, state, active, count)
    if known == 0:
        for k in range(len(target)):
            residual[k] = target[k]
    for i in range(known, count):
        fitted = state[ALONG, i] - lam * state[PULL, i]
        for k in range(len(target)):
            residual[k] -= fitted * basis[i, k]
    return count


@routine(REORDER)
def _remove(
    leaving: int,
    basis: OutMatrix,
    factor: OutMatrix,
    state: OutMatrix,
    active: OutIntVector,
    count: int,
) -> None:
    """Close the gap that a column leaves, by Givens rotations. `count` columns remain."""
    for i in range(leaving, count):
        active[i] = active[i + 1]
        state[SIGN, i], state[WEIGHT, i] = state[SIGN, i + 1], state[WEIGHT, i + 1]
        for k in range(i + 2):
            factor[i, k] = factor[i + 1, k]
    for i in range(leaving, count):
        norm = math.hypot(factor[i, i], factor[i, i + 1])
        cosine, sine = factor[i, i] / norm, factor[i, i + 1] / norm
        for k in range(i, count):
            one, two = factor[k, i], factor[k, i + 1]
            factor[k, i], factor[k, i + 1] = cosine * one + sine * two, cosine * two - sine * one
        for k in range(basis.shape[1]):
            one, two = basis[i, k], basis[i + 1, k]
            basis[i, k], basis[i + 1, k] = cosine * one + sine * two, cosine * two - sine * one
        one, two = state[ALONG, i], state[ALONG, i + 1]
        state[ALONG, i], state[ALONG, i + 1] = cosine * one + sine * two, cosine * two - sine * one
