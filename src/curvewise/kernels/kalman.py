"""The Kalman filter of a random walk plus AR(1) noise, for several lines of values at once."""

import math

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import FUSE, kernel


@kernel(FUSE)
def whiten(
    whitened: OutMatrix,
    state: OutMatrix,
    cov: OutMatrix,
    block: Matrix,
    x: Vector,
    drift: float,
    length: float,
) -> float:
    """Write the standardised innovations, and return the log determinant of their covariance.

    `state`, which starts at zero, and `cov` become those of the walk and the noise at the last x.
    """
    walk, both, noise, log_det = 0.0, 0.0, 1.0, 0.0
    for i in range(len(x)):
        gap = x[i] - x[max(i - 1, 0)]
        kept = math.exp(-gap / length)
        walk, both = walk + gap * drift, both * kept
        noise = noise * kept * kept - math.expm1(-2 * gap / length)
        variance = walk + 2 * both + noise
        to_walk, to_noise = (walk + both) / variance, (both + noise) / variance
        for j in range(len(block)):
            innovation = block[j, i] - state[0, j] - kept * state[1, j]
            state[0, j] += to_walk * innovation
            state[1, j] = kept * state[1, j] + to_noise * innovation
            whitened[j, i] = innovation / math.sqrt(variance)
        # The reading is exactly their sum, so one's error is minus the other's.
        walk = noise = max(walk * noise - both * both, 0.0) / variance
        both, log_det = -walk, log_det + math.log(variance)
    cov[0, 0], cov[0, 1], cov[1, 0], cov[1, 1] = walk, both, both, noise
    return log_det
