"""Cubic B-splines on even knots, and the banded triangles that they reduce to.

Line j of a band holds R[j, j:j+4] and then the response. Knots lie at t = 0, 1, ..., where
t = (x - low) * scale, and beyond the last ones the curve goes on as a straight line.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range, hypotenuse


@routine(inline=True)
def _interval(t: float, size: int) -> int:
    return int(min(t, size - 4.0)) if t > 0.0 else 0


@routine(FUSE, inline=True)
def _values(t: float) -> tuple[float, float, float, float]:
    """The four B-splines that reach a point t past the start of its interval."""
    u = min(max(t, 0.0), 1.0)
    v, beyond = 1.0 - u, 0.5 * (t - u)
    return (
        v * v * (v * (1 / 6) - beyond),
        2 / 3 + u * (u * (0.5 * u - 1.0) - beyond),
        2 / 3 + v * (v * (0.5 * v - 1.0) + beyond),
        u * u * (u * (1 / 6) + beyond),
    )


@kernel(FUSE | BORROW)
def fill(block: OutMatrix, x: Vector, low: float, scale: float, size: int) -> None:
    """Write the B-splines that are not zero into the block."""
    for i in range(len(x)):
        t = (x[i] - low) * scale
        j = _interval(t, size)
        block[j, i], block[j + 1, i], block[j + 2, i], block[j + 3, i] = _values(t - j)


@kernel(FUSE)
def add_up(sums: OutMatrix, x: Vector, low: float, scale: float, weights: Matrix) -> None:
    """Add B' weights, where B holds the B-splines at x, and `weights` has a line for each x."""
    for i in range(len(x)):
        t = (x[i] - low) * scale
        j = _interval(t, len(sums))
        for lag, value in enumerate(_values(t - j)):
            for k in range(sums.shape[1]):
                sums[j + lag, k] += value * weights[i, k]


@kernel(FUSE | BORROW)
def evaluate(out: OutVector, x: Vector, low: float, scale: float, heights: Vector) -> None:
    for i in range(len(x)):
        t = (x[i] - low) * scale
        j = _interval(t, len(heights))
        a, b, c, d = _values(t - j)
        out[i] = a * heights[j] + b * heights[j + 1] + c * heights[j + 2] + d * heights[j + 3]


@kernel(FUSE | BORROW)
def multiply(out: OutVector, band: Matrix, heights: Vector) -> None:
    """Add R @ heights."""
    for j in range(len(band)):
        for lag in range(min(4, len(band) - j)):
            out[j] += band[j, lag] * heights[j + lag]


@routine(FUSE | BORROW, inline=True)
def _quadratic(
    covariance: Matrix, j: int, row: tuple[float, float, float, float], count: int
) -> float:
    total = 0.0
    for a in range(count):
        inner = 0.5 * row[a] * covariance[j + a, 0]
        for b in range(a + 1, 4):
            inner += row[b] * covariance[j + a, b - a]
        total += row[a] * inner
    return 2.0 * total


@kernel(FUSE | BORROW)
def variance(out: OutVector, x: Vector, low: float, scale: float, covariance: Matrix) -> None:
    """Write the variance of the curve, given the band of the covariance of its heights."""
    for i in range(len(x)):
        t = (x[i] - low) * scale
        j = _interval(t, len(covariance))
        out[i] = _quadratic(covariance, j, _values(t - j), 4)


@kernel(FUSE | BORROW)
def leverage(band: Matrix, covariance: Matrix) -> float:
    """The trace of R C R': how many parameters the rows of R determine."""
    total = 0.0
    for j in range(len(band)):
        row = band[j, 0], band[j, 1], band[j, 2], band[j, 3]
        total += _quadratic(covariance, j, row, min(4, len(band) - j))
    return total


@routine(BORROW, inline=True)
def _clear(band: OutMatrix) -> None:
    for j in range(len(band)):
        band[j, 0] = band[j, 1] = band[j, 2] = band[j, 3] = band[j, 4] = 0.0


@routine(FUSE | BORROW)
def _rotate_in(band: OutMatrix, j: int, a: float, b: float, c: float, d: float, y: float) -> float:
    """Take in a row that starts at column j, and return its squared residual.

    Rows must come in order of j, so that nothing spills beyond the band.
    """
    for k in range(j, min(j + 4, len(band))):
        if a != 0.0:
            norm = hypotenuse(band[k, 0], a)
            cosine, sine = band[k, 0] / norm, a / norm
            band[k, 0] = norm
            band[k, 1], b = cosine * band[k, 1] + sine * b, cosine * b - sine * band[k, 1]
            band[k, 2], c = cosine * band[k, 2] + sine * c, cosine * c - sine * band[k, 2]
            band[k, 3], d = cosine * band[k, 3] + sine * d, cosine * d - sine * band[k, 3]
            band[k, 4], y = cosine * band[k, 4] + sine * y, cosine * y - sine * band[k, 4]
        a, b, c, d = b, c, d, 0.0
    return y * y


@kernel(FUSE)
def reduce(
    band: OutMatrix, x: Vector, y: Vector, sigmas: Vector, low: float, scale: float
) -> float:
    """Write the band of these rows over zeros, and return their residual sum."""
    size = len(band)
    ends = np.zeros(size, np.int64)
    for i in range(len(x)):
        ends[_interval((x[i] - low) * scale, size) + 1] += 1
    for j in range(1, size):
        ends[j] += ends[j - 1]
    block = np.empty((5, len(x) | 8))
    for i in range(len(x)):
        t = (x[i] - low) * scale
        j = _interval(t, size)
        place = ends[j]
        ends[j] += 1
        block[0, place], block[4, place] = t - j, y[i]
        block[1, place] = 1.0 / sigmas[i] if len(sigmas) else 1.0
    for i in range(len(x)):
        weight = block[1, i]
        a, b, c, d = _values(block[0, i])
        block[0, i], block[1, i], block[2, i] = weight * a, weight * b, weight * c
        block[3, i], block[4, i] = weight * d, weight * block[4, i]
    local = np.empty((5, 5))
    rss, start = 0.0, 0
    for j in range(size - 3):
        if ends[j] == start:
            continue
        _clear(local)
        absorb_range(local, block, start, ends[j])
        start = ends[j]
        for k in range(5):
            rss += _rotate_in(
                band, j, local[k, 0], local[k, 1], local[k, 2], local[k, 3], local[k, 4]
            )
    return rss


@kernel(FUSE | BORROW)
def merge(out: OutMatrix, first: Matrix, second: Matrix, weight: float) -> float:
    """Write the band of `first` and `weight * second`, and return the added residual sum."""
    _clear(out)
    rss = 0.0
    for j in range(len(out)):
        rss += _rotate_in(out, j, first[j, 0], first[j, 1], first[j, 2], first[j, 3], first[j, 4])
        a, b, c = weight * second[j, 0], weight * second[j, 1], weight * second[j, 2]
        rss += _rotate_in(out, j, a, b, c, weight * second[j, 3], weight * second[j, 4])
    return rss


@kernel()
def merged_terms(out: OutMatrix, first: Matrix, second: Matrix, log_strengths: Vector) -> None:
    """For each strength of `second`, write the merged log determinant and added residual sum."""
    merged = np.empty(first.shape)
    for i in range(len(log_strengths)):
        out[1, i] = merge(merged, first, second, math.exp(0.5 * log_strengths[i]))
        out[0, i] = 0.0
        for j in range(len(merged)):
            out[0, i] += math.log(merged[j, 0])


@kernel(FUSE | BORROW)
def invert(band: Matrix, covariance: OutMatrix, heights: OutVector) -> float:
    """Write, over zeros, the solution and the band of (R'R)^-1, by Takahashi's recurrence.

    Returns the condition of the columns, as `triangular.invert` does.
    """
    size = len(band)
    worst = 0.0
    for j in range(size - 1, -1, -1):
        if band[j, 0] == 0.0:
            return math.inf
        reach = min(4, size - j)
        value = band[j, 4]
        for k in range(1, reach):
            value -= band[j, k] * heights[j + k]
        heights[j] = value / band[j, 0]
        for offset in range(reach - 1, -1, -1):
            value = 0.0 if offset else 1.0 / band[j, 0]
            for k in range(1, reach):
                value -= band[j, k] * covariance[j + min(k, offset), abs(k - offset)]
            covariance[j, offset] = value / band[j, 0]
        length = 0.0
        for k in range(min(4, j + 1)):
            length += band[j - k, k] ** 2
        if not 0.0 < length * covariance[j, 0] < math.inf:
            return math.inf
        worst = max(worst, length * covariance[j, 0])
    return math.sqrt(worst)


@kernel(FUSE | BORROW)
def solve_normal(band: Matrix, values: OutVector) -> None:
    """Replace the values by (R'R)^-1 times them."""
    size = len(band)
    for j in range(size):
        for k in range(1, min(4, j + 1)):
            values[j] -= band[j - k, k] * values[j - k]
        values[j] /= band[j, 0]
    for j in range(size - 1, -1, -1):
        for k in range(1, min(4, size - j)):
            values[j] -= band[j, k] * values[j + k]
        values[j] /= band[j, 0]
