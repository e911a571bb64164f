"""A smooth log variance, straight between knots, from squared residuals."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.gram import cholesky
from curvewise.kernels.triangular import invert

# Rows are pooled at this many points to each piece, so that later passes cost nothing per row.
FINENESS = 4
# The variance allowed to the log variance's rise over the whole range: wide, but not endless.
_RISE = 400.0
_LONGEST_STEP, _SHORTEST_STEP = 2.0, 1e-4


@kernel(FUSE)
def pool(sums: OutMatrix, places: Vector, squares: Vector, freedoms: Vector) -> None:
    """Share each row between the two points beside it. `places` count in knots."""
    for i in range(len(places)):
        point = min(int(places[i] * FINENESS), sums.shape[1] - 2)
        after = places[i] * FINENESS - point
        for j, share in ((point, 1.0 - after), (point + 1, after)):
            sums[0, j] += share * squares[i]
            sums[1, j] += share * freedoms[i]


@routine(FUSE)
def _expand(system: OutMatrix, sums: Matrix, levels: Vector, stiffness: float) -> float:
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
    for j in range(size - 1):
        value += _penalise(system, levels, j, (-1.0, 1.0, 0.0), 2, (size - 1) / _RISE)
        if j:
            value += _penalise(system, levels, j - 1, (1.0, -2.0, 1.0), 3, stiffness)
    return value


@routine(FUSE)
def _penalise(
    system: OutMatrix,
    levels: Vector,
    first: int,
    stencil: tuple[float, float, float],
    width: int,
    strength: float,
) -> float:
    difference = 0.0
    for a in range(width):
        difference += stencil[a] * levels[first + a]
    for a in range(width):
        system[first + a, len(levels)] -= strength * stencil[a] * difference
        for b in range(a, width):
            system[first + a, first + b] += strength * stencil[a] * stencil[b]
    return 0.5 * strength * difference * difference


@kernel(FUSE)
def smooth(levels: OutVector, root: OutMatrix, sums: Matrix, stiffness: float) -> float:
    """Move the levels to their mode, write a root of their covariance, and return log(evidence).

    The evidence lacks the determinant of the prior.
    """
    size = len(levels)
    system, step = np.empty((size + 1, size + 1)), np.zeros(size)
    value = 0.0
    for _ in range(100):
        value = _expand(system, sums, levels, stiffness)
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


@kernel(FUSE)
def log_prior_volume(size: int, stiffness: float) -> float:
    """Minus the log normaliser of the prior, which is flat along the mean of the levels."""
    system = np.empty((size + 1, size + 1))
    _expand(system, np.zeros((2, 1)), np.zeros(size), stiffness)
    system[0, 0] += 1.0
    cholesky(system)
    volume = 0.0
    for j in range(size):
        volume -= math.log(system[j, j])
    return volume
