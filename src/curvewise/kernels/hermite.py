"""Sums of cubic Hermite splines, one for each column of x.

Column c has the rising `knots[edges[c]:edges[c + 1]]`. The value and slope at knot j are entries
2j and 2j + 1 of a vector, so a row reaches four neighbouring entries for each column. Beyond its
ends a spline goes on as a straight line.
"""

import numpy as np

from curvewise.kernels.arrays import IntVector, OutMatrix, OutVector, StridedMatrix, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.loops import unrolled_loops

_BLOCK = 512


@routine(FUSE, inline=True)
def _locate(x: float, knots: Vector, j: int, stop: int) -> tuple[int, float, float, float, float]:
    """The first entry that x reaches, and the weights of all four."""
    count = stop - j - 1
    while count > 1:  # A bisection without branches, which random x would mispredict.
        half = count >> 1
        j += half * (knots[j + half] <= x)
        count -= half
    width = knots[j + 1] - knots[j]
    before, after = min(x - knots[j], 0.0), max(x - knots[j + 1], 0.0)
    t = min(max((x - knots[j]) / width, 0.0), 1.0)
    rise, bend = t * t * (3.0 - 2.0 * t), width * t * (1.0 - t)
    if x != x:
        rise = x
    return 2 * j, 1.0 - rise, before + bend * (1.0 - t), rise, after - bend * t


@kernel(FUSE)
def fill(block: OutMatrix, x: Vector, knots: Vector) -> None:
    """Write the weights of one spline's entries into a block of zeros, a line for each entry."""
    for i in range(len(x)):
        j, a, b, c, d = _locate(x[i], knots, 0, len(knots))
        block[j, i], block[j + 1, i], block[j + 2, i], block[j + 3, i] = a, b, c, d


@kernel(FUSE)
def evaluate(
    out: OutVector, x: StridedMatrix, knots: Vector, edges: IntVector, entries: Vector
) -> None:
    """Add the sum of the splines."""
    for column in range(x.shape[1]):
        for i in range(len(x)):
            j, a, b, c, d = _locate(x[i, column], knots, edges[column], edges[column + 1])
            out[i] += a * entries[j] + b * entries[j + 1] + c * entries[j + 2] + d * entries[j + 3]


@kernel(FUSE)
def accumulate(
    products: OutMatrix,
    x: StridedMatrix,
    y: Vector,
    sigmas: Vector,
    knots: Vector,
    edges: IntVector,
) -> None:
    """Add the upper half of the Gram matrix of `[entries | y]` over the sigmas, if any."""
    columns, last = x.shape[1], len(products) - 1
    firsts, weights = np.empty((columns, _BLOCK), np.uint64), np.empty((columns, _BLOCK, 4))
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for start in range(0, len(x), _BLOCK):
        count = min(_BLOCK, len(x) - start)
        for i in range(count):
            scale = 1.0 / sigmas[start + i] if len(sigmas) else 1.0
            response = scale * y[start + i]
            products[last, last] += response * response
            for p in range(columns):
                j, a, b, c, d = _locate(x[start + i, p], knots, edges[p], edges[p + 1])
                firsts[p, i] = j
                for lag, weight in enumerate((a, b, c, d)):
                    weights[p, i, lag] = scale * weight
                    products[j + lag, last] += scale * weight * response
        # One pair of columns at a time, whose part of the matrix stays in the cache.
        for p in range(columns):
            for q in range(p, columns):
                for i in range(count):
                    a, b, c, d = (
                        weights[q, i, 0],
                        weights[q, i, 1],
                        weights[q, i, 2],
                        weights[q, i, 3],
                    )
                    k = firsts[q, i]
                    for lag in range(4):
                        line, weight = firsts[p, i] + np.uint64(lag), weights[p, i, lag]
                        products[line, k] += weight * a
                        products[line, k + one] += weight * b
                        products[line, k + two] += weight * c
                        products[line, k + three] += weight * d


@kernel()
def tally(counts: OutVector, tops: OutVector, x: StridedMatrix, low: float, scale: float) -> None:
    """To place knots: count a column's values in even bins, and keep the greatest in each.

    The first bin holds only the least value, `low`.
    """
    unrolled_loops()
    for i in range(len(x)):
        j = int(np.ceil((x[i, 0] - low) * scale))
        counts[j] += 1.0
        tops[j] = max(tops[j], x[i, 0])
