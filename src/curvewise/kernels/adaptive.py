"""Learns a separate prior variance for each of a row of quantities, by the evidence.

The quantities are the first or second differences (`order`) of a spline's heights, whose `lines`
are a band; or, for order 0, the coefficients of a dense triangle. Their log variances, the
`levels`, are in units of the noise's variance, and follow a random walk from one to the next.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine
from curvewise.kernels.simd import WIDTH, Simd, fused, load, store

# The information on a level is about this times the share of its quantity that data determine.
_INFORMATION = 0.375
_MOST_STEPS = 15
# A squared step, in standard errors of the levels, that is too small to matter.
_SETTLED = 0.02
_MOMENTUM = 0.5
_SCAN_STEP = 3.0
_TINY = 1e-9


@kernel(FUSE | BORROW)
def band_products(products: OutMatrix, band: Matrix) -> None:
    """Add the band of R'R, and R'z beside it, to `products`, which has three lines to spare."""
    for j in range(len(band)):
        for a in range(4):
            products[j + a, 4] += band[j, a] * band[j, 4]
            for b in range(a, 4):
                products[j + a, b - a] += band[j, a] * band[j, b]


@routine(FUSE)
def _assess_band(
    band: Matrix, products: Matrix, order: int, strengths: Vector, found: OutMatrix
) -> tuple[float, float]:
    """By LDL' and Takahashi's recurrence, whose moving corners stay in registers."""
    size, count = len(band), len(strengths)
    s1, s2 = -float(order), order - 1.0
    factor = np.empty((size, 5))
    a00 = a01 = a02 = a11 = a12 = a22 = b0 = b1 = b2 = log_det = 0.0
    product = 1.0
    for j in range(size):
        w = strengths[j] if j < count else 0.0
        pivot = a00 + (products[j, 0] + w)
        if not pivot > 0.0:
            return math.inf, math.inf
        r1, r2 = a01 + (products[j, 1] + w * s1), a02 + (products[j, 2] + w * s2)
        r3, b = products[j, 3], b0 + products[j, 4]
        inverse = 1.0 / pivot
        l1, l2, l3 = r1 * inverse, r2 * inverse, r3 * inverse
        factor[j, 0], factor[j, 1], factor[j, 2], factor[j, 3] = inverse, l1, l2, l3
        factor[j, 4] = b * inverse
        a00, a01 = a11 + w * s1 * s1 - l1 * r1, a12 + w * s1 * s2 - l1 * r2
        a02, a11 = -l1 * r3, a22 + w * s2 * s2 - l2 * r2
        a12, a22 = -l2 * r3, -l3 * r3
        b0, b1, b2 = b1 - l1 * b, b2 - l2 * b, -l3 * b
        product *= pivot / w if j < count else pivot
        if j % 4 == 3 or j == size - 1:
            log_det, product = log_det + math.log(product), 1.0
    c11 = c12 = c13 = c22 = c23 = c33 = u1 = u2 = u3 = misfit = 0.0
    for j in range(size - 1, -1, -1):
        l1, l2, l3 = factor[j, 1], factor[j, 2], factor[j, 3]
        u0 = factor[j, 4] - l3 * u3 - l2 * u2 - l1 * u1
        gap = band[j, 0] * u0 + band[j, 1] * u1 + band[j, 2] * u2 + band[j, 3] * u3 - band[j, 4]
        misfit += gap * gap
        if j < count:
            # In terms of the later heights, so that the large variance of the level cancels early.
            t1, t2, t3 = s1 - l1, s2 - l2, -l3
            variance = factor[j, 0] + t1 * (t1 * c11 + 2 * (t2 * c12 + t3 * c13))
            variance += t2 * (t2 * c22 + 2 * t3 * c23) + t3 * t3 * c33
            found[0, j] = max(1.0 - strengths[j] * variance, 0.0)
            found[1, j] = strengths[j] * (u0 + s1 * u1 + s2 * u2) ** 2
            misfit += found[1, j]
        c01 = -(l3 * c13 + l2 * c12 + l1 * c11)
        c02 = -(l3 * c23 + l2 * c22 + l1 * c12)
        c03 = -(l3 * c33 + l2 * c23 + l1 * c13)
        c00 = factor[j, 0] - l3 * c03 - l2 * c02 - l1 * c01
        c11, c12, c13, c22, c23, c33 = c00, c01, c02, c11, c12, c22
        u1, u2, u3 = u0, u1, u2
    return 0.5 * log_det, misfit


@routine(FUSE | BORROW, inline=True)
def _eliminate(out: OutMatrix, j: int, place: int, first: int, shares: Vector, lanes: Simd) -> None:
    """Write lanes at a place in line j, after adding shares of the lines from `first` to it."""
    width = out.shape[1]
    for k in range(first, j):
        lanes = fused(shares[k], load(out, k * width + place), lanes)
    store(out, j * width + place, lanes)


@routine(REORDER)
def _assess_dense(
    lines: Matrix, products: Matrix, strengths: Vector, found: OutMatrix
) -> tuple[float, float]:
    """By LDL', with `upper` for DL' and `lower` for L^-1. Lines of `products` are whole lanes."""
    size, width = len(strengths), products.shape[1]
    room = np.zeros((2 * size + 4, width))
    upper, lower = room[:size], room[size : 2 * size]
    inverses, shares, variances, coefficients = room[-4], room[-3], room[-2], room[-1]
    for j in range(size):
        lower[j, j] = 1.0
    occam, misfit, product = 0.0, 0.0, 1.0
    for j in range(size):
        for k in range(np.uint64(j)):
            shares[k] = -upper[k, j] * inverses[k]
        for place in range(j - j % WIDTH, width, WIDTH):
            _eliminate(upper, j, place, 0, shares, load(products, j * width + place))
        pivot = upper[j, j] + strengths[j]
        if not pivot > 0.0:
            return math.inf, math.inf
        inverses[j] = 1.0 / pivot
        for place in range(0, j + 1, WIDTH):
            _eliminate(lower, j, place, place, shares, load(lower, j * width + place))
            line = load(lower, j * width + place)
            store(variances, place, fused(line * inverses[j], line, load(variances, place)))
        product *= pivot / strengths[j]
        if j % 8 == 7 or j == size - 1:
            occam, product = occam + 0.5 * math.log(product), 1.0
    for j in range(size - 1, -1, -1):
        later = gap = 0.0
        for k in range(np.uint64(j + 1), np.uint64(size)):
            later += upper[j, k] * coefficients[k]
            gap += lines[j, k] * coefficients[k]
        coefficients[j] = (upper[j, size] - later) * inverses[j]
        gap += lines[j, j] * coefficients[j] - lines[j, size]
        found[0, j] = max(1.0 - strengths[j] * variances[j], 0.0)
        found[1, j] = strengths[j] * coefficients[j] ** 2
        misfit += gap * gap + found[1, j]
    return occam, misfit


@kernel()
def _assess(
    lines: Matrix, products: Matrix, order: int, levels: Vector, found: OutMatrix
) -> tuple[float, float, float]:
    """The Occam factor, the penalised residual sum, and how many quantities are determined.

    Writes how far the data determine each one (0 to 1), and its square over its prior variance.
    The Occam factor includes a hyperprior that vanishes where none is determined.
    """
    strengths = np.empty(len(levels))
    for j in range(len(levels)):
        is_steady = j > 0 and levels[j] == levels[j - 1]
        strengths[j] = strengths[j - 1] if is_steady else math.exp(-levels[j])
    if order:
        occam, misfit = _assess_band(lines, products, order, strengths, found)
    else:
        occam, misfit = _assess_dense(lines, products, strengths, found)
    determined = _TINY
    for j in range(len(levels)):
        determined += found[0, j]
    return occam + 0.5 * math.log1p(1 / determined), misfit, determined


@routine(FUSE | BORROW)
def _smooth(information: OutVector, pulls: OutVector, variance: float) -> None:
    """Replace `pulls` by the likeliest random walk, seen as pulls / information."""
    for j in range(1, len(pulls)):
        kept = 1.0 / (1.0 + variance * information[j - 1])
        information[j] += kept * information[j - 1]
        pulls[j] += kept * pulls[j - 1]
    pulls[-1] /= information[-1]
    for j in range(len(pulls) - 2, -1, -1):
        pulls[j] = (variance * pulls[j] + pulls[j + 1]) * (1.0 / (1.0 + variance * information[j]))


@routine(FUSE | BORROW)
def _walk_occam(levels: Vector, found: Matrix, variance: float) -> float:
    """What integrating over the levels takes off the log evidence, in Laplace's approximation."""
    occam, product, information = 0.0, 1.0, _INFORMATION * found[0, 0]
    for j in range(1, len(levels)):
        if variance:
            occam += 0.5 * (levels[j] - levels[j - 1]) ** 2 / variance
            product *= 1.0 + variance * information
            if product > 1e100 or j == len(levels) - 1:
                # Data see quick changes of level less well than their summed information says.
                occam, product = occam + 0.4 * math.log(product), 1.0
        information = information / (1.0 + variance * information) + _INFORMATION * found[0, j]
    return occam + 0.5 * math.log((information + 0.1) / (2 * math.pi))


@kernel()
def scan(
    lines: Matrix,
    products: Matrix,
    order: int,
    limits: Matrix,
    rest: float,
    count: float,
    levels: OutVector,
) -> None:
    """Write the best of a coarse grid of equal levels. The arguments are those of `learn`."""
    found, trial = np.zeros((2, len(levels))), np.empty(len(levels))
    level, top, least = math.inf, -math.inf, math.inf
    for j in range(len(levels)):
        level, top, levels[j] = min(level, limits[0, j]), max(top, limits[1, j]), limits[0, j]
    while level < top:
        for j in range(len(levels)):
            trial[j] = min(max(level, limits[0, j]), limits[1, j])
        occam, misfit, determined = _assess(lines, products, order, trial, found)
        cost = occam + 0.5 * (count * math.log(misfit + rest) if count else misfit)
        if cost < least:
            least = cost
            for j in range(len(levels)):
                levels[j] = trial[j]
        elif determined > 1 and occam + 0.5 * count * math.log(rest + 1e-300) > least:
            return  # From here on the Occam factor grows, and no gain in the misfit can repay it.
        level += _SCAN_STEP


@kernel(FUSE)
def learn(
    lines: Matrix,
    products: Matrix,
    order: int,
    limits: Matrix,
    rest: float,
    count: float,
    levels: OutVector,
    variance: float,
) -> tuple[float, float, float]:
    """Improve the levels, between their `limits`, for a walk whose steps have this `variance`.

    `rest` is the residual sum beyond the lines, and `count` the residuals that estimate the
    noise, or 0 if it is known. Returns the Occam factor with the levels integrated out, the
    penalised residual sum, and the number of quantities determined.
    """
    size = len(levels)
    found, information = np.zeros((2, size)), np.empty(size)
    aims, earlier = np.empty(size), np.empty(size)
    moved = math.inf
    for step in range(_MOST_STEPS + 1):
        occam, misfit, determined = _assess(lines, products, order, levels, found)
        if step == _MOST_STEPS or moved < _SETTLED or not occam < math.inf:
            break
        precision = count / (misfit + rest) if count else 1.0
        for j in range(size):
            expected = found[0, j] + _TINY / size
            seen = found[1, j] * precision + expected / (determined * (1 + determined))
            # Between Fisher's and Newton's curvature, which bounds the step in both directions.
            information[j] = 0.225 * (expected + seen)
            aims[j] = information[j] * levels[j] + 0.5 * (seen - expected)
        _smooth(information, aims, variance)
        moved = 0.0
        for j in range(size):
            ahead = aims[j] + _MOMENTUM * (aims[j] - earlier[j]) if step else aims[j]
            ahead = min(max(ahead, limits[0, j]), limits[1, j])
            moved += _INFORMATION * found[0, j] * (ahead - levels[j]) ** 2
            levels[j], earlier[j] = ahead, aims[j]
    return occam + _walk_occam(levels, found, variance), misfit + rest, determined
