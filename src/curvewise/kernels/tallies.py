"""A formula's fit to each of many curves of Poisson counts, without returning to Python."""

import math

import numpy as np

from curvewise.kernels.appraisal import SUSPECT
from curvewise.kernels.arrays import (
    Cube,
    IntMatrix,
    IntVector,
    Matrix,
    OutMatrix,
    OutVector,
    Vector,
)
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.stacks import find_whole
from curvewise.kernels.steering import COUNTS, descend
from curvewise.kernels.tape import evaluate
from curvewise.kernels.triangular import invert

# Columns that depend on each other more than this need a careful look at their rank.
_DEPENDENCE = 1e6
# As shares of the wall's give: the mean under which a row is empty, and the least that counts.
_EMPTY, _FLOOR = 50.0, 1e-6


@kernel(FUSE)
def fit_counts(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    x: Cube,
    y: Matrix,
    lower: Vector,
    upper: Vector,
    iterations: int,
    tolerance: float,
    give: float,
    points: OutMatrix,
    errors: OutMatrix,
    deviances: OutVector,
    counts: OutVector,
) -> None:
    """Move each point to its optimum, but leave the deviance alone where that is not plain.

    x has a line for each curve, or one for all. The rows of a curve share `give` between them.
    """
    size, n = points.shape[1], y.shape[1]
    kept, own_x, own_y = np.empty(n, np.int64), np.empty((n, x.shape[2])), np.empty(n)
    low, high, none = lower.copy(), upper.copy(), np.empty(0)
    memory, room = np.zeros(layout[2]), np.empty((size + 1) * n)
    tape = code, outputs, layout, constants
    for job in range(len(points)):
        places, point = x[job * (len(x) > 1)], points[job]
        counts[job] = count = find_whole(kept, places, y[job], none)
        is_usable = count > size
        for i in range(count):
            own_y[i] = value = y[job, kept[i]]
            is_usable &= value >= 0.0 and value == np.rint(value)
            for column in range(x.shape[2]):
                own_x[i, column] = places[kept[i], column]
        for j in range(size):
            is_usable &= math.isfinite(point[j])
            if lower[j] == upper[j]:
                low[j] = high[j] = point[j]
        if not is_usable:
            continue
        rows = own_x[:count], own_y[:count], none, none
        deviance, converged = descend(
            *tape, COUNTS, give / count, *rows, low, high, iterations, tolerance, point
        )
        curve = room[: (size + 1) * count].reshape(1, size + 1, count)
        evaluate(*tape, memory, own_x[:count], points[job : job + 1], curve)
        is_plain = _appraise(curve[0], own_y, point, low, high, give / count, errors[job])
        if converged and is_plain:
            deviances[job] = deviance


@routine(FUSE)
def _appraise(
    curve: Matrix,
    y: Vector,
    point: Vector,
    low: Vector,
    high: Vector,
    give: float,
    errors: OutVector,
) -> bool:
    """Write the errors from the Fisher information, given the mean and then its slopes.

    Says whether they can be believed, which they cannot if empty rows pin down a parameter.
    """
    count, free, size = curve.shape[1], np.empty(len(point), np.int64), 0
    for j in range(len(point)):
        errors[j], free[size] = 0.0, j
        size += low[j] < high[j]
    weights, block = np.empty(count), np.zeros((size + 1, count))
    for i in range(count):
        if not curve[0, i] >= (_FLOOR * give if y[i] else 0.0):
            return False
        weights[i] = 1.0 / math.sqrt(max(curve[0, i], _FLOOR * give))
    for j in range(size):
        for i in range(count):
            block[j, i] = curve[1 + free[j], i] * weights[i]
    triangle, root = np.zeros((size + 1, size + 1)), np.zeros((size, size))
    absorb_range(triangle, block, 0, count)
    if not invert(triangle, root, np.empty(size)) < _DEPENDENCE:
        return False
    pinned = 0.0
    for i in range(count):
        if y[i] == 0.0 and curve[0, i] < _EMPTY * give:
            for k in range(size):
                along = 0.0
                for j in range(k + 1):
                    along += root[j, k] * curve[1 + free[j], i]
                pinned += (along * weights[i]) ** 2
    for j in range(size):
        variance = 0.0
        for k in range(j, size):
            variance += root[j, k] ** 2
        errors[free[j]] = math.sqrt(variance)
        if not errors[free[j]] < SUSPECT * abs(point[free[j]]):
            return False
    return pinned < 0.5
