"""A smooth log variance, straight between knots, from squared residuals."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.gram import cholesky
from curvewise.kernels.triangular import invert

# Rows are pooled at this many points to each piece, so that later passes cost nothing per row.
FINENESS = 3
_LONGEST_STEP, _SHORTEST_STEP = 2.0, 1e-4


@kernel(FUSE)
def pool(sums: OutMatrix, places: Vector, squares: Vector, freedoms: Vector) -> None:
    """Share each row between the two points beside it. `places` count in points."""
    for i in range(len(places)):
        point = min(int(places[i]), sums.shape[1] - 2)
        after = places[i] - point
        for j, share in ((point, 1.0 - after), (point + 1, after)):
            sums[0, j] += share * squares[i]
            sums[1, j] += share * freedoms[i]


@routine(FUSE)
def _expand(system: OutMatrix, sums: Matrix, levels: Vector, precision: Matrix) -> float:
    """Write the Hessian and minus the gradient of -log(posterior), and return its value."""
    size = len(levels)
    system.fill(0.0)
    value = 0.0
    for point in range(sums.shape[1]):
        j = min(point // FINENESS, size - 2)
        after = point / FINENESS - j
        before = 1.0 - after
        level = before * levels[j] + after * levels[j + 1]
        seen, expected = 0.5 * sums[0, point] * math.exp(-level), 0.5 * sums[1, point]
        value += seen + expected * level
        system[j, j] += seen * before * before
        system[j, j + 1] += seen * before * after
        system[j + 1, j + 1] += seen * after * after
        system[j, size] += (seen - expected) * before
        system[j + 1, size] += (seen - expected) * after
    for j in range(size):
        pull = 0.0
        for k in range(max(j - 2, 0), min(j + 3, size)):
            pull += precision[j, k] * levels[k]
            system[j, k] += precision[j, k]
        system[j, size] -= pull
        value += 0.5 * pull * levels[j]
    return value


@kernel(FUSE)
def smooth(levels: OutVector, root: OutMatrix, sums: Matrix, precision: Matrix) -> float:
    """Move the levels to their mode, write a root of their covariance, and return log(evidence).

    The evidence lacks the determinant of the prior, whose `precision` has five diagonals.
    """
    size = len(levels)
    system, step = np.empty((size + 1, size + 1)), np.zeros(size)
    value = 0.0
    for _ in range(100):
        value = _expand(system, sums, levels, precision)
        cholesky(system)
        root.fill(0.0)
        invert(system, root, step)
        longest = 0.0
        for j in range(size):
            longest = max(longest, abs(step[j]))
        for j in range(size):
            levels[j] += step[j] * min(1.0, _LONGEST_STEP / longest)
        if not longest > _SHORTEST_STEP:
            break
    for j in range(size):
        value += math.log(system[j, j])
    return -value
