"""Newton steps for likelihoods that are not normal, as targets and sigmas for least squares."""

import math

from curvewise.kernels.arrays import OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.elementary import log
from curvewise.kernels.lanes import WIDTH, Lanes, fused, if_equal, if_less, load, spread, total

_TINY = 1e-150
# The degrees of freedom of the Student t that robust fits assume.
TAIL = 4.0
# A floor under its density, as a share of the peak, so that gross outliers have no pull at all.
_GROSS = 0.01
# The squared residual from which a row's information is in doubt.
_SUSPECT = 6.25
# The means of ψ' and ψ² for normal residuals, where ψ is the slope of -log(density).
MEAN_SLOPE, MEAN_SQUARE = 0.758245811770727, 0.630098357297288


@routine(inline=True)
def _half_deviance(count: Lanes, mu: Lanes, give: float) -> Lanes:
    ratio, gap = count / mu, mu - count
    # What rounding took from the ratio comes back, or large counts would lose their digits.
    filled = fused(count, log(ratio), gap) - fused(ratio, mu, 0.0 - count)
    return if_equal(count, 0.0, if_less(mu, 0.0, mu + mu * mu / (2.0 * give), mu), filled)


@kernel(FUSE)
def steer_counts(
    targets: OutVector, sigmas: OutVector, y: Vector, mean: Vector, give: float
) -> float:
    """Write the step for Poisson counts, and return the deviance with its wall at zero."""
    # An empty row's deviance is straight, so it gets a curvature too slight to matter.
    slight = 1e3 * give * len(y)
    for i in range(len(y)):
        count, mu = y[i], mean[i]
        variance = give if mu < 0.0 else slight + 10.0 * mu
        target = -give if mu < 0.0 else mu - variance
        share = mu / count
        targets[i] = mu + (count - mu) * share if count > 0.0 else target
        sigmas[i] = math.sqrt(mu * share if count > 0.0 else variance) + _TINY
    sums, whole = spread(0.0), len(y) - len(y) % WIDTH
    for i in range(0, whole, WIDTH):
        sums = sums + _half_deviance(load(y, i), load(mean, i), give)
    for i in range(whole, len(y)):
        sums = sums + _half_deviance(spread(y[i]), spread(mean[i]), give) / float(WIDTH)
    return 2.0 * total(sums)


@routine(FUSE, inline=True)
def _student(squared: float) -> tuple[float, float, float]:
    """For a residual z: the density, the weight ψ(z)/z, and the slope ψ'(z) over that weight."""
    ratio = TAIL / (TAIL + squared)
    density = ratio * ratio * math.sqrt(ratio)
    belief, weight = density / (density + _GROSS), ratio * (TAIL + 1.0) / TAIL
    bend = 2.0 * ratio - 1.0 - (TAIL + 1.0) * (1.0 - ratio) * (1.0 - belief)
    return (density + _GROSS) / (1.0 + _GROSS), weight * belief, bend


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
        density, weight, bend = _student((gap / (scale * sigmas[i])) ** 2)
        misfit -= math.log(density)
        # The true curvature is negative in the tails.
        bend = max(bend, 0.05)
        targets[i] = mean[i] + gap / bend
        sigmas[i] *= math.sqrt(MEAN_SLOPE / (weight * bend))
    return 2.0 * misfit * scale * scale / MEAN_SLOPE


@kernel(FUSE)
def restate_student(
    targets: OutVector, sigmas: OutVector, y: Vector, mean: Vector, scale: float
) -> tuple[float, float, float]:
    """Write rows with the same gradient, in which only outliers lose weight.

    Returns the sums of those weights, of ψ', and of ψ².
    """
    count = slope = pull = 0.0
    for i in range(len(y)):
        gap = y[i] - mean[i]
        squared = min((gap / (scale * sigmas[i])) ** 2, 1e100)
        _, weight, bend = _student(squared)
        discount = math.sqrt(1.0 + (squared / _SUSPECT) ** 2)
        targets[i] = mean[i] + gap * discount * weight / MEAN_SLOPE
        sigmas[i] *= math.sqrt(discount)
        count += 1.0 / discount
        slope += weight * bend
        pull += weight * weight * squared
    return count, slope, pull
