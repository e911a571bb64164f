"""Checks a matrix that should be symmetric, in the pass that copies it."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix
from curvewise.kernels.compiling import REORDER, kernel

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@kernel(REORDER)
def copy_upper(out: OutMatrix, matrix: Matrix) -> bool:
    """Write the upper half, and say if the lower is its mirror image and all are finite.

    Reading down columns is slow, so the matrix and its transpose are compared by what they make
    of one irregular vector. The diagonal, which must be positive, sets the units.
    """
    size = len(matrix)
    units, probe, gaps = np.empty(size), np.empty(size), np.zeros(size)
    for i in range(size):
        units[i] = 1.0 / math.sqrt(matrix[i, i])
        probe[i] = units[i] * (1.0 + i * _GOLDEN_RATIO % 1.0)
    for i in range(size):
        along, weight = 0.0, probe[i]
        for j in range(size):
            along += matrix[i, j] * probe[j]
            gaps[j] -= matrix[i, j] * weight
        gaps[i] += along
        for j in range(np.uint64(i), np.uint64(size)):
            out[i, j] = matrix[i, j]
    is_sound = True
    for i in range(size):
        is_sound &= abs(gaps[i]) * units[i] <= 1e-6 * math.sqrt(size)
    return is_sound
