"""Checks a matrix that should be symmetric, in the pass that copies it."""

import math

from curvewise.kernels.arrays import OutMatrix, StridedMatrix, Vector
from curvewise.kernels.compiling import FUSE, kernel

_TILE = 32


@kernel(FUSE)
def copy_upper(out: OutMatrix, matrix: StridedMatrix, deviations: Vector) -> bool:
    """Write the upper half of the matrix's symmetric part, and say if the rest is mere rounding.

    The `deviations` are the roots of its diagonal. A number that is not finite also says no.
    """
    size, is_sound = len(deviations), True
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            for i in range(top, min(top + _TILE, size)):
                for j in range(max(left, i), min(left + _TILE, size)):
                    above, below = matrix[i, j], matrix[j, i]
                    out[i, j] = 0.5 * (above + below)
                    is_sound &= (
                        abs(above - below) <= 1e-6 * deviations[i] * deviations[j] < math.inf
                    )
    return is_sound
