"""Newton steps for likelihoods that are not normal, as targets and sigmas for least squares."""

import math

from curvewise.kernels.arrays import OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel

# The degrees of freedom of the Student t that robust fits assume.
TAIL = 4.0
# For normal residuals z, with w = (TAIL + 1)/(TAIL + z²): the means of (w z)' and (w z)².
MEAN_SLOPE, MEAN_SQUARE = 0.786307707119455, 0.667788415251702


@kernel(FUSE)
def steer_counts(
    targets: OutVector, sigmas: OutVector, y: Vector, mean: Vector, give: float
) -> float:
    """Write the step for Poisson counts, and return the deviance with its wall at zero."""
    # An empty row's deviance is straight, so it gets a curvature too slight to matter.
    slight = 1e3 * give * len(y) + 1e3 * give
    half = 0.0
    for i in range(len(y)):
        count, mu = y[i], mean[i]
        if count > 0.0:
            gap = count - mu
            ratio = math.log1p(gap / mu) if abs(gap) < 0.5 * mu else math.log(count / mu)
            half += count * ratio - gap if mu > 0.0 else math.inf
            targets[i], sigmas[i] = mu + gap * (mu / count), abs(mu) / math.sqrt(count)
        elif mu < 0.0:
            half += mu + 0.5 * mu * mu / give
            targets[i], sigmas[i] = -give, math.sqrt(give)
        else:
            half += mu
            targets[i], sigmas[i] = mu - slight - 10.0 * mu, math.sqrt(slight + 10.0 * mu)
    return 2.0 * half


@kernel(FUSE)
def steer_student(
    targets: OutVector, sigmas: OutVector, y: Vector, mean: Vector, scale: float
) -> float:
    """Write the step for Student's t over the given `sigmas`, and return the misfit.

    Both are scaled to match those of least squares, on average, for normal residuals.
    """
    misfit = 0.0
    for i in range(len(y)):
        gap = y[i] - mean[i]
        squared = (gap / (scale * sigmas[i])) ** 2
        misfit += math.log1p(squared / TAIL)
        # The curvature over the weight, which would turn negative in the tails.
        bend = max((TAIL - squared) / (TAIL + squared), 0.05)
        targets[i] = mean[i] + gap / bend
        sigmas[i] *= math.sqrt(MEAN_SLOPE * (TAIL + squared) / ((TAIL + 1.0) * bend))
    return misfit * (TAIL + 1.0) * scale * scale / MEAN_SLOPE
