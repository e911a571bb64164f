"""The evidence of a penalised fit that has been made diagonal."""

import math

import numpy as np

from curvewise.kernels.arrays import OutMatrix, Vector
from curvewise.kernels.compiling import FUSE, kernel


@kernel(FUSE)
def terms(
    out: OutMatrix, singular: Vector, along: Vector, rest: float, log_strengths: Vector
) -> None:
    """For each strength, write the Occam factor and the penalised residual sum."""
    for i in range(len(log_strengths)):
        weakness = math.exp(-log_strengths[i])
        # The product of the factors 1 + gain, less one: a logarithm of each would cost far more.
        excess, logarithm, misfit = 0.0, 0.0, rest
        for j in range(len(singular)):
            gain = weakness * singular[j] * singular[j]
            misfit += along[j] * along[j] / (1.0 + gain)
            excess += gain * (1.0 + excess)
            if excess > 1e100:
                excess, logarithm = 0.0, logarithm + math.log(excess)
        out[0, i], out[1, i] = 0.5 * (logarithm + np.log1p(excess)), misfit
