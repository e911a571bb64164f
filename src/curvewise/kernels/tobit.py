"""The scores, weights, deviance and best scale of normal rows, of which some are only limits.

See `likelihoods.censored`. `gaps` are standardised residuals, and `sides` are 0 where measured.
"""

import math

from curvewise.kernels.arrays import Matrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel, routine

# Below this z, Φ would soon underflow, and Laplace's continued fraction is exact in a few terms.
_FAR = -25.0


@routine(FUSE | BORROW)
def _hazard(z: float) -> tuple[float, float]:
    """λ = φ(z)/Φ(z), and the weight λ(λ + z)."""
    if z < _FAR:
        excess = 0.0
        for k in range(8, 0, -1):
            excess = k / (excess - z)
        return excess - z, (excess - z) * excess
    hazard = math.sqrt(2 / math.pi) * math.exp(-0.5 * z * z) / math.erfc(-z * math.sqrt(0.5))
    return hazard, hazard * (hazard + z)


@kernel(FUSE | BORROW)
def differentiate(scores: OutVector, weights: OutVector, gaps: Vector, sides: Vector) -> None:
    for i in range(len(gaps)):
        scores[i], weights[i] = gaps[i], 1.0
        if sides[i]:
            hazard, weights[i] = _hazard(-sides[i] * gaps[i])
            scores[i] = sides[i] * hazard


@kernel(FUSE | BORROW)
def deviances(terms: OutVector, gaps: Vector, sides: Vector) -> None:
    """The square of a measured row's gap, and -2 log Φ(z) of a limit."""
    for i in range(len(gaps)):
        z = -sides[i] * gaps[i]
        terms[i] = gaps[i] * gaps[i]
        if z < _FAR:
            terms[i] += math.log(2 * math.pi) + 2 * math.log(_hazard(z)[0])
        elif sides[i]:
            tail = 0.5 * math.erfc(abs(z) * math.sqrt(0.5))
            terms[i] = -2 * (math.log1p(-tail) if z > 0 else math.log(tail))


@kernel(FUSE | BORROW)
def best_scales(scales: OutVector, gaps: Matrix, sides: Matrix) -> None:
    """For each line the most likely factor on the sigmas, by Newton's method on its reciprocal."""
    for line in range(len(gaps)):
        precision = 1.0
        for _ in range(50):
            measured = slope = offset = 0.0
            for i in range(gaps.shape[1]):
                if sides[line, i]:
                    z = -sides[line, i] * gaps[line, i] * precision
                    hazard, weight = _hazard(z)
                    slope, offset = slope + weight * z * z, offset + (weight * z + hazard) * z
                else:
                    measured, slope = measured + 1, slope + (gaps[line, i] * precision) ** 2
            # The factor t that solves measured/t + offset - slope t = 0, where only 1/t is exact.
            factor = (offset + math.sqrt(offset**2 + 4 * slope * measured)) / (2 * slope)
            precision *= factor
            # The error that remains is about the square of this.
            if not abs(factor - 1) > 1e-5:
                break
        scales[line] = 1 / precision
